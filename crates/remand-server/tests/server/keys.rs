//! Named keys: their models, their rate, their spending and what each may see.

use futures_util::future::join_all;
use remand::Config;
use remand_mock::{Mock, Reply};
use remand_server::{Limits, Server};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Answer, CHAT, MESSAGES, RESPONSES, Running, ask, config, gateway, mock};

/// Output costs 0.001 a token, and input is free.
const PRICES: &str = "prices = { one = { input = 0, output = 1000 } }";

fn settings(folder: &TempDir, provider: &Mock, tables: &str) -> String {
    let ledger = format!("ledger = '{}'", folder.path().join("ledger.sqlite").display());
    format!("{}{PRICES}\n{tables}", config(&ledger, &[("openai", provider)]))
}

async fn start(provider: &Mock, tables: &str) -> (Running, TempDir) {
    let folder = TempDir::new().unwrap();
    (Running::with(&settings(&folder, provider, tables), &["plain"], Limits::default()).await, folder)
}

async fn post(server: Running, key: &str, path: &str, more: Value) -> Answer {
    server.send("POST", path, &[("x-api-key", key)], ask(path, more).to_string()).await
}

async fn get(server: Running, key: &str, path: &str) -> Answer {
    server.send("GET", path, &[("x-api-key", key)], "").await
}

#[tokio::test]
async fn a_key_may_name_only_its_own_models_however_they_are_spelt() {
    let provider = mock([]);
    let tables = "[agents.support]\n[agents.payroll]\n[keys.search]\nkey = 's'\nmodels = ['support', 'a/new-*', 'two']";
    let (server, _folder) = start(&provider, tables).await;
    for (model, status) in [
        ("support", 200),
        ("two", 200),
        ("a/two", 200),
        ("new-1", 200),
        ("a/one", 403),
        ("", 403),
        ("payroll", 403),
        ("payrol", 403),
    ] {
        let answer = post(server, "s", CHAT, json!({"model": model})).await.has_status(status);
        assert!(!answer.text.contains("payroll"), "{answer:?}");
    }
    post(server, "s", "/v1/messages/count_tokens", json!({})).await.has_status(403);
    let listed = get(server, "s", "/v1/models").await.json();
    assert_eq!((&listed["first_id"], &listed["last_id"], provider.count()), (&json!("support"), &json!("two"), 4));
}

