//! A reply as it builds up, and the rules for when it counts as whole. Every dialect shares both.

use std::collections::BTreeMap;

use serde_json::Value;

use super::usage::WireUsage;
use crate::failure::one_line;
use crate::{Class, Failure, Native, Turn, Usage};

/// The finish reasons that say that the model was done, in lower case. No other does.
#[rustfmt::skip]
const GOOD_ENDINGS: &[&str] = &[
    "stop", "tool_calls", "function_call", "end_turn", "tool_use", "stop_sequence", "completed",
    // Together's and Hugging Face's, then Cohere's.
    "eos", "eos_token", "complete", "tool_call",
];

/// Other finish reasons that come with a reply worth reading. They may carry a suffix, as in
/// `content_filter: RECITATION`. Any that is not listed says that the provider failed.
const OTHER_ENDINGS: &[(&[&str], Finish)] = &[
    (&["model_length", "model_context_window_exceeded", "max_messages", "reasoning_deadline"], Finish::OutOfRoom),
    (&["length", "max_tokens", "max_output_tokens", "continuation", "incomplete"], Finish::Truncated),
    (&["content_filter", "refusal", "safety", "recitation", "blocklist", "prohibited_content"], Finish::Refused),
    (&["spii", "image_safety", "image_prohibited_content", "image_recitation", "guardrail"], Finish::Refused),
    (&["pause_turn", "compaction"], Finish::Paused),
];

/// Finish reasons that blame what the model wrote.
const BAD_OUTPUT: &[&str] =
    &["malformed_", "unexpected_tool_call", "function_call_filter", "schema_enforcement_failed"];

const EMPTY: &str = "the reply was empty";

/// The most tool calls in one reply. More means that the model is looping, so none of them runs.
pub(crate) const MAX_CALLS: usize = 1024;

/// A reply that arrived to its end.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// What the model said.
    pub turn: Turn,
    /// Why it stopped.
    pub finish: Finish,
    /// Tokens spent, as the provider counted them.
    pub usage: Usage,
    /// The model's words of refusal, or the provider's reason for it.
    pub refusal: String,
    /// What it said on the way to its answer, where the provider marks that apart.
    pub commentary: String,
    /// Whether it holds something beside text and function calls, such as audio or vectors.
    pub has_other_output: bool,
    /// Whether its text comes with citations, log probabilities or reasoning items.
    pub is_annotated: bool,
    /// Whether the provider ran an MCP server's tool, or code, on the way to it.
    pub has_acted: bool,
}

/// Why a model stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Finish {
    /// It was done.
    #[default]
    Complete,
    /// The provider wants the turn sent back to continue it.
    Paused,
    /// It ended its turn on purpose, with nothing said. That is valid only after tool results.
    Silent,
    /// It hit the output limit.
    Truncated,
    /// It hit a limit that a request cannot raise, such as the end of the context.
    OutOfRoom,
    /// It refused, or a filter stopped it.
    Refused,
}

impl Reply {
    /// A complete reply of plain text.
    pub fn text(text: String) -> Self {
        Self { turn: Turn { text, ..Turn::default() }, ..Self::default() }
    }

    /// Whether its turn's text and calls are all there is to it.
    pub fn is_plain(&self) -> bool {
        self.turn.native.is_none() && !self.has_other_output && !self.is_annotated
    }

    /// Why this reply, although it arrived whole, is no answer.
    pub fn fault(&self) -> Option<Failure> {
        let (class, message) = match self.finish {
            Finish::Complete | Finish::Paused => return None,
            Finish::Silent => (Class::Transient, EMPTY),
            Finish::Truncated => (Class::Truncated, "the reply stopped at the output limit"),
            Finish::OutOfRoom => (Class::Truncated, "the reply stopped at the end of the model's context"),
            Finish::Refused => (Class::ContentFilter, self.refusal.as_str()),
        };
        let (is_final, is_isolated) = (self.finish == Finish::OutOfRoom, self.finish == Finish::Silent);
        Some(Failure { usage: self.usage, is_final, is_isolated, ..Failure::new(class, message) })
    }
}

/// What one stream event brought. An event that brought several things has the greatest of their kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EventKind {
    /// A keep-alive.
    Idle,
    /// A preamble, usage or bookkeeping: no output, so no sign of progress.
    Quiet,
    /// Reasoning, or the work of a tool that the provider runs itself.
    Reasoning,
    /// Visible text.
    Text,
    /// Part of a tool call.
    Tool,
    /// The finish reason.
    Finish,
    /// The terminator.
    Done,
}

