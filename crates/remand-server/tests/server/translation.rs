//! A client's request on a model of another dialect.

use remand_mock::{Mock, Reply, Script, Strict};
use serde_json::{Value, json};

use crate::support::{Answer, CHAT, MESSAGES, RESPONSES, Running, ask, mock};

fn strict(provider: Strict, replies: impl IntoIterator<Item = Reply>) -> Mock {
    Mock::play(Script { replies: replies.into_iter().collect(), strict: Some(provider), ..Script::default() }).unwrap()
}

fn last(mock: &Mock) -> Value {
    let request = mock.requests().pop().unwrap();
    assert_eq!(request.refused, None, "{:#}", request.body);
    request.body
}

/// The response that a Responses client ends up with, streamed or not.
fn response(answer: Answer) -> Value {
    let answer = answer.has_status(200);
    answer.events().pop().map_or_else(|| answer.json(), |last| last["response"].clone())
}

fn function(name: &str) -> Value {
    json!({"type": "function", "name": name, "parameters": {"type": "object"}})
}

#[tokio::test]
async fn a_coding_client_falls_back_to_claude_and_returns() {
    for stream in [false, true] {
        let calls = Reply::tool_calls([("apply_patch", json!({"input": "*** Begin"})), ("mcp__docs__find", json!({}))]);
        let openai = strict(Strict::OpenAI, [Reply::status(400).times(2), Reply::text("Back.")]);
        let claude = strict(Strict::Anthropic, [calls.thinking("Patch first."), Reply::text("Done.")]);
        let server = Running::start("fallback = 'b/two'", &[("openai", &openai), ("anthropic", &claude)]).await;
        let docs = json!({"type": "namespace", "name": "mcp__docs__", "description": "", "tools": [function("find")]});
        let tools = json!([{"type": "custom", "name": "apply_patch"}, docs, {"type": "web_search"}]);
        let mut input =
            vec![json!({"role": "developer", "content": "Be careful."}), json!({"role": "user", "content": "Fix it."})];
        let request =
            |input: &[Value]| ask(RESPONSES, json!({"input": input, "tools": tools, "store": false, "stream": stream}));

        let output = response(server.post(RESPONSES, &request(&input)).await)["output"].as_array().unwrap().clone();
        assert_eq!(json!([output[1]["type"], output[1]["input"]]), json!(["custom_tool_call", "*** Begin"]));
        assert_eq!(json!([output[2]["namespace"], output[2]["name"]]), json!(["mcp__docs__", "find"]));
        let result = |at: usize, kind| json!({"type": kind, "call_id": output[at]["call_id"], "output": "ok"});
        input.extend(
            [output.clone(), vec![result(1, "custom_tool_call_output"), result(2, "function_call_output")]].concat(),
        );

        server.post(RESPONSES, &request(&input)).await.has_status(200);
        assert_eq!(last(&claude)["messages"][1]["content"][0]["thinking"], "Patch first.");
        server.post(RESPONSES, &request(&input)).await.has_status(200);
        let back = last(&openai).to_string();
        assert!(back.contains("*** Begin") && !back.contains("remand:") && !back.contains("_rmd_"), "{back}");
    }
}

#[tokio::test]
async fn output_that_a_client_only_names_reaches_a_model_that_never_saw_it() {
    let openai =
        strict(Strict::OpenAI, [Reply::text("First.").thinking("Hm."), Reply::status(400), Reply::text("Third.")]);
    let claude = strict(Strict::Anthropic, [Reply::text("Second.")]);
    let server = Running::start("fallback = 'b/two'", &[("openai", &openai), ("anthropic", &claude)]).await;
    let first = response(server.post(RESPONSES, &ask(RESPONSES, json!({}))).await);
    let named = |at: usize| json!({"type": "item_reference", "id": first["output"][at]["id"]});
    let input = json!([{"role": "user", "content": "One."}, named(0), named(1), {"role": "user", "content": "Two."}]);

    let second = response(server.post(RESPONSES, &ask(RESPONSES, json!({"input": input}))).await);
    assert_eq!(last(&claude)["messages"][1]["content"][0]["text"], "First.");
    let third = ask(RESPONSES, json!({"previous_response_id": second["id"], "input": "Three."}));
    assert_eq!(server.post(RESPONSES, &third).await.said(), "Third.");
    let sent = last(&openai).to_string();
    assert!(["One.", "First.", "Second.", "Three."].iter().all(|text| sent.contains(text)) && !sent.contains("_rmd_"));

    let lost = ask(RESPONSES, json!({"previous_response_id": "resp_rmd_run_0"}));
    assert!(server.post(RESPONSES, &lost).await.has_status(400).text.contains("no longer stored"));
}

#[tokio::test]
async fn a_tool_that_only_one_provider_has_is_not_dropped() {
    let (openai, claude) = (mock([Reply::status(400)]), mock([]));
    let server = Running::start("fallback = 'b/two'", &[("openai", &openai), ("anthropic", &claude)]).await;
    for tools in [json!([{"type": "web_search"}]), json!([{"type": "file_search"}, function("look")])] {
        server.post(RESPONSES, &ask(RESPONSES, json!({"tools": tools}))).await.has_status(400);
    }
    assert_eq!(claude.count(), 0);
}

