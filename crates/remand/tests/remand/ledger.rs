//! What the ledger keeps, what it must not keep, and what the report makes of it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use remand::internal::gateway::{ApiKey, Gateway};
use remand::internal::ledger::of_tenant;
use remand::internal::ledger::simulate;
use remand::ledger::{Content, Filter, Kind, Ledger, Period, Query, Record, Summary};
use remand::{Agent, Check, Grounding, JudgeRequest, Provider, Shared, Status, Stop};
use remand_mock::Reply;
use tempfile::TempDir;

use crate::support::{agent, agent_with_fallback, eventually, mock, outcome};

const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn place() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.sqlite");
    (folder, path)
}

/// Whether any file in `folder` holds `text`. Another process reads them, since closing a file
/// drops this one's locks on it.
pub(crate) fn is_on_disk(folder: &Path, text: &str) -> bool {
    let status = std::process::Command::new("grep").args(["-rqaF", text]).arg(folder).status();
    status.unwrap().success()
}

fn total(ledger: &Ledger) -> Summary {
    ledger.report(&Period::default().into()).unwrap().total
}

fn aged(age: Duration) -> Record {
    simulate::record("lab/small", SystemTime::now() - age)
}

fn content(task: String) -> Content {
    let mut content = Content::default();
    content.task = task;
    content
}

#[tokio::test]
async fn a_run_is_kept_with_each_request_and_verdict() {
    let (_folder, path) = place();
    let mock = mock([Reply::status(503), Reply::text("Six."), Reply::text("It was 4.")]);
    let outcome = outcome(agent(&mock).name("crew").checks(Check::contains("4")).ledger(&*path)).await;

    let run = Ledger::open(&path).unwrap().run(&outcome.id).unwrap().unwrap();
    let record = run.record;
    assert_eq!((record.agent.as_deref(), &*record.model), (Some("crew"), "lab/small"));
    assert_eq!((record.status, record.usage, run.content), (Status::Accepted, outcome.usage, None));
    let requests = record.attempts.iter().map(|request| (request.draft, request.result.as_str()));
    assert_eq!(Vec::from_iter(requests), [(1, "transient"), (1, "ok"), (2, "ok")]);
    let verdicts = record.verdicts.iter().map(|ruling| (ruling.draft, ruling.decision.as_str()));
    assert_eq!(Vec::from_iter(verdicts), [(1, "retry"), (2, "pass")]);
    assert_eq!(record.verdicts[0].findings[0].check, "contains");
}

#[tokio::test]
async fn a_dropped_run_is_kept_as_cancelled() {
    let (_folder, path) = place();
    let agent = Agent::builder().function(|_| std::future::pending()).ledger(path).build().unwrap();
    let run = tokio::time::timeout(Duration::from_millis(20), agent.run("Wait.").outcome());
    assert!(run.await.is_err());

    let runs = agent.ledger().unwrap().runs(&Filter::default(), 10).unwrap().runs;
    assert_eq!(Vec::from_iter(runs.iter().map(|run| (run.stop, run.attempts.len()))), [(Stop::Cancelled, 1)]);
}

#[tokio::test]
async fn text_is_kept_only_with_retain_and_never_a_key() {
    const KEY: &str = "sk-lab-0123456789abcdef";
    for retain in [false, true] {
        let (folder, path) = place();
        let mock = mock([Reply::text("The zebra count was 6."), Reply::text("The zebra count was 4.")]);
        let agent = agent(&mock)
            .add_provider("lab", Provider::at(mock.openai_url()).api_key(KEY))
            .grounding(Grounding::Lexical)
            .ledger(path)
            .retain(retain)
            .build()
            .unwrap();
        let run = agent.run(format!("Count the zebra herd with {KEY}.")).evidence("The zebra count was 4.");
        let id = run.await.unwrap().outcome.id;

        let content = agent.ledger().unwrap().run(&id).unwrap().unwrap().content;
        assert_eq!(content.map(|content| content.drafts.len()), retain.then_some(2));
        assert_eq!(is_on_disk(folder.path(), "zebra"), retain);
        assert!(!is_on_disk(folder.path(), KEY));
    }
}

