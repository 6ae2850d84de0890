//! Writes a reply for a client of Responses.

use serde_json::{Value, json};

use super::{Block, Writer, arguments};
use crate::dialect::{Finish, Reply};
use crate::json::items;
use crate::relay::references::OWN_MARK;
use crate::relay::tools::CUSTOM_INPUT;
use crate::relay::{Problem, reasoning};
use crate::{ToolCall, Usage};

impl Writer {
    /// The text comes first, since a stream has sent it before the reasoning is whole.
    pub(super) fn response(&self, reply: &Reply) -> Value {
        let turn = &reply.turn;
        let has_message = !turn.text.is_empty() || turn.calls.is_empty();
        let message = has_message.then(|| self.message_item("completed", vec![output_text(&turn.text)]));
        let reasoning = turn.native.as_deref().map(|native| {
            json!({"type": "reasoning", "id": self.own_id("rs"), "summary": [], "encrypted_content": reasoning::wrap(native)})
        });
        let calls = self.calls(reply).enumerate().map(|(at, (call, id))| self.call_item(at, call, &id));
        let incomplete = match reply.finish {
            Finish::Complete | Finish::Silent => None,
            Finish::Paused | Finish::Truncated | Finish::OutOfRoom => Some("max_output_tokens"),
            Finish::Refused => Some("content_filter"),
        };
        json!({
            "id": self.response_id(), "object": "response", "created_at": self.created, "model": self.model,
            "status": if incomplete.is_some() { "incomplete" } else { "completed" },
            "output": Vec::from_iter(message.into_iter().chain(reasoning).chain(calls)),
            "error": null, "incomplete_details": incomplete.map(|reason| json!({"reason": reason})),
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "usage": usage(reply.usage),
        })
    }

    /// An event with the response as it is before its end.
    pub(super) fn progress_event(&mut self, kind: &str, out: &mut Vec<u8>) {
        self.event(json!({"type": kind, "response": self.unfinished("in_progress")}), out);
    }

    /// Codex sends the request again unless it knows the code, so one that would fail again gets a code that it knows.
    pub(super) fn failed_event(&mut self, problem: &Problem, out: &mut Vec<u8>) {
        let code = match (problem.code.as_str(), problem.status) {
            (code @ ("context_length_exceeded" | "insufficient_quota" | "rate_limit_exceeded"), _) => code,
            (_, 400..500) => "invalid_prompt",
            _ => "server_error",
        };
        let mut response = self.unfinished("failed");
        response["error"] = json!({"code": code, "message": problem.message});
        self.event(json!({"type": "response.failed", "response": response}), out);
    }

    fn unfinished(&self, status: &str) -> Value {
        let mut response = self.response(&Reply::default());
        (response["status"], response["output"], response["usage"]) = (status.into(), json!([]), Value::Null);
        response
    }

    pub(super) fn response_text(&mut self, text: &str, out: &mut Vec<u8>) {
        self.open_message(out);
        self.part_event("response.output_text.delta", "delta", text.into(), out);
    }

    /// Ends the reasoning or commentary that a broken stream left open, since SDKs refuse a response with an open item.
    fn end_broken_item(&mut self, out: &mut Vec<u8>) {
        if let Some(Block { index, mut item, .. }) = self.position.open.take_if(|block| !block.is_answer) {
            item["status"] = "incomplete".into();
            self.event(json!({"type": "response.output_item.done", "output_index": index, "item": item}), out);
        }
    }

    fn open_message(&mut self, out: &mut Vec<u8>) {
        self.end_broken_item(out);
        if self.position.open.is_none() {
            let item = self.message_item("in_progress", Vec::new());
            self.event(
                json!({"type": "response.output_item.added", "output_index": self.position.blocks, "item": item}),
                out,
            );
            self.part_event("response.content_part.added", "part", output_text(""), out);
        }
    }

