//! Reads a Responses reply.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::ToolCall;
use crate::dialect::ids::flat_name;
use crate::dialect::reply::{EventKind, ParseError, ReplyBuilder};
use crate::dialect::usage::WireUsage;
use crate::json::items;

#[derive(Debug)]
pub(crate) struct Parser {
    /// Whether a client asked, who gets the reply as it is.
    is_relayed: bool,
    /// Whether the message that is streaming is commentary.
    is_commentary: bool,
    /// The items that have ended. Some servers do not repeat them in the last event.
    done: Vec<Value>,
}

impl Parser {
    pub(in crate::dialect) fn new(is_relayed: bool) -> Self {
        Self { is_relayed, is_commentary: false, done: Vec::new() }
    }

    pub(in crate::dialect) fn whole(&mut self, body: &[u8], builder: &mut ReplyBuilder) -> Result<(), ParseError> {
        self.read(crate::json::from_slice(body)?, builder)
    }

    pub(in crate::dialect) fn event(
        &mut self,
        data: &[u8],
        builder: &mut ReplyBuilder,
    ) -> Result<EventKind, ParseError> {
        let event: Event = crate::json::from_slice(data)?;
        let kind = event.r#type.strip_prefix("response.").unwrap_or(&event.r#type);
        Ok(match kind {
            "error" | "failed" => return Err(ParseError::Error),
            "completed" | "incomplete" => {
                self.read(event.response.ok_or(ParseError::Malformed)?, builder)?;
                builder.finish_with(Some(kind));
                EventKind::Done
            }
            "output_text.delta" if !self.is_commentary => {
                builder.reply.turn.text.push_str(event.delta.as_str().unwrap_or_default());
                EventKind::Text
            }
            "keepalive" | "ping" => EventKind::Idle,
            "output_item.added" if event.item["type"] == "function_call" => EventKind::Tool,
            "output_item.added" => {
                self.is_commentary = event.item["phase"] == "commentary";
                EventKind::Quiet
            }
            "output_item.done" => {
                self.done.push(event.item);
                EventKind::Quiet
            }
            _ if kind.starts_with("function_call") => EventKind::Tool,
            _ if kind.ends_with(".delta") || kind.contains("_call.") => EventKind::Reasoning,
            _ => EventKind::Quiet,
        })
    }

    /// The last event repeats the whole response, so a stream ends here too.
    fn read(&mut self, response: Response, builder: &mut ReplyBuilder) -> Result<(), ParseError> {
        builder.count(response.usage);
        if response.error.is_some() {
            return Err(ParseError::Error);
        }
        let (listed, done) = (response.output.unwrap_or_default(), std::mem::take(&mut self.done));
        let output = if done.len() >= listed.len() { done } else { listed };
        let (mut answer, mut all_text) = (String::new(), String::new());
        for item in &output {
            let text = read_item(item, builder);
            all_text += &text;
            *(if item["phase"] == "commentary" { &mut builder.reply.commentary } else { &mut answer }) += &text;
        }

        let reply = &mut builder.reply;
        let is_only_commentary = answer.is_empty() && !reply.commentary.is_empty();
        // Beside a call, commentary is the turn's text. Alone, it is what a client would take for the answer.
        if is_only_commentary && (self.is_relayed || !reply.turn.calls.is_empty()) {
            answer = std::mem::take(&mut reply.commentary);
        }
        // What is judged must be what the caller is shown, by either path.
        match reply.turn.text.as_str() {
            "" => reply.turn.text = answer,
            streamed if !all_text.is_empty() && streamed != answer && streamed != all_text => {
                return Err(ParseError::Malformed);
            }
            _ => {}
        }
        let is_unfinished = is_only_commentary && reply.turn.is_empty();
        if output.iter().any(|item| item["type"] == "reasoning" || item["phase"].is_string()) {
            builder.native.blocks = output;
        }
        builder.finish_with(response.incomplete_details["reason"].as_str());
        builder.finish_with(response.status.as_deref());
        builder.finish_with(is_unfinished.then_some("pause_turn"));
        Ok(())
    }
}

/// Adds all but an item's text to the reply, and returns that.
fn read_item(item: &Value, builder: &mut ReplyBuilder) -> String {
    let field = |name: &str| item[name].as_str().unwrap_or_default();
    let mut text = String::new();
    match field("type") {
        "message" => {
            builder.may_be_silent = true;
            for part in items(&item["content"]) {
                text += part["text"].as_str().unwrap_or_default();
                builder.reply.refusal += part["refusal"].as_str().unwrap_or_default();
                builder.annotate(&part["annotations"]);
                builder.annotate(&part["logprobs"]);
            }
        }
        "function_call" => {
            let name = flat_name(item["namespace"].as_str(), field("name"));
            builder.reply.turn.calls.push(ToolCall::new(field("call_id"), name, field("arguments")));
        }
        "reasoning" => builder.reply.is_annotated = true,
        kind => {
            builder.reply.has_other_output = true;
            builder.reply.has_acted |= matches!(kind, "mcp_call" | "code_interpreter_call" | "shell_call_output");
        }
    }
    text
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
