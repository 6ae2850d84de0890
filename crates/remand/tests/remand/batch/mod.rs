//! Batches: resuming, pausing, caps, and the files that go in and out.

mod files;
mod providers;
mod reading;
mod resuming;
mod running;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use remand::batch::{Batch, Input, Report, RowResult};
use remand::{Agent, AgentBuilder, Brief, Fault};
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).expect("a new file");
        self.path(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).expect("a text file")
    }
}

/// The briefs that a function was given.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Vec<Brief>>>);

impl Calls {
    fn agent(&self, answer: impl Fn(&Brief) -> Result<String, Fault> + Send + Sync + 'static) -> AgentBuilder {
        let calls = self.clone();
        Agent::builder().backoff(0.001).function(move |brief| {
            calls.0.lock().expect("no panic").push(brief.clone());
            std::future::ready(answer(&brief))
        })
    }

    fn shouting(&self) -> AgentBuilder {
        self.agent(|brief| Ok(brief.task.to_uppercase()))
    }

    fn take(&self) -> Vec<Brief> {
        std::mem::take(&mut self.0.lock().expect("no panic"))
    }

    fn take_tasks(&self) -> Vec<String> {
        let mut tasks: Vec<_> = self.take().into_iter().map(|brief| brief.task).collect();
        tasks.sort();
        tasks
    }
}

fn batch(agent: AgentBuilder, input: impl Into<Input>) -> Batch {
    Batch::new(agent.build().expect("valid settings"), input)
}

fn numbered(rows: usize) -> Input {
    Input::rows((1..=rows).map(|row| format!("row {row}.")))
}

async fn run(batch: Batch) -> Report {
    batch.run().await.expect("the batch runs")
}

async fn refusal(batch: Batch) -> String {
    batch.run().await.expect_err("the batch is refused").to_string()
}

fn results(report: &mut Report) -> Vec<RowResult> {
    report.results().collect::<Result<_, _>>().expect("readable results")
}

fn outputs(report: &mut Report) -> Vec<String> {
    results(report).into_iter().map(|row| row.output.unwrap_or_default()).collect()
}
