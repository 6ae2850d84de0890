//! JSON extraction, paths and sums. The input is a line with a path, and the draft.

use std::sync::LazyLock;

use remand_judge::{Case, Check, Judge, Judged, Options};
use serde_json::{Value, json};

use crate::grounding::judged;

static JSON: LazyLock<Judge> = LazyLock::new(|| judge(Check::json()).expect("a valid check"));
static REPAIRING: LazyLock<Judge> = LazyLock::new(|| JSON.clone().with_json_repair());
static SECRETS: LazyLock<Judge> = LazyLock::new(|| judge(Check::no_secrets()).expect("a valid check"));

pub fn check(input: &[u8]) {
    let Some((path, draft)) = str::from_utf8(input).ok().and_then(|input| input.split_once('\n')) else { return };
    run(&SECRETS, draft);
    let repaired = run(&REPAIRING, draft);
    assert!(
        !repaired.verdict.passed() || serde_json::from_str::<Value>(&repaired.output).is_ok(),
        "a repair is no JSON"
    );
    let found = run(&JSON, draft);
    if !found.verdict.passed() {
        let is_json = serde_json::from_str::<Value>(draft).is_ok();
        return assert!(!is_json || is_loop(&found), "JSON was not found");
    }
    let text = &found.output;
    assert!(draft.contains(text), "the JSON was guessed or completed");
    let value: Value = serde_json::from_str(text).expect("what is returned is JSON");

    if value.is_object() && !text.contains("</think>") {
        for wrapped in [format!("```json\n{text}\n```"), format!("Here it is: {text} Anything else?")] {
            let again = run(&JSON, &wrapped);
            assert!(is_loop(&again) || (again.verdict.passed() && again.output == *text), "not found in {wrapped}");
        }
        let cut = &text[..text.floor_char_boundary(path.len() % text.len())];
        assert!(!run(&JSON, cut).verdict.passed(), "a part of a cut value passed: {cut}");
    }
    check_path(path, text, &value);
}

/// A path without `*` agrees with a JSON Pointer, and a sum with whole cents.
fn check_path(path: &str, text: &str, value: &Value) {
    let (Some(required), Some(sum)) = (judge(Check::required_fields([path])), judge(Check::sum([path], "total")))
    else {
        return;
    };
    let (required, sum) = (run(&required, text), run(&sum, text));
    if is_loop(&required) {
        return;
    }
    let at = |path: &str| value.pointer(&format!("/{}", path.replace('.', "/")));
    let is_plain = |path: &str| !path.contains(['*', '/', '~', '+', '0']);
    if is_plain(path) && at(path).is_none() {
        assert!(!required.verdict.passed(), "a missing field passed");
    }
    if is_plain(path) && at(path).is_some_and(Value::is_number) {
        assert!(required.verdict.passed(), "a field was not found");
    }
    let cents = |value: &Value| {
        let cents = (value.as_f64().filter(|number| number.abs() < 1e12)? * 100.0).round();
        (json!(cents / 100.0).as_f64() == value.as_f64()).then_some(cents as i128)
    };
    let list = path.strip_suffix(".*").filter(|list| is_plain(list)).and_then(at).and_then(Value::as_array);
    let parts = list.and_then(|parts| parts.iter().map(cents).sum::<Option<i128>>());
    if let (Some(parts), Some(total)) = (parts, cents(&value["total"])) {
        assert_eq!(sum.verdict.passed(), parts == total, "{parts} cents against {total}");
    }
}

fn judge(check: Check) -> Option<Judge> {
    Judge::new(&[check], Options::default()).ok()
}

fn run(judge: &Judge, draft: &str) -> Judged {
    judged(judge, Case { output: draft.into(), ..Case::default() }).expect("a small draft")
}

fn is_loop(judged: &Judged) -> bool {
    judged.verdict.findings.iter().any(|finding| finding.check == "basics")
}
