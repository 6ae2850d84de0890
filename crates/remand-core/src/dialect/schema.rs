//! Decides how much of a JSON Schema a provider can be given.

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use crate::json::items;

/// Keywords that both OpenAI's and Anthropic's strict modes take; any other earns a 400.
const PLAIN_KEYWORDS: &[&str] = &["type", "title", "description", "enum", "const", "required", "additionalProperties"];

/// Keywords that OpenAI or Anthropic refuses at the root of a tool's schema.
const ROOT_COMBINATORS: [&str; 5] = ["allOf", "anyOf", "oneOf", "not", "enum"];

/// The form that a client's request demands of its answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Format {
    /// Any JSON.
    Json,
    /// JSON that matches this schema.
    Schema(Value),
}

impl Format {
    /// Where the protocols put it.
    pub(crate) const PATHS: [&str; 4] = ["response_format", "output_format", "output_config.format", "text.format"];

    pub(crate) fn read(mut format: Value) -> Option<Self> {
        matches!(format["type"].as_str(), Some("json_schema" | "json_object")).then(|| {
            let schema = ["/json_schema/schema", "/schema"]
                .into_iter()
                .find_map(|path| format.pointer_mut(path).map(Value::take));
            schema.filter(|schema| !schema.is_null()).map_or(Self::Json, Self::Schema)
        })
    }

    /// The demand in words, for a model that cannot be made to follow it.
    pub fn instruction(&self) -> String {
        match self {
            Self::Json => "Answer with one JSON object, and nothing else.".into(),
            Self::Schema(schema) => {
                format!("Answer with one JSON value, and nothing else, that matches this JSON Schema:\n{schema}")
            }
        }
    }
}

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

/// Turns a tool's schema with choices at its root into one object that has the properties of them all. The model is
/// told the choices in the description, and its arguments are still checked against the whole schema.
///
/// Returns whether the schema changed.
pub(super) fn merge_root_combinators(schema: &mut Value) -> bool {
    let Some(root) = schema.as_object_mut() else { return false };
    let removed = ROOT_COMBINATORS.into_iter().filter_map(|keyword| root.shift_remove_entry(keyword));
    let removed = Map::from_iter(removed);
    if removed.is_empty() {
        return false;
    }
    let mut choices: Map<String, Value> = Map::new();
    let mut required = items(&schema["required"]).to_vec();
    for (keyword, branch) in removed.iter().flat_map(|(keyword, list)| items(list).iter().map(move |it| (keyword, it)))
    {
        let branch = branch["$ref"].as_str().and_then(|path| schema.pointer(path.strip_prefix('#')?)).unwrap_or(branch);
        for (name, property) in branch["properties"].as_object().into_iter().flatten() {
            let Value::Array(seen) = choices.entry(name).or_insert(json!([])) else { continue };
            seen.extend((seen.last() != Some(property)).then(|| property.clone()));
        }
        required.extend(items(&branch["required"]).iter().filter(|_| keyword == "allOf").cloned());
    }
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    for (name, mut seen) in choices {
        properties.entry(name).or_insert(if items(&seen).len() == 1 { seen[0].take() } else { json!({"anyOf": seen}) });
    }
    required.sort_by(|one, other| one.as_str().cmp(&other.as_str()));
    required.dedup();
    let description = schema["description"].as_str().unwrap_or_default();
    schema["description"] =
        format!("{description} The arguments must also match {}", Value::from(removed)).trim().into();
    (schema["type"], schema["properties"], schema["required"]) = ("object".into(), properties.into(), required.into());
    true
}
