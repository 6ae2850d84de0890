//! Checks made ready to run, and the reasons that they give.

use std::time::Duration;

use regex::{Regex, RegexBuilder};
use remand_core::Decision;
use serde_json::Value;

use super::draft::{Draft, Needle};
use super::extract::NoJson;
use super::path::Path;
use super::requirement::requirement;
use super::secrets::Found;
use super::sum::{Sum, decimal};
use super::{Check, OnFail, Rule, Unit};
use crate::fault::{Fault, excerpt};
use crate::{Error, Schema, limits, pattern, references, schema};

const HIDDEN_REASON: &str = "The answer did not pass a check. Go over the task again, and correct it.";

#[derive(Debug)]
enum Test {
    Contains(Needle),
    NotContains(Needle),
    OneOf(Vec<Value>, Option<Path>),
    Regex(Regex, Option<Path>),
    Length(usize, usize, Unit),
    Json(Option<Schema>),
    Required(Vec<Path>),
    Sum(Sum),
    NoSecrets,
    Command(String, Duration),
}

#[derive(Debug)]
pub(crate) struct Compiled {
    pub check: Check,
    /// The [`pattern::width`] of its widest pattern, or 0.
    pub pattern_width: u64,
    /// At worst, about how many steps it takes for each byte of a draft.
    pub cost: u64,
    /// What a model may be told of it before it drafts.
    pub requirement: Option<String>,
    test: Test,
}

impl Compiled {
    /// Each of its patterns may take `pattern_bytes` once compiled.
    pub(crate) fn new(check: &Check, pattern_bytes: usize) -> Result<Self, Error> {
        let test = match &check.rule {
            Rule::JsonSchema { schema } => Test::Json(Some(Schema::within(schema, pattern_bytes, check.is_typed)?)),
            rule => compile(rule, pattern_bytes).map_err(|problem| Error::Check { check: rule.name(), problem })?,
        };
        let (pattern_width, size) = match &check.rule {
            Rule::Regex { pattern, .. } => (pattern::width(pattern), 0),
            Rule::JsonSchema { schema } => {
                let widest = schema::patterns(schema).into_iter().map(pattern::width).max();
                (widest.unwrap_or(0), references::values(schema).count() as u64)
            }
            _ => (0, 1),
        };
        let (cost, requirement) = (pattern_width.saturating_add(size), requirement(check));
        Ok(Self { check: check.clone(), pattern_width, cost, requirement, test })
    }

    pub(crate) fn command(&self) -> Option<(&str, Duration)> {
        if let Test::Command(run, timeout) = &self.test { Some((run, *timeout)) } else { None }
    }

    pub(crate) fn returns_json(&self) -> bool {
        matches!(self.test, Test::Json(_))
    }

    pub(crate) fn faults(&self, draft: &Draft<'_>) -> Vec<Fault> {
        let faults =
            self.test(draft).unwrap_or_else(|no| vec![Fault::new(self.check.rule.name(), no.rule(), no.reason())]);
        self.as_configured(faults)
    }

    /// Applies the check's `message`, `hidden` and `on_fail`.
    pub(crate) fn as_configured(&self, mut faults: Vec<Fault>) -> Vec<Fault> {
        let message = self.check.message.as_deref().or(self.check.hidden.then_some(HIDDEN_REASON));
        if let (Some(message), Some(first)) = (message, faults.first_mut()) {
            message.clone_into(&mut first.reason);
            faults.truncate(1);
        }
        if self.check.on_fail == OnFail::Fail {
            faults.iter_mut().for_each(|fault| fault.decision = Decision::Fail);
        }
        faults
    }

