//! A batch, and its results once it has ended.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use pyo3::prelude::*;
use remand::Pipeline;
use remand::batch::{Input, Report, Stopper};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::Agent;
use crate::channel::{Channel, Message, Slot};
use crate::engine::{Engine, Owned};
use crate::run::pipeline;
use crate::task::Task;
use crate::text::Text;
use crate::{callback, fork, invalid, json, lock, parse};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    file: Option<PathBuf>,
    rows: Vec<Value>,
    prompt: Option<String>,
    evidence_column: Vec<String>,
    sheet: Option<String>,
    header: Option<usize>,
    encoding: Option<String>,
    quoting: Option<bool>,
    out: Option<PathBuf>,
    state: Option<PathBuf>,
    concurrency: Option<usize>,
    limit: Option<usize>,
    batch_max_cost: Option<f64>,
    batch_max_tokens: Option<u64>,
    retry_failed: bool,
    restart: bool,
    keep_results: bool,
    functions: Vec<String>,
    on_progress: Option<Slot>,
    on_note: Option<Slot>,
}

impl Options {
    /// A batch works on threads and tasks of its own, so it is handed its `channel`.
    fn into_batch(self, pipeline: Pipeline, channel: &Arc<Channel>) -> remand::batch::Batch {
        use remand::batch::Batch;

        let input = self.file.map_or_else(|| Input::rows(self.rows), Input::file);
        let (for_items, for_progress, for_notes) = (channel.clone(), channel.clone(), channel.clone());
        let mut batch = Batch::new(pipeline, input)
            .evidence_column(self.evidence_column)
            .retry_failed(self.retry_failed)
            .restart(self.restart)
            .keep_results(self.keep_results)
            .functions(self.functions)
            .around(move |item| fork::guarded(callback::scope(for_items.clone(), item)).boxed())
            .on_progress(move |progress| send_event(&for_progress, self.on_progress, progress))
            .on_note(move |note| send_event(&for_notes, self.on_note, &serde_json::json!({"note": note})));
        batch = self.prompt.into_iter().fold(batch, Batch::prompt);
        batch = self.sheet.into_iter().fold(batch, Batch::sheet);
        batch = self.header.into_iter().fold(batch, Batch::header);
        batch = self.encoding.into_iter().fold(batch, Batch::encoding);
        batch = self.quoting.into_iter().fold(batch, Batch::quoting);
        batch = self.out.into_iter().fold(batch, Batch::out);
        batch = self.state.into_iter().fold(batch, Batch::state);
        batch = self.concurrency.into_iter().fold(batch, Batch::concurrency);
        batch = self.limit.into_iter().fold(batch, Batch::limit);
        batch = self.batch_max_cost.into_iter().fold(batch, Batch::max_cost);
        self.batch_max_tokens.into_iter().fold(batch, Batch::max_tokens)
    }
}

fn send_event(channel: &Channel, slot: Option<Slot>, event: &impl Serialize) {
    if slot.is_some() {
        channel.send(Message::Event { slot, json: json(event), line: String::new() });
    }
}

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Batch {
    /// Its `Done` message carries the summary: in `json`, and as one line in `output`.
    #[pyo3(get)]
    task: Py<Task>,
    stopper: Stopper,
    report: Owned<Arc<Mutex<Option<Report>>>>,
}

#[pymethods]
impl Batch {
    #[new]
    fn start(py: Python<'_>, stages: Vec<Bound<'_, Agent>>, options: Text) -> PyResult<Self> {
        let (engine, channel) = (Engine::current(py)?, Arc::default());
        let batch = parse::<Options>(&options)?.into_batch(pipeline(&stages, engine)?, &channel);
        let (stopper, report) = (batch.stopper(), Arc::<Mutex<_>>::default());
        let kept = report.clone();
        let task = Task::start_with(py, engine, channel, async move {
            let report = batch.run().await?;
            let (json, line) = (json(&report.summary), report.summary.to_string());
            *lock(&kept) = Some(report);
            Ok(Message::Done { ending: "accepted".into(), output: Some(line), json, messages: None })
        })?;
        Ok(Self { task: Py::new(py, task)?, stopper, report: engine.own(report) })
    }

    fn stop(&self) {
        self.stopper.stop();
    }

    /// Each row's result as JSON.
    fn results(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        py.detach(|| {
            let _guard = remand::internal::fork::guard();
            let mut report = lock(&self.report);
            let rows = report.iter_mut().flat_map(Report::results);
            rows.map(|row| row.map(|row| json(&row))).collect::<Result<_, _>>()
        })
        .map_err(invalid)
    }
}
