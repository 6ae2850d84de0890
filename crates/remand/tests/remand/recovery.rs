//! Resends, waits and fallbacks.

use remand::{Status, Stop};
use remand_mock::Reply;

use crate::support::{agent, agent_with_fallback, eventually, mock, outcome, results};

#[tokio::test]
async fn n_retries_make_at_most_n_plus_one_requests() {
    for retries in 0..4 {
        let mock = mock([Reply::status(503)]);
        let outcome = outcome(agent(&mock).retries(retries)).await;
        assert_eq!((outcome.status, outcome.stop), (Status::Failed, Stop::Transient));
        assert_eq!((mock.count(), outcome.calls), (retries as usize + 1, retries + 1));
    }
}

#[tokio::test]
async fn a_long_rate_limit_moves_on_to_a_ready_fallback() {
    let (primary, spare) = (mock([Reply::status(429).retry_after(60.0)]), mock([Reply::text("4")]));
    let outcome = outcome(agent_with_fallback(&primary, &spare)).await;
    assert_eq!(results(&outcome), ["rate_limited", "ok"]);
    assert_eq!((outcome.attempts[0].hint_ms, outcome.attempts[0].wait_ms), (Some(60_000), 0));
    assert_eq!(outcome.model.as_deref(), Some("spare/large"));
}

#[tokio::test]
async fn dropping_a_run_cancels_its_request() {
    let mock = mock([Reply::silence()]);
    let agent = agent(&mock).build().unwrap();
    tokio::select! {
        _ = agent.run("Hello") => panic!("a silent provider answered"),
        () = eventually("the request arrives", || mock.open() == 1) => {}
    }
    eventually("the request is closed", || mock.open() == 0).await;
}
