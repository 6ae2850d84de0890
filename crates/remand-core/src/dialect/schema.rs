//! Decides how much of a JSON Schema a provider can be asked to enforce.

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// Keywords that both OpenAI's and Anthropic's strict modes take; any other earns a 400.
const PLAIN_KEYWORDS: &[&str] = &["type", "title", "description", "enum", "const", "required", "additionalProperties"];

/// The schema of an answer. The judge checks the answer whether or not the provider enforces it.
#[derive(Clone, Debug)]
pub struct OutputSchema {
    pub(super) json: Box<RawValue>,
    /// Whether it lies in the subset that strict modes accept.
    pub(super) is_strict: bool,
}

impl OutputSchema {
    /// `None` unless the schema describes an object, since providers take nothing else at the root.
    pub fn new(schema: &Value) -> Option<Self> {
        let mut schema = schema.as_object().filter(|_| schema["type"] == "object")?.clone();
        schema.retain(|keyword, _| keyword != "$schema");
        let schema = Value::Object(schema);
        Some(Self { json: to_raw_value(&schema).ok()?, is_strict: is_strict(&schema) })
    }

    /// The schema as JSON text.
    pub fn json(&self) -> &str {
        self.json.get()
    }
}

fn is_strict(schema: &Value) -> bool {
    let Some(keywords) = schema.as_object() else { return false };
    let has_type = |name: &str| {
        schema["type"] == name || schema["type"].as_array().is_some_and(|types| types.contains(&name.into()))
    };
    let is_required = |name: &String| {
        schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
    };
    let is_closed = schema["additionalProperties"] == false
        && schema["properties"].as_object().is_some_and(|properties| properties.keys().all(is_required));

    (keywords.contains_key("type") || keywords.contains_key("anyOf"))
        && (is_closed || !has_type("object"))
        && (keywords.contains_key("items") || !has_type("array"))
        && keywords.iter().all(|(keyword, value)| match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values().all(is_strict),
            ("anyOf", Value::Array(choices)) => choices.iter().all(is_strict),
            ("items", items) => is_strict(items),
            (keyword, _) => PLAIN_KEYWORDS.contains(&keyword),
        })
}
