//! The official SDKs, with their default retries, through the gateway.

use std::process::Command;

use remand_mock::{Mock, Reply, Script, Strict};
use serde_json::json;

use crate::support::{Running, mock};

/// Runs a client that takes the gateway's URL. Its providers are `a` (OpenAI), `b` (Anthropic) and `c` (out of credit).
async fn passes(program: &'static str, flag: &'static str, probe: &str, client: &'static str) {
    if !Command::new(program).args([flag, probe]).output().is_ok_and(|probe| probe.status.success()) {
        return remand_mock::skip(&format!("the official SDKs for {program}"));
    }
    let replies = vec![
        Reply::text("It is sunny.").when("22 degrees"),
        Reply::text("Let me look.").calling("weather", json!({"city": "Lisbon"})).when("Lisbon"),
        Reply::error_after("The crew, which").pace(0.05).when("Break"),
        Reply::cut("").thinking("Let me see.").pace(0.01).when("Ponder").times(1),
        Reply::text("The crew size was 4.").pace(0.002),
    ];
    let strict =
        |strict| Mock::play(Script { replies: replies.clone(), strict: Some(strict), ..Script::default() }).unwrap();
    let (openai, anthropic, spent) = (strict(Strict::OpenAI), strict(Strict::Anthropic), mock([Reply::quota()]));
    let server = Running::start(
        "[agents.safe]\nfallback_answer = 'Ask a person.'",
        &[("openai", &openai), ("anthropic", &anthropic), ("openai", &spent)],
    )
    .await;

    let run = move || {
        Command::new(program)
            .args([flag, client, &format!("http://{}", server.0)])
            .env("no_proxy", "127.0.0.1")
            .output()
    };
    let run = tokio::task::spawn_blocking(run).await.unwrap().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    assert_eq!(spent.count(), 2, "each SDK's one call to a dead quota costs one request");
}

#[tokio::test]
async fn the_python_sdks_work() {
    passes("python3", "-c", "import anthropic, openai", include_str!("sdks.py")).await;
}

#[tokio::test]
async fn the_node_sdks_work() {
    passes("node", "-e", "require('openai'); require('@anthropic-ai/sdk')", include_str!("sdks.cjs")).await;
}

#[tokio::test]
async fn vercels_sdk_works() {
    passes("node", "-e", "require('ai'); require('@ai-sdk/openai')", include_str!("vercel.cjs")).await;
}
