//! Writes a reply for a client of Chat Completions.

use serde_json::{Value, json};

use super::{Writer, arguments};
use crate::Usage;
use crate::dialect::{Finish, Reply};
use crate::json::items;

impl Writer {
    pub(super) fn completion(&self, reply: &Reply) -> Value {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let mut message =
            json!({"role": "assistant", "content": given(&reply.turn.text), "refusal": given(&reply.refusal)});
        let calls = self.calls(reply).map(|(call, id)| {
            json!({"id": id, "type": "function", "function": {"name": call.name, "arguments": arguments(call)}})
        });
        match Vec::from_iter(calls) {
            calls if !calls.is_empty() => message["tool_calls"] = calls.into(),
            _ if reply.refusal.is_empty() => message["content"] = reply.turn.text.as_str().into(),
            _ => {}
        }
        let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason(reply)});
        let mut completion = self.envelope("chat.completion", vec![choice]);
        completion["usage"] = usage(reply.usage);
        completion
    }

    pub(super) fn begin_completion(&mut self, out: &mut Vec<u8>) {
        self.chunk(json!({"role": "assistant", "content": ""}), None, out);
    }

    pub(super) fn completion_text(&mut self, text: &str, out: &mut Vec<u8>) {
        self.chunk(json!({"content": text}), None, out);
    }

    pub(super) fn end_completion(&mut self, reply: &Reply, out: &mut Vec<u8>) {
        for (index, call) in items(&self.completion(reply)["choices"][0]["message"]["tool_calls"]).iter().enumerate() {
            let mut call = json!({"index": index, "id": call["id"], "type": "function", "function": call["function"]});
            // Gemini wants its signature back.
            let signature = reply.turn.native.as_ref().and_then(|native| native.signatures.get(index));
            signature.filter(|it| !it.is_null()).inspect(|signature| call["extra_content"] = (*signature).clone());
            self.chunk(json!({"tool_calls": [call]}), None, out);
        }
        self.chunk(json!({}), Some(finish_reason(reply)), out);
        if self.wants_usage {
            let mut chunk = self.envelope("chat.completion.chunk", Vec::new());
            chunk["usage"] = usage(reply.usage);
            self.event(chunk, out);
        }
    }

    fn envelope(&self, object: &str, choices: Vec<Value>) -> Value {
        let id = self.position.id.clone().unwrap_or_else(|| format!("chatcmpl-{}", self.id));
        let mut completion = json!({"id": id, "object": object, "created": self.created, "model": self.model});
        completion["choices"] = choices.into();
        completion
    }

    fn chunk(&mut self, delta: Value, finish_reason: Option<&str>, out: &mut Vec<u8>) {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
        self.event(self.envelope("chat.completion.chunk", vec![choice]), out);
    }
}

fn finish_reason(reply: &Reply) -> &'static str {
    match reply.finish {
        Finish::Complete if !reply.turn.calls.is_empty() => "tool_calls",
        Finish::Complete | Finish::Silent => "stop",
        Finish::Paused | Finish::Truncated | Finish::OutOfRoom => "length",
        Finish::Refused => "content_filter",
    }
}

fn usage(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "total_tokens": usage.total(),
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    })
}