    fn test<'d>(&self, draft: &'d Draft<'_>) -> Result<Vec<Fault>, &'d NoJson> {
        let name = self.check.rule.name();
        let fault = |rule, reason: String| Fault::new(name, rule, reason);
        let text = || draft.returned();
        let each_at = |path: &Path, accepts: &dyn Fn(&Value) -> bool, fix: &dyn Fn() -> String| {
            let faults = path.places(&draft.json()?.value).into_iter().filter_map(|(place, value)| match value {
                None => Some(missing(name, &place)),
                Some(value) if accepts(value) => None,
                Some(value) => Some(fault("mismatch", format!("`{place}` is {}. {}", shown(value), fix()))),
            });
            Ok(faults.take(limits::REASONS).collect())
        };
        let found = match &self.test {
            Test::Contains(needle) => (!draft.returns(needle)).then(|| {
                fault("absent", format!("The answer does not contain \"{}\". Include it.", excerpt(&needle.text, 200)))
            }),
            // An empty cell of a batch forbids nothing.
            Test::NotContains(needle) if needle.text.is_empty() => None,
            Test::NotContains(needle) => draft.find_anywhere(needle).map(|span| {
                let reason = format!("The answer contains \"{}\". Remove it.", excerpt(&needle.text, 200));
                Fault { span, ..fault("present", reason) }
            }),
            Test::OneOf(values, Some(path)) => {
                let accepts = |value: &Value| values.contains(value) || values.iter().any(|wanted| same(value, wanted));
                return each_at(path, &accepts, &|| format!("Make it {}.", choices(values)));
            }
            Test::OneOf(values, None) => {
                let is = |wanted: &Value| match wanted {
                    Value::String(wanted) => wanted.trim() == text(),
                    _ => draft.json().is_ok_and(|json| same(&json.value, wanted)),
                };
                (!values.iter().any(is)).then(|| {
                    let (text, choices) = (excerpt(text(), 80), choices(values));
                    fault(
                        "mismatch",
                        format!("The answer is \"{text}\". Reply with exactly {choices}, and nothing else."),
                    )
                })
            }
            Test::Regex(regex, Some(path)) => {
                let accepts = |value: &Value| match value {
                    Value::String(text) => regex.is_match(text),
                    other => !other.is_null() && regex.is_match(&other.to_string()),
                };
                return each_at(path, &accepts, &|| format!("Make it match the pattern `{regex}`."));
            }
            Test::Regex(regex, None) => (!regex.is_match(draft.returned_as_read())).then(|| {
                fault(
                    "mismatch",
                    format!("The answer does not match the pattern `{regex}`. Rewrite it so that it does."),
                )
            }),
            Test::Length(min, max, unit) => length(text(), *min, *max, *unit),
            Test::Json(schema) => {
                let json = draft.json()?;
                let faults = schema.iter().flat_map(|schema| schema.faults(&json.value));
                let reasons = faults.map(|fault| format!("The JSON breaks the schema {fault}. Correct it."));
                return Ok(reasons.map(|reason| fault("schema", reason)).collect());
            }
            Test::Required(paths) => {
                let root = &draft.json()?.value;
                let places = paths.iter().flat_map(|path| path.places(root));
                let lacking = places.filter(|(_, value)| value.is_none_or(Value::is_null));
                return Ok(lacking.take(limits::REASONS).map(|(place, _)| missing(name, &place)).collect());
            }
            Test::Sum(sum) => return Ok(sum.faults(&draft.json()?.value)),
            Test::NoSecrets => {
                let report = |secret: &Found| {
                    fault("secret", format!("The answer contains {}. Remove it.", secret.kind)).at(secret.span.clone())
                };
                return Ok(draft.secrets.iter().map(report).collect());
            }
            Test::Command(..) => None,
        };
        Ok(found.into_iter().collect())
    }
}

