//! With `observe`, a client gets what it would get with no checks, and the ledger gets the verdict.

use remand::internal::finish_observing;
use remand::ledger::{Choice, Ledger, Period};
use remand_mock::Reply;
use serde_json::json;
use tokio::sync::{Mutex, MutexGuard};

use crate::dashboard;
use crate::support::{CHAT, MESSAGES, RESPONSES, Running, ask, config, limits, mock, until};

const WRONG: &str = "The crew size was 6.";

/// The queue is the process's, so these tests take turns.
async fn whole_queue() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    finish_observing().await;
    turn
}

#[tokio::test]
async fn a_wrong_answer_is_passed_on_and_then_waits_for_a_persons_mark() {
    let _turn = whole_queue().await;
    let (folder, provider) = (tempfile::tempdir().unwrap(), mock([Reply::text(WRONG)]));
    let path = folder.path().join("ledger.sqlite");
    let settings = format!("observe = true\nretain = true\nground_on_prompt = true\nledger = '{}'", path.display());
    let server =
        Running::start(&format!("system = 'The crew size was 4.'\n{settings}"), &[("openai", &provider)]).await;
    for (path, stream) in [(CHAT, false), (CHAT, true), (MESSAGES, true), (RESPONSES, false)] {
        assert_eq!(server.post(path, &ask(path, json!({"stream": stream}))).await.has_status(200).said(), WRONG);
    }
    finish_observing().await;
    assert_eq!(provider.count(), 4);

    let ledger = Ledger::open(&path).unwrap();
    let reviews = ledger.pending(None, 10).unwrap();
    assert!(reviews.len() == 4 && reviews.iter().all(|review| review.model == "observed"), "{reviews:#?}");
    let rows = ledger.decide(&reviews[0].id, Choice::Reject, None).unwrap().labelled_rows();
    assert_eq!((rows[0].agent_output.as_str(), rows[0].supported), (WRONG, false));
    assert_eq!(rows[0].evidence[0], "The crew size was 4.");
}

#[tokio::test]
async fn an_observed_prompt_takes_no_more_of_the_servers_memory_than_a_plain_one() {
    let _turn = whole_queue().await;
    let provider = mock([Reply::silence(), Reply::text("4")]);
    let settings = config("observe = true\nground_on_prompt = true", &[("openai", &provider)]);
    let server = Running::with(&settings, &[], limits(|it| it.buffered_bytes = 20_000)).await;
    let long = || ask(CHAT, json!({"messages": [{"role": "user", "content": "It was 4. ".repeat(200)}]}));
    let _held = tokio::spawn(async move { server.post(CHAT, &long()).await });
    until(|| provider.open() == 1).await;
    assert_eq!(server.post(CHAT, &long()).await.has_status(200).said(), "4");
}

#[tokio::test]
async fn only_the_sample_is_judged_and_the_judge_api_and_a_format_still_hold() {
    let _turn = whole_queue().await;
    for (share, judged) in [(0.0, false), (1.0, true)] {
        let provider = mock([Reply::text("Six."), Reply::text("Six."), Reply::text("{}")]);
        let settings =
            format!("observe = true\nobserve_sample = {share}\nchecks = [{{type = 'contains', value = '4'}}]");
        let server = Running::start(&settings, &[("openai", &provider)]).await;
        assert_eq!(server.post(CHAT, &ask(CHAT, json!({}))).await.said(), "Six.");
        assert_eq!(
            server.post(CHAT, &ask(CHAT, json!({"response_format": {"type": "json_object"}}))).await.said(),
            "{}"
        );
        finish_observing().await;
        let metrics = server.send("GET", "/metrics", &[], "").await.text;
        assert_eq!(metrics.contains(r#"remand_findings_total{check="contains"} 2"#), judged, "{metrics}");
        assert_eq!(server.post("/v1/judge", &json!({"agent_output": "Six."})).await.json()["verdict"], "retry");
    }
}

#[tokio::test]
async fn a_slow_judge_delays_no_answer_and_what_its_queue_cannot_take_is_counted() {
    let _turn = whole_queue().await;
    let (provider, judge) = (mock([Reply::text(WRONG)]), mock([Reply::silence()]));
    let settings = "observe = true\njudge_model = 'b/judge'\ncriteria = 'It is polite.'";
    let server = Running::start(settings, &[("openai", &provider), ("openai", &judge)]).await;
    for _ in 0..1030 {
        server.post(CHAT, &ask(CHAT, json!({}))).await.has_status(200);
    }
    assert!(server.send("GET", "/metrics", &[], "").await.text.contains("remand_dropped_observations_total 6"));
}

#[tokio::test]
async fn a_secret_that_is_only_observed_is_not_stored() {
    let _turn = whole_queue().await;
    let secret = format!("sk-proj-{}", "Zx81Qm4Lp0Vt7Yb2Nc5Hd9Rf3Gk6Ws1Ea8Uj4Io");
    let (folder, provider) = (tempfile::tempdir().unwrap(), mock([Reply::text(format!("Its key is {secret}."))]));
    let path = folder.path().join("ledger.sqlite");
    let settings =
        format!("observe = true\nretain = true\nchecks = [{{type = 'no_secrets'}}]\nledger = '{}'", path.display());
    let server = Running::start(&settings, &[("openai", &provider)]).await;
    let id = server.post(CHAT, &ask(CHAT, json!({}))).await.header("x-remand-id").to_owned();
    let stored = server.send("GET", &format!("/v1/runs/{id}"), &[], "").await.text;
    assert!(stored.contains("Its key is") && !stored.contains(&secret), "{stored}");
}

#[tokio::test]
async fn an_observed_verdict_is_no_run_and_its_review_has_the_conversation() {
    let _turn = whole_queue().await;
    let provider = mock([Reply::text(WRONG)]);
    let settings = "observe = true\nretain = true\nchecks = [{type = 'contains', value = '4'}]";
    let (folder, server) = dashboard::start(settings, &["key-of-ann"], &provider).await;
    let messages = ["user", "assistant", "user"].map(|role| json!({"role": role, "content": "Well?"}));
    server
        .send("POST", CHAT, dashboard::ANN, ask(CHAT, json!({"messages": messages})).to_string())
        .await
        .has_status(200);
    finish_observing().await;
    assert!(dashboard::get(server, "/", dashboard::ANN).await.text.contains("Observed answers"));

    let ledger = Ledger::open(folder.path().join("ledger.sqlite")).unwrap();
    let report = ledger.report(&Period::default().into()).unwrap();
    for summary in [&report.total, &report.keys[0].summary] {
        assert_eq!(
            (summary.runs, summary.accepted.rate, summary.judgements, summary.judgement_statuses.review),
            (1, 1.0, 1, 1)
        );
    }
    assert_eq!(report.series.iter().map(|point| point.statuses.total()).sum::<u64>(), 1);
    assert_eq!(ledger.pending(None, 1).unwrap()[0].content.conversation.len(), 3);
}
