//! An application's own history, as a list of OpenAI-format messages.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::view::HistoryReader;
use crate::dialect::Ids;
use crate::json::items;
use crate::{Message, Part, ToolCall, Turn};

const SHAPE: &str = "a message is an object with a `role` of system, developer, user, assistant or tool";

/// The system prompt and the other messages.
///
/// # Errors
/// If a message cannot be sent to a model. The error gives its place.
pub fn read(messages: Vec<Value>) -> Result<(Option<String>, Vec<Message>), String> {
    let mut reader = HistoryReader::default();
    let speakers = messages.iter().filter(|message| message["role"] == "user").filter_map(|it| it["name"].as_str());
    let has_speakers = speakers.collect::<HashSet<_>>().len() > 1;
    for (at, message) in messages.into_iter().enumerate() {
        let added = plain(message, has_speakers).and_then(|message| {
            reader.add(message.into(), false).map_err(|what| format!("cannot be sent: it holds {what}"))
        });
        added.map_err(|fault| format!("the message at index {at} {fault}"))?;
    }
    Ok((reader.system, reader.messages))
}

/// A row of a database, with only what every model takes. The error says what is wrong with it.
fn plain(mut message: Value, has_speakers: bool) -> Result<Value, String> {
    let role = message["role"].as_str().ok_or_else(|| format!("has no role; {SHAPE}"))?.to_owned();
    let content = &message["content"];
    let is_parts = content.is_array() && items(content).iter().all(|part| part.is_string() || part["type"].is_string());
    let is_data = !(content.is_null() || content.is_string() || is_parts);
    match &*role {
        "tool" if is_data => message["content"] = content.to_string().into(),
        "system" | "developer" | "user" | "assistant" | "tool" if is_data => {
            return Err("has a `content` that is not text or a list of parts, each with its `type`".into());
        }
        "user" if content.is_null() => return Err("has no `content`".into()),
        "user" if items(content).iter().any(|part| part["file"]["file_id"].is_string()) => {
            return Err("has a `file_id`, which only one provider could read; give its `file_data`".into());
        }
        // Only OpenAI has a field for who speaks.
        "user" if let Some(name) = message["name"].as_str().filter(|_| has_speakers) => {
            match message["content"].clone() {
                Value::String(text) => message["content"] = format!("{name}: {text}").into(),
                parts => message["content"] = [&[format!("{name}:").into()], items(&parts)].concat().into(),
            }
        }
        "assistant" if !message["tool_calls"].is_array() && !message["tool_calls"].is_null() => {
            return Err("has `tool_calls` that are not a list; if they are stored as JSON text, parse that".into());
        }
        "assistant" if !message["function_call"].is_null() => {
            return Err("has a `function_call`; give it in `tool_calls`".into());
        }
        "assistant" if content.is_null() => message["content"] = message["refusal"].clone(),
        "system" | "developer" | "user" | "assistant" | "tool" => {}
        _ => return Err(format!("has the role `{role}`; {SHAPE}")),
    }
    // A column of the application's own, and no Responses item.
    message.as_object_mut().and_then(|fields| fields.swap_remove("type"));
    Ok(message)
}

/// Any model can be given these. Reasoning is left out, since only its author may be shown it.
pub fn write(messages: &[Message]) -> Vec<Value> {
    let (mut written, mut ids) = (Vec::new(), Ids::new(false));
    for message in messages {
        match message {
            Message::User { content } => written.push(user(content)),
            Message::Assistant(turn) if turn.is_empty() => {}
            Message::Assistant(Turn { text, calls, .. }) if calls.is_empty() => {
                written.push(json!({"role": "assistant", "content": text}));
            }
            Message::Assistant(Turn { text, calls, .. }) => {
                let calls = Vec::from_iter(calls.iter().map(|call| (ids.take(&call.id), call)));
                let asked = calls.iter().map(|(id, ToolCall { name, arguments, .. })| {
                    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
                });
                let text = Some(text).filter(|text| !text.is_empty());
                written.push(json!({"role": "assistant", "content": text, "tool_calls": Value::from_iter(asked)}));
                written.extend(
                    calls
                        .iter()
                        .map(|(id, call)| json!({"role": "tool", "tool_call_id": id, "content": call.result_text()})),
                );
                // A tool message holds only text.
                let images = calls.iter().flat_map(|(_, call)| call.images()).cloned().map(Part::Image);
                let parts =
                    Vec::from_iter([Part::Text("The tools returned these images.".into())].into_iter().chain(images));
                written.extend((parts.len() > 1).then(|| user(&parts)));
            }
            Message::Returned { .. } => {}
        }
    }
    written
}

fn user(content: &[Part]) -> Value {
    let part = |part: &Part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => json!({"type": "image_url", "image_url": {"url": image.as_url()}}),
        Part::Document(pdf) => json!({"type": "file", "file": {"filename": pdf.name(), "file_data": pdf.as_url()}}),
    };
    match content {
        [Part::Text(text)] => json!({"role": "user", "content": text}),
        _ => json!({"role": "user", "content": Value::from_iter(content.iter().map(part))}),
    }
}
