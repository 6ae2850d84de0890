//! Why a request was sent late, or not to the model whose turn it was.

use serde::{Deserialize, Serialize};

use crate::Stop;

/// A wait before a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wait {
    /// The model that was waited for.
    pub model: String,
    /// Why.
    pub cause: WaitCause,
    /// When it began, counted from the start of the run.
    pub start_ms: u64,
    /// How long it lasted.
    pub duration_ms: u64,
}

crate::named! {
    /// Why a run waited.
    #[non_exhaustive]
    pub enum WaitCause {
        /// Its last request failed.
        Backoff = "backoff",
        /// The provider asked this run to wait.
        RetryAfter = "retry_after",
        /// The provider asked another run to wait.
        SharedRetryAfter = "shared_retry_after",
        /// The provider's `rpm` or `tpm` had no room yet.
        RateLimit = "rate_limit",
        /// The model was resting, and there was no other.
        Resting = "resting",
        /// So much traffic was failing that resends were spaced out.
        RetryBudget = "retry_budget",
    }
}

impl WaitCause {
    /// The cause in a few words.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Backoff => "backing off after a failure",
            Self::RetryAfter => "the provider asked for this wait",
            Self::SharedRetryAfter => "the provider had asked another run to wait",
            Self::RateLimit => "queued for `rpm` or `tpm`",
            Self::Resting => "the model was resting after failures",
            Self::RetryBudget => "resends were being spaced out",
        }
    }
}

/// A model that was skipped when it was its turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PassedOver {
    /// Its name.
    pub model: String,
    /// What it was resting after or held by, or the limit that its turn would have passed.
    pub cause: Stop,
}
