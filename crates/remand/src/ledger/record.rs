//! One run without its text: safe to store, count, log and export.
//!
//! These types are stored field by field, so a change to them is a change of the file's format. A new field
//! goes into a [block](super::block)'s supplement.

use std::iter::from_fn;

use remand_core::{
    Attempt, AttemptResult, Decision, Metadata, Outcome, PassedOver, Role, Status, Stop, ToolOutcome, Usage, Verdict,
    Wait,
};
use serde::{Deserialize, Serialize};

use super::block::{json_only, totals_only};
use super::show::{count, duration};
use crate::engine::{CALLER, Job, RunKind};
use crate::support::id::time_of;
use crate::support::tenant::Tenant;

/// A gateway's callers choose model names, so their length is bounded.
const MAX_NAME_BYTES: usize = 96;
/// Findings kept for one draft.
const MAX_FLAWS: usize = 64;
/// Stands for the model of a verdict that `observe` gave.
const OBSERVED: &str = "observed";

/// What was asked of Remand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A run that drafted.
    Run,
    /// A verdict on an answer that was written elsewhere.
    Judgement,
    /// A request for embeddings, through the gateway.
    Embeddings,
}

impl Kind {
    /// The name used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Judgement => "judgement",
            Self::Embeddings => "embeddings",
        }
    }
}

/// What is always kept of a run. It holds no task, draft, reason or error text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The outcome's id.
    pub id: String,
    /// When it began, in microseconds since 1970.
    pub started_us: u64,
    /// What was asked of Remand.
    pub kind: Kind,
    /// The agent's name, if it has one.
    pub agent: Option<String>,
    /// The model that was first in line. For a judgement, `judge` or `observed`; for a framework's loop, `caller`.
    pub model: String,
    /// How it ended.
    #[serde(with = "by_name")]
    pub status: Status,
    /// What ended it.
    #[serde(with = "by_name")]
    pub stop: Stop,
    /// Whether its drafts were held to anything beyond not being empty.
    pub judged: bool,
    /// Whether the answer came from the cache.
    pub cached: bool,
    /// Whether it was queued for review.
    pub queued: bool,
    /// Tokens spent on all requests.
    #[serde(with = "totals_only")]
    pub usage: Usage,
    /// Their price, where it is known.
    pub cost: Option<f64>,
    /// The time from start to end.
    pub duration_ms: u64,
    /// Every request, in order.
    pub attempts: Vec<Request>,
    /// Every verdict, in order.
    pub verdicts: Vec<VerdictRecord>,
    /// Every tool call, in order.
    pub tools: Vec<ToolUse>,
    /// Every wait before a request, in order.
    #[serde(default, with = "json_only")]
    pub waits: Vec<Wait>,
    /// The models that were skipped when it was their turn.
    #[serde(default, with = "json_only")]
    pub passed_over: Vec<PassedOver>,
    /// The part of `cost` that went to judge models.
    #[serde(default, with = "json_only")]
    pub judging_cost: f64,
    /// How often a live stream went on with another request's reply.
    #[serde(default, with = "json_only")]
    pub joins: u64,
    /// On a server, the name of the key that it came with. A key with no name is `unnamed-` and the start of its hash.
    #[serde(default, with = "json_only")]
    pub key: Option<String>,
    /// The caller's own labels.
    #[serde(default, with = "json_only")]
    pub metadata: Metadata,
}

/// An [`Attempt`] without the provider's words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// Who was asked.
    pub model: String,
    /// The draft that it worked on or judged, from 1.
    pub draft: u32,
    /// What it was for.
    #[serde(with = "by_name")]
    pub role: Role,
    /// How it ended.
    #[serde(with = "by_name")]
    pub result: AttemptResult,
    /// The HTTP status of a failure.
    pub http_status: Option<u16>,
    /// The provider's wait hint.
    pub hint_ms: Option<u64>,
    /// When it was sent, counted from the start of the run.
    pub start_ms: u64,
    /// How long it took.
    pub duration_ms: u64,
    /// The wait that followed it.
    pub wait_ms: u64,
    /// Tokens spent on it.
    #[serde(with = "totals_only")]
    pub usage: Usage,
}

/// A [`Verdict`] without the text of its reasons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VerdictRecord {
    /// The draft, from 1.
    pub draft: u32,
    /// Who wrote it.
    pub model: String,
    /// Pass, retry or fail.
    #[serde(rename = "verdict", with = "by_name")]
    pub decision: Decision,
    /// From 0 to 1; higher is better.
    pub score: f64,
    /// What objected.
    pub findings: Vec<Flaw>,
}

