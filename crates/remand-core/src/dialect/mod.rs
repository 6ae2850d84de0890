//! The wire formats: [`render`] writes a request, and a [`Reader`] makes sense of the reply.

mod chat;
mod ids;
mod messages;
mod reader;
mod reply;
mod request;
mod responses;
mod schema;
mod sse;
mod wire;

pub use crate::failure::Head;
pub use crate::provider::Dialect;
pub use reader::{MAX_REPLY_BYTES, Piece, Reader};
pub use reply::{EventKind, Finish, Reply};
pub use request::{Instructions, Rendered, Shape, Target, ToolChoice, ToolSpec, render};
pub(crate) use request::{not_blank, render_messages, to_json};
pub use schema::OutputSchema;
pub use wire::Wire;
