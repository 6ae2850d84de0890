//! One scripted reply, described apart from any dialect.

use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;

/// The longest wait that a script may name.
pub(crate) const MAX_SECONDS: f64 = 365.0 * 24.0 * 3600.0;

/// What the mock does with one request. It is written in the request's dialect, and streamed if the request asks.
///
/// In JSON or TOML a string is a text reply, a number is a status, and a table uses the names of the methods here:
/// `{ status = 429, retry_after = 0.05 }`.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Reply {
    pub(crate) kind: Kind,
    pub(crate) calls: Vec<Call>,
    pub(crate) thinking: Option<String>,
    pub(crate) commentary: Option<String>,
    pub(crate) finish_reason: Option<String>,
    pub(crate) usage: Option<(u64, u64)>,
    pub(crate) cached: (u64, u64),
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) retry_after: Option<f64>,
    pub(crate) delay: f64,
    pub(crate) pace: f64,
    pub(crate) pieces: Option<usize>,
    pub(crate) times: Option<usize>,
    pub(crate) when: Option<String>,
    pub(crate) is_for_judge: bool,
    pub(crate) objection: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Say(String, Ending),
    Echo,
    Fail(Failure),
    Raw(u16, Bytes),
    Reset,
    Silence,
}

/// How a reply that began with status 200 ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Complete,
    Truncated,
    Filtered,
    Paused,
    Cut,
    Stall,
    Reset,
    KeepAlives,
    Error,
}

impl Ending {
    /// Whether the provider gets as far as a finish reason.
    pub(crate) fn finishes(self) -> bool {
        matches!(self, Self::Complete | Self::Truncated | Self::Filtered | Self::Paused)
    }
}

/// An error that each provider words in its own way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Failure {
    Status(u16),
    Quota,
    Auth,
    Overflow,
    ModelGone,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `name` and `arguments`")]
pub(crate) struct Call {
    pub(crate) name: String,
    #[serde(default = "no_arguments")]
    pub(crate) arguments: Value,
}

fn no_arguments() -> Value {
    Value::Object(serde_json::Map::new())
}

impl Call {
    /// A JSON string stands for itself, which lets a script send malformed arguments.
    pub(crate) fn arguments_text(&self) -> String {
        self.arguments.as_str().map_or_else(|| self.arguments.to_string(), str::to_owned)
    }
}

impl Reply {
    fn new(kind: Kind) -> Self {
        Self {
            kind,
            calls: Vec::new(),
            thinking: None,
            commentary: None,
            finish_reason: None,
            usage: None,
            cached: (0, 0),
            headers: Vec::new(),
            retry_after: None,
            delay: 0.0,
            pace: 0.0,
            pieces: None,
            times: None,
            when: None,
            is_for_judge: false,
            objection: None,
        }
    }

    fn say(text: impl Into<String>, ending: Ending) -> Self {
        Self::new(Kind::Say(text.into(), ending))
    }

    pub(crate) fn fail(failure: Failure) -> Self {
        Self::new(Kind::Fail(failure))
    }

    /// A complete answer.
    pub fn text(text: impl Into<String>) -> Self {
        Self::say(text, Ending::Complete)
    }

    /// A complete answer that repeats the last user text.
    pub fn echo() -> Self {
        Self::new(Kind::Echo)
    }

    /// For a judge's request: a review that finds these words of the answer unsupported.
    pub fn unsupported(words: impl Into<String>) -> Self {
        Self { objection: Some(words.into()), ..Self::empty().judge() }
    }

    /// A call of one tool. Arguments given as a JSON string are sent verbatim, so they can be malformed.
    pub fn tool_call(name: impl Into<String>, arguments: Value) -> Self {
        Self::empty().calling(name, arguments)
    }

