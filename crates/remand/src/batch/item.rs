//! One item and its result, as plain data, and the one function that leads from the first to the second.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use remand_core::estimate_tokens;
use remand_core::recovery::governor::Ending;
use serde::{Deserialize, Serialize};

use super::runner::Seat;
use super::{template, terms};
use crate::cache::KeyWriter;
use crate::driver::Host;
use crate::{Error, Outcome, Pipeline, Status, Stop, Usage};

/// Recognises an item by what it asks, wherever its row has moved.
pub(super) type ItemKey = [u8; 16];

/// All that one row asks of a pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// What went wrong the last time that it ran.
    pub last_error: Option<String>,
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
    /// What the next try should be told.
    pub last_error: Option<String>,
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
        self.run_in(None, pipeline).await
    }

    pub(super) async fn run_in(self, seat: Option<Seat>, pipeline: &Pipeline) -> Result<ItemResult, Error> {
        let Self { task, evidence, values, last_error, .. } = self;
        let mut run = pipeline.run(task).evidence(evidence);
        if let Some(seat) = seat.clone() {
            run = run.on_event(move |event| seat.observe(event));
        }
        match run.hosted(Arc::new(ItemHost { values, last_error, seat })).outcome().await {
            Ok(outcome) => Ok(ItemResult::of(outcome, pipeline)),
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
            last_error: None,
            is_in_review: false,
            calls: 0,
            usage: Usage::default(),
            cost: 0.0,
        }
    }

    fn of(outcome: Outcome, pipeline: &Pipeline) -> Self {
        let is_provider = |name: &str| terms::models(pipeline).any(|model| model.route.name == name);
        let (reasons, last_error) = if outcome.was_rejected() {
            (outcome.reasons().to_vec(), Some(outcome.reasons().join(" ")))
        } else {
            // The particulars first, and the advice after them.
            let parts = outcome.error.iter().flat_map(|error| error.split("\n- "));
            let mut reasons: Vec<_> = parts.map(str::to_owned).collect();
            let advice = reasons.len().min(1);
            reasons.rotate_left(advice);
            // A provider's error would mean nothing to its model.
            let own = outcome.attempts.last().filter(|attempt| !is_provider(&attempt.model));
            (reasons, own.and_then(|attempt| attempt.error.clone()))
        };
        let stage = outcome.stages.last().map(|stage| prefix(&stage.name)).unwrap_or_default();
        Self {
            ending: Ending::of(&outcome, is_provider),
            last_error: last_error.filter(|_| outcome.stop != Stop::Passed).map(|error| stage + &error),
            // An earlier stage's draft, even approved, is no answer to the row.
            is_in_review: outcome.queued && outcome.stages.len().max(1) == pipeline.stages().count(),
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

const STAGE: &str = "Stage `";

fn prefix(stage: &str) -> String {
    format!("{STAGE}{stage}`: ")
}

struct ItemHost {
    values: BTreeMap<String, String>,
    last_error: Option<String>,
    seat: Option<Seat>,
}

impl Host for ItemHost {
    fn fill(&self, value: &str) -> String {
        template::fill(value, |name| self.values.get(name).map(String::as_str))
    }

    /// Only the stage that failed is told.
    fn last_error(&self, agent: Option<&str>) -> Option<&str> {
        let error = self.last_error.as_deref()?;
        if error.starts_with(STAGE) { error.strip_prefix(&prefix(agent?)) } else { Some(error) }
    }

    fn wait(&self, wait: Duration, is_own: bool, tokens: u64) -> BoxFuture<'_, Result<(), Stop>> {
        match &self.seat {
            Some(seat) => seat.wait(wait, is_own, tokens).boxed(),
            None if wait.is_zero() => std::future::ready(Ok(())).boxed(),
            None => tokio::time::sleep(wait).map(Ok).boxed(),
        }
    }
}
