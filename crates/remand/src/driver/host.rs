//! The say that a batch has in the run of one of its items.

use std::time::Duration;

use futures_util::future::BoxFuture;
use remand_core::Stop;

pub(crate) trait Host: Send + Sync {
    /// A check's `value`, with the row's columns put in.
    fn fill(&self, value: &str) -> String;

    /// What went wrong when the agent of this name last ran the item.
    fn last_error(&self, agent: Option<&str>) -> Option<&str>;

    /// Waits at least `wait` before a request of about `tokens`. `is_own` says that the run's own
    /// failure is the cause. An error calls the run off.
    fn wait(&self, wait: Duration, is_own: bool, tokens: u64) -> BoxFuture<'_, Result<(), Stop>>;
}
