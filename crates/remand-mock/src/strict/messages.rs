//! Anthropic's rules.

use std::collections::HashSet;

use serde_json::Value;

use super::{Checked, Refusal, check_tool_name, fields, has_root_combinator, is_identifier, require};
use crate::Strict::Anthropic;
use crate::prompt::{items, string};
use crate::request::ParsedRequest;
use crate::signature::{Conversation, signature_prefix};

pub(super) fn check(request: &ParsedRequest, has_paused: bool) -> Checked {
    let (body, messages) = (request.body, items(&request.body["messages"]));
    require!(!messages.is_empty(), "messages: at least one message is required");
    check_pairing(messages)?;
    if !request.strict {
        return Ok(());
    }
    fields::check(Anthropic, body, fields::of_request(Anthropic), "")?;
    require!(body["max_tokens"].is_u64(), "max_tokens: Field required");
    check_tools(items(&body["tools"]))?;
    require!(
        !has_nullable_enum(&body["output_config"]["format"]["schema"]),
        "output_config.format.schema: Invalid schema: Enum value does not match declared type '['string', 'null']'"
    );
    items(&body["system"]).iter().try_for_each(|block| check_block("system", block))?;
    for (index, message) in messages.iter().enumerate() {
        check_message(index, message)?;
    }
    let mut ids = HashSet::new();
    for id in ids_in(messages, "tool_use", "id") {
        require!(is_identifier(id, 1..=64), "tool_use.id: '{id}' should match the pattern '^[a-zA-Z0-9_-]{{1,64}}$'");
        require!(ids.insert(id), "`tool_use` ids must be unique: {id}");
    }
    let is_prefill =
        |last: &Value| last["role"] == "assistant" && !blocks(last).any(|block| block["type"] == "server_tool_use");
    require!(
        has_paused || !messages.last().is_some_and(is_prefill),
        "This model does not support assistant message prefill. The conversation must end with a user message."
    );
    check_signatures(body, messages)
}

pub(super) fn check_version(body: &Value, version: Option<&str>) -> Checked {
    require!(version.is_some(), "anthropic-version: header is required");
    for field in ["temperature", "top_p", "top_k"] {
        require!(version != Some("2026-10-21") || body[field].is_null(), "{field}: not supported in this API version");
    }
    Ok(())
}

fn blocks(message: &Value) -> impl Iterator<Item = &Value> {
    items(&message["content"]).iter()
}

fn ids_in<'a>(messages: &'a [Value], kind: &str, field: &str) -> impl Iterator<Item = &'a str> {
    messages.iter().flat_map(blocks).filter(move |block| block["type"] == kind).map(move |block| string(&block[field]))
}

/// Neighbours of one role count as one turn.
fn turns(messages: &[Value]) -> impl Iterator<Item = (usize, &[Value])> {
    messages.chunk_by(|one, next| one["role"] == next["role"]).scan(0, |next, turn| {
        *next += turn.len();
        Some((*next - turn.len(), turn))
    })
}

/// Every call is answered once, at the very start of the next turn.
fn check_pairing(messages: &[Value]) -> Checked {
    let unanswered = |index: usize, ids: &[&str]| {
        let ids = ids.join(", ");
        Refusal::invalid(format!(
            "messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately after: {ids}"
        ))
    };
    let mut waiting: Vec<&str> = Vec::new();
    for (index, turn) in turns(messages) {
        for message in turn {
            require!(waiting.is_empty() || message["content"].is_array(), unanswered(index, &waiting));
            for block in blocks(message) {
                if block["type"] != "tool_result" {
                    require!(waiting.is_empty(), unanswered(index, &waiting));
                    continue;
                }
                let id = string(&block["tool_use_id"]);
                waiting.remove(waiting.iter().position(|&call| call == id).ok_or_else(|| {
                    Refusal::invalid(format!(
                        "messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks: {id}"
                    ))
                })?);
            }
        }
        require!(waiting.is_empty(), unanswered(index, &waiting));
        waiting.extend(ids_in(turn, "tool_use", "id"));
    }
    require!(waiting.is_empty(), unanswered(messages.len() - 1, &waiting));
    Ok(())
}

fn check_tools(tools: &[Value]) -> Checked {
    for (index, tool) in tools.iter().enumerate() {
        check_tool_name(&tool["name"])?;
        let is_built_in = tool["type"].as_str().is_some_and(|kind| kind != "custom");
        require!(
            is_built_in || tool["input_schema"]["type"] == "object",
            "tools.{index}.input_schema.type: Input should be 'object'"
        );
        require!(
            !has_root_combinator(&tool["input_schema"]),
            "tools.{index}.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
        );
    }
    Ok(())
}

fn has_nullable_enum(schema: &Value) -> bool {
    let inner = schema.as_object().into_iter().flat_map(|fields| fields.values()).chain(items(schema));
    (schema["enum"].is_array() && schema["type"].is_array()) || inner.into_iter().any(has_nullable_enum)
}

fn check_message(index: usize, message: &Value) -> Checked {
    let place = format!("messages.{index}.");
    fields::check(Anthropic, message, fields::of_message(Anthropic), &place)?;
    let role = string(&message["role"]);
    require!(
        matches!(role, "user" | "assistant"),
        "{place}role: Unexpected role \"{role}\". The system prompt goes in the top-level `system` parameter."
    );
    require!(
        !string(&message["content"]).trim().is_empty() || blocks(message).next().is_some(),
        "{place}content: text content blocks must be non-empty"
    );
    blocks(message).try_for_each(|block| check_block(&format!("{place}content"), block))
}

fn check_block(place: &str, block: &Value) -> Checked {
    match string(&block["type"]) {
        "text" => {
            require!(!string(&block["text"]).trim().is_empty(), "{place}: text content blocks must be non-empty");
        }
        "tool_use" => {
            check_tool_name(&block["name"])?;
            require!(block["input"].is_object(), "{place}.tool_use.input: Input should be a valid dictionary");
        }
        "tool_result" => items(&block["content"]).iter().try_for_each(|inner| check_block(place, inner))?,
        kind @ ("" | "image_url" | "input_text" | "output_text" | "input_audio" | "file") => {
            return Err(Refusal::invalid(format!(
                "{place}: Input tag '{kind}' does not match any of the expected tags"
            )));
        }
        _ => {}
    }
    Ok(())
}

fn check_signatures(body: &Value, messages: &[Value]) -> Checked {
    let drops_stale_blocks = body["thinking"]["block_binding"]["prefix_mismatch_behavior"] == "drop_block";
    let mut conversation = Conversation::opening(body);
    for (index, message) in messages.iter().enumerate() {
        for block in blocks(message).filter(|block| block["type"] == "thinking") {
            let (thinking, signature) = (string(&block["thinking"]), string(&block["signature"]));
            require!(
                signature.starts_with(&signature_prefix(thinking)),
                "messages.{index}: Invalid `signature` in `thinking` block"
            );
            require!(
                drops_stale_blocks || signature == conversation.sign(thinking),
                "messages.{index}: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
            );
        }
        conversation.add(message);
    }
    Ok(())
}
