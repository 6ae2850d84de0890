//! The say that a batch has in the run of one of its items.

use std::sync::MutexGuard;
use std::time::Duration;

use futures_util::future::BoxFuture;
use remand_core::Stop;
use remand_core::recovery::Need;

use super::Journal;

/// An error from any of the waits calls the run off.
pub(crate) trait Host: Send + Sync {
    /// A check's `value`, with the row's columns put in.
    fn fill(&self, value: &str) -> String;

    /// What the item's runs have done so far.
    fn journal(&self) -> MutexGuard<'_, Journal>;

    /// Waits until the journal, as it stands, would survive a kill.
    fn save(&self) -> BoxFuture<'_, Result<(), Stop>>;

    /// Waits at least `wait`. `is_own` says that the run's own failure is the cause.
    fn wait(&self, wait: Duration, is_own: bool) -> BoxFuture<'_, Result<(), Stop>>;

    fn is_capped(&self) -> bool;

    /// Waits until the cap has room for a request, and returns the output tokens that it may have.
    fn reserve(&self, need: Need) -> BoxFuture<'_, Result<u32, Stop>>;
}
