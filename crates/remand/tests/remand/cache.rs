//! The cache, in memory and on disk.

use std::time::Duration;

use futures_util::future::join_all;
use remand::{AgentBuilder, Assessment, Check, Event, Grounding, Provider, Shared, Status};
use remand_mock::{Mock, Reply};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Starts, agent, assert_has, eventually, mock, outcome, pay};

/// Both kinds of cache, and the folder of the second.
fn caches() -> ([Shared; 2], TempDir) {
    let folder = tempfile::tempdir().unwrap();
    ([Shared::default(), Shared::with_cache_file(folder.path().join("cache.sqlite"))], folder)
}

fn cached(mock: &Mock, shared: &Shared) -> AgentBuilder {
    agent(mock).shared(shared).cache(true)
}

#[tokio::test]
async fn a_hit_gives_the_accepted_draft_for_nothing_until_it_is_cleared() {
    for shared in &caches().0 {
        let mock = mock(["six", "4"].map(Reply::text));
        let agent = cached(&mock, shared).checks(Check::equals("4")).build().unwrap();
        assert!(!agent.run("Crew size?").await.unwrap().outcome.cached);
        let hit = agent.run("Crew size?").await.unwrap();
        assert_eq!((hit.output.as_str(), hit.outcome.cached, mock.count()), ("4", true, 2));
        assert_eq!((hit.outcome.calls, hit.outcome.usage.total()), (0, 0));

        agent.clear_cache().unwrap();
        assert!(!agent.run("Crew size?").await.unwrap().outcome.cached);
    }
}

#[tokio::test]
async fn nothing_is_cached_unless_asked_for_and_accepted() {
    let (mock, shared) = (mock([Reply::text("six")]), Shared::default());
    let rejecting = cached(&mock, &shared).checks(Check::equals("4")).max_attempts(1);
    let builders = [
        agent(&mock).shared(&shared),
        rejecting.clone(),
        rejecting.fallback_answer("Ask later."),
        cached(&mock, &shared).checks(Check::command("true")),
    ];
    for builder in builders.iter().chain(&builders) {
        assert_eq!(outcome(builder.clone()).await.calls, 1, "{builder:?}");
    }
}

