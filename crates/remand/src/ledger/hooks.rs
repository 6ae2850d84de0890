//! Who is told of each finished run and of trouble with a ledger: metrics, logs and spans.

use std::io::Write;
use std::sync::{OnceLock, PoisonError, RwLock, RwLockReadGuard};

use super::Record;

type Hook<T> = Box<dyn Fn(&T) + Send + Sync>;

#[derive(Default)]
pub(super) struct Hooks {
    records: RwLock<Vec<Hook<Record>>>,
    pub warnings: OnceLock<Hook<str>>,
}

impl Hooks {
    pub(super) fn add(&self, hook: Hook<Record>) {
        self.records.write().unwrap_or_else(PoisonError::into_inner).push(hook);
    }

    pub(super) fn of_records(&self) -> RwLockReadGuard<'_, Vec<Hook<Record>>> {
        self.records.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The writer has no caller to return an error to, and losing records in silence is worse than a line on stderr.
    pub(super) fn warn(&self, message: &str) {
        match self.warnings.get() {
            Some(hook) => hook(message),
            None => drop(std::io::stderr().write_all(format!("remand: {message}\n").as_bytes())),
        }
    }
}
