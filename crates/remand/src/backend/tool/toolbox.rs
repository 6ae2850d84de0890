//! An agent's tools, validated once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use remand_core::dialect::ToolSpec;
use remand_core::{ToolCall, unknown_name};
use remand_judge::Schema;
use serde_json::Value;

use super::{Handler, Tool, arguments};
use crate::Error;

/// The limit at OpenAI and Mistral.
const MAX_NAME_LENGTH: usize = 64;

/// A tool's name and its arguments, written so that equal calls have equal signatures.
pub(crate) type Signature = (String, String);

#[derive(Clone)]
pub(crate) struct Toolbox {
    /// In the order given, which the model sees.
    pub specs: Vec<ToolSpec>,
    /// Why each tool that a server offers was left out.
    pub omissions: Vec<String>,
    tools: HashMap<String, ReadyTool>,
    default_timeout: Duration,
}

#[derive(Clone)]
pub(crate) struct ReadyTool {
    pub timeout: Duration,
    pub is_idempotent: bool,
    pub handler: Handler,
    schema: Schema,
    /// Its schema, for the defaults in it.
    defaults: Arc<Value>,
}

impl Toolbox {
    pub(crate) fn new(default_timeout: Duration) -> Self {
        Self { specs: Vec::new(), omissions: Vec::new(), tools: HashMap::new(), default_timeout }
    }

    pub(crate) fn add(&mut self, tool: Tool) -> Result<(), Error> {
        let Tool { name, description, mut parameters, defaults, timeout, is_idempotent, handler } = tool;
        let invalid = |problem: &dyn std::fmt::Display| Error::Settings(format!("tool `{name}`: {problem}"));
        if !(1..=MAX_NAME_LENGTH).contains(&name.len()) || !name.chars().all(is_name_character) {
            return Err(invalid(&"providers take only names of 1 to 64 letters, digits, `_` and `-`"));
        }
        if self.tools.contains_key(&name) {
            return Err(invalid(&"two tools have this name; rename one"));
        }
        let schema = Schema::of_type(&parameters).map_err(|error| invalid(&error))?;
        let Some(root) =
            parameters.as_object_mut().filter(|root| root.get("type").is_some_and(|kind| kind == "object"))
        else {
            return Err(invalid(&r#"its arguments must be a struct, or a schema of "type": "object""#));
        };
        root.retain(|keyword, _| keyword != "$schema");
        // OpenAI refuses an object schema that has no `properties`.
        root.entry("properties").or_insert_with(|| Value::Object(serde_json::Map::new()));

        let timeout = timeout
            .map_or(Ok(self.default_timeout), |timeout| timeout.limit("timeout"))
            .map_err(|error| invalid(&error))?;
        let written = serde_json::value::to_raw_value(&parameters).map_err(|error| invalid(&error))?;
        self.specs.push(ToolSpec { name: name.clone(), description, parameters: written });
        self.tools.insert(
            name,
            ReadyTool { timeout, is_idempotent, handler, schema, defaults: defaults.unwrap_or(parameters).into() },
        );
        Ok(())
    }

    /// The nearest name to `wanted` that providers take and no tool has: as it is, else after its
    /// `owner`'s name, else with a number.
    pub(crate) fn free_name(&self, wanted: &str, owner: &str) -> String {
        let fit = |name: &str, suffix: &str| -> String {
            let characters = name.chars().map(|c| if is_name_character(c) { c } else { '_' });
            characters.take(MAX_NAME_LENGTH - suffix.len()).chain(suffix.chars()).collect()
        };
        [fit(wanted, ""), fit(&format!("{owner}_{wanted}"), "")]
            .into_iter()
            .chain((2..).map(|number| fit(wanted, &format!("_{number}"))))
            .find(|name| !self.tools.contains_key(name))
            .unwrap_or_default()
    }

    pub(crate) fn signature(&self, call: &ToolCall) -> Signature {
        let arguments = call.parsed_arguments().map(|mut arguments| {
            arguments::normalize(
                &mut arguments,
                self.tools.get(&call.name).map_or(&Value::Null, |tool| &tool.defaults),
            );
            arguments.to_string()
        });
        (call.name.clone(), arguments.unwrap_or_else(|_| call.arguments.clone()))
    }

    /// The tool for a call, or what to tell the model about its mistake.
    pub(crate) fn find(&self, name: &str, arguments: &serde_json::Result<Value>) -> Result<&ReadyTool, String> {
        let names = || self.specs.iter().map(|spec| spec.name.as_str()).collect::<Vec<_>>();
        let tool = self.tools.get(name).ok_or_else(|| unknown_name("tool", name, &names()))?;
        let arguments = arguments.as_ref().map_err(|error| format!("the arguments are not valid JSON: {error}"))?;
        let faults = tool.schema.faults(arguments);
        if faults.is_empty() { Ok(tool) } else { Err(format!("invalid arguments: {}", faults.join("; "))) }
    }
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Whether a call's result is what [`Toolbox::find`] said of a mistake in it, and not the tool's own.
pub(crate) fn is_complaint(result: &str) -> bool {
    let complaint = result.strip_prefix("Error: ").unwrap_or_default();
    ["unknown tool `", "the arguments are not valid JSON", "invalid arguments: "]
        .iter()
        .any(|start| complaint.starts_with(start))
}
