//! OpenAI Responses.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{ParsedRequest, Turn, halves, id, named_event, unix_time, words};
use crate::prompt::{items, string};
use crate::reply::Ending;
use crate::signature::encrypted_reasoning;

pub(super) fn whole(request: &ParsedRequest, turn: &Turn) -> Value {
    let (status, error, incomplete) = match turn.ending {
        Ending::Truncated => ("incomplete", None, Some(json!({"reason": "max_output_tokens"}))),
        Ending::Filtered => ("incomplete", None, Some(json!({"reason": "content_filter"}))),
        Ending::Error => ("failed", Some(json!({"code": "server_error", "message": "The server had an error."})), None),
        _ => ("completed", None, None),
    };
    json!({
        "id": id("resp_", 32),
        "object": "response",
        "created_at": unix_time(),
        "model": request.model(),
        "status": status,
        "error": error,
        "incomplete_details": incomplete,
        "output": output(request, turn),
        "parallel_tool_calls": true,
        "tool_choice": "auto",
        "tools": items(&request.body["tools"]),
        "usage": {
            "input_tokens": turn.input_tokens,
            "input_tokens_details": {"cached_tokens": turn.cached_tokens, "cache_write_tokens": turn.cache_write_tokens},
            "output_tokens": turn.output_tokens,
            "output_tokens_details": {"reasoning_tokens": turn.reasoning_tokens()},
            "total_tokens": turn.total_tokens(),
        },
    })
}

fn output(request: &ParsedRequest, turn: &Turn) -> Vec<Value> {
    let reasoning = turn.thinking.map(|text| {
        let (id, summary) = (id("rs_", 32), [json!({"type": "summary_text", "text": text})]);
        let encrypted = encrypted_reasoning(request.model(), &id);
        json!({"type": "reasoning", "id": id, "summary": summary, "encrypted_content": encrypted})
    });
    let say = |text: &str, phase: &str| {
        let content = [json!({"type": "output_text", "text": text, "annotations": []})];
        let message = json!({"type": "message", "id": id("msg_", 32), "role": "assistant", "status": "completed", "content": content});
        if turn.commentary.is_some() { with(message, &json!({"phase": phase})) } else { message }
    };
    let commentary = turn.commentary.map(|text| say(text, "commentary"));
    let message = (!turn.text.is_empty()).then(|| say(&turn.text, "final_answer"));
    let calls = turn.calls.iter().map(|call| {
        json!({
            "type": "function_call",
            "id": id("fc_", 32),
            "call_id": id("call_", 24),
            "name": call.name,
            "arguments": call.arguments_text(),
            "status": "completed",
        })
    });
    reasoning.into_iter().chain(commentary).chain(message).chain(calls).collect()
}

pub(super) fn stream(request: &ParsedRequest, turn: &Turn) -> Vec<Bytes> {
    let response = whole(request, turn);
    let begun = with(
        response.clone(),
        &json!({"status": "in_progress", "output": [], "usage": null, "error": null, "incomplete_details": null}),
    );
    let mut events = vec![
        json!({"type": "response.created", "response": begun}),
        json!({"type": "response.in_progress", "response": begun}),
    ];
    for (index, item) in items(&response["output"]).iter().enumerate() {
        events.extend(item_events(item).into_iter().map(|event| with(event, &json!({"output_index": index}))));
    }
    if !turn.ending.finishes() {
        while events.pop_if(|event| string(&event["type"]).ends_with(".done")).is_some() {}
    }
    if turn.ending.finishes() || turn.ending == Ending::Error {
        events.push(json!({"type": format!("response.{}", string(&response["status"])), "response": response}));
    }
    (0..).zip(events).map(|(number, event)| named_event(&with(event, &json!({"sequence_number": number})))).collect()
}

fn item_events(item: &Value) -> Vec<Value> {
    let (blank, filling) = match string(&item["type"]) {
        "message" => (
            json!({"content": [], "status": "in_progress"}),
            part_events(
                &item["content"][0],
                "content_part",
                "output_text",
                &json!({"content_index": 0, "logprobs": []}),
            ),
        ),
        "reasoning" => (
            json!({"summary": [], "encrypted_content": "gAAAA"}),
            part_events(
                &item["summary"][0],
                "reasoning_summary_part",
                "reasoning_summary_text",
                &json!({"summary_index": 0}),
            ),
        ),
        _ => (json!({"arguments": "", "status": "in_progress"}), argument_events(item)),
    };
    let mut events = vec![json!({"type": "response.output_item.added", "item": with(item.clone(), &blank)})];
    events.extend(filling.into_iter().map(|event| with(event, &json!({"item_id": item["id"]}))));
    events.push(json!({"type": "response.output_item.done", "item": item}));
    events
}

fn part_events(part: &Value, part_name: &str, text_name: &str, place: &Value) -> Vec<Value> {
    let text = string(&part["text"]);
    let blank = with(part.clone(), &json!({"text": ""}));
    let mut events = vec![json!({"type": format!("response.{part_name}.added"), "part": blank})];
    events.extend(words(text).map(|word| json!({"type": format!("response.{text_name}.delta"), "delta": word})));
    events.push(json!({"type": format!("response.{text_name}.done"), "text": text}));
    events.push(json!({"type": format!("response.{part_name}.done"), "part": part}));
    events.into_iter().map(|event| with(event, place)).collect()
}

fn argument_events(call: &Value) -> Vec<Value> {
    let arguments = string(&call["arguments"]);
    let deltas = halves(arguments).map(|half| json!({"type": "response.function_call_arguments.delta", "delta": half}));
    let done = json!({"type": "response.function_call_arguments.done", "name": call["name"], "arguments": arguments});
    deltas.into_iter().chain([done]).collect()
}

/// `object` with these fields set.
fn with(mut object: Value, fields: &Value) -> Value {
    for (name, value) in fields.as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
    object
}