#[tokio::test]
async fn a_key_past_its_rate_is_told_when_to_return_and_holds_up_no_other() {
    let provider = mock([]);
    let (server, _folder) = start(&provider, "[keys.search]\nkey = 's'\nrpm = 3").await;
    let answers = join_all([(); 8].map(|()| post(server, "s", CHAT, json!({"stream": true})))).await;
    let refused: Vec<_> = answers.iter().filter(|answer| answer.status == 429).collect();
    assert_eq!((refused.len(), provider.count()), (5, 3));
    assert!(
        refused[0].header("retry-after").parse::<u32>().unwrap() <= 60
            && refused[0].header("x-should-retry").is_empty()
    );
    server.send("POST", "/v1/judge", &[("x-api-key", "s")], r#"{"agent_output": "Four."}"#).await.has_status(429);
    post(server, "plain", CHAT, json!({})).await.has_status(200);
}

#[tokio::test]
async fn a_spent_key_gets_the_quota_error_of_its_dialect() {
    let provider = mock([Reply::text("Four.").usage(5, 100)]);
    let (server, _folder) = start(&provider, "[keys.search]\nkey = 's'\nmax_cost = 0.21").await;
    for _ in 0..2 {
        post(server, "s", CHAT, json!({})).await.has_status(200);
    }
    assert_eq!(provider.requests()[1].body["max_completion_tokens"], 109, "a request is held to what is left");
    for (path, field, code) in [
        (CHAT, "/error/type", "insufficient_quota"),
        (RESPONSES, "/error/code", "insufficient_quota"),
        (MESSAGES, "/error/details/error_code", "enforced_spend_limit_reached"),
    ] {
        let answer = post(server, "s", path, json!({"stream": true})).await.has_status(429);
        assert_eq!((answer.json().pointer(field), answer.header("x-should-retry")), (Some(&json!(code)), "false"));
    }
    assert!(post(server, "s", CHAT, json!({"model": "a/free"})).await.has_status(403).text.contains("price"));
    assert_eq!(provider.count(), 2);
}

#[tokio::test]
async fn a_stream_is_charged_as_its_provider_counts_it_though_its_client_asked_for_no_usage() {
    let provider = mock([Reply::text("Four.").usage(5, 100)]);
    let (server, _folder) = start(&provider, "[keys.search]\nkey = 's'").await;
    for (options, is_shown) in
        [(json!(null), false), (json!({"include_usage": false}), false), (json!({"include_usage": true}), true)]
    {
        let answer = post(server, "s", CHAT, json!({"stream": true, "stream_options": options})).await;
        assert_eq!(answer.events().iter().any(|event| event["choices"] == json!([])), is_shown, "{answer:?}");
        assert_eq!(get(server, "s", &format!("/v1/runs/{}", answer.header("x-remand-id"))).await.json()["cost"], 0.1);
    }
}

#[tokio::test]
async fn requests_at_the_same_time_do_not_pass_the_cap_together() {
    let provider = mock([Reply::text("Four.").usage(5, 100).delay(0.2)]);
    let (server, _folder) = start(&provider, "[keys.search]\nkey = 's'\nmax_cost = 0.55").await;
    let answers = join_all([(); 40].map(|()| post(server, "s", CHAT, json!({"max_tokens": 100})))).await;
    assert_eq!((answers.iter().filter(|answer| answer.status == 200).count(), provider.count()), (5, 5));
}

#[tokio::test]
async fn only_an_admin_sees_the_runs_and_the_models_of_other_keys() {
    let provider = mock([]);
    let (server, _folder) = start(&provider, "[keys.search]\nkey = 's'\n[keys.ops]\nkey = 'o'\nadmin = true").await;
    let id = post(server, "s", CHAT, json!({"model": "a/tuned"})).await.header("x-remand-id").to_owned();
    post(server, "plain", CHAT, json!({})).await.has_status(200);
    for (key, sees) in [("s", true), ("o", true), ("plain", false)] {
        let run = get(server, key, &format!("/v1/runs/{id}")).await;
        assert_eq!((run.status == 200, run.json()["key"] == "search"), (sees, sees));
        for page in ["/metrics", "/", "/runs"] {
            assert_eq!(get(server, key, page).await.text.contains("a/tuned"), sees, "{key} at {page}");
        }
    }
    assert!(!get(server, "s", "/metrics").await.text.contains("a/one"));
    assert!(get(server, "o", "/metrics").await.text.contains("remand_key_runs_total{key=\"search\"} 1"));
    assert!(!get(server, "o", "/runs?key=search").await.text.contains("a/one"));
}

#[tokio::test]
async fn a_key_keeps_its_runs_when_it_is_named_and_when_it_is_replaced() {
    let (provider, folder) = (mock([]), TempDir::new().unwrap());
    let mut path = None;
    for (key, table) in [("old", ""), ("old", "[keys.search]\nkey = 'old'"), ("new", "[keys.search]\nkey = 'new'")] {
        let server = Running::with(&settings(&folder, &provider, table), &["old"], Limits::default()).await;
        if let Some(path) = path.as_deref() {
            get(server, key, path).await.has_status(200);
        }
        let own = format!("/v1/runs/{}", post(server, key, CHAT, json!({})).await.header("x-remand-id"));
        get(server, key, &own).await.has_status(200);
        path = Some(own);
    }
}

#[tokio::test]
async fn a_table_that_cannot_be_kept_to_is_refused_and_no_key_is_quoted() {
    let (provider, folder) = (mock([]), TempDir::new().unwrap());
    for (table, fault) in [
        ("key_env = 'sk-0123456789'", "is not set"),
        ("key = 's'\n[keys.twin]\nkey = 's'", "the same key"),
        ("key = 's'\nmodels = ['suport']\n[agents.support]", "did you mean"),
        ("key = 's'\nmax_cost = 5\nmodels = ['a/free']", "needs the price"),
        ("key = 's'\nmax_cost = 5\n[agents.quiet]\nledger = false", "forgotten at a restart"),
    ] {
        let gateway = gateway(&settings(&folder, &provider, &format!("[keys.search]\n{table}")));
        let error = Server::bind("127.0.0.1:0", gateway, &[], Limits::default()).await.unwrap_err().to_string();
        assert!(error.contains(fault) && !error.contains("0123456789"), "{error}");
    }
    for (table, fault) in [
        ("key = 10123456789", "must be a string"),
        ("key = 's'\nmax_cost = nan", "no usable value"),
        ("rpm = 5", "`key_env`"),
        ("key = 's'\nmax_costs = 5", "`max_cost`"),
        ("key = 's'\nperiod = 'week'", "`month` or `day`"),
    ] {
        let error = format!("[keys.search]\n{table}").parse::<Config>().unwrap_err().to_string();
        assert!(error.contains(fault) && !error.contains("0123456789"), "{error}");
    }
}
