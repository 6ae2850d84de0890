//! CSV and TSV.
//!
//! The `csv` crate takes a quote that is never closed for a cell that runs on, and so swallows the rows
//! after it without a word. Here that line alone is malformed.

use std::cmp::Reverse;
use std::io::{self, BufRead};

use super::grid::{self, HEADER_ROWS, Record};
use super::lines::{Line, Lines};
use super::{MAX_ROW_BYTES, Request};
use crate::batch::table::{Layout, TableWriter};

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
            let mut lines = Lines::new(head);
            let records = std::iter::from_fn(|| record(&mut lines, separator).ok().flatten());
            let top: Vec<_> = records.take(HEADER_ROWS).collect();
            let at = grid::find_header(&top, request).unwrap_or(0);
            let header = top.get(at);
            let is_header_first = at == 0 || (separator == '\t' && top[..at].iter().all(|row| row.filled() == 1));
            let (names, width) = header.map_or((0, 0), |row| (row.names(request), row.cells.len()));
            // With no names to go by, a separator that only some rows have is likely to be text.
            let is_first_split = top.first().is_some_and(|row| row.cells.len() > 1);
            let is_regular = top.len() > at + 1
                && top[at..].iter().all(|row| row.cells.len() == width)
                && (top.len() > at + 2 || separator == '\t');
            let width = if names > 0 || is_first_split || is_regular { width } else { 1 };
            Self { separator, at, names, width, is_header_first }
        };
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
        mut lines: Lines<impl BufRead>,
        request: &Request<'_>,
        to: &mut TableWriter,
    ) -> io::Result<Layout> {
        grid::read(|| record(&mut lines, self.separator), "line", request, to)
    }
}

/// The next record that is not empty.
fn record(lines: &mut Lines<impl BufRead>, separator: char) -> io::Result<Option<Record>> {
    while let Some(first) = lines.next_filled()? {
        // Excel's own note of the separator.
        if first.number == 1 && first.text.trim_matches('"').len() == 5 && first.text.contains("sep=") {
            continue;
        }
        let mut more = Vec::new();
        let cells = split(&first.text, separator, lines, &mut more)?;
        let mut record = Record { line: first.number, ..Record::default() };
        if let Some(cells) = cells {
            record.cells = cells;
            record.problem = first.problem.or(more.iter().find_map(|line| line.problem));
        } else {
            record.cells = first.text.split(separator).map(str::to_owned).collect();
            record.problem = Some("a quote is opened and never closed; close it, or double it");
            lines.put_back(more);
        }
        if record.problem.is_some() || record.filled() > 0 {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

/// The cells of the record that begins with `line`. Any other lines that it reads are left in `more`.
fn split(
    line: &str,
    separator: char,
    lines: &mut Lines<impl BufRead>,
    more: &mut Vec<Line>,
) -> io::Result<Option<Vec<String>>> {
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
        cells.push(quoted.unwrap_or_else(|| bare.trim().to_owned()));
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
