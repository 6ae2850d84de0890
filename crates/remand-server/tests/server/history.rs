//! Histories that the provider holds, and what the cache may answer.

use remand_mock::Reply;
use serde_json::{Value, json};

use crate::support::{CHAT, MESSAGES, RESPONSES, Running, ask, mock, raw, raw_stream};

fn held() -> [(&'static str, &'static str, Value); 2] {
    let thread = json!({"thread": {"type": "continue", "previous_message_id": "msg_1"}});
    [
        (RESPONSES, "openai", ask(RESPONSES, json!({"conversation": "conv_1"}))),
        (MESSAGES, "anthropic", ask(MESSAGES, thread)),
    ]
}

#[tokio::test]
async fn each_turn_of_a_held_history_reaches_its_provider_and_no_other() {
    let container = (MESSAGES, "anthropic", ask(MESSAGES, json!({"container": "container_1"})));
    for (path, provider, request) in held().into_iter().chain([container]) {
        let (own, other) = (mock([Reply::text("One."), Reply::text("Two."), Reply::status(503)]), mock([]));
        let server = Running::start("cache = true\nfallback = 'b/two'", &[(provider, &own), (provider, &other)]).await;
        for said in ["One.", "Two."] {
            assert_eq!(server.post(path, &request).await.said(), said);
        }
        server.post(path, &request).await.has_status(503);
        assert_eq!((own.count(), other.count()), (5, 0));
    }
}

#[tokio::test]
async fn a_turn_that_the_provider_may_have_added_is_not_sent_twice() {
    for (path, provider, request) in held() {
        for (first, status) in [(Reply::text("Six."), 422), (Reply::empty(), 502), (Reply::reset(), 502)] {
            let upstream = mock([first, Reply::text("4")]);
            let server =
                Running::start("checks = [{ type = 'contains', value = '4' }]", &[(provider, &upstream)]).await;
            server.post(path, &request).await.has_status(status);
            assert_eq!(upstream.requests().iter().filter(|request| request.path == path).count(), 1);
        }
    }
}

#[tokio::test]
async fn a_rejected_reply_is_deleted_from_its_conversation() {
    let message = json!({"type": "message", "id": "msg_7", "content": [{"type": "output_text", "text": "Six."}]});
    let upstream = mock([raw(200, &json!({"status": "completed", "output": [message]}))]);
    let server = Running::start("checks = [{ type = 'contains', value = '4' }]", &[("openai", &upstream)]).await;
    let answer =
        server.post(RESPONSES, &ask(RESPONSES, json!({"conversation": {"id": "conv_1"}}))).await.has_status(422);
    assert_eq!(upstream.requests()[1].path, "/v1/conversations/conv_1/items/msg_7");
    // The mock has no such route.
    assert!(answer.text.contains("could not be deleted from the conversation (HTTP 404)"), "{}", answer.text);
}

#[tokio::test]
async fn a_redraft_puts_nothing_into_the_input_that_the_provider_stores() {
    let upstream = mock([Reply::text("Six."), Reply::text("4")]);
    let server = Running::start("checks = [{ type = 'contains', value = '4' }]", &[("openai", &upstream)]).await;
    server.post(RESPONSES, &ask(RESPONSES, json!({"instructions": "Be brief."}))).await.has_status(200);
    let [first, second] = &upstream.requests()[..] else { panic!("two requests") };
    assert_eq!(first.body["input"], second.body["input"]);
    let instructions = second.body["instructions"].as_str().unwrap();
    assert!(instructions.starts_with("Be brief.") && instructions.contains("Six.") && instructions.contains("\"4\""));
}

#[tokio::test]
async fn a_stream_is_not_answered_from_the_cache_with_less_than_the_provider_gave() {
    let (logprobs, cited) = (json!({"content": [{"token": "4", "logprob": -0.5}]}), json!([{"type": "url_citation"}]));
    for (mark, extra, annotations) in [("logprob", logprobs, json!([])), ("url_citation", Value::Null, cited)] {
        let said = json!({"content": "4", "annotations": annotations});
        let choice = |name: &str| json!({"choices": [{name: said, "logprobs": extra, "finish_reason": "stop"}]});
        let upstream = mock([raw(200, &choice("message")), raw_stream([choice("delta")])]);
        let server = Running::start("cache = true", &[("openai", &upstream)]).await;
        for stream in [false, true, true, false] {
            assert!(server.post(CHAT, &ask(CHAT, json!({"stream": stream}))).await.text.contains(mark));
        }
        assert_eq!(upstream.count(), 3);
    }
}

#[tokio::test]
async fn histories_that_differ_only_in_their_calls_ids_share_the_cache() {
    let history = |path, id: &str, order: &str| {
        let (user, arguments) = (json!({"role": "user", "content": "Look."}), json!({"id": order}));
        ask(
            path,
            match path {
                CHAT => json!({"messages": [user,
                {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": {"name": "look", "arguments": arguments.to_string()}}]},
                {"role": "tool", "tool_call_id": id, "content": "Seen."}]}),
                MESSAGES => json!({"messages": [user,
                {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "look", "input": arguments}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "Seen."}]}]}),
                _ => json!({"input": [user,
                {"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": "look", "arguments": arguments.to_string()},
                {"type": "function_call_output", "call_id": id, "output": "Seen."}]}),
            },
        )
    };
    for (path, provider) in [(CHAT, "openai"), (MESSAGES, "anthropic"), (RESPONSES, "openai")] {
        let upstream = mock([Reply::text("4")]);
        let server = Running::start("cache = true", &[(provider, &upstream)]).await;
        for (id, order, requests) in [("a", "7", 1), ("b", "7", 1), ("a", "8", 2)] {
            server.post(path, &history(path, id, order)).await.has_status(200);
            assert_eq!(upstream.count(), requests, "{path} {id} {order}");
        }
    }
}

#[tokio::test]
async fn a_tool_that_the_provider_ran_is_neither_run_again_nor_skipped() {
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "Six."}]});
    let refunded =
        raw(200, &json!({"status": "completed", "output": [{"type": "mcp_call", "name": "refund"}, message]}));
    let upstream = mock([Reply::text("Six."), refunded]);
    let server = Running::start("cache = true", &[("openai", &upstream)]).await;
    let request = |checks| {
        ask(RESPONSES, json!({"tools": [{"type": "mcp", "server_label": "shop"}], "remand": {"checks": checks}}))
    };
    server.post(RESPONSES, &request(json!({"type": "contains", "value": "4"}))).await.has_status(422);
    assert_eq!(upstream.count(), 2, "a draft goes back only until a tool has run");
    for _ in 0..2 {
        server.post(RESPONSES, &request(json!([]))).await.has_status(200);
    }
    assert_eq!(upstream.count(), 4);
}
