//! What a check forbids reaches no client, from any part of a reply, in any dialect.

use remand_mock::Reply;
use serde_json::{Value, json};

use crate::support::{CHAT, MESSAGES, RESPONSES, Running, ask, mock, raw, raw_stream};

const KEY: &str = "sk-Zq8Lm3Xv9Tb2Kd7Wn4Rc6Yh1Pf5Gs0Ja";

/// Each client's dialect, with each provider that can serve it.
const ROUTES: [(&str, &str); 6] = [
    (CHAT, "openai"),
    (CHAT, "deepseek"),
    (CHAT, "anthropic"),
    (MESSAGES, "anthropic"),
    (MESSAGES, "openai"),
    (RESPONSES, "openai"),
];

fn with_tool(path: &str, stream: bool) -> Value {
    let schema = json!({"type": "object", "properties": {"to": {"type": "string"}}, "additionalProperties": false});
    let tool = match path {
        CHAT => json!({"type": "function", "function": {"name": "send", "parameters": schema}}),
        MESSAGES => json!({"name": "send", "input_schema": schema}),
        _ => json!({"type": "function", "name": "send", "parameters": schema}),
    };
    ask(path, json!({"tools": [tool], "stream": stream}))
}

#[tokio::test]
async fn no_part_of_a_reply_takes_forbidden_text_to_a_client() {
    let said = format!("The key is {KEY} today.");
    let parts = [
        ("answer", Reply::text(&said), 422),
        ("reasoning", Reply::text("Fine.").thinking(&said), 200),
        ("text beside a call", Reply::text(&said).calling("send", json!({"to": "a"})), 422),
        ("arguments", Reply::tool_call("send", json!({"to": said})), 422),
        ("invalid arguments", Reply::tool_call("send", json!({"body": said})), 422),
        ("an error", raw(400, &json!({"error": {"message": said}})), 400),
    ];
    let guards = [
        "{ type = 'no_secrets' }".to_owned(),
        "{ type = 'no_secrets', on_fail = 'retry' }".to_owned(),
        format!("{{ type = 'not_contains', value = '{KEY}', on_fail = 'fail' }}"),
    ];
    for ((path, provider), guard) in ROUTES.into_iter().flat_map(|route| guards.iter().map(move |guard| (route, guard)))
    {
        let upstream = mock([]);
        let server = Running::start(&format!("hold = false\nchecks = [{guard}]"), &[(provider, &upstream)]).await;
        for ((part, reply, status), stream) in parts.iter().flat_map(|part| [(part, false), (part, true)]) {
            upstream.replace([reply.clone()]);
            let answer = server.post(path, &with_tool(path, stream)).await;
            let case = format!("{part}, {path} from {provider}, {guard}, stream {stream}: {}", answer.text);
            // Any five letters of it, since a stream may split it.
            assert!(
                KEY.as_bytes().windows(5).all(|five| !answer.text.contains(str::from_utf8(five).unwrap())),
                "{case}"
            );
            assert_eq!(answer.status, *status, "{case}");
        }
    }
}

#[tokio::test]
async fn a_refusal_and_a_field_that_nobody_knows_are_gated_too() {
    let upstream = mock([]);
    let server = Running::start("checks = [{ type = 'no_secrets' }]", &[("openai", &upstream)]).await;
    let whole = |message: Value| raw(200, &json!({"choices": [{"message": message, "finish_reason": "stop"}]}));
    let delta = |delta: Value| json!({"choices": [{"delta": delta}]});
    let (head, tail) = KEY.split_at(12);
    let end = json!({"choices": [{"delta": {"content": "Fine."}, "finish_reason": "stop"}]});
    for (reply, stream, status) in [
        (whole(json!({"refusal": format!("I will not use {KEY}.")})), false, 400),
        (whole(json!({"content": "Fine.", "musings": [{"aside": KEY}]})), false, 200),
        (raw_stream([delta(json!({"musings": head})), delta(json!({"musings": tail})), end]), true, 200),
    ] {
        upstream.replace([reply]);
        let answer = server.post(CHAT, &ask(CHAT, json!({"stream": stream}))).await.has_status(status);
        assert!(!answer.text.contains(tail) && (status != 200 || answer.said() == "Fine."), "{}", answer.text);
    }
}

#[tokio::test]
async fn a_turn_that_is_no_answer_is_still_held_to_a_plain_not_contains() {
    let checks = "checks = [{ type = 'not_contains', value = 'guarantee' }]";
    for (path, provider) in ROUTES {
        let thoughtful = Reply::text("Sending.").calling("send", json!({"to": "guarantee"})).thinking("No guarantee.");
        let upstream = mock([Reply::text("I guarantee it.").calling("send", json!({})), thoughtful]);
        let server = Running::start(checks, &[(provider, &upstream)]).await;
        let answer = server.post(path, &with_tool(path, false)).await.has_status(200);
        assert!(answer.header("x-remand-calls") == "2" && !answer.text.contains("I guarantee"), "{path}");
    }
    let upstream = mock([Reply::paused("I guarantee it.")]);
    let server = Running::start(checks, &[("anthropic", &upstream)]).await;
    server.post(MESSAGES, &ask(MESSAGES, json!({}))).await.has_status(422);
}

#[tokio::test]
async fn a_call_of_a_tool_that_was_not_offered_takes_no_answer_past_its_checks() {
    for (path, provider) in ROUTES {
        let upstream = mock([Reply::text("Six.").calling("send", json!({})), Reply::text("4")]);
        let server = Running::start("checks = [{ type = 'contains', value = '4' }]", &[(provider, &upstream)]).await;
        assert_eq!(server.post(path, &ask(path, json!({}))).await.has_status(200).said(), "4", "{path}");
    }
}

#[tokio::test]
async fn a_slip_in_an_agent_s_name_is_refused_and_other_models_are_not() {
    let upstream = mock([Reply::text("4")]);
    let settings = "fallback = 'a/two'\n[agents.support]\n[agents.'gpt-6-luna']\nmodel = 'a/gpt-6-luna'";
    let server = Running::start(settings, &[("openai", &upstream)]).await;
    for name in [
        "Support",
        "suport",
        "supoprt",
        "a/support",
        "openai/Support",
        " support",
        "support-",
        "support:latest",
        "a/gpt-6-luna",
    ] {
        let answer = server.post(CHAT, &ask(CHAT, json!({"model": name}))).await.has_status(404);
        assert!(answer.text.contains(if name.contains("luna") { "`gpt-6-luna`" } else { "`support`" }), "{name}");
    }
    assert_eq!(upstream.count(), 0);
    for name in ["support", "a/one", "gpt-5.6-luna", "gpt6luna", "a/summary", "gpt-6-luna"] {
        server.post(CHAT, &ask(CHAT, json!({"model": name}))).await.has_status(200);
    }
}
