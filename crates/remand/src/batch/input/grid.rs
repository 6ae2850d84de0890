//! What CSV and XLSX share: a header somewhere near the top, and rows that should fit under it.

use std::io;

use super::record::{Field, Record, Records};
use super::{MAX_COLUMNS, Request, header, too_many_columns};
use crate::batch::table::{Cell, Layout, TableWriter};

/// Copies the rows under the header.
pub(super) fn read(
    mut records: impl Records,
    unit: &'static str,
    request: &Request<'_>,
    to: &mut TableWriter,
) -> io::Result<Layout> {
    let mut top = header::top(&mut records, request).collect::<io::Result<Vec<_>>>()?;
    let mut layout = Layout { unit, ..Layout::default() };
    let at = header::find(&top, unit, request, &mut layout.notes)?;
    let below = top.split_off(at.map_or(0, |at| at + 1));
    let header = top.pop().unwrap_or_else(|| {
        let width = below.first().map_or(0, |first| first.cells.len());
        Record { cells: vec![Field::default(); width], ..Record::default() }
    });
    let width = header.cells.len();
    if width > MAX_COLUMNS {
        return Err(too_many_columns());
    }

    let is_sheet = unit == "row";
    // Empty columns at the end are left out. One that has values but no name is given a name.
    let mut used = header.length();
    let mut rows = below.into_iter().map(Ok).chain(records);
    while !to.is_full()
        && let Some(row) = rows.next().transpose()?
    {
        let length = row.length();
        let surplus = (length > width && !is_sheet).then(|| {
            format!("it has {length} cells, and the table has {width}; put a cell that holds the separator in quotes")
        });
        if surplus.is_none() {
            used = used.max(length);
        }
        let count = if is_sheet { used } else { row.cells.len().min(width) };
        // A name that is merged downwards is no value.
        let value = |at: usize| row.cells.get(at).filter(|cell| cell.merged.is_none_or(|it| it.line > header.line));
        let cells = (0..count).map(|at| value(at).map_or(Cell::Text(""), Field::as_cell));
        to.push(row.line, row.problem.or(surplus.as_deref()), cells);
    }
    let name = |column: usize| match header.cells.get(column).and_then(Field::label) {
        Some(name) => name.split_whitespace().collect::<Vec<_>>().join(" "),
        None if at.is_none() && used == 1 => request.bare_column().to_owned(),
        None => format!("column {}", column + 1),
    };
    layout.columns = (0..used).map(name).collect();
    layout.guessed_header = (request.header.is_none() && header.names(request) == 0).then_some(header.line);
    Ok(layout)
}
