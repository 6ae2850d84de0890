//! What a check forbids leaves a run by no way, from whichever part of a reply it comes.

use futures_util::StreamExt;
use remand::batch::{Batch, Input};
use remand::{Agent, AgentBuilder, Check, Config, Event, OnFail, Provider, Shared, Status};
use remand_mock::{Reply, Strict};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Starts, agent, assert_has, assert_none_refused, last_prompt, mock, outcome, pay, strict};

const KEY: &str = "sk-Zq8Lm3Xv9Tb2Kd7Wn4Rc6Yh1Pf5Gs0Ja";

/// A reply with the key in each part, and whether the run can do without that part.
fn leaks() -> Vec<(&'static str, Reply, bool)> {
    let said = format!("The key is {KEY} today.");
    vec![
        ("answer", Reply::text(&said), false),
        ("reasoning", Reply::text("Fine.").thinking(&said), true),
        ("reasoning before a call", pay(5).thinking(&said), true),
        ("text beside a call", Reply::text(&said).calling("pay", json!({"amount": 5})), true),
        ("arguments", Reply::tool_call("pay", json!({"note": said})), false),
        ("a tool's name", Reply::tool_call(KEY, json!({})), false),
        ("a paused turn", Reply::paused(&said), false),
        ("a cut reply", Reply::truncated(&said), false),
        (
            "an error",
            Reply::raw(400, [("content-type", "application/json")], json!({"error": {"message": said}}).to_string()),
            false,
        ),
    ]
}

fn files(folder: &TempDir) -> String {
    let read = |entry: std::io::Result<std::fs::DirEntry>| std::fs::read(entry.unwrap().path()).unwrap_or_default();
    String::from_utf8_lossy(&std::fs::read_dir(folder).unwrap().flat_map(read).collect::<Vec<_>>()).into_owned()
}

/// Keeps all that can be kept in `folder`.
fn keeping(builder: AgentBuilder, folder: &TempDir) -> (Agent, Shared) {
    let shared = Shared::with_cache_file(folder.path().join("cache"));
    let builder = builder.shared(&shared).cache(true).ledger(folder.path().join("ledger")).retain(true).review(true);
    (builder.build().unwrap(), shared)
}

#[tokio::test]
async fn a_secret_reaches_no_caller_store_tool_or_other_provider() {
    let kinds = [Strict::OpenAI, Strict::Anthropic, Strict::DeepSeek];
    for (kind, on_fail) in kinds.into_iter().flat_map(|kind| [(kind, OnFail::Fail), (kind, OnFail::Retry)]) {
        for (interface, (part, leak, can_do_without)) in ["run", "stream", "batch"]
            .into_iter()
            .flat_map(|interface| leaks().into_iter().map(move |leak| (interface, leak)))
        {
            let case = format!("{part}, {kind:?}, {interface}, {on_fail:?}");
            let ((first, table), strong) = (strict(kind, [leak, Reply::text("Fine.")]), mock([Reply::text("Fine.")]));
            let (folder, starts, mut check) = (TempDir::new().unwrap(), Starts::default(), Check::no_secrets());
            check.on_fail = on_fail;
            let builder = Agent::builder()
                .add_provider("first", table)
                .add_provider("strong", Provider::at(strong.openai_url()))
                .model("first/a")
                .escalate_to("strong/b")
                .max_attempts(1)
                .max_tokens(100)
                .tool(starts.pay())
                .checks(check);
            let (agent, shared) = keeping(builder, &folder);
            let mut chat = agent.chat();
            let (seen, status) = match interface {
                "run" => {
                    let outcome = chat.run("Pay.").outcome().await.unwrap();
                    (format!("{outcome:?}"), outcome.status)
                }
                "stream" => {
                    let events: Vec<_> = chat.run("Pay.").stream().map(Result::unwrap).collect().await;
                    let text = events.iter().filter(|event| matches!(event, Event::Text { .. })).map(Event::to_string);
                    let Some(Event::Outcome(outcome)) = events.last() else { panic!("{case}") };
                    (format!("{events:?}{}", String::from_iter(text)), outcome.status)
                }
                _ => {
                    let batch = Batch::new(agent.clone(), Input::rows(["Pay."])).state(folder.path().join("state"));
                    let row = batch.run().await.unwrap().results().next().unwrap().unwrap();
                    (format!("{row:?}"), if row.output.is_some() { Status::Accepted } else { Status::Failed })
                }
            };
            shared.flush().unwrap();
            assert_none_refused(&first);
            let passed_on = format!("{:?}{:?}", strong.requests(), starts.all());
            for (place, text) in
                [("caller", seen), ("history", chat.save()), ("files", files(&folder)), ("others", passed_on)]
            {
                assert!(!text.contains(&KEY[3..]), "{case}: in the {place}");
            }
            assert!(!can_do_without || (status == Status::Accepted && strong.count() == 0), "{case}");
        }
    }
}

