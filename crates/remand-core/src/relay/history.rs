//! An application's own history, as a list of OpenAI-format messages.

use serde_json::{Value, json};

use super::view::HistoryReader;
use crate::dialect::Ids;
use crate::{Message, Part, ToolCall, Turn};

const SHAPE: &str = "a message is an object with a `role` of system, developer, user, assistant or tool";

/// The system prompt and the other messages.
///
/// # Errors
/// If a message cannot be sent to a model. The error gives its place.
pub fn read(messages: Vec<Value>) -> Result<(Option<String>, Vec<Message>), String> {
    let mut reader = HistoryReader::default();
    for (at, message) in messages.into_iter().enumerate() {
        let fault = match (message["role"].as_str(), &message["content"]) {
            (Some("system" | "developer" | "user" | "assistant" | "tool"), Value::Bool(_) | Value::Number(_)) => {
                Some("has a `content` that is not text or a list of parts".to_owned())
            }
            (Some("assistant"), _) if !message["tool_calls"].is_array() && !message["tool_calls"].is_null() => {
                Some("has `tool_calls` that are not a list; if they are stored as JSON text, parse that".to_owned())
            }
            (Some("assistant"), _) if !message["function_call"].is_null() => {
                Some("has a `function_call`; give it in `tool_calls`".to_owned())
            }
            (Some("user"), Value::Null) => Some("has no `content`".to_owned()),
            (Some("system" | "developer" | "user" | "assistant" | "tool"), _) => {
                let mut message = message;
                // A column of the application's own, and no Responses item.
                message.as_object_mut().and_then(|fields| fields.swap_remove("type"));
                reader.add(message, false).err().map(|what| format!("cannot be sent: it holds {what}"))
            }
            (Some(role), _) => Some(format!("has the role `{role}`; {SHAPE}")),
            (None, _) => Some(format!("has no role; {SHAPE}")),
        };
        if let Some(fault) = fault {
            return Err(format!("the message at index {at} {fault}"));
        }
    }
    Ok((reader.system, reader.messages))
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
