//! When two calls of a tool are the same call.

use serde_json::Value;

/// More references in a row than any real schema has, so that a circle of them ends.
const MAX_REFERENCES: usize = 32;

/// Rewrites `arguments` so that equal calls read alike: 5.0 as 5, and without any field that is null or spells out
/// its default in `schema`.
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
            let mut defaults =
                alternatives(&schemas, root).into_iter().filter_map(|schema| schema.get("default").cloned());
            !field.is_null()
                && !defaults.any(|mut default| {
                    // Not by its own schema, where a default could hold itself for ever.
                    normalize_within(&mut default, &[], root);
                    default == *field
                })
        }),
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
    use serde_json::json;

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
}