#[test]
fn expired_text_is_unreadable_and_then_gone_from_every_file() {
    let (folder, path) = place();
    let ledger = Ledger::open(&path).unwrap();
    let (mut rng, mut ids) = (fastrand::Rng::with_seed(1), Vec::new());
    // Rows of all sizes, old among new, so that deleting them moves others between pages.
    for _ in 0..600 {
        let (age, word) = if rng.bool() { (25 * HOUR, "stale ") } else { (23 * HOUR, "fresh ") };
        let (record, words) = (aged(age), 1 << rng.u32(0..11));
        ids.push((record.id.clone(), word));
        simulate::add(&ledger, record, Some(&content(word.repeat(words))));
        ledger.flush().unwrap();
    }
    for (id, word) in &ids {
        assert_eq!(ledger.run(id).unwrap().unwrap().content.is_some(), *word == "fresh ");
    }

    let _next_process = Ledger::open(&path).unwrap();
    assert!(!is_on_disk(folder.path(), "stale"));
    assert!(is_on_disk(folder.path(), "fresh"));
}

#[test]
fn old_runs_go_and_their_totals_stay() {
    let (_folder, path) = place();
    let old = aged(31 * 24 * HOUR);
    simulate::add(&Ledger::open(&path).unwrap(), old.clone(), None);

    let ledger = Ledger::open(&path).unwrap();
    assert_eq!(ledger.run(&old.id).unwrap(), None);
    let runs = |since| ledger.report(&Period::parse(since, None).unwrap().into()).unwrap().total.runs;
    assert_eq!((runs("7d"), runs("40d")), (0, 1));
}

#[test]
fn each_period_counts_its_own_runs() {
    let (_folder, path) = place();
    let ledger = Ledger::open(&path).unwrap();
    for minutes in [1, 30, 5 * 60, 3 * 24 * 60, 20 * 24 * 60] {
        simulate::add(&ledger, aged(Duration::from_secs(minutes * 60)), None);
    }
    let report = |since, until| ledger.report(&Period::parse(since, until).unwrap().into()).unwrap();
    let seen = ["10m", "1h", "24h", "7d", "30d"].map(|since| report(since, None));
    assert_eq!(
        seen.map(|report| (report.total.runs, report.step)),
        [(1, 60), (2, 60), (3, 3600), (4, 3600), (5, 86400)]
    );
    assert_eq!(report("7d", Some("2d")).total.runs, 1);
    assert!(Period::parse("soon", None).unwrap_err().to_string().contains("such as 90m"));
}

#[tokio::test]
async fn the_report_recovers_seeded_pass_rates_and_the_right_cap() {
    const RATES: [f64; 5] = [0.55, 0.45, 0.30, 0.03, 0.02];
    let (_folder, path) = place();
    let rng = Mutex::new(fastrand::Rng::with_seed(8));
    let draft = move |brief: remand::Brief| {
        let is_good = rng.lock().unwrap().f64() < RATES[brief.draft as usize - 1];
        std::future::ready(Ok(if is_good { "good".into() } else { format!("bad {}", brief.draft) }))
    };
    let builder = Agent::builder().function(draft).checks(Check::equals("good"));
    let agent = builder.max_attempts(5).ledger(path).build().unwrap();
    let ledger = agent.ledger().unwrap();

    for run in 0..3000 {
        agent.run("Try.").outcome().await.unwrap();
        if run == 10 {
            let advice = total(ledger).recommendation;
            assert!(advice.max_attempts.is_none() && advice.reason.contains("Too few runs to say"));
        }
    }
    let summary = total(ledger);
    assert_eq!((summary.runs, summary.drafts.len()), (3000, 5));
    for (row, rate) in summary.drafts.iter().zip(RATES) {
        assert!((row.passed.low..row.passed.high).contains(&rate), "{row:?}");
    }
    assert_eq!(summary.recommendation.max_attempts, Some(3));
    assert_eq!(summary.saved.by_drafts, summary.statuses.accepted - summary.drafts[0].passed.count);

    let mut query = Query::from(Period::default());
    query.worth = 0.4;
    let generous = ledger.report(&query).unwrap();
    assert_eq!(generous.total.recommendation.max_attempts, Some(2));
}

