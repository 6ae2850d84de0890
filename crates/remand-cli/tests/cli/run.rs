//! `remand run`.

use remand_mock::Reply;
use serde_json::json;

use crate::support::{Finish, Home, KEY, mock, skip};

const HAS_FOUR: &str = r#"{"type":"contains","value":"4"}"#;

#[test]
fn stdout_gets_the_accepted_answer_and_nothing_else() {
    let mock = mock([Reply::status(503), Reply::text("Six."), Reply::text("It was 4.")]);
    let ended = Home::new().remand_on(&mock, &["run", "--check", HAS_FOUR, "Crew size?"]).finish();
    assert_eq!(ended.exits(0).stdout, "It was 4.\n");
    assert_eq!(mock.count(), 3);
}

#[test]
fn the_exit_code_tells_a_rejection_from_an_outage() {
    for (reply, status, code) in [(Reply::text("Six."), "rejected", 1), (Reply::status(503), "failed", 3)] {
        let arguments = ["run", "--json", "--check", HAS_FOUR, "Crew size?"];
        let outcome = Home::new().remand_on(&mock([reply]), &arguments).finish().exits(code).json();
        assert_eq!(outcome["status"], status);
        assert!(outcome["output"].is_null());
    }
}

#[test]
fn the_outcome_has_the_documented_fields() {
    let mock = mock([Reply::status(429).retry_after(0.02), Reply::text("It was 4.").usage(7, 3)]);
    let ended = Home::new().remand_on(&mock, &["run", "--json", "-"]).feed("\u{feff}Crew size?\n");
    let outcome = ended.exits(0).json();
    assert_eq!(mock.requests()[0].text().trim_end(), "Crew size?");
    assert!(outcome["id"].as_str().unwrap().starts_with("run_"));
    for (place, value) in [
        ("/status", json!("accepted")),
        ("/output", json!("It was 4.")),
        ("/stop", json!("passed")),
        ("/verdict/verdict", json!("pass")),
        ("/attempts/0/model", json!("openai/gpt-6-luna")),
        ("/attempts/0/result", json!("rate_limited")),
        ("/attempts/0/hint_ms", json!(20)),
        ("/attempts/1/hint_ms", json!(null)),
        ("/tools", json!([])),
        ("/calls", json!(2)),
        ("/cached", json!(false)),
        ("/usage", json!({"input_tokens": 7, "output_tokens": 3})),
    ] {
        assert_eq!(outcome.pointer(place), Some(&value), "{place}");
    }
}

#[test]
fn a_rejection_prints_its_reasons_on_stderr_and_at_most_the_fallback_answer() {
    let (home, mock) = (Home::new(), mock([Reply::text("Six.")]));
    let mut command = home.remand_on(&mock, &["run", "--check", HAS_FOUR, "Crew size?"]);
    assert_eq!(command.finish().exits(1).says("\"4\"").stdout, "");
    command.args(["--fallback-answer", "Ask later."]);
    assert_eq!(command.finish().exits(1).stdout, "Ask later.\n");
}

#[test]
fn debug_writes_a_line_for_each_attempt() {
    let mock = mock([Reply::reset(), Reply::text("4")]);
    let ended = Home::new().remand_on(&mock, &["run", "--debug", "Crew size?"]).finish();
    ended.exits(0).says("[Retry 1] Connection error.").says("Verdict: pass");
}

#[test]
fn a_stream_never_puts_a_rejected_draft_on_stdout() {
    let replies = [Reply::cut("It is"), Reply::text("Six."), Reply::text("It was 4.")];
    let arguments = ["run", "--stream", "--check", HAS_FOUR, "Crew size?"];
    let ended = Home::new().remand_on(&mock(replies.clone()), &arguments).finish();
    assert_eq!(ended.exits(0).says("Six.").stdout, "It was 4.\n");

    let ended = Home::new().remand_on(&mock(replies), &arguments).arg("--json").finish().exits(0);
    let events = ended.json_lines();
    assert_eq!(events.iter().filter(|event| event["type"] == "restart").count(), 2);
    assert_eq!(events.last().unwrap()["output"], "It was 4.");
}

