//! The wire formats: [`render`] writes a request, and a [`Reader`] parses the reply.
//!
//! A [`ProviderApi`] is what a provider speaks, and has a folder here. A [`Protocol`] is what a client of the gateway
//! speaks. A client's request is passed on if the provider serves its protocol, and is translated otherwise.

mod api;
mod chat;
mod ids;
mod messages;
mod protocol;
mod reader;
mod reply;
mod request;
mod responses;
mod schema;
mod sse;
mod wire;

pub use crate::failure::Head;
pub use crate::provider::ProviderApi;
pub use api::WireFormat;
pub use protocol::Protocol;
pub use reader::{MAX_REPLY_BYTES, Piece, Reader};
pub use reply::{EventKind, Finish, Reply};
pub use request::{Instructions, Rendered, Shape, Target, ToolChoice, ToolSpec, render};
pub(crate) use request::{not_blank, render_messages, to_json};
pub use schema::OutputSchema;
pub use wire::Wire;
