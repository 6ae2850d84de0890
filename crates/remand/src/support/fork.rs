//! Lets a process fork while Remand's threads are at work, as Python's `multiprocessing` does.
//!
//! A child has only the thread that forked, so a lock that another thread held stays locked for ever. SQLite's
//! mutexes, stderr and a static that is being initialised are such locks. Work that may take one holds a [`Guard`],
//! and a fork waits until there is none.

use std::cell::Cell;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError};

static LOCK: RwLock<()> = RwLock::new(());

thread_local! {
    /// The guards that this thread holds. Only the first locks: a second would wait behind a fork that waits for it.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// While one lives, the process does not fork. Take it before any lock that its holders may wait for.
#[must_use]
pub struct Guard {
    _lock: Option<RwLockReadGuard<'static, ()>>,
}

impl Guard {
    fn new(lock: Option<RwLockReadGuard<'static, ()>>) -> Self {
        DEPTH.set(DEPTH.get() + 1);
        Self { _lock: lock }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

/// Holds off forks, after waiting for one that is under way.
pub fn guard() -> Guard {
    Guard::new((DEPTH.get() == 0).then(|| LOCK.read().unwrap_or_else(PoisonError::into_inner)))
}

/// As [`guard`], or `None` if that would wait.
pub(crate) fn try_guard() -> Option<Guard> {
    match LOCK.try_read() {
        Ok(lock) => Some(Guard::new(Some(lock))),
        Err(TryLockError::Poisoned(lock)) => Some(Guard::new(Some(lock.into_inner()))),
        Err(TryLockError::WouldBlock) => (DEPTH.get() > 0).then(|| Guard::new(None)),
    }
}

/// While this lives, it is safe to fork. Parent and child each drop their copy.
#[must_use]
pub struct Prepared {
    _lock: RwLockWriteGuard<'static, ()>,
}

/// Waits for every [`Guard`], holds off new ones, and closes the SQLite files.
pub fn prepare() -> Prepared {
    let prepared = Prepared { _lock: LOCK.write().unwrap_or_else(PoisonError::into_inner) };
    #[cfg(feature = "sqlite")]
    super::store::close_all(&prepared);
    prepared
}
