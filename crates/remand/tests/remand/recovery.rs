//! Resends, waits and fallbacks.

use std::time::{Duration, Instant};

use remand::{Agent, Check, Fault, Price, Provider, RunError, Shared, Status, Stop};
use remand_mock::{Mock, Reply};

use crate::support::{agent, agent_with_fallback, assert_has, eventually, mock, outcome, results};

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

#[tokio::test]
async fn each_fault_gets_the_requests_that_its_rule_allows() {
    let no_retry = Reply::status(500).header("x-should-retry", "false");
    // The fault, its class, and the requests to the model and to its fallback.
    for (fault, class, requests) in [
        (Reply::status(500), "transient", (3, 1)),
        (Reply::reset(), "transient", (3, 1)),
        (Reply::reset_after("It"), "transient", (3, 1)),
        (Reply::cut("It was"), "transient", (3, 1)),
        (Reply::error_after("It was"), "transient", (3, 1)),
        (Reply::empty(), "transient", (3, 1)),
        (no_retry, "transient", (1, 1)),
        (Reply::status(429), "rate_limited", (3, 1)),
        (Reply::quota(), "quota", (1, 1)),
        (Reply::auth(), "auth", (1, 1)),
        (Reply::model_gone(), "model_unavailable", (1, 1)),
        (Reply::overflow(), "context_overflow", (1, 1)),
        (Reply::status(400), "bad_request", (1, 1)),
        (Reply::filtered(), "content_filter", (1, 0)),
        (Reply::truncated("It was"), "truncated", (2, 0)),
    ] {
        let (primary, spare) = (mock([fault.clone()]), mock([Reply::text("4")]));
        let outcome = outcome(agent_with_fallback(&primary, &spare)).await;
        assert_eq!(results(&outcome)[0], class, "{fault:?}");
        assert_eq!((primary.count(), spare.count()), requests, "{fault:?}");
        assert_eq!(outcome.output.as_deref(), (requests.1 == 1).then_some("4"), "{fault:?}");
    }
}

#[tokio::test]
async fn silence_goes_to_the_fallback_after_one_try() {
    let (primary, spare) = (mock([Reply::silence()]), mock([Reply::text("4")]));
    let outcome = outcome(agent_with_fallback(&primary, &spare).timeout(0.5)).await;
    assert_eq!(results(&outcome), ["timeout", "ok"]);
    eventually("the silent request is closed", || primary.open() == 0).await;
}

#[tokio::test]
async fn a_resend_waits_as_long_as_the_provider_asked() {
    let mock = mock([Reply::status(429).retry_after(0.2), Reply::text("4")]);
    let outcome = outcome(agent(&mock)).await;
    let requests = mock.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_millis(200));
    let first = &outcome.attempts[0];
    assert_eq!((first.http_status, first.hint_ms), (Some(429), Some(200)));
    assert!(first.error.is_some() && first.wait_ms >= 199, "{first:?}");
}

#[tokio::test]
async fn a_hint_holds_back_other_runs_on_the_same_model() {
    let (mock, shared) = (mock([Reply::status(429).retry_after(60.0)]), Shared::default());
    for _ in 0..3 {
        let outcome = outcome(agent(&mock).shared(&shared).max_wait(1)).await;
        assert_eq!(outcome.stop, Stop::RateLimited);
    }
    assert_eq!(mock.count(), 1);
}

#[tokio::test]
async fn the_deadline_interrupts_a_request_and_forestalls_a_wait() {
    for reply in [Reply::silence(), Reply::stall("It"), Reply::keep_alives(), Reply::status(503)] {
        let (mock, start) = (mock([reply]), Instant::now());
        let outcome = outcome(agent(&mock).backoff(60).deadline(0.3)).await;
        assert_eq!((outcome.status, outcome.stop), (Status::Failed, Stop::Deadline));
        assert!(start.elapsed() < Duration::from_secs(10));
    }
}

#[tokio::test]
async fn a_failure_reports_the_error_of_every_model() {
    let (primary, spare) = (mock([Reply::quota()]), mock([Reply::status(400)]));
    let agent = agent_with_fallback(&primary, &spare).build().unwrap();
    let error = agent.run("Hello").await.unwrap_err();
    assert!(matches!(error, RunError::Failed(_)));
    for part in ["lab/small", "quota", "spare/large"] {
        assert_has(error.to_string(), part);
    }
}

