//! The programs that Remand starts: `--exec`, command checks and MCP servers.

use std::process::Command;

use remand_mock::Reply;

use crate::support::{Ended, Finish, Home, KEY, eventually, mock};

/// Starts a grandchild that ignores SIGTERM, writes its id to the file `pid`, and waits for it.
pub(crate) const STUBBORN: &str = "sh -c 'trap \"\" TERM; echo $$ >pid.new; mv pid.new pid; exec sleep 600' & wait";

pub(crate) fn stubborn_pid(home: &Home) -> String {
    eventually("the grandchild starts", || home.path("pid").exists());
    std::fs::read_to_string(home.path("pid")).unwrap().trim().to_owned()
}

/// An orphan stays a zombie in a container whose first process reaps none.
pub(crate) fn assert_ends(pid: &str) {
    eventually("the grandchild ends", || {
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
        state.trim_ascii().first().is_none_or(|state| *state == b'Z')
    });
}

#[test]
fn a_program_gets_the_reasons_on_stdin() {
    let agent = "if grep -q 'must contain\\|\"4\"'; then echo 4; else echo six; fi";
    let check = r#"{"type": "contains", "value": "4"}"#;
    let ended = Home::new().remand(&["run", "--exec", agent, "--check", check, "Count."]).finish();
    assert_eq!(ended.exits(0).stdout, "4\n");
}

#[test]
fn a_failed_launch_is_a_draft_but_exit_75_is_a_resend() {
    for (code, drafts, exit) in [("1", [1, 2], 1), ("75", [1, 1], 3)] {
        let (home, agent) = (Home::new(), format!("cat >>prompts; echo disk full >&2; exit {code}"));
        let mut command = home.remand(&["run", "--json", "--exec", &agent, "Count."]);
        command.args(["--retries", "1", "--max-attempts", "2", "--backoff", "0"]);
        let outcome = command.finish().exits(exit).says("disk full").json();
        let attempts = outcome["attempts"].as_array().unwrap();
        assert!(attempts.iter().map(|attempt| &attempt["draft"]).eq(&drafts), "{attempts:?}");
        assert!(std::fs::read_to_string(home.path("prompts")).unwrap().contains("disk full"));
    }
}

#[test]
fn with_a_command_check_the_state_of_files_is_what_counts() {
    let home = Home::new();
    let check = "test $(wc -l <work) -eq 3 || { echo too few lines; false; }";
    let arguments = ["run", "--json", "--exec", "echo >>work", "--check-command", check, "Work."];
    assert_eq!(home.remand(&arguments).finish().exits(0).json()["calls"], 3);
}

#[test]
fn a_command_that_cannot_start_is_no_verdict() {
    let home = Home::new();
    let mut command = home.remand(&["run", "--json", "--exec", "cat", "Hello"]);
    let outcome = command.args(["--check-command", "no-such-check"]).finish().exits(3).json();
    assert_eq!((outcome["stop"].as_str(), outcome["calls"].as_u64()), (Some("judge_unavailable"), Some(1)));
    home.remand(&["run", "--exec", "no-such-agent", "Hello"]).finish().exits(3).says("no-such-agent");
}

#[test]
fn a_program_may_ignore_a_large_prompt_and_flood_stderr() {
    let agent = "yes | head -c 1000000 >&2; echo 4";
    let ended = Home::new().remand(&["run", "--exec", agent, "-"]).feed("word ".repeat(200_000));
    assert_eq!(ended.exits(0).stdout, "4\n");
}

#[test]
fn a_timeout_ends_the_whole_process_group() {
    let check = serde_json::json!({"type": "command", "run": STUBBORN, "timeout": 1}).to_string();
    for (arguments, code) in [
        (["--exec", STUBBORN, "--timeout", "1"], 3),
        (["--exec", STUBBORN, "--deadline", "1"], 3),
        (["--exec", "cat", "--check", &check], 1),
    ] {
        let home = Home::new();
        home.remand(&["run", "--max-attempts", "1", "Work."]).args(arguments).finish().exits(code);
        assert_ends(&stubborn_pid(&home));
    }
}

#[test]
fn nothing_outlives_the_command_however_it_is_ended() {
    let mock = mock([Reply::text("4")]);
    for flag in ["--exec", "--check-command", "--mcp"] {
        for (signal, code) in [("INT", Some(130)), ("TERM", Some(143)), ("KILL", None)] {
            let home = Home::new();
            let remand = home.remand_on(&mock, &["run", flag, STUBBORN, "Work."]).spawn().unwrap();
            let pid = stubborn_pid(&home);
            let kill = format!("kill -s {signal} {}", remand.id());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
            assert_eq!(Ended::of(remand).code, code, "{flag} {signal}");
            assert_ends(&pid);
        }
    }
}

#[test]
fn an_mcp_server_inherits_no_provider_key() {
    let (home, mock) = (Home::new(), mock([]));
    home.write("config/remand/remand.toml", "providers.lab.api_key_env = 'LAB_SECRET'");
    let mut command = home.remand_on(&mock, &["run", "--mcp", "env >environment", "Hello"]);
    for name in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "LAB_SECRET", "REMAND_API_KEYS", "TEMPORAL_API_KEY"] {
        command.env(name, KEY);
    }
    command.env("GITHUB_TOKEN", "its-own").finish().exits(3).says("MCP server 1 (env)");
    let environment = std::fs::read_to_string(home.path("environment")).unwrap();
    assert!(environment.contains("its-own") && !environment.contains(KEY), "{environment}");
}

#[test]
fn an_mcp_url_gets_its_own_token_and_no_other() {
    let (home, server) = (Home::new(), mock([]));
    let url = format!("{}/chat/completions token_env=TOOLS_TOKEN", server.openai_url());
    let mut command = home.remand_on(&server, &["run", "--mcp", &url, "Hello"]);
    command.env("TOOLS_TOKEN", "its-own").finish().exits(3);
    let tokens: Vec<_> = server.requests().iter().map(|r| r.headers["authorization"].clone()).collect();
    assert_eq!(tokens, ["Bearer its-own"]);
}