#[tokio::test]
async fn effort_caching_the_user_and_a_pdf_cross_dialects() {
    let replies = [Reply::text("4").usage(100, 2).cached(90, 0)];
    let (openai, claude) = (strict(Strict::OpenAI, replies.clone()), strict(Strict::Anthropic, replies));
    let server = Running::start("", &[("openai", &openai), ("anthropic", &claude)]).await;
    let marked = json!({"type": "text", "text": "Long.", "cache_control": {"type": "ephemeral", "ttl": "1h"}});
    let file = json!({"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBE"}});
    let messages = json!([{"role": "user", "content": [marked, file]}]);
    let request = json!({"model": "b/claude-opus-5-6", "messages": messages, "reasoning_effort": "high", "user": "u7"});
    assert_eq!(server.post(CHAT, &request).await.json()["usage"]["prompt_tokens_details"]["cached_tokens"], 90);
    let sent = last(&claude);
    assert_eq!(json!([sent["output_config"]["effort"], sent["metadata"]["user_id"]]), json!(["high", "u7"]));
    assert_eq!(sent["messages"][0]["content"][0], marked);

    let more = json!({"model": "a/gpt-6-luna", "messages": sent["messages"], "metadata": sent["metadata"], "thinking": {"type": "enabled", "budget_tokens": 4096}});
    let usage = server.post(MESSAGES, &ask(MESSAGES, more)).await.json()["usage"].take();
    assert_eq!(json!([usage["input_tokens"], usage["cache_read_input_tokens"]]), json!([10, 90]));
    let sent = last(&openai);
    assert_eq!(
        json!([sent["reasoning_effort"], sent["user"], sent["messages"][0]["content"][1]]),
        json!(["medium", "u7", file])
    );
}

#[tokio::test]
async fn what_the_model_refuses_is_held_by_the_gateway() {
    let openai = strict(Strict::OpenAI, [Reply::text("4 END 5")]);
    let claude = strict(Strict::Anthropic, [Reply::text("No need."), Reply::tool_call("look", json!({}))]);
    let server = Running::start("", &[("openai", &openai), ("anthropic", &claude)]).await;
    for stream in [false, true] {
        let answer =
            server.post(CHAT, &ask(CHAT, json!({"model": "a/gpt-6-luna", "stop": " END", "stream": stream}))).await;
        assert_eq!(answer.said(), "4");
        assert!(stream || answer.header("x-remand-note").contains("`stop`"));
    }
    assert_eq!(openai.count(), 3);

    let tools = json!([{"name": "look", "input_schema": {"type": "object"}}]);
    let forced =
        json!({"model": "b/claude-sonnet-5-6", "tools": tools, "tool_choice": {"type": "any"}, "stream": true});
    let answer = server.post(MESSAGES, &ask(MESSAGES, forced)).await.has_status(200);
    assert!(answer.text.contains("tool_use") && !answer.text.contains("No need"), "{}", answer.text);
}

/// A Chat history in which the model has called a tool, as a client that drops unknown fields keeps it.
fn after_a_call() -> Value {
    let call = json!({"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}});
    let result = json!({"role": "tool", "tool_call_id": "call_1", "content": "4"});
    let messages = json!([{"role": "user", "content": "Look."}, {"role": "assistant", "tool_calls": [call]}, result]);
    ask(CHAT, json!({"messages": messages, "tools": [{"type": "function", "function": {"name": "look"}}]}))
}

#[tokio::test]
async fn gemini_and_deepseek_get_their_stand_ins_in_a_clients_own_request() {
    for provider in [Strict::Gemini, Strict::DeepSeek] {
        let mock = strict(provider, [Reply::text("4")]);
        let server = Running::start("", &[(provider.name(), &mock)]).await;
        assert_eq!(server.post(CHAT, &after_a_call()).await.has_status(200).header("x-remand-calls"), "1");
    }
}

#[tokio::test]
async fn silence_after_tool_results_is_relayed() {
    let claude = strict(Strict::Anthropic, [Reply::empty()]);
    let server = Running::start("", &[("anthropic", &claude)]).await;
    let answer = server.post(CHAT, &after_a_call()).await.has_status(200);
    assert_eq!(answer.json()["choices"][0]["finish_reason"], "stop");
    let as_written = ask(MESSAGES, json!({"messages": last(&claude)["messages"], "stream": true}));
    assert!(server.post(MESSAGES, &as_written).await.has_status(200).text.contains("end_turn"));
    assert_eq!(claude.count(), 2);
    server.post(MESSAGES, &ask(MESSAGES, json!({}))).await.has_status(502);
}

#[tokio::test]
async fn reasoning_that_the_provider_will_not_take_back_is_left_out() {
    let claude = strict(Strict::Anthropic, [Reply::text("4")]);
    let server = Running::start("", &[("anthropic", &claude)]).await;
    let turn =
        json!([{"type": "thinking", "thinking": "Hm.", "signature": "another's"}, {"type": "text", "text": "Six."}]);
    let user = json!({"role": "user", "content": "Count."});
    let request = ask(MESSAGES, json!({"messages": [user, {"role": "assistant", "content": turn}, user]}));
    assert_eq!(server.post(MESSAGES, &request).await.said(), "4");
}
