//! CSV and TSV.
//!
//! The `csv` crate takes a quote that is never closed for a cell that runs on, and so swallows the rows
//! after it without a word. Here that line alone is malformed.
//!
//! A stray quote may also be closed by another, as in `27"` some rows later. By the rules of CSV that is one long cell.
//! TSV has no such rules, and many programs write it without quoting, so there the batch stops and asks.

use std::cmp::Reverse;
use std::io::{self, BufRead};

use super::lines::{Line, Lines};
use super::record::{Field, Record};
use super::{MAX_ROW_BYTES, Request, grid, header};
use crate::batch::table::{Layout, TableWriter, folded};

const SEPARATORS: [char; 4] = [',', '\t', ';', '|'];
/// No line holds it. In a file of one column, a comma is text.
const NO_SEPARATOR: char = '\n';

/// What the top of a file says of its form.
pub(super) struct Sample {
    separator: char,
    /// The header's place, how many of the wanted columns it names, and how many cells it has.
    at: usize,
    names: usize,
    width: usize,
    /// Whether the header is the first row or, in a file with tabs, under nothing but titles.
    is_header_first: bool,
}

impl Sample {
    pub(super) fn of(head: &[u8], request: &Request<'_>) -> Self {
        let with = |separator| {
            let reader = Reader::new(Lines::new(head), separator, request);
            let top: Vec<_> = header::top(reader, request).map_while(Result::ok).collect();
            let at = header::likeliest(&top, request);
            let header = top.get(at);
            let is_header_first =
                at == 0 || (separator == '\t' && top[..at].iter().all(|row| row.labels().count() == 1));
            let (names, width) = header.map_or((0, 0), |row| (row.names(request), row.cells.len()));
            // With no names to go by, a separator that only some rows have is likely to be text.
            let is_first_split = top.first().is_some_and(|row| row.cells.len() > 1)
                && (request.header != Some(0) || !request.columns.is_empty());
            let is_regular = top.len() > at + 1
                && top[at..].iter().all(|row| row.cells.len() == width)
                && (top.len() > at + 2 || separator == '\t');
            let width = if names > 0 || is_first_split || is_regular { width } else { 1 };
            Self { separator, at, names, width, is_header_first }
        };
        if request.header == Some(0) && request.columns.iter().any(|name| folded(name) == request.bare_column()) {
            return with(NO_SEPARATOR);
        }
        let best =
            SEPARATORS.into_iter().rev().map(with).max_by_key(|it| (it.names, it.width > 1, Reverse(it.at), it.width));
        best.filter(|best| best.width > 1).unwrap_or_else(|| with(NO_SEPARATOR))
    }

    /// A line of prose may hold a comma and the word "text", so that is not enough.
    pub(super) fn is_surely_a_table(&self) -> bool {
        self.width > 1 && self.names > 0 && self.is_header_first
    }

    pub(super) fn read(
        self,
        lines: Lines<impl BufRead>,
        request: &Request<'_>,
        to: &mut TableWriter,
    ) -> io::Result<Layout> {
        let width = request.quoting.is_none().then_some(self.width);
        let mut reader = Reader { width, ..Reader::new(lines, self.separator, request) };
        let mut layout = grid::read(&mut reader, "line", request, to)?;
        layout.notes.extend(reader.note);
        Ok(layout)
    }
}

struct Reader<R> {
    lines: Lines<R>,
    separator: char,
    is_quoting: bool,
    /// How many cells a row has, if quotes that may be stray are to be looked for.
    width: Option<usize>,
    note: Option<String>,
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = io::Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        self.record().transpose()
    }
}

impl<R: BufRead> Reader<R> {
    fn new(lines: Lines<R>, separator: char, request: &Request<'_>) -> Self {
        Self { lines, separator, is_quoting: request.quoting != Some(false), width: None, note: None }
    }

