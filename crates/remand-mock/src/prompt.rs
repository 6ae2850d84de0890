//! Reads the text out of a request in any dialect.

use serde_json::Value;

const BYTES_PER_TOKEN: usize = 4;

/// The items of a JSON array, and none for anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a JSON string, and none for anything else.
pub(crate) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// The system prompt, every message and every tool result, a line break between each.
pub(crate) fn text(body: &Value) -> String {
    parts(body).join("\n")
}

pub(crate) fn tokens(body: &Value) -> u64 {
    tokens_in(parts(body).iter().map(|part| part.len()).sum())
}

pub(crate) fn last_user_text(body: &Value) -> String {
    if let Some(input) = body["input"].as_str() {
        return input.to_owned();
    }
    let messages = items(&body["messages"]).iter().chain(items(&body["input"]));
    let texts = messages.rev().filter(|message| message["role"] == "user").map(|message| match &message["content"] {
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n"),
        content => string(content).to_owned(),
    });
    texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default()
}

fn parts(body: &Value) -> Vec<&str> {
    let mut parts = Vec::new();
    for field in ["system", "instructions", "messages", "input"] {
        collect(&body[field], &mut parts);
    }
    parts
}

fn collect<'a>(value: &'a Value, parts: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => parts.push(text),
        Value::Array(values) => values.iter().for_each(|value| collect(value, parts)),
        Value::Object(_) => ["text", "content", "output"].iter().for_each(|field| collect(&value[field], parts)),
        _ => {}
    }
}
