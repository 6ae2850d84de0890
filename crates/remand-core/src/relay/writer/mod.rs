//! Writes a reply in the client's protocol, where the provider's own bytes will not do.

mod chat;
mod messages;
mod responses;

use std::collections::HashMap;

use serde_json::Value;

use super::tools::{Alias, ClientTools};
use super::{Original, Problem};
use crate::dialect::{Protocol, Reply};
use crate::json::{self, Object};
use crate::{ToolCall, Usage};

/// Writes one reply, whole or as a stream. It can take over a stream that a provider's own events began.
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
    position: Position,
}

/// Where a stream stands.
#[derive(Clone, Debug, Default)]
struct Position {
    has_begun: bool,
    /// The id of the completion or response, once an event has given it. Clients refuse a stream in which it changes.
    id: Option<String>,
    /// The bytes of the answer's text so far, and how many of them are in blocks that have ended.
    streamed: usize,
    in_ended_blocks: usize,
    /// The index of the next content block or output item.
    blocks: u64,
    open: Option<Block>,
    /// The output items that have ended.
    items: Vec<Value>,
    /// The Responses protocol numbers its events.
    events: u64,
}

#[derive(Clone, Debug, Default)]
struct Block {
    index: u64,
    /// Whether the answer's text goes on in it.
    is_answer: bool,
    /// On Responses: the item as it was added.
    item: Value,
}

impl Writer {
    /// A writer for the reply `id` by `model`, made at the Unix time `created`.
    pub fn new(protocol: Protocol, id: &str, model: &str, created: u64) -> Self {
        let (id, model, aliases) = (id.to_owned(), model.to_owned(), HashMap::new());
        Self { protocol, id, model, created, aliases, wants_usage: false, position: Position::default() }
    }

    /// Names the model that writes from here on.
    pub fn set_model(&mut self, model: &str) {
        model.clone_into(&mut self.model);
    }

    /// Takes over after `events` that a provider sent, with `streamed` bytes of text. Deltas need not all be there.
    pub fn resume(&mut self, events: impl Iterator<Item = Value>, streamed: usize) {
        for event in events {
            self.position.events = event["sequence_number"].as_u64().map_or(self.position.events, |number| number + 1);
            self.follow(&event);
        }
        self.position.streamed = streamed;
    }

    /// Streams a provider's own `events`, with `text` bytes of text, and with `usage` in place of theirs.
    pub fn pass_on(
        &mut self,
        events: impl Iterator<Item = Value>,
        text: usize,
        usage: Option<Usage>,
        out: &mut Vec<u8>,
    ) {
        for mut event in events {
            // Keep-alives have begun the response already.
            if event["type"] == "response.created" && self.position.has_begun {
                continue;
            }
            if let Some((theirs, id)) = event.pointer_mut("/response/id").zip(self.position.id.as_deref()) {
                *theirs = id.into();
            }
            let counted = if event["response"].is_object() { "/response/usage" } else { "/usage" };
            event.pointer_mut(counted).zip(usage).map(|(counts, usage)| self.replace_usage(counts, usage));
            self.event(event, out);
        }
        self.position.streamed += text;
    }

    /// A provider's whole `body`, with `usage` in place of its own.
    pub fn with_usage(&self, body: &[u8], usage: Usage) -> Option<Vec<u8>> {
        let mut body = Object::parse(body)?;
        body.edit("usage", |counts| self.replace_usage(counts, usage)).then(|| body.to_vec())
    }

    fn replace_usage(&self, counts: &mut Value, usage: Usage) -> bool {
        let ours = self.whole(&Reply { usage, ..Reply::default() })["usage"].take();
        counts.as_object_mut().zip(ours.as_object()).map(|(theirs, ours)| theirs.extend(ours.clone())).is_some()
    }

