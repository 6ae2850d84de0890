//! Reads Responses and embeddings replies. Only the gateway asks for them, and it sends their
//! requests on as they came, so there is nothing to write.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::assembly::{Assembly, Beat, Broken, WireUsage};
use crate::ToolCall;

pub(super) fn whole(body: &[u8], assembly: &mut Assembly) -> Result<(), Broken> {
    read(crate::json::from_slice(body)?, assembly)
}

pub(super) fn event(data: &[u8], assembly: &mut Assembly) -> Result<Beat, Broken> {
    let event: Event = crate::json::from_slice(data)?;
    let kind = event.r#type.strip_prefix("response.").unwrap_or(&event.r#type);
    match kind {
        "error" | "failed" => Err(Broken::Error),
        "completed" | "incomplete" => read(event.response.ok_or(Broken::Malformed)?, assembly).map(|()| Beat::Done),
        "output_text.delta" => {
            assembly.reply.turn.text.push_str(event.delta.as_str().unwrap_or_default());
            Ok(Beat::Text)
        }
        "keepalive" | "ping" => Ok(Beat::Idle),
        "output_item.added" if event.item["type"] == "function_call" => Ok(Beat::Tool),
        _ if kind.starts_with("function_call") => Ok(Beat::Tool),
        _ if kind.ends_with(".delta") || kind.contains("_call.") => Ok(Beat::Reasoning),
        _ => Ok(Beat::Quiet),
    }
}

/// The last event repeats the whole response, so a stream ends here too.
fn read(response: Response, assembly: &mut Assembly) -> Result<(), Broken> {
    assembly.count(response.usage);
    if response.error.is_some() {
        return Err(Broken::Error);
    }
    let mut text = String::new();
    for item in response.output.into_iter().flatten() {
        let field = |name: &str| item[name].as_str().unwrap_or_default().to_owned();
        match item["type"].as_str() {
            Some("message") => {
                for part in item["content"].as_array().into_iter().flatten() {
                    text.push_str(part["text"].as_str().unwrap_or_default());
                    assembly.reply.refusal.push_str(part["refusal"].as_str().unwrap_or_default());
                    assembly.annotate(&part["annotations"]);
                    assembly.annotate(&part["logprobs"]);
                }
            }
            Some("function_call") => {
                assembly.reply.turn.calls.push(ToolCall::new(field("call_id"), field("name"), field("arguments")));
            }
            Some("reasoning") => assembly.reply.is_annotated = true,
            kind => {
                assembly.reply.has_other_output = true;
                assembly.reply.has_acted |=
                    matches!(kind, Some("mcp_call" | "code_interpreter_call" | "shell_call_output"));
            }
        }
    }
    let reply = &mut assembly.reply;
    // What is judged must be what the caller is shown, by either path.
    match (reply.turn.text.is_empty(), text.is_empty()) {
        (true, _) => reply.turn.text = text,
        (false, false) if text != reply.turn.text => return Err(Broken::Malformed),
        _ => {}
    }
    let status = response.status.as_deref().filter(|status| !matches!(*status, "queued" | "in_progress"));
    assembly.finish_with(response.incomplete_details["reason"].as_str());
    assembly.finish_with(status);
    Ok(())
}

pub(super) fn embeddings(body: &[u8], assembly: &mut Assembly) -> Result<(), Broken> {
    let embeddings: Embeddings = crate::json::from_slice(body)?;
    if embeddings.error.is_some() {
        return Err(Broken::Error);
    }
    assembly.count(embeddings.usage);
    assembly.reply.has_other_output = embeddings.data.is_some_and(|data| !data.is_empty());
    assembly.finish_with(Some("stop"));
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
