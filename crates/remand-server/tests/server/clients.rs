//! What real clients send and rely on, beyond a plain request and its answer.

use std::io::Write;

use remand_mock::Reply;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::json;

use crate::support::{CHAT, MESSAGES, RESPONSES, Running, ask, config, limits, mock, raw};

#[tokio::test]
async fn a_providers_error_keeps_its_status_code_param_words_and_request_id() {
    let error = json!({"message": "Bad `user`.", "type": "invalid_request_error", "param": "user", "code": "too_long"});
    let provider = mock([raw(422, &json!({"error": error})).header("x-request-id", "req_7")]);
    let answer =
        Running::start("", &[("openai", &provider)]).await.post(CHAT, &ask(CHAT, json!({}))).await.has_status(422);
    for (field, value) in error.as_object().unwrap() {
        assert_eq!(answer.json()["error"][field], *value);
    }
    assert_eq!(answer.header("x-request-id"), "req_7");
}

#[tokio::test]
async fn an_overflow_in_another_dialect_has_the_words_that_the_client_knows() {
    for (path, dialect, words) in
        [(MESSAGES, "openai", "prompt is too long"), (CHAT, "anthropic", "maximum context length")]
    {
        let provider = mock([Reply::overflow()]);
        let answer = Running::start("", &[(dialect, &provider)]).await.post(path, &ask(path, json!({}))).await;
        assert!(answer.status == 400 && answer.text.contains(words), "{answer:#?}");
    }
}

#[tokio::test]
async fn an_error_does_not_advise_a_fallback_that_is_set() {
    let provider = mock([Reply::status(503)]);
    let server = Running::start("fallback = 'a/two'", &[("openai", &provider)]).await;
    let answer = server.post(CHAT, &ask(CHAT, json!({}))).await;
    assert!(answer.text.contains("No model answered") && !answer.text.contains("`fallback`"), "{answer:#?}");
}

#[tokio::test]
async fn a_body_may_be_compressed_and_counts_at_its_full_size() {
    let gzip = |body: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(body).unwrap();
        encoder.finish().unwrap()
    };
    let zstd = |body: &[u8]| compress_to_vec(body, CompressionLevel::Fastest);
    let provider = mock([Reply::text("Four.")]);
    let server = Running::with(&config("", &[("openai", &provider)]), &[], limits(|it| it.body_bytes = 64 << 10)).await;
    let (small, large) = (ask(CHAT, json!({})).to_string().into_bytes(), vec![b' '; 1 << 20]);
    for (encoding, body, status) in [
        ("gzip", gzip(&small), 200),
        ("zstd", zstd(&small), 200),
        ("gzip", gzip(&large), 413),
        ("zstd", zstd(&large), 413),
        ("gzip", small.clone(), 400),
        ("br", small, 415),
    ] {
        server.send("POST", CHAT, &[("content-encoding", encoding)], body).await.has_status(status);
    }
}

#[tokio::test]
async fn tokens_are_counted_by_anthropic_or_else_estimated() {
    let (anthropic, openai) = (mock([Reply::text("Unused.")]), mock([Reply::text("Unused.")]));
    let server = Running::start("", &[("anthropic", &anthropic), ("openai", &openai)]).await;
    for model in ["a/one", "b/two"] {
        let request = json!({"model": model, "messages": [{"role": "user", "content": "word ".repeat(400)}]});
        let count = server.post("/v1/messages/count_tokens", &request).await.has_status(200).json();
        assert!((300..900).contains(&count["input_tokens"].as_u64().unwrap()), "{count}");
    }
    assert_eq!(openai.count(), 0);
}

#[tokio::test]
async fn the_header_sets_checks_and_usage_and_cost_cover_every_request() {
    for (path, dialect, output) in [
        (CHAT, "openai", "completion_tokens"),
        (MESSAGES, "anthropic", "output_tokens"),
        (RESPONSES, "openai", "output_tokens"),
    ] {
        let provider = mock([Reply::text("Six.").usage(100, 10), Reply::text("4").usage(200, 20)]);
        let settings = config("", &[(dialect, &provider)]) + "prices = {'*' = {input = 1, output = 10}}";
        let server = Running::with(&settings, &[], limits(|_| {})).await;
        let header = [("x-remand", r#"{"checks": [{"type": "contains", "value": "4"}]}"#)];
        let answer = server.send("POST", path, &header, ask(path, json!({})).to_string()).await.has_status(200);
        assert_eq!((answer.said().as_str(), answer.header("x-remand-cost")), ("4", "0.00060000"));
        assert_eq!(answer.json()["usage"][output], 30);
    }
}

#[tokio::test]
async fn a_responses_stream_that_fails_says_so_in_numbered_events() {
    let provider = mock([Reply::cut("The crew, which").pace(0.02)]);
    let server = Running::start("retries = 0", &[("openai", &provider)]).await;
    let events = server.post(RESPONSES, &ask(RESPONSES, json!({"stream": true}))).await.events();
    assert!(events.iter().any(|event| event["type"] == "response.failed"));
    assert!(events.iter().enumerate().all(|(place, event)| event["sequence_number"] == place), "{events:#?}");
}

#[tokio::test]
async fn the_cache_mark_on_a_system_prompt_reaches_claude_behind_openrouter() {
    let provider = mock([Reply::text("Four.")]);
    let system = json!([{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]);
    let request = ask(MESSAGES, json!({"model": "a/anthropic/claude-haiku-4.5", "system": system}));
    Running::start("", &[("openrouter", &provider)]).await.post(MESSAGES, &request).await.has_status(200);
    assert_eq!(provider.requests()[0].body["messages"][0]["content"], system);
}
