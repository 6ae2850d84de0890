use std::process::Command;

use remand_mock::{Mock, Reply, Script, Strict};
use serde_json::json;

#[test]
fn the_official_python_sdks_read_every_dialect() {
    let found = Command::new("python3").args(["-c", "import anthropic, openai"]).output();
    if !found.is_ok_and(|found| found.status.success()) {
        return remand_mock::skip("the openai and anthropic packages for python3");
    }
    let replies = vec![
        Reply::quota().when("spend").header("x-should-retry", "false"),
        Reply::error_after("Half").when("break"),
        Reply::text("It is sunny.").when("22 degrees"),
        Reply::text("Let me look.").thinking("A tool knows.").calling("weather", json!({"city": "Lisbon"})),
    ];
    let mocks = [Strict::OpenAI, Strict::Anthropic].map(|strict| {
        let script =
            Script { replies: replies.clone(), strict: Some(strict), key: Some("k".into()), ..Script::default() };
        Mock::play(script).unwrap()
    });
    let run = Command::new("python3")
        .args(["-c", include_str!("sdks.py"), &mocks[0].openai_url(), &mocks[1].url()])
        .env("no_proxy", "127.0.0.1")
        .output()
        .unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
}
