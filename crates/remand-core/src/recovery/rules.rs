//! What each way for a request to end means for the call that it belongs to.

use std::time::{Duration, Instant};

use super::call::{Call, Candidate, CandidateState, LimitChange, Order};
use super::policy::DEFAULT_IDLE_TIMEOUT;
use super::{Recovery, Route, RouteKind};
use crate::{AttemptResult, Class, Failure, Role, Stop, Unsupported, Usage, WaitCause};

/// The output limits that Remand moves between when the user chose none. Nearly every model takes
/// the second, and every current one with a higher limit takes the third.
const LOW_LIMIT: u32 = 1024;
const HIGHER_LIMITS: [u32; 2] = [8192, 32000];

/// The longest that one run's hint keeps other runs from a model. A provider may ask for a day, and a quota that
/// was raised meanwhile would otherwise stay out of reach until the process is restarted.
const LONGEST_HOLD: Duration = Duration::from_secs(15 * 60);
/// A request that fails after so long, with under two tokens for each second, has hung.
const HUNG_SECONDS: u64 = 20;

impl<'a> Recovery<'a> {
    /// A whole, usable reply came.
    pub fn succeeded(&mut self, call: &mut Call<'a>, order: Order, usage: Usage, now: Instant) {
        self.close(call, order, AttemptResult::Ok, usage, now);
        let Candidate { route, refused_limit, ref unsupported, .. } = call.candidates[order.candidate];
        if let Some(health) = route.health() {
            health.succeeded(self.policy.shortest_timeout(), now);
            // Only now is it known that these were at fault, and not something else in the request.
            unsupported.iter().filter(|it| it.is_lasting()).for_each(|it| health.learn(*it, now));
            refused_limit.filter(|limit| *limit > LOW_LIMIT).inspect(|limit| health.refused(*limit));
        }
        self.answered.retain(|earlier| !std::ptr::eq(*earlier, route));
        self.answered.push(route);
    }

    /// Whether the reply that has just come may be used. One that took the run past a cap may not, as when
    /// its provider ignored the output limit.
    pub fn within_caps(&self) -> Result<(), Stop> {
        self.account.overspent(self.policy).map_or(Ok(()), Err)
    }

    /// The request lost a hedge. The provider has read it all the same, so its input is counted.
    pub fn cancelled(&mut self, call: &mut Call<'a>, order: Order, now: Instant) {
        self.close(call, order, AttemptResult::Cancelled, Usage::new(call.size.tokens, 0), now);
        self.count_failure(call, order.candidate, Stop::Timeout);
    }

    /// A judge's reply came but could not be read. That is no fault of the provider, so it is asked again at once.
    pub fn misread(&mut self, call: &mut Call<'a>, order: Order, failure: &Failure, now: Instant) {
        self.close(call, order, AttemptResult::Failed(failure.class), failure.usage, now);
        self.account.describe(order.attempt, failure);
        self.count_failure(call, order.candidate, Stop::JudgeUnavailable);
    }

