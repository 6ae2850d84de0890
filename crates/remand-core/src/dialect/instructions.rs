//! Everything in a request but its messages, in no provider's format.

use serde::Serialize;
use serde_json::value::RawValue;

use super::OutputSchema;
use super::ids::flat_name;
use crate::provider::{Profile, Structured};
use crate::{Effort, ToolCall, estimate_tokens};

/// Everything in a request but its messages. What is not set is not sent.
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
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The share of probability that tokens are sampled from.
    pub top_p: Option<f64>,
    /// The seed of the sampling.
    pub seed: Option<i64>,
    /// How much the model reasons.
    pub effort: Option<Effort>,
    /// Whether a model that is known to reason should do so only a little.
    pub is_low_effort: bool,
    /// Text that ends the answer.
    pub stop: Vec<String>,
    /// Asks for prompt caching, where a provider must be asked.
    pub prompt_cache: Option<PromptCache>,
    /// The end user, for the provider's abuse checks.
    pub user: Option<String>,
}

impl Instructions {
    /// An estimate of the tokens that these add to every request.
    pub fn tokens(&self) -> u64 {
        let tool = |tool: &ToolSpec| {
            [&tool.name, &tool.description, tool.parameters.get()].map(estimate_tokens).iter().sum::<u64>()
        };
        self.system.as_deref().map_or(0, estimate_tokens) + self.tools.iter().map(tool).sum::<u64>()
    }

    /// What the model must be told, if `calls` are not what `tool_choice` and `one_call_at_a_time` demand.
    pub fn unmet_by(&self, calls: &[ToolCall]) -> Option<String> {
        if self.one_call_at_a_time && calls.len() > 1 {
            return Some("Call one tool at a time.".into());
        }
        let choice = self.tool_choice.as_ref()?;
        let is_met = match choice {
            ToolChoice::None => calls.is_empty(),
            ToolChoice::Any => !calls.is_empty(),
            ToolChoice::Named(name) => !calls.is_empty() && calls.iter().all(|call| call.name == *name),
        };
        (!is_met).then(|| choice.instruction())
    }

    pub(super) fn system(&self) -> Option<&str> {
        self.system.as_deref().filter(|system| !system.trim().is_empty())
    }

    /// Providers refuse a choice among no tools.
    pub(super) fn tool_choice(&self) -> Option<&ToolChoice> {
        self.tool_choice.as_ref().filter(|_| !self.tools.is_empty())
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

impl ToolChoice {
    /// Reads a `tool_choice` in any protocol. `None` leaves the choice to the model.
    pub fn read(choice: &serde_json::Value) -> Option<Self> {
        let name = choice["function"]["name"].as_str().or(choice["name"].as_str());
        let mode = choice.as_str().or(choice["mode"].as_str()).or(choice["allowed_tools"]["mode"].as_str());
        match (name, mode.or(choice["type"].as_str())) {
            (Some(name), _) => Some(Self::Named(flat_name(choice["namespace"].as_str(), name))),
            (_, Some("required" | "any")) => Some(Self::Any),
            (_, Some("none")) => Some(Self::None),
            _ => None,
        }
    }

    /// Whether a tool must be called.
    pub fn is_forced(&self) -> bool {
        *self != Self::None
    }

    /// The demand in words, for a model.
    pub(super) fn instruction(&self) -> String {
        match self {
            Self::None => "Answer without calling a tool.".into(),
            Self::Any => "Your next step must be to call one of the tools. Do not answer in text.".into(),
            Self::Named(name) => format!("Your next step must be to call the tool `{name}`. Do not answer in text."),
        }
    }
}

/// What a provider is asked to keep in its prompt cache, beside the request as a whole.
#[derive(Clone, Debug, Default)]
pub struct PromptCache {
    /// Whether the tools and the system prompt are kept by themselves, for other conversations. Without this,
    /// only a request that another will extend is worth keeping.
    pub marks_system: bool,
    /// The texts of user messages that end a part which other conversations share.
    pub marked_texts: Vec<String>,
    /// Whether to keep it for an hour, at a higher price, and not for five minutes.
    pub is_long: bool,
}

impl PromptCache {
    /// The value of `cache_control`.
    pub(super) fn control(&self) -> serde_json::Value {
        let mut control = serde_json::json!({"type": "ephemeral"});
        if self.is_long {
            control["ttl"] = "1h".into();
        }
        control
    }
}
