//! What a command records besides its output: the ledger's last rows, JSON logs and spans.

mod export;
pub(crate) mod log;
mod spans;

use std::sync::{Mutex, PoisonError};

use export::Exporter;
use remand::Shared;

use crate::output;

/// A task that is still being torn down may hold an agent, so dropping cannot be relied on to flush.
static ATTACHED: Mutex<Vec<(Shared, Option<Exporter>)>> = Mutex::new(Vec::new());

/// Watches the runs of `shared` until [`finish`]. What is not asked for adds no hook, and costs a run nothing.
pub(crate) fn attach(shared: Shared) -> Shared {
    shared.on_warning(|warning| output::warning(warning));
    if log::is_on() {
        shared.on_record(log::record);
    }
    let exporter = Exporter::from_env().unwrap_or_else(|error| {
        output::warning(format_args!("no spans are exported: {error}"));
        None
    });
    if let Some(tracer) = exporter.as_ref().map(Exporter::tracer) {
        shared.on_record(move |record| spans::trace(&tracer, record));
    }
    ATTACHED.lock().unwrap_or_else(PoisonError::into_inner).push((shared.clone(), exporter));
    shared
}

/// Writes out what is still queued.
pub(crate) fn finish() {
    for (shared, exporter) in ATTACHED.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        // A failure has gone to the warning hook.
        let _ = shared.flush();
        exporter.into_iter().for_each(Exporter::finish);
    }
    log::finish();
}