impl EventKind {
    /// Whether the model is at work. Only this resets the idle timer.
    pub fn is_progress(self) -> bool {
        self > Self::Quiet
    }
}

/// Why a body or an event could not be added to the reply.
#[derive(Debug)]
pub(super) enum ParseError {
    /// It is the provider's error.
    Error,
    /// It is not what the dialect sends.
    Malformed,
}

impl From<serde_json::Error> for ParseError {
    fn from(_: serde_json::Error) -> Self {
        Self::Malformed
    }
}

#[derive(Debug, Default)]
pub(super) struct ReplyBuilder {
    pub reply: Reply,
    pub native: Native,
    /// For each choice after the first, whether it has ended.
    pub further_choices: BTreeMap<u32, bool>,
    /// Whether a reply with nothing in it is the model's own choice.
    pub may_be_silent: bool,
    finish_reason: Option<String>,
}

impl ReplyBuilder {
    /// Notes a finish reason. A later null or plain `stop` does not erase an earlier reason.
    pub(super) fn finish_with(&mut self, reason: Option<&str>) -> EventKind {
        // Some servers write a null as text.
        let is_null = |reason: &str| ["", "null", "none"].iter().any(|null| reason.eq_ignore_ascii_case(null));
        let Some(reason) = reason.filter(|reason| !is_null(reason)) else { return EventKind::Quiet };
        self.may_be_silent |= reason == "end_turn";
        if self.finish_reason.as_deref().is_none_or(|earlier| finish(earlier) == Some(Finish::Complete)) {
            self.finish_reason = Some(one_line([reason]).to_ascii_lowercase());
        }
        EventKind::Finish
    }

    /// The body came whole and not as a stream, which shows that the reply ended even if it gives no reason.
    pub(super) fn came_whole(&mut self) {
        self.finish_reason.get_or_insert_with(|| "stop".into());
        self.further_choices.clear();
    }

    /// Notes citations or log probabilities. Providers send the field even when they have none.
    pub(super) fn annotate(&mut self, field: &Value) {
        self.reply.is_annotated |= field.is_object() || field.as_array().is_some_and(|list| !list.is_empty());
    }

    /// Counts are running totals, and a later event may give only some of them.
    pub(super) fn count(&mut self, wire: Option<WireUsage>) {
        self.reply.usage = self.reply.usage.zip(wire.map(Usage::from).unwrap_or_default(), u64::max);
    }

    /// Succeeds only if the reply has a finish reason and some output.
    pub(super) fn into_reply(self, origin: &str, prefix: u64) -> Result<Reply, Failure> {
        let Self { mut reply, native, further_choices, may_be_silent, finish_reason } = self;
        let usage = reply.usage;
        let transient = |message: String| Err(Failure { usage, ..Failure::new(Class::Transient, message) });
        // What a model writes depends on what it was asked.
        let unusable = |message| transient(message).map_err(|failure| Failure { is_isolated: true, ..failure });
        let Some(reason) = finish_reason.filter(|_| further_choices.values().all(|has_ended| *has_ended)) else {
            return transient("the reply ended without a finish reason".into());
        };
        let Some(finish) = finish(&reason) else {
            let message = format!("the provider gave up, with `{reason}`");
            return if is_among(&reason, BAD_OUTPUT) { unusable(message) } else { transient(message) };
        };

        reply.finish = if reply.refusal.is_empty() { finish } else { Finish::Refused };
        if reply.finish == Finish::Refused && reply.refusal.is_empty() {
            reply.refusal = format!("the reply ended with `{reason}`");
        }
        if reply.finish == Finish::Complete && reply.turn.is_empty() && !reply.has_other_output {
            return if may_be_silent { Ok(Reply { finish: Finish::Silent, ..reply }) } else { unusable(EMPTY.into()) };
        }
        if reply.finish == Finish::Complete && reply.turn.calls.iter().any(|call| call.name.is_empty()) {
            return unusable("the reply held a tool call without a name".into());
        }
        if reply.turn.calls.len() > MAX_CALLS {
            return unusable(format!("the reply held more than {MAX_CALLS} tool calls; ask for less at a time"));
        }
        if native != Native::default() {
            reply.turn.native = Some(Box::new(Native { origin: origin.to_owned(), prefix, ..native }));
        }
        Ok(reply)
    }
}

/// `None` if the reason says that the provider failed.
fn finish(reason: &str) -> Option<Finish> {
    let other = || OTHER_ENDINGS.iter().find(|(starts, _)| is_among(reason, starts)).map(|(_, finish)| *finish);
    GOOD_ENDINGS.contains(&reason).then_some(Finish::Complete).or_else(other)
}

fn is_among(reason: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| reason.starts_with(start))
}
