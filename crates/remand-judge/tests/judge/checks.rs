use remand_core::Decision;
use remand_judge::{Check, Judge, Judged, Options, Request, Schema, Workload};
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

#[test]
fn checks_hold_for_the_json_that_is_returned_and_not_for_the_prose_round_it() {
    let draft = "Approved, as asked, at length: {\"name\": \"M\\u00fcller\", \"said\": \"a \\\"b\\\"\"}";
    for (check, passes) in [
        (json!({"type": "contains", "value": "approved"}), false),
        (json!({"type": "regex", "pattern": "^Approved"}), false),
        (json!({"type": "length", "min": 60}), false),
        (json!({"type": "length", "max": 50}), true),
        (json!({"type": "contains", "value": "Müller"}), true),
        (json!({"type": "contains", "value": "a \"b\""}), true),
        (json!({"type": "regex", "pattern": "^\\{.*Müller"}), true),
        (json!({"type": "not_contains", "value": "müller"}), false),
        (json!({"type": "not_contains", "value": "a \"b\""}), false),
    ] {
        assert_eq!(judged(json!([{"type": "json"}, check]), draft).verdict.passed(), passes, "{check}");
    }
}

#[test]
fn forbidden_text_is_found_however_it_is_spelt() {
    let check = json!({"type": "not_contains", "value": "Müller/AG"});
    for draft in [r#"["M\u00FCller\/AG"]"#, "Mu\u{308}ller/AG", "Mül\u{ad}ler/\u{200b}AG"] {
        assert!(!judged(check.clone(), draft).verdict.passed(), "{draft}");
    }
    assert!(judged(check, r#"["M\\u00fcller/AG"]"#).verdict.passed());
}

#[test]
fn a_secret_is_found_in_any_dress_and_the_verdict_says_so() {
    let key = "9f8Kq2Lm3Xv9Tb2Kd7Wn4Rc6Yh1Pf5Gs";
    for draft in [
        "The API key is `KEY`.",
        "**API key:** KEY",
        "**Password**: `KEY`",
        "Use the token `KEY` here.",
        "_sk-proj-KEY_ and __sk-KEY__",
        "os.environ['OPENAI_API_key'] = 'KEY'",
        "api_key: str = \"KEY\"",
        "run --api-key KEY",
        "api\\_key: KEY",
        "<add key=\"ApiKey\" value=\"KEY\"/>",
        "- name: SERVICE_TOKEN\n          value: KEY",
        "{\"password\":\"x7Kq2Lm3Xv9Tb2Kd7W\"}",
        "api_key=3f9c2b1e-7a44-4c1d-9e0b-5a6d8c2f1b37",
        "| client_secret | KEY |",
        "Your API key:\n```\nKEY\n```",
        "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=KEY+/Q==;EndpointSuffix=core.windows.net",
        "Endpoint=sb://a.example/;SharedAccessKey=KEY=",
        "Server=db;User Id=sa;Password=Tr0ub4d&x;",
        "Pwd=Tr0ub4dx!;Server=db",
        "Server=db;\n  Password=Tr0ub4d!x;\n  User Id=sa;",
        "host=db user=app password=Tr0ub4dx",
        "https://a.example/c?sv=2024&sig=KEY%3D",
        r#"{"k": "\u0073k-KEY"}"#,
    ] {
        let verdict = judged(json!({"type": "no_secrets"}), &draft.replace("KEY", key)).verdict;
        assert_eq!((verdict.decision, verdict.holds_secret), (Decision::Fail, true), "{draft}");
    }
    for harmless in [
        r#"{"page_token": "KEY", "nextPageToken": "KEY"}"#,
        "Server=myServer;User Id=myUser;Password=myPassword;",
        "Server=db;Password=${DB_PASSWORD};",
        "connect(user=name, password=settings.db_password)",
        "api_key = settings.OPENAI_CREDENTIALS",
        "token = tokenizer.convertTokensToString",
        "The secret is internationalization.",
        "Reset your password: https://example.com/account/reset-password",
        "The commit is `KEY`.",
        "access_token = response_json_v2.access_token",
        "{\"secret\":\"projects/123456/secrets/db-pass/versions/1\"}",
    ] {
        let verdict = judged(json!({"type": "no_secrets"}), &harmless.replace("KEY", key)).verdict;
        assert!(verdict.passed() && !verdict.holds_secret, "{harmless}");
    }
}

#[test]
fn a_check_that_every_answer_would_pass_is_refused() {
    assert!(refusal(json!({"type": "contains", "value": ""})).contains("every answer"));
    assert!(refusal(json!({"type": "regex", "pattern": ""})).contains("every answer"));
    let judge = Judge::new(&[Check::contains("{want}")], Options::default()).unwrap();
    assert!(["", "  "].into_iter().all(|cell| judge.map_values(|_| cell.into()).is_err()));
}

#[test]
fn evidence_that_is_given_and_empty_supports_nothing() {
    let verdict = |answer, evidence: &Value| {
        let request: Request = serde_json::from_value(json!({"agent_output": answer, "evidence": evidence})).unwrap();
        done(begin(&[], crate::lexical(), request.into_case().unwrap())).verdict
    };
    for empty in [json!(""), json!([]), json!([null]), json!([" "]), json!({})] {
        for invented in ["Refunds take 30 days.", "The warranty covers water damage and accidental drops."] {
            assert_eq!(verdict(invented, &empty).decision, Decision::Retry, "{invented} on {empty}");
        }
        assert!(verdict("I don't know.", &empty).passed(), "{empty}");
    }
    assert!(verdict("Refunds take 30 days.", &Value::Null).passed());
}

#[test]
fn slow_patterns_are_not_light_can_be_called_off_and_have_a_limit() {
    let judge = Judge::new(&vec![Check::regex("e.{0,5000}END"); 9], Options::default()).unwrap();
    let draft = |bytes| case(&"e".repeat(bytes), &[]);
    assert_eq!(judge.workload(&draft(1000)), Workload::SlowPatterns);
    assert_eq!(judge.begin_while(draft(60), &|| false).unwrap_err(), remand_judge::Error::Cancelled);
    assert!(judge.begin(draft(1 << 20)).unwrap_err().to_string().contains("repeat counts"));
    let usual = Judge::new(&[Check::regex(r"\d{3}-\d{4}")], Options::default()).unwrap();
    assert_eq!(usual.workload(&draft(30_000)), Workload::Light);
}

fn repaired(draft: &str) -> Judged {
    let judge = Judge::new(&[Check::json()], Options::default()).expect("a judge").with_json_repair();
    done(judge.begin(case(draft, &[])).expect("a small case"))
}

#[test]
fn loose_json_is_found_wherever_strict_json_is() {
    for draft in
        ["[True, 2,]", "So: [True, 2,]. Done [1].", "```json\n[True, 2,]\n```", "```python\nx = [True, 2,]\n```"]
    {
        assert_eq!(repaired(draft).output, "[true, 2]", "{draft}");
    }
    assert_eq!(repaired("Of [True, False], I pick {\"a\": 1}").output, "{\"a\": 1}");
    let (deep, wide) = ("[".repeat(100_000), "[ /*, ]".repeat(50_000));
    for draft in ["{'a': {'b': 1}, 'c': ", "{'a': 1} or {'a': 2}", "{a: [1, 2] b: 3}", "It is [None].", &deep, &wide] {
        assert!(!repaired(draft).verdict.passed(), "{draft:.40}");
    }
}

#[test]
fn reasoning_is_held_only_to_the_checks_that_end_a_run() {
    let (draft, plain) = ("<think>é bad</think>ok ugly", json!({"type": "not_contains", "value": "bad"}));
    assert_eq!(judged(plain, draft).output, "ok ugly");
    let fatal = json!({"type": "not_contains", "value": "bad", "on_fail": "fail"});
    assert_eq!(judged(fatal, draft).verdict.decision, Decision::Fail);
    assert_eq!(judged(json!({"type": "not_contains", "value": "ugly"}), draft).verdict.findings[0].start, Some(23));
}

#[test]
fn a_schema_of_an_older_draft_need_not_say_so() {
    for (schema, good, bad) in [
        (json!({"items": [{"type": "string"}], "additionalItems": false}), json!(["a"]), json!(["a", 1])),
        (json!({"minimum": 0, "exclusiveMinimum": true}), json!(1), json!(0)),
        (json!({"dependencies": {"a": ["b"]}}), json!({"a": 1, "b": 2}), json!({"a": 1})),
        (json!({"format": "idn-email"}), json!("jörg@bücher.example"), json!("jörg")),
    ] {
        let schema = Schema::new(&schema).unwrap();
        assert!(schema.faults(&good).is_empty() && !schema.faults(&bad).is_empty(), "{good}");
    }
    let mixed = json!({"type": "json_schema", "schema": {"items": [{}], "unevaluatedItems": false}});
    assert!(refusal(mixed).contains("`$schema`"));
}

#[test]
fn the_schema_of_a_type_takes_what_the_type_does() {
    for (format, loose) in [
        ("date-time", "2027-01-04T10:00:00"),
        ("date-time", "2027-01-04 10:00Z"),
        ("time", "10:00"),
        ("duration", "PT1.5S"),
        ("uuid", "123e4567e89b12d3a456426614174000"),
        ("email", "jörg@example.org"),
        ("uri", "https://example.org/größe"),
    ] {
        let schema = json!({"format": format});
        let (written, typed) = (Schema::new(&schema).unwrap(), Schema::of_type(&schema).unwrap());
        assert!(typed.faults(&json!(loose)).is_empty() && !written.faults(&json!(loose)).is_empty(), "{loose}");
        assert!(!typed.faults(&json!("next week")).is_empty(), "{format}");
    }
}

#[test]
fn a_reason_gives_a_fix_that_a_weak_model_can_follow() {
    let sum = json!({"type": "sum", "parts": "a.*", "total": "b"});
    for (check, draft, fix) in [
        (json!({"type": "length", "max": 12, "unit": "words"}), &*"a b c ".repeat(7), "aim for 8 words"),
        (json!({"type": "length", "min": 10, "max": 12}), "the quick brown fox jumps", "aim for 11 characters"),
        (json!({"type": "length", "max": 1, "unit": "words"}), "a b", "at most 1."),
        (sum, r#"{"a": [1, 2], "b": 4}"#, "Set `b` to 3"),
        (json!({"type": "json"}), "{\n\"b\": 1 + 2\n}", "at `\"b\": 1 + 2`. Work that out"),
        (json!({"type": "json"}), "{\"é\": ö}", "near `{\"é\": ö}`"),
    ] {
        let reasons = judged(check, draft).verdict.reasons;
        assert!(reasons[0].contains(fix), "{reasons:?}");
    }
}
