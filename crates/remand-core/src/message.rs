//! One history for every provider.
//!
//! A tool call holds its own result, and a returned draft holds its own feedback. No trim can then
//! part the two, which is the commonest way for a history to become one that providers refuse.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Document;

/// Roles and separators cost about this many tokens for each message.
const MESSAGE_TOKENS: u64 = 4;
const IMAGE_TOKENS: u64 = 1000;
/// A page is about 1,500 tokens, and 150 KB in base64. Scans are far larger, and plain text smaller.
const PDF_BYTES_PER_TOKEN: usize = 100;

/// One entry of a conversation.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// What the user said.
    User {
        /// Text, images and documents, in order.
        content: Vec<Part>,
    },
    /// A model's turn, with the results of the tools that it called.
    Assistant(Turn),
    /// A draft that the judge sent back. It lives only as long as its run.
    #[doc(hidden)]
    Returned {
        /// What the model wrote.
        draft: String,
        /// The reasons, worded as the next prompt.
        feedback: String,
    },
}

impl Message {
    /// A user message of plain text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { content: vec![Part::Text(text.into())] }
    }

    /// An assistant message of plain text.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(Turn::new(text, Vec::new()))
    }

    /// The tools that this entry called.
    pub fn calls(&self) -> &[ToolCall] {
        match self {
            Self::Assistant(turn) => &turn.calls,
            Self::User { .. } | Self::Returned { .. } => &[],
        }
    }

    /// How many messages a provider sees for this entry.
    #[doc(hidden)]
    pub fn count(&self) -> usize {
        match self {
            Self::Returned { .. } => 2,
            Self::User { .. } | Self::Assistant(_) => 1 + self.calls().len(),
        }
    }

    /// An estimate of this entry's size in tokens.
    pub fn tokens(&self) -> u64 {
        let content = match self {
            Self::User { content } => content.iter().map(Part::tokens).sum(),
            Self::Assistant(turn) => turn.tokens(),
            Self::Returned { draft, feedback } => estimate_tokens(draft) + estimate_tokens(feedback),
        };
        content + MESSAGE_TOKENS * self.count() as u64
    }
}

/// A piece of a user message.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Plain text.
    Text(String),
    /// A picture.
    Image(Image),
    /// A PDF.
    Document(Document),
}

impl Part {
    /// The text, if this part is text.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Image(_) | Self::Document(_) => None,
        }
    }

    fn tokens(&self) -> u64 {
        match self {
            Self::Text(text) => estimate_tokens(text),
            Self::Image(_) => IMAGE_TOKENS,
            Self::Document(document) => IMAGE_TOKENS.max((document.as_url().len() / PDF_BYTES_PER_TOKEN) as u64),
        }
    }
}

/// A picture, as an `https:` or a base64 `data:` URL. Remand never fetches it.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Image(String);

impl Image {
    /// A picture that the provider fetches, or a `data:` URL.
    pub fn url(url: impl Into<String>) -> Self {
        Self(url.into())
    }

    /// A picture from base64 text and a media type such as `image/png`.
    pub fn base64(media_type: &str, data: &str) -> Self {
        Self(format!("data:{media_type};base64,{data}"))
    }

    /// The URL.
    pub fn as_url(&self) -> &str {
        &self.0
    }

    /// The media type and the base64 text, if the picture is inline.
    pub fn inline(&self) -> Option<(&str, &str)> {
        self.0.strip_prefix("data:")?.split_once(";base64,")
    }
}

/// What a model said in one reply.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// The visible text.
    #[serde(default)]
    pub text: String,
    /// The tools that it called.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// What only its author may be shown again.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Box<Native>>,
}

impl Turn {
    /// A turn that says `text` and makes `calls`.
    pub fn new(text: impl Into<String>, calls: Vec<ToolCall>) -> Self {
        Self { text: text.into(), calls, native: None }
    }

    /// Whether the model neither said anything nor called a tool.
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.text.trim().is_empty()
    }

    pub(crate) fn tokens(&self) -> u64 {
        let result = |result: &ToolResult| estimate_tokens(&result.text) + IMAGE_TOKENS * result.images.len() as u64;
        let call = |call: &ToolCall| {
            estimate_tokens(&call.name) + estimate_tokens(&call.arguments) + call.result.as_ref().map_or(0, result)
        };
        estimate_tokens(&self.text) + self.calls.iter().map(call).sum::<u64>()
    }
}

/// Reasoning and signatures. The model that made them demands them back, and any other refuses them.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Native {
    /// The author, as `provider/model`.
    pub(crate) origin: String,
    /// What it is bound to. On Messages that is a hash of what came before, since Anthropic voids a thinking block
    /// if any of that changes. Each other API has one fixed value.
    pub(crate) prefix: u64,
    /// Anthropic's content blocks, the output items of Responses, or OpenRouter's `reasoning_details`.
    pub(crate) blocks: Vec<Value>,
    /// DeepSeek's `reasoning_content`.
    pub(crate) reasoning: String,
    /// Gemini's `extra_content`, for each call.
    pub(crate) signatures: Vec<Value>,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The provider's id, which may be empty or repeat an earlier one.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
    /// `None` until the tool ends, and for good if the run was cancelled first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<ToolResult>,
}

impl ToolCall {
    /// A call that has no result yet.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), result: None }
    }

    /// What the model is told, so that no call is ever sent without a result.
    pub fn result_text(&self) -> &str {
        match &self.result {
            Some(result) if result.text.trim().is_empty() => "(no output)",
            Some(result) => &result.text,
            None => "The call was interrupted. Its outcome is unknown: it may have taken effect.",
        }
    }

    /// How the call ended.
    pub fn outcome(&self) -> ToolOutcome {
        self.result.as_ref().map_or(ToolOutcome::Unknown, |result| result.outcome)
    }

    /// The pictures that the tool returned.
    pub fn images(&self) -> &[Image] {
        self.result.as_ref().map_or(&[], |result| &result.images)
    }

    /// The arguments as a value with sorted keys, so that equal calls compare and print alike.
    pub fn parsed_arguments(&self) -> serde_json::Result<Value> {
        let text = if self.arguments.trim().is_empty() { "{}" } else { &self.arguments };
        let mut arguments: Value = crate::json::from_slice(text.as_bytes())?;
        arguments.sort_all_objects();
        Ok(arguments)
    }
}

/// What came of a tool call.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// How it ended.
    pub outcome: ToolOutcome,
    /// Its output, or what went wrong.
    pub text: String,
    /// Pictures that it returned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl ToolResult {
    /// A result of text alone.
    pub fn new(outcome: ToolOutcome, text: impl Into<String>) -> Self {
        Self { outcome, text: text.into(), images: Vec::new() }
    }
}

crate::named! {
    /// How a tool call ended.
    #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
    pub enum ToolOutcome {
        /// It ran and returned.
        Ran = "ran",
        /// It returned an error, or was refused before it started.
        Failed = "failed",
        /// It timed out or was interrupted, and may have taken effect.
        Unknown = "unknown",
    }
}

/// Estimates tokens at four bytes each. No tokenizer fits every provider, and a wrong guess costs
/// only one overflow, from which the run recovers.
pub fn estimate_tokens(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}
