//! Reads what a person decided.

use pyo3::prelude::*;
use remand::Settings;
use remand::ledger::Ledger;

use crate::text::Text;
use crate::{invalid, json, parse};

/// `settings` name the ledger, as an agent's do.
#[pyfunction]
pub(crate) fn review(py: Python<'_>, settings: Text, id: Text) -> PyResult<Option<String>> {
    let path = parse::<Settings>(&settings)?.ledger_path().map_err(invalid)?;
    let path = path.ok_or_else(|| invalid("`ledger` is off; give True or the agent's path"))?;
    // Opening would create it, and a mistyped path would then look like a review that is gone.
    if !path.exists() {
        return Err(invalid(format!("{}: there is no such ledger; check the path", path.display())));
    }
    let review = py.detach(|| Ledger::open(path)?.review(&id)).map_err(invalid)?;
    Ok(review.as_ref().map(json))
}
