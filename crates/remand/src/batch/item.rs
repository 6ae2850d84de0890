//! One item and its result, as plain data, and the one function that leads from the first to the second.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use remand_core::estimate_tokens;
use remand_core::recovery::Need;
use remand_core::recovery::governor::Ending;
use serde::{Deserialize, Serialize};

use super::runner::RunnerHandle;
use super::{Checkpoint, template, terms};
use crate::engine::{Frontend, Journal, Pacing};
use crate::support::key::KeyWriter;
use crate::support::lock;
use crate::{Error, Outcome, Pipeline, Status, Stop, Usage};

/// Recognises an item by what it asks, wherever its row has moved.
pub(super) type ItemKey = [u8; 16];

type Save = Box<dyn Fn(Checkpoint) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

/// All that one row asks of a pipeline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// Names this run of this item of this batch. If the batch is killed before the run ends, the item
    /// has the same id when it resumes.
    pub id: String,
    /// The prompt, filled in.
    pub task: String,
    /// The values of the evidence columns.
    pub evidence: Vec<String>,
    /// What each `{column}` in the pipeline's checks stands for.
    pub values: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Journal::is_empty")]
    pub(super) journal: Journal,
}

/// How one run of an item ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ItemResult {
    /// The id of the run, if it started.
    pub run_id: Option<String>,
    /// As in its outcome.
    pub status: Status,
    pub(super) ending: Ending,
    /// The accepted answer or the `fallback_answer`.
    pub output: Option<String>,
    /// Why there is no accepted answer.
    pub reasons: Vec<String>,
    /// For the item's next run. `None` if it needs none, or if this one could not say what it did.
    pub(super) journal: Option<Journal>,
    /// Whether its answer now waits for a person, under `run_id`.
    pub(super) is_in_review: bool,
    /// Requests made.
    pub calls: u32,
    /// Tokens spent.
    pub usage: Usage,
    /// Their cost, or 0 without prices.
    pub cost: f64,
}

impl Item {
    /// Runs this item. One that cannot be run, such as one too large to judge, gives a failed result.
    ///
    /// # Errors
    /// If no item could be run, as when a local model cannot be loaded.
    pub async fn run(self, pipeline: &Pipeline) -> Result<ItemResult, Error> {
        self.run_with(None, None, pipeline).await.map(ItemResult::without_replies)
    }

    /// As [`Item::run`], in a process that may be lost. It goes on from `last`, the last checkpoint of an earlier run.
    ///
    /// A tool that is not idempotent starts only once `save` has stored a checkpoint that names the call. If `save`
    /// fails, so does the item, with that reason.
    ///
    /// # Errors
    /// As for [`Item::run`].
    pub async fn run_from<F>(
        mut self,
        last: Option<Checkpoint>,
        pipeline: &Pipeline,
        save: impl Fn(Checkpoint) -> F + Send + Sync + 'static,
    ) -> Result<ItemResult, Error>
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        if let Some(Checkpoint(journal)) = last {
            self.journal = journal;
        }
        let save: Save = Box::new(move |checkpoint| save(checkpoint).boxed());
        self.run_with(None, Some(save), pipeline).await.map(ItemResult::without_replies)
    }

    pub(super) async fn run_in(self, runner: Option<RunnerHandle>, pipeline: &Pipeline) -> Result<ItemResult, Error> {
        self.run_with(runner, None, pipeline).await
    }

    async fn run_with(
        self,
        runner: Option<RunnerHandle>,
        save: Option<Save>,
        pipeline: &Pipeline,
    ) -> Result<ItemResult, Error> {
        let Self { task, evidence, values, journal, .. } = self;
        let mut run = pipeline.run(task);
        // Without evidence columns there is no evidence, which is not the same as an empty cell.
        if !evidence.is_empty() {
            run = run.evidence(evidence);
        }
        if let Some(runner) = runner.clone() {
            run = run.on_event(move |event| runner.observe(event));
        }
        run.options.fill =
            Some(Arc::new(move |value| template::fill(value, |name| values.get(name).map(String::as_str))));
        run.options.pacing =
            Pacing { is_patient: true, is_capped: runner.as_ref().is_some_and(|runner| runner.is_capped) };
        let frontend = ItemFrontend { journal: journal.into(), runner, save, unsaved: OnceLock::new() };
        match run.outcome_for(&frontend).await {
            Ok(outcome) => {
                let result = ItemResult::of(outcome, std::mem::take(&mut frontend.lock()), pipeline);
                Ok(frontend.unsaved.into_inner().into_iter().fold(result, ItemResult::into_failure))
            }
            Err(error @ (Error::Input(_) | Error::Judge(_))) => Ok(ItemResult::failed(error.to_string())),
            Err(error) => Err(error),
        }
    }

    pub(super) fn key(&self) -> ItemKey {
        let mut writer = KeyWriter::default();
        writer.text(&self.task).texts(&self.evidence);
        let key = self.values.values().fold(&mut writer, |writer, value| writer.text(value)).key();
        std::array::from_fn(|at| key[at])
    }

    /// About how many tokens its prompt has.
    pub(super) fn tokens(&self) -> u64 {
        self.evidence.iter().chain([&self.task]).map(|text| estimate_tokens(text)).sum()
    }
}

