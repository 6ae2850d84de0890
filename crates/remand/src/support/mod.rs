//! The first layer: errors, events, sockets, processes and files. It knows no setting and no model.

pub(crate) mod deps;
pub(crate) mod env;
pub(crate) mod error;
pub(crate) mod event;
pub mod fork;
pub(crate) mod id;
pub(crate) mod key;
pub(crate) mod memory;
pub(crate) mod net;
pub(crate) mod process;
pub(crate) mod queue;
#[cfg(feature = "sqlite")]
pub(crate) mod store;
pub(crate) mod tenant;
pub mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex` even if a holder panicked, so that one run's panic fails no other.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
