//! Running totals per agent, model and step of time. Reports read these, and never the runs.
//!
//! These types are stored field by field, so a change to them is a change of the file's format.

use std::collections::BTreeMap;

use remand_core::{AttemptResult, Decision, Role, Status, Usage};
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::period::{GRAINS, now};
use super::{Kind, Record, file};
use crate::engine::CALLER;

/// Where names go that pass a bound. A gateway's callers choose model names, so every table has one.
pub(super) const OTHER: &str = "(other)";
/// Pairs of agent and model, for one tenant in one step of time.
const MAX_GROUPS: i64 = 100;
/// Entries in each table of one tally.
const MAX_NAMES: usize = 100;
/// Later drafts are left out of the table by draft.
const MAX_DRAFTS: u32 = 32;

/// Something that sums.
pub(super) trait Sum: Default {
    fn absorb(&mut self, other: &Self);
}

/// Declares a struct that sums field by field.
macro_rules! summed {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        $vis struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Sum for $name {
            fn absorb(&mut self, other: &Self) {
                $(self.$field.absorb(&other.$field);)*
            }
        }
    };
}

summed! {
    /// How many ended in each way.
    #[derive(Copy)]
    pub struct Statuses {
        /// A draft passed.
        accepted: u64,
        /// No draft passed.
        rejected: u64,
        /// No draft passed, and the run went to a person.
        review: u64,
        /// The `fallback_answer` stood in.
        fallback: u64,
        /// No model, time or judge was to be had, or the caller left.
        failed: u64,
    }
}

impl Statuses {
    /// How many ended with `status`.
    pub fn of(mut self, status: Status) -> u64 {
        *self.slot(status)
    }

    /// All of them.
    pub fn total(self) -> u64 {
        Status::ALL.iter().map(|status| self.of(*status)).sum()
    }

    fn slot(&mut self, status: Status) -> &mut u64 {
        match status {
            Status::Accepted => &mut self.accepted,
            Status::Rejected => &mut self.rejected,
            Status::Review => &mut self.review,
            Status::Fallback => &mut self.fallback,
            Status::Failed => &mut self.failed,
        }
    }
}

summed! {
    pub(super) struct Tally {
        statuses: Statuses,
        judgements: u64,
        stops: Names<u64>,
        input_tokens: u64,
        output_tokens: u64,
        cost: f64,
        durations: Histogram,
        /// All runs that drafted, and those of them whose cost is known.
        answers: Answers,
        priced: Answers,
        /// By number, for runs that were held to something.
        drafts: BTreeMap<u32, Drafts>,
        escalations: Drafts,
        /// Accepted answers, by what they needed.
        redrafted: u64,
        resent: u64,
        fell_back: u64,
        cached: u64,
        /// Drafts sent back, by check and then by rule.
        reasons: Names<Names<u64>>,
        providers: Names<Requests>,
        judging: Judging,
        cached_tokens: u64,
        cache_write_tokens: u64,
        reasoning_tokens: u64,
        /// Stored among `statuses`, and moved here by a report.
        #[serde(skip)]
        judgement_statuses: Statuses,
    }
}

summed! {
    /// What was spent on judge models.
    #[derive(Copy)]
    #[non_exhaustive]
    pub struct Judging {
        /// Requests to them.
        requests: u64,
        /// Tokens read and written.
        tokens: u64,
        /// Their price, or 0 where none is known.
        cost: f64,
    }
}

summed! {
    pub(super) struct Answers {
        accepted: u64,
        tokens: u64,
        cost: f64,
    }
}

summed! {
    pub(super) struct Drafts {
        judged: u64,
        passed: u64,
        tokens: u64,
    }
}

summed! {
    pub(super) struct Requests {
        results: Names<u64>,
        /// Of those that succeeded.
        durations: Histogram,
    }
}

impl Tally {
    /// Fields are only ever added at the end, and zeros spell their defaults in a tally from before that.
    pub(super) fn decode(stored: &[u8]) -> postcard::Result<Self> {
        postcard::from_bytes(&[stored, &[0; 32]].concat())
    }

