//! Exact checks, as users write them.

mod compiled;
mod draft;
pub(crate) mod extract;
mod path;
mod requirement;
pub(crate) mod secrets;
mod spelling;
mod sum;

pub(crate) use compiled::Compiled;
pub(crate) use draft::Draft;
pub(crate) use path::Path;
use remand_core::unknown_name;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::Schema;
use crate::lenient::{self, one_or_many};

/// One exact test of a draft. In JSON and TOML it is flat: `{"type": "contains", "value": "4"}`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What is tested.
    #[serde(flatten)]
    pub rule: Rule,
    /// Replaces the built-in reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What a draft that breaks the rule gets.
    pub on_fail: OnFail,
    /// Whether the model is never told what it asks: not beforehand, and not in a reason.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
    /// Whether its schema was generated from a type.
    #[serde(skip)]
    pub(crate) is_typed: bool,
}

/// The verdict on a draft that breaks a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnFail {
    /// Send it back with the reason.
    Retry,
    /// Stop drafting.
    Fail,
}

/// What a check tests. A path looks like `items.0.amount` or `items.*.amount`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rule {
    /// The draft holds a text.
    Contains {
        /// The text.
        value: String,
        /// Off by default.
        #[serde(default)]
        case_sensitive: bool,
    },
    /// The draft does not hold a text.
    NotContains {
        /// The text.
        value: String,
        /// Off by default.
        #[serde(default)]
        case_sensitive: bool,
    },
    /// The trimmed draft, or each value at a path, is a given value.
    Equals {
        /// The value.
        value: Value,
        /// Where to look in the draft's JSON.
        #[serde(skip_serializing_if = "Option::is_none")]
        path: Option<String>,
    },
    /// The trimmed draft, or each value at a path, is one of some values.
    OneOf {
        /// The values.
        values: Vec<Value>,
        /// Where to look in the draft's JSON.
        #[serde(skip_serializing_if = "Option::is_none")]
        path: Option<String>,
    },
    /// A pattern matches somewhere in the trimmed draft, or in each value at a path.
    Regex {
        /// In the syntax of the `regex` crate.
        pattern: String,
        /// Where to look in the draft's JSON.
        #[serde(skip_serializing_if = "Option::is_none")]
        path: Option<String>,
    },
    /// The trimmed draft's length is within bounds.
    Length {
        /// Inclusive.
        #[serde(skip_serializing_if = "Option::is_none")]
        min: Option<usize>,
        /// Inclusive.
        #[serde(skip_serializing_if = "Option::is_none")]
        max: Option<usize>,
        /// Characters by default.
        #[serde(default)]
        unit: Unit,
    },
    /// The draft holds one JSON value, which becomes the run's output.
    Json,
    /// As `Json`, and the value fits a schema.
    JsonSchema {
        /// A JSON Schema with no `$ref` to another document.
        schema: Value,
    },
    /// The draft's JSON has a value other than null at each path.
    RequiredFields {
        /// The paths.
        #[serde(deserialize_with = "one_or_many")]
        paths: Vec<String>,
    },
    /// Numbers in the draft's JSON add up, as exact decimals.
    Sum {
        /// The paths of the numbers to add.
        #[serde(deserialize_with = "one_or_many")]
        parts: Vec<String>,
        /// What they must come to.
        total: Total,
        /// How far off the sum may be; 0 by default.
        #[serde(default)]
        tolerance: f64,
    },
    /// The draft holds no API key, private key or token.
    NoSecrets,
    /// A shell command, given the draft on stdin, exits with 0.
    Command {
        /// The command line.
        run: String,
        /// In seconds; 600 by default.
        #[serde(default = "command_timeout")]
        timeout: f64,
    },
}

/// What `length` counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Unit {
    /// Unicode code points.
    #[default]
    Chars,
    /// Runs of text between white space.
    Words,
    /// Lines.
    Lines,
}

impl Unit {
    /// As in "1 word".
    fn count(self, count: usize) -> String {
        let name = match self {
            Self::Chars => "character",
            Self::Words => "word",
            Self::Lines => "line",
        };
        format!("{count} {name}{}", if count == 1 { "" } else { "s" })
    }
}

