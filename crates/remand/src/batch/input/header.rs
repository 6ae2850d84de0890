//! Which row of a table is its header. A wrong guess loses rows, so a doubtful one stops the batch.

use std::io;

use super::Request;
use super::record::{Record, Records};
use crate::batch::template::is_surely_a_column;

/// The header is among this many rows that are not empty.
const TOP_ROWS: usize = 30;
/// More words than this make a sentence, not a name.
const MAX_NAME_WORDS: usize = 3;

/// The rows among which the header is.
pub(super) fn top(records: impl Records, request: &Request<'_>) -> impl Records {
    let first = request.header.unwrap_or(0);
    records.skip_while(move |record| record.as_ref().is_ok_and(|record| record.line < first)).take(TOP_ROWS)
}

/// The first row that names the most of the wanted columns, and that is not a title of one cell.
pub(super) fn likeliest(top: &[Record], request: &Request<'_>) -> usize {
    let rank = |&at: &usize| {
        let names = top[at].names(request);
        // In a file of one column, a line of prose may hold both commas and the column's name.
        let is_prose = at > 0 && names > 0 && top.get(at + 1).is_none_or(|next| next.cells.len() == 1);
        (names, top[at].labels().count() > 1 && !is_prose)
    };
    (0..top.len()).rev().max_by_key(rank).filter(|_| request.header.is_none()).unwrap_or(0)
}

/// The header's place in `top`, if the table has one. A choice that could be wrong adds to `notes`.
pub(super) fn find(
    top: &[Record],
    unit: &str,
    request: &Request<'_>,
    notes: &mut Vec<String>,
) -> io::Result<Option<usize>> {
    let at = likeliest(top, request);
    let Some(header) = top.get(at).filter(|_| request.header != Some(0)) else { return Ok(None) };
    let (line, excerpt) = (header.line, header.excerpt());
    let refuse = |problem: String| Err(io::Error::other(problem));
    if let Some(problem) = header.problem {
        return refuse(format!("{unit} {line}, the header: {problem}"));
    }
    match request.header {
        Some(given) if given == line => return Ok(Some(at)),
        Some(given) => return refuse(format!("{unit} {given} is empty, so it cannot be the header")),
        None => {}
    }
    if let Some(rival) = rival(top, at) {
        return refuse(format!(
            "{unit} {line}, {excerpt}, names a column in use, but {unit} {}, {}, looks like the header. Check the \
             columns' names, or if {unit} {line} is the header, say so with --header {line}",
            rival.line,
            rival.excerpt(),
        ));
    }
    // Where the batch uses a column, either the header names it or the batch stops at an unknown column.
    let is_guess = header.names(request) == 0 && !request.columns.iter().any(|name| is_surely_a_column(name));
    if is_guess && 2 * header.labels().filter(|label| is_name(label)).count() <= header.labels().count() {
        return refuse(format!(
            "{unit} {line}, {excerpt}, does not look like a header. If the file has none, say so with --header 0; \
             if this is it, with --header {line}"
        ));
    }
    if at > 0 {
        notes.push(format!("The header is {unit} {line}; what is above it is left out."));
    } else if is_guess {
        notes.push(format!("The header is {unit} {line}, {excerpt}. If that is a row to run, add --header 0."));
    }
    Ok(Some(at))
}

/// A row above `at` that is too full for a title. If that is the header, the row at `at` is data that happens to
/// hold a column's name.
fn rival(top: &[Record], at: usize) -> Option<&Record> {
    let header = &top[at];
    let has_number = header.labels().any(is_number);
    let follows_gap = |at: usize| at > 0 && top.get(at).is_some_and(|row| row.line > top[at - 1].line + 1);
    // A block of facts such as "Exported by, Ann" is set apart from the table by an empty row.
    if follows_gap(at) && !follows_gap(at + 1) && !has_number {
        return None;
    }
    // A column of row numbers often has no name.
    let width = header.labels().count() - usize::from(has_number);
    top[..at].iter().find(|row| row.labels().count() >= width)
}

fn is_number(label: &str) -> bool {
    label.contains(|c: char| c.is_ascii_digit()) && !label.contains(char::is_alphabetic)
}

fn is_name(label: &str) -> bool {
    !is_number(label)
        && !label.ends_with(['.', '?', '!', '。', '？', '！'])
        && label.split_whitespace().nth(MAX_NAME_WORDS).is_none()
}
