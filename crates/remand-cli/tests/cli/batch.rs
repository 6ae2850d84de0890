//! `remand batch`, killed, interrupted and short of room.
#![cfg(unix)]

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use remand_mock::{Mock, Reply};
use serde_json::Value;

use crate::support::{Ended, Finish, Home, mock};

const BATCH: [&str; 6] = ["batch", "in.csv", "--prompt", "Say {text}", "--out", "out.jsonl"];

fn home_with(rows: usize) -> Home {
    let home = Home::new();
    home.write("in.csv", (1..=rows).fold("text\n".to_owned(), |csv, row| csv + &format!("row {row}\n")));
    home
}

fn batch(home: &Home, mock: &Mock, more: &[&str]) -> Command {
    home.remand_on(mock, &[&BATCH, more].concat())
}

fn column(home: &Home, name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(home.path("out.jsonl")).expect("an output");
    text.lines().map(|line| line.parse::<Value>().expect("JSON")[name].take()).collect()
}

#[track_caller]
fn assert_each_row_once(home: &Home, rows: usize) {
    assert_eq!(column(home, "output"), (1..=rows).map(|row| format!("Say row {row}")).collect::<Vec<_>>());
}

fn wait_until(has_happened: impl Fn() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn interrupt(child: &Child) {
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().expect("a shell").success());
}

#[test]
fn twenty_kills_lose_no_row_and_repeat_no_more_than_was_in_flight() {
    const ROWS: usize = 1500;
    let (home, mock) = (home_with(ROWS), mock([Reply::echo().delay(0.003)]));
    let mut dice = fastrand::Rng::with_seed(7);
    for kill in 1..=20 {
        let (mut child, before) = (batch(&home, &mock, &["--concurrency", "4"]).spawn().unwrap(), mock.count());
        // Every fourth kill comes while the batch is starting, and the others among its requests.
        let requests = if kill % 4 == 1 { 0 } else { dice.usize(1..40) };
        wait_until(|| mock.count() >= before + requests);
        std::thread::sleep(Duration::from_micros(dice.u64(..40_000)));
        child.kill().unwrap();
        child.wait().unwrap();
        let prompts: std::collections::HashSet<_> = mock.requests().iter().map(|it| it.body.to_string()).collect();
        assert!(mock.count() - prompts.len() <= 4 * kill);
    }
    batch(&home, &mock, &[]).finish().exits(0);
    assert_each_row_once(&home, ROWS);
    assert!((ROWS + 1..=ROWS + 4 * 20).contains(&mock.count()), "{} requests", mock.count());
}

#[test]
fn a_full_disk_is_a_clear_error_that_loses_nothing() {
    let (home, mock) = (home_with(300), mock([Reply::echo()]));
    let plain = batch(&home, &mock, &["--concurrency", "2"]);
    let mut short_of_room = Command::new("sh");
    short_of_room
        .args(["-c", "trap '' XFSZ; ulimit -f 800; exec \"$@\"", "sh"])
        .arg(plain.get_program())
        .args(plain.get_args())
        .env_clear()
        .envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(home.path(""));
    let ended = short_of_room.output().unwrap();
    let error = String::from_utf8_lossy(&ended.stderr);
    assert!(
        ended.status.code() == Some(2) && error.contains("out.jsonl.state") && error.contains("disk is full"),
        "{error}"
    );
    assert!((3..300).contains(&mock.count()), "{} requests", mock.count());

    batch(&home, &mock, &[]).finish().exits(0);
    assert_each_row_once(&home, 300);
    assert!(mock.count() <= 302);
}

#[test]
fn a_second_process_is_turned_away() {
    let (home, mock) = (home_with(1), mock([Reply::silence()]));
    let mut first = batch(&home, &mock, &[]).spawn().unwrap();
    wait_until(|| mock.count() == 1);
    let second = batch(&home, &mock, &["--restart"]).finish();
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(second.exits(2).stderr.contains("another process") && mock.count() == 1);
}

#[test]
fn ctrl_c_lets_running_rows_finish_and_a_second_stops_at_once() {
    let (home, mock) = (home_with(5), mock([Reply::echo().delay(1.5).times(2), Reply::silence()]));
    let child = batch(&home, &mock, &["--concurrency", "2"]).spawn().unwrap();
    wait_until(|| mock.count() == 2);
    interrupt(&child);
    Ended::of(child).exits(130);
    assert_eq!(column(&home, "status"), ["accepted", "accepted", "pending", "pending", "pending"]);

    let child = batch(&home, &mock, &["--concurrency", "2"]).spawn().unwrap();
    wait_until(|| mock.count() == 4);
    interrupt(&child);
    std::thread::sleep(Duration::from_millis(300));
    interrupt(&child);
    Ended::of(child).exits(130);

    mock.replace([Reply::echo()]);
    batch(&home, &mock, &[]).finish().exits(0);
    assert_each_row_once(&home, 5);
    assert_eq!(mock.count(), 7);
}

#[test]
fn a_dry_run_sends_nothing_and_a_trial_is_not_paid_twice() {
    let (home, mock) = (home_with(8), mock([Reply::echo()]));
    let dry = batch(&home, &mock, &["--dry-run"]).finish().exits(0);
    assert!(dry.stdout.starts_with("--- row 1\nSay row 1\n") && dry.stderr.starts_with("8 rows"), "{dry:?}");
    assert!(mock.count() == 0 && !home.path("out.jsonl.state").exists());

    batch(&home, &mock, &["--limit", "3"]).finish().exits(0);
    assert_each_row_once(&home, 3);
    let summary = batch(&home, &mock, &["--json"]).finish().exits(0).json();
    assert_eq!((mock.count(), &summary["resumed"], &summary["completion_rate"]), (8, &3.into(), &1.0.into()));
    assert!(batch(&home, &mock, &["--model", "openai/other"]).finish().exits(2).stderr.contains("another `model`"));
}

#[test]
fn the_end_names_each_failure_and_the_rate() {
    let (home, mock) = (home_with(4), mock([Reply::text("no").when("row 3"), Reply::echo()]));
    let settings = home.write("remand.toml", r#"checks = [{ type = "contains", value = "{text}" }]"#);
    let ended = batch(&home, &mock, &["--config", settings.to_str().unwrap()]).finish().exits(1);
    assert!(
        ended.stderr.contains("row 3 rejected: ") && ended.stderr.contains("3 of 4 rows accepted (75%)"),
        "{ended:?}"
    );
}

#[test]
fn a_rows_text_reaches_a_command_on_stdin_alone() {
    let (home, row) = (Home::new(), "$(touch a); `touch a`");
    let arguments = ["batch", "-", "--exec", "cat; printf ' {text}'", "--out", "out.jsonl"];
    home.remand(&arguments).feed(row).exits(0);
    let output = column(&home, "output").remove(0).to_string();
    assert!(output.contains(row) && output.ends_with(" {text}\"") && !home.path("a").exists(), "{output}");
}

#[test]
#[cfg(not(feature = "temporal"))]
fn a_build_without_temporal_says_how_to_get_it() {
    let home = home_with(1);
    for command in [&BATCH[..], &["worker"]] {
        let mut command = home.remand(command);
        command.args(["--temporal", "127.0.0.1:1"]);
        command.finish().exits(2).says("--features temporal");
    }
}

#[test]
fn a_dry_run_needs_no_key() {
    let arguments = ["batch", "-", "--prompt", "Say {text}", "--dry-run", "--model", "openai"];
    assert!(Home::new().remand(&arguments).feed("one").exits(0).stdout.contains("Say one"));
}
