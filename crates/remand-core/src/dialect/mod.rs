//! The wire formats: [`render`] writes a request, and a [`Reader`] makes sense of the reply.

mod assembly;
mod chat;
mod ids;
mod messages;
mod reader;
mod request;
mod responses;
mod schema;
mod sse;
mod wire;

pub use assembly::{Beat, Finish, Reply};
pub use reader::{Head, MAX_REPLY_BYTES, Piece, Reader};
pub use request::{Instructions, Rendered, Shape, Target, ToolChoice, ToolSpec, render};
pub(crate) use request::{not_blank, render_messages, to_json};
pub use schema::OutputSchema;
pub use wire::Wire;

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// OpenAI's Chat Completions, which most providers copy.
    Chat,
    /// Anthropic's Messages.
    Messages,
    /// OpenAI's Responses.
    Responses,
    /// OpenAI's embeddings.
    Embeddings,
}

impl Dialect {
    /// Every dialect, in the order of its discriminant.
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