#[tokio::test]
async fn the_report_says_what_resends_fallbacks_and_the_cache_saved() {
    let (_folder, path) = place();
    let primary = mock([Reply::status(503), Reply::text("A"), Reply::status(400)]);
    let spare = mock([Reply::text("B")]);
    let agent = agent_with_fallback(&primary, &spare).cache(true).ledger(path).build().unwrap();
    let mut tokens = 0;
    for task in ["One.", "Two.", "One.", "One."] {
        tokens += agent.run(task).await.unwrap().outcome.usage.total();
    }

    let summary = total(agent.ledger().unwrap());
    let saved = &summary.saved;
    assert_eq!((saved.by_resends, saved.by_fallbacks, saved.by_cache, saved.cache_tokens), (1, 1, 2, tokens));
    assert_eq!(summary.tokens_per_accepted, Some(tokens as f64 / 4.0));
    assert!(summary.drafts.is_empty(), "nothing was judged");
    let providers = summary.providers.iter().map(|row| (&*row.model, row.ok.count, row.ok.of));
    assert_eq!(Vec::from_iter(providers), [("lab/small", 1, 3), ("spare/large", 1, 1)]);
}

#[tokio::test]
async fn each_tenant_sees_only_its_own() {
    let (_folder, path) = place();
    let gateway = Gateway::new(Agent::builder().ledger(path), []).unwrap();
    let [ann, bob] = ["key-a", "key-b"].map(ApiKey::unnamed);
    let request = JudgeRequest { agent_output: "Four.".into(), retain: true, ..JudgeRequest::default() };
    let id = gateway.verdict(Some(&ann), request).await.unwrap().id;

    let ledger = gateway.ledger().unwrap();
    let run = of_tenant(ledger, Some(&ann.tenant)).run(&id).unwrap().unwrap();
    assert_eq!(run.record.kind, Kind::Judgement);
    assert_eq!(run.content.unwrap().drafts[0].text.as_deref(), Some("Four."));
    for other in [of_tenant(ledger, Some(&bob.tenant)), of_tenant(ledger, None)] {
        assert_eq!((other.run(&id).unwrap(), total(&other).runs), (None, 0));
        assert_eq!(other.runs(&Filter::default(), 10).unwrap().runs, []);
    }
    assert_eq!(total(ledger).judgements, 1);
}

#[test]
fn pages_list_every_wanted_run_once() {
    let (_folder, path) = place();
    let (ledger, mut failed) = (Ledger::open(&path).unwrap(), Vec::new());
    for number in 0..1000 {
        let mut record = aged(HOUR);
        if number % 7 == 0 {
            record.status = Status::Failed;
            failed.insert(0, record.id.clone());
        }
        simulate::add(&ledger, record, None);
    }
    let (mut filter, mut listed) = (Filter::default(), Vec::new());
    filter.status = Some(Status::Failed);
    loop {
        let page = ledger.runs(&filter, 10).unwrap();
        listed.extend(page.runs.into_iter().map(|run| run.id));
        let Some(next) = page.next else { break };
        filter.before = Some(next);
    }
    assert_eq!(listed, failed);
}

#[test]
fn a_list_since_some_time_has_the_runs_that_the_report_counts() {
    let (_folder, path) = place();
    let ledger = Ledger::open(&path).unwrap();
    for minutes in [10, 3000, 50, 90, 1430] {
        simulate::add(&ledger, aged(Duration::from_secs(minutes * 60)), None);
        ledger.flush().unwrap();
    }
    for (since, runs) in [("5m", 0), ("1h", 2), ("24h", 4), ("7d", 5)] {
        let (period, mut filter) = (Period::parse(since, None).unwrap(), Filter::default());
        filter.since = Some(period.since);
        let listed = ledger.runs(&filter, 10).unwrap().runs.len() as u64;
        assert_eq!((listed, ledger.report(&period.into()).unwrap().total.runs), (runs, runs), "{since}");
    }
}

