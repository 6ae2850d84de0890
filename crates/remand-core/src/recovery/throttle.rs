//! Keeps requests within a provider's `rpm` and `tpm` by giving each a time to start.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A second's worth of requests may start together.
const BURST: Duration = Duration::from_secs(1);
/// A minute's allowance is spread over a minute and a burst, so that no minute holds more than it.
const PERIOD_SECONDS: f64 = 61.0;

/// One provider's limits, shared by all its models and all runs.
#[derive(Debug)]
pub struct Throttle {
    rpm: Option<u64>,
    tpm: Option<u64>,
    /// When everything admitted so far would be paid off, in requests and in tokens.
    paid_off: Mutex<[Option<Instant>; 2]>,
}

/// What one request takes from one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    /// The time in which the limit earns it back.
    pub cost: Duration,
    /// How long before all earlier charges are paid off it may start.
    pub slack: Duration,
}

impl Throttle {
    /// Limits of requests and of tokens a minute.
    pub fn new(rpm: Option<u64>, tpm: Option<u64>) -> Self {
        Self { rpm, tpm, paid_off: Mutex::default() }
    }

    /// What a request of `tokens` takes from `rpm` and from `tpm`.
    pub fn charges(&self, tokens: u64) -> [Charge; 2] {
        [cost(1, self.rpm), cost(tokens, self.tpm)].map(|cost| Charge { cost, slack: BURST.saturating_sub(cost) })
    }

    /// Books the earliest start for a request of about `tokens`, or nothing if that is after `latest`.
    pub(super) fn book(&self, tokens: u64, earliest: Instant, latest: Instant) -> Option<Instant> {
        let charges = self.charges(tokens);
        let mut paid_off = self.paid_off.lock().unwrap_or_else(PoisonError::into_inner);
        let start = first_start(*paid_off, charges, earliest);
        if start > latest {
            return None;
        }
        for (paid_off, Charge { cost, .. }) in
            paid_off.iter_mut().zip(charges).filter(|(_, charge)| !charge.cost.is_zero())
        {
            *paid_off = Some(paid_off.map_or(start, |paid_off| paid_off.max(start)) + cost);
        }
        Some(start)
    }

    /// When a request of about `tokens` could start. It books nothing.
    pub(super) fn earliest(&self, tokens: u64, now: Instant) -> Instant {
        first_start(*self.paid_off.lock().unwrap_or_else(PoisonError::into_inner), self.charges(tokens), now)
    }

    /// Corrects a booking once the real count of tokens is known.
    pub(super) fn settle(&self, booked: u64, used: u64) {
        let [_, tokens] = &mut *self.paid_off.lock().unwrap_or_else(PoisonError::into_inner);
        *tokens = tokens.and_then(|paid_off| (paid_off + cost(used, self.tpm)).checked_sub(cost(booked, self.tpm)));
    }
}

fn first_start(paid_off: [Option<Instant>; 2], charges: [Charge; 2], earliest: Instant) -> Instant {
    let allowed =
        paid_off.into_iter().zip(charges).filter_map(|(paid_off, charge)| paid_off?.checked_sub(charge.slack));
    allowed.fold(earliest, Instant::max)
}

/// No one request costs more than a whole period, whatever count a provider claims.
fn cost(amount: u64, per_minute: Option<u64>) -> Duration {
    per_minute.map_or(Duration::ZERO, |limit| {
        Duration::from_secs_f64((amount as f64 / limit.max(1) as f64).min(1.0) * PERIOD_SECONDS)
    })
}