    /// Shows the client that its request is still being worked on. Codex counts only events, and others any byte.
    pub fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.begin(out);
        self.progress_event("response.in_progress", out);
    }

    /// Ends the stream with an error.
    pub fn fail(&mut self, problem: &Problem, out: &mut Vec<u8>) {
        let mut error = problem.body(self.protocol);
        if self.protocol == Protocol::Responses {
            self.begin(out);
            self.failed_event(problem, out);
            // The SDKs' type for this event is flat, and they raise only on a nested `error`.
            (error["type"], error["code"], error["message"], error["param"]) =
                ("error".into(), error["error"]["code"].clone(), problem.message.as_str().into(), Value::Null);
        }
        self.event(error, out);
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
            Protocol::Responses | Protocol::Embeddings | Protocol::Compaction => "",
        }
    }

    /// The body of a reply that is not streamed.
    pub fn whole(&self, reply: &Reply) -> Value {
        match self.protocol {
            Protocol::Chat | Protocol::Embeddings | Protocol::Compaction => self.completion(reply),
            Protocol::Messages => self.message(reply),
            Protocol::Responses => self.response(reply),
        }
    }

    /// Streams more text.
    pub fn text(&mut self, text: &str, out: &mut Vec<u8>) {
        self.begin(out);
        match self.protocol {
            _ if text.is_empty() => {}
            Protocol::Chat | Protocol::Embeddings | Protocol::Compaction => self.completion_text(text, out),
            Protocol::Messages => self.message_text(text, out),
            Protocol::Responses => self.response_text(text, out),
        }
        self.position.streamed += text.len();
    }

    fn begin(&mut self, out: &mut Vec<u8>) {
        match self.protocol {
            _ if self.position.has_begun => {}
            Protocol::Chat | Protocol::Embeddings | Protocol::Compaction => self.begin_completion(out),
            Protocol::Messages => self.begin_message(out),
            Protocol::Responses => self.progress_event("response.created", out),
        }
    }

    /// Streams the rest of `reply`: any text that has not gone yet, the tool calls and the end.
    pub fn end(&mut self, reply: &Reply, out: &mut Vec<u8>) {
        self.text(reply.turn.text.get(self.position.streamed..).unwrap_or_default(), out);
        match self.protocol {
            Protocol::Chat | Protocol::Embeddings | Protocol::Compaction => self.end_completion(reply, out),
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

    /// Moves the position past an event, whoever wrote it.
    fn follow(&mut self, event: &Value) {
        let position = &mut self.position;
        position.has_begun = true;
        match event["type"].as_str().unwrap_or_default() {
            "content_block_start" | "response.output_item.added" => {
                let index = event["index"].as_u64().or(event["output_index"].as_u64()).unwrap_or(position.blocks);
                let is_answer = event["content_block"]["type"] == "text" || is_answer(&event["item"]);
                position.open = Some(Block { index, is_answer, item: event["item"].clone() });
                position.blocks = index.saturating_add(1);
            }
            "content_block_stop" => position.open = None,
            "response.output_item.done" => {
                let parts = json::items(&event["item"]["content"]).iter().filter(|_| is_answer(&event["item"]));
                position.in_ended_blocks += parts.filter_map(|part| part["text"].as_str()).map(str::len).sum::<usize>();
                position.items.push(event["item"].clone());
                position.open = None;
            }
            "response.created" => position.id = event["response"]["id"].as_str().map(Into::into),
            _ if position.id.is_none() => {
                position.id = event["id"].as_str().filter(|id| !id.is_empty()).map(Into::into)
            }
            _ => {}
        }
    }

    fn event(&mut self, mut data: Value, out: &mut Vec<u8>) {
        self.follow(&data);
        if self.protocol == Protocol::Responses && data.is_object() {
            data["sequence_number"] = self.position.events.into();
            self.position.events += 1;
        }
        if let Some(name) = data["type"].as_str() {
            out.extend(["event: ", name, "\n"].into_iter().flat_map(str::bytes));
        }
        out.extend_from_slice(b"data: ");
        out.append(&mut json::to_vec(&data, 256));
        out.extend_from_slice(b"\n\n");
    }
}

fn is_answer(item: &Value) -> bool {
    item["type"] == "message" && item["phase"] != "commentary"
}

/// A call's arguments as text. Clients parse them, and some providers send none for a tool that takes none.
fn arguments(call: &ToolCall) -> &str {
    if call.arguments.is_empty() { "{}" } else { &call.arguments }
}
