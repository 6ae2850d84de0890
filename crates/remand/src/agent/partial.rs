//! Reads a JSON answer while it is still being written.

use jiter::{JsonValue, PartialMode};
use serde_json::Value;

/// A draft is read again once it has grown by this fraction, so that all readings together take linear time.
const GROWTH: usize = 64;
/// A draft of up to this size is read after every piece.
const SMALL_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct PartialReader {
    draft: String,
    read_bytes: usize,
    last: Option<Value>,
}

impl PartialReader {
    /// Adds to the draft. Returns its value so far, if that is new.
    pub(super) fn push(&mut self, text: &str) -> Option<Value> {
        self.draft += text;
        let is_due = self.draft.len() <= SMALL_BYTES || self.draft.len() >= self.read_bytes + self.read_bytes / GROWTH;
        is_due.then(|| self.read())?
    }

    /// The value so far, if that is new.
    pub(super) fn read(&mut self) -> Option<Value> {
        self.read_bytes = self.draft.len();
        let json = &self.draft[self.draft.find(['{', '['])?..];
        // A number that is cut off would read as another number.
        let stem = json.trim_end_matches(|letter: char| letter.is_ascii_digit() || "+-.eE".contains(letter));
        let json = if stem.trim_end().ends_with([':', ',', '[']) { stem } else { json };
        let value = plain(&JsonValue::parse_with_config(json.as_bytes(), false, PartialMode::TrailingStrings).ok()?);
        (self.last.as_ref() != Some(&value)).then(|| self.last.insert(value).clone())
    }
}

fn plain(value: &JsonValue<'_>) -> Value {
    match value {
        JsonValue::Null => Value::Null,
        JsonValue::Bool(truth) => (*truth).into(),
        JsonValue::Int(number) => (*number).into(),
        JsonValue::Float(number) => (*number).into(),
        JsonValue::Str(text) => text.as_ref().into(),
        JsonValue::Array(items) => items.iter().map(plain).collect(),
        JsonValue::Object(fields) => fields.iter().map(|(name, value)| (name.as_ref(), plain(value))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_value_holds_only_what_the_whole_answer_holds() {
        let mut reader = PartialReader::default();
        let draft = "```json\n{\"size\": 125, \"crew\": [\"Zoë\"], \"ok\": true}\n```";
        let values = Vec::from_iter(draft.chars().filter_map(|letter| reader.push(&letter.to_string())));
        assert!(values.iter().all(|value| value.get("size").is_none_or(|size| size == 125)), "{values:?}");
        assert!(values.contains(&json!({"size": 125, "crew": ["Zo"]})));
        assert_eq!(values.last(), Some(&json!({"size": 125, "crew": ["Zoë"], "ok": true})));
    }

    #[test]
    fn a_long_answer_is_read_only_so_often() {
        let mut reader = PartialReader::default();
        reader.push("[");
        assert!((0..50_000).filter_map(|_| reader.push("\"word\", ")).count() < 700);
    }
}
