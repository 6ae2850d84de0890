//! Every command in the manual runs as it is written, each page in a folder of its own. One that cannot run
//! here still has its arguments parsed, and its files found.
#![cfg(unix)]

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use remand_mock::{Mock, Reply};

use crate::docs::{ANSWER, blocks, pages, root};
use crate::support::{Home, KEY, Running, free_port, mock, skip};

/// Stands in for the programs that the examples call.
const PRELUDE: &str = include_str!("examples.sh");

/// What the examples expect to find.
const FILES: [(&str, &str); 3] = [
    ("reviews.csv", "text\nGood.\nBad.\n"),
    ("rows.csv", "text\nGood.\nBad.\n"),
    ("rows.jsonl", r#"{"agent_output": "It was 4.", "evidence": "It was 4.", "supported": true}"#),
];

/// The commands of one block, and what it shows them to print.
fn example(language: &str, block: &str) -> Option<(String, String)> {
    match language {
        "sh" | "text" if language == "sh" || block.starts_with("remand ") => Some((block.to_owned(), String::new())),
        "console" => {
            let (command, shown) = block.strip_prefix("$ ").unwrap().trim_end().rsplit_once('\n').unwrap();
            Some((format!("{{ {command}\n}} || [ $? = 1 ]"), shown.trim_end_matches('…').to_owned()))
        }
        "text" if block.starts_with("--") => {
            Some((block.lines().map(|flags| format!("note run {flags} TASK\n")).collect(), String::new()))
        }
        _ => None,
    }
}

fn has_temporal() -> bool {
    let is_installed = Command::new("temporal").arg("--version").output().is_ok();
    if !is_installed {
        skip("temporal");
    }
    is_installed && cfg!(feature = "temporal")
}

/// What it takes to find or fetch the default models. Only CI is asked to download them.
fn hub_variables() -> Vec<(String, String)> {
    if std::env::var("CI").as_deref() != Ok("true") {
        skip("CI=true to run the example of a local model");
        return Vec::new();
    }
    let cache = std::env::var("XDG_CACHE_HOME").unwrap_or_else(|_| std::env::var("HOME").unwrap() + "/.cache");
    let is_for_hub = |name: &str| ["HF_", "SSL_"].iter().any(|it| name.starts_with(it)) || name.ends_with("_PROXY");
    let given = std::env::vars().filter(|(name, _)| is_for_hub(&name.to_uppercase()));
    [("HF_HOME".to_owned(), cache + "/huggingface")].into_iter().chain(given).collect()
}

/// Runs `commands`, and returns their stdout.
fn run(home: &Home, provider: &Mock, commands: &str) -> String {
    let (gateway, temporal) = (format!("127.0.0.1:{}", free_port()), free_port().to_string());
    let commands = commands.replace("127.0.0.1:8787", &gateway).replace(":7233", &format!(":{temporal}"));
    let remand = home.remand_on(provider, &[]);
    let mut shell = Command::new("bash");
    shell.args(["-ec", &format!("{PRELUDE}\n{commands}")]).current_dir(home.path("")).process_group(0);
    shell.env_clear().envs(remand.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("ANTHROPIC_BASE_URL", provider.url()).env("ANTHROPIC_API_KEY", KEY).env("HF_HUB_OFFLINE", "1");
    shell.env("MISTRAL_BASE_URL", provider.openai_url()).env("MISTRAL_API_KEY", KEY);
    shell.env("BINARY", remand.get_program()).env("ROOT", root()).env("GATEWAY", gateway);
    if commands.contains("--temporal") && has_temporal() {
        shell.env("SERVER_PORT", temporal);
    }
    if commands.contains("--model local ") {
        shell.envs(hub_variables());
    }
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(home.path(name)).unwrap());
    let code = Running::start(shell.stdin(std::process::Stdio::null()).stdout(stdout).stderr(stderr)).code();
    let read = |name| std::fs::read_to_string(home.path(name)).unwrap();
    assert_eq!(code, Some(0), "{commands}\n{}", read("stderr"));
    read("stdout")
}

/// Tries a page's examples, and returns how many calls of `remand` they hold.
fn try_page(page: &Path) -> usize {
    let (home, provider) = (Home::new(), mock([Reply::text(ANSWER)]));
    FILES.iter().for_each(|(name, text)| drop(home.write(name, text)));
    for (commands, shown) in blocks(page).iter().filter_map(|(language, block)| example(language, block)) {
        let printed = run(&home, &provider, &commands);
        assert!(printed.starts_with(&shown), "{commands}\n{printed}");
    }
    let calls = std::fs::read_to_string(home.path("calls")).unwrap_or_default();
    for call in calls.split_terminator('\x1e') {
        if let Err(error) = remand_cli::definition().try_get_matches_from(call.split_terminator('\x1f')) {
            assert!(!error.use_stderr(), "{}: {call:?}\n{error}", page.display());
        }
    }
    let lines = |name| std::fs::read_to_string(home.path(name)).unwrap().lines().count();
    match page.file_name().unwrap().to_str().unwrap() {
        "ledger.md" => assert_eq!(lines("labelled.jsonl"), 2),
        "batch.md" => assert_eq!((lines("fr.csv"), provider.count()), (3, 2)),
        "temporal.md" if has_temporal() => assert_eq!((lines("out.csv"), provider.count()), (3, 2)),
        _ => {}
    }
    calls.matches('\x1e').count()
}

#[test]
fn every_command_in_the_manual_runs_or_at_least_parses() {
    assert!(pages().iter().map(|page| try_page(page)).sum::<usize>() > 25);
}
