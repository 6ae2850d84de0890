//! What the judge needs from a request. It reads only those parts, and skips what it does not know.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Original;

/// The text of a request that bears on judging its answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gist {
    /// The system prompt.
    pub system: String,
    /// The last thing that the user said.
    pub task: String,
    /// What the client's tools returned, if that was asked for.
    pub tool_results: Vec<String>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    role: Option<&'a str>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    /// A tool's result in the Responses dialect.
    #[serde(borrow)]
    output: Option<&'a RawValue>,
}

impl Original {
    /// Its system prompt and task and, if `wants_tool_results`, those too.
    pub fn gist(&self, wants_tool_results: bool) -> Gist {
        let field = |name| self.get_or_default::<Value>(name).unwrap_or_default();
        let mut gist = Gist { system: text(&field("system")) + &text(&field("instructions")), ..Gist::default() };
        let entries = |name| self.raw(name).and_then(|json| serde_json::from_slice::<Vec<Entry<'_>>>(json).ok());
        let Some(entries) = entries("messages").or_else(|| entries("input")) else {
            return Gist { task: text(&field("input")), ..gist };
        };
        let mut systems = vec![std::mem::take(&mut gist.system)];
        for entry in entries.into_iter().rev() {
            let content = || {
                entry
                    .content
                    .or(entry.output)
                    .and_then(|json| crate::json::from_slice::<Value>(json.get().as_bytes()).ok())
                    .unwrap_or_default()
            };
            match entry.role {
                Some("system" | "developer") => systems.push(text(&content()) + "\n"),
                Some("user") if gist.task.is_empty() || wants_tool_results => {
                    let content = content();
                    let results =
                        content.as_array().into_iter().flatten().filter(|block| block["type"] == "tool_result");
                    gist.tool_results
                        .extend(results.filter(|_| wants_tool_results).map(|block| text(&block["content"])));
                    if gist.task.is_empty() {
                        gist.task = text(&content);
                    }
                }
                Some("tool") | None if wants_tool_results => gist.tool_results.push(text(&content())),
                _ => {}
            }
        }
        gist.system = systems.into_iter().rev().collect();
        gist.tool_results.retain(|result| !result.is_empty());
        gist.tool_results.reverse();
        gist
    }
}

/// Content is a string or a list of parts, in every dialect.
pub(super) fn text(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
        _ => String::new(),
    }
}
