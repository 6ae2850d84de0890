//! Carries a model's reasoning through a Responses client.
//!
//! The client keeps the history, and the model that reasoned wants its reasoning back. So it travels as the
//! `encrypted_content` of a reasoning item, which clients return unread. It is tagged, and not encrypted.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::Native;

pub(super) const TAG: &str = "remand:";

pub(super) fn wrap(native: &Native) -> String {
    TAG.to_owned() + &BASE64_STANDARD.encode(crate::json::to_vec(native, 256))
}

/// What `item` carries, if Remand wrote it.
pub(super) fn unwrap(item: &Value) -> Option<Native> {
    let encoded = item["encrypted_content"].as_str()?.strip_prefix(TAG)?;
    serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?).ok()
}