    /// The request failed.
    pub fn failed(&mut self, call: &mut Call<'a>, order: Order, failure: &Failure, now: Instant) {
        let mut usage = failure.usage;
        if usage.total() == 0 && failure.was_read() && call.candidates[order.candidate].route.is_model() {
            usage.input_tokens = call.size.tokens;
        }
        self.close(call, order, AttemptResult::Failed(failure.class), usage, now);
        self.account.describe(order.attempt, failure);
        // The output limit, if a cap chose it.
        let allowance = order.max_tokens.filter(|_| order.max_tokens != call.candidates[order.candidate].limit);
        let may_be_too_high = allowance.is_some() && !call.has_fixed_limit;
        // A model that cannot write as much as a cap allows needs no limit at all.
        let needs_no_limit = may_be_too_high && matches!(failure.unsupported(), Some(Unsupported::LimitAbove(_)));
        if !self.is_committed && !needs_no_limit && call.adjust(order, failure) {
            return;
        }
        self.tell_other_runs(call, order, failure, now);

        let cause = Stop::from(failure.class);
        let candidate = &mut call.candidates[order.candidate];
        if failure.class == Class::Truncated {
            call.cut_at = order.max_tokens.unwrap_or(0);
        }
        let is_last_try = self.is_committed || (self.terms.has_effects && !failure.had_no_effect());
        match failure.class {
            _ if is_last_try && call.role != Role::Judge => (call.cause, call.is_over) = (cause, true),
            Class::ContextOverflow if may_be_too_high => candidate.refused_limit = allowance,
            Class::BadRequest | Class::Quota if may_be_too_high && names_limit(failure) => {
                candidate.refused_limit = allowance;
            }
            // The next request asks for more, if the caps leave more. Half is enough to tell, since the count
            // may be an estimate.
            Class::Truncated
                if allowance.is_some_and(|limit| {
                    let may_grow = limit < candidate.route.highest_limit
                        || (!self.terms.is_capped && candidate.route.health().is_some());
                    may_grow && failure.usage.output_tokens >= u64::from(limit / 2)
                }) => {}
            // The model has no higher limit after all, and the cut reply is the real cause.
            Class::BadRequest | Class::ContextOverflow if candidate.limit_change == Some(LimitChange::Raised) => {
                (call.cause, call.is_over) = (Stop::Truncated, true);
            }
            Class::Transient if self.has_hung(candidate.route, order, failure) => {
                self.resend_if_alone(call, order.candidate, failure, now);
            }
            Class::Transient | Class::RateLimited => self.resend(call, order.candidate, failure, now),
            Class::Timeout => self.timed_out(call, order, failure, now),
            Class::Quota | Class::Auth | Class::ModelUnavailable => {
                self.excluded.push((candidate.route, failure.class));
                call.close(order.candidate, cause);
            }
            Class::BadRequest => call.close(order.candidate, cause),
            Class::ContentFilter | Class::Overloaded => (call.cause, call.is_over) = (cause, true),
            Class::ContextOverflow
                if !call.has_fixed_limit && candidate.limit.is_some_and(|limit| limit > LOW_LIMIT) =>
            {
                (candidate.limit, candidate.limit_change) = (Some(LOW_LIMIT), Some(LimitChange::Lowered));
            }
            Class::ContextOverflow => (candidate.state, call.cause) = (CandidateState::Overflowed, cause),
            Class::Truncated => {
                let reached = u64::from(candidate.limit.unwrap_or(0)).max(failure.usage.output_tokens);
                let mut limits = HIGHER_LIMITS.into_iter().map(|limit| limit.min(candidate.route.highest_limit));
                let may_raise = !call.has_fixed_limit && !failure.is_final && candidate.limit_change.is_none();
                match limits.find(|limit| may_raise && u64::from(*limit) > reached) {
                    Some(higher) => {
                        (candidate.limit, candidate.limit_change) = (Some(higher), Some(LimitChange::Raised))
                    }
                    None => (call.cause, call.is_over) = (cause, true),
                }
            }
        }
    }

    fn timed_out(&mut self, call: &mut Call<'a>, order: Order, failure: &Failure, now: Instant) {
        let took_ms = self.account.outcome.attempts[order.attempt].duration_ms;
        let candidate = &mut call.candidates[order.candidate];
        candidate.long_timeouts +=
            u32::from(self.policy.timeout.is_none() && u128::from(took_ms) >= DEFAULT_IDLE_TIMEOUT.as_millis());
        let is_launch = matches!(candidate.route.kind, RouteKind::Command);
        let gives_up = candidate.long_timeouts > 1 || (is_launch && self.draft >= self.policy.max_attempts);

        if gives_up {
            call.close(order.candidate, Stop::Timeout);
        } else if self.resend_if_alone(call, order.candidate, failure, now) {
            self.draft += u32::from(is_launch && call.has_open_candidate());
        }
    }

    /// Whether a provider was nearly silent for long before it failed. That is a timeout which it kept itself.
    fn has_hung(&self, route: &Route, order: Order, failure: &Failure) -> bool {
        let seconds = self.account.outcome.attempts[order.attempt].duration_ms / 1000;
        route.health().is_some() && seconds >= HUNG_SECONDS && failure.usage.output_tokens < 2 * seconds
    }

