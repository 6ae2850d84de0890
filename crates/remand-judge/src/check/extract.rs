//! Finds the one JSON value in a draft. Nothing is guessed or completed.

use std::ops::Range;

use serde_json::Value;

use crate::fault::span_of;

#[derive(Debug)]
pub(crate) struct Json {
    pub value: Value,
    pub span: Range<usize>,
}

#[derive(Debug)]
pub(crate) enum NoJson {
    Absent,
    Several(usize),
    Broken(serde_json::Error),
}

impl NoJson {
    pub(crate) fn rule(&self) -> &'static str {
        match self {
            Self::Absent => "no_json",
            Self::Several(_) => "several_values",
            Self::Broken(_) => "invalid_json",
        }
    }

    pub(crate) fn reason(&self) -> String {
        match self {
            Self::Absent => "The answer holds no JSON. Reply with one JSON value and nothing else.".into(),
            Self::Several(count) => {
                format!("The answer holds {count} JSON values. Reply with exactly one.")
            }
            Self::Broken(error) if error.is_eof() => "The JSON stops before its end. Send the whole value.".into(),
            Self::Broken(error) => {
                format!("The JSON is invalid: {error}. Correct it and send the whole value.")
            }
        }
    }
}

pub(crate) fn extract(draft: &str) -> Result<Json, NoJson> {
    let text = after_thinking(draft);
    let parse = |part: &str| serde_json::from_str(part).map(|value| Json { value, span: span_of(part, draft) });
    if let Ok(json) = parse(text) {
        return Ok(json);
    }
    let mut found = Vec::new();
    for (language, block) in fenced_blocks(text) {
        match parse(block) {
            Ok(json) => found.push(json),
            Err(error) if language.eq_ignore_ascii_case("json") => {
                return Err(NoJson::Broken(error));
            }
            Err(_) => {}
        }
    }
    if found.is_empty() {
        found = in_prose(text, draft)?;
    }
    found.dedup_by(|a, b| a.value == b.value);
    match found.len() {
        0 | 1 => found.pop().ok_or(NoJson::Absent),
        count => Err(NoJson::Several(count)),
    }
}

/// The trimmed text after the `<think>` block that some models begin with.
pub(crate) fn after_thinking(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let answer = text.strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    answer.map_or(text, |(_, answer)| answer.trim_start())
}

/// The language and trimmed content of each closed Markdown code block.
fn fenced_blocks(text: &str) -> Vec<(&str, &str)> {
    let (mut blocks, mut open) = (Vec::new(), None);
    for line in text.lines() {
        let Some(language) = line.trim().strip_prefix("```") else { continue };
        let span = span_of(line, text);
        match open.take() {
            None => open = Some((language.trim(), span.end)),
            Some((language, start)) => blocks.push((language, text[start..span.start].trim())),
        }
    }
    blocks
}

fn in_prose(text: &str, draft: &str) -> Result<Vec<Json>, NoJson> {
    let (mut found, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(['{', '[']) {
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        match values.next() {
            Some(Ok(value)) => {
                let (part, after) = rest.split_at(values.byte_offset());
                if !is_citation(&value) {
                    found.push(Json { value, span: span_of(part, draft) });
                }
                rest = after;
            }
            // Searching on inside a broken value would pass off one of its parts as the answer.
            Some(Err(error)) if error.is_eof() || is_meant_as_json(rest) => {
                return Err(NoJson::Broken(error));
            }
            _ => rest = &rest[1..],
        }
    }
    Ok(found)
}

fn is_citation(value: &Value) -> bool {
    matches!(value.as_array().map(Vec::as_slice), Some([only]) if only.is_u64())
}

/// Tells `{name: 1}` and `['a']` from `{name}` and `[a link]`.
fn is_meant_as_json(bracketed: &str) -> bool {
    let inside = &bracketed[1..];
    let marks: &[char] = if bracketed.starts_with('{') { &['{', '[', '}', ':', '"'] } else { &['{', '[', ']', '"'] };
    inside.trim_start().starts_with('\'') || inside.find(marks).is_none_or(|at| !inside[at..].starts_with(['}', ']']))
}
