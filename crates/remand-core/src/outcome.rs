//! The account of a run: what was asked, what came back, and why it ended.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::usage::is_zero;
use crate::{Class, Message, Metadata, PassedOver, Stop, ToolCall, ToolOutcome, Usage, Verdict, Wait};

/// Everything that happened in one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Outcome {
    /// Names the run in logs and in the ledger.
    pub id: String,
    /// How it ended.
    pub status: Status,
    /// The accepted answer or the `fallback_answer`, and never a rejected draft.
    pub output: Option<String>,
    /// What ended it.
    pub stop: Stop,
    /// Why there is no accepted answer, in words, with each model's last error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The verdict on the last draft that was judged.
    pub verdict: Option<Verdict>,
    /// The model that wrote the accepted answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Every request, in order.
    pub attempts: Vec<Attempt>,
    /// Every wait before a request, in order.
    #[serde(default)]
    pub waits: Vec<Wait>,
    /// The models that were skipped when it was their turn.
    #[serde(default)]
    pub passed_over: Vec<PassedOver>,
    /// The drafts that the judge did not pass, in order.
    #[serde(default)]
    pub returned: Vec<Draft>,
    /// Every tool call, in order.
    pub tools: Vec<ToolRecord>,
    /// How many requests were made.
    pub calls: u32,
    /// Whether the answer came from the cache.
    pub cached: bool,
    /// Whether it waits for a person. The status is then `review`, or `fallback` with a `fallback_answer`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
    /// How often a live stream went on with another request's reply.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub joins: u64,
    /// Tokens spent on all requests.
    pub usage: Usage,
    /// Their price, where the provider's table has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The time from start to end.
    #[serde(default)]
    pub duration_ms: u64,
    /// What else the caller should know, such as a trim.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// For a pipeline, each stage that ran. The attempts, tools and totals above then cover them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Stage>,
    /// The caller's own labels.
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// What [`new_messages`](Self::new_messages) gives.
    #[doc(hidden)]
    #[serde(skip)]
    pub turns: Vec<Message>,
    /// The error behind the last failure, where there was one of a user's own code or of a connection.
    #[serde(skip)]
    pub source: Source,
}

/// An error that is kept as it was raised. It is neither stored nor compared.
#[derive(Clone, Debug, Default)]
pub struct Source(pub Option<Arc<dyn std::error::Error + Send + Sync>>);

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

// An outcome stays usable across `catch_unwind`, since the error is only ever read.
impl std::panic::UnwindSafe for Source {}
impl std::panic::RefUnwindSafe for Source {}

/// One agent's run within a pipeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Stage {
    /// The agent's name.
    pub name: String,
    /// Its own account.
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Stage {
    /// The run of the agent `name`.
    #[doc(hidden)]
    pub fn new(name: String, outcome: Outcome) -> Self {
        Self { name, outcome }
    }
}

impl Outcome {
    /// The account of a run that has not ended. It reads as failed until something says otherwise.
    #[doc(hidden)]
    pub fn new(id: String) -> Self {
        Self {
            id,
            status: Status::Failed,
            output: None,
            stop: Stop::Cancelled,
            error: None,
            verdict: None,
            model: None,
            attempts: Vec::new(),
            waits: Vec::new(),
            passed_over: Vec::new(),
            returned: Vec::new(),
            tools: Vec::new(),
            calls: 0,
            cached: false,
            queued: false,
            joins: 0,
            usage: Usage::default(),
            cost: None,
            duration_ms: 0,
            notes: Vec::new(),
            stages: Vec::new(),
            metadata: Metadata::new(),
            turns: Vec::new(),
            source: Source::default(),
        }
    }

    /// The account of a pipeline, which ends as its last stage did.
    #[doc(hidden)]
    pub fn of_stages(stages: Vec<Stage>) -> Option<Self> {
        let (last, earlier) = stages.split_last()?;
        let mut whole = last.outcome.clone();
        for Stage { outcome, .. } in earlier.iter().rev() {
            whole.add_earlier(outcome);
            whole.duration_ms += outcome.duration_ms;
            whole.cached &= outcome.cached;
        }
        let steps = earlier.iter().flat_map(|stage| &stage.outcome.turns).filter(|turn| !turn.calls().is_empty());
        whole.turns.splice(..0, steps.cloned());
        whole.error = whole.error.map(|error| format!("Stage `{}`: {error}", last.name));
        Some(Self { stages, ..whole })
    }

    /// Puts what an `earlier` part of the same work asked and spent before its own.
    #[doc(hidden)]
    pub fn add_earlier(&mut self, earlier: &Self) {
        self.attempts.splice(..0, earlier.attempts.iter().cloned());
        self.waits.splice(..0, earlier.waits.iter().cloned());
        self.passed_over.splice(..0, earlier.passed_over.iter().cloned());
        self.tools.splice(..0, earlier.tools.iter().cloned());
        self.calls += earlier.calls;
        self.usage += earlier.usage;
        self.cost = self.cost.into_iter().chain(earlier.cost).reduce(|sum, cost| sum + cost);
    }