#[tokio::test]
async fn a_cut_answer_is_asked_for_again_unless_the_user_chose_the_limit() {
    let replies = [Reply::truncated("It"), Reply::text("It was 4.")];
    let free = mock(replies.clone());
    assert_eq!(outcome(agent(&free)).await.output.as_deref(), Some("It was 4."));
    let limits: Vec<_> = free.requests().iter().map(|r| r.body["max_tokens"].as_u64()).collect();
    assert!(matches!(limits[..], [None, Some(_)]), "{limits:?}");

    let chosen = mock(replies);
    let outcome = outcome(agent(&chosen).max_tokens(5)).await;
    assert_eq!((outcome.stop, outcome.output, chosen.count()), (Stop::Truncated, None, 1));
}

#[tokio::test]
async fn budgets_are_checked_before_each_request() {
    let priced = |mock: &Mock| Provider::at(mock.openai_url()).price("*", Price::new(1000.0, 1000.0));
    for (budget, stop) in [
        (Agent::builder().max_calls(2), Stop::MaxCalls),
        (Agent::builder().max_total_tokens(2000), Stop::MaxTotalTokens),
        (Agent::builder().max_cost(2.0), Stop::MaxCost),
    ] {
        let mock = mock(["5", "6", "7"].map(|text| Reply::text(text).usage(500, 500)));
        let builder = budget.add_provider("lab", priced(&mock)).model("lab/small");
        let outcome = outcome(builder.checks(Check::equals("4"))).await;
        assert_eq!((outcome.stop, mock.count()), (stop, 2));
        assert_eq!((outcome.usage.total(), outcome.cost), (2000, Some(2.0)));
    }
}

#[tokio::test]
async fn a_model_in_an_outage_is_passed_over_while_another_works() {
    let (primary, spare) = (mock([Reply::status(503)]), mock([Reply::text("4")]));
    let agent = agent_with_fallback(&primary, &spare).retries(0).build().unwrap();
    for _ in 0..30 {
        agent.run("Hello").await.unwrap();
    }
    assert!(primary.count() < 15, "{} requests", primary.count());
}

#[tokio::test]
async fn with_nowhere_else_to_go_a_resting_model_is_probed() {
    let mock = mock([Reply::status(503).times(15), Reply::text("4")]);
    let agent = agent(&mock).retries(0).build().unwrap();
    for _ in 0..15 {
        agent.run("Hello").await.unwrap_err();
    }
    assert_eq!(agent.run("Hello").await.unwrap().output, "4");
}

#[tokio::test]
async fn one_callers_short_timeout_does_not_bench_a_model_for_others() {
    let (primary, spare) = (mock([Reply::silence()]), mock([Reply::text("spare")]));
    let builder = agent_with_fallback(&primary, &spare).shared(&Shared::default()).retries(0);
    let hasty = builder.clone().timeout(0.02).build().unwrap();
    futures_util::future::join_all((0..20).map(|_| hasty.run("Hello").outcome())).await;
    primary.replace([Reply::text("primary")]);
    assert_eq!(outcome(builder).await.output.as_deref(), Some("primary"));
}

#[tokio::test]
async fn a_function_gets_the_same_loop() {
    let builder = Agent::builder().backoff(0.001).checks(Check::equals("4")).function(async |brief| {
        match (&brief.last_error, &brief.previous) {
            (None, None) => Err("the line is busy".into()),
            (Some(error), None) => Ok(format!("six, since {error}")),
            (_, Some(_)) => Ok(if brief.feedback.is_empty() { "five" } else { "4" }.to_owned()),
        }
    });
    let ended = outcome(builder).await;
    assert_eq!(results(&ended), ["transient", "ok", "ok"]);
    assert_has(ended.returned[0].rejected_text.as_ref().unwrap(), "the line is busy");
    assert_eq!(ended.output.as_deref(), Some("4"));

    let broken = Agent::builder().function(async |_| Err(Fault::permanent("no such user")));
    assert_eq!(outcome(broken).await.calls, 1);
}
