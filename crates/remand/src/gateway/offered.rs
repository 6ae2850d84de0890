//! Holds a reply's tool calls to the tools that the client offered.

use std::collections::HashMap;

use remand_core::{ToolCall, unknown_name};
use remand_judge::Schema;
use serde_json::Value;

/// The name and the argument schema of each. Both are null where a tool has none.
pub(super) struct OfferedTools(pub(super) Vec<(Value, Value)>);

impl OfferedTools {
    /// Whether [`faults`](Self::faults) is quick enough to hold up no other work.
    pub(super) fn are_light(&self, calls: &[ToolCall]) -> bool {
        calls.iter().all(|call| call.arguments.len() <= 32 << 10 && self.schema(call).is_none_or(Schema::is_light))
    }

    /// What is wrong with `calls`.
    pub(super) fn faults(&self, calls: &[ToolCall]) -> Vec<String> {
        let mut compiled = HashMap::new();
        let fault = |call: &ToolCall| {
            let ToolCall { name, arguments, .. } = call;
            let Some(schema) = self.schema(call) else { return self.unknown(name) };
            let faults = match call.parsed_arguments() {
                Ok(arguments @ Value::Object(_)) => {
                    let schema = compiled.entry(name.clone()).or_insert_with(|| Schema::of_type(schema).ok());
                    schema.as_ref().map(|schema| schema.faults(&arguments).join("; ")).unwrap_or_default()
                }
                _ => "they are not a JSON object".to_owned(),
            };
            (!faults.is_empty()).then(|| {
                format!("The arguments {arguments} for `{name}` are invalid: {faults}. Call it again with valid ones.")
            })
        };
        calls.iter().filter_map(fault).collect()
    }

    fn schema(&self, call: &ToolCall) -> Option<&Value> {
        self.0.iter().find(|(name, _)| *name == call.name).map(|(_, schema)| schema)
    }

    fn unknown(&self, name: &str) -> Option<String> {
        if self.0.is_empty() {
            return Some("You called a tool, but there are none. Answer without one.".into());
        }
        // Tools may also be defined where we cannot see them: in groups, or found by a search.
        let are_all_plain = self.0.iter().all(|(name, schema)| name.is_string() && schema.is_object());
        let names: Vec<_> = self.0.iter().filter_map(|(name, _)| name.as_str()).collect();
        are_all_plain.then(|| format!("You called an {}", unknown_name("tool", name, &names)))
    }
}
