//! Writes a reply for a client of Messages.

use serde_json::{Value, json};

use super::Writer;
use crate::Usage;
use crate::dialect::{Finish, Reply};
use crate::json::items;

impl Writer {
    pub(super) fn message(&self, reply: &Reply) -> Value {
        let text =
            Some(&reply.turn.text).filter(|text| !text.is_empty()).map(|text| json!({"type": "text", "text": text}));
        let uses = self.calls(reply).map(|(call, id)| {
            let input = call.parsed_arguments().ok().filter(Value::is_object).unwrap_or(json!({}));
            json!({"type": "tool_use", "id": id, "name": call.name, "input": input})
        });
        json!({
            "id": format!("msg_{}", self.id), "type": "message", "role": "assistant", "model": self.model,
            "content": Vec::from_iter(text.into_iter().chain(uses)),
            "stop_reason": stop_reason(reply), "stop_sequence": null, "usage": usage(reply.usage),
        })
    }

    pub(super) fn begin_message(&mut self, out: &mut Vec<u8>) {
        let mut empty = self.message(&Reply::default());
        empty["stop_reason"] = Value::Null;
        self.event(json!({"type": "message_start", "message": empty}), out);
    }

    pub(super) fn message_text(&mut self, text: &str, out: &mut Vec<u8>) {
        let open = self.position.open.as_ref().filter(|block| block.is_answer).map(|block| block.index);
        let index = open.unwrap_or_else(|| self.start_block(json!({"type": "text", "text": ""}), out));
        let delta = json!({"type": "text_delta", "text": text});
        self.event(json!({"type": "content_block_delta", "index": index, "delta": delta}), out);
    }

    pub(super) fn end_message(&mut self, reply: &Reply, out: &mut Vec<u8>) {
        let message = self.message(reply);
        for call in items(&message["content"]).iter().filter(|block| block["type"] == "tool_use") {
            let index =
                self.start_block(json!({"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}), out);
            let delta = json!({"type": "input_json_delta", "partial_json": call["input"].to_string()});
            self.event(json!({"type": "content_block_delta", "index": index, "delta": delta}), out);
        }
        self.stop_block(out);
        let delta = json!({"stop_reason": message["stop_reason"], "stop_sequence": null});
        self.event(json!({"type": "message_delta", "delta": delta, "usage": message["usage"]}), out);
    }

    fn start_block(&mut self, block: Value, out: &mut Vec<u8>) -> u64 {
        self.stop_block(out);
        let index = self.position.blocks;
        self.event(json!({"type": "content_block_start", "index": index, "content_block": block}), out);
        index
    }

    fn stop_block(&mut self, out: &mut Vec<u8>) {
        if let Some(block) = &self.position.open {
            self.event(json!({"type": "content_block_stop", "index": block.index}), out);
        }
    }
}

fn stop_reason(reply: &Reply) -> &'static str {
    match reply.finish {
        Finish::Complete if !reply.turn.calls.is_empty() => "tool_use",
        Finish::Complete | Finish::Silent => "end_turn",
        Finish::Paused => "pause_turn",
        Finish::Truncated | Finish::OutOfRoom => "max_tokens",
        Finish::Refused => "refusal",
    }
}

fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.uncached_tokens(), "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cached_tokens, "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    })
}