fn compile(rule: &Rule, pattern_bytes: usize) -> Result<Test, String> {
    let path = |path: &Option<String>| path.as_deref().map(Path::new).transpose();
    let paths = |field: &str, paths: &[String]| match paths {
        [] => Err(format!("`{field}` is empty; give at least one path")),
        _ => paths.iter().map(|path| Path::new(path)).collect(),
    };
    Ok(match rule {
        Rule::Contains { value, .. } if value.is_empty() => {
            return Err("`value` is empty, so every answer would pass; give the text to look for".into());
        }
        Rule::Regex { pattern, .. } if pattern.is_empty() => {
            return Err("`pattern` is empty, so every answer would pass; give one".into());
        }
        Rule::Contains { value, case_sensitive } => Test::Contains(Needle::new(value, *case_sensitive)),
        Rule::NotContains { value, case_sensitive } => Test::NotContains(Needle::new(value, *case_sensitive)),
        Rule::Equals { value, path: at } => Test::OneOf(vec![value.clone()], path(at)?),
        Rule::OneOf { values, .. } if values.is_empty() => {
            return Err("`values` is empty; give at least one".into());
        }
        Rule::OneOf { values, path: at } => Test::OneOf(values.clone(), path(at)?),
        Rule::Regex { pattern, path: at } => Test::Regex(regex(pattern, pattern_bytes)?, path(at)?),
        Rule::Length { min: None, max: None, .. } => return Err("give `min`, `max` or both".into()),
        Rule::Length { min: Some(min), max: Some(max), .. } if min > max => {
            return Err(format!("`min` ({min}) is more than `max` ({max}); swap them"));
        }
        Rule::Length { min, max, unit } => Test::Length(min.unwrap_or(0), max.unwrap_or(usize::MAX), *unit),
        Rule::Json | Rule::JsonSchema { .. } => Test::Json(None),
        Rule::RequiredFields { paths: required } => Test::Required(paths("paths", required)?),
        Rule::Sum { parts, total, tolerance } => Test::Sum(Sum::new(paths("parts", parts)?, total, *tolerance)?),
        Rule::NoSecrets => Test::NoSecrets,
        Rule::Command { run, .. } if run.trim().is_empty() => {
            return Err("`run` is empty; give a command".into());
        }
        Rule::Command { run, timeout } => {
            let timeout = Duration::try_from_secs_f64(*timeout).ok().filter(|timeout| !timeout.is_zero());
            Test::Command(run.clone(), timeout.ok_or("`timeout` must be a number of seconds above 0")?)
        }
    })
}

fn regex(pattern: &str, pattern_bytes: usize) -> Result<Regex, String> {
    if pattern.len() > limits::PATTERN_BYTES {
        return Err(format!("`pattern` is longer than {} bytes; shorten it", limits::PATTERN_BYTES));
    }
    RegexBuilder::new(pattern).size_limit(pattern_bytes).build().map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => {
            "`pattern` is too large once compiled; lower its repeat counts, or use fewer patterns".into()
        }
        error => format!("correct `pattern`: {}", excerpt(&error.to_string(), 600)),
    })
}

fn length(text: &str, min: usize, max: usize, unit: Unit) -> Option<Fault> {
    let count = match unit {
        Unit::Chars => text.chars().count(),
        Unit::Words => text.split_whitespace().count(),
        Unit::Lines => text.lines().count(),
    };
    // Models cannot count, and one that is told only the limit cuts too little. So it is given a margin.
    let margin = count.saturating_sub(max).clamp(max / 10, max / 3).min((max - min) / 2);
    let (rule, fix) = match count {
        _ if count < min => ("too_short", format!("Lengthen it to at least {min}.")),
        _ if count <= max => return None,
        _ if margin == 0 || unit == Unit::Lines => ("too_long", format!("Shorten it to at most {max}.")),
        _ => {
            let aim = unit.count(max - margin);
            ("too_long", format!("Shorten it to at most {max}: aim for {aim}, and leave out details."))
        }
    };
    Some(Fault::new("length", rule, format!("The answer has {}. {fix}", unit.count(count))))
}

/// Numbers are compared by value. A wanted string, such as a spreadsheet's cell, also matches what it spells.
fn same(value: &Value, wanted: &Value) -> bool {
    match (value, wanted) {
        _ if value == wanted => true,
        (Value::Number(_), _) => decimal(value).is_some_and(|number| Some(number) == decimal(wanted)),
        (Value::Bool(value), Value::String(wanted)) => wanted.eq_ignore_ascii_case(&value.to_string()),
        (Value::Array(items), Value::Array(wanted)) => {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, wanted)| same(item, wanted))
        }
        (Value::Object(fields), Value::Object(wanted)) => {
            fields.len() == wanted.len()
                && fields.iter().all(|(name, field)| wanted.get(name).is_some_and(|wanted| same(field, wanted)))
        }
        _ => false,
    }
}

pub(super) fn choices(values: &[Value]) -> String {
    let list = values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
    format!("{}{}", if values.len() > 1 { "one of " } else { "" }, excerpt(&list, 2_000))
}

pub(super) fn shown(value: &Value) -> String {
    excerpt(&value.to_string(), 80).into_owned()
}

pub(super) fn missing(check: &'static str, place: &str) -> Fault {
    Fault::new(check, "missing", format!("The JSON has no value at `{place}`. Add it."))
}
