//! Reads JSON fields that users give in more than one form.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Reads null, one string or a list of strings.
pub(crate) fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    strings(Value::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("expected a string or a list of strings"))
}

pub(crate) fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) if text.is_empty() => Vec::new(),
        Value::Array(items) => items.into_iter().filter(|item| !item.is_null()).collect(),
        one => vec![one],
    }
}

pub(crate) fn strings(value: Value) -> Option<Vec<String>> {
    items(value).into_iter().map(|item| item.is_string().then(|| text(item))).collect()
}

/// A string as it is, and any other value as JSON.
pub(crate) fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}
