//! Reads a client's history. The protocols' entries overlap without conflict, so one reader serves them all.

use std::collections::{HashMap, VecDeque};

use serde::Deserialize;
use serde_json::{Value, json};

use super::content::{blocks, part};
use crate::dialect::flat_name;
use crate::json::items;
use crate::relay::reasoning;
use crate::relay::tools::CUSTOM_INPUT;
use crate::transcript::text_of;
use crate::{Message, Part, ToolCall, ToolOutcome, ToolResult, Turn};

/// A message or a Responses item. Most have only the first two fields, and then no map is built.
#[derive(Debug, Deserialize)]
#[serde(expecting = "a message, as an object")]
pub(in crate::relay) struct Entry {
    #[serde(default)]
    pub role: Value,
    #[serde(default)]
    pub content: Value,
    #[serde(flatten)]
    rest: Value,
}

impl From<Value> for Entry {
    fn from(mut rest: Value) -> Self {
        Self { role: take(&mut rest, "role"), content: take(&mut rest, "content"), rest }
    }
}

fn take(object: &mut Value, field: &str) -> Value {
    object.get_mut(field).map(Value::take).unwrap_or_default()
}

#[derive(Debug, Default)]
pub(in crate::relay) struct HistoryReader {
    pub system: Option<String>,
    pub messages: Vec<Message>,
    /// The calls that have no result yet, by id: their turn's place, and the call's in it.
    waiting: HashMap<String, VecDeque<(usize, usize)>>,
    /// Whether the last entry was the assistant's, so that a further item belongs to the same turn.
    is_mid_turn: bool,
}

impl HistoryReader {
    pub(super) fn add_system(&mut self, content: &Value) {
        match (&mut self.system, text_of(content)) {
            (_, more) if more.is_empty() => {}
            (Some(system), more) => system.extend(["\n\n", &more]),
            (none, more) => *none = Some(more),
        }
    }

    /// Adds a message. Where entries `are_items`, as on Responses, several make up one turn.
    pub(in crate::relay) fn add(&mut self, entry: Entry, are_items: bool) -> Result<(), String> {
        let Entry { role, content, rest: mut entry } = entry;
        let output = take(&mut entry, "output");
        self.is_mid_turn &= are_items;
        let kind = entry["type"].as_str().filter(|kind| *kind != "message").or(role.as_str());
        match kind.unwrap_or_default() {
            "system" | "developer" => self.add_system(&content),
            "user" => self.add_user(content)?,
            "assistant" => self.add_assistant(content, items(&entry["tool_calls"]))?,
            "tool" => self.add_result(&entry["tool_call_id"], content, false)?,
            "function_call" => self.add_call(&entry["call_id"], &entry, &entry["arguments"])?,
            "custom_tool_call" => self.add_call(&entry["call_id"], &entry, &json!({CUSTOM_INPUT: entry["input"]}))?,
            "function_call_output" | "custom_tool_call_output" => self.add_result(&entry["call_id"], output, false)?,
            "reasoning" if let Some(native) = reasoning::unwrap(&entry) => self.turn().native = Some(native.into()),
            // Another provider's reasoning and searches mean nothing to this model. Tools are read apart.
            "reasoning" | "web_search_call" | "additional_tools" => {}
            "item_reference" if entry["id"].as_str().is_some_and(|id| id.starts_with("rs_")) => {}
            kind if are_items => return Err(format!("an item of the type `{kind}`")),
            role => return Err(format!("a message with the role `{role}`")),
        }
        Ok(())
    }

    fn turn(&mut self) -> &mut Turn {
        if !std::mem::replace(&mut self.is_mid_turn, true) {
            self.messages.push(Message::Assistant(Turn::default()));
        }
        match self.messages.last_mut() {
            Some(Message::Assistant(turn)) => turn,
            _ => unreachable!("every other entry ends the turn"),
        }
    }

    fn add_user(&mut self, content: Value) -> Result<(), String> {
        let mut parts = Vec::new();
        for mut block in blocks(content) {
            if block["type"] == "tool_result" {
                let content = block["content"].take();
                self.add_result(&block["tool_use_id"], content, block["is_error"] == true)?;
            } else {
                parts.push(part(block)?);
            }
        }
        self.say(parts);
        Ok(())
    }

    fn say(&mut self, content: Vec<Part>) {
        self.is_mid_turn = false;
        self.messages.extend((!content.is_empty()).then_some(Message::User { content }));
    }

    fn add_assistant(&mut self, content: Value, calls: &[Value]) -> Result<(), String> {
        let earlier = &mut self.turn().text;
        earlier.push_str(if earlier.is_empty() { "" } else { "\n\n" });
        calls
            .iter()
            .try_for_each(|call| self.add_call(&call["id"], &call["function"], &call["function"]["arguments"]))?;
        for block in blocks(content) {
            if block["type"] == "tool_use" {
                self.add_call(&block["id"], &block, &block["input"])?;
            } else {
                // Reasoning and a provider's own tools mean nothing to another model.
                let text = block["text"].as_str().or(block["refusal"].as_str()).or(block.as_str());
                self.turn().text += text.unwrap_or_default();
            }
        }
        Ok(())
    }

    fn add_call(&mut self, id: &Value, named: &Value, arguments: &Value) -> Result<(), String> {
        let name =
            named["name"].as_str().filter(|name| !name.is_empty()).ok_or("a call of a tool that is no function")?;
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        let calls = &mut self.turn().calls;
        calls.push(ToolCall::new(text_of(id), flat_name(named["namespace"].as_str(), name), arguments));
        let at = calls.len() - 1;
        let turn = self.messages.len() - 1;
        // Some providers use the same ids in every turn, and an earlier call may have had no result.
        let places = self.waiting.entry(text_of(id)).or_default();
        places.drain(..places.partition_point(|(earlier, _)| *earlier < turn));
        places.push_back((turn, at));
        Ok(())
    }

    fn add_result(&mut self, id: &Value, content: Value, is_error: bool) -> Result<(), String> {
        let mut result = ToolResult::new(if is_error { ToolOutcome::Failed } else { ToolOutcome::Ran }, "");
        let mut documents = Vec::new();
        for block in blocks(content) {
            match part(block)? {
                Part::Text(text) if result.text.is_empty() => result.text = text,
                Part::Text(text) => result.text.extend(["\n", &text]),
                Part::Image(image) => result.images.push(image),
                document @ Part::Document(_) => documents.push(document),
            }
        }
        let place = id.as_str().and_then(|id| self.waiting.get_mut(id)?.pop_front());
        let (turn, call) = place.ok_or("a tool result that follows no call")?;
        if let Message::Assistant(turn) = &mut self.messages[turn] {
            turn.calls[call].result = Some(result);
        }
        // Not every API takes a document in a result, and all take one from the user.
        self.say(documents);
        Ok(())
    }
}
