//! The kinds of value that a setting can hold, and how each is read.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use remand_core::{Effort, Secret};
use remand_judge::{Check, Grounding};
use serde::Serialize;
use serde_json::Value;

use crate::Error;

/// What kind of value a setting takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Text.
    Text,
    /// One value or several.
    List,
    /// A whole number.
    Count,
    /// Any number.
    Number,
    /// A duration.
    Seconds,
    /// On or off.
    Switch,
}

/// A duration, from seconds or a [`Duration`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Seconds(pub f64);

impl From<f64> for Seconds {
    fn from(seconds: f64) -> Self {
        Self(seconds)
    }
}

impl From<i32> for Seconds {
    fn from(seconds: i32) -> Self {
        Self(seconds.into())
    }
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f64())
    }
}

/// How much of an answer the gateway judges before it streams that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hold {
    /// All of it. The setting's `true`.
    Answer,
    /// Each sentence.
    Sentence,
    /// None. The setting's `false`.
    Nothing,
}

impl From<bool> for Hold {
    fn from(is_on: bool) -> Self {
        if is_on { Self::Answer } else { Self::Nothing }
    }
}

impl Serialize for Hold {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if *self == Self::Sentence { to.serialize_str("sentence") } else { to.serialize_bool(*self == Self::Answer) }
    }
}

/// Where a file is kept, from a switch or a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum LedgerSetting {
    /// In `REMAND_HOME`, or nowhere.
    Switch(bool),
    /// At this path.
    Path(PathBuf),
}

impl From<bool> for LedgerSetting {
    fn from(is_on: bool) -> Self {
        Self::Switch(is_on)
    }
}

impl From<PathBuf> for LedgerSetting {
    fn from(path: PathBuf) -> Self {
        Self::Path(path)
    }
}

impl From<&Path> for LedgerSetting {
    fn from(path: &Path) -> Self {
        Self::Path(path.into())
    }
}

impl From<&str> for LedgerSetting {
    fn from(text: &str) -> Self {
        bool::read(text.into()).map_or_else(|_| Self::Path(text.into()), Self::Switch)
    }
}

/// One value or several. A builder method that takes one adds to what is there.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct List<T>(pub Vec<T>);

impl<T: Clone + PartialEq> List<T> {
    /// Adds to `own` the values of `lower` that it lacks.
    pub(super) fn inherit(own: &mut Option<Self>, lower: Option<&Self>) {
        let Some(lower) = lower else { return };
        let Self(own) = own.get_or_insert(Self(Vec::new()));
        let lacking = Vec::from_iter(lower.iter().filter(|value| !own.contains(value)).cloned());
        own.extend(lacking);
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> From<T> for List<T> {
    fn from(one: T) -> Self {
        Self(vec![one])
    }
}

impl From<&str> for List<String> {
    fn from(one: &str) -> Self {
        Self(vec![one.into()])
    }
}

impl<T: Into<String>> From<Vec<T>> for List<String> {
    fn from(many: Vec<T>) -> Self {
        Self(many.into_iter().map(Into::into).collect())
    }
}

impl From<Vec<Check>> for List<Check> {
    fn from(many: Vec<Check>) -> Self {
        Self(many)
    }
}

impl<T, U, const N: usize> From<[U; N]> for List<T>
where
    Self: From<Vec<U>>,
{
    fn from(many: [U; N]) -> Self {
        Vec::from(many).into()
    }
}

pub(crate) trait Setting: Sized {
    const FORM: Form;

    /// The error finishes the sentence "`name` is …".
    fn read(value: Value) -> Result<Self, String>;

    /// Reads a value that may stand for several.
    fn read_some(value: Value) -> Result<Vec<Self>, String> {
        Self::read(value).map(|one| vec![one])
    }

    fn store(self, slot: &mut Option<Self>) {
        *slot = Some(self);
    }
}

pub(super) fn read<T: Setting>(name: &str, value: Value) -> Result<Option<T>, Error> {
    if value.is_null() {
        return Ok(None);
    }
    T::read(value).map(Some).map_err(|problem| Error::Settings(format!("`{name}` is {problem}")))
}

/// Flags and variables give numbers as text, so both forms are read as text.
fn parse<T: std::str::FromStr>(value: &Value, wanted: &str) -> Result<T, String> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    text.trim().parse().map_err(|_| format!("{value}; give {wanted}"))
}

impl Setting for String {
    const FORM: Form = Form::Text;