/// The source of one reason.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Flaw {
    /// The check that objected.
    pub check: String,
    /// A fixed code for the kind of fault.
    pub rule: String,
}

/// A tool call without its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolUse {
    /// The tool's name, or `(refused)` for a call that never ran, whose name the model may have made up.
    pub name: String,
    /// How it ended.
    #[serde(with = "by_name")]
    pub outcome: ToolOutcome,
    /// Whether the result of an earlier, identical call stood in for it.
    pub replayed: bool,
    /// When the model asked for it, counted from the start of the run.
    pub asked_ms: u64,
    /// How long it took.
    pub duration_ms: u64,
}

/// One line of a run's timeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'a> {
    /// A request, and its place in [`Record::attempts`].
    Request(usize, &'a Request),
    /// A wait before a request.
    Wait(&'a Wait),
    /// A model that was skipped.
    PassedOver(&'a PassedOver),
    /// A verdict.
    Verdict(&'a VerdictRecord),
}

impl Record {
    pub(super) fn of(job: &Job<'_>, outcome: &Outcome) -> Self {
        let kind = match job.kind {
            RunKind::Drafting => Kind::Run,
            RunKind::Judging => Kind::Judgement,
            RunKind::Embedding => Kind::Embeddings,
        };
        // Any member of a pool may be first in line.
        let asked = outcome.attempts.first().map(|attempt| attempt.model.as_str());
        let first = job.plan.chain.first_choices().iter().map(|model| model.route.name.as_str());
        let first = first.clone().find(|name| Some(*name) == asked).or(first.clone().next());
        let judging = outcome.attempts.iter().filter(|attempt| attempt.role == Role::Judge);
        let tools = outcome.tools.iter().map(|tool| ToolUse {
            name: name(if tool.tries > 0 || tool.replayed { &tool.name } else { "(refused)" }),
            outcome: tool.outcome,
            replayed: tool.replayed,
            asked_ms: tool.asked_ms,
            duration_ms: tool.duration_ms,
        });
        Self {
            id: outcome.id.clone(),
            started_us: time_of(&outcome.id).unwrap_or_default(),
            kind,
            agent: job.plan.agent.name.as_deref().map(name),
            model: name(match kind {
                Kind::Judgement if job.plan.is_observation => OBSERVED,
                Kind::Judgement => "judge",
                Kind::Run | Kind::Embeddings => first.unwrap_or(CALLER),
            }),
            status: outcome.status,
            stop: outcome.stop,
            judged: job.gives_verdicts(),
            cached: outcome.cached,
            queued: outcome.queued,
            usage: outcome.usage,
            cost: outcome.cost,
            duration_ms: outcome.duration_ms,
            attempts: outcome.attempts.iter().map(Request::from).collect(),
            verdicts: drafts(outcome).map(VerdictRecord::from).collect(),
            tools: tools.collect(),
            joins: outcome.joins,
            metadata: outcome.metadata.clone(),
            key: job.plan.tenant.as_ref().map(Tenant::label),
            waits: outcome.waits.clone(),
            passed_over: outcome.passed_over.clone(),
            judging_cost: judging.filter_map(|attempt| attempt.cost).fold(0.0, |sum, cost| sum + cost),
        }
    }

    /// When it began, in seconds since 1970.
    pub fn started_at(&self) -> i64 {
        (self.started_us / 1_000_000) as i64
    }

    /// Whether `observe` gave this verdict, on an answer that its caller already had.
    pub fn is_observation(&self) -> bool {
        self.kind == Kind::Judgement && self.model == OBSERVED
    }

    /// The models that it skipped, then its requests, each after its wait, and each verdict after its draft's last request.
    pub fn timeline(&self) -> Vec<Step<'_>> {
        let mut steps = Vec::from_iter(self.passed_over.iter().map(Step::PassedOver));
        let (mut waits, mut verdicts) = (self.waits.iter().peekable(), self.verdicts.iter().peekable());
        for (place, request) in self.attempts.iter().enumerate() {
            steps.extend(from_fn(|| verdicts.next_if(|verdict| verdict.draft < request.draft)).map(Step::Verdict));
            steps.extend(from_fn(|| waits.next_if(|wait| wait.start_ms < request.start_ms)).map(Step::Wait));
            steps.push(Step::Request(place, request));
        }
        steps.extend(verdicts.map(Step::Verdict).chain(waits.map(Step::Wait)));
        steps
    }

    /// What went wrong, if anything. A judgement that gave its verdict has done its job.
    pub fn fault(&self) -> Option<Stop> {
        let has_ruled = self.kind == Kind::Judgement && !self.verdicts.is_empty();
        Some(self.stop).filter(|stop| *stop != Stop::Passed && !has_ruled)
    }

    /// One sentence on how it ended.
    pub fn explain(&self) -> &'static str {
        match (self.fault(), self.stop) {
            (Some(stop), _) if self.kind == Kind::Run && self.models().len() > 1 => stop.explain_after_fallback(),
            (Some(stop), _) | (None, stop @ Stop::Passed) => stop.explain(),
            (None, _) => "The answer did not pass.",
        }
    }

    /// The verdict that passed, if one did.
    pub fn pass(&self) -> Option<&VerdictRecord> {
        self.verdicts.last().filter(|verdict| verdict.decision == Decision::Pass)
    }

    /// The number of its last draft.
    pub fn drafts(&self) -> u32 {
        let requested = self.attempts.last().map(|request| request.draft);
        requested.max(self.verdicts.last().map(|verdict| verdict.draft)).unwrap_or(0)
    }

    /// Whether `escalate_to` wrote this draft.
    pub fn is_escalated(&self, draft: u32) -> bool {
        self.attempts.iter().any(|request| request.draft == draft && request.role == Role::Escalation)
    }
}

impl Request {
    /// Its HTTP status, tokens and waits, as short phrases.
    pub fn details(&self) -> impl Iterator<Item = String> + use<> {
        let Usage { input_tokens, output_tokens, .. } = self.usage;
        let tokens = || format!("{} tokens in, {} out", count(input_tokens), count(output_tokens));
        let phrases = [
            self.http_status.map(|status| format!("HTTP {status}")),
            (self.usage.total() > 0).then(tokens),
            self.hint_ms.map(|hint| format!("asked to wait {}", duration(hint))),
            (self.wait_ms > 0).then(|| format!("waited {}", duration(self.wait_ms))),
        ];
        phrases.into_iter().flatten()
    }
}

impl From<&Attempt> for Request {
    fn from(attempt: &Attempt) -> Self {
        Self {
            model: name(&attempt.model),
            draft: attempt.draft,
            role: attempt.role,
            result: attempt.result,
            http_status: attempt.http_status,
            hint_ms: attempt.hint_ms,
            start_ms: attempt.start_ms,
            duration_ms: attempt.duration_ms,
            wait_ms: attempt.wait_ms,
            usage: attempt.usage,
        }
    }
}

/// A draft that got a verdict.
pub(super) struct Judged<'a> {
    pub draft: u32,
    pub model: &'a str,
    pub verdict: &'a Verdict,
    pub text: Option<&'a str>,
}