#[test]
fn a_schema_returns_the_json_alone() {
    let home = Home::new();
    home.write("crew.json", r#"{"type": "object", "required": ["size"]}"#);
    let mock = mock(["{}", "Here:\n```json\n{\"size\": 4}\n```"].map(Reply::text));
    let ended = home.remand_on(&mock, &["run", "--schema", "crew.json", "Crew size?"]).finish();
    assert_eq!(ended.exits(0).json(), json!({"size": 4}));
}

#[test]
fn an_answer_is_held_to_a_file_of_evidence() {
    let home = Home::new();
    let utf16 = "\u{feff}The crew size was 4.\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    home.write("notes.txt", utf16.collect::<Vec<_>>());
    let mock = mock(["The crew size was 6.", "The crew size was 4."].map(Reply::text));
    let arguments = ["run", "--grounding", "lexical", "--evidence-file", "notes.txt", "Crew size?"];
    assert_eq!(home.remand_on(&mock, &arguments).finish().exits(0).stdout, "The crew size was 4.\n");
}

#[test]
fn named_agents_run_in_a_row() {
    let home = Home::new();
    home.write("config/remand/remand.toml", "agents.a.system = 'Count.'\nagents.b.system = 'Write.'");
    let mock = mock(["Four.", "It was 4."].map(Reply::text));
    let arguments = ["run", "--json", "--agent", "a,b", "--check", HAS_FOUR, "Crew size?"];
    let outcome = home.remand_on(&mock, &arguments).finish().exits(0).json();
    assert_eq!([&outcome["stages"][0]["output"], &outcome["output"]], ["Four.", "It was 4."]);
    assert_eq!(mock.requests()[1].text(), "Write.\nFour.\n\nRequirements:\n- Include \"4\".");
}

#[test]
fn the_cache_lasts_from_one_command_to_the_next() {
    let (home, mock) = (Home::new(), mock([Reply::text("4")]));
    let is_hit = || {
        let ended = home.remand_on(&mock, &["run", "--json", "--cache", "Crew size?"]).finish();
        ended.exits(0).json()["cached"] == true
    };
    assert_eq!([is_hit(), is_hit()], [false, true]);
    home.remand(&["cache", "clear"]).finish().exits(0);
    assert_eq!((is_hit(), mock.count()), (false, 2));
}

#[test]
fn no_output_holds_a_key() {
    let echo = json!({"error": {"message": format!("Incorrect API key provided: {KEY}")}});
    let refusal = Reply::raw(401, [("content-type", "application/json")], echo.to_string());
    let home = Home::new();
    for (reply, extra) in [
        (refusal, ["--max-attempts", "2"]),
        (Reply::text("4"), ["--check-command", "echo $OPENAI_API_KEY; false"]),
        (Reply::text("4"), ["--exec", "echo $OPENAI_API_KEY >&2; false"]),
    ] {
        let mock = mock([reply]);
        let mut command = home.remand_on(&mock, &["run", "--json", "--stream", "--debug", "Hello"]);
        let ended = command.args(extra).finish().says("[redacted]");
        let sent: String = mock.requests().iter().map(|request| request.text()).collect();
        assert!(!format!("{ended:?} {sent}").contains(KEY), "{ended:#?}");
    }
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let (home, mock) = (Home::new(), mock([Reply::text("4")]));
    let (_, writer) = std::io::pipe().unwrap();
    let ended = home.remand_on(&mock, &["run", "Hello"]).stdout(writer).finish();
    assert_eq!(ended.stderr, "");
}

#[test]
fn the_local_model_answers_and_is_judged_without_a_key() {
    let home = Home::new();
    let mut command = home.remand(&["run", "--json", "--model", "local", "--check", HAS_FOUR]);
    command.args(["--grounding", "lexical", "--temperature", "0"]);
    command.args(["--evidence", "The crew size was 4.", "State the crew size."]);
    // The user's own model cache, and their way to the hub.
    command.envs(std::env::vars().filter(|(name, _)| {
        let name = name.to_uppercase();
        ["HOME", "XDG_CACHE_HOME"].contains(&&*name)
            || name.ends_with("_PROXY")
            || ["HF_", "SSL_"].iter().any(|prefix| name.starts_with(prefix))
    }));
    let ended = command.finish();
    if ended.stderr.contains("is not downloaded yet") {
        return skip("the local model");
    }
    let outcome = ended.exits(0).json();
    assert_eq!(outcome["model"], "local");
    assert!(outcome["verdict"]["checked"].as_array().unwrap().contains(&json!("grounding")));
}

#[test]
fn a_slip_in_the_arguments_is_named_and_nothing_is_done() {
    for (arguments, cause) in [
        (&["run", "Crew?", "--exec", " "][..], "`exec` is empty"),
        (&["review", "aprove", "run_1"], "use approve"),
        (&["review", "delete", "run_1"], "1 id named no review"),
    ] {
        Home::new().remand(arguments).finish().exits(2).says(cause);
    }
}

#[test]
fn a_programs_stderr_is_shown_when_asked_for() {
    let run = |flags: &[&str]| {
        let arguments = ["run", "Fix it.", "--exec", "printf 'editing\\nsaved' >&2", "--check-command", "false"];
        Home::new().remand(&arguments).args(flags).finish().exits(1).says("are still there").stderr
    };
    for flags in
        [&["--debug"][..], &["--stream"], &["--stream", "--debug"], &["--debug", r#"--check={"type":"no_secrets"}"#]]
    {
        assert_eq!(run(flags).matches("[exec] editing\n[exec] saved\n").count(), 3, "{flags:?}");
    }
    assert!(!run(&[]).contains("editing"));
}

#[test]
fn a_secret_on_a_programs_stderr_is_masked_across_lines() {
    const SECRET: &str = "Zq8Lm3Xv9Tb2Kd7Wn4Rc6Yh1Pf5Gs0Ja8Ue3Mi";
    let program = format!("echo api_key: >&2; sleep 0.1; echo {SECRET} >&2; echo Done.");
    let arguments = ["run", "Go.", "--stream", "--exec", &program, r#"--check={"type":"no_secrets"}"#];
    let ended = Home::new().remand(&arguments).finish().exits(0).says("[exec] api_key");
    assert!(!ended.stderr.contains(SECRET), "{ended:?}");
}