    /// Parallel tool calls.
    pub fn tool_calls(calls: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Self {
        calls.into_iter().fold(Self::empty(), |reply, (name, arguments)| reply.calling(name, arguments))
    }

    /// This HTTP status, with the provider's usual error body for it.
    pub fn status(code: u16) -> Self {
        Self::fail(Failure::Status(code))
    }

    /// The account is out of money: a 429 at OpenAI, a 400 at Anthropic.
    pub fn quota() -> Self {
        Self::fail(Failure::Quota)
    }

    /// The key is wrong.
    pub fn auth() -> Self {
        Self::fail(Failure::Auth)
    }

    /// The prompt is larger than the context window.
    pub fn overflow() -> Self {
        Self::fail(Failure::Overflow)
    }

    /// The model does not exist.
    pub fn model_gone() -> Self {
        Self::fail(Failure::ModelGone)
    }

    /// A 200 that the content filter stopped.
    pub fn filtered() -> Self {
        Self::say("", Ending::Filtered)
    }

    /// Text that stops at the output limit.
    pub fn truncated(text: impl Into<String>) -> Self {
        Self::say(text, Ending::Truncated)
    }

    /// Text that stops with `pause_turn`. Responses has no such reason, and completes.
    pub fn paused(text: impl Into<String>) -> Self {
        Self::say(text, Ending::Paused)
    }

    /// A complete reply with nothing in it.
    pub fn empty() -> Self {
        Self::text("")
    }

    /// A TCP reset before any header.
    pub fn reset() -> Self {
        Self::new(Kind::Reset)
    }

    /// Some text, then a TCP reset.
    pub fn reset_after(text: impl Into<String>) -> Self {
        Self::say(text, Ending::Reset)
    }

    /// Headers that never come.
    pub fn silence() -> Self {
        Self::new(Kind::Silence)
    }

    /// Some text, then a clean end of the body with no finish reason. Unstreamed, half of the JSON.
    pub fn cut(text: impl Into<String>) -> Self {
        Self::say(text, Ending::Cut)
    }

    /// Some text, then an open, silent socket.
    pub fn stall(text: impl Into<String>) -> Self {
        Self::say(text, Ending::Stall)
    }

    /// Keep-alives for ever, every 50 ms or at the reply's [`pace`](Self::pace). Unstreamed, blank lines.
    pub fn keep_alives() -> Self {
        Self::say("", Ending::KeepAlives)
    }

    /// Some text, then an error event. Unstreamed, an error body with status 200.
    pub fn error_after(text: impl Into<String>) -> Self {
        Self::say(text, Ending::Error)
    }

    /// Exactly these bytes, whatever the dialect.
    pub fn raw(
        status: u16,
        headers: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        body: impl AsRef<[u8]>,
    ) -> Self {
        let reply = Self::new(Kind::Raw(status, Bytes::copy_from_slice(body.as_ref())));
        headers.into_iter().fold(reply, |reply, (name, value)| reply.header(name, value))
    }

    /// Adds a tool call after the text, as in `Reply::truncated("").calling("pay", arguments)`.
    pub fn calling(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.calls.push(Call { name: name.into(), arguments });
        self
    }

    /// Asks the client to wait: `Retry-After` rounded up, and `retry-after-ms` too when there is a fraction.
    pub fn retry_after(self, seconds: f64) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    /// Sets a header, replacing the mock's own of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Waits before the headers.
    pub fn delay(self, seconds: f64) -> Self {
        Self { delay: seconds, ..self }
    }

    /// Waits between stream events. Text streams a word to an event.
    pub fn pace(self, seconds: f64) -> Self {
        Self { pace: seconds, ..self }
    }

    /// Writes the body this many bytes at a time, even through the middle of a character.
    pub fn pieces(self, bytes: usize) -> Self {
        Self { pieces: Some(bytes), ..self }
    }

    /// Reports these token counts instead of one token for every four bytes.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Some((input, output)), ..self }
    }

    /// Reasons before answering, in the provider's style.
    pub fn thinking(self, text: impl Into<String>) -> Self {
        Self { thinking: Some(text.into()), ..self }
    }

    /// Reports that so many of the input tokens were `read` from the prompt cache, and so many `written` to it.
    pub fn cached(self, read: u64, written: u64) -> Self {
        Self { cached: (read, written), ..self }
    }

    /// On Responses, says this first, in the phase `commentary`.
    pub fn commentary(self, text: impl Into<String>) -> Self {
        Self { commentary: Some(text.into()), ..self }
    }

    /// On Chat Completions and Messages, gives this finish reason in place of the usual one.
    pub fn finish_reason(self, reason: impl Into<String>) -> Self {
        Self { finish_reason: Some(reason.into()), ..self }
    }

    /// Plays this many times before the script moves on.
    pub fn times(self, count: usize) -> Self {
        Self { times: Some(count), ..self }
    }

    /// Makes this a standing rule, outside the sequence, for requests whose body or message text contains `needle`.
    ///
    /// The first rule that matches plays. A rule with [`times`](Self::times) lapses once it is used up.
    pub fn when(self, needle: impl Into<String>) -> Self {
        Self { when: Some(needle.into()), ..self }
    }

    /// Makes this the reply to one request for a judge's review, which no other reply answers. With
    /// [`when`](Self::when), it answers every such request that matches.
    pub fn judge(self) -> Self {
        Self { is_for_judge: true, ..self }
    }

    /// Says why this reply cannot be played, if it cannot.
    pub(crate) fn check(&self) -> Result<(), String> {
        if let Kind::Fail(Failure::Status(code)) | Kind::Raw(code, _) = self.kind
            && !StatusCode::from_u16(code).is_ok_and(|status| !status.is_informational())
        {
            return Err(format!("{code} is not the status of a reply; use 200 to 999"));
        }
        for (name, value) in &self.headers {
            HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a valid header name"))?;
            HeaderValue::try_from(value).map_err(|_| format!("header `{name}` has a control character"))?;
        }
        if self.pieces == Some(0) {
            return Err("`pieces` must be at least 1".into());
        }
        if !self.calls.is_empty() && !matches!(self.kind, Kind::Say(..) | Kind::Echo) {
            return Err("tool calls cannot go with an error, a raw reply, `reset` or `silence`".into());
        }
        check_seconds("retry_after", self.retry_after.unwrap_or_default())?;
        check_seconds("delay", self.delay)?;
        check_seconds("pace", self.pace)
    }
}

pub(crate) fn check_seconds(name: &str, seconds: f64) -> Result<(), String> {
    if (0.0..=MAX_SECONDS).contains(&seconds) {
        return Ok(());
    }
    Err(format!("`{name}` is {seconds}; give a number of seconds from 0 to a year"))
}
