//! Lets a run start within its key's rate and spending cap.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use remand_core::dialect::Protocol;
use remand_core::recovery::Policy;
use remand_core::relay::Problem;
use remand_core::{Outcome, Stop, Usage};

use super::ApiKey;
use super::spending::{Balance, Reservation};
use crate::backend::Model;
use crate::ledger::show::money;

/// What is set aside for a reply that has no output limit.
const USUAL_REPLY_TOKENS: u32 = 4096;

/// What a run is likely to ask for.
pub(crate) struct Expected<'a> {
    pub protocol: Protocol,
    /// Every model that it may ask.
    pub models: Vec<&'a Arc<Model>>,
    pub input_tokens: u64,
    pub max_tokens: Option<u32>,
    pub policy: &'a Policy,
}

/// A run's leave to start. It must be kept until the run has ended.
#[derive(Default)]
pub(crate) struct Admission {
    /// The run's policy with what the key has left as its `max_cost`, if that is less than its own.
    pub policy: Option<Policy>,
    /// What to say if that stops it, given what it has spent.
    refusal: Option<Box<dyn Fn(f64) -> Problem + Send + Sync>>,
    _reservation: Option<Reservation>,
}

impl Admission {
    /// The error of a run that its key's cap has stopped.
    pub(crate) fn refusal(&self, outcome: &Outcome) -> Option<Problem> {
        self.refusal
            .as_ref()
            .filter(|_| outcome.stop == Stop::MaxCost)
            .map(|refusal| refusal(outcome.cost.unwrap_or(0.0)))
    }
}

impl ApiKey {
    pub(crate) fn has_limits(&self) -> bool {
        self.rate.is_some() || self.cap.is_some()
    }

    /// A request that is refused counts against neither limit.
    pub(crate) async fn admit(&self, expected: Expected<'_>) -> Result<Admission, Problem> {
        let admission = self.reserve(&expected).await?;
        let Some((rpm, log)) = &self.rate else { return Ok(admission) };
        let mut wait = log.count(*rpm, SystemTime::now());
        if let Some(redis) = self.redis.as_ref().filter(|_| wait.is_none()) {
            wait = redis.count_request(&self.tenant.label(), *rpm).await.inspect(|_| log.take_back());
        }
        let Some(wait) = wait else { return Ok(admission) };
        Err(self.throttled(wait, &format!("may send {rpm} requests a minute")))
    }

    async fn reserve(&self, expected: &Expected<'_>) -> Result<Admission, Problem> {
        let Some((cap, spending)) = &self.cap else { return Ok(Admission::default()) };
        let &Expected { protocol, policy, .. } = expected;
        if let Some(model) = expected.models.iter().find(|model| model.is_unpriced()) {
            let message =
                format!("the key `{}` cannot ask this: its {}", self.tenant.label(), model.unpriced("max_cost"));
            return Err(Problem::new(403, "model_not_allowed", message));
        }
        let usage = Usage::new(expected.input_tokens, expected.max_tokens.unwrap_or(USUAL_REPLY_TOKENS).into());
        let costs = expected.models.iter().filter_map(|model| model.route.price).map(|price| price.of(usage));
        let amount = costs.fold(0.0, f64::max).min(policy.max_cost.unwrap_or(f64::MAX));
        let (reservation, Balance { spent, reserved, renewal }) =
            spending.reserve(amount, self.redis.clone(), Timestamp::now()).await;

        let (tenant, cap) = (self.tenant.clone(), *cap);
        let refusal = move |more: f64| {
            let (name, spent, cap) = (tenant.label(), money(spent + more), money(cap));
            let message = format!(
                "the key `{name}` has spent {spent} of its `max_cost` of {cap}, which leaves too little for this \
                 request; it starts again on {renewal} (UTC)"
            );
            Problem::quota(protocol, message)
        };
        let left = cap - spent - reserved;
        if spent >= cap {
            return Err(refusal(0.0));
        }
        if reserved > 0.0 && left < amount {
            return Err(
                self.throttled(Duration::ZERO, "is near its `max_cost`, and its running requests may use the rest")
            );
        }
        let is_bound = policy.max_cost.is_none_or(|own| left < own);
        Ok(Admission {
            policy: is_bound.then(|| Policy { max_cost: Some(left), ..policy.clone() }),
            refusal: is_bound.then(|| Box::new(refusal) as _),
            _reservation: Some(reservation),
        })
    }

    fn throttled(&self, wait: Duration, why: &str) -> Problem {
        let seconds = wait.as_secs_f32().ceil().max(1.0) as u32;
        let message = format!("the key `{}` {why}; try again in {seconds} s", self.tenant.label());
        let mut problem = Problem::new(429, "rate_limit_exceeded", message);
        problem.retry_after = Some(seconds);
        problem
    }
}
