//! Several models under one name.

use remand_mock::{Mock, Reply};
use serde_json::json;

use crate::support::{CHAT, Running, ask, config, limits, mock};

const POOL: &str = "[pools.main]\nmodels = ['a/one', 'b/one']\n";

fn members() -> (Mock, Mock) {
    (mock([Reply::text("From a.")]), mock([Reply::text("From b.")]))
}

async fn ask_main(server: Running) -> String {
    server.post(CHAT, &ask(CHAT, json!({"model": "main"}))).await.has_status(200).said()
}

#[tokio::test]
async fn members_share_by_weight() {
    let (a, b) = members();
    let server = Running::start(&format!("{POOL}weights = [3, 1]"), &[("openai", &a), ("anthropic", &b)]).await;
    for _ in 0..400 {
        ask_main(server).await;
    }
    // Six standard deviations to each side of 100.
    assert!((48..=152).contains(&b.count()) && a.count() + b.count() == 400, "{}", b.count());
}

#[tokio::test]
async fn a_member_that_is_down_or_at_its_limit_is_passed_by() {
    let (a, b) = members();
    let settings = config(POOL, &[("openai", &a), ("openai", &b)]).replace("[providers.a]", "[providers.a]\nrpm = 1");
    let server = Running::with(&settings, &[], limits(|_| {})).await;
    for _ in 0..40 {
        ask_main(server).await;
    }
    assert_eq!((a.count(), b.count()), (1, 39));

    a.replace([Reply::quota()]);
    let server = Running::start(POOL, &[("openai", &a), ("openai", &b)]).await;
    for _ in 0..40 {
        assert_eq!(ask_main(server).await, "From b.");
    }
}

#[tokio::test]
async fn a_conversation_stays_on_its_member() {
    let (a, b) = members();
    let server = Running::start(POOL, &[("openai", &a), ("openai", &b)]).await;
    let (mut messages, mut answers) = (Vec::new(), Vec::new());
    for turn in 0..20 {
        messages.push(json!({"role": "user", "content": format!("Turn {turn}.")}));
        answers.push(server.post(CHAT, &json!({"model": "main", "messages": messages})).await.said());
        messages.push(json!({"role": "assistant", "content": answers[turn]}));
    }
    assert!(answers.iter().all(|answer| answer.starts_with("From") && *answer == answers[0]), "{answers:?}");
}

#[test]
fn a_pool_that_makes_no_sense_is_refused() {
    for (table, cause) in [
        ("[pools.main]\nmodels = []", "from 1 to 64"),
        ("[pools.main]\nmodels = ['a/one']\nweights = [0]", "above 0"),
        ("[pools.main]\nmodels = ['a/one', 'a/one']", "twice"),
        ("[pools.main]\nmodels = ['main']", "is a pool"),
        ("[pools.openai]\nmodels = ['a/one']", "no provider's"),
    ] {
        let config: remand::Config =
            config(&format!("fallback = 'main'\n{table}"), &[("openai", &members().0)]).parse().unwrap();
        let error = config.agent(None).unwrap().build().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
