//! `remand._native`, which `python/remand/` wraps.
//!
//! No Rust thread ever calls Python. A run that needs a tool, a check or a draft sends a message on
//! its [`channel`], and the Python code that waits for the run answers it. So callbacks see their
//! caller's context and can be cancelled, and nothing touches an interpreter that is shutting down.

mod agent;
mod batch;
mod callback;
mod channel;
mod engine;
mod exception;
mod fork;
mod ledger;
mod mock;
mod run;
mod task;
mod telemetry;
mod text;
mod transport;
mod tries;
mod waker;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

pyo3::import_exception!(remand._errors, Invalid);

fn invalid(error: impl ToString) -> PyErr {
    Invalid::new_err(error.to_string())
}

/// Everything but plain text passes between Python and Rust as JSON.
fn parse<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    // Parsed into a `Value` first, so that no error names a line and a column that the user never wrote.
    remand::internal::json::from_slice(json.as_bytes()).and_then(serde_json::from_value).map_err(invalid)
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_else(|_| unreachable!("every key is a string"))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::agent::Agent;
    #[pymodule_export]
    use crate::batch::Batch;
    #[pymodule_export]
    use crate::channel::Message;
    #[pymodule_export]
    use crate::engine::{clear_cache, shut_down};
    #[pymodule_export]
    use crate::fork::{after_fork, before_fork};
    #[pymodule_export]
    use crate::ledger::{review, runs};
    #[pymodule_export]
    use crate::mock::Mock;
    #[pymodule_export]
    use crate::run::{Chat, document, run};
    #[pymodule_export]
    use crate::task::Task;
    use crate::text::Text;
    #[pymodule_export]
    use crate::transport::Transport;
    #[pymodule_export]
    use crate::waker::LoopWaker;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn setting_names() -> Vec<&'static str> {
        remand::Settings::FIELDS.iter().map(|field| field.name).collect()
    }

    #[pyfunction]
    fn feedback(task: Text, reasons: Vec<Text>) -> String {
        remand::internal::feedback(&task, &Vec::from_iter(reasons.into_iter().map(|reason| reason.0)))
    }

    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| remand_cli::main(arguments))
    }
}
