//! A JSON object whose fields are read and changed one at a time, so that a long history is copied and never parsed.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Serialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::outline::Outline;

/// Far more than any protocol defines.
pub(crate) const MAX_FIELDS: usize = 256;

/// Bounds memory: a JSON value of two bytes takes about a hundred once parsed. No real request has so many.
const MAX_VALUES: usize = 1_000_000;

/// Where each name and each value of an object stands in its text.
#[derive(Debug)]
pub(crate) struct Spans {
    fields: Vec<(Range<usize>, Range<usize>)>,
    /// At any depth, and without their quotes.
    pub long_strings: Vec<Range<usize>>,
}

impl Spans {
    /// Splits `body`. The error says what is wrong with it.
    pub(crate) fn of(body: &[u8]) -> Result<Self, String> {
        // Checked at once, this takes a tenth of the time that the parser would spend on it string by string.
        let text = simdutf8::basic::from_utf8(body).map_err(|_| "the body must be JSON in UTF-8")?;
        let outline = Outline::of(text);
        if outline.has_more_values_than(MAX_VALUES) {
            return Err(format!("the body holds more than {MAX_VALUES} JSON values; send less at a time"));
        }
        let mut json = serde_json::Deserializer::from_str(&outline.text);
        let spans = json.deserialize_map(Finder(&outline)).and_then(|spans| json.end().map(|()| spans));
        // The whole text's error has the true column.
        let error = |error| serde_json::from_slice::<de::IgnoredAny>(body).err().unwrap_or(error);
        spans.map_err(|cause| format!("the body must be one JSON object: {}", error(cause)))
    }

    /// The spans of the same text after some long strings were shortened. Each change is a string's old end and its new.
    pub(crate) fn shortened(&self, changes: &[(usize, usize)]) -> Self {
        let moved = |at: usize| {
            changes[..changes.partition_point(|(old, _)| *old <= at)].last().map_or(at, |(old, new)| at - old + new)
        };
        let moved = |span: &Range<usize>| moved(span.start)..moved(span.end);
        Self {
            fields: self.fields.iter().map(|(name, value)| (moved(name), moved(value))).collect(),
            long_strings: Vec::new(),
        }
    }

    /// Every field's name and JSON text.
    pub(crate) fn fields<'a>(&self, body: &'a [u8]) -> impl DoubleEndedIterator<Item = (&'a [u8], &'a [u8])> {
        self.fields.iter().map(|(name, value)| (&body[name.clone()], &body[value.clone()]))
    }
}

struct Finder<'a>(&'a Outline);

impl<'a> Visitor<'a> for Finder<'a> {
    type Value = Spans;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Spans, M::Error> {
        let span = |text: &str| {
            let start = text.as_ptr().addr() - self.0.text.as_ptr().addr();
            self.0.place(start)..self.0.place(start + text.len())
        };
        let mut fields = Vec::with_capacity(8);
        // A name with an escape cannot be borrowed, and is refused: it could smuggle in a second `model`.
        while let Some((name, value)) = map.next_entry::<&str, &RawValue>()? {
            if fields.len() == MAX_FIELDS {
                return Err(de::Error::custom(format_args!("more than {MAX_FIELDS} fields")));
            }
            fields.push((span(name), span(value.get())));
        }
        Ok(Spans { fields, long_strings: self.0.long_strings() })
    }
}

/// The fields of an object, each as JSON text. A path is a name, or two with a dot between them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object<'a>(Vec<(&'a [u8], Cow<'a, [u8]>)>);

impl<'a> Object<'a> {
    pub(crate) fn new(body: &'a [u8], spans: &Spans) -> Self {
        let mut fields = Vec::with_capacity(spans.fields.len() + 2);
        fields.extend(spans.fields(body).map(|(name, value)| (name, value.into())));
        Self(fields)
    }

    pub(crate) fn parse(body: &'a [u8]) -> Option<Self> {
        Spans::of(body).ok().map(|spans| Self::new(body, &spans))
    }

