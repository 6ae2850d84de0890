use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use remand::batch::{Halt, Item, ItemResult};
use remand::ledger::Choice;
use remand::{Check, Error, Pipeline, Status};
use serde_json::json;

use super::*;

#[tokio::test]
async fn three_attempts_at_30_percent_failures_complete_97_percent() {
    let (calls, dice) = (Calls::default(), Mutex::new(fastrand::Rng::with_seed(1)));
    let flaky =
        calls.agent(move |_| if dice.lock().unwrap().f64() < 0.3 { Err("busy".into()) } else { Ok("done".into()) });
    let summary = run(batch(flaky, numbered(10_000)).concurrency(64)).await.summary;
    assert!((0.965..0.981).contains(&summary.completion_rate()), "{summary}");
    assert_eq!((summary.counts.pending, summary.failures.len()), (0, summary.counts.failed));
    assert_eq!(summary.failures[0].reasons[0], "function: transient: busy");
    assert_eq!(summary.counts.calls, calls.take().len() as u64);
}

#[tokio::test]
async fn a_function_that_always_fails_fails_its_rows() {
    let broken = Calls::default().agent(|_| Err("no".into()));
    let summary = run(batch(broken, numbered(40))).await.summary;
    assert_eq!((summary.counts.failed, summary.counts.calls, summary.pause), (40, 120, None));
}

#[tokio::test]
async fn a_waiting_item_holds_up_no_other_and_is_told_its_error() {
    let calls = Calls::default();
    let agent = calls.agent(|brief| match (brief.task.as_str(), &brief.last_error) {
        ("row 1.", None) => Err("try later".into()),
        (task, _) => Ok(task.into()),
    });
    let mut report = run(batch(agent.backoff(1), numbered(5)).concurrency(1)).await;
    let last = calls.take().pop().unwrap();
    assert_eq!((last.task.as_str(), last.last_error.as_deref()), ("row 1.", Some("try later")));
    assert_eq!(outputs(&mut report)[..2], ["row 1.", "row 2."]);
}

#[tokio::test]
async fn rows_that_are_added_moved_or_repeated_are_recognised() {
    let (folder, calls) = (Folder::new(), Calls::default());
    let again = async |rows: &[&str]| {
        let batch = batch(calls.shouting(), Input::rows(rows.to_vec())).out(folder.path("out.jsonl"));
        (outputs(&mut run(batch).await).concat(), calls.take_tasks().concat())
    };
    assert_eq!(again(&["a", "b", "a"]).await, ("ABA".into(), "aab".into()));
    assert_eq!(again(&["c", "a", "a", "a", "b"]).await, ("CAAAB".into(), "ac".into()));
    assert_eq!(again(&["b"]).await, ("B".into(), "".into()));
    assert_eq!(again(&["a", "c"]).await, ("AC".into(), "".into()));
}

#[tokio::test]
async fn a_change_of_terms_is_never_mixed_in_silently() {
    let (folder, calls) = (Folder::new(), Calls::default());
    let with = |agent, rows| batch(agent, numbered(rows)).prompt("Say {text}").out(folder.path("out.csv"));
    run(with(calls.shouting(), 2)).await;
    assert!(refusal(with(calls.shouting(), 2).prompt("Sing {text}")).await.contains("another `prompt`"));
    let strict = || calls.shouting().checks(Check::contains("ROW"));
    assert!(refusal(with(strict(), 2)).await.contains("another `checks`"));
    run(with(calls.shouting().retries(7).timeout(3), 2)).await;
    assert_eq!(calls.take().len(), 2);

    run(with(strict(), 3).keep_results(true)).await;
    assert_eq!(calls.take_tasks(), ["Say row 3."]);
    run(with(calls.shouting(), 3).restart(true)).await;
    assert_eq!(calls.take().len(), 3);
}

#[tokio::test]
async fn retry_failed_runs_only_what_was_not_accepted() {
    let (folder, calls) = (Folder::new(), Calls::default());
    let is_mended = Arc::new(AtomicBool::new(false));
    let again = |retry_failed| {
        let is_mended = is_mended.clone();
        let agent = calls.agent(move |brief| match brief.task.as_str() {
            "row 2." if !is_mended.load(SeqCst) => Err(Fault::permanent("no licence")),
            "row 3." if !is_mended.load(SeqCst) => Ok("wrong".into()),
            _ => Ok("right".into()),
        });
        let agent = agent.checks(Check::equals("right")).max_attempts(1);
        run(batch(agent, numbered(3)).concurrency(1).state(folder.path("state")).retry_failed(retry_failed))
    };
    let statuses: Vec<_> = results(&mut again(false).await).iter().map(|row| row.status).collect();
    assert_eq!(statuses, [Status::Accepted, Status::Failed, Status::Rejected].map(Some));
    is_mended.store(true, SeqCst);
    assert_eq!((again(false).await.summary.counts.accepted, calls.take().len()), (1, 3));

    let mut report = again(true).await;
    assert!(report.summary.is_complete());
    assert_eq!(results(&mut report).iter().map(|row| row.calls).collect::<Vec<_>>(), [1, 2, 2]);
    let told: Vec<_> = calls.take().into_iter().filter_map(|brief| brief.last_error).collect();
    assert!(told.len() == 2 && told[0] == "no licence" && told[1].contains("\"wrong\""), "{told:?}");
}