impl ItemResult {
    /// The result of an item that could not be run, for a reason of its own.
    pub fn failed(reason: String) -> Self {
        Self {
            run_id: None,
            status: Status::Failed,
            ending: Ending::Failed,
            output: None,
            reasons: vec![reason],
            journal: None,
            is_in_review: false,
            calls: 0,
            usage: Usage::default(),
            cost: 0.0,
        }
    }

    /// A failure in this result's place, which still tells what was spent.
    #[must_use]
    pub fn into_failure(self, reason: String) -> Self {
        Self { run_id: self.run_id, calls: self.calls, usage: self.usage, cost: self.cost, ..Self::failed(reason) }
    }

    /// Adds the run's last checkpoint to a result that tells nothing of its tools, so that a later run repeats none.
    #[must_use]
    pub fn or_checkpoint(self, checkpoint: Option<Checkpoint>) -> Self {
        let saved = checkpoint.filter(|_| self.status != Status::Accepted).map(|Checkpoint(journal)| journal);
        Self { journal: self.journal.or(saved), ..self }
    }

    fn without_replies(mut self) -> Self {
        self.journal.iter_mut().for_each(Journal::forget_replies);
        self
    }

    fn of(outcome: Outcome, mut journal: Journal, pipeline: &Pipeline) -> Self {
        let is_provider = |name: &str| terms::models(pipeline).any(|model| model.route.name == name);
        let ending = Ending::of(&outcome, is_provider);
        if ending != Ending::Cancelled {
            journal.forget_failures();
        }
        let reasons = if outcome.was_rejected() {
            journal.set_error(outcome.reasons().join(" "));
            outcome.reasons().to_vec()
        } else {
            // The particulars first, and the advice after them.
            let parts = outcome.error.iter().flat_map(|error| error.split("\n- "));
            let mut reasons: Vec<_> = parts.map(str::to_owned).collect();
            let advice = reasons.len().min(1);
            reasons.rotate_left(advice);
            reasons
        };
        Self {
            ending,
            // An earlier stage's draft, even approved, is no answer to the row.
            is_in_review: outcome.queued && journal.stage() + 1 == pipeline.stages().count(),
            journal: (outcome.status != Status::Accepted).then_some(journal),
            run_id: Some(outcome.id),
            status: outcome.status,
            output: outcome.output,
            reasons,
            calls: outcome.calls,
            usage: outcome.usage,
            cost: outcome.cost.unwrap_or(0.0),
        }
    }
}

struct ItemFrontend {
    journal: Mutex<Journal>,
    /// `None` on a worker in another process.
    runner: Option<RunnerHandle>,
    save: Option<Save>,
    /// Why `save` failed.
    unsaved: OnceLock<String>,
}

impl ItemFrontend {
    fn lock(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }

    /// Until a tool may act, a second run costs only its requests, so nothing is saved.
    async fn checkpoint(&self, save: &Save) -> Result<(), Stop> {
        let changes = Some(self.lock()).filter(|journal| journal.has_tools()).and_then(|mut it| it.changes());
        let Some(journal) = changes else { return Ok(()) };
        save(Checkpoint(journal)).await.map_err(|reason| {
            self.unsaved.get_or_init(|| reason);
            Stop::Cancelled
        })
    }
}

impl Frontend for ItemFrontend {
    fn journal(&self) -> Option<MutexGuard<'_, Journal>> {
        Some(self.lock())
    }

    fn save(&self) -> BoxFuture<'_, Result<(), Stop>> {
        if let Some(save) = &self.save {
            return self.checkpoint(save).boxed();
        }
        let runner = self.runner.as_ref().filter(|runner| runner.is_durable);
        match runner.and_then(|runner| Some((runner, self.lock().changes()?))) {
            Some((runner, journal)) => runner.save(journal).boxed(),
            None => std::future::ready(Ok(())).boxed(),
        }
    }

    fn wait(&self, wait: Duration, is_own: bool) -> BoxFuture<'_, Result<(), Stop>> {
        match &self.runner {
            Some(runner) => runner.wait(wait, is_own, None).map(|woken| woken.map(drop)).boxed(),
            None => tokio::time::sleep(wait).map(Ok).boxed(),
        }
    }

    fn reserve(&self, need: Need) -> BoxFuture<'_, Result<u32, Stop>> {
        match &self.runner {
            Some(runner) => runner.wait(Duration::ZERO, false, Some(need)).boxed(),
            None => std::future::ready(Ok(u32::MAX)).boxed(),
        }
    }
}
