//! A request in a provider-neutral form. Each provider's is built afresh from it, so nothing that one
//! provider needs can leak into another's.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{OutputSchema, Protocol, WireFormat, chat, messages};
use crate::provider::{Profile, Structured};
use crate::{Message, ToolCall, estimate_tokens};

/// Everything in a request but its messages.
#[derive(Clone, Debug, Default)]
pub struct Instructions {
    /// The system prompt.
    pub system: Option<String>,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// Whether a tool must be called.
    pub tool_choice: Option<ToolChoice>,
    /// Whether at most one tool may be called in a turn.
    pub one_call_at_a_time: bool,
    /// The shape of the answer, for providers that can enforce it.
    pub schema: Option<OutputSchema>,
    /// Sent only when set.
    pub temperature: Option<f64>,
    /// Sent only when set.
    pub top_p: Option<f64>,
    /// Whether the model should think little, where it can be told so.
    pub is_low_effort: bool,
    /// Text that ends the answer.
    pub stop: Vec<String>,
}

impl Instructions {
    /// An estimate of the tokens that these add to every request.
    pub fn tokens(&self) -> u64 {
        let tool = |tool: &ToolSpec| {
            [&tool.name, &tool.description, tool.parameters.get()].map(estimate_tokens).iter().sum::<u64>()
        };
        self.system.as_deref().map_or(0, estimate_tokens) + self.tools.iter().map(tool).sum::<u64>()
    }

    pub(super) fn system(&self) -> Option<&str> {
        self.system.as_deref().filter(|system| !system.trim().is_empty())
    }

    pub(super) fn schema_for(&self, profile: &Profile) -> Option<&OutputSchema> {
        self.schema.as_ref().filter(|_| match profile.structured {
            Structured::Never => false,
            Structured::WithoutTools => self.tools.is_empty(),
            Structured::Always => true,
        })
    }
}

/// A tool, as a model sees it.
#[derive(Clone, Debug, Serialize)]
pub struct ToolSpec {
    /// Up to 64 letters, digits, `_` and `-`.
    pub name: String,
    /// What it does and when to use it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The JSON Schema of its arguments, written out once.
    pub parameters: Box<RawValue>,
}

/// A demand on the model's use of tools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolChoice {
    /// Call none.
    None,
    /// Call at least one.
    Any,
    /// Call this one.
    Named(String),
}

/// The model that a request is written for.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its full name, `provider/model`.
    pub name: String,
    /// The provider's own name for it; empty where the server holds just one.
    pub model: String,
    /// The provider's profile.
    pub profile: &'static Profile,
    /// Fields that the user wants in every request to this provider, unless it has them already.
    pub extra_body: Map<String, Value>,
}

impl Target {
    /// Whether this model is known to take a low reasoning effort. Those that do not reason refuse any.
    pub(super) fn takes_low_effort(&self) -> bool {
        let families: &[&str] = match self.profile.name {
            "openai" | "azure" => &["gpt-5", "gpt-6"],
            "anthropic" | "bedrock" | "vertex" => {
                &["claude-haiku-5", "claude-sonnet-5", "claude-opus-5", "claude-fable-5"]
            }
            "groq" => &["openai/gpt-oss"],
            "deepseek" => &["deepseek-"],
            _ => &[],
        };
        let model = if self.profile.cloud.is_some() { crate::model_id::bare(&self.model) } else { &self.model };
        families.iter().any(|family| model.starts_with(family)) && !self.model.contains("-chat")
    }

    /// Whether this is one of OpenAI's models that reason by default, and that on Chat Completions take
    /// function tools, `temperature` and `top_p` only with `reasoning_effort: "none"`.
    pub(crate) fn needs_reasoning_off(&self) -> bool {
        const FAMILIES: [&str; 4] = ["gpt-5.6", "gpt-6-luna", "gpt-6-sol", "gpt-6.1-terra"];
        self.profile.says_completion_tokens && FAMILIES.iter().any(|family| self.model.starts_with(family))
    }
}

/// What may differ between two sends of the same request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// The output limit.
    pub max_tokens: Option<u32>,
    /// Whether to ask for a stream.
    pub stream: bool,
}

/// A request body, ready to send.
#[derive(Debug)]
pub struct Rendered {
    /// The JSON.
    pub body: Vec<u8>,
    /// The format that it is in, and that the reply will be in.
    pub format: WireFormat,
    /// Identifies the conversation that the reply's reasoning will be bound to.
    pub prefix: u64,
}

/// Writes the request that `target` accepts for this history.
pub fn render(target: &Target, instructions: &Instructions, history: &[&Message], shape: Shape) -> Rendered {
    let mut rendered = target.profile.api.render(target, instructions, history, shape);
    add_missing(&mut rendered.body, &target.extra_body);
    rendered
}

/// Adds to an object the fields that it lacks. Providers disagree on how to read a duplicate key, so none is written.
fn add_missing(object: &mut Vec<u8>, fields: &Map<String, Value>) {
    if fields.is_empty() {
        return;
    }
    let present: BTreeMap<String, IgnoredAny> = serde_json::from_slice(object).unwrap_or_default();
    for (name, value) in fields.iter().filter(|(name, _)| !present.contains_key(*name)) {
        object.pop();
        object.extend(format!(",{}:{value}}}", Value::from(&**name)).bytes());
    }
}

/// Writes only the `messages` of a request that the gateway passes on. `None` for a protocol that has no such field.
pub(crate) fn render_messages(
    protocol: Protocol,
    target: &Target,
    instructions: &Instructions,
    history: &[&Message],
) -> Option<Vec<u8>> {
    let capacity = capacity(instructions, history);
    match protocol {
        Protocol::Chat => Some(to_json(&chat::messages(target, instructions, history), capacity)),
        Protocol::Messages => Some(to_json(&messages::messages(target, instructions, history).0, capacity)),
        Protocol::Responses | Protocol::Embeddings => None,
    }
}

pub(crate) fn to_json(body: &impl Serialize, capacity: usize) -> Vec<u8> {
    let mut json = Vec::with_capacity(capacity);
    serde_json::to_writer(&mut json, body).expect("wire types have string keys, and a Vec takes any write");
    json
}

/// Room for a whole request, so that writing it seldom moves it.
pub(super) fn capacity(instructions: &Instructions, history: &[&Message]) -> usize {
    let tokens = instructions.tokens() + history.iter().map(|message| message.tokens()).sum::<u64>();
    256 + 5 * tokens as usize + 64 * history.len()
}

/// A call's arguments as a JSON object. Providers refuse a history that holds anything else, even
/// when their own model wrote it; the call's result says what was wrong.
pub(super) fn arguments_object(call: &ToolCall) -> Option<&RawValue> {
    serde_json::from_str::<&RawValue>(&call.arguments).ok().filter(|json| json.get().starts_with('{'))
}

/// Providers refuse blank text.
pub(crate) fn not_blank(text: &str) -> &str {
    if text.trim().is_empty() { "(empty)" } else { text }
}
