use remand::batch::Halt;
use remand::{Check, Provider, Status, Stop};
use remand_mock::{Mock, Reply, Script};

use super::*;
use crate::support::{agent, agent_with_fallback, mock};

fn cause(report: &Report) -> Option<Halt> {
    report.summary.pause.as_ref().map(|pause| pause.cause)
}

#[tokio::test]
async fn requests_in_flight_reach_the_ceiling_and_never_pass_it() {
    let faults = vec![remand_mock::Fault::ServerError];
    let mock = Mock::play(Script { latency: 0.1, fault_rate: 0.3, faults, ..Script::default() }).unwrap();
    let report = run(batch(agent(&mock).retries(8), numbered(60)).concurrency(6)).await;
    assert_eq!((report.summary.counts.accepted, mock.peak_open()), (60, 6));
}

#[tokio::test]
async fn a_bad_key_or_a_spent_quota_pauses_with_rows_pending() {
    for (fault, stop) in [(Reply::auth(), Stop::Auth), (Reply::quota(), Stop::Quota)] {
        let (folder, mock) = (Folder::new(), mock([Reply::text("yes").times(5), fault]));
        let again = || {
            let agent = agent(&mock).fallback_answer("Sorry.");
            run(batch(agent, numbered(200)).concurrency(4).out(folder.path("out.jsonl")))
        };
        let report = again().await;
        let counts = &report.summary.counts;
        assert_eq!((counts.accepted, counts.pending, cause(&report)), (5, 195, Some(Halt::Barred(stop))));
        assert!(mock.count() <= 9 && !folder.read("out.jsonl").contains("Sorry."));

        let before = mock.count();
        mock.replace([Reply::text("yes")]);
        assert!(again().await.summary.is_complete());
        assert_eq!(mock.count() - before, 195);
    }
}

#[tokio::test]
async fn a_fallback_that_answers_does_not_hide_a_bad_key() {
    let (primary, spare) = (mock([Reply::auth()]), mock([Reply::text("yes")]));
    let (tell, notes) = std::sync::mpsc::channel();
    let batch = batch(agent_with_fallback(&primary, &spare), numbered(30));
    assert!(run(batch.on_note(move |note| tell.send(note.to_owned()).unwrap())).await.summary.is_complete());
    let notes: Vec<_> = notes.iter().collect();
    assert!(notes.len() == 1 && notes[0].starts_with("lab/small: auth: "), "{notes:?}");
}

#[tokio::test]
async fn a_long_outage_fails_no_row() {
    let mock = mock([Reply::text("yes").times(3), Reply::status(503)]);
    let report = run(batch(agent(&mock).max_wait(0.4), numbered(5000))).await;
    let counts = &report.summary.counts;
    assert_eq!((counts.accepted, counts.failed, cause(&report)), (3, 0, Some(Halt::Outage(Stop::Transient))));
    assert!(mock.count() < 300, "{} requests", mock.count());
}

#[tokio::test]
async fn a_short_outage_is_sat_out() {
    let mock = mock([Reply::text("yes").times(3), Reply::status(503).times(12), Reply::text("yes")]);
    assert!(run(batch(agent(&mock).retries(0), numbered(30)).concurrency(1)).await.summary.is_complete());
}

#[tokio::test]
async fn rows_that_a_well_provider_cannot_answer_fail() {
    let mock = mock([Reply::status(500).when("row 2."), Reply::status(400).when("row 9."), Reply::text("yes")]);
    let summary = run(batch(agent(&mock), numbered(9))).await.summary;
    let failed: Vec<_> = summary.failures.iter().map(|failure| (failure.row, failure.status)).collect();
    assert_eq!((failed, summary.pause), (vec![(2, Status::Failed), (9, Status::Failed)], None));
}

#[tokio::test]
async fn a_rate_limit_slows_the_batch_and_fails_nothing() {
    for rate_limit_hints in [true, false] {
        let mock = Mock::play(Script { rate_limit: Some(200.0), rate_limit_hints, ..Script::default() }).unwrap();
        let summary = run(batch(agent(&mock).retries(0), numbered(700))).await.summary;
        assert!(summary.is_complete(), "{summary:?}");
        assert!(mock.count() < 770, "{} requests", mock.count());
    }
}

#[tokio::test]
async fn a_cap_holds_across_redrafts_and_resumes() {
    let folder = Folder::new();
    let mock = mock([Reply::text("yes").usage(20, 80), Reply::text("no").usage(20, 80).delay(0.02)]);
    let capped = |cap| {
        let agent = agent(&mock).checks(Check::equals("yes"));
        run(batch(agent, numbered(100)).concurrency(50).max_tokens(cap).state(folder.path("state")))
    };
    for cap in [1050, 1050, 2550] {
        let report = capped(cap).await;
        let tokens = report.summary.counts.tokens;
        assert_eq!((tokens, cause(&report)), (mock.count() as u64 * 100, Some(Halt::MaxTokens)));
        assert!(tokens <= cap && tokens + 250 >= cap, "{tokens} of {cap}");
    }
}

