//! What all runs know about one model: its wait hint, its breaker, its retry budget and what it does not take.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{CopyRecord, Policy};
use crate::{Class, Unsupported};

/// The rest after the breaker opens. It doubles with each failed probe, up to [`LONGEST_REST`].
const FIRST_REST: Duration = Duration::from_secs(5);
/// Short enough that traffic is back within 15 s of a model's recovery.
const LONGEST_REST: Duration = Duration::from_secs(10);
/// Results older than this no longer count as recent.
const MEMORY: Duration = Duration::from_secs(120);
/// Callers with this many different timeouts get a breaker each; further ones share the last.
const MAX_BREAKERS: usize = 8;

/// How long a model is taken not to support something. A name can come to mean a newer model.
const UNSUPPORTED_LIFETIME: Duration = Duration::from_secs(3600);
/// Each refused schema is one entry, and a gateway's callers choose those.
const MAX_UNSUPPORTED: usize = 64;

/// The resends allowed each second whatever the traffic, and how many of those can be saved up.
const FLOOR_PER_SECOND: f64 = 10.0;
const FLOOR_SAVINGS: f64 = 100.0;
/// Each request adds one resend to the budget. That credit decays with this time constant, in seconds.
const EARNINGS_LIFETIME: f64 = 30.0;

/// The shared state of one model at one address with one key.
#[derive(Debug, Default)]
pub struct Health(Mutex<State>);

/// Whether a model should be asked now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Condition {
    /// The provider asked that nothing be sent before this.
    pub held_until: Option<Instant>,
    /// The model is resting: when its next probe is due, and why.
    pub resting: Option<(Instant, Class)>,
}

#[derive(Debug, Default)]
struct State {
    held_until: Option<Instant>,
    /// One for each timeout in use, so that a caller with a short timeout cannot open the breaker for everyone.
    breakers: Vec<Breaker>,
    budget: Option<RetryBudget>,
    copy_record: Arc<CopyRecord>,
    /// The lowest output limit that the model has refused as too high.
    refused_limit: Option<u32>,
    /// Requests in flight, for a member of a pool.
    load: u32,
    /// Each with the time at which it is forgotten, oldest first.
    unsupported: Vec<(Unsupported, Instant)>,
}

impl Health {
    /// The model's condition for a caller that would send now. If a probe is due, this caller becomes the
    /// probe: it is told that the model is healthy, and the others go on waiting.
    pub(super) fn admit(&self, shortest_timeout: Duration, now: Instant) -> Condition {
        let mut state = self.lock();
        let held_until = state.held_until.filter(|until| *until > now);
        let breaker = state.breaker(shortest_timeout);
        let resting = match &mut breaker.rest {
            Some(rest) if rest.until <= now && held_until.is_none() => {
                rest.length = (rest.length * 2).min(LONGEST_REST);
                rest.until = now + rest.length;
                None
            }
            rest => rest.map(|rest| (rest.until, rest.cause)),
        };
        Condition { held_until, resting }
    }

    /// The model's condition, for display. It claims no probe.
    pub fn condition(&self, now: Instant) -> Condition {
        let state = self.lock();
        let rests = state.breakers.iter().filter_map(|breaker| breaker.rest);
        Condition {
            held_until: state.held_until.filter(|until| *until > now),
            resting: rests.max_by_key(|rest| rest.until).map(|rest| (rest.until, rest.cause)),
        }
    }

    pub(super) fn held_until(&self, now: Instant) -> Option<Instant> {
        self.lock().held_until.filter(|until| *until > now)
    }

    /// Keeps every run from sending before `until`.
    pub fn hold(&self, until: Instant) {
        let mut state = self.lock();
        state.held_until = state.held_until.max(Some(until));
    }

    /// Whether the model copies its drafts.
    pub fn copy_record(&self) -> Arc<CopyRecord> {
        self.lock().copy_record.clone()
    }

    /// Counts a first request, which earns one resend.
    pub(super) fn earn(&self, now: Instant) {
        self.lock().budget(now).earned += 1.0;
    }

    /// Takes one resend from the budget. If there is none, a patient caller borrows one and is told
    /// how long to wait for it.
    pub(super) fn spend(&self, is_patient: bool, now: Instant) -> Option<Duration> {
        let mut state = self.lock();
        let budget = state.budget(now);
        if budget.earned + budget.floor.max(0.0) >= 1.0 {
            let from_earnings = budget.earned.min(1.0);
            budget.earned -= from_earnings;
            budget.floor -= 1.0 - from_earnings;
            return Some(Duration::ZERO);
        }
        is_patient.then(|| {
            budget.floor -= 1.0;
            Duration::from_secs_f64(budget.floor.min(0.0).abs() / FLOOR_PER_SECOND)
        })
    }

    pub(super) fn succeeded(&self, shortest_timeout: Duration, now: Instant) {
        let mut state = self.lock();
        let breaker = state.breaker(shortest_timeout);
        if breaker.rest.take().is_some() {
            breaker.results = 0;
        }
        breaker.record(false, now);
    }

