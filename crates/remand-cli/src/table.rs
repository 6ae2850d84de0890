//! Columns of text for a terminal.

use console::{Alignment, measure_text_width, pad_str, style};

use crate::output::inert;

/// Lines of cells under `headers`, indented. A header that begins with `>` aligns its column right.
pub(crate) fn table<const N: usize>(headers: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let titles = headers.map(|header| header.trim_start_matches('>').to_owned());
    let rows = rows.into_iter().map(|row| row.map(|cell| inert(&cell).replace(['\n', '\t'], " ")));
    let rows: Vec<_> = std::iter::once(titles).chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));

    let mut text = String::new();
    for (number, row) in rows.iter().enumerate() {
        let cells = (0..N).map(|column| {
            let side = if headers[column].starts_with('>') { Alignment::Right } else { Alignment::Left };
            pad_str(&row[column], widths[column], side, None)
        });
        let line = cells.collect::<Vec<_>>().join("  ");
        let line = style(line.trim_end());
        text += &format!("  {}\n", if number == 0 { line.dim() } else { line });
    }
    text
}
