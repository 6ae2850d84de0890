//! Writes a [`Reply`] in the dialect and style of a provider.

mod chat;
mod embeddings;
mod errors;
mod messages;
mod responses;

use std::borrow::Cow;
use std::iter;
use std::time::SystemTime;

use bytes::Bytes;
use memchr::memmem;
use serde_json::Value;

use crate::playback::Tail;
use crate::reply::{Call, Ending, Kind};
use crate::request::{Dialect, ParsedRequest};
use crate::strict::Refusal;
use crate::{Reply, Strict, prompt};

const JSON: &str = "application/json";

/// A response, before it is timed and split.
pub(crate) struct Rendered {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) events: Vec<Bytes>,
    pub(crate) tail: Tail,
    pub(crate) streamed: bool,
}

/// What the model says.
struct Turn<'a> {
    text: Cow<'a, str>,
    thinking: Option<&'a str>,
    commentary: Option<&'a str>,
    finish_reason: Option<&'a str>,
    calls: &'a [Call],
    ending: Ending,
    input_tokens: u64,
    output_tokens: u64,
    cached_tokens: u64,
    cache_write_tokens: u64,
}

impl Turn<'_> {
    fn reasoning_tokens(&self) -> u64 {
        prompt::tokens_in(self.thinking.map_or(0, str::len)).min(self.output_tokens)
    }

    fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl ParsedRequest<'_> {
    pub(crate) fn refuse(&self, refusal: &Refusal) -> Reply {
        let (status, body) = errors::refusal(self.provider, refusal);
        Reply::raw(status, [("content-type", JSON)], body.to_string())
    }

    /// `None` for a reply that sends no response at all.
    pub(crate) fn render(&self, reply: &Reply) -> Option<Rendered> {
        Some(match &reply.kind {
            Kind::Reset | Kind::Silence => return None,
            Kind::Say(text, ending) => self.say(reply, text.into(), *ending),
            Kind::Echo => self.say(reply, prompt::last_user_text(self.body).into(), Ending::Complete),
            Kind::Fail(failure) => {
                let (status, body) = errors::failure(self, *failure);
                self.json(status, to_bytes(&body), Tail::End)
            }
            Kind::Raw(status, body) => {
                let events = split_events(body.clone());
                Rendered { status: *status, headers: Vec::new(), events, tail: Tail::End, streamed: false }
            }
        })
    }

    fn say(&self, reply: &Reply, text: Cow<str>, ending: Ending) -> Rendered {
        let thinking = reply.thinking.as_deref();
        let (input_tokens, output_tokens) = reply.usage.unwrap_or_else(|| {
            let calls: usize = reply.calls.iter().map(|call| call.name.len() + call.arguments_text().len()).sum();
            (prompt::tokens(self.body), prompt::tokens_in(text.len() + thinking.map_or(0, str::len) + calls))
        });
        let turn = Turn {
            text,
            thinking,
            commentary: reply.commentary.as_deref(),
            finish_reason: reply.finish_reason.as_deref(),
            calls: &reply.calls,
            ending,
            input_tokens,
            output_tokens,
            cached_tokens: reply.cached.0,
            cache_write_tokens: reply.cached.1,
        };
        match (self.dialect, self.body["stream"] == true) {
            (Dialect::Chat, true) => self.stream(chat::stream(self, &turn), ending),
            (Dialect::Messages, true) => self.stream(messages::stream(self, &turn), ending),
            (Dialect::Responses, true) => self.stream(responses::stream(self, &turn), ending),
            (Dialect::Chat, false) => self.whole(&chat::whole(self, &turn), ending),
            (Dialect::Messages, false) => self.whole(&messages::whole(self, &turn), ending),
            (Dialect::Responses, false) => self.whole(&responses::whole(self, &turn), ending),
            (Dialect::Embeddings, _) => self.whole(&embeddings::whole(self, &turn), ending),
        }
    }

    fn stream(&self, events: Vec<Bytes>, ending: Ending) -> Rendered {
        let keep_alive = if self.dialect == Dialect::Messages { messages::PING } else { ": keep-alive\n\n" };
        let headers = self.headers("text/event-stream");
        Rendered { status: 200, headers, events, tail: tail(ending, keep_alive), streamed: true }
    }

    fn whole(&self, body: &Value, ending: Ending) -> Rendered {
        let bytes = match ending {
            Ending::KeepAlives => Bytes::new(),
            Ending::Error if self.dialect != Dialect::Responses => to_bytes(&errors::midway(self)),
            Ending::Cut | Ending::Stall | Ending::Reset => {
                let bytes = to_bytes(body);
                bytes.slice(..bytes.len() / 2)
            }
            _ => to_bytes(body),
        };
        self.json(200, bytes, tail(ending, "\n"))
    }

    fn json(&self, status: u16, body: Bytes, tail: Tail) -> Rendered {
        Rendered { status, headers: self.headers(JSON), events: vec![body], tail, streamed: false }
    }

    fn headers(&self, content_type: &str) -> Vec<(&'static str, String)> {
        let request_id = if self.provider == Strict::Anthropic { "request-id" } else { "x-request-id" };
        vec![("content-type", content_type.to_owned()), (request_id, id("req_", 24))]
    }
}

fn tail(ending: Ending, keep_alive: &'static str) -> Tail {
    match ending {
        Ending::Stall => Tail::Hang,
        Ending::Reset => Tail::Reset,
        Ending::KeepAlives => Tail::Repeat(keep_alive),
        _ => Tail::End,
    }
}

/// Splits a raw body after each blank line, so that it can be paced like any stream.
fn split_events(mut body: Bytes) -> Vec<Bytes> {
    let event_ends = [memmem::Finder::new("\n\n"), memmem::Finder::new("\n\r\n")];
    let mut ends: Vec<usize> =
        event_ends.iter().flat_map(|end| end.find_iter(&body).map(|at| at + end.needle().len())).collect();
    ends.sort_unstable();
    let mut events: Vec<Bytes> = ends.into_iter().rev().map(|end| body.split_off(end)).collect();
    events.push(body);
    events.reverse();
    events
}

/// Random, so that two mocks in one conversation never hand out the same id.
fn id(prefix: &str, length: usize) -> String {
    prefix.chars().chain(iter::repeat_with(fastrand::alphanumeric).take(length)).collect()
}

fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// The deltas in which text streams.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(' ')
}

/// The deltas in which tool arguments stream: neither is JSON by itself.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn to_bytes(value: &Value) -> Bytes {
    serde_json::to_vec(value).unwrap_or_default().into()
}

/// A server-sent event that is named after its `type`.
fn named_event(data: &Value) -> Bytes {
    format!("event: {}\ndata: {data}\n\n", prompt::string(&data["type"])).into()
}
