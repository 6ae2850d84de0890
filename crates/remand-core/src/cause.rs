//! Why a run waited, skipped a model or stopped.

use serde::{Deserialize, Serialize};

use crate::Class;

/// A wait before a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
    #[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(transform = allow_new_names))]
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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PassedOver {
    /// Its name.
    pub model: String,
    /// What it was resting after or held by, or the limit that its turn would have passed.
    pub cause: Stop,
}

crate::named! {
    /// What ended a run: a verdict, a limit, or the last fault once every model was tried.
    #[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(transform = allow_new_names))]
    #[non_exhaustive]
    pub enum Stop {
        /// A draft passed.
        Passed = "passed",
        /// The judge said `fail`.
        VerdictFail = "verdict_fail",
        /// Every allowed draft was sent back.
        MaxAttempts = "max_attempts",
        /// The same draft was sent back again and again for the same reasons, and a fresh start did not change it.
        Repeated = "repeated_draft",
        /// The judge could not decide.
        JudgeUnavailable = "judge_unavailable",
        /// The `deadline` passed, or would have before the next request.
        Deadline = "deadline",
        /// `max_calls` was reached.
        MaxCalls = "max_calls",
        /// `max_steps` was reached.
        MaxSteps = "max_steps",
        /// `max_total_tokens` is spent, or has no room for another reply.
        MaxTotalTokens = "max_total_tokens",
        /// `max_cost` is spent, or has no room for another reply.
        MaxCost = "max_cost",
        /// The model kept making one tool call that fails.
        ToolLoop = "tool_loop",
        /// A tool server could not be started or reached.
        ToolsUnavailable = "tools_unavailable",
        /// So much traffic is failing that more resends would feed a storm.
        RetryBudget = "retry_budget",
        /// The queue for a provider's `rpm` or `tpm` is longer than `max_wait`.
        QueueFull = "queue_full",
        /// The caller dropped the run.
        Cancelled = "cancelled",
        /// See [`Class::Transient`].
        Transient = "transient",
        /// See [`Class::RateLimited`].
        RateLimited = "rate_limited",
        /// See [`Class::Timeout`].
        Timeout = "timeout",
        /// See [`Class::Quota`].
        Quota = "quota",
        /// See [`Class::Auth`].
        Auth = "auth",
        /// See [`Class::ModelUnavailable`].
        ModelUnavailable = "model_unavailable",
        /// See [`Class::ContextOverflow`].
        ContextOverflow = "context_overflow",
        /// See [`Class::BadRequest`].
        BadRequest = "bad_request",
        /// See [`Class::ContentFilter`].
        ContentFilter = "content_filter",
        /// See [`Class::Truncated`].
        Truncated = "truncated",
        /// See [`Class::Overloaded`].
        Overloaded = "overloaded",
    }
}

impl Stop {
    /// As [`explain`](Self::explain), for a run that had a fallback.
    #[doc(hidden)]
    pub fn explain_after_fallback(self) -> &'static str {
        match self {
            Self::Transient => "No model answered. Try again later, or raise `retries`.",
            Self::RateLimited => "No model answered, and a rate limit outlasted `retries` or `max_wait`. Raise them.",
            Self::Timeout => "No model answered in time. Raise `timeout`.",
            Self::Quota => "No model answered, and a quota is spent. Add credit.",
            _ => self.explain(),
        }
    }

    /// One sentence on what happened and, where a setting helps, which.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Passed => "The answer passed.",
            Self::VerdictFail => "The judge failed the answer, so no other draft was tried.",
            Self::MaxAttempts => "No draft passed within `max_attempts`.",
            Self::Repeated => "The same draft came back with the same faults.",
            Self::JudgeUnavailable => "The judge could not decide, so nothing was accepted.",
            Self::Deadline => "The `deadline` left no more time.",
            Self::MaxCalls => "The run reached `max_calls`.",
            Self::MaxSteps => "The model took `max_steps` turns without giving an answer.",
            Self::MaxTotalTokens => "No answer fits within `max_total_tokens`.",
            Self::MaxCost => "No answer fits within `max_cost`.",
            Self::ToolLoop => "The model kept repeating a tool call that fails.",
            Self::ToolsUnavailable => "A tool server could not be started, or was lost.",
            Self::RetryBudget => "Most requests to this model are failing, so resends are being held back.",
            Self::QueueFull => "The queue for the provider's `rpm` or `tpm` is longer than `max_wait`.",
            Self::Cancelled => "The run was cancelled.",
            Self::Transient => "No answer came. Try again later, or raise `retries` or set a `fallback`.",
            Self::RateLimited => "The rate limit outlasted `retries` or `max_wait`. Raise them or set a `fallback`.",
            Self::Timeout => "No answer came in time. Raise `timeout` or set a `fallback`.",
            Self::Quota => "The quota is spent. Add credit or set a `fallback`.",
            Self::Auth => "The provider refused the key. Check that it is right and may use this model.",
            Self::ModelUnavailable => {
                "The model is not available. Check its name, and the provider's base URL if it has one."
            }
            Self::ContextOverflow => "The request does not fit the model's context. Shorten it or use a larger model.",
            Self::BadRequest => "The request was refused, and sending it again would not help.",
            Self::ContentFilter => "The provider refused the content.",
            Self::Truncated => "The answer was cut off at the output limit. Raise `max_tokens` or ask for less.",
            Self::Overloaded => "The server has too much in hand. Try again shortly.",
        }
    }
}

impl From<Class> for Stop {
    fn from(class: Class) -> Self {
        match class {
            Class::Transient => Self::Transient,
            Class::RateLimited => Self::RateLimited,
            Class::Timeout => Self::Timeout,
            Class::Quota => Self::Quota,
            Class::Auth => Self::Auth,
            Class::ModelUnavailable => Self::ModelUnavailable,
            Class::ContextOverflow => Self::ContextOverflow,
            Class::BadRequest => Self::BadRequest,
            Class::ContentFilter => Self::ContentFilter,
            Class::Truncated => Self::Truncated,
            Class::Overloaded => Self::Overloaded,
        }
    }
}

/// Lets an enum's schema take any other string too, so that a client generated from it can read a later release.
#[cfg(feature = "schema")]
fn allow_new_names(schema: &mut schemars::Schema) {
    if let Some(serde_json::Value::Array(mut names)) = schema.remove("oneOf") {
        names.push(serde_json::json!({"type": "string"}));
        schema.insert("anyOf".into(), names.into());
    }
}
