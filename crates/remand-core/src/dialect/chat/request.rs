//! Writes a Chat Completions request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::dialect::ids::Ids;
use crate::dialect::request::{arguments_object, capacity, not_blank, to_json};
use crate::dialect::{Instructions, ProviderApi, Rendered, Shape, Target, ToolChoice, ToolSpec};
use crate::provider::Reasoning;
use crate::{Image, Message, Part, ToolCall, Turn};

pub(crate) fn render(target: &Target, instructions: &Instructions, history: &[&Message], shape: Shape) -> Rendered {
    let profile = target.profile;
    let has_tools = !instructions.tools.is_empty();
    let forces_call = has_tools && matches!(instructions.tool_choice, Some(ToolChoice::Any | ToolChoice::Named(_)));
    let is_sampled = instructions.temperature.or(instructions.top_p).is_some();
    let turns_reasoning_off = (has_tools || is_sampled)
        && target.needs_reasoning_off()
        && !target.extra_body.contains_key("reasoning_effort");
    let low_effort = (instructions.is_low_effort && target.takes_low_effort()).then_some("low");
    let body = Body {
        model: &target.model,
        messages: messages(target, instructions, history),
        tools: instructions.tools.iter().map(|function| Tool { r#type: "function", function }).collect(),
        tool_choice: instructions.tool_choice.as_ref().filter(|_| has_tools).map(|choice| match choice {
            ToolChoice::None => json!("none"),
            ToolChoice::Any => json!("required"),
            ToolChoice::Named(name) => json!({"type": "function", "function": {"name": name}}),
        }),
        parallel_tool_calls: (has_tools && instructions.one_call_at_a_time).then_some(false),
        // DeepSeek cannot be made to call a tool while it thinks.
        thinking: (forces_call && profile.reasoning == Reasoning::Content).then(|| json!({"type": "disabled"})),
        reasoning_effort: turns_reasoning_off.then_some("none").or(low_effort),
        response_format: instructions.schema_for(profile).map(|schema| ResponseFormat {
            r#type: "json_schema",
            json_schema: JsonSchema { name: "answer", schema: &schema.json, strict: schema.is_strict },
        }),
        max_tokens: shape.max_tokens.filter(|_| !profile.says_completion_tokens),
        max_completion_tokens: shape.max_tokens.filter(|_| profile.says_completion_tokens),
        temperature: instructions.temperature,
        top_p: instructions.top_p,
        stop: &instructions.stop,
        stream: shape.stream.then_some(true),
        stream_options: (shape.stream && profile.asks_stream_usage).then(|| json!({"include_usage": true})),
    };
    Rendered { body: to_json(&body, capacity(instructions, history)), format: ProviderApi::Chat.into(), prefix: 0 }
}

pub(crate) fn messages<'a>(
    target: &'a Target,
    instructions: &'a Instructions,
    history: &[&'a Message],
) -> Vec<Entry<'a>> {
    let mut writer = Writer {
        target,
        offers_tools: !instructions.tools.is_empty(),
        ids: Ids::new(target.profile.has_short_ids),
        entries: Vec::with_capacity(history.len() * 2 + 1),
    };
    writer.entries.extend(instructions.system().map(|system| Entry::new("system", Content::Text(system))));
    for message in history {
        match message {
            Message::User { content } => writer.user(content_of(content)),
            Message::Assistant(turn) if turn.is_empty() => {}
            Message::Assistant(turn) => writer.assistant(turn),
            Message::Returned { draft, feedback } => {
                writer.say(not_blank(draft));
                writer.user(Content::Text(feedback));
            }
        }
    }
    // Strict providers go on neither from a paused turn nor from a system prompt alone.
    if matches!(writer.last_role(), "system" | "assistant") {
        writer.user(Content::Text("Continue."));
    }
    writer.entries
}

struct Writer<'a> {
    target: &'a Target,
    offers_tools: bool,
    ids: Ids<'a>,
    entries: Vec<Entry<'a>>,
}

