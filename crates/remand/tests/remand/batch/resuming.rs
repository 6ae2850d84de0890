//! A row that is cut off half-way goes on from where it was.

use std::future::pending;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use remand::{Check, Status};
use remand_mock::Reply;

use super::*;
use crate::support::{Starts, agent, assert_has, eventually, last_prompt, mock, pay};

/// Drops the batch, as a kill would, once `rows` of it wait for a retry.
async fn kill_when_waiting(batch: Batch, rows: usize) {
    let waiting = Arc::new(AtomicUsize::new(0));
    let seen = waiting.clone();
    tokio::select! {
        _ = batch.on_progress(move |progress| seen.store(progress.waiting, SeqCst)).run() => panic!("it ended"),
        () = eventually("the rows wait", || waiting.load(SeqCst) == rows) => {}
    }
}

#[tokio::test]
async fn rows_that_waited_keep_their_tries_and_their_error() {
    let (folder, calls) = (Folder::new(), Calls::default());
    let broken = || calls.agent(|_| Err("busy".into()));
    let of = |agent| batch(agent, numbered(20)).concurrency(2).state(folder.path("state"));
    kill_when_waiting(of(broken().backoff(60)), 20).await;
    assert_eq!(calls.take().len(), 20);

    let mut report = run(of(broken())).await;
    let told: Vec<_> = calls.take().into_iter().map(|brief| brief.last_error).collect();
    assert_eq!(told, vec![Some("busy".to_owned()); 40]);
    assert!(results(&mut report).iter().all(|row| row.calls == 3));
}

#[tokio::test]
async fn finished_stages_and_drafts_are_not_paid_for_again() {
    let (folder, calls) = (Folder::new(), Calls::default());
    let mock = mock([Reply::status(503).when("Agree."), Reply::text("no")]);
    let of = |backoff| {
        let last = agent(&mock).checks(Check::equals("yes").message("Agree.")).backoff(backoff).retries(1);
        let pipeline = calls.shouting().build().unwrap().then(last.build().unwrap());
        Batch::new(pipeline, numbered(6)).concurrency(2).state(folder.path("state"))
    };
    kill_when_waiting(of(60.0), 6).await;
    assert_eq!((calls.take().len(), mock.count()), (6, 12));

    mock.replace([Reply::text("yes")]);
    let mut report = run(of(0.001)).await;
    assert_eq!((outputs(&mut report), calls.take().len(), mock.count()), (vec!["yes".to_owned(); 6], 0, 18));
    ["ROW ", "Agree."].into_iter().for_each(|part| assert_has(last_prompt(&mock), part));
}

#[tokio::test]
async fn a_row_that_goes_back_in_the_queue_pays_once() {
    let starts = Starts::default();
    let mock = mock([pay(5), Reply::text("Paid."), pay(6), Reply::status(429), Reply::text("Paid.")]);
    let report = run(batch(agent(&mock).tool(starts.pay()).retries(0), numbered(2)).concurrency(1)).await;
    assert_eq!((report.summary.counts.accepted, starts.count(), mock.count()), (2, 2, 5));
    assert_has(last_prompt(&mock), "receipt 2");
}

#[tokio::test]
async fn a_tool_that_was_running_at_a_kill_is_not_started_again() {
    let (folder, starts, mock) = (Folder::new(), Starts::default(), mock([pay(5), Reply::text("Unsure.")]));
    let of = || batch(agent(&mock).tool(starts.tool("pay", |_| pending())), numbered(1)).state(folder.path("state"));
    tokio::select! {
        _ = of().run() => panic!("it ended"),
        () = eventually("the tool runs", || starts.count() == 1) => {}
    }
    assert_eq!((outputs(&mut run(of()).await).concat(), starts.count(), mock.count()), ("Unsure.".into(), 1, 2));
    assert_has(last_prompt(&mock), "outcome is unknown");
}

#[tokio::test]
async fn retry_failed_drafts_afresh_but_pays_once() {
    let (folder, starts) = (Folder::new(), Starts::default());
    let mock = mock([pay(5), Reply::text("no"), pay(5), Reply::text("yes")]);
    for (retry_failed, status) in [(false, Status::Rejected), (true, Status::Accepted)] {
        let agent = agent(&mock).tool(starts.pay()).checks(Check::equals("yes")).max_attempts(1);
        let mut report = run(batch(agent, numbered(1)).state(folder.path("state")).retry_failed(retry_failed)).await;
        assert_eq!((results(&mut report)[0].status, starts.count()), (Some(status), 1));
    }
}

#[tokio::test]
async fn a_resumed_row_sees_each_result_as_it_first_came() {
    let (folder, starts) = (Folder::new(), Starts::default());
    let mock = mock([pay(5), pay(5), Reply::text("no"), pay(5), Reply::status(503), Reply::text("yes")]);
    let of = |backoff: f64| {
        let agent = agent(&mock).tool(starts.pay()).checks(Check::equals("yes")).backoff(backoff);
        batch(agent, numbered(1)).state(folder.path("state"))
    };
    kill_when_waiting(of(60.0), 1).await;
    assert_eq!((outputs(&mut run(of(0.001)).await).concat(), starts.count(), mock.count()), ("yes".into(), 2, 6));
    assert_eq!(mock.requests()[4].body, mock.requests()[5].body);
}

#[tokio::test]
async fn an_empty_cell_passes_no_check_that_looks_for_it() {
    let rows =
        Input::rows([serde_json::json!({"text": "a", "want": ""}), serde_json::json!({"text": "b", "want": "B"})]);
    let mut report =
        run(batch(Calls::default().shouting().checks(Check::contains("{want}")), rows).prompt("{text}")).await;
    assert_eq!(outputs(&mut report), ["", "B"]);
}
