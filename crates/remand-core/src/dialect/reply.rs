//! A reply as it builds up, and the rules for when it counts as whole. Every dialect shares both.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::failure::one_line;
use crate::{Class, Failure, Native, Turn, Usage};

/// Finish reasons other than a plain end, in lower case. A reason may carry a suffix, as in
/// `content_filter: RECITATION`. One that is not listed is taken as a plain end.
const FINISH_REASONS: &[(&[&str], Option<Finish>)] = &[
    (&["model_length", "model_context_window_exceeded", "max_messages", "reasoning_deadline"], Some(Finish::OutOfRoom)),
    (&["length", "max_tokens", "max_output_tokens", "continuation", "incomplete"], Some(Finish::Truncated)),
    (&["content_filter", "refusal", "safety", "recitation", "blocklist", "prohibited_content"], Some(Finish::Refused)),
    (&["spii", "image_safety", "image_prohibited_content", "image_recitation"], Some(Finish::Refused)),
    (&["pause_turn"], Some(Finish::Paused)),
    (&["error", "abort", "cancelled", "failed", "insufficient_system_resource"], None),
    (BAD_OUTPUT, None),
];
const BAD_OUTPUT: &[&str] =
    &["malformed_", "unexpected_tool_call", "function_call_filter", "schema_enforcement_failed"];

/// The most tool calls in one reply. More means that the model is looping, so none of them runs.
pub(super) const MAX_CALLS: usize = 1024;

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
            Finish::Truncated => (Class::Truncated, "the reply stopped at the output limit"),
            Finish::OutOfRoom => (Class::Truncated, "the reply stopped at the end of the model's context"),
            Finish::Refused => (Class::ContentFilter, self.refusal.as_str()),
        };
        Some(Failure { usage: self.usage, is_final: self.finish == Finish::OutOfRoom, ..Failure::new(class, message) })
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

/// Token counts under any dialect's names.
#[derive(Debug, Default, Deserialize)]
pub(super) struct WireUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct ReplyBuilder {
    pub reply: Reply,
    pub native: Native,
    /// For each choice after the first, whether it has ended.
    pub further_choices: BTreeMap<u32, bool>,
    finish_reason: Option<String>,
}

impl ReplyBuilder {
    /// Notes a finish reason. A later null or plain `stop` does not erase an earlier reason.
    pub(super) fn finish_with(&mut self, reason: Option<&str>) -> EventKind {
        let Some(reason) = reason.filter(|reason| !reason.is_empty()) else { return EventKind::Quiet };
        if self.finish_reason.as_deref().is_none_or(|earlier| finish(earlier) == Some(Finish::Complete)) {
            self.finish_reason = Some(one_line([reason]).to_ascii_lowercase());
        }
        EventKind::Finish
    }

    /// Notes citations or log probabilities. Providers send the field even when they have none.
    pub(super) fn annotate(&mut self, field: &Value) {
        self.reply.is_annotated |= field.is_object() || field.as_array().is_some_and(|list| !list.is_empty());
    }

    /// Counts are running totals, and a later event may give only some of them.
    pub(super) fn count(&mut self, wire: Option<WireUsage>) {
        let Some(wire) = wire else { return };
        let cached =
            wire.cache_creation_input_tokens.unwrap_or(0).saturating_add(wire.cache_read_input_tokens.unwrap_or(0));
        let input = wire.prompt_tokens.or(wire.input_tokens.map(|fresh| fresh.saturating_add(cached)));
        let usage = &mut self.reply.usage;
        usage.input_tokens = usage.input_tokens.max(input.unwrap_or(0));
        usage.output_tokens = usage.output_tokens.max(wire.completion_tokens.or(wire.output_tokens).unwrap_or(0));
        // Gemini's thinking shows only in the total.
        let unlisted = input.zip(wire.total_tokens).map_or(0, |(input, total)| total.saturating_sub(input));
        usage.output_tokens = usage.output_tokens.max(unlisted);
    }

    /// Succeeds only if the reply has a finish reason and some output.
    pub(super) fn into_reply(self, origin: &str, prefix: u64) -> Result<Reply, Failure> {
        let Self { mut reply, native, further_choices, finish_reason } = self;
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
            return unusable("the reply was empty".into());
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
    let listed = FINISH_REASONS.iter().find(|(starts, _)| is_among(reason, starts));
    listed.map_or(Some(Finish::Complete), |(_, finish)| *finish)
}

fn is_among(reason: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| reason.starts_with(start))
}