    /// The next record that is not empty.
    fn record(&mut self) -> io::Result<Option<Record>> {
        let separator = self.separator;
        while let Some(first) = self.lines.next_filled()? {
            // Excel's own note of the separator.
            if first.number == 1 && first.text.trim_matches('"').len() == 5 && first.text.contains("sep=") {
                continue;
            }
            let unquoted = || first.text.split(separator).map(|cell| cell.trim().to_owned().into()).collect();
            let mut record = Record { line: first.number, problem: first.problem, cells: Vec::new() };
            let mut more = Vec::new();
            if !self.is_quoting {
                record.cells = unquoted();
            } else if let Some(cells) = split(&first.text, separator, &mut self.lines, &mut more)? {
                self.check_quotes(&cells, &first, &more)?;
                record.cells = cells;
                record.problem = first.problem.or(more.iter().find_map(|line| line.problem));
            } else {
                record.cells = unquoted();
                record.problem =
                    Some("a quote is opened and never closed; close it, or if quotes are text, add --quoting false");
                self.lines.put_back(more);
            }
            if record.problem.is_some() || record.length() > 0 {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// Looks for a quoted cell whose lines would fit the table just as well if its quotes were text.
    fn check_quotes(&mut self, cells: &[Field], first: &Line, more: &[Line]) -> io::Result<()> {
        let Some(width) = self.width else { return Ok(()) };
        let lines = std::iter::once(first).chain(more).filter(|line| !line.text.trim().is_empty());
        let mut widths = lines.map(|line| line.text.split(self.separator).count());
        let describe = |cell: &Field| {
            let (start, end) = (cell.text.split(['\t', '\n']).next().unwrap_or_default(), more.last().unwrap_or(first));
            format!("line {}: the quote in `\"{start:.40}` is closed on line {}", first.number, end.number)
        };
        if self.separator == '\t' {
            let joins = |cell: &&Field| cell.text.contains('\t') || (cells.len() > width && cell.text.contains('\n'));
            if let Some(cell) = cells.iter().find(joins)
                && widths.all(|cells| cells <= width)
            {
                return Err(io::Error::other(format!(
                    "{}, which would join several cells into one. If quotes in this file are text, add --quoting \
                     false; if they enclose cells, --quoting true",
                    describe(cell)
                )));
            }
        } else if self.note.is_none() && !more.is_empty() && widths.all(|cells| cells == width) {
            self.note = cells.iter().find(|cell| cell.text.contains('\n')).map(|cell| {
                format!("{}, so those lines are one row. If each is a row, add --quoting false.", describe(cell))
            });
        }
        Ok(())
    }
}

/// The cells of the record that begins with `line`. Any other lines that it reads are left in `more`.
fn split(
    line: &str,
    separator: char,
    lines: &mut Lines<impl BufRead>,
    more: &mut Vec<Line>,
) -> io::Result<Option<Vec<Field>>> {
    let (mut cells, mut at, mut bytes) = (Vec::new(), 0, line.len());
    let ends_cell = |rest: &str| {
        let rest = rest.trim_start_matches(' ');
        rest.is_empty() || rest.starts_with(separator)
    };
    loop {
        let mut rest = &more.last().map_or(line, |line| &line.text)[at..];
        let mut quoted = None;
        if let Some(inside) = rest.trim_start_matches(' ').strip_prefix('"') {
            let mut cell = String::new();
            match unquote(inside, &mut cell) {
                Some(after) if ends_cell(after) => (rest, quoted) = (after, Some(cell)),
                // As in `"Hello" she said`, where the quotes are text.
                Some(_) => {}
                // The lines ahead were put back for closing no record. Each would read them all again.
                None if lines.is_rereading() => return Ok(None),
                None => loop {
                    let Some(next) = lines.next()? else { return Ok(None) };
                    bytes += next.text.len() + size_of::<Line>();
                    cell.push('\n');
                    let left = unquote(&next.text, &mut cell).map(|after| (after.len(), ends_cell(after)));
                    more.push(next);
                    match (left, more.last()) {
                        (Some((left, true)), Some(last)) => {
                            (rest, quoted) = (&last.text[last.text.len() - left..], Some(cell));
                            break;
                        }
                        (None, _) if bytes <= MAX_ROW_BYTES => {}
                        _ => return Ok(None),
                    }
                },
            }
        }
        let (bare, after) = rest.split_once(separator).map_or((rest, None), |(a, b)| (a, Some(b)));
        cells.push(quoted.unwrap_or_else(|| bare.trim().to_owned()).into());
        let Some(after) = after else { return Ok(Some(cells)) };
        at = more.last().map_or(line, |line| &line.text).len() - after.len();
    }
}

/// Adds `text` to `cell` up to the closing quote, and returns what follows that, if it came.
fn unquote<'a>(mut text: &'a str, cell: &mut String) -> Option<&'a str> {
    while let Some((before, after)) = text.split_once('"') {
        *cell += before;
        let Some(after) = after.strip_prefix('"') else { return Some(after) };
        cell.push('"');
        text = after;
    }
    *cell += text;
    None
}