    pub(super) fn usage(&self) -> Usage {
        let mut usage = Usage::new(self.input_tokens, self.output_tokens);
        (usage.cached_tokens, usage.cache_write_tokens) = (self.cached_tokens, self.cache_write_tokens);
        usage.reasoning_tokens = self.reasoning_tokens;
        usage
    }

    fn add(&mut self, record: &Record) {
        *self.statuses.slot(record.status) += 1;
        if let Some(stop) = record.fault() {
            *self.stops.at(stop.as_str()) += 1;
        }
        let mut usage = self.usage();
        usage += record.usage;
        Usage {
            input_tokens: self.input_tokens,
            output_tokens: self.output_tokens,
            cached_tokens: self.cached_tokens,
            cache_write_tokens: self.cache_write_tokens,
            reasoning_tokens: self.reasoning_tokens,
            ..
        } = usage;
        self.cost += record.cost.unwrap_or(0.0);
        self.durations.add(record.duration_ms);
        self.judging.cost += record.judging_cost;
        for request in &record.attempts {
            if request.role == Role::Judge {
                self.judging.absorb(&Judging { requests: 1, tokens: request.usage.total(), cost: 0.0 });
            }
            let requests = self.providers.at(&request.model);
            *requests.results.at(request.result.as_str()) += 1;
            if request.result == AttemptResult::Ok {
                requests.durations.add(request.duration_ms);
            }
        }
        // Each draft of a framework's loop has been counted as a judgement.
        let is_counted = record.kind == Kind::Run && record.model == CALLER;
        for findings in record.verdicts.iter().filter(|_| !is_counted).map(|verdict| &verdict.findings) {
            // Five unsupported claims in one draft sent it back once.
            for (place, flaw) in findings.iter().enumerate() {
                *self.reasons.at(&flaw.check).at(&flaw.rule) += u64::from(!findings[..place].contains(flaw));
            }
        }
        match record.kind {
            Kind::Judgement => self.judgements += 1,
            Kind::Run | Kind::Embeddings => self.add_run(record),
        }
    }

    fn add_run(&mut self, record: &Record) {
        let accepted = u64::from(record.status == Status::Accepted);
        let answers = Answers { accepted, tokens: record.usage.total(), cost: record.cost.unwrap_or(0.0) };
        self.answers.absorb(&answers);
        if record.cost.is_some() || record.cached {
            self.priced.absorb(&answers);
        }
        // The cache holds only answers that passed, so counting them would flatter the first draft.
        if record.cached {
            self.cached += 1;
            return;
        }
        for verdict in &record.verdicts {
            let drafts = match verdict.draft {
                draft if record.is_escalated(draft) => &mut self.escalations,
                draft if record.judged && draft <= MAX_DRAFTS => self.drafts.entry(draft).or_default(),
                _ => continue,
            };
            let requests = record.attempts.iter().filter(|request| request.draft == verdict.draft);
            drafts.absorb(&Drafts {
                judged: 1,
                passed: u64::from(verdict.decision == Decision::Pass),
                tokens: requests.fold(0, |sum, request| request.usage.total().saturating_add(sum)),
            });
        }
        if let Some(pass) = record.pass().filter(|pass| !record.is_escalated(pass.draft)) {
            self.redrafted += u64::from(pass.draft > 1);
            self.fell_back += u64::from(pass.model != record.model);
            let drafting = record.attempts.iter().filter(|request| request.role != Role::Judge);
            let mut own = drafting.filter(|request| request.model == pass.model);
            self.resent += u64::from(own.any(|request| matches!(request.result, AttemptResult::Failed(_))));
        }
    }
}