impl<'a> Writer<'a> {
    fn last_role(&self) -> &'static str {
        self.entries.last().map_or("system", |entry| entry.role)
    }

    fn user(&mut self, content: Content<'a>) {
        if self.target.profile.needs_turn_after_tools && self.last_role() == "tool" {
            self.say("I have the results.");
        }
        self.entries.push(Entry::new("user", content));
    }

    fn say(&mut self, text: &'a str) {
        self.push_assistant(Entry::new("assistant", Content::Text(text)));
    }

    fn push_assistant(&mut self, mut entry: Entry<'a>) {
        // Strict providers and chat templates want a user or a tool to have spoken last.
        if matches!(self.last_role(), "system" | "assistant") {
            self.entries.push(Entry::new("user", Content::Text("Continue.")));
        }
        if self.target.profile.reasoning == Reasoning::Content && (self.offers_tools || !entry.tool_calls.is_empty()) {
            // DeepSeek refuses a missing or empty one, even on turns that another model took.
            entry.reasoning_content.get_or_insert(" ");
        }
        self.entries.push(entry);
    }

    fn assistant(&mut self, turn: &'a Turn) {
        let wants = self.target.profile.reasoning;
        let own = turn.native.as_deref().filter(|native| native.origin == self.target.name);
        let ids: Vec<_> = turn.calls.iter().map(|call| self.ids.take(&call.id)).collect();
        let signature = |at: usize| match own.and_then(|native| native.signatures.get(at)) {
            _ if wants != Reasoning::Signature => None,
            Some(signature) if !signature.is_null() => Some(Cow::Borrowed(signature)),
            // Gemini's documented stand-in for calls that another model made.
            _ => (at == 0)
                .then(|| Cow::Owned(json!({"google": {"thought_signature": "skip_thought_signature_validator"}}))),
        };
        let call = |(at, (call, id)): (usize, (&'a ToolCall, &Cow<'a, str>))| Call {
            id: id.clone(),
            r#type: "function",
            function: Function { name: &call.name, arguments: arguments_object(call).map_or("{}", RawValue::get) },
            extra_content: signature(at),
        };
        self.push_assistant(Entry {
            role: "assistant",
            content: (!turn.text.trim().is_empty()).then_some(Content::Text(&turn.text)),
            tool_calls: turn.calls.iter().zip(&ids).enumerate().map(call).collect(),
            reasoning_content: own
                .map(|native| &*native.reasoning)
                .filter(|text| wants == Reasoning::Content && !text.is_empty()),
            reasoning_details: own
                .map(|native| &*native.blocks)
                .filter(|blocks| wants == Reasoning::Details && !blocks.is_empty()),
            tool_call_id: None,
        });

        for (call, id) in turn.calls.iter().zip(ids) {
            self.entries
                .push(Entry { tool_call_id: Some(id), ..Entry::new("tool", Content::Text(call.result_text())) });
        }
        // A tool message holds only text.
        let mut images = turn.calls.iter().flat_map(ToolCall::images).map(Piece::image).peekable();
        if images.peek().is_some() {
            let caption = Piece::Text { text: "The tools returned these images." };
            self.user(Content::Pieces([caption].into_iter().chain(images).collect()));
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
    messages: Vec<Entry<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parallel_tool_calls: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<ResponseFormat<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_p: Option<f64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    stop: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<Value>,
}

#[derive(Default, Serialize)]
pub(crate) struct Entry<'a> {
    role: &'static str,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a [Value]>,
}

impl<'a> Entry<'a> {
    fn new(role: &'static str, content: Content<'a>) -> Self {
        Self { role, content: Some(content), ..Self::default() }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Pieces(Vec<Piece<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Piece<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: Url<'a> },
}

impl<'a> Piece<'a> {
    fn of(part: &'a Part) -> Self {
        match part {
            Part::Text(text) => Self::Text { text: not_blank(text) },
            Part::Image(image) => Self::image(image),
        }
    }

    fn image(image: &'a Image) -> Self {
        Self::ImageUrl { image_url: Url { url: image.as_url() } }
    }
}

#[derive(Serialize)]
struct Url<'a> {
    url: &'a str,
}

#[derive(Serialize)]
struct Call<'a> {
    id: Cow<'a, str>,
    r#type: &'static str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
struct Tool<'a> {
    r#type: &'static str,
    function: &'a ToolSpec,
}

#[derive(Serialize)]
struct ResponseFormat<'a> {
    r#type: &'static str,
    json_schema: JsonSchema<'a>,
}

#[derive(Serialize)]
struct JsonSchema<'a> {
    name: &'static str,
    schema: &'a RawValue,
    strict: bool,
}