/// What the parts of a `sum` must come to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "`total` must be a path or a number")]
pub enum Total {
    /// The number at this path.
    Path(String),
    /// This number.
    Fixed(f64),
}

fn command_timeout() -> f64 {
    600.0
}

/// Each type with its own fields, for messages about misspellings.
const TYPES: &[(&str, &[&str])] = &[
    ("contains", &["value", "case_sensitive"]),
    ("not_contains", &["value", "case_sensitive"]),
    ("equals", &["value", "path"]),
    ("one_of", &["values", "path"]),
    ("regex", &["pattern", "path"]),
    ("length", &["min", "max", "unit"]),
    ("json", &["schema"]),
    ("json_schema", &["schema"]),
    ("required_fields", &["paths"]),
    ("sum", &["parts", "total", "tolerance"]),
    ("no_secrets", &[]),
    ("command", &["run", "timeout"]),
];

impl Rule {
    /// The check's `type`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Contains { .. } => "contains",
            Self::NotContains { .. } => "not_contains",
            Self::Equals { .. } => "equals",
            Self::OneOf { .. } => "one_of",
            Self::Regex { .. } => "regex",
            Self::Length { .. } => "length",
            Self::Json => "json",
            Self::JsonSchema { .. } => "json_schema",
            Self::RequiredFields { .. } => "required_fields",
            Self::Sum { .. } => "sum",
            Self::NoSecrets => "no_secrets",
            Self::Command { .. } => "command",
        }
    }
}

impl From<Rule> for Check {
    fn from(rule: Rule) -> Self {
        let on_fail = if rule == Rule::NoSecrets { OnFail::Fail } else { OnFail::Retry };
        Self { rule, message: None, on_fail, hidden: false, is_typed: false }
    }
}

impl Check {
    /// The draft holds `value`, in any case.
    pub fn contains(value: impl Into<String>) -> Self {
        Rule::Contains { value: value.into(), case_sensitive: false }.into()
    }

    /// The draft does not hold `value`, in any case.
    pub fn not_contains(value: impl Into<String>) -> Self {
        Rule::NotContains { value: value.into(), case_sensitive: false }.into()
    }

    /// The trimmed draft is `value`.
    pub fn equals(value: impl Into<Value>) -> Self {
        Rule::Equals { value: value.into(), path: None }.into()
    }

    /// The trimmed draft is one of `values`.
    pub fn one_of(values: impl IntoIterator<Item: Into<Value>>) -> Self {
        Rule::OneOf { values: values.into_iter().map(Into::into).collect(), path: None }.into()
    }

    /// `pattern` matches somewhere in the draft.
    pub fn regex(pattern: impl Into<String>) -> Self {
        Rule::Regex { pattern: pattern.into(), path: None }.into()
    }

    /// The draft's length is within the bounds, which are inclusive.
    pub fn length(min: impl Into<Option<usize>>, max: impl Into<Option<usize>>, unit: Unit) -> Self {
        Rule::Length { min: min.into(), max: max.into(), unit }.into()
    }

    /// The draft holds one JSON value.
    pub fn json() -> Self {
        Rule::Json.into()
    }

    /// The draft holds one JSON value that fits `schema`.
    pub fn json_schema(schema: Value) -> Self {
        Rule::JsonSchema { schema }.into()
    }

    /// The draft's JSON has a value at each of `paths`.
    pub fn required_fields(paths: impl IntoIterator<Item: Into<String>>) -> Self {
        Rule::RequiredFields { paths: paths.into_iter().map(Into::into).collect() }.into()
    }

    /// The numbers at `parts` add up to exactly the number at `total`.
    pub fn sum(parts: impl IntoIterator<Item: Into<String>>, total: impl Into<String>) -> Self {
        let parts = parts.into_iter().map(Into::into).collect();
        Rule::Sum { parts, total: Total::Path(total.into()), tolerance: 0.0 }.into()
    }

