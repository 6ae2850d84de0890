//! The dashboard in Chromium. Each test makes some runs, and then plays the scene of its name in `browser.py`.

use std::process::Command;

use remand_mock::{Mock, Reply};
use remand_server::Limits;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::dashboard::{ANN, get, grounded, start, with_keys};
use crate::support::{CHAT, Running, ask, config, mock};

const HOSTILE: &str =
    "Café 🚀 <script>document.title='pwned'</script><img src=x onerror=alert(1)></textarea>.\nThe crew size was 6.";
const WRONG: &str = "The crew size was 6.";

/// Returns false if there is no browser.
async fn play(server: Running, scene: &str, arguments: &[&str]) -> bool {
    let python = |script| {
        let mut command = Command::new("python3");
        command.args(["-c", script]).env("no_proxy", "127.0.0.1");
        command
    };
    let found = python("import playwright, shutil; assert shutil.which('chromium')").output();
    if !found.is_ok_and(|found| found.status.success()) {
        remand_mock::skip("chromium on PATH, and python3 with playwright");
        return false;
    }
    let mut command = python(include_str!("browser.py"));
    command.args([&format!("http://{}", server.0), scene]).args(arguments);
    let played = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
    assert!(played.status.success(), "{}", String::from_utf8_lossy(&played.stderr));
    true
}

/// A server without keys, whose providers `a` and `b` are these. `more` goes into the table of `b`.
async fn with_two(settings: &str, [a, b]: [&Mock; 2], more: &str) -> (TempDir, Running) {
    let folder = tempfile::tempdir().unwrap();
    let settings = format!("ledger = '{}'\n{settings}", folder.path().join("ledger.sqlite").display());
    let config = config(&settings, &[("openai", a), ("openai", b)]) + more;
    (folder, Running::with(&config, &[], Limits::default()).await)
}

/// Makes a run, and returns its id.
async fn run(server: Running, more: Value) -> String {
    server.send("POST", CHAT, ANN, ask(CHAT, more).to_string()).await.header("x-remand-id").to_owned()
}

async fn assert_decided(server: Running, id: &str, state: &str, output: Option<&str>) {
    let review = get(server, &format!("/v1/reviews/{id}"), ANN).await.json();
    assert_eq!((&review["state"], &review["output"]), (&json!(state), &json!(output)));
}

#[tokio::test]
async fn every_page_works_by_keyboard() {
    let mock = mock([Reply::status(503), Reply::text(HOSTILE)]);
    let (_folder, server) = with_keys(&mock).await;
    let (first, second) = (grounded(server).await, grounded(server).await);
    if play(server, "every_page", &[HOSTILE]).await {
        assert_decided(server, &first, "approved", Some(HOSTILE)).await;
        assert_decided(server, &second, "edited", Some("It was\n4.")).await;
    }
}

#[tokio::test]
async fn a_wait_that_another_run_caused_is_shown() {
    let mock = mock([Reply::status(429).retry_after(2.0), Reply::text("Four.")]);
    let (_folder, server) = start("", &[], &mock).await;
    let second = async {
        crate::support::until(|| mock.count() == 1).await;
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        run(server, json!({})).await
    };
    let (_, second) = tokio::join!(run(server, json!({})), second);
    play(server, "shared_wait", &[&second]).await;
}

#[tokio::test]
async fn each_cause_is_beside_its_model() {
    let (first, spare) = (mock([Reply::quota()]), mock([Reply::text("Four."), Reply::auth()]));
    let (_folder, server) = with_two("fallback = 'b/two'", [&first, &spare], "").await;
    let (answered, failed) = (run(server, json!({})).await, run(server, json!({})).await);
    play(server, "causes", &[&answered, &failed]).await;
}

#[tokio::test]
async fn a_restart_loses_no_correction_and_breaks_no_sign_out() {
    let mock = mock([Reply::text(WRONG)]);
    let (_folder, server) = with_keys(&mock).await;
    let id = grounded(server).await;
    if play(server, "restart", &[&id]).await {
        assert_decided(server, &id, "edited", Some("It was \"4\" &\n<no> more.")).await;
    }
}

#[tokio::test]
async fn a_slip_in_a_review_is_asked_about() {
    let mock = mock([Reply::text(WRONG)]);
    let (_folder, server) = with_keys(&mock).await;
    let ids = [grounded(server).await, grounded(server).await, grounded(server).await];
    if play(server, "slips", &[&ids[0], &ids[1], &ids[2]]).await {
        assert_decided(server, &ids[0], "edited", Some("It was 4.")).await;
        assert_decided(server, &ids[1], "approved", Some(WRONG)).await;
        assert_decided(server, &ids[2], "rejected", None).await;
    }
}

#[tokio::test]
async fn a_run_shows_its_conversation_tool_call_key_and_metadata() {
    let mock =
        mock([Reply::text("Hello."), Reply::tool_call("refund", json!({"order": "<A-17>"})), Reply::text(WRONG)]);
    let (_folder, server) = start("review = true\nretain = true\nmax_attempts = 1", &["key-of-ann"], &mock).await;
    run(server, json!({})).await;
    let tools = json!([{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]);
    let called = run(server, json!({"tools": tools, "remand": {"metadata": {"user": "u7 & co", "ticket": 12}}})).await;
    let turns = [("user", "Who flew?"), ("assistant", "Shall I look up the crew?"), ("user", "Yes please")];
    let messages = turns.map(|(role, content)| json!({"role": role, "content": content}));
    let queued =
        run(server, json!({"messages": messages, "remand": {"checks": {"type": "contains", "value": "4"}}})).await;
    play(server, "texts", &[&called, &queued]).await;
}

#[tokio::test]
async fn a_cost_is_beside_the_tokens_of_the_same_runs() {
    let (free, priced) = (mock([Reply::text("Four.").usage(4000, 1000)]), mock([Reply::text("Four.").usage(80, 20)]));
    let prices = "prices = {two = {input = 1000, output = 1000}}";
    let (_folder, server) = with_two("cache = true", [&free, &priced], prices).await;
    for model in ["a/one", "a/one", "b/two"] {
        run(server, json!({"model": model})).await;
    }
    play(server, "prices", &[]).await;
}

#[tokio::test]
async fn a_trial_says_what_was_not_checked_and_is_no_run() {
    let mock = mock([Reply::text("Four.")]);
    let (_folder, server) = with_keys(&mock).await;
    run(server, json!({})).await;
    play(server, "trials", &[]).await;
}

#[tokio::test]
async fn an_empty_dashboard_gives_a_command_that_works() {
    let mock = mock([Reply::text("Hello.")]);
    let (_folder, server) = with_keys(&mock).await;
    play(server, "first_request", &[]).await;
}

#[tokio::test]
async fn a_running_stream_is_not_said_to_have_expired() {
    let mock = mock([Reply::stall("The crew size was ")]);
    let (_folder, server) = start("", &[], &mock).await;
    play(server, "running_stream", &[]).await;
}