    /// Turns to the next model or, if there is none, to a resend. Returns whether there was none.
    fn resend_if_alone(&mut self, call: &mut Call<'a>, at: usize, failure: &Failure, now: Instant) -> bool {
        call.close(at, Stop::from(failure.class));
        let is_alone = !call.has_open_candidate();
        if is_alone {
            call.candidates[at].state = CandidateState::Open;
            self.resend(call, at, failure, now);
        }
        is_alone
    }

    /// Sets the time of the next request to the same model, if there is to be one.
    fn resend(&mut self, call: &mut Call<'a>, at: usize, failure: &Failure, now: Instant) {
        let cause = Stop::from(failure.class);
        let hinted = failure.hint.map(|hint| now.checked_add(hint).filter(|until| self.can_wait_until(*until, now)));
        if failure.is_final || hinted == Some(None) {
            return call.close(at, cause);
        }
        if !self.count_failure(call, at, cause) {
            return;
        }
        let candidate = &mut call.candidates[at];
        let borrowed = match candidate.route.health() {
            Some(health) if is_providers_fault(failure) => health.spend(self.policy.is_patient, now),
            _ => Some(Duration::ZERO),
        };
        let Some(borrowed) = borrowed else { return call.close(at, Stop::RetryBudget) };
        let due = match hinted.flatten() {
            Some(until) => (self.after_hint(until, now), WaitCause::RetryAfter),
            None => (now + self.policy.backoff_before(candidate.failures, &mut self.rng), WaitCause::Backoff),
        };
        let repaid = now + borrowed.min(self.policy.max_wait);
        candidate.not_before = Some(if repaid > due.0 { (repaid, WaitCause::RetryBudget) } else { due });
    }

    /// Returns whether the model has a resend left.
    fn count_failure(&self, call: &mut Call<'a>, at: usize, cause: Stop) -> bool {
        call.candidates[at].failures += 1;
        let has_resend = call.candidates[at].failures <= self.policy.retries;
        if !has_resend {
            call.close(at, cause);
        }
        has_resend
    }

    fn tell_other_runs(&self, call: &Call<'a>, order: Order, failure: &Failure, now: Instant) {
        let Some(health) = call.candidates[order.candidate].route.health() else { return };
        let longest = LONGEST_HOLD.max(self.policy.max_wait);
        if let Some(until) = failure.hint.and_then(|hint| now.checked_add(hint.min(longest))) {
            health.hold(until);
        }
        match failure.class {
            _ if failure.is_isolated => {}
            Class::Quota | Class::Auth | Class::ModelUnavailable => health.rest(failure.class, now),
            // A request can bring a 500 on itself, so its resends are no further evidence.
            _ if failure.status == Some(500) && call.candidates[order.candidate].failures > 0 => {}
            _ if is_providers_fault(failure) => health.failed(failure.class, self.policy.shortest_timeout(), now),
            _ => {}
        }
    }

    fn close(&mut self, call: &mut Call<'a>, order: Order, result: AttemptResult, mut usage: Usage, now: Instant) {
        let candidate = &mut call.candidates[order.candidate];
        candidate.state = CandidateState::Open;
        // Output without input means that the provider gave no count, and budgets still need one.
        if usage.input_tokens == 0 && usage.output_tokens > 0 {
            usage.input_tokens = call.size.tokens;
        }
        if let Some(throttle) = &candidate.route.throttle {
            throttle.settle(call.size.tokens, usage.total());
        }
        self.in_flight.retain(|flight| flight.attempt != order.attempt);
        self.account.close(order.attempt, candidate.route, result, usage, now);
    }
}

/// Only these count against the breaker and the retry budget. A rate limit with a hint is a healthy
/// provider saying when to come back.
fn is_providers_fault(failure: &Failure) -> bool {
    match failure.class {
        _ if failure.is_isolated => false,
        Class::Transient | Class::Timeout => true,
        Class::RateLimited => failure.hint.is_none(),
        _ => false,
    }
}

fn names_limit(refusal: &Failure) -> bool {
    (refusal.class == Class::BadRequest || refusal.is_isolated) && refusal.message.to_lowercase().contains("token")
}