    /// The draft holds no secret. A draft that does ends the run.
    pub fn no_secrets() -> Self {
        Rule::NoSecrets.into()
    }

    /// The shell command `run` exits with 0 within 600 seconds.
    pub fn command(run: impl Into<String>) -> Self {
        Rule::Command { run: run.into(), timeout: command_timeout() }.into()
    }

    /// Replaces the built-in reason.
    #[must_use]
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// Makes a draft that breaks this check end the run.
    #[must_use]
    pub fn fail(self) -> Self {
        Self { on_fail: OnFail::Fail, ..self }
    }

    /// Keeps what this check asks from the model. Its reason is then its `message`, or says only that a check failed.
    #[must_use]
    pub fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    /// Says that its schema was generated from a type, so that formats are read as by [`Schema::of_type`].
    #[doc(hidden)]
    #[must_use]
    pub fn typed(self) -> Self {
        Self { is_typed: true, ..self }
    }

    /// Whether it stands for the type or format that a caller asked for.
    #[doc(hidden)]
    pub fn is_typed(&self) -> bool {
        self.is_typed
    }

    /// Whether this runs a command, and so must come from local settings only.
    pub fn is_command(&self) -> bool {
        matches!(self.rule, Rule::Command { .. })
    }

    /// Whether it can be compiled without holding up other work.
    pub fn is_light(&self) -> bool {
        match &self.rule {
            Rule::JsonSchema { schema } => Schema::is_light(schema),
            rule => !matches!(rule, Rule::Regex { .. }),
        }
    }

    /// A copy with `fill` applied to each text in `value` and `values`. Patterns and commands are left alone.
    #[must_use]
    pub fn map_values(&self, mut fill: impl FnMut(&str) -> String) -> Self {
        let mut check = self.clone();
        let values = match &mut check.rule {
            Rule::Contains { value, .. } | Rule::NotContains { value, .. } => {
                *value = fill(value);
                &mut []
            }
            Rule::Equals { value, .. } => std::slice::from_mut(value),
            Rule::OneOf { values, .. } => values.as_mut_slice(),
            _ => &mut [],
        };
        for value in values {
            if let Value::String(text) = value {
                *text = fill(text);
            }
        }
        check
    }

    pub(crate) fn from_value(value: Value) -> Result<Self, String> {
        const EXAMPLE: &str = r#"a check is an object with a `type`, such as {"type": "contains", "value": "4"}"#;
        let Value::Object(mut fields) = value else { return Err(EXAMPLE.into()) };
        fields.retain(|name, value| name == "value" || !value.is_null());
        let name = fields.get("type").and_then(Value::as_str).ok_or(EXAMPLE)?;
        let Some(&(name, own)) = TYPES.iter().find(|(known, _)| *known == name) else {
            return Err(unknown_name("check type", name, &TYPES.iter().map(|(name, _)| *name).collect::<Vec<_>>()));
        };
        let invalid = |problem: String| format!("the `{name}` check is invalid: {problem}");
        let known = [own, &["type", "message", "on_fail", "hidden"]].concat();
        if let Some(field) = fields.keys().find(|field| !known.contains(&field.as_str())) {
            return Err(invalid(unknown_name("field", field, &known)));
        }
        if name == "json" && fields.contains_key("schema") {
            fields.insert("type".into(), "json_schema".into());
        }
        if let Some(value) = fields.get_mut("value").filter(|value| name.ends_with("contains") && value.is_number()) {
            *value = lenient::text(value.take()).into();
        }
        let [message, on_fail, hidden] = ["message", "on_fail", "hidden"].map(|name| fields.remove(name));
        let parse = || {
            let mut check = Self::from(Rule::deserialize(Value::Object(fields))?);
            check.message = message.map(String::deserialize).transpose()?;
            check.on_fail = on_fail.map_or(Ok(check.on_fail), OnFail::deserialize)?;
            check.hidden = hidden.map_or(Ok(false), bool::deserialize)?;
            Ok(check)
        };
        parse().map_err(|error: serde_json::Error| invalid(error.to_string()))
    }
}

impl<'de> Deserialize<'de> for Check {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_value(Value::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
