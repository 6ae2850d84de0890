//! The wire formats: [`render`] writes a request, and a [`Reader`] parses the reply.
//!
//! A [`ProviderApi`] is what a provider speaks, and has a folder here. A [`Protocol`] is what a client of the gateway
//! speaks. A client's request is passed on if the provider serves its protocol, and is translated otherwise.

mod adjust;
mod api;
mod chat;
mod diagnose;
mod ids;
mod instructions;
mod messages;
mod opaque;
mod options;
mod protocol;
mod reader;
mod reply;
mod request;
mod responses;
mod schema;
mod sse;
mod target;
mod usage;
mod wire;

pub use crate::failure::Head;
pub use crate::provider::ProviderApi;
pub(crate) use adjust::{Adjuster, LIMIT_FIELDS, effort_of, without_reasoning};
pub use api::WireFormat;
pub(crate) use chat::add_stand_ins;
pub use diagnose::diagnose;
pub(crate) use ids::{Ids, flat_name};
pub use instructions::{Instructions, PromptCache, ToolChoice, ToolSpec};
pub(crate) use options::options;
pub use protocol::Protocol;
pub use reader::{MAX_REPLY_BYTES, Piece, Reader};
pub(crate) use reply::MAX_CALLS;
pub use reply::{EventKind, Finish, Reply};
pub use request::{Rendered, Shape, render};
pub(crate) use request::{not_blank, render_messages};
pub use schema::{Format, OutputSchema};
pub(crate) use target::Needs;
pub use target::Target;
pub use wire::Wire;
