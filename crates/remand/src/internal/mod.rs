//! What only Remand's own crates need. Any of it may change in any release.

pub mod judge;

use bytes::Bytes;
pub use remand_core::{json, metadata};

pub use crate::backend::remote_judge::REFERRAL_HEADER;
#[cfg(feature = "batch")]
pub use crate::batch::terms::terms_of;
pub use crate::engine::framework::JudgedDraft;
pub use crate::engine::{dropped_observations, feedback, finish_observing};
pub use crate::support::env::home;
pub use crate::support::error::with_causes;
pub use crate::support::tenant::{KeyHash, Tenant};
pub use crate::support::{fork, text};
use crate::{AgentBuilder, Shared};

/// The gateway, for `remand-server`.
#[cfg(feature = "sqlite")]
pub mod gateway {
    pub use crate::gateway::*;
}

/// The ledger, for the command and the server.
#[cfg(feature = "sqlite")]
pub mod ledger {
    use super::Tenant;
    use crate::ledger::Ledger;

    /// Numbers, times and text, as reports show them.
    pub mod show {
        pub use crate::ledger::show::*;
    }

    /// Made-up runs, for tests and benchmarks.
    pub mod simulate {
        pub use crate::ledger::simulate::*;
    }

    /// The same ledger, showing only what came with one API key or, for `None`, with no key.
    pub fn of_tenant(ledger: &Ledger, tenant: Option<&Tenant>) -> Ledger {
        ledger.of(tenant)
    }
}

/// Lets an agent be built without its providers' keys, for a batch whose items run elsewhere.
pub fn keyless(mut builder: AgentBuilder, is_keyless: bool) -> AgentBuilder {
    builder.is_keyless = is_keyless;
    builder
}

/// Says whether the run's function drafts through a framework, which keeps the rejected drafts in its own history.
pub fn keeping_drafts(mut run: crate::Run<'_>, keeps_drafts: bool) -> crate::Run<'_> {
    run.options.keeps_drafts = keeps_drafts;
    run
}

/// The attributes that stand for the field `remand.metadata` of a span.
pub fn metadata_attributes(json: &str) -> impl Iterator<Item = (String, String)> + use<> {
    let labels: crate::Metadata = serde_json::from_str(json).unwrap_or_default();
    labels.into_iter().map(|(name, value)| (format!("remand.metadata.{name}"), metadata::text(&value)))
}

/// The same run, with its task read as the JSON of OpenAI-format messages.
pub fn of_messages(run: crate::Run<'_>) -> crate::Run<'_> {
    let messages = json::from_slice(run.task.as_bytes());
    run.after(messages)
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