#[tokio::test]
async fn a_cap_on_cost_needs_prices() {
    let mock = mock([Reply::text("yes").usage(1000, 1000)]);
    assert!(refusal(batch(agent(&mock), numbered(9)).max_cost(1.0)).await.contains("price of `lab/small`"));

    let priced = serde_json::json!({"base_url": mock.openai_url(), "prices": {"small": {"input": 100, "output": 200}}});
    let provider: Provider = serde_json::from_value(priced).unwrap();
    let report = run(batch(agent(&mock).add_provider("lab", provider), numbered(9)).max_cost(1.0)).await;
    assert_eq!((mock.count(), cause(&report)), (3, Some(Halt::MaxCost)));
}

#[tokio::test]
async fn a_model_is_told_why_its_last_run_was_rejected() {
    let (folder, mock) = (Folder::new(), mock([Reply::text("no"), Reply::text("yes")]));
    for retry_failed in [false, true] {
        let agent = agent(&mock).checks(Check::equals("yes").message("Agree.")).max_attempts(1);
        run(batch(agent, numbered(1)).state(folder.path("state")).retry_failed(retry_failed)).await;
    }
    let told: Vec<_> = mock.requests().iter().map(|request| request.body.to_string().contains("Agree.")).collect();
    assert_eq!(told, [false, true]);
}

fn limits(mock: &Mock) -> Vec<Option<u64>> {
    mock.requests().iter().map(|request| request.body["max_tokens"].as_u64()).collect()
}

#[tokio::test]
async fn under_a_cap_the_requests_in_flight_cannot_write_more_than_is_left() {
    let mock = mock([Reply::text("yes").usage(2, 10), Reply::silence()]);
    let capped = batch(agent(&mock), numbered(100)).concurrency(8).max_tokens(2000);
    tokio::select! {
        _ = capped.run() => panic!("it ended"),
        () = crate::support::eventually("every seat is taken", || mock.count() == 9) => {}
    }
    let granted: u64 = limits(&mock)[1..].iter().map(|limit| limit.unwrap()).sum();
    assert!(granted <= 2000 - 12, "{granted}");
}

#[tokio::test]
async fn a_reply_that_the_cap_cut_gets_more_room_or_stays_pending() {
    let long = [Reply::truncated("It").usage(2, 4096), Reply::text("It was 4.").usage(2, 5000)];
    let roomy = mock(long.clone());
    assert!(run(batch(agent(&roomy), numbered(1)).max_tokens(100_000)).await.summary.is_complete());
    assert_eq!(limits(&roomy), [Some(4096), Some(16384)]);

    let tight = mock(long);
    let report = run(batch(agent(&tight), numbered(1)).max_tokens(6000)).await;
    assert_eq!((report.summary.counts.pending, cause(&report), tight.count()), (1, Some(Halt::MaxTokens), 1));
}

#[tokio::test]
async fn a_model_that_cannot_write_its_allowance_is_asked_without_one() {
    let mock = mock([Reply::overflow(), Reply::text("yes")]);
    assert!(run(batch(agent(&mock), numbered(1)).max_tokens(100_000)).await.summary.is_complete());
    assert_eq!(limits(&mock), [Some(4096), None]);
}

#[tokio::test]
async fn extra_fields_are_among_a_batchs_terms_and_timeouts_are_not() {
    let (folder, mock) = (Folder::new(), mock([Reply::text("yes")]));
    let of = |agent| batch(agent, numbered(1)).state(folder.path("state"));
    run(of(agent(&mock))).await;
    run(of(agent(&mock).tool_timeout(5).mcp_timeout(5))).await;
    let keen = Provider::at(mock.openai_url()).extra_field("reasoning_effort", "high");
    assert!(refusal(of(agent(&mock).add_provider("lab", keen))).await.contains("another `extra_body`"));
}

#[tokio::test]
async fn a_check_that_is_filled_from_a_column_is_not_stated() {
    let mock = mock([Reply::text("It is Paris.")]);
    let agent = agent(&mock).checks([Check::contains("{answer}"), Check::contains("It is")]).build().unwrap();
    let rows = remand::batch::Input::rows([serde_json::json!({"country": "France", "answer": "Paris"})]);
    run(remand::batch::Batch::new(agent, rows).prompt("Name the capital of {country}.")).await;
    let prompt = crate::support::last_prompt(&mock);
    assert!(prompt.contains("It is") && !prompt.contains("Paris") && !prompt.contains("{answer}"), "{prompt}");
}
