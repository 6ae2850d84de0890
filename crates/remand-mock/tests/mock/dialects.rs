use remand_mock::{Mock, Reply, Script, Strict};
use serde_json::json;

use crate::client::{CHAT, MESSAGES, RESPONSES, post, prompt, streamed};

#[test]
fn text_reads_the_same_streamed_or_not() {
    let text = "The crew  was \"4\".\n";
    let mock = Mock::start([Reply::text(text).usage(7, 3)]).unwrap();
    for (path, whole, delta, usage) in [
        (CHAT, "/choices/0/message/content", "/choices/0/delta/content", "completion_tokens"),
        (MESSAGES, "/content/0/text", "/delta/text", "output_tokens"),
        (RESPONSES, "/output/0/content/0/text", "/delta", "output_tokens"),
    ] {
        let answer = post(&mock, path, &prompt("?")).json();
        assert_eq!((answer.pointer(whole).unwrap(), &answer["usage"][usage]), (&json!(text), &json!(3)));
        assert_eq!(post(&mock, path, &streamed(prompt("?"))).joined(delta), text);
    }
}

#[test]
fn each_ending_has_its_finish_reason() {
    let call = || Reply::tool_call("f", json!({}));
    for (reply, chat, messages, responses) in [
        (Reply::empty(), "stop", "end_turn", "completed"),
        (call(), "tool_calls", "tool_use", "completed"),
        (Reply::truncated("a").calling("f", json!({})), "length", "max_tokens", "incomplete"),
        (Reply::filtered(), "content_filter", "refusal", "incomplete"),
        (Reply::paused("a"), "pause_turn", "pause_turn", "completed"),
    ] {
        let mock = Mock::start([reply]).unwrap();
        let (whole, stream) = (prompt("?"), streamed(prompt("?")));
        assert_eq!(post(&mock, CHAT, &whole).json()["choices"][0]["finish_reason"], chat);
        assert_eq!(post(&mock, CHAT, &stream).joined("/choices/0/finish_reason"), chat);
        assert_eq!(post(&mock, MESSAGES, &whole).json()["stop_reason"], messages);
        assert_eq!(post(&mock, MESSAGES, &stream).joined("/delta/stop_reason"), messages);
        assert_eq!(post(&mock, RESPONSES, &whole).json()["status"], responses);
        assert!(post(&mock, RESPONSES, &stream).joined("/type").ends_with(responses));
    }
}

#[test]
fn a_string_of_arguments_is_sent_verbatim() {
    let mock = Mock::start([Reply::tool_call("f", json!("{\"é"))]).unwrap();
    let stream = streamed(prompt("?"));
    assert_eq!(post(&mock, CHAT, &stream).joined("/choices/0/delta/tool_calls/0/function/arguments"), "{\"é");
    assert_eq!(post(&mock, MESSAGES, &stream).joined("/delta/partial_json"), "{\"é");
}

#[test]
fn errors_take_the_providers_shape() {
    for (strict, reply, status, pointer, value) in [
        (Strict::OpenAI, Reply::quota(), 429, "/error/type", "insufficient_quota"),
        (Strict::OpenAI, Reply::model_gone(), 404, "/error/code", "model_not_found"),
        (Strict::Anthropic, Reply::quota(), 400, "/error/type", "invalid_request_error"),
        (Strict::Anthropic, Reply::status(529), 529, "/error/type", "overloaded_error"),
        (Strict::Mistral, Reply::auth(), 401, "/detail", "Invalid API Key"),
        (Strict::Mistral, Reply::status(429), 429, "/code", "1300"),
        (Strict::Gemini, Reply::auth(), 400, "/0/error/details/0/reason", "API_KEY_INVALID"),
        (Strict::Groq, Reply::quota(), 429, "/error/type", "tokens"),
        (Strict::DeepSeek, Reply::auth(), 401, "/error/code", "invalid_request_error"),
    ] {
        let mock = Mock::play(Script { replies: vec![reply], strict: Some(strict), ..Script::default() }).unwrap();
        let answer = post(&mock, if strict == Strict::Anthropic { MESSAGES } else { CHAT }, &prompt("?"));
        assert_eq!((answer.status, answer.json().pointer(pointer)), (status, Some(&json!(value))), "{strict:?}");
    }
}