#[tokio::test]
async fn checks_of_every_stage_get_their_rows_values() {
    let calls = Calls::default();
    let first = calls.shouting().checks(Check::not_contains("{banned}")).max_attempts(1).cache(true);
    let last = calls.shouting().checks(Check::equals("{Wanted}")).max_attempts(1);
    let rows = [("a", "x", "A"), ("a", "a", "A"), ("a", "x", "B")]
        .map(|(text, banned, wanted)| json!({"text": text, "banned": banned, "wanted": wanted}));
    let pipeline = first.build().unwrap().then(last.build().unwrap());
    let batch = Batch::new(pipeline, Input::rows(rows)).prompt("{text}").concurrency(1);
    let statuses: Vec<_> = results(&mut run(batch).await).iter().map(|row| row.status).collect();
    assert_eq!(statuses, [Status::Accepted, Status::Rejected, Status::Rejected].map(Some));
}

#[tokio::test]
async fn a_stop_lets_running_items_finish_and_waits_for_no_retry() {
    let stopper = Arc::new(std::sync::OnceLock::<remand::batch::Stopper>::new());
    let seen = stopper.clone();
    let agent = Agent::builder().backoff(60).function(move |brief| {
        let stopper = seen.clone();
        async move {
            if brief.task == "row 1." {
                return Err("busy".into());
            }
            stopper.get().unwrap().stop();
            tokio::time::sleep(Duration::from_millis(200)).await;
            Ok("done".into())
        }
    });
    let batch = batch(agent, numbered(9)).concurrency(1);
    stopper.set(batch.stopper()).unwrap();
    let mut report = run(batch).await;
    assert_eq!(outputs(&mut report)[..3], ["", "done", ""]);
    assert_eq!((report.summary.counts.pending, report.summary.pause.unwrap().cause), (8, Halt::Stopped));
}

#[tokio::test]
async fn a_dropped_batch_keeps_its_results_and_lets_go_of_its_state() {
    let (folder, calls) = (Folder::new(), Calls::default());
    let stuck = Arc::new(tokio::sync::Notify::new());
    let signal = stuck.clone();
    let agent = Agent::builder().function(move |brief| {
        let is_stuck = brief.task == "row 3.";
        is_stuck.then(|| signal.notify_one());
        async move { if is_stuck { std::future::pending().await } else { Ok("first".into()) } }
    });
    tokio::select! {
        _ = batch(agent, numbered(3)).concurrency(1).state(folder.path("state")).run() => unreachable!(),
        () = stuck.notified() => {}
    }
    let mut report = run(batch(calls.shouting(), numbered(3)).state(folder.path("state"))).await;
    assert_eq!(outputs(&mut report), ["first", "first", "ROW 3."]);
}

#[tokio::test]
async fn a_resumed_batch_takes_up_decisions_from_review() {
    let (folder, calls) = (Folder::new(), Calls::default());
    let agent = calls.shouting().checks(Check::equals("never")).max_attempts(1);
    let agent = agent.ledger(folder.path("ledger")).review(true).build().unwrap();
    let again = || run(Batch::new(agent.clone(), numbered(3)).state(folder.path("state")));
    let first = results(&mut again().await);
    for (row, choice) in first.iter().zip([Choice::Edit("mended".into()), Choice::Reject]) {
        agent.ledger().unwrap().decide(row.id.as_ref().unwrap(), choice, None).unwrap();
    }

    let mut report = again().await;
    let rows = results(&mut report);
    let statuses: Vec<_> = rows.iter().map(|row| row.status).collect();
    assert_eq!(statuses, [Status::Accepted, Status::Rejected, Status::Review].map(Some));
    assert_eq!(outputs(&mut report), ["mended", "", ""]);
    assert_eq!(rows[1].reasons[1], "It was rejected in review.");
    assert_eq!((report.summary.counts.accepted, calls.take().len()), (1, 3));
}

#[tokio::test]
async fn a_panic_fails_one_row() {
    let agent = Agent::builder().function(async |brief| {
        assert_ne!(brief.task, "row 2.");
        Ok("fine".into())
    });
    let summary = run(batch(agent, numbered(3))).await.summary;
    assert_eq!((summary.counts.accepted, summary.failures[0].row), (2, 2));
}

#[tokio::test]
async fn items_can_be_run_elsewhere() {
    let (folder, ids) = (Folder::new(), Arc::new(Mutex::new(Vec::new())));
    let agent = || Calls::default().shouting().checks(Check::contains("{text}"));
    let remote = |lost: &'static str| {
        let (worker, ids) = (Pipeline::from(agent().build().unwrap()), ids.clone());
        batch(agent(), numbered(3)).state(folder.path("state")).concurrency(1).executor(move |item| {
            let (worker, sent) = (worker.clone(), serde_json::to_string(&item).unwrap());
            ids.lock().unwrap().push(item.id);
            async move {
                if item.task == lost {
                    return Err(Error::Settings("no worker".into()));
                }
                let result = serde_json::from_str::<Item>(&sent).unwrap().run(&worker).await?;
                Ok(serde_json::from_value::<ItemResult>(json!(result)).unwrap())
            }
        })
    };
    assert_eq!(refusal(remote("row 2.")).await, "no worker");
    assert_eq!(outputs(&mut run(remote("")).await), ["ROW 1.", "ROW 2.", "ROW 3."]);
    let ids = ids.lock().unwrap();
    assert_eq!(ids.iter().map(|id| id.split_once('-').unwrap().1).collect::<Vec<_>>(), ["1-1", "2-1", "2-2", "3-1"]);
}
