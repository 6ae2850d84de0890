//! A draft, and the views of it that several checks share.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use remand_core::repair::Repaired;
use serde_json::Value;

use super::extract::{Json, NoJson, extract};
use super::secrets::Found;
use super::spelling::{fold, fold_char, plain};

pub(crate) struct Draft<'a> {
    pub(super) secrets: &'a [Found],
    text: &'a str,
    /// Whether the run returns only the JSON in it.
    returns_json: bool,
    may_repair: bool,
    json: OnceCell<Result<Json, NoJson>>,
    written: View<'a>,
    plain: OnceCell<View<'a>>,
    plain_json: OnceCell<View<'a>>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(text: &'a str, secrets: &'a [Found], returns_json: bool) -> Self {
        let (json, plain, plain_json) = Default::default();
        Self {
            secrets,
            text,
            returns_json,
            may_repair: false,
            json,
            written: View::new(text.into()),
            plain,
            plain_json,
        }
    }

    /// JSON is repaired only if it alone is returned. Else the run would return what was not checked.
    pub(crate) fn with_repair(self, is_wanted: bool) -> Self {
        Self { may_repair: is_wanted && self.returns_json, ..self }
    }

    /// The strict form of the JSON that is returned, if it was not written in that.
    pub(crate) fn repaired(&self) -> Option<&Repaired> {
        self.may_repair.then(|| self.json().ok()?.repaired.as_ref())?
    }

    pub(super) fn json(&self) -> Result<&Json, &NoJson> {
        self.json.get_or_init(|| extract(self.text, self.may_repair)).as_ref()
    }

    /// Where the JSON is, if that alone is returned.
    pub(crate) fn returned_span(&self) -> Option<Range<usize>> {
        self.returns_json.then(|| Some(self.json().ok()?.span.clone())).flatten()
    }

    /// What the run would return.
    pub(super) fn returned(&self) -> &str {
        let written = || self.returned_span().map_or(self.text.trim(), |span| &self.text[span]);
        self.repaired().map_or_else(written, |repaired| &repaired.json)
    }

    /// What the run would return, as its reader gets it: in JSON, `M\u00fcller` is Müller.
    pub(super) fn returned_as_read(&self) -> &str {
        self.json_as_read().map_or(self.text.trim(), |view| &view.text)
    }

    pub(super) fn returns(&self, needle: &Needle) -> bool {
        match self.json_as_read() {
            Some(json) => json.has(needle) || needle.escaped.as_ref().is_some_and(|escaped| json.has(escaped)),
            None => self.written.has(needle),
        }
    }

    /// Looks in all of the draft, however it is spelt there. The inner `None` means that the place is not known.
    pub(super) fn find_anywhere(&self, needle: &Needle) -> Option<Option<Range<usize>>> {
        let spellings = || [needle].into_iter().chain(needle.escaped.as_deref());
        if let Some(span) = spellings().find_map(|needle| self.written.find(needle)) {
            return Some(Some(span));
        }
        let plain = self.plain.get_or_init(|| View::new(plain(self.text)));
        (matches!(plain.text, Cow::Owned(_)) && spellings().any(|needle| plain.has(needle))).then_some(None)
    }

    fn json_as_read(&self) -> Option<&View<'a>> {
        let read = |span: Range<usize>| match self.repaired() {
            Some(repaired) => plain(&repaired.json).into_owned().into(),
            None => plain(&self.text[span]),
        };
        self.returned_span().map(|span| self.plain_json.get_or_init(|| View::new(read(span))))
    }
}

/// A text to search for.
#[derive(Debug)]
pub(super) struct Needle {
    pub text: String,
    /// Set when case is ignored.
    folded: Option<String>,
    /// As it stands in a JSON string, if that differs.
    escaped: Option<Box<Self>>,
}

impl Needle {
    pub(super) fn new(text: &str, is_case_sensitive: bool) -> Self {
        let new =
            |text: &str| Self { text: text.into(), folded: (!is_case_sensitive).then(|| fold(text)), escaped: None };
        let quoted = Value::from(text).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        Self { escaped: (escaped != text).then(|| new(escaped).into()), ..new(text) }
    }
}

struct View<'a> {
    text: Cow<'a, str>,
    folded: OnceCell<String>,
}

impl<'a> View<'a> {
    fn new(text: Cow<'a, str>) -> Self {
        Self { text, folded: OnceCell::new() }
    }

    fn has(&self, needle: &Needle) -> bool {
        needle.folded.as_ref().map_or_else(|| self.text.contains(&needle.text), |folded| self.folded().contains(folded))
    }

    fn find(&self, needle: &Needle) -> Option<Range<usize>> {
        let Some(folded) = &needle.folded else {
            return self.text.find(&needle.text).map(|start| start..start + needle.text.len());
        };
        let start = self.folded().find(folded)?;
        Some(self.unfolded(start)..self.unfolded(start + folded.len()))
    }

    fn folded(&self) -> &str {
        self.folded.get_or_init(|| fold(&self.text))
    }

    /// Folding changes the length of some letters.
    fn unfolded(&self, offset: usize) -> usize {
        if self.text.is_ascii() {
            return offset;
        }
        let mut folded = 0;
        let found = self.text.char_indices().find(|(_, c)| {
            let reached = folded >= offset;
            folded += if c.is_ascii() { 1 } else { fold_char(*c).map(char::len_utf8).sum() };
            reached
        });
        found.map_or(self.text.len(), |(at, _)| at)
    }
}
