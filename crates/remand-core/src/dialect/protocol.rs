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
    /// OpenAI's compaction of a Responses history.
    Compaction,
}

impl Protocol {
    /// Every protocol, in the order of its discriminant.
    #[doc(hidden)]
    pub const ALL: [Self; 5] = [Self::Chat, Self::Messages, Self::Responses, Self::Embeddings, Self::Compaction];

    /// Whether its reply is no answer, and means something only to the model that gave it. Such a request is sent on as it is.
    pub fn is_opaque(self) -> bool {
        matches!(self, Self::Embeddings | Self::Compaction)
    }

    /// The path of its endpoint, after `/v1`.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Messages => "/messages",
            Self::Responses => "/responses",
            Self::Embeddings => "/embeddings",
            Self::Compaction => "/responses/compact",
        }
    }
}
