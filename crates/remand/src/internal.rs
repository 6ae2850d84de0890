//! What only Remand's own crates need. Any of it may change in any release.

use bytes::Bytes;
pub use remand_core::json;

use crate::Shared;
pub use crate::backend::remote_judge::REFERRAL_HEADER;
pub use crate::engine::feedback;
pub use crate::engine::framework::JudgedDraft;
pub use crate::support::env::home;
pub use crate::support::error::with_causes;
pub use crate::support::tenant::Tenant;
pub use crate::support::{fork, text};

/// The gateway, for `remand-server`.
#[cfg(feature = "sqlite")]
pub mod gateway {
    pub use crate::gateway::*;
}

/// Sends one request through the client that providers are asked with, so that proxies and certificates work alike.
///
/// # Errors
/// If there is no reply, or it is larger than `max_bytes`.
pub async fn fetch(
    shared: &Shared,
    request: http::Request<Bytes>,
    max_bytes: usize,
) -> Result<http::Response<Bytes>, String> {
    shared.client().fetch(request, max_bytes).await
}
