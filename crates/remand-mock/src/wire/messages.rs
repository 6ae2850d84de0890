//! Anthropic Messages.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{ParsedRequest, Turn, errors, halves, id, named_event, words};
use crate::reply::{Call, Ending};
use crate::thinking_signature;

pub(super) const PING: &str = "event: ping\ndata: {\"type\":\"ping\"}\n\n";

pub(super) fn whole(request: &ParsedRequest, turn: &Turn) -> Value {
    let thinking = turn
        .thinking
        .map(|text| json!({"type": "thinking", "thinking": text, "signature": thinking_signature(request.body, text)}));
    let text = (!turn.text.is_empty()).then(|| json!({"type": "text", "text": turn.text}));
    let calls = turn.calls.iter().map(|call| tool_use(call, &call.arguments));
    let mut message = opening(request, turn);
    message["content"] = thinking.into_iter().chain(text).chain(calls).collect();
    message["stop_reason"] = json!(stop_reason(turn));
    message["usage"]["output_tokens"] = json!(turn.output_tokens);
    message
}

pub(super) fn stream(request: &ParsedRequest, turn: &Turn) -> Vec<Bytes> {
    let mut events = vec![json!({"type": "message_start", "message": opening(request, turn)})];
    for (index, (block, deltas)) in blocks(request, turn).into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        if index == 0 {
            events.push(json!({"type": "ping"}));
        }
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    if turn.ending.finishes() {
        let delta = json!({"stop_reason": stop_reason(turn), "stop_sequence": null});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": turn.output_tokens}}));
        events.push(json!({"type": "message_stop"}));
    } else {
        events.pop_if(|event| event["type"] == "content_block_stop");
        events.extend((turn.ending == Ending::Error).then(|| errors::midway(request)));
    }
    events.iter().map(named_event).collect()
}

/// Each content block as it starts, with the deltas that fill it.
fn blocks(request: &ParsedRequest, turn: &Turn) -> Vec<(Value, Vec<Value>)> {
    let mut blocks = Vec::new();
    if let Some(text) = turn.thinking {
        let signature = json!({"type": "signature_delta", "signature": thinking_signature(request.body, text)});
        let deltas = words(text).map(|word| json!({"type": "thinking_delta", "thinking": word})).chain([signature]);
        blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas.collect()));
    }
    if !turn.text.is_empty() {
        let deltas = words(&turn.text).map(|word| json!({"type": "text_delta", "text": word}));
        blocks.push((json!({"type": "text", "text": ""}), deltas.collect()));
    }
    for call in turn.calls {
        let deltas =
            halves(&call.arguments_text()).map(|half| json!({"type": "input_json_delta", "partial_json": half}));
        blocks.push((tool_use(call, &json!({})), deltas.into()));
    }
    blocks
}

fn opening(request: &ParsedRequest, turn: &Turn) -> Value {
    json!({
        "id": id("msg_01", 22),
        "type": "message",
        "role": "assistant",
        "model": request.model(),
        "content": [],
        "stop_reason": null,
        "stop_sequence": null,
        "usage": {
            "input_tokens": turn.input_tokens.saturating_sub(turn.cached_tokens).saturating_sub(turn.cache_write_tokens),
            "cache_read_input_tokens": turn.cached_tokens,
            "cache_creation_input_tokens": turn.cache_write_tokens,
            "output_tokens": turn.output_tokens.min(1),
        },
    })
}

fn tool_use(call: &Call, input: &Value) -> Value {
    json!({"type": "tool_use", "id": id("toolu_01", 22), "name": call.name, "input": input})
}

fn stop_reason<'a>(turn: &Turn<'a>) -> &'a str {
    match turn.ending {
        _ if let Some(reason) = turn.finish_reason => reason,
        Ending::Truncated => "max_tokens",
        Ending::Filtered => "refusal",
        Ending::Paused => "pause_turn",
        _ if turn.calls.is_empty() => "end_turn",
        _ => "tool_use",
    }
}