    pub(super) fn end_response(&mut self, reply: &Reply, out: &mut Vec<u8>) {
        let mut response = self.response(reply);
        self.end_broken_item(out);
        for mut item in items(&response["output"]).iter().cloned() {
            if item["type"] == "message" {
                self.open_message(out);
                let text = reply.turn.text.get(self.position.in_ended_blocks..).unwrap_or_default();
                self.part_event("response.output_text.done", "text", text.into(), out);
                self.part_event("response.content_part.done", "part", output_text(text), out);
                item = self.position.open.as_ref().map_or(item, |open| open.item.clone());
                (item["status"], item["content"]) = ("completed".into(), json!([output_text(text)]));
            } else {
                self.begin_item(self.position.blocks, &item, out);
            }
            let index = self.position.open.as_ref().map(|open| open.index);
            self.event(json!({"type": "response.output_item.done", "output_index": index, "item": item}), out);
        }
        response["output"] = self.position.items.clone().into();
        let kind = format!("response.{}", response["status"].as_str().unwrap_or_default());
        self.event(json!({"type": kind, "response": response}), out);
    }

    /// The id that it gives a response.
    pub fn response_id(&self) -> String {
        self.position.id.clone().unwrap_or_else(|| self.own_id("resp"))
    }

    /// The output items that it has streamed.
    pub fn streamed_items(&self) -> &[Value] {
        &self.position.items
    }

    /// Clients build a call's arguments from its deltas, so it is added without them.
    fn begin_item(&mut self, index: u64, item: &Value, out: &mut Vec<u8>) {
        let fields = [("arguments", "function_call_arguments"), ("input", "custom_tool_call_input")];
        let streamed = fields.into_iter().find(|(field, _)| item[field].is_string());
        let mut added = item.clone();
        streamed.inspect(|(field, _)| (added[field], added["status"]) = ("".into(), "in_progress".into()));
        self.event(json!({"type": "response.output_item.added", "output_index": index, "item": added}), out);
        let Some((field, name)) = streamed else { return };
        for (stage, key) in [("delta", "delta"), ("done", field)] {
            let kind = format!("response.{name}.{stage}");
            self.event(json!({"type": kind, "item_id": item["id"], "output_index": index, key: item[field]}), out);
        }
    }

    fn call_item(&self, at: usize, call: &ToolCall, call_id: &str) -> Value {
        let alias = self.aliases.get(&call.name);
        let mut item = if alias.is_some_and(|alias| alias.is_custom) {
            let input = call.parsed_arguments().unwrap_or_default()[CUSTOM_INPUT].as_str().map(str::to_owned);
            let id = format!("{}_{at}", self.own_id("ctc"));
            json!({"type": "custom_tool_call", "id": id, "input": input.as_deref().unwrap_or(&call.arguments)})
        } else {
            json!({"type": "function_call", "id": format!("{}_{at}", self.own_id("fc")), "arguments": arguments(call)})
        };
        let name = alias.map_or(&call.name, |alias| &alias.name);
        (item["call_id"], item["name"], item["status"]) = (call_id.into(), name.as_str().into(), "completed".into());
        if let Some(namespace) = alias.and_then(|alias| alias.namespace.as_deref()) {
            item["namespace"] = namespace.into();
        }
        item
    }

    fn message_item(&self, status: &str, content: Vec<Value>) -> Value {
        json!({"type": "message", "id": self.own_id("msg"), "role": "assistant", "status": status, "content": content})
    }

    fn part_event(&mut self, kind: &str, field: &str, value: Value, out: &mut Vec<u8>) {
        let (index, id) = self.position.open.as_ref().map(|open| (open.index, open.item["id"].clone())).unzip();
        self.event(json!({"type": kind, "item_id": id, "output_index": index, "content_index": 0, "logprobs": [], field: value}), out);
    }

    fn own_id(&self, prefix: &str) -> String {
        [prefix, OWN_MARK, &self.id].concat()
    }
}

fn output_text(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}

fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "total_tokens": usage.total(),
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens},
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    })
}
