//! Reads an embeddings reply. Only the gateway asks for one, and it sends the request on as it came.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::reply::{ParseError, ReplyBuilder};
use super::usage::WireUsage;

pub(super) fn whole(body: &[u8], builder: &mut ReplyBuilder) -> Result<(), ParseError> {
    let embeddings: Embeddings = crate::json::from_slice(body)?;
    if embeddings.error.is_some() {
        return Err(ParseError::Error);
    }
    builder.count(embeddings.usage);
    builder.reply.has_other_output = embeddings.data.is_some_and(|data| !data.is_empty());
    Ok(())
}

#[derive(Deserialize)]
struct Embeddings {
    data: Option<Vec<IgnoredAny>>,
    usage: Option<WireUsage>,
    error: Option<IgnoredAny>,
}
