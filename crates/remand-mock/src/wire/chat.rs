//! OpenAI Chat Completions, and other providers' variations of it.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{ParsedRequest, Turn, errors, halves, id, unix_time, words};
use crate::Strict;
use crate::reply::Ending;

pub(super) fn whole(request: &ParsedRequest, turn: &Turn) -> Value {
    let mut message = thinking(request, turn).map_or_else(|| json!({}), |text| thinking_fields(request, text));
    message["role"] = json!("assistant");
    match &mut message["content"] {
        Value::Array(parts) => parts.push(json!({"type": "text", "text": turn.text})),
        _ if turn.text.is_empty() && !turn.calls.is_empty() => {}
        content => *content = json!(turn.text),
    }
    if !turn.calls.is_empty() {
        message["tool_calls"] = tool_calls(request, turn).collect();
    }
    let mut choice = json!({"index": 0, "logprobs": null, "finish_reason": finish_reason(turn)});
    choice["message"] = message;
    let mut completion = envelope(request, "chat.completion");
    completion["choices"] = Value::Array(vec![choice]);
    completion["usage"] = usage(turn);
    completion
}

pub(super) fn stream(request: &ParsedRequest, turn: &Turn) -> Vec<Bytes> {
    if turn.ending == Ending::KeepAlives {
        return Vec::new();
    }
    // Every chunk opens with the same fields, so they are written once.
    let envelope = envelope(request, "chat.completion.chunk").to_string();
    let opening = envelope.trim_end_matches('}');
    let chunk = |delta: Value, finish_reason: Value, extra: &str| {
        let choice = format!(r#"{{"index":0,"delta":{delta},"finish_reason":{finish_reason}}}"#);
        Bytes::from(format!("data: {opening},\"choices\":[{choice}]{extra}}}\n\n"))
    };
    let mut events: Vec<Bytes> = deltas(request, turn).into_iter().map(|delta| chunk(delta, Value::Null, "")).collect();

    if turn.ending == Ending::Error {
        events.push(format!("data: {}\n\n", errors::midway(request)).into());
    } else if turn.ending.finishes() {
        let reason = match finish_reason(turn) {
            "tool_calls" if request.provider == Strict::Gemini => "stop",
            reason => reason,
        };
        let usage = format!(r#""usage":{}"#, usage(turn));
        let unasked_usage = match request.provider {
            Strict::Mistral | Strict::DeepSeek => format!(",{usage}"),
            Strict::Groq => format!(r#","x_groq":{{{usage}}}"#),
            _ => String::new(),
        };
        events.push(chunk(json!({}), json!(reason), &unasked_usage));
        if request.body["stream_options"]["include_usage"] == true {
            events.push(format!("data: {opening},\"choices\":[],{usage}}}\n\n").into());
        }
        events.push("data: [DONE]\n\n".into());
    }
    events
}

fn deltas(request: &ParsedRequest, turn: &Turn) -> Vec<Value> {
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    deltas.extend(thinking(request, turn).into_iter().flat_map(words).map(|word| thinking_fields(request, word)));
    deltas.extend(words(&turn.text).map(|word| json!({"content": word})));
    for (index, mut call) in tool_calls(request, turn).enumerate() {
        if request.provider != Strict::Gemini {
            call["index"] = json!(index);
        }
        if matches!(request.provider, Strict::Gemini | Strict::Mistral | Strict::Groq) {
            deltas.push(json!({"tool_calls": [call]}));
            continue;
        }
        let arguments = std::mem::replace(&mut call["function"]["arguments"], json!(""));
        deltas.push(json!({"tool_calls": [call]}));
        let halves = halves(arguments.as_str().unwrap_or_default());
        deltas.extend(halves.map(|half| json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]})));
    }
    deltas
}

fn envelope(request: &ParsedRequest, object: &str) -> Value {
    json!({"id": id("chatcmpl-", 29), "object": object, "created": unix_time(), "model": request.model()})
}

/// The reasoning that this provider would show.
fn thinking<'a>(request: &ParsedRequest, turn: &Turn<'a>) -> Option<&'a str> {
    match request.provider {
        Strict::OpenAI | Strict::Gemini if request.strict => None,
        // DeepSeek wants the reasoning of a tool call back, so there must be some.
        Strict::DeepSeek if !turn.calls.is_empty() && request.body["thinking"]["type"] != "disabled" => {
            turn.thinking.or(Some("A tool will help."))
        }
        _ => turn.thinking,
    }
}

fn thinking_fields(request: &ParsedRequest, text: &str) -> Value {
    match request.provider {
        Strict::Mistral => {
            json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]})
        }
        Strict::Groq => json!({"reasoning": text}),
        _ => json!({"reasoning_content": text}),
    }
}

fn tool_calls(request: &ParsedRequest, turn: &Turn) -> impl Iterator<Item = Value> {
    turn.calls.iter().enumerate().map(|(index, call)| {
        let call_id = match request.provider {
            Strict::Mistral | Strict::Groq => id("", 9),
            Strict::Gemini => format!("function-call-{}", fastrand::u64(..)),
            Strict::DeepSeek => id(&format!("call_{index:02}_"), 24),
            Strict::OpenAI | Strict::Anthropic => id("call_", 24),
        };
        let function = json!({"name": call.name, "arguments": call.arguments_text()});
        let mut call = json!({"id": call_id, "type": "function", "function": function});
        if request.provider == Strict::Gemini && index == 0 {
            call["extra_content"] = json!({"google": {"thought_signature": id("Cv", 42)}});
        }
        call
    })
}

fn finish_reason<'a>(turn: &Turn<'a>) -> &'a str {
    match turn.ending {
        _ if let Some(reason) = turn.finish_reason => reason,
        Ending::Truncated => "length",
        Ending::Filtered => "content_filter",
        Ending::Paused => "pause_turn",
        _ if turn.calls.is_empty() => "stop",
        _ => "tool_calls",
    }
}

fn usage(turn: &Turn) -> Value {
    let mut usage = json!({"prompt_tokens": turn.input_tokens, "completion_tokens": turn.output_tokens, "total_tokens": turn.total_tokens()});
    if turn.cached_tokens > 0 || turn.cache_write_tokens > 0 {
        usage["prompt_tokens_details"] =
            json!({"cached_tokens": turn.cached_tokens, "cache_write_tokens": turn.cache_write_tokens});
    }
    if turn.thinking.is_some() {
        usage["completion_tokens_details"] = json!({"reasoning_tokens": turn.reasoning_tokens()});
    }
    usage
}
