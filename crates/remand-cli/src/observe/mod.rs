//! What a command records besides its output: the ledger's last rows, JSON logs and spans.

mod export;
mod spans;

use std::sync::{Mutex, OnceLock, PoisonError};

use export::Exporter;
use remand::Shared;

use crate::{log, output};

/// A task that is still being torn down may hold an agent, so dropping cannot be relied on to flush.
static ATTACHED: Mutex<Vec<Shared>> = Mutex::new(Vec::new());
static EXPORTER: OnceLock<Option<Exporter>> = OnceLock::new();

/// Watches the runs of `shared` until [`finish`]. What is not asked for adds no hook, and costs a run nothing.
pub(crate) fn attach(shared: Shared) -> Shared {
    shared.on_warning(|warning| output::warning(warning));
    if log::is_on() {
        shared.on_record(log::record);
    }
    EXPORTER.get_or_init(|| {
        start_export().unwrap_or_else(|error| {
            output::warning(format_args!("no spans are exported: {error}"));
            None
        })
    });
    ATTACHED.lock().unwrap_or_else(PoisonError::into_inner).push(shared.clone());
    shared
}

fn start_export() -> anyhow::Result<Option<Exporter>> {
    let Some(exporter) = Exporter::from_env()? else { return Ok(None) };
    spans::export_to(exporter.tracer())?;
    Ok(Some(exporter))
}

/// Writes out what is still queued.
pub(crate) fn finish() {
    for shared in ATTACHED.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        // A failure has gone to the warning hook.
        let _ = shared.flush();
    }
    EXPORTER.get().into_iter().flatten().for_each(Exporter::finish);
    log::finish();
}
