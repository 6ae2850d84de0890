//! Merged cells. A workbook stores the value in the first cell of a range, and shows it across all of them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use calamine::Dimensions;

use crate::batch::input::lines::TOO_LONG;
use crate::batch::input::record::{Field, Merged, Record};
use crate::batch::input::{MAX_COLUMNS, MAX_ROW_BYTES};

pub(super) struct Merges {
    /// The ranges that have not begun, the next one last.
    ahead: Vec<Dimensions>,
    /// Those that have, by their first column, each with its value.
    open: BTreeMap<usize, (Dimensions, Field)>,
}

impl Merges {
    pub(super) fn new(mut ranges: Vec<Dimensions>) -> Self {
        ranges.sort_unstable_by_key(|range| Reverse(range.start));
        Self { ahead: ranges, open: BTreeMap::new() }
    }

    /// Gives each merged cell of `row` its range's value. Rows must come in order.
    pub(super) fn fill(&mut self, row: &mut Record) {
        let line_of = |(row, _): (u32, u32)| row as usize + 1;
        while let Some(range) = self.ahead.pop_if(|range| line_of(range.start) <= row.line) {
            let column = range.start.1 as usize;
            let value = row.cells.get(column).filter(|cell| line_of(range.start) == row.line && cell.is_filled());
            self.open.extend(value.map(|value| (column, (range, value.clone()))));
        }
        self.open.retain(|_, (range, _)| line_of(range.end) >= row.line);

        // Ranges overlap only in a damaged file. Even then no cell is filled twice.
        let (mut filled, mut bytes) = (0, 0);
        for (&first, (range, value)) in &self.open {
            let (line, end) = (line_of(range.start), (range.end.1 as usize + 1).min(MAX_COLUMNS));
            row.cells.resize(row.cells.len().max(end), Field::default());
            for column in (first.max(filled)..end).filter(|column| (line, first) != (row.line, *column)) {
                bytes += value.text.len();
                if bytes > MAX_ROW_BYTES {
                    row.problem = Some(TOO_LONG);
                    return;
                }
                let merged = Some(Merged { line, is_first_column: column == first });
                row.cells[column] = Field { merged, ..value.clone() };
            }
            filled = filled.max(end);
        }
    }
}
