//! Finds tool calls that a model wrote as text, as it does behind a server that has no parser for its template.
//!
//! Such a reply is no answer. It is read as calls only if they are plain JSON and end the reply: a call in the middle of
//! prose or in a quotation may be an example, or a document's words, and must not run.

use serde_json::Value;

use crate::dialect::MAX_CALLS;
use crate::{ToolCall, repair};

const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";
/// Begin a call in the XML of other templates, whose values have no types.
const FUNCTION: &str = "<function=";
const INVOKE: &str = "<invoke";
/// What Mistral's and Llama's templates put before a call.
const PREFIXES: [&str; 2] = ["[TOOL_CALLS]", "<|python_tag|>"];
/// The names that templates give to a call's arguments.
pub const ARGUMENT_KEYS: [&str; 4] = ["arguments", "parameters", "args", "input"];
/// How far from a tool's name the rest of a call's form is looked for.
const NEAR_BYTES: usize = 64;

/// What a reply's text holds.
#[derive(Debug, PartialEq)]
pub enum Found<'t> {
    /// Calls, which have no ids yet, and what was said before them.
    Calls(&'t str, Vec<ToolCall>),
    /// What was meant as a call of this tool, and cannot be read as one.
    Unreadable(&'t str),
}

/// The calls in `text` of any of the `tools`. With `tags_only`, untagged JSON is taken for an answer.
pub fn find<'t>(text: &'t str, tools: &[&'t str], tags_only: bool) -> Option<Found<'t>> {
    let text = text.trim();
    let tag = text.find(OPEN);
    let is_offered = |call: &ToolCall| tools.contains(&&*call.name);
    let read = match tag {
        // A tagged call of a tool that does not exist is still a call, and the model is told of its mistake.
        Some(at) => tagged(&text[at..]).filter(|_| !is_quoting(&text[..at])).map(|calls| (&text[..at], calls)),
        None => bare(text).filter(|calls| !tags_only && calls.iter().any(is_offered)).map(|calls| ("", calls)),
    };
    match read.filter(|(_, calls)| (1..=MAX_CALLS).contains(&calls.len())) {
        Some((said, calls)) => Some(Found::Calls(said.trim_end(), calls)),
        None => tools.iter().copied().find(|tool| is_attempted(text, tool, tag, tags_only)).map(Found::Unreadable),
    }
}

/// Whether a cheap look leaves it possible that [`find`] finds something.
pub fn is_possible(text: &str) -> bool {
    (text.contains('{') && text.contains("name"))
        || [OPEN, FUNCTION, INVOKE].iter().chain(&PREFIXES).any(|tag| text.contains(tag))
        || text.trim_end().trim_end_matches(']').ends_with(')')
}

/// Whether a reply that begins so may well be a call.
pub fn may_begin(text: &str) -> bool {
    let text = text.trim_start();
    let agrees = |start: &&str| text.starts_with(start) || (!text.is_empty() && start.starts_with(text));
    ["{", "[{", "<tool_call", "<function", "[TOOL", "<|python"].iter().any(agrees)
}

fn is_quoting(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or_default();
    let is_set_off = line.starts_with(['>', '\t']) || line.starts_with("    ");
    before.matches('`').count() % 2 == 1 || is_set_off || before.trim_end().ends_with([':', '：'])
}

/// Tagged calls and nothing else. The last closing tag may be missing, since some servers stop at it.
fn tagged(mut text: &str) -> Option<Vec<ToolCall>> {
    let mut calls = Vec::new();
    while !text.is_empty() {
        let inside = text.strip_prefix(OPEN)?;
        let (repaired, end) = repair::leading(inside)?;
        calls.extend(calls_in(&repaired.json, false)?);
        let rest = inside[end..].trim_start();
        text = rest.strip_prefix(CLOSE).unwrap_or(rest).trim_start();
    }
    Some(calls)
}

/// Calls that are the whole text, or the whole of its one code block.
fn bare(text: &str) -> Option<Vec<ToolCall>> {
    let block = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    let text = block.map_or(text, |(_, code)| code);
    let mut text = PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
    let mut calls = Vec::new();
    while !text.is_empty() {
        let (repaired, end) = repair::leading(text)?;
        calls.extend(calls_in(&repaired.json, true)?);
        text = text[end..].trim_start_matches(|c: char| c.is_whitespace() || c == ';');
    }
    Some(calls)
}

/// One call or a list of them. An object with any other field is data that happens to have a `name`.
fn calls_in(json: &str, needs_arguments: bool) -> Option<Vec<ToolCall>> {
    let call = |value: &Value| {
        let fields = value.get("function").unwrap_or(value).as_object()?;
        let mut others = fields.iter().filter(|(key, _)| !["name", "type", "id"].contains(&key.as_str()));
        let arguments = match (others.next(), others.next()) {
            (None, _) if !needs_arguments => "{}".to_owned(),
            (Some((key, arguments)), None) if ARGUMENT_KEYS.contains(&key.as_str()) => arguments.to_string(),
            _ => return None,
        };
        Some(ToolCall::new("", fields.get("name")?.as_str().filter(|name| !name.is_empty())?, arguments))
    };
    let value: Value = crate::json::from_slice(json.as_bytes()).ok()?;
    match value.get("tool_calls").unwrap_or(&value) {
        Value::Array(items) => items.iter().map(call).collect(),
        one => call(one).map(|call| vec![call]),
    }
}

/// Whether `tool` is named in the form of a call: after a template's tag, as a JSON `name` with arguments, or as
/// `tool(...)` and nothing else.
fn is_attempted(text: &str, tool: &str, tag: Option<usize>, tags_only: bool) -> bool {
    let is_name_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    let is_mark = |c: char| c.is_whitespace() || matches!(c, '"' | '\'');
    let is_call_at = |at: usize| {
        let (before, after) = (&text[..at], &text[at + tool.len()..]);
        let near_before = &before[before.ceil_char_boundary(at.saturating_sub(NEAR_BYTES))..];
        let near_after = &after[..after.floor_char_boundary(NEAR_BYTES)];
        if before.ends_with(is_name_part) || after.starts_with(is_name_part) {
            return false;
        }
        let is_tagged =
            tag.is_some_and(|tag| tag < at) || [INVOKE].iter().chain(&PREFIXES).any(|tag| near_before.contains(tag));
        let key = near_before.trim_end_matches(is_mark).strip_suffix(':').unwrap_or_default();
        let next_key = near_after.trim_start_matches(is_mark).strip_prefix(',').unwrap_or_default();
        let is_json = key.trim_end_matches(is_mark).ends_with("name")
            && ARGUMENT_KEYS.iter().any(|key| next_key.trim_start_matches(is_mark).starts_with(key));
        let is_code =
            matches!(before, "" | "[") && after.starts_with('(') && after.trim_end_matches(']').ends_with(')');
        is_tagged || before.ends_with(FUNCTION) || (is_json && !tags_only) || is_code
    };
    !tool.is_empty() && text.match_indices(tool).any(|(at, _)| is_call_at(at))
}
