//! Reads rows from files as people save them.

mod delimited;
mod grid;
mod header;
mod json;
mod lines;
mod record;
mod xlsx;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use delimited::Sample;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use lines::Lines;
use serde_json::Value;

use super::Options;
use super::table::{Cell, Layout, TableWriter, folded};
use crate::Error;
use crate::support::text;

/// The largest row. No model's context holds more.
const MAX_ROW_BYTES: usize = 16 << 20;
/// As many as a sheet can have.
const MAX_COLUMNS: usize = 16_384;
/// How much of a file is looked at to tell its form.
const SAMPLE_BYTES: u64 = 256 << 10;

/// The rows of a batch: a path, or a list of values.
#[derive(Clone, Debug)]
pub struct Input(Source);

#[derive(Clone, Debug)]
enum Source {
    File(PathBuf),
    Stdin,
    Rows(Vec<Value>),
}

impl Input {
    /// A CSV, TSV, JSON Lines, JSON or XLSX file, or one of plain lines.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Source::File(path.into()))
    }

    /// Standard input, in any of the forms that are text.
    pub fn stdin() -> Self {
        Self(Source::Stdin)
    }

    /// Objects, whose keys are the columns, or other values, which make the one column `text`.
    pub fn rows(rows: impl IntoIterator<Item: Into<Value>>) -> Self {
        Self(Source::Rows(rows.into_iter().map(Into::into).collect()))
    }

    pub(super) fn path(&self) -> Option<&Path> {
        if let Source::File(path) = &self.0 { Some(path) } else { None }
    }

    pub(super) fn read(self, request: &Request<'_>, to: &mut TableWriter) -> Result<Layout, Error> {
        match self.0 {
            Source::File(path) => read_file(&path, request, to).map_err(|error| {
                Error::file(&path)(match error.kind() {
                    kind @ io::ErrorKind::NotFound => io::Error::new(kind, "there is no such file; check the path"),
                    _ => error,
                })
            }),
            Source::Stdin => read_text(io::stdin(), "", request, to)
                .map_err(|error| Error::Input(format!("standard input: {error}"))),
            Source::Rows(rows) => json::read_values(rows, request, to).map_err(|error| Error::Input(error.to_string())),
        }
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Input {
    fn from(path: &P) -> Self {
        Self::file(path.as_ref())
    }
}

impl From<PathBuf> for Input {
    fn from(path: PathBuf) -> Self {
        Self::file(path)
    }
}

/// What the batch looks for in its input.
#[derive(Default)]
pub(super) struct Request<'a> {
    /// The columns that it uses. They show which row is the header.
    pub columns: &'a [String],
    pub sheet: Option<&'a str>,
    /// The header's line, or 0 if there is none.
    pub header: Option<usize>,
    /// `None` is UTF-8.
    pub encoding: Option<&'static Encoding>,
    pub quoting: Option<bool>,
}

impl<'a> Request<'a> {
    pub(super) fn new(columns: &'a [String], options: &'a Options) -> Result<Self, Error> {
        let encoding = options.encoding.as_ref().map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                Error::Input(format!("unknown encoding `{label}`; give one such as `windows-1252` or `shift_jis`"))
            })
        });
        let encoding = encoding.transpose()?.filter(|encoding| *encoding != UTF_8);
        Ok(Self {
            columns,
            sheet: options.sheet.as_deref(),
            header: options.header,
            encoding,
            quoting: options.quoting,
        })
    }

    /// The name of the only column, where the input gives it none.
    fn bare_column(&self) -> &'static str {
        if self.columns.iter().any(|name| folded(name) == "line") { "line" } else { "text" }
    }
}

/// Whether an output that a batch wrote has more than `rows` rows.
pub(super) fn has_more_rows(output: &Path, rows: usize) -> bool {
    let request = Request { columns: &["calls".into()], header: Some(1), quoting: Some(true), ..Request::default() };
    let mut copy = TableWriter::new(output.parent(), rows.saturating_add(1));
    read_file(output, &request, &mut copy).is_ok() && copy.rows > rows
}

fn read_file(path: &Path, request: &Request<'_>, to: &mut TableWriter) -> io::Result<Layout> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut file = BufReader::new(File::open(path)?);
    let head = file.fill_buf()?;
    let is_zip = head.starts_with(b"PK\x03\x04");
    let is_marked = matches!(head, [0xef, 0xbb, ..] | [0xff, 0xfe, ..]);
    let layout = if is_zip { xlsx::read(file, request, to)? } else { read_text(file, &extension, request, to)? };
    Ok(Layout { is_from_excel: is_zip || is_marked || request.encoding.is_some(), ..layout })
}

fn read_text(source: impl Read, extension: &str, request: &Request<'_>, to: &mut TableWriter) -> io::Result<Layout> {
    if request.sheet.is_some() {
        return Err(io::Error::other("only an .xlsx workbook has sheets; leave `sheet` out"));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(request.encoding).bom_override(true).strip_bom(true).utf8_passthru(request.encoding.is_none());
    let (mut source, mut head) = (decoder.build(source), Vec::new());
    source.by_ref().take(SAMPLE_BYTES).read_to_end(&mut head)?;
    text::binary::refuse(&head)?;
    // A download that ended at a login page has the name of the table that was wanted.
    if extension != "txt" && text::binary::is_page(&head) {
        return Err(io::Error::other("it is a web page; save its table as CSV, or name it .txt to take its lines"));
    }
    let start = head.trim_ascii_start();
    let looks_like_json = match start.split_first() {
        Some((b'{', rest)) => rest.trim_ascii_start().starts_with(b"\""),
        Some((b'[', rest)) => matches!(rest.trim_ascii_start().first(), Some(b'{' | b'"')),
        _ => false,
    };
    let is_json = looks_like_json || matches!(extension, "json" | "jsonl" | "ndjson");
    let is_table = matches!(extension, "csv" | "tsv" | "tab") || request.header.is_some_and(|line| line > 0);
    // Excel saves a table as .txt too. Its header tells it from a list of lines.
    let sample = (!is_json).then(|| Sample::of(&head, request)).filter(|sample| is_table || sample.is_surely_a_table());
    let is_document = is_json && json::is_document(start, extension == "json");

    let source = BufReader::new(Cursor::new(head).chain(source));
    match sample {
        Some(sample) => sample.read(Lines::new(source), request, to),
        None if is_document => json::read_document(source, request, to),
        None if is_json => json::read_lines(Lines::new(source), request, to),
        None => {
            let mut lines = Lines::new(source);
            while !to.is_full()
                && let Some(line) = lines.next_filled()?
            {
                to.push(line.number, line.problem, [Cell::Text(line.text.trim())]);
            }
            let columns = vec![request.bare_column().to_owned()];
            Ok(Layout { columns, unit: "line", ..Layout::default() })
        }
    }
}

/// The output repeats the input, so one wrong letter in any column would be copied out spoilt.
fn wrong_encoding(problem: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "{problem}. Save the file as UTF-8 (in Excel, as \"CSV UTF-8\"), or name its encoding: Excel's plain CSV \
         is --encoding windows-1252 in Western Europe and the Americas"
    ))
}

fn too_many_columns() -> io::Error {
    io::Error::other(format!("it has more than {MAX_COLUMNS} columns; keep those that you need"))
}
