//! The batch's own copy of its input. The file is read once, so it may be a pipe, and saving over it
//! while the batch runs changes nothing.

use std::collections::HashMap;
use std::io::{self, Seek};
use std::path::Path;

use csv::StringRecord;
use tempfile::SpooledTempFile;

/// A copy larger than this goes to a nameless file.
const MEMORY_BYTES: usize = 4 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// One value of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cell<'a> {
    Absent,
    Text(&'a str),
    /// Any JSON but a string, on one line and otherwise as it was written.
    Json(&'a str),
    /// A formula whose value the workbook does not hold.
    Uncalculated,
}

impl<'a> Cell<'a> {
    /// As a prompt or a spreadsheet shows it.
    pub(super) fn text(self) -> &'a str {
        match self {
            Self::Absent | Self::Uncalculated | Self::Json("null") => "",
            Self::Text(text) | Self::Json(text) => text,
        }
    }
}

/// Its line, what is wrong with it, and then its cells, each after a letter for its kind.
#[derive(Default)]
pub(super) struct Row(StringRecord);

impl Row {
    /// Where it stands in the input, from 1.
    pub(super) fn line(&self) -> &str {
        self.0.get(0).unwrap_or_default()
    }

    pub(super) fn problem(&self) -> Option<&str> {
        self.0.get(1).filter(|problem| !problem.is_empty())
    }

    pub(super) fn width(&self) -> usize {
        self.0.len().saturating_sub(2)
    }

    pub(super) fn cell(&self, column: usize) -> Cell<'_> {
        match self.0.get(column + 2).and_then(|field| field.split_at_checked(1)) {
            Some(("t", text)) => Cell::Text(text),
            Some(("u", _)) => Cell::Uncalculated,
            Some((_, json)) => Cell::Json(json),
            None => Cell::Absent,
        }
    }
}

pub(super) struct TableWriter {
    copy: csv::Writer<SpooledTempFile>,
    field: String,
    limit: usize,
    pub rows: usize,
    /// Why the copy could not be written, which is no fault of the input.
    pub failure: Option<io::Error>,
}

impl TableWriter {
    /// Without a `folder`, the copy stays in memory.
    pub(super) fn new(folder: Option<&Path>, limit: usize) -> Self {
        let file = folder
            .map_or_else(|| SpooledTempFile::new(usize::MAX), |folder| SpooledTempFile::new_in(MEMORY_BYTES, folder));
        let copy = csv::WriterBuilder::new().flexible(true).buffer_capacity(BUFFER_BYTES).from_writer(file);
        Self { copy, field: String::new(), limit, rows: 0, failure: None }
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows >= self.limit || self.failure.is_some()
    }

    pub(super) fn push<'a>(&mut self, line: usize, problem: Option<&str>, cells: impl IntoIterator<Item = Cell<'a>>) {
        if self.is_full() {
            return;
        }
        self.rows += 1;
        let write = || {
            self.copy.write_field(line.to_string())?;
            self.copy.write_field(problem.unwrap_or_default())?;
            for cell in cells {
                self.field.clear();
                self.field.extend(match cell {
                    Cell::Absent => ["", ""],
                    Cell::Text(text) => ["t", text],
                    Cell::Json(json) => ["j", json],
                    Cell::Uncalculated => ["u", ""],
                });
                self.copy.write_field(&self.field)?;
            }
            self.copy.write_record(None::<&[u8]>)
        };
        self.failure = write().err().map(io::Error::from);
    }

    pub(super) fn finish(self, layout: Layout) -> io::Result<Table> {
        self.failure.map_or(Ok(()), Err)?;
        let copy = self.copy.into_inner().map_err(csv::IntoInnerError::into_error)?;
        Ok(Table { layout, rows: self.rows, copy })
    }
}

/// What a reader found out about its input.
#[derive(Debug, Default)]
pub(super) struct Layout {
    /// As in the header, where two may be alike.
    pub columns: Vec<String>,
    /// What [`Row::line`] counts.
    pub unit: &'static str,
    /// Whether each row names its own columns, so that two spellings of one never meet.
    pub is_keyed: bool,
    /// Whether it came from Excel, which needs a byte order mark to read UTF-8.
    pub is_from_excel: bool,
    /// The line that was taken for the header though it names no column in use.
    pub guessed_header: Option<usize>,
    pub notes: Vec<String>,
}

pub(super) struct Table {
    pub layout: Layout,
    pub rows: usize,
    copy: SpooledTempFile,
}

pub(super) struct Rows<'a> {
    reader: csv::Reader<&'a mut SpooledTempFile>,
    row: Row,
}

impl Table {
    pub(super) fn read(&mut self) -> io::Result<Rows<'_>> {
        self.copy.rewind()?;
        let mut builder = csv::ReaderBuilder::new();
        builder.flexible(true).has_headers(false).buffer_capacity(BUFFER_BYTES);
        Ok(Rows { reader: builder.from_reader(&mut self.copy), row: Row::default() })
    }
}

impl Rows<'_> {
    pub(super) fn next(&mut self) -> io::Result<Option<&Row>> {
        Ok(self.reader.read_record(&mut self.row.0)?.then_some(&self.row))
    }
}

/// A column's name without its case, spaces and punctuation between words.
pub(super) fn folded(name: &str) -> String {
    let is_kept = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-' | '\u{feff}' | '\u{200b}');
    name.chars().filter(is_kept).flat_map(char::to_lowercase).collect()
}

/// The names, with a number after each that is taken already.
pub(super) fn distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    // Each name that is taken, with the last number that was tried after it.
    let mut taken = HashMap::new();
    let free = |name: &str| {
        let mut numbered = name.to_owned();
        while taken.contains_key(&numbered) {
            let number = taken.entry(name.to_owned()).or_insert(1);
            *number += 1;
            numbered = format!("{name}_{number}");
        }
        taken.insert(numbered.clone(), 1);
        numbered
    };
    names.into_iter().map(free).collect()
}
