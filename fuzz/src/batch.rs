//! A batch's readers and its prompt template. The input is a byte that picks the file's extension, and the file.
//!
//! These modules are private to `remand`, which is also slow to build, so they are compiled from source.

#[allow(dead_code)]
#[path = "../../crates/remand/src/batch/input/mod.rs"]
mod input;
#[allow(dead_code)]
#[path = "../../crates/remand/src/batch/table.rs"]
mod table;
#[allow(dead_code)]
#[path = "../../crates/remand/src/batch/template.rs"]
mod template;

use std::path::Path;

use serde_json::json;

const COLUMNS: [&str; 3] = ["id", "text", "note"];

/// Stands in for `remand::Error`.
#[derive(Debug)]
pub enum Error {
    Input(#[allow(dead_code)] String),
}

impl Error {
    pub fn file<E: ToString>(_: &Path) -> impl Fn(E) -> Self {
        |problem| Self::Input(problem.to_string())
    }
}

/// Stands in for a batch's options.
#[derive(Default)]
struct Options {
    sheet: Option<String>,
    header: Option<usize>,
    encoding: Option<String>,
    quoting: Option<bool>,
}

/// Each row's cells, or `None` for a row with a problem.
type Rows = Vec<Option<Vec<String>>>;

pub fn check(input: &[u8]) {
    let [choice, file @ ..] = input else { return };
    let extension = ["csv", "tsv", "txt", "json", "jsonl"][usize::from(choice % 5)];
    let read_as_is = read(file, extension);
    let Ok(text) = str::from_utf8(file) else { return };
    check_template(text);
    if text.contains(['\0', '\r', '\u{feff}']) || text.starts_with("PK") {
        return;
    }
    let saved = match choice / 5 % 3 {
        0 => text.replace('\n', "\r\n").into_bytes(),
        1 => format!("\u{feff}{text}").into_bytes(),
        _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    };
    assert_eq!(read(&saved, extension), read_as_is, "the way that it was saved changed the rows");
    check_round_trip(text, *choice);
}

/// Whatever the cells hold, what a writer of the format wrote is what is read.
fn check_round_trip(text: &str, choice: u8) {
    let cells: Vec<_> = text.split('~').map(str::trim).collect();
    let row = |(at, pair): (usize, &[&str])| vec![at.to_string(), pair[0].to_owned(), pair[1].to_owned()];
    let rows: Vec<_> = cells.chunks_exact(2).enumerate().map(row).collect();
    if rows.is_empty() {
        return;
    }
    let object =
        |row: &Vec<String>| format!(r#"{{"id":{},"text":{},"note":{}}}"#, row[0], json!(row[1]), json!(row[2]));
    let objects: Vec<_> = rows.iter().map(object).collect();
    let delimited = |separator| {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(COLUMNS).expect("memory takes any write");
        rows.iter().for_each(|row| writer.write_record(row).expect("memory takes any write"));
        writer.into_inner().expect("memory takes any write")
    };
    let (file, extension) = match choice % 5 {
        0 => (delimited(b','), "csv"),
        1 => (delimited(b'\t'), "tsv"),
        2 => (delimited(b';'), "csv"),
        3 => (format!("[{}]", objects.join(",\n")).into(), "json"),
        _ => (objects.join("\n").into(), "jsonl"),
    };
    let expected = (COLUMNS.map(String::from).to_vec(), rows.iter().cloned().map(Some).collect());
    assert_eq!(read(&file, extension), Some(expected), "in {}", file.escape_ascii());
}

fn check_template(text: &str) {
    if !text.contains("{{") {
        assert_eq!(template::fill(text, |_| None), text, "text without columns was changed");
    }
    if !text.contains('\0') {
        let filled = template::fill(text, |_| Some("{\0}"));
        assert_eq!(filled.matches("{\0}").count(), template::names(text).count(), "a name was not filled once");
    }
}

/// The columns and the rows, or `None` if the file is refused.
fn read(file: &[u8], extension: &str) -> Option<(Vec<String>, Rows)> {
    let saved = tempfile::Builder::new().suffix(&format!(".{extension}")).tempfile().expect("a temporary file");
    std::fs::write(&saved, file).expect("a temporary file");
    let mut copy = table::TableWriter::new(None, usize::MAX);
    let columns = ["text".to_owned()];
    // A TSV file whose quotes could be read either way is refused, unless this says how.
    let options = Options { quoting: Some(true), ..Options::default() };
    let request = input::Request::new(&columns, &options).ok()?;
    let layout = input::Input::file(saved.path()).read(&request, &mut copy).ok()?;
    let mut table = copy.finish(layout).expect("memory takes any write");

    let (mut reader, mut rows) = (table.read().expect("a copy in memory"), Rows::new());
    while let Some(row) = reader.next().expect("a copy in memory") {
        let cells = (0..row.width()).map(|at| row.cell(at).text().to_owned());
        rows.push(row.problem().is_none().then(|| cells.collect()));
    }
    assert_eq!(rows.len(), table.rows, "rows were lost in the copy");
    Some((table.layout.columns, rows))
}
