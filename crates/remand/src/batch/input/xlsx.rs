//! Workbooks. A cell reads as it would in a clean CSV: dates in ISO form, and leading zeros kept.

use std::io::{self, Read, Seek};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use remand_core::unknown_name;

use super::grid::{self, HEADER_ROWS, Record};
use super::lines::TOO_LONG;
use super::{MAX_COLUMNS, MAX_ROW_BYTES, Request, inflation, too_many_columns};
use crate::batch::table::{Layout, TableWriter, folded};

pub(super) fn read(mut file: impl Read + Seek, request: &Request<'_>, to: &mut TableWriter) -> io::Result<Layout> {
    inflation::enforce_limits(&mut file)?;
    let mut book = Xlsx::new(file).map_err(unreadable)?;
    let (sheet, note) = choose_sheet(&mut book, request)?;
    let mut layout = grid::read(records(&mut book, &sheet)?, "row", request, to)?;
    layout.notes.extend(note);
    Ok(layout)
}

fn unreadable(error: XlsxError) -> io::Error {
    io::Error::other(format!("it cannot be read as a workbook ({error}); save it again as .xlsx or CSV"))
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
        let mut next = records(book, &sheet.name)?;
        let top = std::iter::from_fn(|| next().transpose()).take(HEADER_ROWS);
        let top = top.collect::<io::Result<Vec<_>>>()?;
        let header = grid::find_header(&top, request).map(|at| top[at].names(request));
        filled.extend(header.map(|names| (names, sheet.name.clone())));
    }
    let best = filled.iter().rev().max_by_key(|(names, _)| *names);
    let (_, name) = best.ok_or_else(|| io::Error::other("it has no rows"))?;
    let note = format!("Reading the sheet `{name}` of {}; `--sheet` picks another.", filled.len());
    Ok((name.clone(), (filled.len() > 1).then_some(note)))
}

/// A function that gives each row that is not empty.
fn records<'a, R: Read + Seek>(
    book: &'a mut Xlsx<R>,
    sheet: &str,
) -> io::Result<impl FnMut() -> io::Result<Option<Record>> + use<'a, R>> {
    let mut cells = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
    let (mut row, mut row_bytes, mut is_over) = (Record::default(), 0, false);
    Ok(move || {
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
            let (text, is_number) = shown(cell.get_value(), format.map_or("", |it| &it.format_code));
            let (line, column) = cell.get_position();
            let (line, column) = (line as usize + 1, column as usize);
            if text.trim().is_empty() {
                continue;
            }
            if column >= MAX_COLUMNS {
                return Err(too_many_columns());
            }
            let done = (line != row.line).then(|| std::mem::replace(&mut row, Record { line, ..Record::default() }));
            row_bytes = text.len() + if done.is_some() { 0 } else { row_bytes };
            row.problem = (row_bytes > MAX_ROW_BYTES).then_some(TOO_LONG);
            row.cells.resize(row.cells.len().max(column + 1), String::new());
            row.cells[column] = text;
            row.numbers.extend(is_number.then_some(column));
            if let Some(done) = done.filter(|done| !done.cells.is_empty()) {
                return Ok(Some(done));
            }
        }
        Ok(Some(std::mem::take(&mut row)).filter(|row| !row.cells.is_empty()))
    })
}

/// A cell's text, and whether that is a plain number.
fn shown(value: &DataRef<'_>, format: &str) -> (String, bool) {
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
    (text.trim().to_owned(), false)
}

/// A format may add zeros or make a percentage. It never rounds a digit away.
fn shown_number(number: f64, format: &str) -> (String, bool) {
    let format = format.split(';').next().unwrap_or_default();
    let percent = format.ends_with("0%");
    let number = if percent { number * 100.0 } else { number };
    // A sheet shows 15 digits, which hides the error in 0.1 + 0.2.
    let is_whole = number.fract() == 0.0;
    let rounded = format!("{number:.14e}").parse().ok().filter(|_| !is_whole).unwrap_or(number);
    let plain = rounded.abs().to_string();

    let pattern = format.trim_start_matches("#,##").trim_end_matches('%');
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let (width, decimals) = match pattern.split_once('.').unwrap_or((pattern, "")) {
        (whole, fraction) if whole.chars().chain(fraction.chars()).all(|c| c == '0') => {
            (whole.len().min(30), fraction.len().min(30))
        }
        _ => (0, 0),
    };
    let (sign, unit) = (if rounded < 0.0 { "-" } else { "" }, if percent { "%" } else { "" });
    let point = if decimals > 0 || !fraction.is_empty() { "." } else { "" };
    let text = format!("{sign}{whole:0>width$}{point}{fraction:0<decimals$}{unit}");
    (text, !percent && whole.len() >= width && number.is_finite())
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
