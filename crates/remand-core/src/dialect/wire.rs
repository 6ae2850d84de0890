//! A reply's bytes as the provider sent them, and what they hold beside the turn that was read from them.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::Value;

use super::Reply;
use super::sse::{Event, Splitter};

/// Fields that say what a reply is, or that nobody can read. Any other string may be the model's words.
#[rustfmt::skip]
const ENVELOPE: &[&str] = &[
    "id", "item_id", "call_id", "type", "object", "model", "provider", "origin", "role", "status", "phase", "format",
    "finish_reason", "native_finish_reason", "stop_reason", "service_tier", "system_fingerprint", "obfuscation",
    "signature", "thought_signature", "encrypted_content",
];

/// A reply's bytes as the provider sent them, for the gateway to pass on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Wire {
    /// They were not kept.
    #[default]
    Dropped,
    /// A JSON body.
    Whole(Bytes),
    /// A stream.
    Events {
        /// The events that nobody took as they came.
        unsent: Vec<u8>,
        /// Whether the stream ended with its dialect's last event.
        has_terminator: bool,
    },
}

impl Wire {
    /// The object of a Responses reply.
    pub fn response(&self) -> Value {
        let mut last = self.values().last().unwrap_or_default();
        last.get_mut("response").map(Value::take).unwrap_or(last)
    }

    /// The data of each of these events.
    pub fn events(bytes: &[u8]) -> impl Iterator<Item = Value> + use<> {
        let mut splitter = Splitter::default();
        splitter.push(bytes);
        std::iter::from_fn(move || splitter.next())
            .filter_map(|raw| crate::json::from_slice(&Event::parse(&raw).data).ok())
    }

    /// The body, or the data of each event.
    fn values(&self) -> impl Iterator<Item = Value> {
        let (whole, events) = match self {
            Self::Dropped => (None, &[][..]),
            Self::Whole(body) => (crate::json::from_slice(body).ok(), &[][..]),
            Self::Events { unsent, .. } => (None, &unsent[..]),
        };
        whole.into_iter().chain(Self::events(events))
    }
}

impl Reply {
    /// All the words in `wire`, in fields known and unknown: reasoning, citations, the results of a provider's own
    /// tools. With no wire, those of the turn's reasoning. A field's pieces are given apart, and also joined as a
    /// stream's reader joins them.
    pub fn all_text(&self, wire: &Wire) -> String {
        let native = self.turn.native.as_ref().filter(|_| *wire == Wire::Dropped);
        let mut words = Words::default();
        for value in wire.values().chain(native.and_then(|native| serde_json::to_value(native).ok())) {
            words.add(&value, &mut format!("{}{}", value["index"], value["output_index"]));
        }
        words.joined.into_values().fold(words.apart, |all, field| all + &field + "\n")
    }
}

#[derive(Default)]
struct Words {
    apart: String,
    /// By the path of their field.
    joined: BTreeMap<String, String>,
}

impl Words {
    fn add(&mut self, value: &Value, path: &mut String) {
        match value {
            Value::String(text) => {
                self.apart.extend([text, "\n"]);
                match self.joined.get_mut(path) {
                    Some(earlier) => earlier.push_str(text),
                    None => drop(self.joined.insert(path.clone(), text.clone())),
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.add(item, path)),
            Value::Object(fields) => {
                let length = path.len();
                for (name, field) in fields {
                    if !(field.is_string() && ENVELOPE.contains(&name.as_str())) {
                        path.extend(["/", name]);
                        self.add(field, path);
                        path.truncate(length);
                    }
                }
            }
            _ => {}
        }
    }
}
