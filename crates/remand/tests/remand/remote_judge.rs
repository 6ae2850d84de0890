//! `judge_url`. python/tests/test_remote_judge.py has the cases that need a server which judges.

use remand::{Check, Decision, Stop};
use remand_mock::Reply;

use crate::support::{agent, mock, outcome};

#[tokio::test]
async fn an_address_that_does_not_judge_gives_no_verdict_and_spends_no_draft() {
    let (provider, elsewhere) = (mock([Reply::text("It was 4.")]), mock([]));
    let outcome = outcome(agent(&provider).judge_url(elsewhere.url())).await;
    assert_eq!((outcome.stop, outcome.output, outcome.verdict), (Stop::JudgeUnavailable, None, None));
    assert_eq!((provider.count(), &*elsewhere.requests()[0].path), (1, "/v1/judge"));
}

#[tokio::test]
async fn what_a_check_rejects_is_never_referred() {
    let (provider, elsewhere) = (mock([Reply::text("Six.")]), mock([]));
    let builder = agent(&provider).judge_url(elsewhere.url()).checks(Check::contains("4"));
    assert_eq!(outcome(builder).await.verdict.unwrap().decision, Decision::Retry);
    assert_eq!(elsewhere.count(), 0);
}

#[test]
fn the_key_is_neither_printed_nor_serialized() {
    let provider = mock([]);
    let builder = agent(&provider).judge_url(provider.url()).judge_api_key("judge-secret");
    let settings = builder.clone().build().unwrap().settings().clone();
    let shown = format!("{builder:?} {settings:?} {}", serde_json::json!(settings));
    assert!(shown.contains("judge_api_key") && !shown.contains("judge-secret"), "{shown}");
}