    fn read(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Ok(text),
            other => Err(format!("{other}; give a string")),
        }
    }
}

impl Setting for Secret {
    const FORM: Form = Form::Text;

    fn read(value: Value) -> Result<Self, String> {
        value.as_str().map(Self::from).ok_or_else(|| "not a string".into())
    }
}

impl Setting for u32 {
    const FORM: Form = Form::Count;

    fn read(value: Value) -> Result<Self, String> {
        parse(&value, "a whole number, 0 or more")
    }
}

impl Setting for u64 {
    const FORM: Form = Form::Count;

    fn read(value: Value) -> Result<Self, String> {
        parse(&value, "a whole number, 0 or more")
    }
}

impl Setting for i64 {
    const FORM: Form = Form::Count;

    fn read(value: Value) -> Result<Self, String> {
        parse(&value, "a whole number")
    }
}

impl Setting for Effort {
    const FORM: Form = Form::Text;

    fn read(value: Value) -> Result<Self, String> {
        let level = value.as_str().and_then(|name| Self::parse(name.trim()));
        level.ok_or_else(|| format!("{value}; give `none`, `low`, `medium`, `high` or `max`"))
    }
}

impl Setting for f64 {
    const FORM: Form = Form::Number;

    fn read(value: Value) -> Result<Self, String> {
        parse(&value, "a number, such as 0.5")
    }
}

impl Setting for Seconds {
    const FORM: Form = Form::Seconds;

    fn read(value: Value) -> Result<Self, String> {
        parse(&value, "a number of seconds, such as 30 or 0.5").map(Self)
    }
}

impl Setting for bool {
    const FORM: Form = Form::Switch;

    fn read(value: Value) -> Result<Self, String> {
        match parse::<String>(&value, "")?.to_lowercase().as_str() {
            "true" | "on" | "yes" | "1" => Ok(true),
            "false" | "off" | "no" | "0" => Ok(false),
            _ => Err(format!("{value}; give true or false")),
        }
    }
}

impl Setting for Hold {
    const FORM: Form = Form::Switch;

    fn read(value: Value) -> Result<Self, String> {
        if value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("sentence")) {
            return Ok(Self::Sentence);
        }
        bool::read(value.clone()).map(Self::from).map_err(|_| format!("{value}; give true, false or `sentence`"))
    }
}

impl Setting for LedgerSetting {
    const FORM: Form = Form::Text;

    fn read(value: Value) -> Result<Self, String> {
        match value {
            Value::Bool(is_on) => Ok(is_on.into()),
            Value::String(text) if !text.trim().is_empty() => Ok(text.as_str().into()),
            other => Err(format!("{other}; give `on`, `off` or the path of a file")),
        }
    }
}

impl Setting for Grounding {
    const FORM: Form = Form::Text;

    fn read(value: Value) -> Result<Self, String> {
        serde::Deserialize::deserialize(&value)
            .map_err(|_| format!("{value}; give `auto`, `llm`, `model` or `lexical`"))
    }
}

impl Setting for Check {
    const FORM: Form = Form::Text;

    fn read(value: Value) -> Result<Self, String> {
        let value = match value {
            Value::String(json) => serde_json::from_str(&json).map_err(|error| {
                format!(r#"not JSON ({error}); a check looks like {{"type": "contains", "value": "4"}}"#)
            })?,
            object => object,
        };
        serde_json::from_value(value).map_err(|error| format!("invalid: {error}"))
    }

    /// A variable holds its list as JSON.
    fn read_some(value: Value) -> Result<Vec<Self>, String> {
        let listed = value.as_str().and_then(|json| serde_json::from_str::<Vec<Value>>(json).ok());
        listed.unwrap_or_else(|| vec![value]).into_iter().map(Self::read).collect()
    }
}

impl<T: Setting> Setting for List<T> {
    const FORM: Form = Form::List;

    fn read(value: Value) -> Result<Self, String> {
        let items = if let Value::Array(items) = value { items } else { vec![value] };
        let lists = items.into_iter().map(T::read_some).collect::<Result<Vec<_>, _>>()?;
        Ok(Self(lists.into_iter().flatten().collect()))
    }

    fn store(mut self, slot: &mut Option<Self>) {
        slot.get_or_insert(Self(Vec::new())).0.append(&mut self.0);
    }
}