#[tokio::test]
async fn whatever_can_change_the_answer_or_its_acceptance_is_in_the_key() {
    let says = || mock([Reply::text(r#"{"size": 4}"#)]);
    let (mock, other, shared) = (says(), says(), Shared::default());
    let base = cached(&mock, &shared).grounding(Grounding::Lexical).show_evidence(false);
    let lab = Provider::at(mock.openai_url());
    let variants = [
        base.clone(),
        base.clone().model("lab/large"),
        base.clone().add_provider("lab", Provider::at(other.openai_url())),
        base.clone().add_provider("lab", lab.clone().dialect("anthropic")),
        base.clone().add_provider("lab", lab.extra_field("reasoning_effort", "high")),
        base.clone().system("Be brief."),
        base.clone().temperature(0.5),
        base.clone().max_tokens(50),
        base.clone().tool(Starts::default().pay()),
        base.clone().checks(Check::contains("4")),
        base.clone().checks(Check::json_schema(json!({"type": "object"}))),
        base.clone().evidence("The size is 4."),
    ];
    for is_second_time in [false, true] {
        for builder in &variants {
            let outcome = outcome(builder.clone()).await;
            assert_eq!((outcome.status, outcome.cached), (Status::Accepted, is_second_time), "{builder:?}");
        }
    }
    assert!(outcome(base.clone().retries(9).timeout(9)).await.cached);

    let agent = base.build().unwrap();
    let run = || agent.run("State the crew size.");
    for run in [agent.run("Size?"), run().checks(Check::json()), run().evidence("Its size is 4.")] {
        assert!(!run.await.unwrap().outcome.cached);
    }
}

#[tokio::test]
async fn conversations_that_differ_only_in_generated_ids_share_their_turns() {
    let mock = mock([pay(5), Reply::text("Paid."), pay(5), Reply::text("Paid."), Reply::text("Yes.")]);
    let tool = Starts::default().tool("pay", async |_| Ok("done".into()));
    let (plain, caching) = (agent(&mock).tool(tool.clone()), cached(&mock, &Shared::default()));
    let (plain, caching) = (plain.build().unwrap(), caching.tool(tool).build().unwrap());
    let (mut first, mut second) = (plain.chat(), plain.chat());
    first.run("Pay.").await.unwrap();
    second.run("Pay.").await.unwrap();
    assert_ne!(first.save(), second.save());
    for (history, is_hit) in [(first, false), (second, true)] {
        let mut chat = caching.chat();
        chat.load(&history.save()).unwrap();
        assert_eq!(chat.run("Did you?").await.unwrap().outcome.cached, is_hit);
    }
}

#[tokio::test]
async fn a_hit_runs_the_tools_again_and_follows_what_they_return() {
    for shared in &caches().0 {
        let (mock, starts) = (mock([pay(5), Reply::text("Paid.")]), Starts::default());
        let steady = cached(&mock, shared).tool(starts.tool("pay", async |_| Ok("done".into())));
        outcome(steady.clone()).await;
        assert!(outcome(steady).await.cached);
        assert_eq!((starts.count(), mock.count()), (2, 2));

        mock.replace([Reply::text("Paid, with a receipt.")]);
        let changed = outcome(cached(&mock, shared).tool(starts.pay())).await;
        assert_eq!(changed.output.as_deref(), Some("Paid, with a receipt."));
        assert_eq!((changed.cached, changed.calls, starts.count()), (false, 1, 3));
    }
}

#[tokio::test]
async fn a_hit_is_put_to_check_functions_again() {
    let (mock, shared) = (mock([Reply::text("4")]), Shared::default());
    for (says, status) in [(Assessment::Pass, Status::Accepted), (Assessment::Fail(vec![]), Status::Rejected)] {
        let check = move |_| std::future::ready(Ok(says.clone()));
        assert_eq!(outcome(cached(&mock, &shared).check_with("policy", check)).await.status, status);
    }
}

#[tokio::test]
async fn a_hit_streams_its_text() {
    let mock = mock([Reply::text("It was 4.")]);
    let agent = cached(&mock, &Shared::default()).build().unwrap();
    agent.run("Crew size?").await.unwrap();
    let first = agent.run("Crew size?").stream().next().await.unwrap().unwrap();
    assert!(matches!(&first, Event::Text { text, unjudged: false, .. } if text == "It was 4."), "{first:?}");
}

#[tokio::test]
async fn identical_runs_at_once_share_one_request() {
    for shared in &caches().0 {
        let mock = mock([Reply::text("4").delay(0.1)]);
        let agent = cached(&mock, shared).build().unwrap();
        let answers = join_all((0..20).map(|_| agent.run("Crew size?").into_future())).await;
        assert!(answers.into_iter().all(|answer| answer.unwrap().output == "4"));
        assert_eq!(mock.count(), 1);
    }
}

#[tokio::test]
async fn those_who_wait_for_a_dropped_run_carry_on() {
    let mock = mock([Reply::silence(), Reply::text("4")]);
    let agent = cached(&mock, &Shared::default()).build().unwrap();
    let leader = tokio::spawn(agent.run("Crew size?").into_future());
    eventually("the request arrives", || mock.open() == 1).await;
    let (answer, ()) = tokio::join!(biased; agent.run("Crew size?"), async { leader.abort() });
    assert_eq!(answer.unwrap().output, "4");
}

#[tokio::test]
async fn an_answer_expires() {
    for shared in &caches().0 {
        let mock = mock([Reply::text("4")]);
        let builder = cached(&mock, shared).cache_ttl(0.05);
        outcome(builder.clone()).await;
        tokio::time::sleep(Duration::from_millis(60)).await;
        assert!(!outcome(builder).await.cached);
    }
}

#[tokio::test]
async fn the_file_is_private_and_outlives_its_writer() {
    let (mock, folder) = (mock([Reply::text("4")]), tempfile::tempdir().unwrap());
    let path = folder.path().join("new/cache.sqlite");
    for is_hit in [false, true] {
        assert_eq!(outcome(cached(&mock, &Shared::with_cache_file(&path))).await.cached, is_hit);
    }
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
}

#[tokio::test]
async fn a_newer_or_foreign_file_is_left_untouched_and_the_run_goes_on() {
    let (mock, folder) = (mock([Reply::text("4")]), tempfile::tempdir().unwrap());
    let (newer, foreign) = (folder.path().join("newer"), folder.path().join("foreign"));
    outcome(cached(&mock, &Shared::with_cache_file(&newer))).await;
    rusqlite::Connection::open(&newer).unwrap().pragma_update(None, "user_version", 99).unwrap();
    std::fs::write(&foreign, "Someone's notes. ".repeat(20)).unwrap();

    for (path, told) in [(newer, "upgrade Remand"), (foreign, "not a database")] {
        let (before, shared) = (std::fs::read(&path).unwrap(), Shared::with_cache_file(&path));
        let outcome = outcome(cached(&mock, &shared)).await;
        assert_eq!((outcome.status, outcome.cached), (Status::Accepted, false));
        assert_has(outcome.notes.concat(), told);
        assert_has(shared.clear_cache().unwrap_err().to_string(), told);
        assert!(std::fs::read(&path).unwrap() == before);
    }
}
