//! Cache keys, from content alone. Ids and reasoning differ between identical conversations, and so
//! does the order of keys in JSON, so none of them counts.
//!
//! Caches and batches store these keys. A change to what is written here costs users their results.

use remand_core::{Message, Part, Turn};
use remand_judge::Check;
use serde::Serialize;
use serde_json::Value;

pub(crate) type Key = [u8; 32];

/// Checks without the options that are off, so that a release which adds an option changes no key.
pub(crate) fn without_unset_options(checks: &[Check]) -> Value {
    let without_unset_options = |check| {
        let mut check = serde_json::to_value(check).unwrap_or_default();
        if let Value::Object(fields) = &mut check {
            fields.retain(|name, value| name == "value" || !matches!(value, Value::Null | Value::Bool(false)));
        }
        check
    };
    checks.iter().map(without_unset_options).collect()
}

/// Every text is written with its length, so that no two different inputs read the same.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyWriter(blake3::Hasher);

impl KeyWriter {
    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        self
    }

    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    pub(crate) fn texts(&mut self, texts: &[String]) -> &mut Self {
        self.0.update(&(texts.len() as u64).to_le_bytes());
        texts.iter().fold(self, |writer, text| writer.text(text))
    }

    /// The value itself, and not its text: how JSON spells a number or orders keys changes with its library.
    pub(crate) fn json(&mut self, value: &impl Serialize) -> &mut Self {
        self.value(&serde_json::to_value(value).unwrap_or_default())
    }

    fn value(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Null => self.tagged(b'n', 0),
            Value::Bool(is_true) => self.tagged(b'b', u64::from(*is_true)),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => self.tagged(b'+', whole),
                (_, Some(negative)) => self.tagged(b'-', negative.unsigned_abs()),
                _ => self.tagged(b'.', number.as_f64().unwrap_or_default().to_bits()),
            },
            Value::String(text) => self.tagged(b's', 0).text(text),
            Value::Array(items) => items.iter().fold(self.tagged(b'a', items.len() as u64), Self::value),
            Value::Object(fields) => {
                let mut fields = Vec::from_iter(fields);
                fields.sort_unstable_by_key(|(name, _)| *name);
                let writer = self.tagged(b'o', fields.len() as u64);
                fields.into_iter().fold(writer, |writer, (name, value)| writer.text(name).value(value))
            }
        }
    }

    fn tagged(&mut self, tag: u8, number: u64) -> &mut Self {
        self.0.update(&[tag]).update(&number.to_le_bytes());
        self
    }

    pub(crate) fn message(&mut self, message: &Message) -> &mut Self {
        match message {
            Message::User { content } => content.iter().fold(self.text("user"), |writer, part| match part {
                Part::Text(text) => writer.text("text").text(text),
                Part::Image(image) => writer.text("image").text(image.as_url()),
                other => writer.json(other),
            }),
            Message::Assistant(turn) => self.turn(turn),
            // The accepted answer is filed under the request that first asked for it.
            Message::Returned { .. } => self,
            other => self.json(other),
        }
    }

    pub(crate) fn turn(&mut self, turn: &Turn) -> &mut Self {
        turn.calls.iter().fold(self.text("assistant").text(&turn.text), |writer, call| {
            let arguments = call.parsed_arguments().unwrap_or_else(|_| call.arguments.as_str().into());
            writer
                .text("call")
                .text(&call.name)
                .json(&arguments)
                .text(call.outcome().as_str())
                .text(call.result_text());
            call.images().iter().fold(writer, |writer, image| writer.text("image").text(image.as_url()))
        })
    }

    pub(crate) fn key(&self) -> Key {
        self.0.finalize().into()
    }
}
