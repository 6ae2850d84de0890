//! Bedrock and Vertex with keys, and a provider's own headers. Credentials come from the environment, so the Python
//! package's tests cover those.

use remand::{Agent, Config, Provider, Status};
use remand_mock::{Reply, Strict};
use serde_json::json;

use crate::support::{Starts, agent, assert_has, assert_none_refused, mock, outcome, pay, results, strict};

const KEY: &str = "key-0123456789";
const ROOT: &str = "/v1/projects/crew/locations/us-east5";
const ON_BEDROCK: &str = "bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0";

fn table(model: &str, url: String) -> (&'static str, Provider) {
    let table = Provider::at(url).api_key(KEY);
    if model.starts_with("bedrock") { ("bedrock", table) } else { ("vertex", table.project("crew").region("us-east5")) }
}

#[tokio::test]
async fn each_model_is_asked_in_its_makers_api() {
    let claude = "/publishers/anthropic/models/claude-haiku-4-5@20251001";
    let chat = format!("{ROOT}/endpoints/openapi/chat/completions");
    for is_streamed in [false, true] {
        let predict = format!("{ROOT}{claude}:{}", if is_streamed { "streamRawPredict" } else { "rawPredict" });
        for (model, rules, path, name) in [
            (ON_BEDROCK, Strict::Anthropic, "/anthropic/v1/messages", json!(ON_BEDROCK[8..])),
            (
                "bedrock/converse/us.anthropic.claude-opus-5",
                Strict::Anthropic,
                "/anthropic/v1/messages",
                json!("us.anthropic.claude-opus-5"),
            ),
            (
                "bedrock/qwen.qwen3-32b-v1:0",
                Strict::OpenAI,
                "/openai/v1/chat/completions",
                json!("qwen.qwen3-32b-v1:0"),
            ),
            ("vertex/claude-haiku-4-5@20251001", Strict::Anthropic, &predict, json!(null)),
            ("vertex_ai/claude-haiku-4-5@20251001", Strict::Anthropic, &predict, json!(null)),
            ("vertex/gemini-3.1-pro", Strict::Gemini, &chat, json!("google/gemini-3.1-pro")),
            ("vertex/meta/llama-4-maas", Strict::OpenAI, &chat, json!("meta/llama-4-maas")),
        ] {
            let (mock, _) = strict(rules, [pay(5).thinking("Pay first."), Reply::text("4")]);
            let (provider, table) = table(model, mock.url());
            let builder = Agent::builder().add_provider(provider, table).model(model).tool(Starts::default().pay());
            let outcome = outcome(if is_streamed { builder.idle_timeout(30) } else { builder }).await;
            assert_none_refused(&mock);
            assert_eq!(outcome.output.as_deref(), Some("4"), "{model}");
            let request = mock.requests().remove(1);
            assert_eq!((&*request.path, &request.body["model"]), (path, &name));
            assert_eq!(request.header("authorization"), Some(&*format!("Bearer {KEY}")));
        }
    }
}

#[tokio::test]
async fn only_the_same_claude_in_another_cloud_gets_the_signed_thinking() {
    for (fallback, keeps) in [("vertex/claude-haiku-4-5", true), ("vertex/claude-haiku-5-5", false)] {
        let (first, _) = strict(Strict::Anthropic, [pay(5).thinking("Pay first."), Reply::quota()]);
        let (second, _) = strict(Strict::Anthropic, [Reply::text("4")]);
        let builder = Agent::builder().model(ON_BEDROCK).fallback(fallback).tool(Starts::default().pay());
        let tables = [table(ON_BEDROCK, first.url()), table(fallback, second.url())];
        let outcome =
            outcome(tables.into_iter().fold(builder, |builder, (name, it)| builder.add_provider(name, it))).await;
        assert_none_refused(&second);
        assert_eq!(results(&outcome), ["ok", "quota", "ok"]);
        assert_eq!(second.requests()[0].body.to_string().contains("Pay first."), keeps);
    }
}