    /// A field's JSON text, unless it is absent or null.
    pub(crate) fn raw(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().rfind(|(key, _)| *key == name.as_bytes()).map(|(_, json)| &**json).filter(|json| *json != b"null")
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.raw(name).is_some()
    }

    /// The value at `path`, or null.
    pub(crate) fn get(&self, path: &str) -> Value {
        let (name, inner) = split(path);
        let mut value: Value = self.raw(name).and_then(|json| super::from_slice(json).ok()).unwrap_or_default();
        match inner {
            Some(inner) => value.get_mut(inner).map(Value::take).unwrap_or_default(),
            None => value,
        }
    }

    pub(crate) fn set(&mut self, path: &'a str, value: impl Serialize) {
        let (name, Some(inner)) = split(path) else { return self.set_raw(path, super::to_vec(&value, 32)) };
        let mut outer = if let Value::Object(fields) = self.get(name) { fields } else { Default::default() };
        outer.insert(inner.to_owned(), serde_json::json!(value));
        self.set(name, outer);
    }

    /// Providers disagree on how to read a name that stands twice, so all that was there under this one goes.
    pub(crate) fn set_raw(&mut self, name: &'a str, json: Vec<u8>) {
        let at = self.0.iter().position(|(key, _)| *key == name.as_bytes()).unwrap_or(self.0.len());
        self.0.retain(|(key, _)| *key != name.as_bytes());
        self.0.insert(at, (name.as_bytes(), json.into()));
    }

    /// Sets `path`, unless it has a value.
    pub(crate) fn fill(&mut self, path: &'a str, value: impl Serialize) {
        if self.get(path).is_null() {
            self.set(path, value);
        }
    }

    /// Returns whether there was a value at `path`. An object that is left empty goes too.
    pub(crate) fn remove(&mut self, path: &'a str) -> bool {
        let (name, Some(inner)) = split(path) else {
            let had = self.has(path);
            self.0.retain(|(key, _)| *key != path.as_bytes());
            return had;
        };
        let Value::Object(mut outer) = self.get(name) else { return false };
        let had = outer.get(inner).is_some_and(|value| !value.is_null());
        outer.retain(|key, _| key != inner);
        if outer.is_empty() {
            self.remove(name);
        } else {
            self.set(name, outer);
        }
        had
    }

    /// Parses a field, and writes it back if `change` says that it changed it.
    pub(crate) fn edit(&mut self, name: &'a str, change: impl FnOnce(&mut Value) -> bool) -> bool {
        let mut value = self.get(name);
        let is_changed = change(&mut value);
        if is_changed {
            self.set(name, value);
        }
        is_changed
    }

    pub(crate) fn to_vec(&self) -> Vec<u8> {
        let size: usize = self.0.iter().map(|(name, json)| name.len() + json.len() + 4).sum();
        let mut out = Vec::with_capacity(size + 2);
        for (name, json) in &self.0 {
            let start: &[u8] = if out.is_empty() { b"{\"" } else { b",\"" };
            [start, name, b"\":", json].into_iter().for_each(|bytes| out.extend_from_slice(bytes));
        }
        out.extend_from_slice(if out.is_empty() { b"{}" } else { b"}" });
        out
    }
}

fn split(path: &str) -> (&str, Option<&str>) {
    path.split_once('.').map_or((path, None), |(name, inner)| (name, Some(inner)))
}

/// The items of a JSON list, without its brackets.
pub(crate) fn inside(list: &[u8]) -> &[u8] {
    list.get(1..list.len().saturating_sub(1)).unwrap_or_default().trim_ascii()
}

/// A JSON list of these runs of items. An empty run is skipped.
pub(crate) fn list_of(runs: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let runs = Vec::from_iter(runs.iter().map(AsRef::as_ref).filter(|run| !run.is_empty()));
    [b"[", &runs.join(&b',')[..], b"]"].concat()
}
