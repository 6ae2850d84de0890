//! Reads a Messages reply.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::ToolCall;
use crate::dialect::reply::{EventKind, ParseError, ReplyBuilder};
use crate::dialect::usage::WireUsage;

#[derive(Debug, Default)]
pub(crate) struct Parser {
    blocks: Vec<Block>,
}

/// A content block of any type, kept whole because it may have to go back unchanged.
#[derive(Debug)]
struct Block {
    fields: Map<String, Value>,
    /// A tool's input, as it streams in.
    partial_json: String,
}

impl Block {
    fn text(&self, field: &str) -> &str {
        self.fields.get(field).and_then(Value::as_str).unwrap_or_default()
    }

    fn append(&mut self, field: &str, more: &str) {
        match self.fields.get_mut(field) {
            Some(Value::String(text)) => text.push_str(more),
            _ => drop(self.fields.insert(field.into(), more.into())),
        }
    }

    fn event_kind(&self) -> EventKind {
        match self.text("type") {
            "text" => EventKind::Text,
            "tool_use" => EventKind::Tool,
            _ => EventKind::Reasoning,
        }
    }
}

impl Parser {
    pub(in crate::dialect) fn whole(&mut self, body: &[u8], builder: &mut ReplyBuilder) -> Result<(), ParseError> {
        self.message(crate::json::from_slice(body)?, builder)
    }

    pub(in crate::dialect) fn event(
        &mut self,
        data: &[u8],
        builder: &mut ReplyBuilder,
    ) -> Result<EventKind, ParseError> {
        let event: Event = crate::json::from_slice(data)?;
        builder.count(event.usage);
        match event.r#type.as_str() {
            "error" => Err(ParseError::Error),
            "ping" => Ok(EventKind::Idle),
            "message_start" => self.message(serde_json::from_value(event.message)?, builder).map(|()| EventKind::Quiet),
            "content_block_start" => Ok(self.open(event.content_block.ok_or(ParseError::Malformed)?, builder)),
            "content_block_delta" => {
                let block = self.blocks.get_mut(event.index).ok_or(ParseError::Malformed)?;
                let Delta { text, thinking, signature, partial_json, citation, content, encrypted_content, .. } =
                    event.delta;
                builder.reply.is_annotated |= citation.is_some();
                builder.reply.turn.text.push_str(text.as_deref().unwrap_or_default());
                block.partial_json.push_str(partial_json.as_deref().unwrap_or_default());
                let is_blank = text.as_deref() == Some("");
                let said = [("text", text), ("thinking", thinking), ("signature", signature)];
                for (field, more) in
                    said.into_iter().chain([("content", content), ("encrypted_content", encrypted_content)])
                {
                    more.inspect(|more| block.append(field, more));
                }
                Ok(if is_blank { EventKind::Quiet } else { block.event_kind() })
            }
            "message_delta" => Ok(builder.finish_with(event.delta.stop_reason.as_deref())),
            "message_stop" => Ok(EventKind::Done),
            _ => Ok(EventKind::Quiet),
        }
    }

    fn message(&mut self, message: Whole, builder: &mut ReplyBuilder) -> Result<(), ParseError> {
        if message.error.is_some() {
            return Err(ParseError::Error);
        }
        builder.count(message.usage);
        builder.finish_with(message.stop_reason.as_deref());
        for fields in message.content.into_iter().flatten() {
            self.open(fields, builder);
        }
        Ok(())
    }

    fn open(&mut self, fields: Map<String, Value>, builder: &mut ReplyBuilder) -> EventKind {
        fields.get("citations").inspect(|citations| builder.annotate(citations));
        let block = Block { fields, partial_json: String::new() };
        builder.reply.has_acted |=
            block.text("type") == "mcp_tool_use" || block.text("type").contains("code_execution");
        let event_kind = match (block.event_kind(), block.text("text")) {
            (EventKind::Text, "") => EventKind::Quiet,
            (EventKind::Text, text) => {
                builder.reply.turn.text.push_str(text);
                EventKind::Text
            }
            (event_kind, _) => event_kind,
        };
        self.blocks.push(block);
        event_kind
    }

    /// Moves the tool calls, and the blocks that must go back unchanged, into the reply.
    pub(in crate::dialect) fn close(&mut self, builder: &mut ReplyBuilder) {
        for block in &mut self.blocks {
            if let Ok(input) = crate::json::from_slice(block.partial_json.as_bytes()) {
                block.fields.insert("input".into(), input);
            }
            if block.event_kind() == EventKind::Tool {
                let arguments = match block.fields.get("input") {
                    Some(input) if block.partial_json.is_empty() => input.to_string(),
                    _ => std::mem::take(&mut block.partial_json),
                };
                builder.reply.turn.calls.push(ToolCall::new(block.text("id"), block.text("name"), arguments));
            }
        }
        if self.blocks.iter().any(|block| block.event_kind() == EventKind::Reasoning) {
            // Anthropic sends empty text blocks that it refuses to take back.
            let blocks = self
                .blocks
                .drain(..)
                .filter(|block| block.event_kind() != EventKind::Text || !block.text("text").trim().is_empty());
            builder.native.blocks = blocks.map(|block| Value::Object(block.fields)).collect();
        }
    }
}

#[derive(Deserialize)]
struct Whole {
    content: Option<Vec<Map<String, Value>>>,
    stop_reason: Option<String>,
    usage: Option<WireUsage>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    #[serde(default)]
    index: usize,
    #[serde(default)]
    message: Value,
    content_block: Option<Map<String, Value>>,
    #[serde(default)]
    delta: Delta,
    usage: Option<WireUsage>,
}

#[derive(Default, Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    citation: Option<IgnoredAny>,
    /// These two are a compaction's.
    content: Option<String>,
    encrypted_content: Option<String>,
    stop_reason: Option<String>,
}
