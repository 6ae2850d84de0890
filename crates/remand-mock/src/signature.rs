//! Signatures that tie reasoning to its maker and, at Anthropic, to the conversation before it.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::prompt::{items, string};

/// The signature that the mock gives to `thinking` when it answers the Messages request `body`.
///
/// With it a test can build, without a server, a history that [`Strict::Anthropic`](crate::Strict::Anthropic) accepts.
pub fn thinking_signature(body: &Value, thinking: &str) -> String {
    let mut conversation = Conversation::opening(body);
    items(&body["messages"]).iter().for_each(|message| conversation.add(message));
    conversation.sign(thinking)
}

/// The `encrypted_content` of the reasoning item `id`, which only `model` takes back.
pub(crate) fn encrypted_reasoning(model: &str, id: &str) -> String {
    format!("gAAAA{}", signature_prefix(&format!("{model} {id}")))
}

/// The start of every signature of this text, in whatever conversation.
pub(crate) fn signature_prefix(thinking: &str) -> String {
    let mut hasher = DefaultHasher::new();
    thinking.hash(&mut hasher);
    format!("Eq{:016x}", hasher.finish())
}

/// A running digest of what the model has read. Two spellings of the same content digest alike.
pub(crate) struct Conversation(DefaultHasher);

impl Conversation {
    pub(crate) fn opening(body: &Value) -> Self {
        let mut conversation = Self(DefaultHasher::new());
        conversation.add_content("system", &body["system"]);
        items(&body["tools"]).iter().for_each(|tool| conversation.add_value(tool));
        conversation
    }

    pub(crate) fn add(&mut self, message: &Value) {
        self.add_content(string(&message["role"]), &message["content"]);
    }

    pub(crate) fn sign(&self, thinking: &str) -> String {
        format!("{}{:016x}", signature_prefix(thinking), self.0.finish())
    }

    fn add_content(&mut self, role: &str, content: &Value) {
        if let Some(text) = content.as_str() {
            (role, text).hash(&mut self.0);
        }
        for block in items(content) {
            match string(&block["type"]) {
                // Removing a thinking block is the documented repair, so it voids nothing.
                "thinking" | "redacted_thinking" => {}
                "text" => self.add_content(role, &block["text"]),
                "tool_result" => {
                    self.add_value(&block["tool_use_id"]);
                    self.add_content("tool", &block["content"]);
                }
                _ => self.add_value(block),
            }
        }
    }

    fn add_value(&mut self, value: &Value) {
        let fields = value.as_object().filter(|fields| fields.contains_key("cache_control"));
        match fields.cloned() {
            Some(mut fields) => {
                fields.remove("cache_control");
                Value::Object(fields).hash(&mut self.0);
            }
            None => value.hash(&mut self.0),
        }
    }
}
