//! Writes a Chat Completions request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::dialect::ids::Ids;
use crate::dialect::request::{GO_ON, arguments_object, capacity, ends_in_silence, not_blank};
use crate::dialect::{Instructions, ProviderApi, Rendered, Shape, Target, ToolChoice, ToolSpec};
use crate::provider::{Profile, Reasoning};
use crate::{Image, Message, Part, ToolCall, Turn, json};

/// The `prefix` of reasoning that came through this API.
const PREFIX: u64 = 0;

/// DeepSeek refuses a missing or empty `reasoning_content`, even on turns that another model took.
const STAND_IN_REASONING: &str = " ";

/// Gemini's documented stand-in for the signature of a call that another model made.
fn stand_in_signature() -> Value {
    json!({"google": {"thought_signature": "skip_thought_signature_validator"}})
}

/// Gives a client's messages the stand-ins that the provider demands, where they lack the real thing. Clients
/// drop fields that they do not know, and a fallback may have taken a turn. Returns whether any was added.
pub(crate) fn add_stand_ins(profile: &Profile, messages: &mut Value) -> bool {
    let mut is_changed = false;
    for turn in messages.as_array_mut().into_iter().flatten().filter(|message| message["role"] == "assistant") {
        match profile.reasoning {
            Reasoning::Content if turn["reasoning_content"].as_str().is_none_or(str::is_empty) => {
                turn["reasoning_content"] = STAND_IN_REASONING.into();
            }
            Reasoning::Signature
                if turn["tool_calls"][0].is_object() && turn["tool_calls"][0]["extra_content"].is_null() =>
            {
                turn["tool_calls"][0]["extra_content"] = stand_in_signature();
            }
            Reasoning::None | Reasoning::Content | Reasoning::Details | Reasoning::Signature => continue,
        }
        is_changed = true;
    }
    is_changed
}

pub(crate) fn render(target: &Target, instructions: &Instructions, history: &[&Message], shape: Shape) -> Rendered {
    let profile = target.profile;
    let has_tools = !instructions.tools.is_empty();
    let body = Body {
        model: &target.model,
        messages: messages(target, instructions, history),
        tools: instructions.tools.iter().map(|function| Tool { r#type: "function", function }).collect(),
        tool_choice: instructions.tool_choice().map(|choice| match choice {
            ToolChoice::None => json!("none"),
            ToolChoice::Any => json!("required"),
            ToolChoice::Named(name) => json!({"type": "function", "function": {"name": name}}),
        }),
        parallel_tool_calls: (has_tools && instructions.one_call_at_a_time).then_some(false),
        response_format: instructions.schema_for(profile).map(|schema| ResponseFormat {
            r#type: "json_schema",
            json_schema: JsonSchema { name: "answer", schema: &schema.json, strict: schema.is_strict },
        }),
        max_tokens: shape.max_tokens.filter(|_| !profile.says_completion_tokens),
        max_completion_tokens: shape.max_tokens.filter(|_| profile.says_completion_tokens),
        stream: shape.stream.then_some(true),
        stream_options: (shape.stream && profile.asks_stream_usage).then(|| json!({"include_usage": true})),
    };
    Rendered::new(json::to_vec(&body, capacity(instructions, history)), ProviderApi::Chat, PREFIX)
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
    // OpenRouter passes a mark on to Claude, which caches nothing without one.
    let takes_marks = target.profile.reasoning == Reasoning::Details && target.model.contains("claude");
    let system = instructions.system().map(|text| match &instructions.prompt_cache {
        Some(cache) if cache.marks_system && takes_marks => {
            Content::Pieces(vec![Piece::CachedText { text, cache_control: cache.control() }])
        }
        _ => Content::Text(text),
    });
    writer.entries.extend(system.map(|content| Entry::new("system", content)));
    for message in history {
        match message {
            Message::User { content } => writer.user(content_of(target.profile, content)),
            Message::Assistant(turn) if turn.is_empty() => {}
            Message::Assistant(turn) => writer.assistant(turn),
            Message::Returned { draft, feedback } => {
                writer.say(not_blank(draft));
                writer.user(Content::Text(feedback));
            }
        }
    }
    // Strict providers go on neither from a paused turn nor from a system prompt alone.
    if matches!(writer.last_role(), "system" | "assistant")
        || (ends_in_silence(history) && writer.last_role() == "tool")
    {
        writer.user(Content::Text(GO_ON));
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
            self.entries.push(Entry::new("user", Content::Text(GO_ON)));
        }
        if self.target.profile.reasoning == Reasoning::Content && (self.offers_tools || !entry.tool_calls.is_empty()) {
            entry.reasoning_content.get_or_insert(STAND_IN_REASONING);
        }
        self.entries.push(entry);
    }

    fn assistant(&mut self, turn: &'a Turn) {
        let wants = self.target.profile.reasoning;
        let own = turn.native.as_deref().filter(|native| native.origin == self.target.name && native.prefix == PREFIX);
        let ids: Vec<_> = turn.calls.iter().map(|call| self.ids.take(&call.id)).collect();
        let signature = |at: usize| match own.and_then(|native| native.signatures.get(at)) {
            _ if wants != Reasoning::Signature => None,
            Some(signature) if !signature.is_null() => Some(Cow::Borrowed(signature)),
            _ => (at == 0).then(|| Cow::Owned(stand_in_signature())),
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

fn content_of<'a>(profile: &Profile, parts: &'a [Part]) -> Content<'a> {
    match parts {
        [] => Content::Text(not_blank("")),
        [Part::Text(text)] => Content::Text(not_blank(text)),
        _ => Content::Pieces(parts.iter().map(|part| Piece::of(profile, part)).collect()),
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
    response_format: Option<ResponseFormat<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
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
    Text {
        text: &'a str,
    },
    #[serde(rename = "text")]
    CachedText {
        text: &'a str,
        cache_control: Value,
    },
    ImageUrl {
        image_url: Url<'a>,
    },
    File {
        file: File<'a>,
    },
    DocumentUrl {
        document_url: &'a str,
        document_name: &'a str,
    },
}

impl<'a> Piece<'a> {
    fn of(profile: &Profile, part: &'a Part) -> Self {
        match part {
            Part::Text(text) => Self::Text { text: not_blank(text) },
            Part::Image(image) => Self::image(image),
            Part::Document(pdf) if profile.reasoning == Reasoning::Signature => {
                Self::ImageUrl { image_url: Url { url: pdf.as_url() } }
            }
            Part::Document(pdf) if profile.name == "mistral" => {
                Self::DocumentUrl { document_url: pdf.as_url(), document_name: pdf.name() }
            }
            Part::Document(pdf) => Self::File { file: File { filename: pdf.name(), file_data: pdf.as_url() } },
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
struct File<'a> {
    filename: &'a str,
    file_data: &'a str,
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
