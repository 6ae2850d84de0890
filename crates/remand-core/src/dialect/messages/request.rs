//! Writes a Messages request.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::dialect::ids::Ids;
use crate::dialect::request::{GO_ON, arguments_object, capacity, ends_in_silence, not_blank};
use crate::dialect::{Instructions, PromptCache, ProviderApi, Rendered, Shape, Target, ToolChoice};
use crate::model_id::is_same_model;
use crate::{Image, Message, Part, ToolOutcome, Turn, json};

/// A longer reply may take over ten minutes, which Anthropic allows only for a stream. Its SDK draws the same line.
const LONGEST_UNSTREAMED: u32 = 128_000 / 6;

pub(crate) fn render(target: &Target, instructions: &Instructions, history: &[&Message], shape: Shape) -> Rendered {
    let (messages, prefix) = messages(target, instructions, history);
    let format = (instructions.schema_for(target.profile).filter(|schema| schema.is_strict))
        .map(|schema| Format { r#type: "json_schema", schema: &schema.json });
    let is_streamed = shape.stream || shape.max_tokens > Some(LONGEST_UNSTREAMED);
    let system = instructions.system().map(|text| match &instructions.prompt_cache {
        Some(cache) if cache.marks_system => System::Blocks([Block::cached(text, cache)]),
        _ => System::Text(text),
    });
    let body = Body {
        model: &target.model,
        max_tokens: shape.max_tokens,
        system,
        messages,
        tools: (instructions.tools.iter())
            .map(|tool| Tool { name: &tool.name, description: &tool.description, input_schema: &tool.parameters })
            .collect(),
        tool_choice: tool_choice(instructions),
        output_config: format.map(|format| OutputConfig { format }),
        stream: is_streamed.then_some(true),
    };
    Rendered::new(json::to_vec(&body, capacity(instructions, history)), ProviderApi::Messages, prefix)
}

fn tool_choice(instructions: &Instructions) -> Option<Value> {
    let alone = instructions.one_call_at_a_time;
    match &instructions.tool_choice {
        _ if instructions.tools.is_empty() => None,
        None => alone.then(|| json!({"type": "auto", "disable_parallel_tool_use": true})),
        Some(ToolChoice::None) => Some(json!({"type": "none"})),
        Some(ToolChoice::Any) => Some(json!({"type": "any", "disable_parallel_tool_use": alone})),
        Some(ToolChoice::Named(name)) => {
            Some(json!({"type": "tool", "name": name, "disable_parallel_tool_use": alone}))
        }
    }
}

/// The messages, and a hash of them with the system prompt and the tools. A thinking block is only
/// valid after exactly what it first followed, so it is sent only where that hash is unchanged.
pub(crate) fn messages<'a>(
    target: &Target,
    instructions: &Instructions,
    history: &[&'a Message],
) -> (Vec<Entry<'a>>, u64) {
    let mut prefix = DefaultHasher::new();
    instructions.system.hash(&mut prefix);
    for tool in &instructions.tools {
        (&tool.name, &tool.description, tool.parameters.get()).hash(&mut prefix);
    }

    let mut writer = Writer { ids: Ids::new(false), entries: Vec::with_capacity(history.len() * 2) };
    // Anthropic takes four marks in all, so each text is marked only once.
    let cache = instructions.prompt_cache.as_ref();
    let mut unmarked = Vec::from_iter(cache.iter().flat_map(|cache| &cache.marked_texts));
    let mut block_of = |part: &'a Part| {
        let marked = unmarked.iter().position(|text| part.text() == Some(text)).map(|at| unmarked.swap_remove(at));
        marked.and(part.text()).zip(cache).map_or_else(|| Block::of(part), |(text, cache)| Block::cached(text, cache))
    };
    let mut is_paused = false;
    for message in history {
        is_paused = false;
        match message {
            Message::User { content } if content.is_empty() => writer.push("user", Block::text("")),
            Message::User { content } => content.iter().for_each(|part| writer.push("user", block_of(part))),
            Message::Assistant(turn) => {
                let own = turn
                    .native
                    .as_deref()
                    .filter(|native| is_same_model(&native.origin, &target.name) && native.prefix == prefix.finish());
                is_paused = own.is_some();
                own.is_some().hash(&mut prefix);
                writer.assistant(turn, own.map_or(&[], |native| &native.blocks));
            }
            Message::Returned { draft, feedback } => {
                writer.push("assistant", Block::text(draft));
                writer.push("user", Block::text(feedback));
            }
        }
        message.hash(&mut prefix);
    }
    // Newer models go on from their own paused turn, and from no other assistant text.
    if ends_in_silence(history) || (!is_paused && writer.entries.last().is_none_or(|entry| entry.role == "assistant")) {
        writer.push("user", Block::text(GO_ON));
        "continue".hash(&mut prefix);
    }
    (writer.entries, prefix.finish())
}

struct Writer<'a> {
    ids: Ids<'a>,
    entries: Vec<Entry<'a>>,
}

