//! What an error says that a model does not take, and replies that need care.

use std::time::SystemTime;

use proptest::prelude::*;
use remand_core::dialect::{Head, Instructions, Protocol, Shape, diagnose};
use remand_core::relay::{Changes, Original};
use remand_core::stop_sequences::{Scanner, find};
use remand_core::{Class, Failure, Unsupported};
use serde_json::{Value, json};

use crate::classify::{STREAM, read};
use crate::render::target;

/// A Chat request with these `fields`, as it is sent again after `error`. `None` if it is not.
fn resent(fields: &Value, error: &Value) -> Option<Value> {
    let mut request = json!({"messages": [{"role": "user", "content": "Hi"}]});
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let original = Original::parse(Protocol::Chat, request.to_string().into()).unwrap();
    let (target, instructions) = (target("vllm"), Instructions::default());
    let shape = Shape { max_tokens: original.max_tokens().unwrap(), stream: false };
    let render = |without: Option<Unsupported>| {
        let changes = Changes::new(&instructions, shape, Some(target.profile));
        original.render(&target, Changes { unsupported: without.as_slice(), ..changes }).ok()
    };
    let head = Head { status: 400, headers: Default::default(), received: SystemTime::UNIX_EPOCH };
    let error = if error.is_string() { json!({"error": {"message": error}}) } else { error.clone() };
    let unsupported = diagnose(&Failure::from_reply(&head, error.to_string().as_bytes()), render)?;
    serde_json::from_slice(&render(Some(unsupported))?.body).ok()
}

