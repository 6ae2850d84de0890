//! Counts what a run spends, and writes each request into its outcome.

use std::time::{Duration, Instant};

use super::{Policy, Route};
use crate::{Attempt, AttemptResult, Failure, Outcome, Role, Stop, Usage};

#[derive(Debug)]
pub(super) struct Account {
    pub outcome: Outcome,
    pub started: Instant,
    pub deadline: Instant,
}

impl Account {
    /// Whether the run can afford a request of about `tokens` to `route`.
    pub(super) fn affords(&self, policy: &Policy, route: &Route, tokens: u64) -> Result<(), Stop> {
        let outcome = &self.outcome;
        let cost = route.price.map_or(0.0, |price| price.of(Usage { input_tokens: tokens, output_tokens: 0 }));
        if outcome.calls >= policy.max_calls {
            Err(Stop::MaxCalls)
        } else if policy.max_total_tokens.is_some_and(|cap| outcome.usage.total().saturating_add(tokens) > cap) {
            Err(Stop::MaxTotalTokens)
        } else if policy.max_cost.is_some_and(|cap| outcome.cost.unwrap_or(0.0) + cost > cap) {
            Err(Stop::MaxCost)
        } else {
            Ok(())
        }
    }

    /// Lists a request as it starts, so that it is accounted for even if nobody sees it end.
    pub(super) fn open(&mut self, route: &Route, role: Role, draft: u32, now: Instant) -> usize {
        self.outcome.calls += 1;
        self.outcome.attempts.push(Attempt {
            model: route.name.clone(),
            draft,
            role,
            result: AttemptResult::Cancelled,
            hint_ms: None,
            wait_ms: 0,
            start_ms: self.elapsed_ms(now),
            duration_ms: 0,
            usage: Usage::default(),
            http_status: None,
            error: None,
            request_id: None,
        });
        self.outcome.attempts.len() - 1
    }

    pub(super) fn close(&mut self, attempt: usize, route: &Route, result: AttemptResult, usage: Usage, now: Instant) {
        self.outcome.usage += usage;
        if let Some(price) = route.price {
            *self.outcome.cost.get_or_insert(0.0) += price.of(usage);
        }
        let elapsed = self.elapsed_ms(now);
        let attempt = &mut self.outcome.attempts[attempt];
        (attempt.result, attempt.usage, attempt.duration_ms) =
            (result, usage, elapsed.saturating_sub(attempt.start_ms));
    }

    pub(super) fn describe(&mut self, attempt: usize, failure: &Failure) {
        let attempt = &mut self.outcome.attempts[attempt];
        attempt.hint_ms = failure.hint.map(millis);
        attempt.http_status = failure.status;
        attempt.error = Some(failure.message.clone());
        attempt.request_id.clone_from(&failure.request_id);
    }

    pub(super) fn waited(&mut self, wait: Duration) {
        if let Some(attempt) = self.outcome.attempts.last_mut() {
            attempt.wait_ms += millis(wait);
        }
    }

    /// The last error of each model that has not answered since, oldest first.
    pub(super) fn standing_errors(&self) -> Vec<String> {
        let mut seen = Vec::new();
        let mut errors = Vec::new();
        for attempt in self.outcome.attempts.iter().rev().filter(|attempt| attempt.result != AttemptResult::Cancelled) {
            if !seen.contains(&&attempt.model) {
                seen.push(&attempt.model);
                errors.extend(
                    attempt
                        .error
                        .iter()
                        .map(|error| format!("{}: {}: {error}", attempt.model, attempt.result.as_str())),
                );
            }
        }
        errors.reverse();
        errors
    }

    pub(super) fn elapsed_ms(&self, now: Instant) -> u64 {
        millis(now.saturating_duration_since(self.started))
    }
}

fn millis(duration: Duration) -> u64 {
    (duration.as_secs_f64() * 1000.0).round() as u64
}
