//! Writes a reply or an error in the client's protocol, where the provider's own bytes will not do.

use serde_json::{Value, json};

use crate::ToolCall;
use crate::dialect::{Finish, Protocol, Reply, to_json};

/// Writes one reply, whole or as a stream.
#[derive(Clone, Debug)]
pub struct Writer {
    protocol: Protocol,
    id: String,
    model: String,
    created: u64,
    /// The bytes of text streamed so far, once the stream has begun.
    streamed: Option<usize>,
    /// The Responses protocol numbers its events.
    events: u32,
}

/// An error for a client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The HTTP status.
    pub status: u16,
    /// A fixed name for programs.
    pub code: String,
    /// The cause and the fix, for people.
    pub message: String,
    /// The judge's reasons, for a rejection.
    pub reasons: Vec<String>,
}

impl Problem {
    /// An error with no reasons.
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into(), reasons: Vec::new() }
    }

    /// The body of an error reply.
    pub fn body(&self, protocol: Protocol) -> Value {
        let kind = match self.status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            400..500 => "invalid_request_error",
            _ => "api_error",
        };
        let mut error = json!({"message": self.message, "type": kind, "param": null, "code": self.code});
        if !self.reasons.is_empty() {
            error["reasons"] = self.reasons.clone().into();
        }
        if protocol == Protocol::Messages { json!({"type": "error", "error": error}) } else { json!({"error": error}) }
    }

    /// The event that ends a stream in error.
    pub fn event(&self, protocol: Protocol) -> String {
        let mut body = self.body(protocol);
        if protocol == Protocol::Responses {
            // The SDKs' type for this event is flat, and they raise only on a nested `error`.
            (body["type"], body["code"], body["message"]) =
                ("error".into(), self.code.as_str().into(), self.message.as_str().into());
        }
        let name = if protocol == Protocol::Chat { "" } else { "event: error\n" };
        format!("{name}data: {body}\n\n")
    }
}

