//! Small checks that could ask for much memory, time or stack.

use remand_judge::{Case, Check, Judge, Options, Schema, limits};
use serde_json::{Map, Value, json};

/// Definitions that each lead to the next by `link`, and end in a string.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let links =
        (0..length).map(|at| (format!("step {at}"), link(json!({"$ref": format!("#/$defs/step%20{}", at + 1)}))));
    let last = (format!("step {length}"), json!({"type": "string"}));
    json!({"$ref": "#/$defs/step%200", "$defs": Map::from_iter(links.chain([last]))})
}

#[test]
fn references_in_a_row_are_limited_but_those_that_go_into_the_draft_are_not() {
    let longest = Schema::new(&chain(limits::SCHEMA_CHAIN - 1, |next| next)).unwrap();
    assert!(longest.faults(&json!(1))[0].contains("string"));
    for schema in [chain(10_000, |next| next), chain(60, |next| json!({"allOf": [next, next]}))] {
        assert!(Schema::new(&schema).unwrap_err().to_string().contains("in a row"));
    }
    Schema::new(&chain(200, |next| json!({"properties": {"next": next}}))).unwrap();
}

#[test]
fn a_deep_fault_under_a_recursive_union_is_found_without_trying_every_way_to_it() {
    let node =
        |kind, target| json!({"type": "object", "properties": {"kind": {"const": kind}, "of": {"$ref": target}}});
    for target in ["#", "#node"] {
        let schema = json!({"$anchor": "node", "anyOf": [node("not", target), node("neg", target), {"type": "null"}]});
        let schema = Schema::new(&schema).unwrap();
        let tree = |depth, leaf| (0..depth).fold(leaf, |of, _| json!({"kind": "not", "of": of}));
        assert_eq!(schema.faults(&tree(100, Value::Null)), [""; 0]);
        assert!(schema.faults(&tree(5, json!(1)))[0].contains("anyOf"));
        assert!(schema.faults(&tree(100, json!(1)))[0].contains("too deeply"));
    }
}

#[test]
fn all_patterns_share_one_limit() {
    let judge = |checks: Value| Judge::new(&serde_json::from_value::<Vec<Check>>(checks).unwrap(), Options::default());
    let patterns = |count, pattern| (0..count).map(move |number| format!("{pattern}{number}"));
    let checks = |count, pattern| patterns(count, pattern).map(|it| json!({"type": "regex", "pattern": it})).collect();
    let schema = |count, pattern| {
        let all: Value = patterns(count, pattern).map(|it| json!({"pattern": it})).collect();
        json!([{"type": "json_schema", "schema": {"allOf": all}}])
    };
    let large = r"(\p{L}{20}|x)y";
    for (one, many) in [(checks(1, large), checks(1000, large)), (schema(1, large), schema(1000, large))] {
        judge(one).unwrap();
        assert!(judge(many).unwrap_err().to_string().contains("too large"));
    }
    judge(checks(1000, "[a-z]+")).unwrap();
    judge(schema(1000, "[a-z]+")).unwrap();
}

#[test]
fn a_check_stops_at_the_reasons_that_a_verdict_holds() {
    // Listed in full, each would be a hundred million faults.
    let (draft, paths) = (json!(vec![json!({}); 100_000]).to_string(), vec!["*.amount"; 1000]);
    for check in
        [json!({"type": "required_fields", "paths": paths}), json!({"type": "sum", "parts": paths, "total": 1})]
    {
        let checks = [serde_json::from_value(check).unwrap()];
        let judged = crate::done(crate::begin(&checks, Options::default(), crate::case(&draft, &[])));
        assert_eq!(judged.verdict.reasons.len(), limits::REASONS);
    }
}

#[test]
fn a_path_and_a_task_that_is_read_as_evidence_are_limited() {
    let path = ["a"; 1000].join(".");
    let check = json!({"type": "required_fields", "paths": [path]});
    let refused = Judge::new(&[serde_json::from_value(check).unwrap()], Options::default());
    assert!(refused.unwrap_err().to_string().contains("128 steps"));
    let case = Case { task: "1".repeat(limits::EVIDENCE_BYTES + 1), ..crate::case("4", &["4"]) };
    assert!(Judge::default().begin(case).unwrap_err().to_string().contains("in the task"));
}
