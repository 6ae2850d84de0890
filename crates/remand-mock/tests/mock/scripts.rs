use remand_mock::{Mock, Reply, Script, Strict};
use serde_json::json;

use crate::client::ask;

#[test]
fn json_and_toml_spell_the_same_script() {
    let replies = vec![
        Reply::status(503),
        Reply::status(429).retry_after(1.0).header("x-should-retry", "true"),
        Reply::text("Looking").calling("find", json!({"id": 1})).usage(3, 4),
        Reply::text("4"),
    ];
    let expected = Script { replies, strict: Some(Strict::DeepSeek), latency: 1.0, ..Script::default() };
    let toml = r#"
        strict = "DeepSeek"
        latency = 1
        replies = [
            503,
            { status = 429, retry_after = 1, headers = { x-should-retry = true } },
            { text = "Looking", tool_call = { name = "find", arguments = { id = 1 } }, usage = { input = 3, output = 4 } },
            "4",
        ]"#;
    assert_eq!(toml::from_str::<Script>(toml).unwrap(), expected);
    let json = toml::from_str::<serde_json::Value>(toml).unwrap().to_string();
    assert_eq!(serde_json::from_str::<Script>(&json).unwrap(), expected);
}

#[test]
fn the_scripts_in_the_manual_play() {
    let blocks = include_str!("../../../../docs/mock.md").split("```toml\n").skip(1);
    let scripts: Vec<Script> =
        blocks.map(|block| toml::from_str(block.split("```").next().unwrap()).unwrap()).collect();
    assert!(!scripts.is_empty());
    for script in scripts {
        Mock::play(script).unwrap();
    }
}

#[test]
fn a_wrong_script_names_its_fault() {
    for (script, fragment) in [
        (json!({"reply": []}), "unknown field `reply`, expected one of `replies`"),
        (json!({"strict": "mistrel"}), "use one of openai, anthropic, mistral"),
        (json!({"faults": ["cuts"]}), "unknown variant `cuts`"),
        (json!({"replies": [{"txt": "a"}]}), "unknown field `txt`, expected one of `text`"),
        (json!({"replies": [{"text": "a", "status": 500}]}), "both `text` and `status`"),
        (json!({"replies": [{"delay": 1}]}), "must say what it is"),
        (json!({"replies": [4]}), "4 is not the status"),
        (json!({"replies": [true]}), "a string of text, an HTTP status or a table"),
        (json!({"replies": [{"text": "a", "pace": -1}]}), "`pace` is -1"),
        (json!({"replies": [{"text": "a", "headers": {"a b": "c"}}]}), "not a valid header name"),
    ] {
        let error = serde_json::from_value::<Script>(script).unwrap_err().to_string();
        assert!(error.contains(fragment), "{error}");
    }
}

#[test]
fn values_out_of_range_are_refused() {
    for (script, fragment) in [
        (Script { fault_rate: 30.0, ..Script::default() }, "`fault_rate` is 30"),
        (Script { rate_limit: Some(0.0), ..Script::default() }, "`rate_limit` is 0"),
        (Script { latency: f64::NAN, ..Script::default() }, "`latency` is NaN"),
        (Script { replies: vec![Reply::echo(), Reply::echo().pieces(0)], ..Script::default() }, "reply 2: `pieces`"),
    ] {
        assert!(Mock::play(script).unwrap_err().to_string().contains(fragment));
    }
    let mock = Mock::start([]).unwrap();
    mock.replace([Reply::echo().delay(f64::INFINITY)]);
    assert!(ask(&mock, "?").body().contains("`delay` is inf"));
}