impl Writer {
    /// A writer for the reply `id` by `model`, made at the Unix time `created`.
    pub fn new(protocol: Protocol, id: &str, model: &str, created: u64) -> Self {
        Self { protocol, id: id.to_owned(), model: model.to_owned(), created, streamed: None, events: 0 }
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
    pub fn whole(&self, reply: &Reply) -> Vec<u8> {
        to_json(&self.object(reply), reply.turn.text.len() + 512)
    }

    /// Streams more text.
    pub fn text(&mut self, text: &str, out: &mut Vec<u8>) {
        let streamed = self.begin(out);
        if text.is_empty() {
            return;
        }
        match (self.protocol, streamed) {
            (Protocol::Messages, 0) => self.event(
                json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
                out,
            ),
            (Protocol::Responses, 0) => {
                self.event(json!({"type": "response.output_item.added", "output_index": 0, "item": self.message_item("in_progress", json!([]))}), out);
                self.part_event("response.content_part.added", "part", output_text(""), out);
            }
            (Protocol::Messages | Protocol::Responses, 1..) | (Protocol::Chat | Protocol::Embeddings, _) => {}
        }
        match self.protocol {
            Protocol::Messages => self.event(
                json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
                out,
            ),
            Protocol::Responses => self.part_event("response.output_text.delta", "delta", text.into(), out),
            Protocol::Chat | Protocol::Embeddings => self.chunk(json!({"content": text}), None, out),
        }
        self.streamed = Some(streamed + text.len());
    }

    /// Streams the rest of `reply`: any text that has not gone yet, the tool calls and the end.
    pub fn end(&mut self, reply: &Reply, wants_usage: bool, out: &mut Vec<u8>) {
        let text = &reply.turn.text;
        self.text(text.get(self.streamed.unwrap_or(0)..).unwrap_or_default(), out);
        let object = self.object(reply);
        match self.protocol {
            Protocol::Messages => {
                if !text.is_empty() {
                    self.event(json!({"type": "content_block_stop", "index": 0}), out);
                }
                for (index, block) in object["content"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .enumerate()
                    .filter(|(_, block)| block["type"] == "tool_use")
                {
                    let start = json!({"type": "tool_use", "id": block["id"], "name": block["name"], "input": {}});
                    let delta = json!({"type": "input_json_delta", "partial_json": block["input"].to_string()});
                    self.event(json!({"type": "content_block_start", "index": index, "content_block": start}), out);
                    self.event(json!({"type": "content_block_delta", "index": index, "delta": delta}), out);
                    self.event(json!({"type": "content_block_stop", "index": index}), out);
                }
                let delta = json!({"stop_reason": object["stop_reason"], "stop_sequence": null});
                self.event(json!({"type": "message_delta", "delta": delta, "usage": object["usage"]}), out);
            }
            Protocol::Responses => {
                for (index, item) in object["output"].as_array().into_iter().flatten().enumerate() {
                    if item["type"] == "message" {
                        self.part_event("response.output_text.done", "text", text.as_str().into(), out);
                        self.part_event("response.content_part.done", "part", output_text(text), out);
                    } else {
                        self.event(
                            json!({"type": "response.output_item.added", "output_index": index, "item": item}),
                            out,
                        );
                    }
                    self.event(json!({"type": "response.output_item.done", "output_index": index, "item": item}), out);
                }
                let kind = if reply.finish == Finish::Complete { "response.completed" } else { "response.incomplete" };
                self.event(json!({"type": kind, "response": object}), out);
            }
            Protocol::Chat | Protocol::Embeddings => {
                let choice = &object["choices"][0];
                for (index, call) in choice["message"]["tool_calls"].as_array().into_iter().flatten().enumerate() {
                    let call =
                        json!({"index": index, "id": call["id"], "type": "function", "function": call["function"]});
                    self.chunk(json!({"tool_calls": [call]}), None, out);
                }
                self.chunk(json!({}), choice["finish_reason"].as_str(), out);
                if wants_usage {
                    let mut chunk = self.completion("chat.completion.chunk", json!([]));
                    chunk["usage"] = object["usage"].clone();
                    self.event(chunk, out);
                }
            }
        }
        out.extend_from_slice(Self::terminator(self.protocol).as_bytes());
    }

    fn begin(&mut self, out: &mut Vec<u8>) -> usize {
        if self.streamed.is_none() {
            let mut empty = self.object(&Reply::default());
            match self.protocol {
                Protocol::Messages => {
                    empty["stop_reason"] = Value::Null;
                    self.event(json!({"type": "message_start", "message": empty}), out);
                }
                Protocol::Responses => {
                    empty["status"] = "in_progress".into();
                    self.event(json!({"type": "response.created", "response": empty}), out);
                }
                Protocol::Chat | Protocol::Embeddings => {
                    self.chunk(json!({"role": "assistant", "content": ""}), None, out)
                }
            }
        }
        *self.streamed.get_or_insert(0)
    }

    fn object(&self, reply: &Reply) -> Value {
        let Reply { turn, finish, usage, .. } = reply;
        let text = Some(&turn.text).filter(|text| !text.is_empty());
        // Some providers give their calls no ids, and a client needs them to answer.
        let id = |(at, call): (usize, &ToolCall)| {
            if call.id.is_empty() { format!("call_{}_{at}", self.id) } else { call.id.clone() }
        };
        let calls = turn.calls.iter().zip(turn.calls.iter().enumerate().map(id));
        let (chat_reason, messages_reason, incomplete_reason) = match finish {
            Finish::Complete if turn.calls.is_empty() => ("stop", "end_turn", None),
            Finish::Complete => ("tool_calls", "tool_use", None),
            Finish::Paused => ("length", "pause_turn", Some("max_output_tokens")),
            Finish::Truncated | Finish::OutOfRoom => ("length", "max_tokens", Some("max_output_tokens")),
            Finish::Refused => ("content_filter", "refusal", Some("content_filter")),
        };
        match self.protocol {
            Protocol::Messages => {
                let input =
                    |call: &ToolCall| call.parsed_arguments().ok().filter(Value::is_object).unwrap_or(json!({}));
                let uses = calls
                    .map(|(call, id)| json!({"type": "tool_use", "id": id, "name": call.name, "input": input(call)}));
                let content: Vec<_> =
                    text.map(|text| json!({"type": "text", "text": text})).into_iter().chain(uses).collect();
                json!({
                    "id": format!("msg_{}", self.id), "type": "message", "role": "assistant", "model": self.model,
                    "content": content, "stop_reason": messages_reason, "stop_sequence": null, "usage": usage,
                })
            }
            Protocol::Responses => {
                let calls = calls.map(|(call, id)| json!({"type": "function_call", "call_id": id, "name": call.name, "arguments": call.arguments, "status": "completed"}));
                let output: Vec<_> = text
                    .map(|text| self.message_item("completed", json!([output_text(text)])))
                    .into_iter()
                    .chain(calls)
                    .collect();
                json!({
                    "id": format!("resp_{}", self.id), "object": "response", "created_at": self.created, "model": self.model,
                    "status": if incomplete_reason.is_some() { "incomplete" } else { "completed" }, "output": output, "error": null,
                    "incomplete_details": incomplete_reason.map(|reason| json!({"reason": reason})),
                    "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
                    "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "total_tokens": usage.total()},
                })
            }
            Protocol::Chat | Protocol::Embeddings => {
                let mut message = json!({"role": "assistant", "content": text, "refusal": Some(&reply.refusal).filter(|why| !why.is_empty())});
                if !turn.calls.is_empty() {
                    let arguments = |call: &'_ ToolCall| {
                        if call.arguments.is_empty() { "{}".to_owned() } else { call.arguments.clone() }
                    };
                    let call = |(call, id): (&ToolCall, String)| json!({"id": id, "type": "function", "function": {"name": call.name, "arguments": arguments(call)}});
                    message["tool_calls"] = calls.map(call).collect();
                }
                let mut completion = self.completion(
                    "chat.completion",
                    json!([{"index": 0, "message": message, "finish_reason": chat_reason}]),
                );
                completion["usage"] = json!({"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "total_tokens": usage.total()});
                completion
            }
        }
    }

    fn completion(&self, object: &str, choices: Value) -> Value {
        let mut completion = json!({"id": format!("chatcmpl-{}", self.id), "object": object, "created": self.created, "model": self.model});
        completion["choices"] = choices;
        completion
    }

    fn chunk(&mut self, delta: Value, finish_reason: Option<&str>, out: &mut Vec<u8>) {
        self.event(
            self.completion(
                "chat.completion.chunk",
                json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]),
            ),
            out,
        );
    }

    fn message_item(&self, status: &str, content: Value) -> Value {
        json!({"type": "message", "id": format!("msg_{}", self.id), "role": "assistant", "status": status, "content": content})
    }

    fn part_event(&mut self, kind: &str, field: &str, value: Value, out: &mut Vec<u8>) {
        let item_id = format!("msg_{}", self.id);
        self.event(json!({"type": kind, "item_id": item_id, "output_index": 0, "content_index": 0, "logprobs": [], field: value}), out);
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
        out.append(&mut to_json(&data, 256));
        out.extend_from_slice(b"\n\n");
    }
}

fn output_text(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}
