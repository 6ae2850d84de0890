//! Writes the results, a row for each row of the input and in its order.

mod sheet;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::Options;
use super::files::unwritten;
use super::report::Join;
use super::table::Table;
use crate::Error;

const BUFFER_BYTES: usize = 256 << 10;
/// Under the header of a sheet.
const MAX_SHEET_ROWS: usize = 1_048_575;
/// Of a sheet's 16,384, which leaves room for the results.
const MAX_SHEET_COLUMNS: usize = 16_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    JsonLines,
    JsonArray,
    Delimited(u8),
    Xlsx,
}

impl Form {
    pub(super) fn of(path: &Path) -> Result<Self, Error> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "json" => Ok(Self::JsonArray),
            "csv" => Ok(Self::Delimited(b',')),
            "tsv" => Ok(Self::Delimited(b'\t')),
            "xlsx" => Ok(Self::Xlsx),
            _ => Err(Error::file(path)(
                "the output's name says its form; end it with .jsonl, .json, .csv, .tsv or .xlsx",
            )),
        }
    }

    pub(super) fn check_size(self, table: &Table) -> Result<(), &'static str> {
        let is_large = table.rows > MAX_SHEET_ROWS || table.layout.columns.len() > MAX_SHEET_COLUMNS;
        if self == Self::Xlsx && is_large {
            return Err("the input has more rows or columns than a sheet can; write .csv or .jsonl");
        }
        Ok(())
    }
}

pub(super) struct Target<'a> {
    pub file: &'a File,
    pub path: &'a Path,
    pub form: Form,
    pub is_from_excel: bool,
}

pub(super) fn write(rows: Join<'_>, target: &Target<'_>, options: &Options) -> Result<(), Error> {
    let mut file = BufWriter::with_capacity(BUFFER_BYTES, target.file);
    match target.form {
        Form::JsonLines => json(rows, &mut file, ["", "", "\n", ""], target.path)?,
        Form::JsonArray => json(rows, &mut file, ["[\n", ",", "\n", "]\n"], target.path)?,
        Form::Delimited(separator) => sheet::delimited(rows, &mut file, separator, target, options)?,
        Form::Xlsx => sheet::xlsx(rows, &mut file, target, options)?,
    }
    file.flush().map_err(unwritten(target.path))
}

fn json(
    mut rows: Join<'_>,
    file: &mut impl Write,
    [opening, comma, line_end, closing]: [&str; 4],
    path: &Path,
) -> Result<(), Error> {
    file.write_all(opening.as_bytes()).map_err(unwritten(path))?;
    let mut is_first = true;
    while let Some(row) = rows.next()? {
        let result = row.into_result()?;
        let before = if std::mem::take(&mut is_first) { ["", ""] } else { [comma, line_end] };
        (before.iter().try_for_each(|text| file.write_all(text.as_bytes())))
            .and_then(|()| serde_json::to_writer(&mut *file, &result).map_err(io::Error::from))
            .map_err(unwritten(path))?;
    }
    write!(file, "{}{closing}", if is_first { "" } else { line_end }).map_err(unwritten(path))
}
