//! Cache keys, from content alone. Ids and reasoning differ between identical conversations, and so
//! does the order of keys in JSON, so none of them counts.

use remand_core::{Message, Part, Turn};
use serde::Serialize;

pub(crate) type Key = [u8; 32];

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

    pub(crate) fn json(&mut self, value: &impl Serialize) -> &mut Self {
        let mut value = serde_json::to_value(value).unwrap_or_default();
        value.sort_all_objects();
        self.text(&value.to_string())
    }

    pub(crate) fn message(&mut self, message: &Message) -> &mut Self {
        match message {
            Message::User { content } => content.iter().fold(self.text("user"), |writer, part| match part {
                Part::Text(text) => writer.text("text").text(text),
                Part::Image(image) => writer.text("image").text(image.as_url()),
                other => writer.text(&format!("{other:?}")),
            }),
            Message::Assistant(turn) => self.turn(turn),
            // The accepted answer is filed under the request that first asked for it.
            Message::Returned { .. } => self,
            other => self.text(&format!("{other:?}")),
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
