//! What retries bought, from the running totals.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::take;

use remand_core::Usage;
use rusqlite::params;
use serde::Serialize;

use super::period::{first_step, now, seconds};
use super::tally::{Answers, Drafts, Judging, Requests, Sum, Tally};
use super::{Advice, Ledger, Period, Share, Statuses};
use crate::Error;
use crate::support::tenant::label;

/// What to report on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Query {
    /// When.
    pub period: Period,
    /// Only this agent.
    pub agent: Option<String>,
    /// Only runs with this model first in line.
    pub model: Option<String>,
    /// Only runs that came with the key of this name.
    pub key: Option<String>,
    /// A draft is worth asking for if at least this share of the runs that get to it pass. Default: 0.1.
    pub worth: f64,
}

impl From<Period> for Query {
    fn from(period: Period) -> Self {
        Self { period, agent: None, model: None, key: None, worth: 0.1 }
    }
}

/// The runs of one period.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The start of the first step, in seconds since 1970.
    pub since: i64,
    /// The end of the last.
    pub until: i64,
    /// The length of a step, in seconds: a minute, an hour or a day.
    pub step: i64,
    /// All of them together.
    pub total: Summary,
    /// By agent and model, the busiest first.
    pub groups: Vec<Group>,
    /// By key, the busiest first. Runs that came with none are left out.
    pub keys: Vec<KeyRow>,
    /// By step, leaving out those with no run.
    pub series: Vec<Point>,
}

/// The runs of one agent with one model first in line.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The agent's name, if it has one.
    pub agent: Option<String>,
    /// The model.
    pub model: String,
    /// What came of them.
    #[serde(flatten)]
    pub summary: Summary,
}

/// The runs that came with one of a server's keys.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KeyRow {
    /// Its name, as in [`Record::key`](super::Record::key).
    pub key: String,
    /// What came of them.
    #[serde(flatten)]
    pub summary: Summary,
}

/// The runs that began in one step of time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Point {
    /// The step's start, in seconds since 1970.
    pub start: i64,
    /// How they ended.
    #[serde(flatten)]
    pub statuses: Statuses,
}

/// What came of some runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// How many there were, without judgements.
    pub runs: u64,
    /// How many verdicts were asked for on answers from elsewhere. Their tokens, cost, requests and reasons count here too.
    pub judgements: u64,
    /// How those ended. One that passed is `accepted`, and one with no verdict is `failed`.
    pub judgement_statuses: Statuses,
    /// How the runs ended.
    pub statuses: Statuses,
    /// The share that was accepted.
    pub accepted: Share,
    /// What ended the runs that have no accepted answer.
    pub stops: BTreeMap<String, u64>,
    /// Each draft of the runs that were held to something and did not come from the cache.
    pub drafts: Vec<DraftRow>,
    /// The share of drafts by `escalate_to` that passed.
    pub escalations: Share,
    /// How many drafts are worth allowing.
    pub recommendation: Advice,
    /// Tokens spent.
    pub usage: Usage,
    /// Their price, if any model had one.
    pub cost: Option<f64>,
    /// The part of all that which went to judge models.
    pub judging: Judging,
    /// Tokens of all runs, the failed ones too, for each accepted answer.
    pub tokens_per_accepted: Option<f64>,
    /// The same in money, over the runs whose cost is known.
    pub cost_per_accepted: Option<f64>,
    /// The runs behind `cost_per_accepted`, if they are not all.
    pub priced: Option<Priced>,
    /// The median time of a run.
    pub p50_ms: Option<u64>,
    /// The time that 95% stay within.
    pub p95_ms: Option<u64>,
    /// What recovery saved.
    pub saved: Saved,
    /// Why drafts were sent back, the commonest first.
    pub reasons: Vec<ReasonRow>,
    /// Each model that was asked, the busiest first.
    pub providers: Vec<ProviderRow>,
}

/// The runs whose cost is known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Priced {
    /// How many of them were accepted.
    pub accepted: u64,
    /// Their tokens for each accepted answer.
    pub tokens_per_accepted: Option<f64>,
}

/// One draft number.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DraftRow {
    /// From 1.
    pub draft: u32,
    /// Those that passed, of those that were judged.
    pub passed: Share,
    /// The runs accepted at this draft or before, of all that were judged.
    pub cumulative: Share,
    /// Tokens spent on writing and judging it, for each pass.
    pub tokens_per_pass: Option<f64>,
}

/// Accepted answers, by what they needed. One answer can count under several.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Saved {
    /// A second or later draft passed.
    pub by_drafts: u64,
    /// The model that answered had failed first.
    pub by_resends: u64,
    /// A fallback answered.
    pub by_fallbacks: u64,
    /// `escalate_to` answered.
    pub by_escalation: u64,
    /// The cache answered.
    pub by_cache: u64,
    /// An estimate of the tokens that the cache spared, from what the other answers took.
    pub cache_tokens: u64,
    /// The same in money.
    pub cache_cost: Option<f64>,
}

