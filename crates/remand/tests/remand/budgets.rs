//! Caps are firm, and every token and wait is counted.

use std::sync::{Arc, Mutex};

use remand::ledger::Ledger;
use remand::{Agent, Price, Provider, Shared, Status, Stop, WaitCause};
use remand_mock::Reply;
use serde_json::json;

use crate::support::{agent, agent_with_fallback, eventually, mock, outcome, results};

#[tokio::test]
async fn a_cap_sets_the_output_limit_and_no_reply_past_it_is_accepted() {
    let mock = mock([Reply::text("4").usage(10, 100_000)]);
    let priced = Provider::at(mock.openai_url()).price("small", Price::new(0.0, 1000.0));
    for (builder, stop) in [
        (agent(&mock).max_total_tokens(500), Stop::MaxTotalTokens),
        (agent(&mock).max_total_tokens(500).max_tokens(9000), Stop::MaxTotalTokens),
        (agent(&mock).add_provider("lab", priced).max_cost(0.5), Stop::MaxCost),
    ] {
        let outcome = outcome(builder).await;
        assert_eq!((outcome.stop, outcome.output, outcome.usage.output_tokens), (stop, None, 100_000));
        let limit = mock.requests().pop().unwrap().body["max_tokens"].as_u64().unwrap();
        assert!((450..=500).contains(&limit), "{limit}");
    }
}

#[tokio::test]
async fn a_reply_that_the_cap_cuts_is_not_asked_for_again() {
    let mock = mock([Reply::truncated("Lon").usage(9, 491)]);
    let outcome = outcome(agent(&mock).max_total_tokens(500)).await;
    assert_eq!((outcome.stop, outcome.calls), (Stop::MaxTotalTokens, 1));
}

#[tokio::test]
async fn a_model_that_refuses_the_cap_s_limit_is_asked_without_it_from_then_on() {
    let refusal = json!({"error": {"message": "max_tokens is too large: this model supports at most 4096 tokens"}});
    let mock = mock([Reply::raw(400, [("content-type", "application/json")], refusal.to_string()), Reply::text("4")]);
    let agent = agent(&mock).max_total_tokens(100_000).build().unwrap();
    assert_eq!(results(&agent.run("Count.").await.unwrap().outcome), ["bad_request", "ok"]);
    assert_eq!(results(&agent.run("Count.").await.unwrap().outcome), ["ok"]);
    let limits = Vec::from_iter(mock.requests().iter().map(|request| request.body["max_tokens"].as_u64()));
    assert_eq!(limits, [Some(32_000), None, None]);
}

#[tokio::test]
async fn a_request_that_is_cut_off_is_counted_whatever_cuts_it() {
    let (mock, records) = (mock([Reply::stall("word ".repeat(40))]), Arc::new(Mutex::new(Vec::new())));
    let (shared, seen) = (Shared::default(), records.clone());
    shared.on_record(move |record| seen.lock().unwrap().push(record.usage));
    let streaming = || agent(&mock).shared(&shared).idle_timeout(60).retries(0);

    assert_eq!(outcome(streaming().deadline(1)).await.stop, Stop::Deadline);
    assert_eq!(outcome(streaming().idle_timeout(0.5)).await.stop, Stop::Timeout);
    let agent = streaming().build().unwrap();
    let mut events = agent.run("State the crew size.").stream();
    let mut text = String::new();
    while text.len() < 190 {
        if let remand::Event::Text { text: more, .. } = events.next().await.unwrap().unwrap() {
            text += &more;
        }
    }
    drop(events);
    let records = records.lock().unwrap().clone();
    assert!(
        records.len() == 3 && records.iter().all(|usage| usage.input_tokens > 0 && usage.output_tokens >= 35),
        "{records:?}"
    );

    mock.replace([Reply::silence()]);
    assert!(outcome(streaming().timeout(0.05)).await.usage.input_tokens > 0);
}

