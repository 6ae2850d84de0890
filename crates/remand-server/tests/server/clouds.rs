//! A client's request to Claude in a cloud, and the names that choose a provider.

use remand_mock::{Mock, Reply, Script, Strict};
use remand_server::Limits;
use serde_json::json;

use crate::support::{CHAT, MESSAGES, Running, ask, mock};

const BETAS: &str = "context-management-2025-06-27, oauth-2025-04-20,advanced-tool-use-2025-11-20";
const CLOUD_BETAS: &str = "context-management-2025-06-27,tool-search-tool-2025-10-19";

fn claude() -> Mock {
    Mock::play(Script { replies: vec![Reply::text("4")], strict: Some(Strict::Anthropic), ..Script::default() })
        .unwrap()
}

async fn gateway(first: &Mock, fallback: &str, cloud: &Mock) -> Running {
    let (first, cloud) = (first.url(), cloud.url());
    let config = format!(
        "model = 'a/one'\nfallback = '{fallback}'
         providers.a = {{ dialect = 'anthropic', base_url = '{first}', api_key = 'a-0123456789' }}
         providers.bedrock = {{ base_url = '{cloud}', api_key = 'b-0123456789', headers = {{ anthropic-beta = 'ours' }} }}
         providers.vertex = {{ base_url = '{cloud}', api_key = 'v-0123456789', project = 'crew', region = 'eu' }}"
    );
    Running::with(&config, &[], Limits::default()).await
}

#[tokio::test]
async fn vertex_gets_the_model_in_the_url_and_the_version_in_the_body() {
    let (first, cloud) = (mock([Reply::quota()]), claude());
    let gateway = gateway(&first, "vertex/claude-opus-5", &cloud).await;
    for model in ["a/one", "vertex_ai/claude-opus-5"] {
        for (version, in_body, stream) in
            [("2023-06-01", "vertex-2023-10-16", true), ("2026-10-21", "2026-10-21", false)]
        {
            let body = ask(MESSAGES, json!({"model": model, "stream": stream, "metadata": {"user_id": "u7"}}));
            let headers = [("anthropic-version", version), ("anthropic-beta", BETAS)];
            assert_eq!(gateway.send("POST", MESSAGES, &headers, body.to_string()).await.has_status(200).said(), "4");

            let sent = cloud.requests().pop().unwrap();
            let method = if stream { "streamRawPredict" } else { "rawPredict" };
            assert_eq!(
                sent.path,
                format!("/v1/projects/crew/locations/eu/publishers/anthropic/models/claude-opus-5:{method}")
            );
            assert_eq!([&sent.body["anthropic_version"], &sent.body["metadata"]["user_id"]], [in_body, "u7"]);
            assert_eq!([sent.header("anthropic-version"), sent.header("anthropic-beta")], [None, Some(CLOUD_BETAS)]);
        }
        let translated = gateway.post(CHAT, &ask(CHAT, json!({"model": model, "stream": true}))).await;
        assert_eq!(translated.has_status(200).said(), "4");
    }
    let sent = cloud.count();
    let astray = ask(MESSAGES, json!({"model": "vertex/claude-x/../../../../../datasets/claude?"}));
    gateway.post(MESSAGES, &astray).await.has_status(404);
    assert_eq!(cloud.count(), sent);
}

#[tokio::test]
async fn bedrock_gets_the_clients_version_only_for_a_model_that_has_it() {
    for (model, version) in
        [("us.anthropic.claude-opus-5", "2026-10-21"), ("us.anthropic.claude-opus-4-6-v1", "2023-06-01")]
    {
        let (first, cloud) = (mock([Reply::quota()]), claude());
        let headers = [("anthropic-version", "2026-10-21"), ("anthropic-beta", BETAS), ("anthropic-workspace-id", "w")];
        let gateway = gateway(&first, &format!("bedrock/{model}"), &cloud).await;
        gateway.send("POST", MESSAGES, &headers, ask(MESSAGES, json!({})).to_string()).await.has_status(200);

        assert_eq!(first.requests()[0].header("anthropic-beta"), Some(BETAS));
        let sent = cloud.requests().remove(0);
        let got = headers.map(|(name, _)| sent.header(name));
        assert_eq!(got, [Some(version), Some(&*format!("{CLOUD_BETAS},ours")), None]);
    }
}

#[tokio::test]
async fn a_service_that_is_not_set_up_gets_no_prompt_sent_elsewhere() {
    let provider = mock([Reply::text("4")]);
    let gateway = Running::start("", &[("openrouter", &provider)]).await;
    for model in
        ["sagemaker/llama", "azure_ai/phi", "together_ai/meta-llama/Llama-4", "Bedrock/claude", "vertex-ai/gemini"]
    {
        let answer = gateway.post(CHAT, &ask(CHAT, json!({"model": model}))).await.has_status(404);
        assert!(answer.text.contains(model.split('/').next().unwrap()), "{answer:?}");
    }
    assert_eq!(provider.count(), 0);
    for model in
        ["meta-llama/Llama-4", "cohere/command-a", "a/anthropic/claude-opus-5", "a/sagemaker/llama", "together"]
    {
        gateway.post(CHAT, &ask(CHAT, json!({"model": model}))).await.has_status(200);
        assert_eq!(provider.requests().pop().unwrap().body["model"], model.trim_start_matches("a/"));
    }
}
