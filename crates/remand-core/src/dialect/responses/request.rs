//! Writes a Responses request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::dialect::ids::Ids;
use crate::dialect::request::{GO_ON, arguments_object, capacity, not_blank};
use crate::dialect::{Instructions, ProviderApi, Rendered, Shape, Target, ToolChoice, ToolSpec};
use crate::{Image, Message, Part, Turn, json};

/// The `prefix` of reasoning that came through this API.
const PREFIX: u64 = 1;

/// OpenAI refuses a lower output limit here.
const LOWEST_LIMIT: u32 = 16;

pub(crate) fn render(target: &Target, instructions: &Instructions, history: &[&Message], shape: Shape) -> Rendered {
    let body = Body {
        model: &target.model,
        instructions: instructions.system(),
        input: input(target, history),
        tools: instructions.tools.iter().map(Tool::of).collect(),
        tool_choice: instructions.tool_choice().map(|choice| match choice {
            ToolChoice::None => json!("none"),
            ToolChoice::Any => json!("required"),
            ToolChoice::Named(name) => json!({"type": "function", "name": name}),
        }),
        parallel_tool_calls: (!instructions.tools.is_empty() && instructions.one_call_at_a_time).then_some(false),
        text: instructions.schema_for(target.profile).map(|schema| Text {
            format: Format { r#type: "json_schema", name: "answer", schema: &schema.json, strict: schema.is_strict },
        }),
        max_output_tokens: shape.max_tokens.map(|limit| limit.max(LOWEST_LIMIT)),
        store: false,
        include: ["reasoning.encrypted_content"],
        stream: shape.stream.then_some(true),
    };
    Rendered::new(json::to_vec(&body, capacity(instructions, history)), ProviderApi::Responses, PREFIX)
}

fn input<'a>(target: &Target, history: &[&'a Message]) -> Vec<Item<'a>> {
    let mut writer =
        Writer { ids: Ids::new(target.profile.has_short_ids), items: Vec::with_capacity(history.len() * 2) };
    for message in history {
        match message {
            Message::User { content } => writer.say("user", content_of(content)),
            Message::Assistant(turn) => {
                let own =
                    turn.native.as_deref().filter(|native| native.origin == target.name && native.prefix == PREFIX);
                writer.assistant(turn, own.map_or(&[], |native| &native.blocks));
            }
            Message::Returned { draft, feedback } => {
                writer.say("assistant", Content::Text(not_blank(draft)));
                writer.say("user", Content::Text(feedback));
            }
        }
    }
    if history.last().is_none_or(|last| matches!(last, Message::Assistant(turn) if turn.calls.is_empty())) {
        writer.say("user", Content::Text(GO_ON));
    }
    writer.items
}

struct Writer<'a> {
    ids: Ids<'a>,
    items: Vec<Item<'a>>,
}

impl<'a> Writer<'a> {
    fn say(&mut self, role: &'static str, content: Content<'a>) {
        self.items.push(Item::Message { role, content, phase: None });
    }

    fn assistant(&mut self, turn: &'a Turn, own: &'a [Value]) {
        let ids: Vec<_> = turn.calls.iter().map(|call| self.ids.take(&call.id)).collect();
        let keeps_ids = turn.calls.iter().zip(&ids).all(|(call, id)| call.id == *id);
        // Nothing is stored, so reasoning is of use only with its content, and it must lead to something.
        let is_replayable = keeps_ids
            && own.last().is_some_and(|last| last["type"] != "reasoning")
            && own.iter().all(|item| item["type"] != "reasoning" || item["encrypted_content"].is_string());
        if is_replayable {
            self.items.extend(own.iter().map(Item::Native));
        } else {
            if !turn.text.trim().is_empty() {
                let phase = own.iter().rev().find_map(|item| item["phase"].as_str());
                self.items.push(Item::Message { role: "assistant", content: Content::Text(&turn.text), phase });
            }
            for (call, id) in turn.calls.iter().zip(&ids) {
                let arguments = arguments_object(call).map_or("{}", RawValue::get);
                self.items.push(Item::FunctionCall { call_id: id.clone(), name: &call.name, arguments });
            }
        }
        for (call, call_id) in turn.calls.iter().zip(ids) {
            let text = call.result_text();
            let output = match call.images() {
                [] => Content::Text(text),
                images => {
                    Content::Pieces([Piece::Text { text }].into_iter().chain(images.iter().map(Piece::image)).collect())
                }
            };
            self.items.push(Item::FunctionCallOutput { call_id, output });
        }
    }
}

fn content_of(parts: &[Part]) -> Content<'_> {
    match parts {
        [] => Content::Text(not_blank("")),
        [Part::Text(text)] => Content::Text(not_blank(text)),
        _ => Content::Pieces(parts.iter().map(Piece::of).collect()),
    }
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    model: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a str>,
    input: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parallel_tool_calls: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    store: bool,
    include: [&'static str; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<bool>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Content<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
    FunctionCall {
        call_id: Cow<'a, str>,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Content<'a>,
    },
    #[serde(untagged)]
    Native(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Pieces(Vec<Piece<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Piece<'a> {
    #[serde(rename = "input_text")]
    Text { text: &'a str },
    #[serde(rename = "input_image")]
    Image { image_url: &'a str, detail: &'static str },
    #[serde(rename = "input_file")]
    File { filename: &'a str, file_data: &'a str },
    #[serde(rename = "input_file")]
    LinkedFile { file_url: &'a str },
}

impl<'a> Piece<'a> {
    fn of(part: &'a Part) -> Self {
        match part {
            Part::Text(text) => Self::Text { text: not_blank(text) },
            Part::Image(image) => Self::image(image),
            Part::Document(pdf) if pdf.inline().is_some() => {
                Self::File { filename: pdf.name(), file_data: pdf.as_url() }
            }
            Part::Document(pdf) => Self::LinkedFile { file_url: pdf.as_url() },
        }
    }

    fn image(image: &'a Image) -> Self {
        Self::Image { image_url: image.as_url(), detail: "auto" }
    }
}

#[derive(Serialize)]
struct Tool<'a> {
    r#type: &'static str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    description: &'a str,
    parameters: &'a RawValue,
    strict: bool,
}

impl<'a> Tool<'a> {
    /// A tool is strict here unless it says otherwise, and that would make every optional argument required.
    fn of(ToolSpec { name, description, parameters }: &'a ToolSpec) -> Self {
        Self { r#type: "function", name, description, parameters, strict: false }
    }
}

#[derive(Serialize)]
struct Text<'a> {
    format: Format<'a>,
}

#[derive(Serialize)]
struct Format<'a> {
    r#type: &'static str,
    name: &'static str,
    schema: &'a RawValue,
    strict: bool,
}