#[tokio::test]
async fn a_chat_keeps_what_was_said_before_each_task() {
    let (_folder, path) = place();
    let mock = mock([Reply::text("Shall I look it up?"), Reply::text("It was 4.")]);
    let agent = agent(&mock).retain(true).ledger(path).build().unwrap();
    let (mut chat, mut kept) = (agent.chat(), Vec::new());
    for task in ["Who flew?", "Yes please"] {
        let id = chat.run(task).await.unwrap().outcome.id;
        let turns = agent.ledger().unwrap().run(&id).unwrap().unwrap().content.unwrap().conversation;
        kept.push(Vec::from_iter(turns.into_iter().map(|turn| format!("{}: {}", turn.speaker, turn.text))));
    }
    assert_eq!(kept, [vec![], vec!["user: Who flew?", "assistant: Shall I look it up?", "user: Yes please"]]);
}

#[test]
fn names_that_callers_choose_are_bounded() {
    let (_folder, path) = place();
    let (ledger, now) = (Ledger::open(&path).unwrap(), SystemTime::now());
    for number in 0..1000 {
        simulate::add(&ledger, simulate::record(&format!("{number}{}", "é".repeat(500)), now), None);
    }
    let report = ledger.report(&Period::default().into()).unwrap();
    assert_eq!((report.total.runs, report.groups.len(), &*report.groups[0].model), (1000, 101, "(other)"));
    assert!(report.groups.iter().all(|group| group.model.len() <= 96));
}

#[test]
fn many_writers_lose_nothing() {
    let (_folder, path) = place();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                let ledger = Ledger::open(&path).unwrap();
                for _ in 0..50 {
                    simulate::add(&ledger, aged(HOUR), None);
                    ledger.flush().unwrap();
                }
            });
        }
    });
    assert_eq!(total(&Ledger::open(&path).unwrap()).runs, 300);
}

#[tokio::test]
async fn a_ledger_that_cannot_be_written_says_so_once_and_stops_no_run() {
    let (_folder, path) = place();
    std::fs::write(&path, "These are someone's notes, and no database.").unwrap();
    let (shared, warnings) = (Shared::default(), Arc::new(Mutex::new(Vec::new())));
    let heard = warnings.clone();
    shared.on_warning(move |warning| heard.lock().unwrap().push(warning.to_owned()));
    let builder = Agent::builder().function(async |_| Ok("4".to_owned()));
    let agent = builder.shared(&shared).ledger(&*path).build().unwrap();

    for _ in 0..3 {
        assert_eq!(agent.run("Count.").await.unwrap().output, "4");
        let _ = shared.flush();
    }
    eventually("the runs are counted as lost", || agent.ledger().unwrap().dropped() == 3).await;
    let warnings = warnings.lock().unwrap();
    assert!(matches!(&warnings[..], [one] if one.contains("ledger.sqlite")), "{warnings:?}");
    assert!(std::fs::read_to_string(&path).unwrap().starts_with("These are"));
}

#[test]
fn a_newer_ledger_is_refused_untouched() {
    let (_folder, path) = place();
    drop(Ledger::open(&path).unwrap());
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&path).unwrap();

    assert!(Ledger::open(&path).unwrap_err().to_string().contains("upgrade Remand"));
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn short_lived_writers_keep_the_log_short_and_lose_nothing() {
    let (folder, path) = place();
    let log_bytes = || std::fs::metadata(folder.path().join("ledger.sqlite-wal")).map_or(0, |log| log.len());
    let sizes = Vec::from_iter((0..100).map(|_| {
        simulate::add(&Ledger::open(&path).unwrap(), aged(HOUR), None);
        log_bytes()
    }));
    assert!(sizes.iter().all(|bytes| *bytes < 1 << 20));
    assert!((1..10).contains(&sizes.iter().filter(|bytes| **bytes == 0).count()), "{sizes:?}");
    assert_eq!(total(&Ledger::open(&path).unwrap()).runs, 100);
}
