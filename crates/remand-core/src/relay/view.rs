//! A client's request in neutral form, for another API or a trim. Whatever would change the
//! meaning if it were left out is an error, never dropped.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value, json};

use super::{Format, Original};
use crate::dialect::{Instructions, OutputSchema, ToolChoice, ToolSpec};
use crate::transcript::text_of as text;
use crate::{Image, Message, Part, ToolCall, ToolOutcome, ToolResult, Turn};

#[derive(Debug, Default)]
pub(super) struct View {
    pub instructions: Instructions,
    pub messages: Vec<Message>,
    /// The last turn's calls that have no result yet, by id: the turn's place, and the call's in it.
    waiting: HashMap<String, VecDeque<(usize, usize)>>,
}

impl Original {
    pub(super) fn view(&self) -> Result<&View, &str> {
        self.view.get_or_init(|| View::of(self)).as_ref().map_err(String::as_str)
    }

    /// Whether its neutral form has a system prompt.
    pub fn has_system(&self) -> bool {
        self.view().is_ok_and(|view| view.instructions.system.is_some())
    }

    /// Its messages in neutral form, if they have one.
    pub fn messages(&self) -> Option<&[Message]> {
        self.view().ok().map(|view| &*view.messages)
    }
}

impl View {
    fn of(original: &Original) -> Result<Self, String> {
        if !original.protocol.is_translatable() {
            return Err("its dialect".into());
        }
        if original.get::<u32>("n")?.is_some_and(|n| n > 1) {
            return Err("`n`".into());
        }
        let untranslatable = ["audio", "functions", "mcp_servers", "thread", "container", "web_search_options"];
        if let Some(name) = untranslatable.into_iter().find(|name| original.has(name)) {
            return Err(format!("`{name}`"));
        }
        let mut view = Self { instructions: instructions(original)?, ..Self::default() };
        view.add_system(&text(&original.get_or_default("system")?));
        for entry in original.get_or_default::<Vec<Value>>("messages")? {
            view.add(entry)?;
        }
        // Not every provider can be made to follow a format, so the model is told of it too.
        match original.format()? {
            Some(Format::Json) => view.add_system("Answer with one JSON object, and nothing else."),
            Some(Format::Schema(schema)) => {
                view.add_system(&format!(
                    "Answer with one JSON value, and nothing else, that matches this JSON Schema:\n{schema}"
                ));
                view.instructions.schema = OutputSchema::new(&schema);
            }
            None => {}
        }
        Ok(view)
    }

    fn add_system(&mut self, more: &str) {
        match &mut self.instructions.system {
            _ if more.is_empty() => {}
            Some(system) => system.extend(["\n\n", more]),
            none => *none = Some(more.to_owned()),
        }
    }

    /// The two protocols' messages overlap without conflict, so one reader serves both.
    fn add(&mut self, mut entry: Value) -> Result<(), String> {
        let content = entry.get_mut("content").map(Value::take).unwrap_or_default();
        match entry["role"].as_str().unwrap_or_default() {
            "system" | "developer" => self.add_system(&text(&content)),
            "tool" => self.add_result(&entry["tool_call_id"], content, false)?,
            "user" => {
                let mut parts = Vec::new();
                for mut block in blocks(content) {
                    if block["type"] == "tool_result" {
                        let content = block["content"].take();
                        self.add_result(&block["tool_use_id"], content, block["is_error"] == true)?;
                    } else {
                        parts.push(part(block)?);
                    }
                }
                self.messages.extend((!parts.is_empty()).then_some(Message::User { content: parts }));
            }
            "assistant" => {
                let mut turn = Turn::default();
                let listed = entry["tool_calls"].as_array().into_iter().flatten();
                turn.calls.extend(
                    listed.map(|listed| {
                        call(&listed["id"], &listed["function"]["name"], &listed["function"]["arguments"])
                    }),
                );
                for block in blocks(content) {
                    match block["type"].as_str() {
                        Some("tool_use") => turn.calls.push(call(&block["id"], &block["name"], &block["input"])),
                        // Reasoning and a provider's own tools mean nothing to another model.
                        _ => {
                            turn.text += block["text"]
                                .as_str()
                                .or(block["refusal"].as_str())
                                .or(block.as_str())
                                .unwrap_or_default()
                        }
                    }
                }
                if turn.calls.iter().any(|call| call.name.is_empty()) {
                    return Err("a call of a tool that is no function".into());
                }
                self.waiting = HashMap::new();
                for (at, call) in turn.calls.iter().enumerate() {
                    self.waiting.entry(call.id.clone()).or_default().push_back((self.messages.len(), at));
                }
                self.messages.push(Message::Assistant(turn));
            }
            role => return Err(format!("a message with the role `{role}`")),
        }
        Ok(())
    }

