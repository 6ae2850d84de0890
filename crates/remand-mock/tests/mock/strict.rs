use remand_mock::Strict::{self, Anthropic, DeepSeek, Gemini, Groq, Mistral, OpenAI};
use remand_mock::{Mock, Reply, Script, refusal, thinking_signature};
use serde_json::{Value, json};

use crate::client::{CHAT, Call, MESSAGES, post, prompt};

const ID: &str = "abcDEF123";

fn strict_mock(strict: Strict, replies: Vec<Reply>) -> Mock {
    Mock::play(Script { replies, strict: Some(strict), ..Script::default() }).unwrap()
}

fn request(messages: &[Value]) -> Value {
    json!({"model": "m", "max_tokens": 64, "messages": messages})
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

fn turn(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

fn user() -> Value {
    turn("user", "?")
}

fn call(id: &str) -> Value {
    json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}}]})
}

fn result(id: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": "ok"})
}

fn tool_use(id: &str) -> Value {
    turn("assistant", json!([{"type": "tool_use", "id": id, "name": "f", "input": {}}]))
}

fn tool_result(id: &str) -> Value {
    turn("user", json!([{"type": "tool_result", "tool_use_id": id, "content": "ok"}]))
}

#[track_caller]
fn assert_refuses(strict: Strict, body: &Value, fragment: &str) {
    let why = refusal(strict, body);
    assert!(why.as_ref().is_some_and(|why| why.contains(fragment)), "{strict:?} said {why:?}, not {fragment:?}");
}

#[test]
fn chat_providers_refuse_what_they_are_known_to() {
    let field = |name, value| with(prompt("?"), name, value);
    let long = "x".repeat(41);
    let reasoned = |text: &str| request(&[user(), with(call(ID), "reasoning_content", json!(text)), result(ID)]);
    for (strict, body, fragment) in [
        (OpenAI, request(&[user(), result(ID)]), "must be a response to"),
        (OpenAI, request(&[user(), call(ID), user()]), "must be followed by tool messages"),
        (OpenAI, request(&[user(), call(ID), result(ID), result(ID)]), "must be a response to"),
        (OpenAI, request(&[user(), call(&long), result(&long)]), "string too long"),
        (OpenAI, field("tools", json!([{"type": "function", "function": {"name": "fs.read"}}])), "fs.read"),
        (
            OpenAI,
            field("tools", json!([{"function": {"name": "f", "parameters": {"type": "array"}}}])),
            "Invalid schema",
        ),
        (OpenAI, field("model", json!("gpt-5-mini")), "max_completion_tokens"),
        (OpenAI, field("remand", json!({})), "Unknown parameter: 'remand'"),
        (Mistral, request(&[user(), call("call_1"), result("call_1")]), "length of 9"),
        (Mistral, request(&[user(), result(ID)]), "Unexpected role 'tool'"),
        (Mistral, request(&[user(), call(ID), user()]), "Not the same number"),
        (Mistral, request(&[user(), call(ID), result(ID), user()]), "'user' after role 'tool'"),
        (Mistral, request(&[user(), turn("assistant", "a")]), "Expected last role"),
        (Mistral, request(&[user(), turn("assistant", ""), user()]), "either content or tool_calls"),
        (Mistral, field("max_completion_tokens", json!(1)), "Extra inputs"),
        (Mistral, reasoned("hm"), "reasoning_content"),
        (Groq, reasoned("hm"), "is unsupported"),
        (Gemini, field("store", json!(false)), "Unknown name"),
        (Gemini, request(&[user(), call(ID), result(ID)]), "missing a thought_signature"),
        (Gemini, request(&[turn("system", "s"), call(ID), result(ID)]), "immediately after a user turn"),
        (DeepSeek, reasoned(""), "must be passed back"),
        (DeepSeek, field("tool_choice", json!("required")), "tool_choice"),
    ] {
        assert_refuses(strict, &body, fragment);
    }
    assert_eq!(refusal(DeepSeek, &reasoned(" ")), None);
}

