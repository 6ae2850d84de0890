//! The providers that the mock can imitate.

use std::str::FromStr;

use serde::Deserialize;

/// A provider whose rules the mock enforces. It parses from its name in any letter case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum Strict {
    /// OpenAI, in Chat Completions and Responses.
    OpenAI,
    /// Anthropic, as its newest models behave.
    Anthropic,
    /// Mistral.
    Mistral,
    /// Groq.
    Groq,
    /// Gemini 3, through its OpenAI-compatible endpoint.
    Gemini,
    /// DeepSeek, in thinking mode unless the request turns that off.
    DeepSeek,
}

impl Strict {
    /// Every provider. The length is part of its type, so it is no stable API.
    #[doc(hidden)]
    pub const ALL: [Self; 6] = [Self::OpenAI, Self::Anthropic, Self::Mistral, Self::Groq, Self::Gemini, Self::DeepSeek];

    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAI => "openai",
            Self::Anthropic => "anthropic",
            Self::Mistral => "mistral",
            Self::Groq => "groq",
            Self::Gemini => "gemini",
            Self::DeepSeek => "deepseek",
        }
    }
}

impl FromStr for Strict {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|provider| provider.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| format!("unknown provider `{name}`; use one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl TryFrom<String> for Strict {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}