/// Adds `records` to the stored totals of every grain.
pub(super) fn update<'r>(
    connection: &Connection,
    owner: &[u8],
    records: impl Iterator<Item = &'r Record>,
) -> file::Result<()> {
    let mut minutes = BTreeMap::<_, Tally>::new();
    for record in records {
        let minute = GRAINS[0].floor(record.started_at());
        let agent = record.agent.as_deref().unwrap_or_default();
        minutes.entry((minute, agent, record.model.as_str())).or_default().add(record);
    }
    for grain in GRAINS {
        let (mut steps, horizon) = (BTreeMap::<_, Tally>::new(), grain.horizon(now()));
        for ((minute, agent, model), tally) in minutes.range((horizon, "", "")..) {
            steps.entry((grain.floor(*minute), *agent, *model)).or_default().absorb(tally);
        }
        for ((start, agent, model), tally) in steps {
            store(connection, (grain.step, start, owner), (agent, model), tally)?;
        }
    }
    Ok(())
}

fn store(
    connection: &Connection,
    slot @ (step, start, owner): (i64, i64, &[u8]),
    (agent, model): (&str, &str),
    tally: Tally,
) -> file::Result<()> {
    let stored: Option<(i64, Vec<u8>)> = connection
        .prepare_cached("SELECT rowid, tally FROM tallies WHERE (step, start, tenant, agent, model) = (?, ?, ?, ?, ?)")?
        .query_row(params![step, start, owner, agent, model], |row| row.try_into())
        .optional()?;
    if let Some((row, stored)) = stored {
        let mut sum = Tally::decode(&stored)?;
        sum.absorb(&tally);
        let mut update = connection.prepare_cached("UPDATE tallies SET tally = ? WHERE rowid = ?")?;
        update.execute(params![postcard::to_allocvec(&sum)?, row])?;
        return Ok(());
    }
    let groups: i64 = connection
        .prepare_cached("SELECT count(*) FROM tallies WHERE (step, start, tenant) = (?, ?, ?)")?
        .query_row(slot, |row| row.get(0))?;
    // Agents are named in the settings, so there are only so many. Judgements never share a tally with runs.
    if groups >= MAX_GROUPS && model != OTHER && tally.judgements == 0 {
        return store(connection, slot, (agent, OTHER), tally);
    }
    let mut insert = connection.prepare_cached("INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?)")?;
    insert.execute(params![step, start, owner, agent, model, postcard::to_allocvec(&tally)?])?;
    Ok(())
}

/// A table by name that holds at most [`MAX_NAMES`], and [`OTHER`]. Nearly all hold one or two.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Names<T>(pub Vec<(String, T)>);

impl<T: Default> Names<T> {
    fn at(&mut self, name: &str) -> &mut T {
        let place = match self.0.iter().position(|(known, _)| known == name) {
            Some(place) => place,
            None if self.0.len() >= MAX_NAMES && name != OTHER => return self.at(OTHER),
            None => {
                self.0.push((name.to_owned(), T::default()));
                self.0.len() - 1
            }
        };
        &mut self.0[place].1
    }
}

impl<T: Sum> Sum for Names<T> {
    fn absorb(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, value)| self.at(name).absorb(value));
    }
}

/// Counts of durations, eight steps to a doubling, so that a quantile is within 7%.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Histogram(BTreeMap<u64, u64>);

impl Histogram {
    fn add(&mut self, ms: u64) {
        let dropped_bits = (u64::BITS - ms.leading_zeros()).saturating_sub(4);
        let middle = (ms >> dropped_bits << dropped_bits) + (1 << dropped_bits) / 2;
        *self.0.entry(middle).or_default() += 1;
    }

    pub(super) fn quantile(&self, share: f64) -> Option<u64> {
        let rank = (self.0.values().sum::<u64>() as f64 * share).ceil() as u64;
        let mut seen = 0;
        self.0.iter().find_map(|(ms, count)| {
            seen += count;
            (seen >= rank).then_some(*ms)
        })
    }
}

impl Sum for Histogram {
    fn absorb(&mut self, other: &Self) {
        self.0.absorb(&other.0);
    }
}

impl<K: Ord + Copy, T: Sum> Sum for BTreeMap<K, T> {
    fn absorb(&mut self, other: &Self) {
        other.iter().for_each(|(key, value)| self.entry(*key).or_default().absorb(value));
    }
}

impl Sum for u64 {
    fn absorb(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }
}

impl Sum for f64 {
    fn absorb(&mut self, other: &Self) {
        *self += other;
    }
}
