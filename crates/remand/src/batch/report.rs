//! A batch's progress, its summary and the result of each row.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use remand_core::recovery::governor::{Governor, Halt};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::files::Files;
use super::item::Item;
use super::plan::Plan;
use super::runner::Ran;
use super::state::{Slot, State, Store, Stored};
use super::table::{Row, Rows, Table};
use super::{Options, output};
use crate::{Error, Status};

/// The failures that a summary lists. [`Report::results`] has them all.
const LISTED_FAILURES: usize = 1000;
/// The rate is that of about this long.
const RATE_WINDOW: Duration = Duration::from_secs(30);

/// How far a batch has come. Counts, tokens and cost cover its earlier runs too.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// All rows.
    pub total: usize,
    /// Rows with an answer that passed.
    pub accepted: usize,
    /// Rows for which the judge passed no draft.
    pub rejected: usize,
    /// Rows that got no answer, and those that are malformed.
    pub failed: usize,
    /// Rows with no result yet, those that are running and waiting included.
    pub pending: usize,
    /// Items at work.
    pub running: usize,
    /// Items that wait for a retry or a rate limit.
    pub waiting: usize,
    /// Rows that needed no run this time.
    pub resumed: usize,
    /// Requests made this time, by the items that have ended.
    pub calls: u64,
    /// Tokens spent.
    pub tokens: u64,
    /// Their cost, or 0 without prices.
    pub cost: f64,
    /// Seconds since the first item could start.
    pub seconds: f64,
    /// Rows finished a second, of late.
    pub rate: f64,
    /// Seconds left at that rate.
    pub seconds_left: Option<f64>,
    /// The requests a second to which a rate limit has slowed the batch.
    pub pace: Option<f64>,
    /// Whether the batch is waiting for an outage to end.
    pub is_in_outage: bool,
}

/// Keeps the counts, and the recent history that gives the rate.
pub(super) struct Meter {
    progress: Progress,
    began: Instant,
    history: VecDeque<(Instant, usize)>,
}

impl Meter {
    pub(super) fn new(total: usize, settled: impl Iterator<Item = State>, now: Instant) -> Self {
        let progress = Progress { total, pending: total, ..Progress::default() };
        let mut meter = Self { progress, began: now, history: VecDeque::new() };
        settled.for_each(|state| meter.count(state, 0));
        meter.progress.resumed = total - meter.progress.pending;
        meter.history.push_back((now, meter.progress.pending));
        meter
    }

    pub(super) fn count(&mut self, state: State, calls: u32) {
        let Progress { accepted, rejected, failed, pending, calls: all_calls, .. } = &mut self.progress;
        *all_calls += u64::from(calls);
        *match state {
            State::Pending => return,
            State::Accepted => accepted,
            State::Rejected => rejected,
            State::Failed => failed,
        } += 1;
        *pending -= 1;
    }

    pub(super) fn read(&mut self, governor: &Governor, waiting: usize, now: Instant) -> Progress {
        let pending = self.progress.pending;
        self.history.push_back((now, pending));
        while self.history.pop_front_if(|(at, _)| now - *at > RATE_WINDOW).is_some() {}
        let rate = self
            .history
            .front()
            .map_or(0.0, |(at, then)| (then - pending) as f64 / (now - *at).as_secs_f64().max(1e-3));
        Progress {
            running: governor.running().saturating_sub(waiting),
            waiting,
            tokens: governor.spending().total.tokens,
            cost: governor.spending().total.cost,
            seconds: (now - self.began).as_secs_f64(),
            rate,
            seconds_left: (rate > 0.0).then(|| pending as f64 / rate),
            pace: governor.pace(),
            is_in_outage: governor.is_probing(),
            ..self.progress
        }
    }
}

/// Why a batch ended with rows still pending. Running it again goes on with them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pause {
    /// The cause. In JSON it is `stopped`, `outage`, `batch_max_tokens`, `batch_max_cost`, or the class
    /// of the fault, such as `auth`.
    #[serde(serialize_with = "name_of_halt")]
    pub cause: Halt,
    /// The cause in words, and what to do.
    pub message: String,
}

