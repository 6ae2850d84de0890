//! A caller's own labels for a run, such as a user's id.

use std::collections::BTreeMap;

use serde_json::Value;

const MAX_PAIRS: usize = 32;
const MAX_NAME_BYTES: usize = 64;
const MAX_VALUE_BYTES: usize = 512;

/// Names with a string, a number or a boolean each. It is recorded with the run, and never sent to a model.
pub type Metadata = BTreeMap<String, Value>;

/// What is wrong with `metadata`, if anything.
pub fn fault(metadata: &Metadata) -> Option<String> {
    if metadata.len() > MAX_PAIRS {
        return Some(format!("`metadata` has {} names; give at most {MAX_PAIRS}", metadata.len()));
    }
    metadata.iter().find_map(|(name, value)| match value {
        _ if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains('=') => {
            Some(format!("a name in `metadata` has from 1 to {MAX_NAME_BYTES} bytes, and no `=`"))
        }
        Value::String(text) if text.len() > MAX_VALUE_BYTES => {
            Some(format!("`metadata`: `{name}` is longer than {MAX_VALUE_BYTES} bytes; give an id in its place"))
        }
        Value::Array(_) | Value::Object(_) => {
            Some(format!("`metadata`: `{name}` holds several values; give a string, a number or a boolean"))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => None,
    })
}

/// A value as a person would type it, so that `7` finds both the number and the string.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
