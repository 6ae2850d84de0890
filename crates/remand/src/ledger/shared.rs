//! The ledgers and record hooks that agents share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::{Hooks, Ledger, Record, lock};
use crate::{Error, Shared};

#[derive(Default)]
pub(super) struct Ledgers {
    open: Mutex<HashMap<PathBuf, Ledger>>,
    pub hooks: Arc<Hooks>,
}

impl Ledgers {
    pub(super) fn at(&self, path: PathBuf) -> Ledger {
        lock(&self.open).entry(path).or_insert_with_key(|path| Ledger::in_background(path, self.hooks.clone())).clone()
    }
}

impl Shared {
    /// Writes the runs that are still queued for a ledger. Dropping the last agent does so too, so
    /// this is for a process that ends without that.
    ///
    /// # Errors
    /// If a ledger cannot be written. That has then been reported as a warning too.
    pub fn flush(&self) -> Result<(), Error> {
        let ledgers = lock(&self.extension::<Ledgers>().open).clone();
        // One that fails must not keep the others from being written.
        Vec::from_iter(ledgers.values().map(Ledger::flush)).into_iter().collect()
    }

    /// Shows `hook` the record of each run and judgement as it ends, with or without a ledger. It is
    /// called within the run, so it must be quick.
    pub fn on_record(&self, hook: impl Fn(&Record) + Send + Sync + 'static) {
        self.extension::<Ledgers>().hooks.add(Box::new(hook));
    }

    /// Sends word of a ledger that cannot be written to `hook` instead of stderr. The first hook stays.
    pub fn on_warning(&self, hook: impl Fn(&str) + Send + Sync + 'static) {
        let _ = self.extension::<Ledgers>().hooks.warnings.set(Box::new(hook));
    }
}
