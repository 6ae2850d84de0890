//! The limits of a run, and the models that it may turn to.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::{CopyRecord, Health, Membership, Throttle};
use crate::{Stop, Usage};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
pub(super) const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// The settings that recovery obeys. `docs/settings.md` describes each under the same name.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the settings of the same names are documented once, where users set them")]
pub struct Policy {
    pub retries: u32,
    pub backoff: Duration,
    pub max_wait: Duration,
    pub timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub first_token_timeout: Option<Duration>,
    pub hedge_after: Option<Duration>,
    pub deadline: Duration,
    pub max_attempts: u32,
    pub max_steps: u32,
    pub max_calls: u32,
    pub max_total_tokens: Option<u64>,
    pub max_cost: Option<f64>,
    /// Whether an open breaker or a spent retry budget delays a run instead of ending it, as suits a batch.
    pub is_patient: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            retries: 2,
            backoff: Duration::from_secs(1),
            max_wait: Duration::from_secs(120),
            timeout: None,
            idle_timeout: None,
            first_token_timeout: None,
            hedge_after: None,
            deadline: Duration::from_secs(1800),
            max_attempts: 3,
            max_steps: 25,
            max_calls: 100,
            max_total_tokens: None,
            max_cost: None,
            is_patient: false,
        }
    }
}

impl Policy {
    /// How long one request to `route` may be silent, and take.
    pub fn timeouts(&self, route: &Route, is_stream: bool) -> Timeouts {
        let is_remote = matches!(route.kind, RouteKind::Remote(_));
        let first_token = self.first_token_timeout.filter(|_| is_stream);
        Timeouts {
            whole: self.timeout,
            first_output: first_token.or(self.timeout).or(is_remote.then_some(DEFAULT_TIMEOUT)),
            idle: self.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT),
        }
    }

    /// What is left of these limits after `calls` requests that used `usage` at `cost`, in `time`.
    #[must_use]
    pub fn less(&self, calls: u32, (usage, cost): (Usage, f64), time: Duration) -> Self {
        Self {
            deadline: self.deadline.saturating_sub(time),
            max_calls: self.max_calls.saturating_sub(calls),
            max_total_tokens: self.max_total_tokens.map(|cap| cap.saturating_sub(usage.total())),
            max_cost: self.max_cost.map(|cap| (cap - cost).max(0.0)),
            ..self.clone()
        }
    }

    /// The first limit that has nothing left.
    pub fn exhausted(&self) -> Option<Stop> {
        let limits = [
            (self.deadline.is_zero(), Stop::Deadline),
            (self.max_calls == 0, Stop::MaxCalls),
            (self.max_total_tokens == Some(0), Stop::MaxTotalTokens),
            (self.max_cost == Some(0.0), Stop::MaxCost),
        ];
        limits.into_iter().find_map(|(is_spent, stop)| is_spent.then_some(stop))
    }

    /// The shortest silence that counts as a timeout.
    pub(super) fn shortest_timeout(&self) -> Duration {
        [self.timeout, self.first_token_timeout, self.idle_timeout]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(DEFAULT_IDLE_TIMEOUT)
    }

    /// The wait before resend number `resend`, from 1: `backoff` doubled each time, within ±25%, then capped.
    pub(super) fn backoff_before(&self, resend: u32, rng: &mut fastrand::Rng) -> Duration {
        let factor = 2f64.powi(resend.saturating_sub(1).min(62) as i32) * (0.75 + rng.f64() / 2.0);
        Duration::try_from_secs_f64(self.backoff.as_secs_f64() * factor)
            .map_or(self.max_wait, |wait| wait.min(self.max_wait))
    }
}

/// The timeouts of one request. The run's deadline bounds them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// From start to end. Only the user sets one, so by default no stream is cut while it makes progress.
    pub whole: Option<Duration>,
    /// Until output begins, which without a stream is when the reply comes.
    pub first_output: Option<Duration>,
    /// Between one piece of output and the next.
    pub idle: Duration,
}

/// Something that can be asked for a draft or a verdict.
#[derive(Clone, Debug)]
pub struct Route {
    /// Its name in outcomes, such as `openai/gpt-6-luna`.
    pub name: String,
    /// What it is.
    pub kind: RouteKind,
    /// Its provider's `rpm` and `tpm`.
    pub throttle: Option<Arc<Throttle>>,
    /// The pool that it is a member of.
    pub pool: Option<Membership>,
    /// What its tokens cost.
    pub price: Option<Price>,
    /// The output limit to send when the user set none, for a provider that demands one.
    pub default_limit: Option<u32>,
    /// The highest output limit that Remand will choose for it, or 0 if it is no model and so has no tokens.
    pub highest_limit: u32,
    /// Whether it copies its drafts, if that is remembered between runs.
    pub copy_record: Option<Arc<CopyRecord>>,
}

impl Route {
    /// A route with no throttle, price or output limits.
    pub fn new(name: impl Into<String>, kind: RouteKind) -> Self {
        let copy_record = if let RouteKind::Remote(health) = &kind { Some(health.copy_record()) } else { None };
        Self {
            name: name.into(),
            kind,
            throttle: None,
            pool: None,
            price: None,
            default_limit: None,
            highest_limit: 0,
            copy_record,
        }
    }

    pub(super) fn is_model(&self) -> bool {
        self.highest_limit > 0
    }

    pub(super) fn health(&self) -> Option<&Health> {
        match &self.kind {
            RouteKind::Remote(health) => Some(health),
            RouteKind::InProcess | RouteKind::Command => None,
        }
    }
}

/// What stands behind a route.
#[derive(Clone, Debug)]
pub enum RouteKind {
    /// A provider's model, whose health all runs share.
    Remote(Arc<Health>),
    /// A local model or a function. Its faults say nothing about other runs.
    InProcess,
    /// A program. It may change files, so each launch is a draft.
    Command,
}

/// The price of a million tokens, in any one currency.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// For tokens read.
    pub input: f64,
    /// For tokens written.
    pub output: f64,
    /// For tokens read from the provider's prompt cache. Default: as `input`.
    pub cached_input: Option<f64>,
    /// For tokens written to that cache. Default: as `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    /// The prices of a million tokens read, and of a million written.
    pub const fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached_input: None, cache_write: None }
    }

    /// Adds the price of a million tokens read from the prompt cache.
    #[must_use]
    pub const fn cached_input(self, price: f64) -> Self {
        Self { cached_input: Some(price), ..self }
    }

    /// Adds the price of a million tokens written to the prompt cache.
    #[must_use]
    pub const fn cache_write(self, price: f64) -> Self {
        Self { cache_write: Some(price), ..self }
    }

    /// The prices that a cap must allow for, since nobody knows beforehand what will be written to the cache.
    #[must_use]
    pub fn at_worst(self) -> Self {
        Self::new(self.input.max(self.cache_write.unwrap_or(0.0)), self.output)
    }

    /// The output tokens that `money` is sure to buy after so much input.
    pub(super) fn output_for(self, money: f64, input_tokens: u64) -> u64 {
        let left = money - self.at_worst().of(Usage::new(input_tokens, 0));
        // The cast saturates: a negative amount gives 0, and a price of 0 gives `u64::MAX`.
        (left / self.of(Usage::new(0, 1))) as u64
    }

    /// What `usage` costs.
    pub fn of(self, usage: Usage) -> f64 {
        let parts = [
            (usage.uncached_tokens(), self.input),
            (usage.cached_tokens, self.cached_input.unwrap_or(self.input)),
            (usage.cache_write_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        parts.into_iter().map(|(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6
    }
}
