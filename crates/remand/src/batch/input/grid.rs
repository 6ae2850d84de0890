//! What CSV and XLSX share: a header somewhere near the top, and rows that should fit under it.

use std::io;

use super::{MAX_COLUMNS, Request, too_many_columns};
use crate::batch::table::{Cell, Layout, TableWriter, folded};

/// The header is among this many rows that are not empty.
pub(super) const HEADER_ROWS: usize = 30;

#[derive(Default)]
pub(super) struct Record {
    pub line: usize,
    pub cells: Vec<String>,
    /// Which of the cells a workbook held as plain numbers.
    pub numbers: Vec<usize>,
    pub problem: Option<&'static str>,
}

impl Record {
    pub(super) fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }

    /// How many of the columns that the batch uses it names.
    pub(super) fn names(&self, request: &Request<'_>) -> usize {
        let cells: Vec<_> = self.cells.iter().map(|cell| folded(cell)).collect();
        request.columns.iter().filter(|name| cells.contains(&folded(name))).count()
    }
}

/// The first row that names the most of the wanted columns, and that is not a title of one cell.
pub(super) fn find_header(top: &[Record], request: &Request<'_>) -> Option<usize> {
    let rank = |&at: &usize| {
        let names = top[at].names(request);
        // In a file of one column, a line of prose may hold both commas and the column's name.
        let is_prose = at > 0 && names > 0 && top.get(at + 1).is_none_or(|next| next.cells.len() == 1);
        (names, top[at].filled() > 1 && !is_prose)
    };
    (0..top.len()).rev().max_by_key(rank)
}

/// Copies the rows under the header. `next` gives those that are not empty.
pub(super) fn read(
    mut next: impl FnMut() -> io::Result<Option<Record>>,
    unit: &'static str,
    request: &Request<'_>,
    to: &mut TableWriter,
) -> io::Result<Layout> {
    let top = std::iter::from_fn(|| next().transpose()).take(HEADER_ROWS);
    let mut top = top.collect::<io::Result<Vec<_>>>()?;
    let mut layout = Layout { unit, ..Layout::default() };
    let Some(at) = find_header(&top, request) else { return Ok(layout) };
    let below = top.split_off(at + 1);
    let header = &top[at];
    if let Some(problem) = header.problem {
        return Err(io::Error::other(format!("{unit} {}, the header: {problem}", header.line)));
    }
    if at > 0 {
        layout.notes.push(format!("The header is {unit} {}; what is above it is left out.", header.line));
    }
    if header.cells.len() > MAX_COLUMNS {
        return Err(too_many_columns());
    }

    let is_filled = |cell: &String| !cell.trim().is_empty();
    let is_sheet = unit == "row";
    // Empty columns at the end are left out. One that has values but no name is given a name.
    let mut used = header.cells.iter().rposition(is_filled).map_or(0, |last| last + 1);
    let mut below = below.into_iter();
    while let Some(row) = below.next().map_or_else(&mut next, |row| Ok(Some(row)))? {
        if to.is_full() {
            break;
        }
        let length = row.cells.iter().rposition(is_filled).map_or(0, |last| last + 1);
        let is_too_long = length > header.cells.len() && !is_sheet;
        let surplus = is_too_long.then(|| {
            let expected = header.cells.len();
            format!(
                "it has {length} cells, and the header has {expected}; put a cell that holds the separator in quotes"
            )
        });
        if !is_too_long {
            used = used.max(length);
        }
        let count = if is_sheet { used } else { row.cells.len().min(header.cells.len()) };
        let cells = (0..count).map(|at| match row.cells.get(at) {
            Some(number) if row.numbers.binary_search(&at).is_ok() => Cell::Json(number),
            text => Cell::Text(text.map_or("", String::as_str)),
        });
        to.push(row.line, row.problem.or(surplus.as_deref()), cells);
    }
    let name = |at: usize| match header.cells.get(at).filter(|name| is_filled(name)) {
        Some(name) => name.split_whitespace().collect::<Vec<_>>().join(" "),
        None => format!("column {}", at + 1),
    };
    layout.columns = (0..used).map(name).collect();
    Ok(layout)
}
