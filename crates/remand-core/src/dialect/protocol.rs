//! The protocols that the gateway serves to its clients.

/// The protocol that a client of the gateway speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// OpenAI's Chat Completions.
    Chat,
    /// Anthropic's Messages.
    Messages,
    /// OpenAI's Responses.
    Responses,
    /// OpenAI's embeddings.
    Embeddings,
}

impl Protocol {
    /// Every protocol, in the order of its discriminant.
    #[doc(hidden)]
    pub const ALL: [Self; 4] = [Self::Chat, Self::Messages, Self::Responses, Self::Embeddings];

    /// The path of its endpoint, after `/v1`.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Messages => "/messages",
            Self::Responses => "/responses",
            Self::Embeddings => "/embeddings",
        }
    }
}
