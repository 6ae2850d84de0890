//! `remand eval`.

use std::io::Write;

use serde_json::json;

use crate::support::{Finish, Home};

fn rows() -> String {
    let answers = [
        ("The crew size was four.", true),
        ("Four people crewed the craft.", true),
        ("The crew size was 6.", false),
        ("Storms wrecked the harbour and scattered the fleet.", false),
    ];
    let row = |(answer, supported)| json!({"agent_output": answer, "evidence": "The crew size was 4.", "supported": supported});
    answers.map(|answer| format!("{}\r\n\r\n", row(answer))).concat()
}

#[test]
fn plain_and_compressed_files_are_scored_set_by_set() {
    let home = Home::new();
    let mut compressed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    compressed.write_all(rows().as_bytes()).unwrap();
    home.write("a.jsonl", rows());
    home.write("b.jsonl.gz", compressed.finish().unwrap());
    let arguments = ["eval", "a.jsonl", "b.jsonl.gz", "--grounding", "lexical", "--json"];
    let figures = home.remand(&arguments).finish().exits(0).json();
    assert_eq!((&figures["sets"]["a"]["auroc"], &figures["sets"]["b"]["auroc"]), (&json!(1.0), &json!(1.0)));
    assert_eq!(figures["mean"]["rows"], 8);
    let table = home.remand(&arguments[..5]).finish().exits(0).stdout;
    assert!(table.starts_with("set ") && table.contains("\nmean "), "{table}");
    assert!(!home.path("data/ledger.sqlite").exists());
}

#[test]
fn the_calibrated_setting_gives_the_printed_figures() {
    let home = Home::new();
    home.write("a.jsonl", rows());
    let eval = |more: &[&str]| {
        let arguments = [&["eval", "a.jsonl", "--grounding", "lexical", "--json"], more].concat();
        home.remand(&arguments).finish().exits(0).json()
    };
    let fitted = eval(&["--calibrate", "--false-alarms", "0"]);
    let used = eval(&["--grounding-threshold", &fitted["grounding_threshold"].to_string()]);
    for figures in [fitted, used] {
        assert_eq!((&figures["mean"]["false_alarms"], &figures["mean"]["caught"]), (&json!(0.0), &json!(1.0)));
    }
}

#[test]
fn a_bad_row_is_named_before_anything_is_judged() {
    let home = Home::new();
    home.write("a.jsonl", rows() + r#"{"agent_output": "x", "evidence": "y"}"#);
    home.remand(&["eval", "a.jsonl"]).finish().exits(2).says("a.jsonl, line 9: missing field `supported`");
}

#[test]
fn a_row_that_the_local_judge_cannot_read_is_left_out_with_a_warning() {
    let home = Home::new();
    let row = |answer| json!({"agent_output": answer, "evidence": "The crew size was 4.", "supported": true});
    home.write("a.jsonl", format!("{}\n{}\n", row("The crew size was 4."), row("Es waren vier, und sie sind da.")));
    let finished = home.remand(&["eval", "a.jsonl", "--grounding", "model", "--json"]).finish().exits(0);
    assert_eq!(finished.says("line 2 is left out").json()["sets"]["a"]["rows"], 1);
}