fn name_of_halt<S: Serializer>(halt: &Halt, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(match halt {
        Halt::Barred(stop) => stop.as_str(),
        Halt::Outage(_) => "outage",
        Halt::MaxTokens => "batch_max_tokens",
        Halt::MaxCost => "batch_max_cost",
        _ => "stopped",
    })
}

impl Pause {
    pub(super) fn new(cause: Halt, fault: Vec<String>, options: &Options) -> Self {
        let over = |name: &str, cap: &dyn fmt::Display| {
            format!("Another request could pass `{name}`, which is {cap}. Raise it to go on.")
        };
        let message = match cause {
            Halt::Barred(_) => fault.join("\n"),
            Halt::Outage(stop) if fault.is_empty() => stop.explain().to_owned(),
            Halt::Outage(_) => format!("No item is being answered.\n{}", fault.join("\n")),
            Halt::MaxTokens => over("batch_max_tokens", &options.max_tokens.unwrap_or_default()),
            Halt::MaxCost => over("batch_max_cost", &options.max_cost.unwrap_or_default()),
            _ => "The batch was stopped.".to_owned(),
        };
        Self { cause, message }
    }
}

/// A row that was rejected or failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// Its place among the rows, from 1.
    pub row: usize,
    /// How it ended.
    pub status: Status,
    /// Why.
    pub reasons: Vec<String>,
}

/// How a batch ended.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The final counts.
    #[serde(flatten)]
    pub counts: Progress,
    /// The first 1,000 rows that were rejected or failed.
    pub failures: Vec<Failure>,
    /// Why rows are pending, if any are.
    pub pause: Option<Pause>,
}

impl Summary {
    /// The share of rows that were accepted, from 0 to 1.
    pub fn completion_rate(&self) -> f64 {
        match self.counts.total {
            0 => 1.0,
            total => self.counts.accepted as f64 / total as f64,
        }
    }

    /// Whether every row was accepted.
    pub fn is_complete(&self) -> bool {
        self.counts.accepted == self.counts.total
    }
}

/// One line, such as `973 of 1000 rows accepted (97.3%), 27 failed`.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Progress { total, accepted, rejected, failed, pending, .. } = self.counts;
        // Rounded down, so that 100% means all.
        let percent = (accepted * 1000).checked_div(total).unwrap_or(1000) as f64 / 10.0;
        write!(f, "{accepted} of {total} rows accepted ({percent}%)")?;
        let others = [(rejected, "rejected"), (failed, "failed"), (pending, "pending")];
        others.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, name)| write!(f, ", {count} {name}"))
    }
}

/// The result of one row. As JSON, it is a line of the output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RowResult {
    /// Its place among the rows, from 1.
    pub row: usize,
    /// Its columns, as a JSON object.
    pub input: Box<RawValue>,
    /// How it ended. `None` is written as `pending`.
    #[serde(serialize_with = "status_or_pending")]
    pub status: Option<Status>,
    /// The accepted answer or the `fallback_answer`.
    pub output: Option<String>,
    /// Why there is no accepted answer, or what a person decided.
    pub reasons: Vec<String>,
    /// The requests made for it, in all its runs.
    pub calls: u32,
    /// The id of its last run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

pub(super) fn status_name(status: Option<Status>) -> &'static str {
    status.map_or("pending", Status::as_str)
}

fn status_or_pending<S: Serializer>(status: &Option<Status>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(status_name(*status))
}

/// What a batch would run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preview {
    /// How many rows there are.
    pub rows: usize,
    /// Their columns.
    pub columns: Vec<String>,
    /// The first rows' items, or why a row has none.
    pub items: Vec<Result<Item, String>>,
    /// About how many tokens all the tasks and their evidence come to.
    pub tokens: u64,
}

