//! Files that the first release wrote, in `formats/`, which every later one must go on reading.
//!
//! Never edit one to make a test pass: that is a user's file, and the code needs a migration instead.

use std::path::{Path, PathBuf};

use remand::batch::{Batch, Input};
use remand::ledger::{Kind, Ledger, Period, ReviewState};
use remand::{Agent, AgentBuilder, Check, Error, Provider, Settings, Shared, Status, ToolOutcome};
use remand_mock::Reply;
use rusqlite::Connection;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Starts, agent, assert_has, assert_none_refused, last_prompt, mock, strict};

const BATCH: &str = include_str!("formats/batch-1.sql");
const CACHE: &str = include_str!("formats/cache-1.sql");
const LEDGER: &str = include_str!("formats/ledger-1.sql");
const CONVERSATION: &str = include_str!("formats/conversation-1.json");
/// Settings of every form and checks of every kind, which the keys in those files cover.
const SETTINGS: &str = include_str!("formats/settings-1.json");

/// The file that `dump` describes, after `changes`.
fn restore(dump: &str, changes: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    Connection::open(&path).unwrap().execute_batch(&[dump, changes].concat()).unwrap();
    (folder, path)
}

fn settings() -> Settings {
    serde_json::from_str(SETTINGS).unwrap()
}

/// The address is part of a cache's key. The budget ends a run before any request to it.
fn cached(path: &Path) -> AgentBuilder {
    let lab = Provider::at("http://lab.invalid/v1").extra_field("top_p", 0.9);
    let builder = Agent::builder().settings(settings()).add_provider("lab", lab);
    builder.shared(&Shared::with_cache_file(path)).cache(true).max_total_tokens(1)
}

fn rows(builder: AgentBuilder, state: &Path) -> Batch {
    let rows = ["Apollo", "Gemini", "Skylab"].map(|name| json!({"name": name, "fact": "The crew size was 4."}));
    let batch = Batch::new(builder.max_attempts(1).show_evidence(false).build().unwrap(), Input::rows(rows));
    batch.prompt("State the crew size of {name}.").evidence_column("fact").concurrency(1).state(state)
}

