//! Reads a reply that is passed on unread: embeddings, or a compacted history.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::reply::{ParseError, ReplyBuilder};
use super::usage::WireUsage;

pub(super) fn whole(body: &[u8], builder: &mut ReplyBuilder) -> Result<(), ParseError> {
    let reply: Opaque = crate::json::from_slice(body)?;
    if reply.error.is_some() {
        return Err(ParseError::Error);
    }
    builder.count(reply.usage);
    builder.reply.has_other_output = reply.data.or(reply.output).is_some_and(|list| !list.is_empty());
    Ok(())
}

#[derive(Deserialize)]
struct Opaque {
    data: Option<Vec<IgnoredAny>>,
    output: Option<Vec<IgnoredAny>>,
    usage: Option<WireUsage>,
    error: Option<IgnoredAny>,
}
