//! Formulas without a value. A spreadsheet program stores each formula's result, but a library that writes
//! workbooks cannot calculate: openpyxl stores nothing, and XlsxWriter stores 0.

use std::io::{self, Read, Seek};

use calamine::{DataRef, Xlsx, XlsxError};
use zip::ZipArchive;

/// Whether the workbook asks to be calculated when it is opened, as those that libraries write do.
pub(super) fn awaits_calculation(file: &mut (impl Read + Seek)) -> io::Result<bool> {
    let mut settings = Vec::new();
    // What is wrong with a broken file is for the reader to say.
    if let Ok(mut archive) = ZipArchive::new(&mut *file)
        && let Ok(mut part) = archive.by_name("xl/workbook.xml")
    {
        let _ = part.read_to_end(&mut settings);
    }
    file.rewind()?;
    Ok(memchr::memmem::find(&settings, br#"fullCalcOnLoad="1""#).is_some())
}

/// The row and column of each formula that has no value, in order.
pub(super) fn uncalculated(
    book: &mut Xlsx<impl Read + Seek>,
    sheet: &str,
    awaits_calculation: bool,
) -> Result<Vec<(u32, u32)>, XlsxError> {
    let mut cells = book.worksheet_cells_reader(sheet)?;
    let (mut empty, mut zero, mut has_results) = (Vec::new(), Vec::new(), false);
    while let Some(cell) = cells.next_cell_with_formula_metadata()? {
        match cell.value {
            _ if cell.formula.is_none() => {}
            DataRef::Empty => empty.push(cell.pos),
            DataRef::Float(0.0) if awaits_calculation => zero.push(cell.pos),
            DataRef::DateTime(moment) if awaits_calculation && moment.as_f64() == 0.0 => zero.push(cell.pos),
            _ => has_results = true,
        }
    }
    // Among other results, 0 is a result too.
    if !has_results {
        empty.append(&mut zero);
    }
    empty.sort_unstable();
    Ok(empty)
}
