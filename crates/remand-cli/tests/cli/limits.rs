//! Input that is far larger than it looks, or than it should be. `bench/limits.py` measures what it costs.

use std::io::Write;

use remand_mock::Reply;
use serde_json::json;

use crate::support::{Ended, Finish, Home, mock};

const MIB: usize = 1 << 20;

fn batch(home: &Home, rows: &str) -> Ended {
    home.remand(&["batch", rows, "--prompt", "{text}", "--exec", "wc -c", "--out", "out.jsonl"]).finish()
}

/// Writes `rows.xlsx`, whose shared texts are the header and `text`.
fn workbook(home: &Home, text: &str, rows: &str) {
    let office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind, to| {
        format!(r#"<Relationships><Relationship Id="a" Type="{office}/{kind}" Target="{to}"/></Relationships>"#)
    };
    let sheets = r#"<sheets><sheet name="a" r:id="a"/></sheets>"#;
    let header = r#"<row><c t="s"><v>0</v></c></row>"#;
    let mut book = zip::ZipWriter::new(std::fs::File::create(home.path("rows.xlsx")).unwrap());
    for (name, xml) in [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/a.xml")),
        ("xl/workbook.xml", format!(r#"<workbook xmlns:r="{office}">{sheets}</workbook>"#)),
        ("xl/sharedStrings.xml", format!("<sst><si><t>text</t></si><si><t>{text}</t></si></sst>")),
        ("xl/worksheets/a.xml", format!("<worksheet><sheetData>{header}{rows}</sheetData></worksheet>")),
    ] {
        let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        book.start_file(name, stored).unwrap();
        book.write_all(xml.as_bytes()).unwrap();
    }
    book.finish().unwrap();
}

#[test]
fn a_workbook_cannot_multiply_a_text_or_hold_an_endless_one() {
    let (home, row) = (Home::new(), |cells| format!("<row>{}</row>", r#"<c t="s"><v>1</v></c>"#.repeat(cells)));
    workbook(&home, &"x".repeat(MIB), &(row(10_000) + &row(1)));
    batch(&home, "rows.xlsx").exits(1).says("larger than 16 MiB").says("1 of 2 rows accepted");
    workbook(&home, &"x".repeat(17 * MIB), &row(1));
    batch(&home, "rows.xlsx").exits(2).says("a cell is larger than 16 MiB");
}

#[test]
fn an_item_of_a_json_array_is_not_read_without_end() {
    let home = Home::new();
    home.write("rows.json", format!(r#"["{}"#, "x".repeat(65 * MIB)));
    batch(&home, "rows.json").exits(2).says("far larger than 16 MiB");
}

#[test]
fn a_settings_file_has_a_limit() {
    let home = Home::new();
    home.write("large.toml", format!("a = [{}]", "0,".repeat(3 * MIB)));
    home.remand(&["run", "Crew?", "--exec", "cat", "--config", "large.toml"]).finish().exits(2).says("4 MiB");
}

#[test]
fn a_huge_error_and_a_flood_of_tool_calls_are_named() {
    let error = format!(r#"{{"error": [{}0]}}"#, "0,".repeat(3 * MIB));
    let flood = (0..1025).fold(Reply::text("Look."), |reply, number| reply.calling("look", json!({"at": number})));
    for (reply, cause) in [
        (Reply::raw(500, [("content-type", "application/json")], error), "HTTP 500 with more than 4 MiB"),
        (flood, "more than 1024 tool calls"),
    ] {
        Home::new().remand_on(&mock([reply]), &["run", "Crew?", "--retries", "0"]).finish().exits(3).says(cause);
    }
}
