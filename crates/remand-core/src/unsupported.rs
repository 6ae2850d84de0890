//! What a model has refused in a request that it would take in another form.
//!
//! Parameters are refused by model, and tables of models go stale, so this is learned from errors. The dialects read
//! it from an error and adjust a request for it. `Recovery` decides whether to resend, and what to remember.

use crate::Efforts;

/// One thing that a model does not take. A request is adjusted for these in the order in which they are declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unsupported {
    /// Chat Completions.
    Chat,
    /// Responses.
    Responses,
    /// Tools on Chat Completions, unless reasoning is off.
    ToolsOnChat,
    /// The output limit under this name.
    LimitName(&'static str),
    /// An output limit above this.
    LimitAbove(u32),
    /// An output limit above this, beside this request's prompt.
    NoRoomAbove(u32),
    /// Anthropic's `thinking`, of this type.
    ThinkingType(&'static str),
    /// Anthropic's `thinking`, in a tool loop that another model began.
    ThinkingMidTurn,
    /// These levels of reasoning effort.
    Efforts(Efforts),
    /// A field, in a request that reasons so.
    Field(&'static str, Reasoning),
    /// `top_p` beside `temperature`.
    TopPWithTemperature,
    /// Being made to call a tool, in a request that reasons so.
    ForcedTool(Reasoning),
    /// The answer's format with this hash.
    Format(u64),
    /// `anyOf` and its kin at the root of a tool's schema.
    RootCombinators,
    /// The reasoning in this request's history.
    ReplayedReasoning,
    /// Another provider's web search.
    WebSearch,
}

/// Whether a request asks for reasoning. Models that refuse sampling while they reason take it while they do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reasoning {
    /// It leaves that to the model.
    Default,
    /// It asks for some.
    On,
    /// It asks for none.
    Off,
}

impl Unsupported {
    /// Whether it holds for other requests to the model too.
    pub(crate) fn is_lasting(self) -> bool {
        !matches!(self, Self::NoRoomAbove(_) | Self::ThinkingMidTurn | Self::ReplayedReasoning)
    }

    /// Whether the provider is not told where to stop, so that its own bytes may run past that.
    pub fn is_stop(self) -> bool {
        matches!(self, Self::Field("stop" | "stop_sequences", _))
    }

    /// Whether the provider is not told which tools to call, so that Remand must hold the reply to that.
    pub fn is_tool_choice(self) -> bool {
        matches!(self, Self::ForcedTool(_) | Self::Field("parallel_tool_calls", _))
    }

    /// A note for the outcome, on what was done about it in a request to `model`.
    pub fn note(self, model: &str) -> String {
        let (what, remedy) = match self {
            Self::Chat => ("Chat Completions".into(), "it was asked through Responses"),
            Self::Responses => ("Responses".into(), "it was asked through Chat Completions"),
            Self::ToolsOnChat => ("tools on Chat Completions while it reasons".into(), "reasoning was turned off"),
            Self::LimitName(name) => (format!("`{name}`"), "the output limit went under its other name"),
            Self::LimitAbove(limit) | Self::NoRoomAbove(limit) => {
                (format!("an output limit above {limit} here"), "the limit was lowered")
            }
            Self::ThinkingType(kind) => (format!("thinking of the type `{kind}`"), "its nearest type was used"),
            Self::ThinkingMidTurn => ("thinking in a turn that began without it".into(), "it did not think"),
            Self::Efforts(Efforts::ALL) => ("a reasoning effort".into(), "none was sent"),
            Self::Efforts(_) => ("this reasoning effort".into(), "its nearest level was used"),
            Self::Field(name, _) if self.is_stop() => (format!("`{name}`"), "Remand ended the text there itself"),
            Self::Field("cache_control", _) => ("a top-level `cache_control`".into(), "the last block was marked"),
            Self::Field(name, _) => (format!("`{name}`"), "that was left out"),
            Self::TopPWithTemperature => ("`top_p` beside `temperature`".into(), "`top_p` was left out"),
            Self::ForcedTool(_) => ("a forced tool".into(), "it was told to call one, and the reply was held to that"),
            Self::Format(_) => ("this format".into(), "it was told the format, and the reply was held to that"),
            Self::RootCombinators => {
                ("`anyOf`, `oneOf` or `allOf` at the root of a tool's schema".into(), "the choices were merged")
            }
            Self::ReplayedReasoning => ("the reasoning in the history".into(), "that was left out"),
            Self::WebSearch => ("OpenAI's web search".into(), "it had only the other tools"),
        };
        format!("{model} does not take {what}, so {remedy}.")
    }
}