#[tokio::test]
async fn a_batch_of_format_1_resumes() {
    let (_folder, path) = restore(BATCH, "");
    let (starts, mock) = (Starts::default(), mock([Reply::text(r#"{"crew": 4}"#)]));
    let builder = agent(&mock).tool(starts.pay()).grounding(remand::Grounding::Lexical).checks(Check::contains("4"));
    let mut report = rows(builder, &path).run().await.unwrap();
    let results: Vec<_> =
        report.results().map(|row| row.map(|row| (row.status.unwrap(), row.calls)).unwrap()).collect();
    assert_eq!(results, [(Status::Accepted, 1), (Status::Rejected, 1), (Status::Accepted, 3)]);
    assert_eq!((mock.count(), starts.count()), (1, 0));
    assert_has(last_prompt(&mock), "receipt 1");
}

#[test]
fn the_terms_of_format_1_have_not_shifted() {
    let lab = Provider::at("http://lab.invalid/v1").extra_field("top_p", 0.9);
    let agent = Agent::builder()
        .settings(settings())
        .add_provider("lab", lab)
        .tool(Starts::default().pay())
        .criteria("Be brief.");
    let terms = remand::internal::terms_of(&agent.checks(Check::command("true")).build().unwrap().into());
    assert_eq!(json!(terms), serde_json::from_str::<serde_json::Value>(include_str!("formats/terms-1.json")).unwrap());
}

#[tokio::test]
async fn a_cache_of_format_1_hits_and_another_releases_verdict_is_not_trusted() {
    let fresh =
        "UPDATE turns SET expires = 1 << 60, entry = json_set(entry, '$.stored.secs_since_epoch', unixepoch());";
    let (_folder, path) = restore(CACHE, fresh);
    let outcome = cached(&path).build().unwrap().run("State the crew size.").outcome().await.unwrap();
    assert!(outcome.cached, "{outcome:?}");

    let older = "UPDATE turns SET entry = json_set(entry, '$.release', '0.0.1', '$.turn.text', 'Six.');";
    let (_folder, path) = restore(CACHE, &[fresh, older].concat());
    let outcome = cached(&path).build().unwrap().run("State the crew size.").outcome().await.unwrap();
    assert_eq!((outcome.returned[0].rejected_text.as_deref(), outcome.output, outcome.calls), (Some("Six."), None, 0));
}

#[test]
fn a_ledger_of_format_1_gives_its_runs_reviews_and_report() {
    let fresh = "UPDATE blocks SET last = 1 << 60; UPDATE contents SET expires = 1 << 40;
                 UPDATE reviews SET decided = unixepoch() WHERE decided; UPDATE tallies SET start = unixepoch() / step * step;";
    let (_folder, path) = restore(LEDGER, fresh);
    let ledger = Ledger::open(path).unwrap();
    let runs = ledger.runs(&Default::default(), 9).unwrap().runs;
    let kinds: Vec<_> = runs.iter().map(|run| (run.kind, run.status)).collect();
    assert_eq!(
        kinds,
        [(Kind::Judgement, Status::Accepted), (Kind::Run, Status::Review), (Kind::Run, Status::Accepted)]
    );

    let run = ledger.run(&runs[2].id).unwrap().unwrap();
    let results: Vec<_> =
        run.record.attempts.iter().map(|request| (request.result.as_str(), request.http_status)).collect();
    assert_eq!(results, [("rate_limited", Some(429)), ("ok", None), ("ok", None), ("ok", None)]);
    assert_eq!(
        (run.record.usage.total(), run.record.cost, run.record.tools[0].outcome),
        (90, Some(0.09), ToolOutcome::Ran)
    );
    assert_eq!(run.content.unwrap().drafts[1].text.as_deref(), Some("4"));

    let review = ledger.review(&runs[1].id).unwrap().unwrap();
    assert_eq!((review.state, review.output.as_deref()), (ReviewState::Edited, Some("4")));
    let total = ledger.report(&Period::default().into()).unwrap().total;
    assert_eq!((total.runs, total.saved.by_drafts, total.saved.by_resends, total.reasons[0].drafts), (2, 1, 1, 3));
    assert_eq!((total.judgements, total.judgement_statuses.accepted), (1, 1));
    assert_eq!((total.providers[0].failures["rate_limited"], total.usage.total()), (1, 150));
}

#[tokio::test]
async fn a_conversation_of_format_1_goes_on() {
    let (mock, provider) = strict(remand_mock::Strict::Anthropic, [Reply::text("Yes.")]);
    let mut chat = agent(&mock).add_provider("lab", provider).tool(Starts::default().pay()).build().unwrap().chat();
    chat.load(CONVERSATION).unwrap();
    chat.run("Was it paid?").await.unwrap();
    assert_none_refused(&mock);
    ["Pay this bill.", "receipt 1", "Paid."].into_iter().for_each(|part| assert_has(last_prompt(&mock), part));
    assert_has(mock.requests()[0].body.to_string(), "image/png");

    assert_has(chat.load(r#"{"format": 2, "turns": {}}"#).unwrap_err().to_string(), "upgrade Remand");
}

#[tokio::test]
async fn a_newer_file_is_refused_with_its_log_untouched() {
    let refusal = async |dump: &str, path: &Path| -> Error {
        match dump {
            BATCH => rows(cached(path), path).restart(true).run().await.unwrap_err(),
            CACHE => Shared::with_cache_file(path).clear_cache().unwrap_err(),
            _ => Ledger::open(path).unwrap_err(),
        }
    };
    for dump in [BATCH, CACHE, LEDGER] {
        let (folder, path) = restore(dump, "PRAGMA journal_mode = wal;");
        let newer = Connection::open(&path).unwrap();
        newer.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
        newer.execute_batch("PRAGMA user_version = 99").unwrap();
        drop(newer);
        let bytes = || ["file", "file-wal"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
        let before = bytes();
        assert_has(refusal(dump, &path).await.to_string(), "has format 99");
        assert!(bytes() == before);
    }
}

#[tokio::test]
async fn a_ledger_that_a_newer_release_migrates_takes_no_more_runs() {
    let (_folder, path) = restore("", "");
    let shared = Shared::default();
    shared.on_warning(|_| {});
    let builder = Agent::builder().function(async |_| Ok("4".into())).shared(&shared).ledger(path.as_path());
    let agent = builder.build().unwrap();
    agent.run("State the crew size.").await.unwrap();
    shared.flush().unwrap();

    let newer = Connection::open(&path).unwrap();
    newer.execute_batch("PRAGMA user_version = 99").unwrap();
    agent.run("State the crew size.").await.unwrap();
    let _ = shared.flush();
    let blocks: u32 = newer.query_row("SELECT count(*) FROM blocks", [], |row| row.get(0)).unwrap();
    assert_eq!((blocks, agent.ledger().unwrap().dropped()), (1, 1));
}