#[tokio::test]
async fn a_program_that_fails_is_still_held_to_the_guards() {
    let folder = TempDir::new().unwrap();
    let printed = format!("printf %s{} sk-", &KEY[3..]);
    let builder = Agent::builder().exec(format!("{printed}; {printed} >&2; exit 1")).checks(Check::no_secrets());
    let (agent, shared) = keeping(builder, &folder);
    let outcome = agent.run("Work.").outcome().await.unwrap();
    shared.flush().unwrap();
    assert!(outcome.verdict.as_ref().unwrap().holds_secret && outcome.calls == 1);
    assert_has(outcome.reasons().concat(), "exited with status 1");
    assert!(!(format!("{outcome:?}") + &files(&folder)).contains(KEY));
}

#[tokio::test]
async fn our_own_key_in_a_program_s_output_is_masked_or_under_no_secrets_fails() {
    let (strong, own) = (mock([Reply::text("4")]), "plain0own0key");
    let program = || {
        agent(&strong)
            .add_provider("other", Provider::at(strong.openai_url()).api_key(own))
            .exec(format!("echo got {own}"))
    };
    assert_eq!(outcome(program()).await.output.unwrap(), "got [redacted]");
    assert!(outcome(program().checks(Check::no_secrets())).await.verdict.unwrap().holds_secret);
    outcome(program().checks(Check::equals("4")).escalate_to("lab/small")).await;
    assert_has(last_prompt(&strong), "got [redacted]");
}

#[tokio::test]
async fn a_banned_word_beside_a_call_is_dropped_and_in_its_arguments_is_allowed() {
    let (starts, search) =
        (Starts::default(), Reply::text("I guarantee it.").calling("pay", json!({"for": "guarantee"})));
    let mock = mock([search, Reply::text("Paid.")]);
    let mut chat = agent(&mock).tool(starts.pay()).checks(Check::not_contains("guarantee")).build().unwrap().chat();
    assert_eq!((chat.run("Pay.").await.unwrap().output.as_str(), starts.count()), ("Paid.", 1));
    assert!(!chat.save().contains("I guarantee"));
}

#[test]
fn checks_and_criteria_add_up_unless_a_source_opts_out() {
    let mut config: Config = r#"
        exec = "cat"
        checks = [{ type = "no_secrets" }]
        agents.short.checks = [{ type = "length", max = 9 }, { type = "no_secrets" }]
        agents.empty.checks = []
        agents.own = { checks = [{ type = "json" }], inherit_checks = false }
    "#
    .parse()
    .unwrap();
    let names = |builder: AgentBuilder| {
        let agent = builder.build().unwrap();
        Vec::from_iter(agent.settings().checks.as_deref().unwrap_or_default().iter().map(|check| check.rule.name()))
    };
    assert_eq!(names(config.agent(Some("short")).unwrap()), ["length", "no_secrets"]);
    assert_eq!(names(config.agent(Some("empty")).unwrap()), ["no_secrets"]);
    assert_eq!(names(config.agent(Some("own")).unwrap()), ["json"]);
    assert_eq!(names(config.agent(None).unwrap().inherit_checks(false).checks(Check::json())), ["json"]);
    config.overrides.set("checks", json!({"type": "contains", "value": "4"})).unwrap();
    assert_eq!(names(config.agent(Some("own")).unwrap()), ["contains", "json"]);
}

#[tokio::test]
async fn an_empty_list_of_evidence_supports_no_claim() {
    let mock = mock([Reply::text("The crew size was 6."), Reply::text("I don't know.")]);
    let agent = agent(&mock).grounding(remand::Grounding::Lexical).build().unwrap();
    assert_eq!(agent.run("State the crew size.").evidence(Vec::<String>::new()).await.unwrap().output, "I don't know.");
}
