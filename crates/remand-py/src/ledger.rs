//! Reads past runs, and what a person decided.

use pyo3::prelude::*;
use remand::internal::metadata;
use remand::ledger::{Filter, Ledger};
use remand::{Metadata, Settings, Status};

use crate::engine::Engine;
use crate::text::Text;
use crate::{invalid, json, parse};

/// Does `work` on the ledger that `settings` name, as an agent's do.
fn read<T: Send>(
    py: Python<'_>,
    settings: &str,
    work: impl FnOnce(Ledger) -> Result<T, remand::Error> + Send,
) -> PyResult<T> {
    let path = parse::<Settings>(settings)?.ledger_path().map_err(invalid)?;
    let path = path.ok_or_else(|| invalid("`ledger` is off; give True or the agent's path"))?;
    let engine = Engine::current(py)?;
    py.detach(|| {
        // So that this process's latest runs are there. A failure has been warned of.
        _ = engine.shared.flush();
        // Opening would create it, and a mistyped path would then look like a run that is gone.
        if !path.exists() {
            return Err(invalid(format!("{}: there is no such ledger; check the path", path.display())));
        }
        Ledger::open(path).and_then(work).map_err(invalid)
    })
}

#[pyfunction]
pub(crate) fn review(py: Python<'_>, settings: Text, id: Text) -> PyResult<Option<String>> {
    Ok(read(py, &settings, |ledger| ledger.review(&id))?.as_ref().map(json))
}

/// `wanted` is the JSON of the labels, the status and the agent.
#[pyfunction]
pub(crate) fn runs(py: Python<'_>, settings: Text, wanted: Text, limit: usize) -> PyResult<String> {
    let (labels, status, agent): (Metadata, Option<Status>, Option<String>) = parse(&wanted)?;
    let mut filter = Filter::default();
    (filter.status, filter.agent) = (status, agent);
    filter.metadata = labels.into_iter().map(|(name, value)| (name, metadata::text(&value))).collect();
    Ok(json(&read(py, &settings, |ledger| ledger.search(&filter, limit))?))
}