#[test]
fn an_error_that_names_its_cause_changes_the_request() {
    let limit = json!({"max_tokens": 9000});
    let room = "'max_tokens' is too large: 9000. This model's maximum context length is 8192 tokens and your request has 192 input tokens";
    let range =
        "it has a maxOutputTokens value of 9000 but the supported range is from 1 (inclusive) to 8193 (exclusive)";
    let extra = json!({"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}]});
    let levels = "Invalid reasoning_effort: minimal. Valid values are: high, low, medium, none";
    let thinking = json!({"thinking": {"type": "enabled", "budget_tokens": 2000}, "top_p": 0.9});
    let json_mode = json!({"response_format": {"type": "json_object"}});
    for (fields, error, path, expected) in [
        (&limit, json!("max_tokens=9000 cannot be greater than max_model_len=4096"), "/max_tokens", json!(4096)),
        (&limit, json!(room), "/max_tokens", json!(8000)),
        (&limit, json!(range), "/max_tokens", json!(8192)),
        (
            &limit,
            json!("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."),
            "/max_completion_tokens",
            json!(9000),
        ),
        (
            &thinking,
            json!("messages.1.content.0.type: Expected `thinking` or `redacted_thinking`"),
            "/thinking",
            Value::Null,
        ),
        (
            &thinking,
            json!("`top_p` must be greater than or equal to 0.95 or unset when thinking is enabled."),
            "/top_p",
            Value::Null,
        ),
        (&json!({"seed": 1}), extra, "/seed", Value::Null),
        (&json!({"stop": "\n"}), json!("stop: each sequence must contain non-whitespace"), "/stop", Value::Null),
        (&json!({"reasoning_effort": "minimal"}), json!(levels), "/reasoning_effort", json!("low")),
        (
            &json!({"reasoning_effort": "low"}),
            json!("\"llama3.2\" does not support thinking"),
            "/reasoning_effort",
            Value::Null,
        ),
        (&json_mode, json!("This response_format type is unavailable now"), "/messages/0/role", json!("system")),
    ] {
        let again = resent(fields, &error).unwrap_or_else(|| panic!("not resent after {error}"));
        assert_eq!(again.pointer(path).unwrap_or(&Value::Null), &expected, "{error}");
    }
}

#[test]
fn a_bad_value_and_what_would_change_the_answer_are_left_to_fail() {
    for (fields, error) in [
        (json!({"temperature": 9}), "Unsupported value: 'temperature' must be less than or equal to 2"),
        (json!({"service_tier": "gold"}), "Unsupported value: 'service_tier' does not support 'gold'"),
        (json!({"n": 2}), "Unsupported parameter: 'n'"),
        (json!({"n": 2, "stop": "END"}), "Unsupported parameter: 'stop'"),
        (json!({"logprobs": true}), "Unsupported parameter: 'logprobs'"),
        (json!({"metadata": {"a": 1}}), "Unknown parameter: 'metadata.a'."),
        (json!({"top_p": 0.5}), "Unsupported parameter: 'temperature'"),
    ] {
        assert_eq!(resent(&fields, &json!(error)), None, "{error}");
    }
}

fn stream(events: &[Value]) -> Vec<u8> {
    events.iter().flat_map(|event| format!("data: {event}\n\n").into_bytes()).collect()
}

#[test]
fn streamed_reasoning_details_are_merged_by_index() {
    let chunk = |detail: Value| json!({"choices": [{"delta": {"reasoning_details": [detail]}}]});
    let text =
        |index: u8, text: &str| json!({"type": "reasoning.text", "index": index, "text": text, "signature": null});
    let encrypted = |id: &str| json!({"type": "reasoning.encrypted", "index": 0, "id": id, "data": id});
    let signature = json!({"type": "reasoning.text", "index": 0, "signature": "s"});
    let details = [text(0, "Let me "), text(1, "Next."), text(0, "see."), signature, encrypted("a"), encrypted("b")];
    let end = json!({"choices": [{"delta": {"content": "4"}, "finish_reason": "stop"}]});
    let reply = read(Protocol::Chat, 200, STREAM, &stream(&[&details.map(chunk)[..], &[end]].concat()), 7).unwrap();
    let whole = json!({"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "s"});
    assert_eq!(json!(reply.turn.native)["blocks"], json!([whole, text(1, "Next."), encrypted("a"), encrypted("b")]));
}

#[test]
fn a_bad_image_inside_a_200_is_not_resent() {
    for code in ["invalid_image", "image_too_large", "failed_to_download_image", "invalid_base64_image"] {
        let failed = json!({"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}});
        assert_eq!(read(Protocol::Responses, 200, STREAM, &stream(&[failed]), 7).unwrap_err().class, Class::BadRequest);
    }
}

#[test]
fn tokens_that_a_provider_lists_apart_are_counted() {
    let usage = |usage: Value| {
        let body = json!({"choices": [{"message": {"content": "4"}}], "usage": usage}).to_string();
        let usage = read(Protocol::Chat, 200, &[], body.as_bytes(), 7).unwrap().usage;
        [usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.reasoning_tokens]
    };
    assert_eq!(usage(json!({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 112})), [10, 0, 102, 100]);
    assert_eq!(
        usage(json!({"prompt_tokens": 10, "completion_tokens": 2, "prompt_cache_hit_tokens": 8})),
        [10, 8, 2, 0]
    );
    let iterations = json!([{"type": "compaction", "input_tokens": 90, "output_tokens": 9}, {"type": "message", "input_tokens": 10}]);
    assert_eq!(usage(json!({"input_tokens": 10, "output_tokens": 2, "iterations": iterations})), [100, 0, 11, 0]);
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn a_stream_in_any_pieces_ends_where_the_whole_text_does(
        pieces in prop::collection::vec("[abé]{0,3}", 0..8), stops in prop::collection::vec("[abé]{1,4}", 1..3),
    ) {
        let (mut scanner, text) = (Scanner::new(&stops), pieces.concat());
        let shown: String = pieces.iter().map(|piece| scanner.push(piece)).collect();
        prop_assert_eq!(shown + &scanner.finish(), &text[..find(&stops, &text).unwrap_or(text.len())]);
    }
}