/// A batch that has ended.
pub struct Report {
    /// How it went.
    pub summary: Summary,
    plan: Plan,
    table: Table,
    store: Store,
    slots: Vec<Slot>,
}

impl Report {
    pub(super) fn new(plan: Plan, table: Table, store: Store, slots: Vec<Slot>, ran: Ran) -> Self {
        let summary = Summary { counts: ran.progress, failures: Vec::new(), pause: ran.pause };
        Self { summary, plan, table, store, slots }
    }

    /// Every row's result, in the order of the input. They are read one at a time.
    pub fn results(&mut self) -> impl Iterator<Item = Result<RowResult, Error>> {
        let mut join = Join::new(&self.plan, &mut self.table, &self.store, &self.slots).map_err(Some);
        std::iter::from_fn(move || match &mut join {
            Ok(join) => join.next().transpose().map(|joined| joined?.into_result()),
            Err(error) => error.take().map(Err),
        })
    }

    /// Lists the failures, and writes the output.
    pub(super) fn conclude(&mut self, files: &Files, options: &Options) -> Result<(), Error> {
        let Self { summary, plan, table, store, slots } = self;
        let is_from_excel = table.layout.is_from_excel;
        let failures = (summary.counts.rejected + summary.counts.failed).min(LISTED_FAILURES);
        let mut join = Join::new(plan, table, store, slots)?;
        while summary.failures.len() < failures
            && let Some(Joined { number, stored, .. }) = join.next()?
        {
            if let (State::Rejected | State::Failed, Some(status)) = (stored.state, stored.status) {
                summary.failures.push(Failure { row: number, status, reasons: stored.reasons });
            }
        }
        drop(join);

        let Some((out, form)) = &files.out else { return Ok(()) };
        files.replace_output(out, store, |file| {
            let target = output::Target { file, path: out, form: *form, is_from_excel };
            output::write(Join::new(plan, table, store, slots)?, &target, options)
        })
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report").field("summary", &self.summary).finish_non_exhaustive()
    }
}

/// Goes through the rows, each with what is stored of its item.
pub(super) struct Join<'a> {
    pub plan: &'a Plan,
    rows: Rows<'a>,
    store: &'a Store,
    slots: std::iter::Enumerate<std::slice::Iter<'a, Slot>>,
}

pub(super) struct Joined<'a> {
    plan: &'a Plan,
    pub number: usize,
    pub row: &'a Row,
    pub stored: Stored,
}

impl<'a> Join<'a> {
    fn new(plan: &'a Plan, table: &'a mut Table, store: &'a Store, slots: &'a [Slot]) -> Result<Self, Error> {
        Ok(Self { plan, rows: table.read().map_err(plan.no_copy())?, store, slots: slots.iter().enumerate() })
    }

    pub(super) fn next(&mut self) -> Result<Option<Joined<'_>>, Error> {
        let Some((place, slot)) = self.slots.next() else { return Ok(None) };
        let Some(row) = self.rows.next().map_err(self.plan.no_copy())? else { return Ok(None) };
        let stored = match slot.id {
            0 => Stored {
                state: State::Failed,
                status: Some(Status::Failed),
                output: None,
                reasons: self.plan.item(row).err().into_iter().collect(),
                calls: 0,
                run_id: None,
            },
            id => self.store.get(id)?,
        };
        Ok(Some(Joined { plan: self.plan, number: place + 1, row, stored }))
    }
}

impl Drop for Join<'_> {
    /// Ends the transaction in which the results were read.
    fn drop(&mut self) {
        let _ = self.store.commit();
    }
}

impl Joined<'_> {
    pub(super) fn into_result(self) -> Result<RowResult, Error> {
        let Stored { status, output, reasons, calls, run_id, .. } = self.stored;
        let input = RawValue::from_string(self.plan.as_json(self.row))
            .map_err(|error| Error::Input(format!("row {}: {error}", self.number)))?;
        Ok(RowResult { row: self.number, input, status, output, reasons, calls, id: run_id })
    }
}
