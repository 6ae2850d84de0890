//! What a call's arguments mean: how they are read, and when two calls are the same call.

use std::borrow::Cow;

use remand_core::repair::{self, Repair, Repaired};
use serde_json::{Number, Value, json};

/// More references in a row than any real schema has, so that a circle of them ends.
const MAX_REFERENCES: usize = 32;

/// The arguments that were `written`, if they had to be repaired. `schema` gives the tool's.
pub(crate) fn repair_arguments<'s>(written: &str, schema: impl FnOnce() -> Option<Cow<'s, Value>>) -> Option<Repaired> {
    let mut repaired = repair::arguments(written);
    let json = repaired.as_ref().map_or(written, |repaired| &repaired.json);
    if (json.contains("\"[") || json.contains("\"{"))
        && let Ok(mut arguments) = serde_json::from_str::<Value>(json)
        && schema().is_some_and(|schema| decode_fields(&mut arguments, &schema))
    {
        let repaired = repaired.get_or_insert_default();
        repaired.json = arguments.to_string();
        repaired.repairs.insert(Repair::EncodedTwice);
    }
    repaired
}

/// Decodes each argument that must be a list or an object, and is a string that holds one. Returns whether any was.
fn decode_fields(arguments: &mut Value, root: &Value) -> bool {
    let mut has_decoded = false;
    for (name, field) in arguments.as_object_mut().into_iter().flatten() {
        let Some(text) = field.as_str().filter(|text| text.starts_with(['[', '{'])) else { continue };
        let schemas = alternatives(&[&root["properties"][name]], root);
        let allows = |schema: &Value, kind: &str| {
            schema["type"] == kind || schema["type"].as_array().is_some_and(|kinds| kinds.contains(&kind.into()))
        };
        let is_open =
            |schema: &Value| ["type", "$ref", "allOf", "anyOf", "oneOf"].iter().all(|key| schema.get(key).is_none());
        let kind = if text.starts_with('[') { "array" } else { "object" };
        if schemas.iter().any(|schema| allows(schema, kind))
            && !schemas.iter().any(|schema| allows(schema, "string") || is_open(schema))
            && let Ok(value) = serde_json::from_str(text)
        {
            (*field, has_decoded) = (value, true);
        }
    }
    has_decoded
}

/// Rewrites `arguments` so that equal calls read alike: one spelling for each number and moment, and no field
/// that is null or spells out its default in `schema`.
pub(super) fn normalize(arguments: &mut Value, schema: &Value) {
    normalize_within(arguments, &[schema], schema);
}

fn normalize_within(value: &mut Value, schemas: &[&Value], root: &Value) {
    let schemas = alternatives(schemas, root);
    match value {
        Value::Array(items) => {
            let schemas = Vec::from_iter(schemas.iter().filter_map(|schema| schema.get("items")));
            items.iter_mut().for_each(|item| normalize_within(item, &schemas, root));
        }
        Value::Object(fields) => fields.retain(|name, field| {
            let schemas = Vec::from_iter(schemas.iter().filter_map(|schema| schema["properties"].get(name)));
            normalize_within(field, &schemas, root);
            let default = alternatives(&schemas, root).into_iter().find_map(|schema| schema.get("default"));
            let is_default = match default.filter(|default| !default.is_null()).cloned() {
                Some(mut default) => {
                    // A list or an object is not read by its own schema, where a default could hold itself for ever.
                    let is_scalar = !default.is_array() && !default.is_object();
                    normalize_within(&mut default, if is_scalar { &schemas } else { &[] }, root);
                    default == *field
                }
                // A default that a function makes is in no schema, and is nearly always empty.
                None => *field == json!([]) || *field == json!({}),
            };
            !field.is_null() && !is_default
        }),
        Value::String(text) => {
            let is_number = |kind: &Value| {
                kind == "number" || kind.as_array().is_some_and(|kinds| kinds.contains(&json!("number")))
            };
            let may_be_number = schemas.iter().any(|schema| is_number(&schema["type"]));
            if let Some(number) = text.parse::<Number>().ok().filter(|_| may_be_number) {
                *value = number.into();
                normalize_within(value, &[], root);
            } else if let Ok(moment) = text.parse::<jiff::Timestamp>() {
                *text = moment.to_string();
            }
        }
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| *float as i64 as f64 == *float) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// `schemas`, and those that they refer to or combine.
fn alternatives<'s>(schemas: &[&'s Value], root: &'s Value) -> Vec<&'s Value> {
    let mut all = schemas.to_vec();
    for at in 0..MAX_REFERENCES {
        let Some(&schema) = all.get(at) else { break };
        all.extend(schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)));
        all.extend(["allOf", "anyOf", "oneOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten());
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_and_nulls_are_dropped_at_every_depth() {
        let schema = json!({
            "properties": {
                "currency": {"default": "EUR"},
                "lines": {"items": {"anyOf": [{"$ref": "#/$defs/line"}, {"type": "null"}]}},
            },
            "$defs": {"line": {"properties": {"count": {"default": 1.0}, "part": {"$ref": "#/$defs/line"}}}},
        });
        let mut arguments = json!({
            "amount": 500.0, "currency": "EUR", "note": null,
            "lines": [{"count": 1, "part": {"count": 2}}, null],
        });
        normalize(&mut arguments, &schema);
        assert_eq!(arguments, json!({"amount": 500, "lines": [{"part": {"count": 2}}, null]}));
    }

    #[test]
    fn a_decimal_and_a_moment_have_one_spelling_but_a_code_keeps_its_own() {
        let decimal = json!({"type": ["number", "string"], "default": "0"});
        let schema = json!({"properties": {"amount": decimal, "fee": decimal}});
        let mut arguments =
            json!({"amount": "5.00", "fee": 0, "code": "5.00", "at": "2027-01-04T10:00:00+00:00", "tags": []});
        normalize(&mut arguments, &schema);
        assert_eq!(arguments, json!({"amount": 5, "code": "5.00", "at": "2027-01-04T10:00:00Z"}));
    }
}