impl<'a> Writer<'a> {
    fn push(&mut self, role: &'static str, block: Block<'a>) {
        match self.entries.last_mut() {
            Some(entry) if entry.role == role => entry.content.push(block),
            None if role == "assistant" => {
                self.push("user", Block::text(GO_ON));
                self.push(role, block);
            }
            _ => self.entries.push(Entry { role, content: vec![block] }),
        }
    }

    fn assistant(&mut self, turn: &'a Turn, native: &'a [Value]) {
        let ids: Vec<_> = turn.calls.iter().map(|call| self.ids.take(&call.id)).collect();
        let keeps_ids = turn.calls.iter().zip(&ids).all(|(call, id)| call.id == *id);
        if !native.is_empty() && keeps_ids {
            native.iter().for_each(|block| self.push("assistant", Block::Native(block)));
        } else {
            if !turn.text.trim().is_empty() {
                self.push("assistant", Block::text(&turn.text));
            }
            for (call, id) in turn.calls.iter().zip(&ids) {
                let input = arguments_object(call).map_or(Input::Empty {}, Input::Given);
                self.push("assistant", Block::ToolUse { id: id.clone(), name: &call.name, input });
            }
        }
        for (call, tool_use_id) in turn.calls.iter().zip(ids) {
            let content =
                [Block::text(call.result_text())].into_iter().chain(call.images().iter().map(Block::image)).collect();
            self.push("user", Block::ToolResult { tool_use_id, content, is_error: call.outcome() != ToolOutcome::Ran });
        }
    }
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<System<'a>>,
    messages: Vec<Entry<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<bool>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum System<'a> {
    Text(&'a str),
    Blocks([Block<'a>; 1]),
}

#[derive(Serialize)]
pub(crate) struct Entry<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Box<Value>>,
    },
    Document {
        source: Source<'a>,
        title: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: Input<'a>,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Native(&'a Value),
}

impl<'a> Block<'a> {
    fn of(part: &'a Part) -> Self {
        match part {
            Part::Text(text) => Self::text(text),
            Part::Image(image) => Self::image(image),
            Part::Document(pdf) => {
                let inline = pdf.inline().map(|data| Source::Base64 { media_type: "application/pdf", data });
                Self::Document { source: inline.unwrap_or(Source::Url { url: pdf.as_url() }), title: pdf.name() }
            }
        }
    }

    fn text(text: &'a str) -> Self {
        Self::Text { text: not_blank(text), cache_control: None }
    }

    fn cached(text: &'a str, cache: &PromptCache) -> Self {
        Self::Text { text: not_blank(text), cache_control: Some(cache.control().into()) }
    }

    fn image(image: &'a Image) -> Self {
        let inline = image.inline().map(|(media_type, data)| Source::Base64 { media_type, data });
        Self::Image { source: inline.unwrap_or(Source::Url { url: image.as_url() }) }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Input<'a> {
    Given(&'a RawValue),
    Empty {},
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
    Url { url: &'a str },
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    description: &'a str,
    input_schema: &'a RawValue,
}

#[derive(Serialize)]
struct OutputConfig<'a> {
    format: Format<'a>,
}

#[derive(Serialize)]
struct Format<'a> {
    r#type: &'static str,
    schema: &'a RawValue,
}