    /// What the run adds to its history, as OpenAI-format messages: the task unless it came as a message, each tool call
    /// with its result, and the answer. No rejected draft is among them. A run with no answer adds only the tools that it
    /// called, so that the next run knows of them.
    pub fn new_messages(&self) -> Vec<serde_json::Value> {
        crate::relay::history::write(&self.turns)
    }

    /// The reasons of the last verdict.
    pub fn reasons(&self) -> &[String] {
        self.verdict.as_ref().map_or(&[], |verdict| &verdict.reasons)
    }

    /// Whether the judge, and not an outage, is why there is no answer. Unlike `status`, this still
    /// tells the two apart when a `fallback_answer` stands in.
    pub fn was_rejected(&self) -> bool {
        match self.stop {
            Stop::MaxAttempts | Stop::Repeated | Stop::VerdictFail => true,
            Stop::MaxCalls | Stop::MaxTotalTokens | Stop::MaxCost => !self.returned.is_empty(),
            _ => false,
        }
    }

    /// Whether time ran out, for the run or for its last request.
    pub fn timed_out(&self) -> bool {
        matches!(self.stop, Stop::Deadline | Stop::Timeout)
    }

    /// Adds a note, unless it is there already.
    #[doc(hidden)]
    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

crate::named! {
    /// How a run ended. There will be no more of these: a new cause is a new [`Stop`].
    #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
    pub enum Status {
        /// A draft passed.
        Accepted = "accepted",
        /// The judge passed no draft.
        Rejected = "rejected",
        /// The judge passed no draft, and the run waits for a person.
        Review = "review",
        /// Nothing was accepted, and the `fallback_answer` stands in.
        Fallback = "fallback",
        /// No model, time or judge was to be had.
        Failed = "failed",
    }
}

crate::named! {
    /// What a request was for.
    #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
    #[non_exhaustive]
    pub enum Role {
        /// A draft by the model or a fallback.
        Draft = "draft",
        /// The one draft by `escalate_to`.
        Escalation = "escalation",
        /// A question from the judge.
        Judge = "judge",
    }
}

/// One request to a model, or one launch of a command or function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Attempt {
    /// Who was asked, as `provider/model`.
    pub model: String,
    /// The draft that it worked on or judged, from 1.
    pub draft: u32,
    /// What it was for.
    pub role: Role,
    /// How it ended: `ok`, `cancelled` or the class of its failure.
    pub result: AttemptResult,
    /// The provider's usable wait hint.
    pub hint_ms: Option<u64>,
    /// The wait that followed it.
    pub wait_ms: u64,
    /// When it was sent, counted from the start of the run.
    pub start_ms: u64,
    /// How long it took.
    pub duration_ms: u64,
    /// Tokens spent on it.
    pub usage: Usage,
    /// Their price, where the provider's table has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The HTTP status of a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http_status: Option<u16>,
    /// What went wrong, in the provider's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The provider's own id for a failed request, for its support desk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
}

/// How one request ended. There will be no more of these: a new kind of failure is a new [`Class`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum AttemptResult {
    /// A whole reply came.
    Ok,
    /// It lost a hedge, or its run was dropped.
    Cancelled,
    /// It failed.
    #[serde(untagged)]
    #[cfg_attr(feature = "schema", schemars(schema_with = "class_schema"))]
    Failed(Class),
}

/// The name of a [`Class`], or of one that a later release adds.
#[cfg(feature = "schema")]
fn class_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"anyOf": [{"type": "string", "enum": Class::ALL}, {"type": "string"}]})
}

impl AttemptResult {
    /// The name used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Cancelled => "cancelled",
            Self::Failed(class) => class.as_str(),
        }
    }
}

/// A draft that did not pass. Its JSON leaves out the text, which could be mistaken for an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Draft {
    /// Its number, from 1.
    pub draft: u32,
    /// Who wrote it.
    pub model: String,
    /// Why it did not pass.
    pub verdict: Verdict,
    /// The text, unless it held a secret.
    #[serde(skip)]
    pub rejected_text: Option<String>,
}

/// One tool call that a model asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolRecord {
    /// The tool's name.
    pub name: String,
    /// The arguments, or their text if they were not JSON.
    pub arguments: Value,
    /// How it ended. An `unknown` call timed out or was interrupted, and may have taken effect.
    pub outcome: ToolOutcome,
    /// How often the tool was started: 0 if the call was refused or replayed.
    pub tries: u32,
    /// Whether it had run earlier, so that the model was told that result and the tool was not started.
    pub replayed: bool,
    /// When the model asked for it, counted from the start of the run.
    #[serde(default)]
    pub asked_ms: u64,
    /// How long it took.
    pub duration_ms: u64,
    /// What went wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl ToolRecord {
    /// The record of `call` before its tool starts. It reads as failed with `error` until something says otherwise.
    #[doc(hidden)]
    pub fn new(call: &ToolCall, asked_ms: u64, error: &str) -> Self {
        Self {
            name: call.name.clone(),
            arguments: call.parsed_arguments().unwrap_or_else(|_| call.arguments.clone().into()),
            outcome: ToolOutcome::Failed,
            tries: 0,
            replayed: false,
            asked_ms,
            duration_ms: 0,
            error: Some(error.to_owned()),
        }
    }
}
