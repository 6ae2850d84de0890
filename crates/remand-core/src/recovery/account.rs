//! Counts what a run spends, and writes each request into its outcome.

use std::time::{Duration, Instant};

use super::{Policy, Route};
use crate::{Attempt, AttemptResult, Failure, Outcome, PassedOver, Role, Stop, Usage, Wait, WaitCause};

/// The lowest output limit that every provider takes.
pub(super) const LOWEST_LIMIT: u64 = 16;

#[derive(Debug)]
pub(super) struct Account {
    pub outcome: Outcome,
    pub started: Instant,
    pub deadline: Instant,
}

impl Account {
    /// Whether the run can afford a request of about `tokens` to `route`, with a reply of more than `output`.
    pub(super) fn affords(&self, policy: &Policy, route: &Route, tokens: u64, output: u32) -> Result<(), Stop> {
        match self.room(policy, route, tokens) {
            _ if self.outcome.calls >= policy.max_calls => Err(Stop::MaxCalls),
            Some((room, cap)) if room < LOWEST_LIMIT || room <= output.into() => Err(cap),
            _ => Ok(()),
        }
    }

    /// The output tokens that the nearer cap leaves after a prompt of `tokens`, and that cap.
    pub(super) fn room(&self, policy: &Policy, route: &Route, tokens: u64) -> Option<(u64, Stop)> {
        let Outcome { usage, cost, .. } = &self.outcome;
        let by_tokens = policy.max_total_tokens.map(|cap| cap.saturating_sub(usage.total()).saturating_sub(tokens));
        let by_cost =
            policy.max_cost.zip(route.price).map(|(cap, price)| price.output_for(cap - cost.unwrap_or(0.0), tokens));
        let rooms = [(by_tokens, Stop::MaxTotalTokens), (by_cost, Stop::MaxCost)];
        rooms.into_iter().filter_map(|(room, cap)| Some((room?, cap))).min_by_key(|(room, _)| *room)
    }

    /// The cap that has been passed, if any has.
    pub(super) fn overspent(&self, policy: &Policy) -> Option<Stop> {
        let by_tokens = policy.max_total_tokens.is_some_and(|cap| self.outcome.usage.total() > cap);
        let by_cost = policy.max_cost.zip(self.outcome.cost).is_some_and(|(cap, cost)| cost > cap * (1.0 + 1e-9));
        by_tokens.then_some(Stop::MaxTotalTokens).or(by_cost.then_some(Stop::MaxCost))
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
            cost: None,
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
        attempt.cost = route.price.map(|price| price.of(usage));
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

    pub(super) fn waited(&mut self, route: &Route, cause: WaitCause, wait: Duration, now: Instant) {
        let (start_ms, duration_ms) = (self.elapsed_ms(now), millis(wait));
        if let Some(attempt) = self.outcome.attempts.last_mut() {
            attempt.wait_ms += duration_ms;
        }
        self.outcome.waits.push(Wait { model: route.name.clone(), cause, start_ms, duration_ms });
    }

    /// Shortens the wait that the run was dropped in.
    pub(super) fn cut_wait(&mut self, now: Instant) {
        let elapsed = self.elapsed_ms(now);
        let Some(wait) = self.outcome.waits.last_mut() else { return };
        let unspent = (wait.start_ms + wait.duration_ms).saturating_sub(elapsed).min(wait.duration_ms);
        wait.duration_ms -= unspent;
        if let Some(attempt) = self.outcome.attempts.last_mut() {
            attempt.wait_ms = attempt.wait_ms.saturating_sub(unspent);
        }
    }

    pub(super) fn pass_over(&mut self, route: &Route, cause: Stop) {
        let passed_over = PassedOver { model: route.name.clone(), cause };
        if !self.outcome.passed_over.contains(&passed_over) {
            self.outcome.passed_over.push(passed_over);
        }
    }

    /// The last error of each model that has not answered since, oldest first.
    pub(super) fn unresolved_errors(&self) -> Vec<String> {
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