/// One kind of reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ReasonRow {
    /// The check that objected.
    pub check: String,
    /// Its code for the fault.
    pub rule: String,
    /// How many drafts had it.
    pub drafts: u64,
}

/// The requests to one model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ProviderRow {
    /// The model.
    pub model: String,
    /// Those that got a whole reply, of those that were not cancelled.
    pub ok: Share,
    /// The others, by class.
    pub failures: BTreeMap<String, u64>,
    /// The median time of a reply.
    pub p50_ms: Option<u64>,
    /// The time that 95% stay within.
    pub p95_ms: Option<u64>,
}

impl Ledger {
    /// Sums up a period. Its cost does not depend on the number of runs.
    ///
    /// # Errors
    /// If `worth` is no share, or the file cannot be read.
    pub fn report(&self, query: &Query) -> Result<Report, Error> {
        let Query { period, agent, model, key, worth } = query;
        if !(0.0..=1.0).contains(worth) {
            return Err(Error::Input(format!("`worth` is {worth}; give a share from 0 to 1, such as 0.1")));
        }
        let now = now();
        let (grain, since) = first_step(period.since, now);
        let end = period.until.map_or(now + 1, seconds).min(now + 1);
        let until = grain.floor(end + grain.step - 1).max(since);

        let mut groups = BTreeMap::<(String, String), Tally>::new();
        let mut keys = BTreeMap::<String, Tally>::new();
        let mut sum = Tally::default();
        let mut series = BTreeMap::<i64, Statuses>::new();
        self.read(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT start, agent, model, tally, tenant FROM tallies WHERE step = ?1 AND start >= ?2 AND start < ?3
                 AND (?4 IS NULL OR tenant IN (?4, ?7)) AND (?5 IS NULL OR agent = ?5) AND (?6 IS NULL OR model = ?6)",
            )?;
            let mut rows =
                select.query(params![grain.step, since, until, self.scope, agent, model, self.former_scope])?;
            while let Some(row) = rows.next()? {
                let own_key = label(row.get_ref(4)?.as_blob()?);
                if key.is_some() && *key != own_key {
                    continue;
                }
                let mut tally = Tally::decode(row.get_ref(3)?.as_blob()?)?;
                let is_of_judgements = tally.judgements == tally.statuses.total();
                if is_of_judgements {
                    tally.judgement_statuses = take(&mut tally.statuses);
                } else {
                    series.entry(row.get(0)?).or_default().absorb(&tally.statuses);
                }
                groups.entry((row.get(1)?, row.get(2)?)).or_default().absorb(&tally);
                if is_of_judgements {
                    // Only their own group has these, since anywhere else they would be read as those of runs.
                    (tally.stops, tally.durations) = Default::default();
                }
                own_key.into_iter().for_each(|key| keys.entry(key).or_default().absorb(&tally));
                sum.absorb(&tally);
            }
            Ok(())
        })?;

        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, tally)| Reverse(tally.statuses.total() + tally.judgement_statuses.total()));
        // An answer from the cache is free, but one of a model with no prices must not thin the cost of the others.
        let priced =
            groups.iter().map(|(_, tally)| &tally.priced).filter(|priced| priced.tokens > 0 || priced.cost > 0.0);
        sum.priced = Answers::default();
        priced.for_each(|priced| sum.priced.absorb(priced));
        let group = |((agent, model), tally): ((String, String), Tally)| Group {
            agent: Some(agent).filter(|agent| !agent.is_empty()),
            model,
            summary: Summary::of(&tally, *worth),
        };
        let groups: Vec<_> = groups.into_iter().map(group).collect();

        // What a cached answer spared depends on whose it was.
        let mut total = Summary::of(&sum, *worth);
        let saved = || groups.iter().map(|group| &group.summary.saved);
        total.saved.cache_tokens = saved().fold(0, |sum, saved| saved.cache_tokens.saturating_add(sum));
        total.saved.cache_cost = saved().filter_map(|saved| saved.cache_cost).reduce(|sum, cost| sum + cost);

        let series = series.into_iter().map(|(start, statuses)| Point { start, statuses }).collect();
        let mut keys =
            Vec::from_iter(keys.into_iter().map(|(key, tally)| KeyRow { key, summary: Summary::of(&tally, *worth) }));
        keys.sort_by_key(|row| Reverse(row.summary.runs + row.summary.judgements));
        Ok(Report { since, until, step: grain.step, total, groups, keys, series })
    }
}