    fn add_result(&mut self, id: &Value, content: Value, is_error: bool) -> Result<(), String> {
        let mut result = ToolResult::new(if is_error { ToolOutcome::Failed } else { ToolOutcome::Ran }, "");
        for block in blocks(content) {
            match part(block)? {
                Part::Text(text) if result.text.is_empty() => result.text = text,
                Part::Text(text) => result.text.extend(["\n", &text]),
                Part::Image(image) => result.images.push(image),
            }
        }
        let place = id.as_str().and_then(|id| self.waiting.get_mut(id)?.pop_front());
        let (turn, call) = place.ok_or("a tool result that follows no call")?;
        if let Message::Assistant(turn) = &mut self.messages[turn] {
            turn.calls[call].result = Some(result);
        }
        Ok(())
    }
}

fn instructions(original: &Original) -> Result<Instructions, String> {
    let choice: Value = original.get_or_default("tool_choice")?;
    let named = choice["function"]["name"].as_str().or(choice["name"].as_str());
    let stop =
        blocks(original.get_or_default("stop")?).into_iter().chain(blocks(original.get_or_default("stop_sequences")?));
    Ok(Instructions {
        tools: original.get_or_default::<Vec<Value>>("tools")?.iter().map(tool).collect::<Result<_, _>>()?,
        tool_choice: match (named, choice.as_str().or(choice["type"].as_str())) {
            (Some(name), _) => Some(ToolChoice::Named(name.to_owned())),
            (_, Some("required" | "any")) => Some(ToolChoice::Any),
            (_, Some("none")) => Some(ToolChoice::None),
            _ => None,
        },
        one_call_at_a_time: choice["disable_parallel_tool_use"] == true
            || original.get("parallel_tool_calls")? == Some(false),
        temperature: original.get("temperature")?,
        top_p: original.get("top_p")?,
        stop: stop.filter_map(|stop| stop.as_str().map(str::to_owned)).collect(),
        ..Instructions::default()
    })
}

fn tool(tool: &Value) -> Result<ToolSpec, String> {
    let Some(function) = tool.get("function").or(tool.get("input_schema").map(|_| tool)) else {
        return Err(format!("a tool of the type {}", tool["type"]));
    };
    // Some providers take a schema without a type, or no schema. Anthropic takes neither.
    let mut schema = match function.get("input_schema").or(function.get("parameters")) {
        Some(Value::Object(schema)) if !schema.is_empty() => schema.clone(),
        _ => Map::from_iter([("properties".to_owned(), json!({}))]),
    };
    schema.entry("type").or_insert("object".into());
    Ok(ToolSpec {
        name: text(&function["name"]),
        description: text(&function["description"]),
        parameters: serde_json::value::to_raw_value(&schema).map_err(|error| error.to_string())?,
    })
}

fn blocks(content: Value) -> Vec<Value> {
    match content {
        Value::Array(blocks) => blocks,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

fn part(block: Value) -> Result<Part, String> {
    if let Value::String(text) = block {
        return Ok(Part::Text(text));
    }
    let source = &block["source"];
    let url = block["image_url"]["url"].as_str().or(block["image_url"].as_str()).or(source["url"].as_str());
    match (block["type"].as_str(), url, source["media_type"].as_str().zip(source["data"].as_str())) {
        (Some("text"), ..) => Ok(Part::Text(text(&block["text"]))),
        (Some("image" | "image_url"), Some(url), _) => Ok(Part::Image(Image::url(url))),
        (Some("image"), _, Some((media_type, data))) => Ok(Part::Image(Image::base64(media_type, data))),
        _ => Err(format!("content of the type {}", block["type"])),
    }
}

fn call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    ToolCall::new(text(id), text(name), arguments)
}
