//! Reads Responses and embeddings replies. Only the gateway asks for them, and it sends their
//! requests on as they came, so there is nothing to write.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::reply::{EventKind, ParseError, ReplyBuilder, WireUsage};
use crate::ToolCall;

pub(super) fn whole(body: &[u8], builder: &mut ReplyBuilder) -> Result<(), ParseError> {
    read(crate::json::from_slice(body)?, builder)
}

pub(super) fn event(data: &[u8], builder: &mut ReplyBuilder) -> Result<EventKind, ParseError> {
    let event: Event = crate::json::from_slice(data)?;
    let kind = event.r#type.strip_prefix("response.").unwrap_or(&event.r#type);
    match kind {
        "error" | "failed" => Err(ParseError::Error),
        "completed" | "incomplete" => {
            read(event.response.ok_or(ParseError::Malformed)?, builder).map(|()| EventKind::Done)
        }
        "output_text.delta" => {
            builder.reply.turn.text.push_str(event.delta.as_str().unwrap_or_default());
            Ok(EventKind::Text)
        }
        "keepalive" | "ping" => Ok(EventKind::Idle),
        "output_item.added" if event.item["type"] == "function_call" => Ok(EventKind::Tool),
        _ if kind.starts_with("function_call") => Ok(EventKind::Tool),
        _ if kind.ends_with(".delta") || kind.contains("_call.") => Ok(EventKind::Reasoning),
        _ => Ok(EventKind::Quiet),
    }
}

/// The last event repeats the whole response, so a stream ends here too.
fn read(response: Response, builder: &mut ReplyBuilder) -> Result<(), ParseError> {
    builder.count(response.usage);
    if response.error.is_some() {
        return Err(ParseError::Error);
    }
    let mut text = String::new();
    for item in response.output.into_iter().flatten() {
        let field = |name: &str| item[name].as_str().unwrap_or_default().to_owned();
        match item["type"].as_str() {
            Some("message") => {
                for part in item["content"].as_array().into_iter().flatten() {
                    text.push_str(part["text"].as_str().unwrap_or_default());
                    builder.reply.refusal.push_str(part["refusal"].as_str().unwrap_or_default());
                    builder.annotate(&part["annotations"]);
                    builder.annotate(&part["logprobs"]);
                }
            }
            Some("function_call") => {
                builder.reply.turn.calls.push(ToolCall::new(field("call_id"), field("name"), field("arguments")));
            }
            Some("reasoning") => builder.reply.is_annotated = true,
            kind => {
                builder.reply.has_other_output = true;
                builder.reply.has_acted |=
                    matches!(kind, Some("mcp_call" | "code_interpreter_call" | "shell_call_output"));
            }
        }
    }
    let reply = &mut builder.reply;
    // What is judged must be what the caller is shown, by either path.
    match (reply.turn.text.is_empty(), text.is_empty()) {
        (true, _) => reply.turn.text = text,
        (false, false) if text != reply.turn.text => return Err(ParseError::Malformed),
        _ => {}
    }
    let status = response.status.as_deref().filter(|status| !matches!(*status, "queued" | "in_progress"));
    builder.finish_with(response.incomplete_details["reason"].as_str());
    builder.finish_with(status);
    Ok(())
}

pub(super) fn embeddings(body: &[u8], builder: &mut ReplyBuilder) -> Result<(), ParseError> {
    let embeddings: Embeddings = crate::json::from_slice(body)?;
    if embeddings.error.is_some() {
        return Err(ParseError::Error);
    }
    builder.count(embeddings.usage);
    builder.reply.has_other_output = embeddings.data.is_some_and(|data| !data.is_empty());
    builder.finish_with(Some("stop"));
    Ok(())
}

#[derive(Deserialize)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Value>>,
    #[serde(default)]
    incomplete_details: Value,
    usage: Option<WireUsage>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    #[serde(default)]
    delta: Value,
    #[serde(default)]
    item: Value,
    response: Option<Response>,
}

#[derive(Deserialize)]
struct Embeddings {
    data: Option<Vec<IgnoredAny>>,
    usage: Option<WireUsage>,
    error: Option<IgnoredAny>,
}