impl Group {
    /// The agent and the model, for a heading.
    pub fn title(&self) -> String {
        self.agent.as_ref().map_or_else(|| self.model.clone(), |agent| format!("{agent} · {}", self.model))
    }
}

impl Saved {
    /// The counts of answers, each with a name for what saved them.
    pub fn by_cause(&self) -> [(&'static str, u64); 5] {
        [
            ("new drafts", self.by_drafts),
            ("resends", self.by_resends),
            ("fallbacks", self.by_fallbacks),
            ("escalation", self.by_escalation),
            ("the cache", self.by_cache),
        ]
    }
}

impl Summary {
    fn of(tally: &Tally, worth: f64) -> Self {
        let Tally { answers, priced, cached, .. } = tally;
        let drafts = draft_rows(&tally.drafts);
        let cost = (priced.cost > 0.0).then_some(priced.cost);
        let spared = |spent: f64, accepted: u64| Some(per(spent, accepted.saturating_sub(*cached))? * *cached as f64);

        let mut reasons = Vec::new();
        for (check, rules) in &tally.reasons.0 {
            let row = |(rule, drafts): &(String, u64)| ReasonRow {
                check: check.clone(),
                rule: rule.clone(),
                drafts: *drafts,
            };
            reasons.extend(rules.0.iter().map(row));
        }
        reasons.sort_by_key(|reason| Reverse(reason.drafts));
        let mut providers: Vec<_> = tally.providers.0.iter().map(ProviderRow::of).collect();
        providers.sort_by_key(|provider| Reverse(provider.ok.of));

        Self {
            runs: tally.statuses.total(),
            judgements: tally.judgements,
            judgement_statuses: tally.judgement_statuses,
            statuses: tally.statuses,
            accepted: Share::new(tally.statuses.accepted, tally.statuses.total()),
            stops: tally.stops.0.iter().cloned().collect(),
            recommendation: Advice::new(&Vec::from_iter(drafts.iter().map(|row| row.passed)), worth),
            drafts,
            escalations: Share::new(tally.escalations.passed, tally.escalations.judged),
            usage: tally.usage(),
            cost: (tally.cost > 0.0).then_some(tally.cost),
            judging: tally.judging,
            tokens_per_accepted: per(answers.tokens as f64, answers.accepted),
            cost_per_accepted: cost.and_then(|cost| per(cost, priced.accepted)),
            priced: (cost.is_some() && (priced.accepted, priced.tokens) != (answers.accepted, answers.tokens)).then(
                || Priced {
                    accepted: priced.accepted,
                    tokens_per_accepted: per(priced.tokens as f64, priced.accepted),
                },
            ),
            p50_ms: tally.durations.quantile(0.5),
            p95_ms: tally.durations.quantile(0.95),
            saved: Saved {
                by_drafts: tally.redrafted,
                by_resends: tally.resent,
                by_fallbacks: tally.fell_back,
                by_escalation: tally.escalations.passed,
                by_cache: *cached,
                cache_tokens: spared(answers.tokens as f64, answers.accepted).map_or(0, |tokens| tokens.round() as u64),
                cache_cost: cost.and_then(|cost| spared(cost, priced.accepted)),
            },
            reasons,
            providers,
        }
    }
}

fn draft_rows(drafts: &BTreeMap<u32, Drafts>) -> Vec<DraftRow> {
    // A launch that timed out spends a draft without a verdict, so a later draft can outnumber the first.
    let accepted: u64 = drafts.values().map(|drafts| drafts.passed).sum();
    let runs = drafts.values().map(|drafts| drafts.judged).fold(accepted, u64::max);
    let mut so_far = 0;
    let row = |draft| {
        let Drafts { judged, passed, tokens } = drafts.get(&draft).cloned().unwrap_or_default();
        so_far += passed;
        DraftRow {
            draft,
            passed: Share::new(passed, judged),
            cumulative: Share::new(so_far, runs),
            tokens_per_pass: per(tokens as f64, passed),
        }
    };
    (1..=drafts.keys().last().copied().unwrap_or(0)).map(row).collect()
}

impl ProviderRow {
    fn of((model, requests): &(String, Requests)) -> Self {
        let mut failures: BTreeMap<_, _> = requests.results.0.iter().cloned().collect();
        let ok = failures.remove("ok").unwrap_or(0);
        failures.remove("cancelled");
        Self {
            model: model.clone(),
            ok: Share::new(ok, ok + failures.values().sum::<u64>()),
            failures,
            p50_ms: requests.durations.quantile(0.5),
            p95_ms: requests.durations.quantile(0.95),
        }
    }
}

fn per(amount: f64, count: u64) -> Option<f64> {
    (count > 0).then(|| amount / count as f64)
}
