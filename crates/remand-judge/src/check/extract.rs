//! Finds the one JSON value in a draft. Nothing is guessed or completed.

use std::ops::Range;

use remand_core::repair::{self, Repaired};
use serde_json::Value;

use crate::fault::span_of;

/// How much is quoted on each side of a syntax error. A model cannot find a line and a column.
const NEAR_BYTES: usize = 30;

#[derive(Debug)]
pub(crate) struct Json {
    pub value: Value,
    pub span: Range<usize>,
    /// Its strict form, if it was not written in that.
    pub repaired: Option<Repaired>,
}

#[derive(Debug)]
pub(crate) enum NoJson {
    Absent,
    Several(usize),
    Broken { error: serde_json::Error, near: String, is_arithmetic: bool },
}

impl NoJson {
    fn broken(error: serde_json::Error, json: &str) -> Self {
        let line = json.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
        let at = line.floor_char_boundary(error.column().saturating_sub(1));
        let (start, end) =
            (line.ceil_char_boundary(at.saturating_sub(NEAR_BYTES)), line.floor_char_boundary(at + NEAR_BYTES));
        // Cuts fall between words: half of a key could not be recognised and masked later.
        let in_word = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
        let near = if start > 0 { line[start..end].trim_start_matches(in_word) } else { &line[..end] };
        let near = if end < line.len() { near.trim_end_matches(in_word) } else { near }.trim().to_owned();
        let is_arithmetic = line[at..].starts_with(['+', '-', '*', '/'])
            && line[..at].trim_end().ends_with(|c: char| c.is_ascii_digit())
            && line[at + 1..].trim_start().starts_with(|c: char| c.is_ascii_digit());
        Self::Broken { error, near, is_arithmetic }
    }

    pub(crate) fn rule(&self) -> &'static str {
        match self {
            Self::Absent => "no_json",
            Self::Several(_) => "several_values",
            Self::Broken { .. } => "invalid_json",
        }
    }

    pub(crate) fn reason(&self) -> String {
        match self {
            Self::Absent => "The answer holds no JSON. Reply with one JSON value and nothing else.".into(),
            Self::Several(count) => {
                format!("The answer holds {count} JSON values. Reply with exactly one.")
            }
            Self::Broken { error, .. } if error.is_eof() => {
                "The JSON stops before its end. Send the whole value.".into()
            }
            Self::Broken { near, is_arithmetic: true, .. } => {
                format!("The JSON is invalid at `{near}`. Work that out, and write the result as one value.")
            }
            Self::Broken { error, near, .. } => {
                format!("The JSON is invalid: {error}, near `{near}`. Correct it and send the whole value.")
            }
        }
    }
}

/// With `may_repair`, JSON that has [one reading](repair) counts as a value too.
pub(crate) fn extract(draft: &str, may_repair: bool) -> Result<Json, NoJson> {
    let (text, finder) = (draft.trim_start_matches('\u{feff}').trim(), Finder { draft, may_repair });
    if let Ok(json) = finder.whole(text) {
        return Ok(json);
    }
    let mut found = Vec::new();
    for (language, block) in fenced_blocks(text) {
        let is_json = language.eq_ignore_ascii_case("json");
        match finder.whole(block) {
            // A block in another language may be code that goes with the answer.
            Ok(json) if json.repaired.is_some() && !is_json && !language.is_empty() => {}
            Ok(json) => found.push(json),
            Err(error) if is_json => return Err(NoJson::broken(error, block)),
            Err(_) => {}
        }
    }
    if found.is_empty() {
        found = finder.in_prose(text)?;
    }
    found.dedup_by(|a, b| a.value == b.value);
    match found.len() {
        0 | 1 => found.pop().ok_or(NoJson::Absent),
        count => Err(NoJson::Several(count)),
    }
}

struct Finder<'d> {
    draft: &'d str,
    may_repair: bool,
}

impl Finder<'_> {
    fn whole(&self, part: &str) -> serde_json::Result<Json> {
        match serde_json::from_str(part) {
            Ok(value) => Ok(Json { value, span: span_of(part, self.draft), repaired: None }),
            Err(error) => self.repaired(part, |part| Some((repair::whole(part)?, part.len()))).ok_or(error),
        }
    }

    fn repaired(&self, text: &str, repair: fn(&str) -> Option<(Repaired, usize)>) -> Option<Json> {
        let (repaired, end) = self.may_repair.then(|| repair(text))??;
        let value = serde_json::from_str(&repaired.json).ok()?;
        Some(Json { value, span: span_of(&text[..end], self.draft), repaired: Some(repaired) })
    }

    fn in_prose(&self, mut rest: &str) -> Result<Vec<Json>, NoJson> {
        // Lists such as `[True, False]`, which may be prose, and so count only if there is nothing else.
        let (mut found, mut doubtful) = (Vec::new(), Vec::new());
        while let Some(start) = rest.find(['{', '[']) {
            rest = &rest[start..];
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
            let json = match values.next() {
                Some(Ok(value)) => {
                    Json { value, span: span_of(&rest[..values.byte_offset()], self.draft), repaired: None }
                }
                // Searching on inside a broken value would pass off one of its parts as the answer.
                Some(Err(error)) if error.is_eof() || is_meant_as_json(rest) => {
                    self.repaired(rest, repair::leading).ok_or_else(|| NoJson::broken(error, rest))?
                }
                _ => {
                    let list = rest.find([']', '}']).map(|end| &rest[..=end]).filter(|list| list.contains(','));
                    doubtful.extend(list.and_then(|list| self.repaired(list, repair::leading)));
                    rest = &rest[1..];
                    continue;
                }
            };
            rest = &rest[json.span.len()..];
            found.extend((!is_citation(&json.value)).then_some(json));
        }
        Ok(if found.is_empty() { doubtful } else { found })
    }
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

fn is_citation(value: &Value) -> bool {
    matches!(value.as_array().map(Vec::as_slice), Some([only]) if only.is_u64())
}

/// Tells `{name: 1}` and `['a']` from `{name}` and `[a link]`.
fn is_meant_as_json(bracketed: &str) -> bool {
    let inside = &bracketed[1..];
    let marks: &[char] = if bracketed.starts_with('{') { &['{', '[', '}', ':', '"'] } else { &['{', '[', ']', '"'] };
    inside.trim_start().starts_with('\'') || inside.find(marks).is_none_or(|at| !inside[at..].starts_with(['}', ']']))
}
