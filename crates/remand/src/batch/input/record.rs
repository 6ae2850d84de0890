//! A row of a CSV file or of a sheet, before it is known whether it is a title, the header or data.

use std::io;

use super::Request;
use crate::batch::table::{Cell, folded};

/// Gives each record that is not empty.
pub(super) trait Records: Iterator<Item = io::Result<Record>> {}

impl<I: Iterator<Item = io::Result<Record>>> Records for I {}

#[derive(Default)]
pub(super) struct Record {
    pub line: usize,
    pub cells: Vec<Field>,
    pub problem: Option<&'static str>,
}

#[derive(Clone, Default)]
pub(super) struct Field {
    pub text: String,
    pub kind: Kind,
    /// Set where the value is that of another cell, with which this one is merged.
    pub merged: Option<Merged>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Text,
    /// What a workbook holds and shows as a plain number.
    Number,
    /// A formula whose value the workbook does not hold.
    Uncalculated,
}

#[derive(Clone, Copy)]
pub(super) struct Merged {
    /// The first line of the merged range.
    pub line: usize,
    pub is_first_column: bool,
}

impl Field {
    pub(super) fn is_filled(&self) -> bool {
        self.kind == Kind::Uncalculated || !self.text.trim().is_empty()
    }

    /// Its text as a title or a name. One that spans columns counts once.
    pub(super) fn label(&self) -> Option<&str> {
        Some(self.text.trim()).filter(|text| !text.is_empty() && self.merged.is_none_or(|it| it.is_first_column))
    }

    pub(super) fn as_cell(&self) -> Cell<'_> {
        match self.kind {
            Kind::Text => Cell::Text(&self.text),
            Kind::Number => Cell::Json(&self.text),
            Kind::Uncalculated => Cell::Uncalculated,
        }
    }
}

impl From<String> for Field {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl Record {
    pub(super) fn labels(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().filter_map(Field::label)
    }

    /// How many cells it has, less the empty ones at its end.
    pub(super) fn length(&self) -> usize {
        self.cells.iter().rposition(Field::is_filled).map_or(0, |last| last + 1)
    }

    /// How many of the columns that the batch uses it names.
    pub(super) fn names(&self, request: &Request<'_>) -> usize {
        let labels: Vec<_> = self.labels().map(folded).collect();
        request.columns.iter().filter(|name| labels.contains(&folded(name))).count()
    }

    /// Its start, for a message.
    pub(super) fn excerpt(&self) -> String {
        format!("`{:.60}`", self.labels().take(8).collect::<Vec<_>>().join(", ").replace('\n', " "))
    }
}
