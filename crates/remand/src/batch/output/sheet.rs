//! CSV and XLSX: the input's columns, the result's, and one for each top-level field of a schema.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use rust_xlsxwriter::{Format, Workbook, XlsxError};
use serde_json::value::RawValue;

use super::Target;
use crate::batch::Options;
use crate::batch::files::unwritten;
use crate::batch::report::{Join, status_name};
use crate::batch::table::{Cell, distinct};
use crate::{Error, Status};

const RESULT_COLUMNS: [&str; 5] = ["row", "status", "output", "reasons", "calls"];
/// What a cell of a sheet holds, in UTF-16 units.
const MAX_CELL_UNITS: usize = 32_767;
const CUT_MARK: &str = " [cut]";

/// Gives `write` the header, and then each row.
fn each_line(
    mut rows: Join<'_>,
    options: &Options,
    path: &Path,
    mut write: impl FnMut(&mut dyn Iterator<Item = Cell<'_>>) -> io::Result<()>,
) -> Result<(), Error> {
    let schema = options.pipeline.stages().last().and_then(|agent| agent.0.judge.schema());
    let properties = schema.and_then(|schema| schema.get("properties")?.as_object());
    let fields: Vec<_> = properties.into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    let columns = &rows.plan.columns;
    let header = distinct(columns.iter().map(String::as_str).chain(RESULT_COLUMNS).chain(fields.iter().copied()));
    write(&mut header.iter().map(|name| Cell::Text(name))).map_err(unwritten(path))?;

    while let Some(joined) = rows.next()? {
        let stored = &joined.stored;
        let (number, reasons, calls) = (joined.number.to_string(), stored.reasons.join("\n"), stored.calls.to_string());
        let output = stored.output.as_deref();
        let result = [
            Cell::Json(&number),
            Cell::Text(status_name(stored.status)),
            output.map_or(Cell::Absent, Cell::Text),
            Cell::Text(&reasons),
            Cell::Json(&calls),
        ];
        let answer = output.filter(|_| !fields.is_empty() && stored.status == Some(Status::Accepted));
        let answer: HashMap<String, &RawValue> =
            answer.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let values: Vec<_> = (fields.iter().map(|name| answer.get(*name).map_or("null", |value| value.get())))
            .map(|json| serde_json::from_str::<String>(json).map_err(|_| json))
            .collect();
        let values = values.iter().map(|value| value.as_deref().map_or_else(|json| Cell::Json(json), Cell::Text));
        let input = (0..columns.len()).map(|at| joined.row.cell(at));
        write(&mut input.chain(result).chain(values)).map_err(unwritten(path))?;
    }
    Ok(())
}

pub(super) fn delimited(
    rows: Join<'_>,
    file: &mut impl Write,
    separator: u8,
    target: &Target<'_>,
    options: &Options,
) -> Result<(), Error> {
    if target.is_from_excel {
        file.write_all("\u{feff}".as_bytes()).map_err(unwritten(target.path))?;
    }
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(file);
    each_line(rows, options, target.path, |cells| {
        for text in cells.map(Cell::text) {
            if could_be_formula(text) {
                writer.write_field(format!("'{text}"))?;
            } else {
                writer.write_field(text)?;
            }
        }
        Ok(writer.write_record(None::<&[u8]>)?)
    })?;
    writer.flush().map_err(unwritten(target.path))
}

fn could_be_formula(text: &str) -> bool {
    let text = text.trim_start();
    let is_number = || text[1..].chars().all(|c| c.is_ascii_digit() || matches!(c, '.' | ',' | '%'));
    text.starts_with(['=', '@']) || (text.starts_with(['+', '-']) && !is_number())
}

pub(super) fn xlsx(
    rows: Join<'_>,
    file: &mut (impl Write + Send),
    target: &Target<'_>,
    options: &Options,
) -> Result<(), Error> {
    let failed = |error: XlsxError| unwritten(target.path)(io::Error::other(error));
    let mut book = Workbook::new();
    book.set_tempdir(target.path.parent().unwrap_or(Path::new("."))).map_err(failed)?;
    let sheet = book.add_worksheet_with_constant_memory().map_err(failed)?;
    sheet.set_name("Results").and_then(|sheet| sheet.set_freeze_panes(1, 0)).map_err(failed)?;

    let (bold, mut row, mut cut) = (Format::new().set_bold(), 0, 0);
    each_line(rows, options, target.path, |cells| {
        for (column, cell) in (0..).zip(cells).filter(|(_, cell)| !cell.text().is_empty()) {
            let shortened = shortened(cell.text());
            cut += usize::from(shortened.is_some());
            let text = shortened.as_deref().unwrap_or(cell.text());
            // A sheet keeps 15 digits, so a longer number stays text.
            let number = matches!(cell, Cell::Json(json) if json.len() <= 15).then(|| text.parse::<f64>());
            match number {
                _ if row == 0 => sheet.write_string_with_format(row, column, text, &bold),
                Some(Ok(number)) if number.is_finite() => sheet.write_number(row, column, number),
                _ => sheet.write_string(row, column, text),
            }
            .map_err(io::Error::other)?;
        }
        row += 1;
        Ok(())
    })?;
    if cut > 0 {
        (options.on_note)(&format!(
            "{cut} cells are longer than a sheet allows, and end with{CUT_MARK}. For the whole text, run the \
             batch again with a .jsonl or .csv output, and --state naming this one's state file."
        ));
    }
    book.save_to_writer(file).map_err(failed)
}

fn shortened(text: &str) -> Option<String> {
    if text.len() <= MAX_CELL_UNITS || text.encode_utf16().count() <= MAX_CELL_UNITS {
        return None;
    }
    let mut room = MAX_CELL_UNITS - CUT_MARK.len();
    let fits = |c: &char| room.checked_sub(c.len_utf16()).map(|left| room = left).is_some();
    Some(text.chars().take_while(fits).chain(CUT_MARK.chars()).collect())
}
