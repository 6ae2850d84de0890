//! Writes a reply in the client's protocol, where the provider's own bytes will not do.

mod chat;
mod messages;
mod responses;

use std::collections::HashMap;

use serde_json::Value;

use super::Original;
use super::tools::{Alias, ClientTools};
use crate::dialect::{Protocol, Reply};
use crate::{ToolCall, json};

/// Writes one reply, whole or as a stream.
#[derive(Clone, Debug)]
pub struct Writer {
    protocol: Protocol,
    id: String,
    model: String,
    created: u64,
    /// What the client calls the tools that the model knows by another name.
    aliases: HashMap<String, Alias>,
    /// Whether a Chat Completions stream ends with its usage.
    wants_usage: bool,
    /// The bytes of text streamed so far, once the stream has begun.
    streamed: Option<usize>,
    /// The Responses protocol numbers its events.
    events: u32,
}

impl Writer {
    /// A writer for the reply `id` by `model`, made at the Unix time `created`.
    pub fn new(protocol: Protocol, id: &str, model: &str, created: u64) -> Self {
        let (id, model, aliases) = (id.to_owned(), model.to_owned(), HashMap::new());
        Self { protocol, id, model, created, aliases, wants_usage: false, streamed: None, events: 0 }
    }

    /// Makes `reply` fit the request that it answers. This is needed only before its end is written.
    pub fn fit_to(&mut self, original: &Original, reply: &Reply) {
        self.wants_usage = original.object().get("stream_options.include_usage") == true;
        if self.protocol == Protocol::Responses && !reply.turn.calls.is_empty() {
            let functions = ClientTools::of(original).functions.into_iter();
            self.aliases = functions.filter_map(|tool| Some((tool.name, tool.alias?))).collect();
        }
    }

    /// The terminator that a provider's stream may lack.
    pub fn terminator(protocol: Protocol) -> &'static str {
        match protocol {
            Protocol::Chat => "data: [DONE]\n\n",
            Protocol::Messages => "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n",
            Protocol::Responses | Protocol::Embeddings => "",
        }
    }

    /// The body of a reply that is not streamed.
    pub fn whole(&self, reply: &Reply) -> Value {
        match self.protocol {
            Protocol::Chat | Protocol::Embeddings => self.completion(reply),
            Protocol::Messages => self.message(reply),
            Protocol::Responses => self.response(reply),
        }
    }

    /// Streams more text.
    pub fn text(&mut self, text: &str, out: &mut Vec<u8>) {
        if self.streamed.is_none() {
            match self.protocol {
                Protocol::Chat | Protocol::Embeddings => self.begin_completion(out),
                Protocol::Messages => self.begin_message(out),
                Protocol::Responses => self.begin_response(out),
            }
        }
        let streamed = *self.streamed.get_or_insert(0);
        match self.protocol {
            _ if text.is_empty() => {}
            Protocol::Chat | Protocol::Embeddings => self.completion_text(text, out),
            Protocol::Messages => self.message_text(text, streamed == 0, out),
            Protocol::Responses => self.response_text(text, streamed == 0, out),
        }
        self.streamed = Some(streamed + text.len());
    }

    /// Streams the rest of `reply`: any text that has not gone yet, the tool calls and the end.
    pub fn end(&mut self, reply: &Reply, out: &mut Vec<u8>) {
        self.text(reply.turn.text.get(self.streamed.unwrap_or(0)..).unwrap_or_default(), out);
        match self.protocol {
            Protocol::Chat | Protocol::Embeddings => self.end_completion(reply, out),
            Protocol::Messages => self.end_message(reply, out),
            Protocol::Responses => self.end_response(reply, out),
        }
        out.extend_from_slice(Self::terminator(self.protocol).as_bytes());
    }

    /// Each call with its id. Some providers give none, and a client needs one to answer.
    fn calls<'r>(&self, reply: &'r Reply) -> impl Iterator<Item = (&'r ToolCall, String)> {
        reply.turn.calls.iter().enumerate().map(|(at, call)| {
            (call, if call.id.is_empty() { format!("call_{}_{at}", self.id) } else { call.id.clone() })
        })
    }

    fn event(&mut self, mut data: Value, out: &mut Vec<u8>) {
        if self.protocol == Protocol::Responses {
            data["sequence_number"] = self.events.into();
            self.events += 1;
        }
        if let Some(name) = data["type"].as_str() {
            out.extend(["event: ", name, "\n"].into_iter().flat_map(str::bytes));
        }
        out.extend_from_slice(b"data: ");
        out.append(&mut json::to_vec(&data, 256));
        out.extend_from_slice(b"\n\n");
    }
}

/// A call's arguments as text. Clients parse them, and some providers send none for a tool that takes none.
fn arguments(call: &ToolCall) -> &str {
    if call.arguments.is_empty() { "{}" } else { &call.arguments }
}