    /// Counts a fault of the provider.
    pub(super) fn failed(&self, cause: Class, shortest_timeout: Duration, now: Instant) {
        let mut state = self.lock();
        let breaker = state.breaker(shortest_timeout);
        breaker.record(true, now);
        if breaker.rest.is_none() && breaker.is_tripped() {
            breaker.rest = Some(Rest { until: now + FIRST_REST, length: FIRST_REST, cause });
        }
    }

    /// Rests the model at once, for a fault that the next request would meet too.
    pub(super) fn rest(&self, cause: Class, now: Instant) {
        for breaker in &mut self.lock().breakers {
            breaker.rest = Some(Rest { until: now + LONGEST_REST, length: LONGEST_REST, cause });
        }
    }

    /// Whether the model is known to refuse an output limit this high.
    pub(super) fn refuses(&self, limit: u32) -> bool {
        self.lock().refused_limit.is_some_and(|refused| limit >= refused)
    }

    pub(super) fn refused(&self, limit: u32) {
        let refused = &mut self.lock().refused_limit;
        *refused = Some(refused.map_or(limit, |refused| refused.min(limit)));
    }

    pub(super) fn unsupported(&self, now: Instant) -> Vec<Unsupported> {
        let known = &mut self.lock().unsupported;
        known.retain(|(_, until)| *until > now);
        known.iter().map(|(unsupported, _)| *unsupported).collect()
    }

    pub(super) fn learn(&self, unsupported: Unsupported, now: Instant) {
        let known = &mut self.lock().unsupported;
        known.retain(|(other, _)| *other != unsupported);
        known.push((unsupported, now + UNSUPPORTED_LIFETIME));
        known.drain(..known.len().saturating_sub(MAX_UNSUPPORTED));
    }

    pub(super) fn load(&self) -> u32 {
        self.lock().load
    }

    pub(super) fn add_load(&self, requests: i32) {
        let load = &mut self.lock().load;
        *load = load.saturating_add_signed(requests);
    }

    /// Opens the breaker until `until`, because another process has opened its own.
    pub fn rest_until(&self, cause: Class, until: Instant, policy: &Policy) {
        let mut state = self.lock();
        let rest = &mut state.breaker(policy.shortest_timeout()).rest;
        if rest.is_none_or(|rest| rest.until < until) {
            *rest = Some(Rest { until, length: LONGEST_REST, cause });
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn breaker(&mut self, shortest_timeout: Duration) -> &mut Breaker {
        let at = self.breakers.iter().position(|breaker| breaker.shortest_timeout == shortest_timeout).unwrap_or_else(
            || {
                if self.breakers.len() < MAX_BREAKERS {
                    self.breakers.push(Breaker { shortest_timeout, ..Breaker::default() });
                }
                self.breakers.len() - 1
            },
        );
        &mut self.breakers[at]
    }

    fn budget(&mut self, now: Instant) -> &mut RetryBudget {
        let budget = self.budget.get_or_insert(RetryBudget { earned: 0.0, floor: FLOOR_SAVINGS, updated: now });
        let elapsed = now.saturating_duration_since(budget.updated).as_secs_f64();
        budget.earned *= (-elapsed / EARNINGS_LIFETIME).exp();
        budget.floor = (budget.floor + elapsed * FLOOR_PER_SECOND).min(FLOOR_SAVINGS);
        budget.updated = budget.updated.max(now);
        budget
    }
}

#[derive(Debug)]
struct RetryBudget {
    earned: f64,
    floor: f64,
    updated: Instant,
}

#[derive(Debug, Default)]
struct Breaker {
    shortest_timeout: Duration,
    /// The latest results, newest in the lowest bit, set for a failure.
    failures: u64,
    /// How many of those bits are in use.
    results: u32,
    updated: Option<Instant>,
    rest: Option<Rest>,
}

#[derive(Clone, Copy, Debug)]
struct Rest {
    until: Instant,
    length: Duration,
    cause: Class,
}

impl Breaker {
    fn record(&mut self, is_failure: bool, now: Instant) {
        let is_stale =
            self.updated.is_none_or(|updated| now.saturating_duration_since(updated) > MEMORY + self.shortest_timeout);
        if is_stale || self.results == 0 {
            (self.failures, self.results) = (0, 0);
        }
        self.failures = self.failures << 1 | u64::from(is_failure);
        self.results = (self.results + 1).min(u64::BITS);
        self.updated = Some(now);
    }

    /// Opens when failures are ten more than four times the successes. Without the margin, a provider that fails 30% of the time
    /// would soon show eight in ten by chance. Twenty in a row need no more evidence.
    fn is_tripped(&self) -> bool {
        let failures = self.failures.count_ones();
        failures >= 10 + 4 * (self.results - failures) || self.failures.trailing_ones() >= 20
    }
}
