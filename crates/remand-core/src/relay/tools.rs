//! The tools that a client offers, as plain functions where they can be.
//!
//! Responses has two kinds that no other API has. A custom tool takes free text, so it becomes a function of one
//! string. A tool in a namespace gets one flat name. Both are turned back in the reply.

use serde_json::{Map, Value, json};

use super::Original;
use crate::dialect::{ToolSpec, flat_name};
use crate::json::items;

/// The one argument of the function that stands for a custom tool.
pub(super) const CUSTOM_INPUT: &str = "input";

#[derive(Debug, Default)]
pub(super) struct ClientTools {
    pub functions: Vec<Function>,
    /// Tools that the provider defines, such as its web search.
    pub others: Vec<Value>,
}

#[derive(Debug)]
pub(super) struct Function {
    /// What the model calls it.
    pub name: String,
    description: String,
    pub parameters: Value,
    /// What the client calls it, if that is not a plain function of the same name.
    pub alias: Option<Alias>,
}

#[derive(Clone, Debug)]
pub(super) struct Alias {
    pub namespace: Option<String>,
    pub name: String,
    pub is_custom: bool,
}

impl ClientTools {
    pub(super) fn of(original: &Original) -> Self {
        let mut tools = Self::default();
        original.get_or_default::<Vec<Value>>("tools").into_iter().flatten().for_each(|tool| tools.add(&tool, None));
        if original.input_mentions("\"tools\"") {
            let input: Value = original.get_or_default("input").unwrap_or_default();
            items(&input).iter().flat_map(|item| items(&item["tools"])).for_each(|tool| tools.add(tool, None));
        }
        tools
    }

    fn add(&mut self, tool: &Value, namespace: Option<&str>) {
        let function = tool.get("function").unwrap_or(tool);
        let text = |field: &str| function[field].as_str().unwrap_or_default().to_owned();
        let (name, mut description) = (text("name"), text("description"));
        let schema = function.get("input_schema").unwrap_or(&function["parameters"]);
        let is_custom = tool["type"] == "custom" && schema.is_null();
        let parameters = match tool["type"].as_str() {
            Some("namespace") if namespace.is_none() => {
                return items(&tool["tools"]).iter().for_each(|tool| self.add(tool, Some(&name)));
            }
            _ if name.is_empty() => return self.others.push(tool.clone()),
            _ if is_custom => {
                let grammar = tool["format"]["definition"].as_str();
                description
                    .extend(grammar.into_iter().flat_map(|it| ["\n\nThe input must follow this grammar:\n", it]));
                json!({"type": "object", "properties": {CUSTOM_INPUT: {"type": "string"}}, "required": [CUSTOM_INPUT]})
            }
            None | Some("function" | "custom") => schema.clone(),
            Some(_) => return self.others.push(tool.clone()),
        };
        let flat = flat_name(namespace, &name);
        let alias =
            (is_custom || namespace.is_some()).then(|| Alias { namespace: namespace.map(Into::into), name, is_custom });
        // A tool that a search has found may be listed again.
        if !self.functions.iter().rev().take(1024).any(|known| known.name == flat) {
            self.functions.push(Function { name: flat, description, parameters, alias });
        }
    }
}

impl Function {
    pub(super) fn into_spec(self) -> Result<ToolSpec, String> {
        // Some providers take a schema without a type, or no schema. Anthropic takes neither.
        let mut schema = match self.parameters {
            Value::Object(schema) if !schema.is_empty() => schema,
            _ => Map::from_iter([("properties".to_owned(), json!({}))]),
        };
        schema.entry("type").or_insert("object".into());
        let parameters = serde_json::value::to_raw_value(&schema).map_err(|error| error.to_string())?;
        Ok(ToolSpec { name: self.name, description: self.description, parameters })
    }
}
