//! One item and its result, as plain data, and the one function that leads from the first to the second.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use remand_core::estimate_tokens;
use remand_core::recovery::Need;
use remand_core::recovery::governor::Ending;
use serde::{Deserialize, Serialize};

use super::runner::Seat;
use super::{template, terms};
use crate::cache::KeyWriter;
use crate::driver::{Host, Journal};
use crate::{Error, Outcome, Pipeline, Status, Stop, Usage};

/// Recognises an item by what it asks, wherever its row has moved.
pub(super) type ItemKey = [u8; 16];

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
        let mut result = self.run_in(None, pipeline).await?;
        result.journal.iter_mut().for_each(Journal::forget_replies);
        Ok(result)
    }

    pub(super) async fn run_in(self, seat: Option<Seat>, pipeline: &Pipeline) -> Result<ItemResult, Error> {
        let Self { task, evidence, values, journal, .. } = self;
        let mut run = pipeline.run(task).evidence(evidence);
        if let Some(seat) = seat.clone() {
            run = run.on_event(move |event| seat.observe(event));
        }
        let host = Arc::new(ItemHost { values, journal: journal.into(), seat });
        match run.hosted(host.clone()).outcome().await {
            Ok(outcome) => Ok(ItemResult::of(outcome, std::mem::take(&mut host.journal()), pipeline)),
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

    fn of(outcome: Outcome, mut journal: Journal, pipeline: &Pipeline) -> Self {
        let is_provider = |name: &str| terms::models(pipeline).any(|model| model.route.name == name);
        let ending = Ending::of(&outcome, is_provider);
        if ending != Ending::Dismissed {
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

/// Without a seat, the item runs far from its batch.
struct ItemHost {
    values: BTreeMap<String, String>,
    journal: Mutex<Journal>,
    seat: Option<Seat>,
}

impl Host for ItemHost {
    fn fill(&self, value: &str) -> String {
        template::fill(value, |name| self.values.get(name).map(String::as_str))
    }

    fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn save(&self) -> BoxFuture<'_, Result<(), Stop>> {
        let seat = self.seat.as_ref().filter(|seat| seat.is_durable);
        match seat.and_then(|seat| Some((seat, self.journal().changes()?))) {
            Some((seat, journal)) => seat.save(journal).boxed(),
            None => std::future::ready(Ok(())).boxed(),
        }
    }

    fn wait(&self, wait: Duration, is_own: bool) -> BoxFuture<'_, Result<(), Stop>> {
        match &self.seat {
            Some(seat) => seat.wait(wait, is_own, None).map(|woken| woken.map(drop)).boxed(),
            None => tokio::time::sleep(wait).map(Ok).boxed(),
        }
    }

    fn is_capped(&self) -> bool {
        self.seat.as_ref().is_some_and(|seat| seat.is_capped)
    }

    fn reserve(&self, need: Need) -> BoxFuture<'_, Result<u32, Stop>> {
        match &self.seat {
            Some(seat) => seat.wait(Duration::ZERO, false, Some(need)).boxed(),
            None => std::future::ready(Ok(u32::MAX)).boxed(),
        }
    }
}
