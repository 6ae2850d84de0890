//! Lays a document out as plain text: a line for each paragraph, and tables as in Markdown, which the judge reads
//! row by row.

/// Merged cells are lined up within this many columns, so that a short tag cannot make a long text.
const ALIGNED_COLUMNS: usize = 32;

#[derive(Default)]
pub(super) struct Page {
    text: String,
    /// What comes before the next word.
    gap: Gap,
    /// How many tables are open. One within another is only text in its cell.
    tables: usize,
    /// The rows that have ended in this table, and the cells that have begun in this row.
    rows: usize,
    cells: usize,
    /// For each column, the first row that no merged cell covers.
    free_from: [usize; ALIGNED_COLUMNS],
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Superscript,
    Space,
    Line,
    Paragraph,
}

impl Page {
    /// Adds text, in which any run of white space is one space.
    pub(super) fn write(&mut self, text: &str) {
        for c in text.chars().filter(|c| *c != '\u{ad}') {
            if c.is_whitespace() {
                self.space();
                continue;
            }
            self.text += match std::mem::take(&mut self.gap) {
                _ if self.text.is_empty() => "",
                // Otherwise 10 squared, or 5 with a footnote, would be another number.
                Gap::Superscript if !c.is_alphabetic() && self.text.ends_with(|c: char| c.is_ascii_digit()) => "^",
                Gap::None | Gap::Superscript => "",
                Gap::Space => " ",
                Gap::Line => "\n",
                Gap::Paragraph => "\n\n",
            };
            self.text.push(if c == '|' && self.cells > 0 { '¦' } else { c });
        }
    }

    pub(super) fn superscript(&mut self) {
        self.widen(Gap::Superscript);
    }

    pub(super) fn space(&mut self) {
        self.widen(Gap::Space);
    }

    pub(super) fn end_line(&mut self) {
        self.widen(Gap::Line);
    }

    pub(super) fn end_paragraph(&mut self) {
        self.widen(Gap::Paragraph);
    }

    fn widen(&mut self, gap: Gap) {
        self.gap = self.gap.max(if self.cells > 0 { gap.min(Gap::Space) } else { gap });
    }

    pub(super) fn begin_table(&mut self) {
        self.end_paragraph();
        self.tables += 1;
        if self.tables == 1 {
            (self.rows, self.free_from) = (0, [0; ALIGNED_COLUMNS]);
        }
    }

    pub(super) fn begin_cell(&mut self) {
        if self.tables == 1 {
            self.skip_merged_cells();
            self.add_cell();
        }
        self.space();
    }

    /// Merges the cell that has just begun with those to its right and below it.
    pub(super) fn span(&mut self, columns: usize, rows: usize) {
        if self.tables == 1 && self.cells > 0 {
            let covered = self.free_from.iter_mut().skip(self.cells - 1).take(columns);
            covered.for_each(|row| *row = self.rows.saturating_add(rows));
        }
    }

    /// Leaves them empty, so that the other cells stay under their headings.
    fn skip_merged_cells(&mut self) {
        while self.free_from.get(self.cells).is_some_and(|row| *row > self.rows) {
            self.add_cell();
        }
    }

    fn add_cell(&mut self) {
        self.text += match (self.cells, self.rows) {
            (0, 0) => "\n\n|",
            (0, _) => "\n|",
            _ => " |",
        };
        (self.cells, self.gap) = (self.cells + 1, Gap::None);
    }

    pub(super) fn end_row(&mut self) {
        if self.tables == 1 && self.cells > 0 {
            self.skip_merged_cells();
            self.text += " |";
            if self.rows == 0 {
                self.text += &format!("\n|{}", "---|".repeat(self.cells));
            }
            (self.rows, self.cells) = (self.rows + 1, 0);
        }
        self.end_line();
    }

    pub(super) fn end_table(&mut self) {
        self.end_row();
        self.tables = self.tables.saturating_sub(1);
        self.end_paragraph();
    }

    pub(super) fn into_text(mut self) -> String {
        self.end_row();
        self.text.trim_start().to_owned()
    }
}
