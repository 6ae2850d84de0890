//! JSON Lines, and JSON arrays. Values are kept as they were written, so a long number loses no digit.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use remand_core::json::replace_lone_surrogates;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::lines::{Lines, TOO_LONG};
use super::{MAX_COLUMNS, MAX_ROW_BYTES, Request, too_many_columns, wrong_encoding};
use crate::batch::table::{Cell, Layout, TableWriter};
use crate::support::text::json::{finite, standard};

/// Whether text that starts so is one array or indented objects, and not a value on each line.
pub(super) fn is_document(start: &[u8], is_named_so: bool) -> bool {
    let start = &standard(start)[..];
    let first_line = start.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
    let is_whole = || serde_json::from_slice::<IgnoredAny>(first_line).is_ok();
    let first = || serde_json::Deserializer::from_slice(start).into_iter::<IgnoredAny>().next();
    if start.starts_with(b"[") {
        return start[first_line.len()..].trim_ascii().is_empty() || !is_whole();
    }
    !is_whole() && (is_named_so || matches!(first(), Some(Ok(_))))
}

pub(super) fn read_lines(
    mut lines: Lines<impl BufRead>,
    request: &Request<'_>,
    to: &mut TableWriter,
) -> io::Result<Layout> {
    let mut copier = Copier::new(request, to);
    while !copier.to.is_full()
        && let Some(line) = lines.next_filled()?
    {
        // Files that were joined keep their byte order marks.
        copier.copy(line.number, line.problem, line.text.trim_start_matches('\u{feff}').trim())?;
    }
    Ok(copier.layout("line"))
}

pub(super) fn read_document(
    mut source: impl BufRead,
    request: &Request<'_>,
    to: &mut TableWriter,
) -> io::Result<Layout> {
    let mut copier = Copier::new(request, to);
    let is_array = source.fill_buf()?.trim_ascii_start().starts_with(b"[");
    let since_item = copier.since_item.clone();
    let mut document =
        serde_json::Deserializer::from_reader(BufReader::new(Rationed { source: finite(source), since_item }));
    let read = if is_array {
        document.deserialize_seq(&mut copier).and_then(|()| document.end())
    } else {
        document.into_iter::<Box<RawValue>>().try_for_each(|value| copier.append(value?.get()))
    };
    read.map_err(|error| match error.is_io() {
        true => error.into(),
        false if error.to_string().starts_with("invalid unicode") => {
            wrong_encoding(format_args!("line {}: it is not UTF-8 text", error.line()))
        }
        false => io::Error::other(format!("it is not valid JSON: {error}; mend it there")),
    })?;
    Ok(copier.layout("item"))
}

pub(super) fn read_values(values: Vec<Value>, request: &Request<'_>, to: &mut TableWriter) -> io::Result<Layout> {
    let mut copier = Copier::new(request, to);
    values.into_iter().try_for_each(|value| copier.append(&value.to_string()))?;
    Ok(copier.layout("item"))
}

/// Ends a document at an item that is far too large, since the parser holds each one whole.
struct Rationed<R> {
    source: R,
    since_item: Rc<std::cell::Cell<usize>>,
}

impl<R: Read> Read for Rationed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.since_item.get() > 4 * MAX_ROW_BYTES {
            return Err(io::Error::other(format!("an item is far larger than {} MiB; split it", MAX_ROW_BYTES >> 20)));
        }
        self.source.read(buffer).inspect(|count| self.since_item.update(|bytes| bytes + count))
    }
}

struct Copier<'a> {
    /// Bytes of a document that were read since its last item.
    since_item: Rc<std::cell::Cell<usize>>,
    to: &'a mut TableWriter,
    bare_column: &'static str,
    columns: Vec<String>,
    places: HashMap<String, usize>,
}

impl<'a> Copier<'a> {
    fn new(request: &Request<'_>, to: &'a mut TableWriter) -> Self {
        Self {
            since_item: Rc::default(),
            to,
            bare_column: request.bare_column(),
            columns: Vec::new(),
            places: HashMap::new(),
        }
    }

    fn append(&mut self, json: &str) -> serde_json::Result<()> {
        self.since_item.set(0);
        if self.to.is_full() {
            return Ok(());
        }
        let problem = (json.len() > MAX_ROW_BYTES).then_some(TOO_LONG);
        self.copy(self.to.rows + 1, problem, json).map_err(de::Error::custom)
    }

    fn copy(&mut self, line: usize, problem: Option<&str>, json: &str) -> io::Result<()> {
        let parsed = self.fields(json).or_else(|_| self.fields(&String::from_utf8_lossy(&standard(json.as_bytes()))));
        let fields = match (problem, parsed) {
            (None, Ok(fields)) => fields,
            (problem, parsed) => {
                let fault = parsed.err().map(|error| {
                    let error = error.to_string().replace("line 1 column", "column");
                    format!("it is not valid JSON ({error}); write one object on each line")
                });
                self.to.push(line, problem.or(fault.as_deref()), []);
                return Ok(());
            }
        };
        let mut cells = Vec::new();
        for (name, is_text, value) in &fields {
            let place = self.place(name)?;
            cells.resize(cells.len().max(place + 1), Cell::Absent);
            cells[place] = if *is_text { Cell::Text(value) } else { Cell::Json(value) };
        }
        self.to.push(line, None, cells);
        Ok(())
    }

    /// Each name, whether its value is a string, and the string or the JSON.
    fn fields(&self, json: &str) -> serde_json::Result<Vec<(String, bool, String)>> {
        let members = if json.starts_with('{') {
            let mut object = serde_json::Deserializer::from_str(json);
            let members = object.deserialize_map(Members)?;
            object.end().map(|()| members)?
        } else {
            vec![(self.bare_column.to_owned(), serde_json::from_str(json)?)]
        };
        let field = |(name, value): (String, &RawValue)| match value.get() {
            string if string.starts_with('"') => Ok((name, true, serde_json::from_str(string)?)),
            json => Ok((name, false, compact(&String::from_utf8_lossy(&replace_lone_surrogates(json.as_bytes()))))),
        };
        members.into_iter().map(field).collect()
    }

    fn place(&mut self, name: &str) -> io::Result<usize> {
        if let Some(place) = self.places.get(name) {
            return Ok(*place);
        }
        if self.columns.len() == MAX_COLUMNS {
            return Err(too_many_columns());
        }
        self.places.insert(name.to_owned(), self.columns.len());
        self.columns.push(name.to_owned());
        Ok(self.columns.len() - 1)
    }

    fn layout(self, unit: &'static str) -> Layout {
        Layout { columns: self.columns, unit, is_keyed: true, ..Layout::default() }
    }
}

impl<'de> Visitor<'de> for &mut Copier<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element::<Box<RawValue>>()? {
            self.append(row.get()).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

/// An object's members in their order.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

/// Valid JSON without the space between its tokens, so that its indentation changes no prompt.
fn compact(json: &str) -> String {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let is_kept = |c: &char| {
        is_in_string ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        is_in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}