/// The drafts that were sent back, and then the one that passed.
pub(super) fn drafts(outcome: &Outcome) -> impl Iterator<Item = Judged<'_>> {
    let returned = outcome.returned.iter().map(|draft| Judged {
        draft: draft.draft,
        model: &draft.model,
        verdict: &draft.verdict,
        text: draft.rejected_text.as_deref(),
    });
    let after_returned = outcome.returned.last().map_or(1, |draft| draft.draft + 1);
    let passed = outcome.verdict.as_ref().filter(|verdict| verdict.passed());
    returned.chain(passed.map(|verdict| Judged {
        draft: outcome.attempts.last().map_or(1, |attempt| attempt.draft).max(after_returned),
        model: outcome.model.as_deref().unwrap_or_default(),
        verdict,
        text: outcome.output.as_deref().filter(|_| outcome.status == Status::Accepted),
    }))
}

impl From<Judged<'_>> for VerdictRecord {
    fn from(Judged { draft, model, verdict, .. }: Judged<'_>) -> Self {
        let findings = verdict.findings.iter().take(MAX_FLAWS);
        Self {
            draft,
            model: name(model),
            decision: verdict.decision,
            score: verdict.score,
            findings: findings.map(|finding| Flaw { check: name(&finding.check), rule: name(&finding.rule) }).collect(),
        }
    }
}

pub(super) fn name(name: &str) -> String {
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
}

/// Stores a variant by its name, so that adding one does not renumber those on disk.
mod by_name {
    use serde::de::value::BorrowedStrDeserializer;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) trait Named: Copy {
        fn name(self) -> &'static str;
    }

    macro_rules! named {
        ($($type:ident),*) => {
            $(impl Named for super::$type {
                fn name(self) -> &'static str {
                    self.as_str()
                }
            })*
        };
    }
    named!(Status, Stop, Role, AttemptResult, Decision, ToolOutcome);

    pub(super) fn serialize<S: Serializer>(value: &impl Named, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(value.name())
    }

    pub(super) fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        T::deserialize(BorrowedStrDeserializer::new(<&str>::deserialize(from)?))
    }
}
