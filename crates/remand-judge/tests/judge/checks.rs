use remand_core::Decision;
use remand_judge::{Check, Judge, Judged, Options, Request, Schema};
use serde_json::{Value, json};

use crate::{begin, case, done};

fn judged(checks: Value, output: &str) -> Judged {
    let request: Request =
        serde_json::from_value(json!({"agent_output": output, "checks": checks})).expect("a request");
    done(begin(&request.checks, Options::default(), case(output, &[])))
}

fn refusal(check: Value) -> String {
    match serde_json::from_value::<Check>(check) {
        Ok(check) => Judge::new(&[check], Options::default()).expect_err("an invalid check").to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn each_check_passes_a_good_draft_and_explains_a_bad_one() {
    let sum = json!({"type": "sum", "parts": ["items.*.amount", "tax"], "total": "total"});
    #[rustfmt::skip]
    let table = [
        (json!({"type": "contains", "value": "straße"}), "DIE STRASSE", "the road", "does not contain \"straße\""),
        (json!({"type": "contains", "value": 4}), "It is 4.", "It is 6.", "\"4\""),
        (json!({"type": "contains", "value": "Ok", "case_sensitive": true}), "Ok", "ok", "Include it"),
        (json!({"type": "not_contains", "value": "sorry"}), "Done.", "SORRY", "Remove it"),
        (json!({"type": "equals", "value": "yes"}), " yes\n", "yes!", "exactly \"yes\""),
        (json!({"type": "equals", "value": 4}), "4.0", "5", "exactly 4"),
        (json!({"type": "equals", "value": "4", "path": "a.0"}), r#"{"a": [4]}"#, r#"{"a": []}"#, "no value at `a.0`"),
        (json!({"type": "one_of", "values": ["a", "b"], "path": "*.k"}), r#"[{"k": "b"}]"#, r#"[{"k": "a"}, {"k": "c"}]"#, "`1.k` is \"c\""),
        (json!({"type": "regex", "pattern": "^\\d+$"}), "123\n", "12a", "pattern"),
        (json!({"type": "length", "max": 2, "unit": "words"}), "two words", "just three words", "has 3 words"),
        (json!({"type": "length", "min": 3}), "äöü", "äö", "has 2 characters"),
        (json!({"type": "json"}), "[1]", "none", "no JSON"),
        (json!({"type": "json", "schema": {"type": "array"}}), "[]", "{}", "not of type \"array\""),
        (json!({"type": "json_schema", "schema": {"properties": {"to": {"format": "email"}}}}), r#"{"to": "a@b.org"}"#, r#"{"to": "a"}"#, "at `to`"),
        (json!({"type": "required_fields", "paths": "a.*.b"}), r#"{"a": [{"b": 0}]}"#, r#"{"a": [{"b": null}]}"#, "`a.0.b`"),
        (sum.clone(), r#"{"items": [{"amount": 0.1}], "tax": "0.2", "total": 0.3}"#, r#"{"items": [{"amount": 0.1}], "tax": 0.2, "total": 0.31}"#, "add up to 0.3, but `total` is 0.31"),
        (sum, r#"{"items": [], "tax": 1, "total": 1}"#, r#"{"items": [], "tax": 1e300, "total": 1}"#, "`tax` is"),
        (json!({"type": "sum", "parts": "*", "total": 100, "tolerance": 0.1}), "[33.3, 66.6]", "[33, 66]", "must come to 100"),
        (json!({"type": "contains", "value": "x", "message": "Say x."}), "x", "y", "Say x."),
    ];
    for (check, good, bad, reason) in table {
        assert!(judged(check.clone(), good).verdict.passed(), "{check} on {good}");
        let verdict = judged(check.clone(), bad).verdict;
        assert_eq!((verdict.decision, verdict.score), (Decision::Retry, 0.0), "{check} on {bad}");
        assert!(verdict.reasons[0].contains(reason), "{:?}", verdict.reasons);
        let parsed: Check = serde_json::from_value(check).unwrap();
        assert_eq!(serde_json::from_value::<Check>(json!(parsed)).unwrap(), parsed);
    }
}

#[test]
fn one_json_value_is_extracted_as_written() {
    for draft in [
        "{\"b\": 1.10, \"a\": [2]}",
        "Here [1] is {your} JSON: {\"b\": 1.10, \"a\": [2]}. Enjoy!",
        "Like {\"x\": 0}:\r\n```json\r\n{\"b\": 1.10, \"a\": [2]}\r\n```\r\n",
        "<think>{\"b\": 0}?</think>{\"b\": 1.10, \"a\": [2]}",
    ] {
        assert_eq!(judged(json!({"type": "json"}), draft).output, "{\"b\": 1.10, \"a\": [2]}");
    }
}

#[test]
fn broken_json_is_never_completed_or_mined_for_parts() {
    let deep = "[".repeat(100_000);
    for draft in [
        r#"{"a": {"b": 1}, "c": "#,
        r#"{'a': {"b": 1}}"#,
        r#"{a: [1, 2]}"#,
        r#"[{"a": 1},]"#,
        r#"{"a": 1} {"a": 2}"#,
        &deep,
    ] {
        assert!(!judged(json!({"type": "json"}), draft).verdict.passed(), "{draft:.40}");
    }
}

#[test]
fn offsets_count_code_points() {
    let verdict = judged(json!({"type": "not_contains", "value": "bad"}), "İß é BAD").verdict;
    assert_eq!((verdict.findings[0].start, verdict.findings[0].end), (Some(5), Some(8)));
}

#[test]
fn no_reason_repeats_a_secret() {
    let tail = "Zq8Lm3Xv9Tb2Kd7Wn4Rc6Yh1Pf5Gs0Ja8Ue3Mi";
    let checks = json!([{"type": "no_secrets"}, {"type": "equals", "value": "x"}, {"type": "json_schema", "schema": {"type": "array"}}]);
    for prefix in ["sk-proj-", "ghp_", "Bearer ", "api_key=", "-----BEGIN RSA PRIVATE KEY-----\\n", "line\\nsk-"] {
        let verdict =
            judged(checks.clone(), &format!("{{\"padding that cuts the excerpt short\": \"{prefix}{tail}\"}}")).verdict;
        assert_eq!(verdict.decision, Decision::Fail, "{prefix}");
        assert!(!json!(verdict).to_string().contains(&tail[..4]), "{verdict:?}");
    }
    for harmless in
        ["Set api_key=your-api-key-goes-here.", "sk-xxxxxxxxxxxxxxxxxxxxxxxx", "a task-oriented-dialogue-system-design"]
    {
        assert!(judged(json!({"type": "no_secrets"}), harmless).verdict.passed(), "{harmless}");
    }
}

#[test]
fn a_bad_check_is_refused_with_its_cause() {
    let deep = (0..110).fold(json!({}), |inner, _| json!({"not": inner}));
    for (check, cause) in [
        (json!({"type": "contain", "value": "4"}), "did you mean `contains`"),
        (json!({"type": "contains", "valeu": "4"}), "did you mean `value`"),
        (json!({"type": "contains"}), "missing field `value`"),
        (json!({"type": "json", "on_fail": "stop"}), "`retry` or `fail`"),
        (json!("contains"), "an object with a `type`"),
        (json!({"type": "regex", "pattern": "("}), "unclosed group"),
        (json!({"type": "regex", "pattern": "(\\w{1000}){1000}"}), "too large"),
        (json!({"type": "length", "min": 3, "max": 2}), "more than `max`"),
        (json!({"type": "required_fields", "paths": ["items[0]"]}), "items.0.amount"),
        (json!({"type": "command", "run": "true", "timeout": -1}), "above 0"),
        (json!({"type": "json_schema", "schema": {"type": "strin"}}), "at `type`"),
        (json!({"type": "json_schema", "schema": deep}), "nesting"),
    ] {
        let message = refusal(check);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_schema_never_reads_a_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    let error = Schema::new(&json!({"$ref": format!("file://{}", file.path().display())})).unwrap_err();
    assert!(error.to_string().contains("inside the schema"), "{error}");
    let local = Schema::new(&json!({"$ref": "#/$defs/n", "$defs": {"n": {"type": "number"}}})).unwrap();
    assert_eq!((local.faults(&json!(1)).len(), local.faults(&json!("1")).len()), (0, 1));
}

#[test]
fn a_schema_that_refers_to_itself_does_not_hang() {
    for schema in [json!({"$ref": "#"}), json!({"allOf": [{"$ref": "#"}], "type": "string"})] {
        let expected = usize::from(schema.get("type").is_some());
        assert!(Schema::new(&schema).map_or(true, |schema| schema.faults(&json!(1)).len() >= expected));
    }
}

#[test]
fn a_batch_fills_values_but_never_commands() {
    let fill = |text: &str| text.replace("{city}", "Oslo");
    assert_eq!(Check::one_of(["{city}", "x"]).map_values(fill), Check::one_of(["Oslo", "x"]));
    assert_eq!(Check::command("echo {city}").map_values(fill), Check::command("echo {city}"));
}

#[test]
fn a_request_takes_strings_lists_and_nulls() {
    let read = |request| serde_json::from_value::<Request>(request).map_err(|error| error.to_string());
    let request =
        read(json!({"task": null, "agent_output": "a", "evidence": "e", "criteria": ["c"], "checks": null})).unwrap();
    assert_eq!((request.evidence, request.criteria), (vec!["e".to_owned()], vec!["c".to_owned()]));
    assert!(read(json!({"agent_output": "a", "evidnce": "e"})).unwrap_err().contains("did you mean `evidence`"));
    assert!(read(json!({"task": "t"})).unwrap_err().contains("`agent_output` is missing"));
}