#[tokio::test]
async fn a_providers_headers_go_to_it_alone_and_are_masked_in_its_errors() {
    let complaint = json!({"error": {"message": "No access for customer-support with pass-9f8e7d6c"}}).to_string();
    let (first, second) =
        (mock([Reply::raw(400, [("x", "y")], complaint)]), mock([Reply::text("customer-support has pass-9f8e7d6c")]));
    let lab =
        Provider::at(first.openai_url()).header("X-Team", "customer-support").header("x-auth", "Pass pass-9f8e7d6c");
    assert!(!format!("{lab:?}").contains("customer-support"));
    let builder = agent(&first).add_provider("lab", lab).add_provider("spare", Provider::at(second.openai_url()));
    let outcome = outcome(builder.fallback("spare/large")).await;

    assert_eq!(first.requests()[0].header("x-team"), Some("customer-support"));
    assert_eq!(second.requests()[0].header("x-team"), None);
    assert_eq!(outcome.attempts[0].error.as_deref(), Some("No access for [redacted] with [redacted]"));
    assert_eq!(outcome.output.as_deref(), Some("customer-support has [redacted]"));
}

#[tokio::test]
async fn a_header_is_part_of_the_caches_key() {
    let (mock, shared) = (mock([Reply::text("4")]), remand::Shared::default());
    for route in ["one", "other", "one"] {
        let lab = Provider::at(mock.openai_url()).header("x-route", route);
        let outcome = outcome(agent(&mock).add_provider("lab", lab).shared(&shared).cache(true)).await;
        assert_eq!(outcome.status, Status::Accepted);
    }
    assert_eq!(mock.count(), 2);
}

#[test]
fn a_bad_table_or_name_is_refused_with_its_fix_and_without_its_secrets() {
    for (model, table, told) in [
        ("lab/m", "headers = { 'x-key' = 987654321 }", "a table of strings"),
        ("lab/m", "headers = 'x-key: 987654321'", "a table of strings"),
        ("lab/m", "headers = { 'x-key: 987654321' = '' }", "one word"),
        ("lab/m", "headers = { 'x-key' = \"987654321\\nb\" }", "line break"),
        ("lab/m", "headers = { 'Content-Length' = '1' }", "leave it out"),
        ("lab/m", "headers = { 'x-a' = '1', 'X-A' = '2' }", "twice"),
        ("lab/m", "headers_env = { 'x-key' = '987654321' }", "`x-key` is empty"),
        ("lab/m", "region = 'us-east-1'", "`bedrock` or `vertex`"),
        ("lab/m", "dialect = 'vertex'\nproject = 'p'\nregion = 'a.example/'", "such as `us-east5`"),
        ("lab/m", "dialect = 'vertex'\nproject = 'My Project'", "such as `my-project-123`"),
        ("lab/m", "dialect = 'vertex'\ncredentials_file = '987654321'", "`credentials_file` cannot be read"),
        ("lab/claude-x:delete?", "dialect = 'vertex'\nproject = 'p'", "only letters"),
        ("sagemaker/m", "", "[providers.sagemaker]"),
    ] {
        let config = format!("model = '{model}'\n[providers.lab]\nbase_url = 'http://127.0.0.1:1'\n{table}");
        let error = config.parse::<Config>().and_then(|config| config.agent(None)?.build()).unwrap_err().to_string();
        assert_has(&error, told);
        assert!(!error.contains("987654321"), "{error}");
    }
}

#[cfg(feature = "cloud")]
#[tokio::test]
async fn a_hook_that_brings_the_key_spares_the_credentials() {
    let mock = mock([Reply::text("4")]);
    let mut vertex = Provider::at(mock.url()).project("crew");
    vertex.credentials_file = Some("absent.json".into());
    for (header, result) in [("x-trace", "auth"), ("authorization", "ok")] {
        let hook = move |mut request: remand::backend::http::Request<_>| async move {
            request.headers_mut().insert(header, "own".parse()?);
            Ok(request)
        };
        let builder = Agent::builder().add_provider("vertex", vertex.clone()).before_request("vertex", hook);
        assert_eq!(results(&outcome(builder.model("vertex")).await), [result]);
    }
    assert_eq!(mock.count(), 1);
}