#[tokio::test]
async fn each_wait_is_listed_with_its_cause_in_the_outcome_and_the_ledger() {
    let folder = tempfile::tempdir().unwrap();
    let mock = mock([Reply::status(500), Reply::status(429).retry_after(1.0), Reply::text("4")]);
    let (path, shared) = (folder.path().join("ledger"), Shared::default());
    let agent = agent(&mock).backoff(0.02).ledger(path.clone()).shared(&shared).build().unwrap();
    let mut first = agent.run("Count.").stream();
    while !matches!(first.next().await, Some(Ok(remand::Event::Attempt { attempt, .. })) if attempt.hint_ms.is_some()) {
    }
    let second = agent.run("Count.").await.unwrap().outcome;
    let first = loop {
        if let Some(Ok(remand::Event::Outcome(outcome))) = first.next().await {
            break *outcome;
        }
    };
    let causes = |waits: &[remand::Wait]| Vec::from_iter(waits.iter().map(|wait| wait.cause));
    assert_eq!(causes(&first.waits), [WaitCause::Backoff, WaitCause::RetryAfter]);
    assert_eq!(causes(&second.waits), [WaitCause::SharedRetryAfter]);
    shared.flush().unwrap();
    assert_eq!(Ledger::open(path).unwrap().run(&second.id).unwrap().unwrap().record.waits, second.waits);

    let agent =
        Agent::builder().add_provider("lab", Provider::at(mock.openai_url()).rpm(60)).model("lab/a").build().unwrap();
    let (_, queued) = tokio::join!(agent.run("Count.").outcome(), agent.run("Count.").outcome());
    assert_eq!(causes(&queued.unwrap().waits), [WaitCause::RateLimit]);
}

#[tokio::test]
async fn a_model_that_is_skipped_is_listed_with_the_cause() {
    for (failure, cause) in [(Reply::quota(), Stop::Quota), (Reply::status(429).retry_after(30.0), Stop::RateLimited)] {
        let (primary, spare) = (mock([failure]), mock([Reply::text("4")]));
        let agent = agent_with_fallback(&primary, &spare).build().unwrap();
        agent.run("Count.").await.unwrap();
        let outcome = agent.run("Count.").await.unwrap().outcome;
        let skipped = Vec::from_iter(outcome.passed_over.iter().map(|skipped| (skipped.model.as_str(), skipped.cause)));
        assert_eq!((outcome.status, skipped), (Status::Accepted, vec![("lab/small", cause)]));
    }
}

#[tokio::test]
async fn max_messages_counts_the_system_prompt() {
    let mock = mock([Reply::text("Yes.")]);
    let mut chat = agent(&mock).system("Be brief.").max_messages(5).build().unwrap().chat();
    for _ in 0..4 {
        chat.run("Well?").await.unwrap();
    }
    assert_eq!(mock.requests()[3].body["messages"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn a_batch_keeps_its_cap_through_kills_and_timeouts() {
    use remand::batch::{Batch, Input};
    use tokio::time::{Duration, sleep};
    const CAP: u64 = 20_000;
    const KILL_AFTER: Duration = Duration::from_millis(200);
    for is_killed in [true, false] {
        let (folder, mock) = (tempfile::tempdir().unwrap(), mock([Reply::text("4").usage(10, 20), Reply::silence()]));
        let batch = || {
            let agent = agent(&mock).max_tokens(2000).timeout(if is_killed { 60.0 } else { 0.05 }).build().unwrap();
            let rows = Input::rows((0..50).map(|row| format!("row {row}")));
            Batch::new(agent, rows).concurrency(4).max_tokens(CAP).state(folder.path().join("state"))
        };
        for _ in 0..5 {
            let before = mock.count();
            tokio::select! {
                _ = batch().run() => {}
                () = async { eventually("a request is sent", || mock.count() > before).await; sleep(KILL_AFTER).await }, if is_killed => {}
            }
            eventually("the requests end", || mock.open() == 0).await;
        }
        let unanswered = mock.count() as u64 - 1;
        assert!((2..=CAP / 2000).contains(&unanswered), "{unanswered} requests may each have cost 2,000 tokens");
    }
}
