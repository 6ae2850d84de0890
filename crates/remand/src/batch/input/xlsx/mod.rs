//! Workbooks. A cell reads as it is shown, but with dates in ISO form and no digit rounded away.

mod formulas;
mod inflation;
mod merges;
mod number;

use std::io::{self, Read, Seek};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use merges::Merges;
use remand_core::unknown_name;

use super::lines::TOO_LONG;
use super::record::{Field, Kind, Record, Records};
use super::{MAX_COLUMNS, MAX_ROW_BYTES, Request, grid, header, too_many_columns};
use crate::batch::table::{Layout, TableWriter, folded};

pub(super) fn read(mut file: impl Read + Seek, request: &Request<'_>, to: &mut TableWriter) -> io::Result<Layout> {
    inflation::enforce_limits(&mut file)?;
    let awaits_calculation = formulas::awaits_calculation(&mut file)?;
    let mut book = Xlsx::new(file).map_err(unreadable)?;
    let (sheet, note) = choose_sheet(&mut book, request)?;
    let uncalculated = formulas::uncalculated(&mut book, &sheet, awaits_calculation).map_err(unreadable)?;
    let mut merges = Merges::new(book.merge_cells_by_sheet_name(&sheet).map_err(unreadable)?);
    let rows = records(&mut book, &sheet, &uncalculated)?.map(|row| {
        let mut row = row?;
        merges.fill(&mut row);
        Ok(row)
    });
    let mut layout = grid::read(rows, "row", request, to)?;
    layout.notes.extend(note);
    layout.notes.extend(uncalculated.first().map(|(row, _)| {
        format!(
            "Formulas with no stored value, the first in row {}, are blank in the output. To fill them, open the \
             workbook in a spreadsheet program, and save it.",
            row + 1
        )
    }));
    Ok(layout)
}

fn unreadable(error: XlsxError) -> io::Error {
    io::Error::other(format!(
        "it is a zip archive, as .docx and .ods files are, but no .xlsx workbook ({error}); save it as .xlsx or CSV"
    ))
}

/// The sheet that was asked for or else the first with the wanted columns, and a note if that was a choice.
fn choose_sheet(book: &mut Xlsx<impl Read + Seek>, request: &Request<'_>) -> io::Result<(String, Option<String>)> {
    let mut sheets = book.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    if let Some(wanted) = request.sheet {
        let names: Vec<_> = sheets.iter().map(|sheet| sheet.name.as_str()).collect();
        let found = (names.iter().find(|name| **name == wanted))
            .or_else(|| names.iter().find(|name| folded(name) == folded(wanted)))
            .or_else(|| names.get(wanted.parse::<usize>().ok()?.checked_sub(1)?));
        let unknown = || io::Error::other(unknown_name("sheet", wanted, &names));
        return Ok(((*found.ok_or_else(unknown)?).to_owned(), None));
    }
    let mut filled = Vec::new();
    for sheet in sheets.into_iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let top = header::top(records(book, &sheet.name, &[])?, request).collect::<io::Result<Vec<_>>>()?;
        let header = top.get(header::likeliest(&top, request));
        filled.extend(header.map(|header| (header.names(request), sheet.name.clone())));
    }
    let best = filled.iter().rev().max_by_key(|(names, _)| *names);
    let (_, name) = best.ok_or_else(|| io::Error::other("it has no rows"))?;
    let note = format!("Reading the sheet `{name}` of {}; `--sheet` picks another.", filled.len());
    Ok((name.clone(), (filled.len() > 1).then_some(note)))
}

/// The sheet's rows. `uncalculated` has the places of the formulas with no value, in order.
fn records<'a, R: Read + Seek>(
    book: &'a mut Xlsx<R>,
    sheet: &str,
    uncalculated: &'a [(u32, u32)],
) -> io::Result<impl Records + use<'a, R>> {
    let mut cells = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
    let (mut row, mut row_bytes, mut is_over) = (Record::default(), 0, false);
    let mut next = move || {
        while !is_over {
            let Some((cell, style)) = cells.next_cell_with_style_id().map_err(unreadable)? else {
                is_over = true;
                break;
            };
            // Every cell of a row may name the same long text.
            if row.problem.is_some() && cell.get_position().0 as usize + 1 == row.line {
                continue;
            }
            let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
            let field = match uncalculated.binary_search(&cell.get_position()) {
                Ok(_) => Field { kind: Kind::Uncalculated, ..Field::default() },
                Err(_) => shown(cell.get_value(), format.map_or("", |it| &it.format_code)),
            };
            let (line, column) = cell.get_position();
            let (line, column) = (line as usize + 1, column as usize);
            if !field.is_filled() {
                continue;
            }
            if column >= MAX_COLUMNS {
                return Err(too_many_columns());
            }
            let done = (line != row.line).then(|| std::mem::replace(&mut row, Record { line, ..Record::default() }));
            row_bytes = field.text.len() + if done.is_some() { 0 } else { row_bytes };
            row.problem = (row_bytes > MAX_ROW_BYTES).then_some(TOO_LONG);
            row.cells.resize(row.cells.len().max(column + 1), Field::default());
            row.cells[column] = field;
            if let Some(done) = done.filter(|done| !done.cells.is_empty()) {
                return Ok(Some(done));
            }
        }
        Ok(Some(std::mem::take(&mut row)).filter(|row| !row.cells.is_empty()))
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

fn shown(value: &DataRef<'_>, format: &str) -> Field {
    let text = match value {
        DataRef::Int(number) => return shown_number(*number as f64, format),
        DataRef::Float(number) => return shown_number(*number, format),
        DataRef::String(text) | DataRef::DurationIso(text) => text.replace("\r\n", "\n"),
        DataRef::SharedString(text) => text.replace("\r\n", "\n"),
        DataRef::DateTimeIso(text) => text.trim_end_matches("T00:00:00").replace('T', " "),
        DataRef::DateTime(moment) => shown_time(moment),
        DataRef::Bool(value) => value.to_string().to_uppercase(),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    };
    text.trim().to_owned().into()
}

fn shown_number(number: f64, format: &str) -> Field {
    let text = number::shown(number, format);
    let is_plain = text.parse::<serde_json::Number>().is_ok()
        && text.parse().is_ok_and(|shown: f64| (shown - number).abs() <= number.abs() * 1e-14);
    Field { text, kind: if is_plain { Kind::Number } else { Kind::Text }, merged: None }
}

fn shown_time(moment: &ExcelDateTime) -> String {
    const DAY: u64 = 86_400;
    let seconds = (moment.as_f64().abs() * DAY as f64).round() as u64;
    let clock = |seconds: u64| format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if moment.is_duration() || seconds < DAY {
        return format!("{}{}", if moment.as_f64() < 0.0 { "-" } else { "" }, clock(seconds));
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let time = u64::from(hour) * 3600 + u64::from(minute) * 60 + u64::from(second);
    match (time + u64::from(milli >= 500)).min(DAY - 1) {
        0 => format!("{year:04}-{month:02}-{day:02}"),
        time => format!("{year:04}-{month:02}-{day:02} {}", clock(time)),
    }
}