#[test]
fn anthropic_refuses_what_it_is_known_to() {
    for (body, fragment) in [
        (request(&[tool_result(ID)]), "unexpected `tool_use_id`"),
        (request(&[user(), tool_use(ID)]), "without `tool_result` blocks"),
        (request(&[user(), tool_use(ID), user(), tool_result(ID)]), "without `tool_result` blocks"),
        (request(&[user(), tool_use("a.b"), tool_result("a.b")]), "should match the pattern"),
        (request(&[user(), tool_use(ID), tool_result(ID), tool_use(ID), tool_result(ID)]), "must be unique"),
        (request(&[turn("system", "s"), user()]), "top-level `system`"),
        (request(&[turn("user", json!([{"type": "text", "text": ""}]))]), "must be non-empty"),
        (request(&[user(), turn("assistant", "a")]), "prefill"),
        (with(prompt("?"), "max_tokens", Value::Null), "max_tokens"),
        (with(prompt("?"), "stop", json!([])), "Extra inputs"),
        (with(prompt("?"), "tools", json!([{"name": "f", "input_schema": {"type": "array"}}])), "'object'"),
    ] {
        assert_refuses(Anthropic, &body, fragment);
    }
    assert_eq!(refusal(Anthropic, &request(&[user(), user(), tool_use(ID), tool_result(ID), user()])), None);
}

#[test]
fn responses_refuses_what_it_is_known_to() {
    for (item, fragment) in [
        (json!({"type": "function_call_output", "call_id": "c", "output": ""}), "No tool call found"),
        (json!({"type": "function_call", "call_id": "c"}), "No tool output found"),
        (json!({"type": "reasoning", "id": "rs_1"}), "required following item"),
    ] {
        assert_refuses(OpenAI, &json!({"model": "m", "input": [item, user()]}), fragment);
    }
}

#[test]
fn a_thinking_block_is_bound_to_its_text_and_its_history() {
    let mock = strict_mock(Anthropic, vec![Reply::text("4").thinking("Count")]);
    let said = turn("assistant", post(&mock, MESSAGES, &prompt("?")).json()["content"].take());
    assert_eq!(said["content"][0]["signature"], thinking_signature(&prompt("?"), "Count"));

    let respelled = turn("user", json!([{"type": "text", "text": "?", "cache_control": {"type": "ephemeral"}}]));
    let intact = request(&[respelled, said.clone(), user()]);
    assert_eq!(refusal(Anthropic, &intact), None);
    assert_refuses(Anthropic, &request(&[turn("user", "edited"), said, user()]), "different conversation");
    assert_refuses(Anthropic, &with(intact.clone(), "system", json!("new")), "different conversation");
    let mut reworded = intact;
    reworded["messages"][1]["content"][0]["thinking"] = json!("Guess");
    assert_refuses(Anthropic, &reworded, "Invalid `signature`");
}

#[test]
fn every_chat_provider_takes_back_its_own_tool_calls() {
    for strict in [OpenAI, Mistral, Groq, Gemini, DeepSeek] {
        let calls = Reply::tool_calls([("f", json!({})), ("g", json!({}))]);
        for reply in [calls.clone(), calls.thinking("Hm")] {
            let mock = strict_mock(strict, vec![reply]);
            let said = post(&mock, CHAT, &prompt("?")).message();
            let [first, second] = [0, 1].map(|index| result(said["tool_calls"][index]["id"].as_str().unwrap()));
            let answer = post(&mock, CHAT, &request(&[user(), said, second, first]));
            assert_eq!(answer.status, 200, "{strict:?}: {}", answer.body());
        }
    }
}

#[test]
fn a_paused_turn_may_be_sent_back() {
    let mock = strict_mock(Anthropic, vec![Reply::paused("So far"), Reply::text("done")]);
    let continued = request(&[user(), turn("assistant", "So far")]);
    assert_eq!([&continued, &prompt("?"), &continued].map(|body| post(&mock, MESSAGES, body).status), [400, 200, 200]);
}

#[test]
fn refusals_take_the_providers_shape() {
    let mistral = strict_mock(Mistral, vec![]);
    assert_eq!(post(&mistral, CHAT, &request(&[user(), call("c"), result("c")])).json()["code"], "3280");
    let unknown = post(&mistral, CHAT, &with(prompt("?"), "store", json!(true)));
    assert_eq!((unknown.status, &unknown.json()["message"]["detail"][0]["type"]), (422, &json!("extra_forbidden")));
    let anthropic = strict_mock(Anthropic, vec![]);
    let unversioned = Call::send_with(&anthropic, MESSAGES, "a: b", &prompt("?").to_string()).finish().unwrap();
    assert_eq!(unversioned.json()["error"]["message"], "anthropic-version: header is required");
}

#[test]
fn by_default_only_pairing_is_enforced() {
    let mock = Mock::start([]).unwrap();
    for (path, unpaired) in [(CHAT, call(ID)), (MESSAGES, tool_use(ID))] {
        assert_eq!(post(&mock, path, &with(prompt("?"), "novel", json!(1))).status, 200);
        assert_eq!(post(&mock, path, &request(&[user(), unpaired, user()])).status, 400);
    }
}
