//! A request as the rules and the reply writers see it.

use serde_json::Value;

use crate::{Script, Strict, cloud};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Chat,
    Messages,
    Responses,
    Embeddings,
}

impl Dialect {
    pub(crate) fn at(path: &str) -> Option<Self> {
        let endings = [
            ("/chat/completions", Self::Chat),
            ("/v1/messages", Self::Messages),
            ("/responses", Self::Responses),
            ("/embeddings", Self::Embeddings),
        ];
        let usual = endings.into_iter().find_map(|(ending, dialect)| path.ends_with(ending).then_some(dialect));
        usual.or(cloud::vertex_claude(path).map(|_| Self::Messages))
    }

    fn is_spoken_by(self, provider: Strict) -> bool {
        match self {
            Self::Messages => provider == Strict::Anthropic,
            Self::Responses => provider == Strict::OpenAI,
            Self::Chat | Self::Embeddings => provider != Strict::Anthropic,
        }
    }

    fn owner(self) -> Strict {
        if self == Self::Messages { Strict::Anthropic } else { Strict::OpenAI }
    }
}

/// A request, and the provider that the mock imitates when it answers.
pub(crate) struct ParsedRequest<'a> {
    pub(crate) dialect: Dialect,
    pub(crate) provider: Strict,
    /// Whether all the provider's rules apply, or only the pairing of calls and results.
    pub(crate) strict: bool,
    pub(crate) body: &'a Value,
    pub(crate) context_limit: Option<u64>,
}

impl<'a> ParsedRequest<'a> {
    pub(crate) fn new(dialect: Dialect, script: &Script, body: &'a Value) -> Self {
        let strict = script.strict.filter(|&provider| dialect.is_spoken_by(provider));
        let provider = strict.unwrap_or(dialect.owner());
        Self { dialect, provider, strict: strict.is_some(), body, context_limit: script.context_limit }
    }

    pub(crate) fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or("mock")
    }
}
