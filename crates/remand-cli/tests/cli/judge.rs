//! `remand judge`.

use remand_mock::Reply;
use serde_json::{Value, json};

use crate::support::{Finish, Home, mock};

fn request(output: &str) -> Value {
    json!({"task": "State the crew size.", "agent_output": output, "evidence": "The crew size was 4."})
}

#[test]
fn one_request_gives_one_verdict_without_any_model() {
    let home = Home::new();
    home.write("good.json", request("The crew size was 4.").to_string());
    let mut command = home.remand(&["judge", "--grounding", "lexical"]);
    let verdict = command.feed(request("The crew size was 6.").to_string()).exits(1).json();
    assert_eq!([&verdict["verdict"], &verdict["engine"]], ["retry", "deterministic"]);
    assert_eq!(verdict["findings"][0]["check"], "grounding");
    assert_eq!(command.arg("good.json").finish().exits(0).json()["verdict"], "pass");
}

#[test]
fn jsonl_gives_a_line_for_a_line_even_a_bad_one() {
    let (good, bad) = (request("The crew size was 4."), request("The crew size was 6."));
    let home = Home::new();
    let mut command = home.remand(&["judge", "--jsonl", "--grounding", "lexical"]);
    let lines = command.feed(format!("{good}\r\n{{oops\n\n{bad}")).exits(2).json_lines();
    let verdicts: Vec<_> = lines.iter().map(|line| line["verdict"].as_str()).collect();
    assert_eq!((verdicts, &lines[1]["line"]), (vec![Some("pass"), None, Some("retry")], &json!(2)));
    command.feed(format!("{good}\n{bad}\n")).exits(1);
    command.feed(format!("{good}\n")).exits(0);
}

#[test]
fn a_bad_request_exits_2_and_runs_no_command() {
    let home = Home::new();
    let command = json!({"agent_output": "4", "checks": [{"type": "command", "run": "touch ran"}]});
    for (input, cause) in [
        (String::new(), "a request looks like"),
        (r#"{"task": "Count."}"#.into(), "agent_output"),
        (format!("{0}\n{0}", request("4")), "--jsonl"),
        (command.to_string(), "local settings"),
        (json!({"agent_output": "4", "criteria": "It is polite."}).to_string(), "judge_model"),
    ] {
        assert_eq!(home.remand(&["judge"]).feed(input).exits(2).says(cause).stdout, "");
    }
    assert!(!home.path("ran").exists());
}

#[test]
fn an_outage_of_the_judges_model_is_no_verdict() {
    let input = json!({"agent_output": "Four.", "criteria": ["It is polite."]}).to_string();
    let ended = Home::new().remand_on(&mock([Reply::status(503)]), &["judge"]).feed(input);
    assert_eq!(ended.exits(3).stdout, "");
}

#[test]
fn a_line_that_is_too_long_spoils_no_other() {
    let input =
        format!("{}\n{{\"agent_output\": \"4\"}}\n", "x".repeat(remand::internal::text::MAX_BYTES as usize + 100));
    let lines = Home::new().remand(&["judge", "--jsonl"]).feed(input).exits(2).says("line 1").json_lines();
    assert!(lines.len() == 2 && lines[1]["verdict"] == "pass", "{lines:?}");
}
