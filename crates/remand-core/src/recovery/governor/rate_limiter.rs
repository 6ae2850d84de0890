//! Estimates a provider's rate limit from its 429s, and keeps a batch just under it.
//!
//! At each refusal the provider's allowance is empty. So the limit is the number of requests that got through between
//! two refusals, divided by the time between them. The rate is set just under that, and rises slowly until the next.

use std::time::{Duration, Instant};

/// Requests a second. The first ones are spread out, so that a low limit refuses few of them.
const FIRST_RATE: f64 = 40.0;
const RAMP_DOUBLING_SECONDS: f64 = 0.25;
const SLOWEST: f64 = 0.1;
const FASTEST: f64 = 1e6;
/// Timers are coarse, so a start that was missed by this little is made up for.
const SLACK: Duration = Duration::from_millis(20);

/// While no limit is known.
const RAMP: Growth = Growth { per_success: 0.1, per_second: 0.0, per_round_trip: 0.1 };
/// From a guess, or a measurement that may be too low.
const SEARCH: Growth = Growth { per_success: 0.01, per_second: 0.25, per_round_trip: 0.1 };
/// From a limit that is known. It sets the share of refusals, at about 1%.
const CREEP: Growth = Growth { per_success: 0.001, per_second: 0.0, per_round_trip: 0.02 };
/// The share of the measured limit that is used right after a refusal.
const MARGIN: f64 = 0.96;
/// A measurement is trusted if it is at least this share of the pace that was refused, or differs
/// from the last by no more than that.
const CLOSE: f64 = 0.85;
const AGREEMENT: f64 = 0.05;
/// A measurement over fewer requests than this is not trusted.
const MIN_SAMPLE: f64 = 6.0;
/// After this many requests, the start of the measurement moves forward.
const FULL_SAMPLE: f64 = 30.0;

/// Refusals that keep coming below the measured limit are not about rate, as when a shared pool is
/// short. Slowing down would never end them, so after this many the limit is forgotten and some
/// refusals are ignored: `FIRST_IGNORED` at first, and more each time, up to `MOST_IGNORED`.
const MAX_UNEXPECTED_REFUSALS: f64 = 3.0;
const FIRST_IGNORED: u32 = 4;
const MOST_IGNORED: u32 = 600;

struct Growth {
    per_success: f64,
    /// At a low pace, successes are too rare to go by.
    per_second: f64,
    /// A cap on growth: a refusal takes a round trip to arrive, and until then the rate is too high.
    per_round_trip: f64,
}

impl Growth {
    /// The longer nothing is refused, the likelier that the limit is well above the pace.
    fn grow(&self, rate: f64, round_trip: f64, successes: f64) -> f64 {
        let in_flight = rate * round_trip;
        let boost = 1.0 + successes / (100.0 + 10.0 * in_flight);
        let step = self.per_success.max(self.per_second / rate).min(self.per_round_trip / in_flight);
        rate * (1.0 + (step * boost).min(RAMP.per_success))
    }
}

/// When a request was sent, and how many had been by then.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    at: Instant,
    count: f64,
}

#[derive(Debug)]
pub(super) struct AdaptiveRateLimiter {
    rate: f64,
    next: Instant,
    ramped: Instant,
    sent: f64,
    refused: f64,
    /// Since when no limit has been known. This stamp, like the limit's, counts only what got through.
    free_since: Stamp,
    /// How many refusals to ignore now, and the next time that the limit is forgotten.
    ignored: (u32, u32),
    /// How many had got through by the latest refusal.
    last_through: f64,
    limit: Option<Limit>,
}

#[derive(Debug)]
struct Limit {
    /// Two refusals: where the measurement begins, and where the next will.
    marks: [Stamp; 2],
    /// Requests a second.
    measured: f64,
    is_known: bool,
    /// How many requests had been sent when the pace was last cut.
    cut_after: f64,
    /// Since that cut.
    successes: f64,
    unexpected_refusals: f64,
    /// Since the last success.
    pauses: u32,
}

impl AdaptiveRateLimiter {
    pub(super) fn new(ramps_up: bool, now: Instant) -> Self {
        Self {
            rate: if ramps_up { FIRST_RATE } else { FASTEST },
            next: now,
            ramped: now,
            sent: 0.0,
            refused: 0.0,
            free_since: Stamp { at: now, count: 0.0 },
            ignored: (FIRST_IGNORED, 4 * FIRST_IGNORED),
            last_through: -1.0,
            limit: None,
        }
    }

    /// When the next request may start.
    pub(super) fn due(&self) -> Instant {
        self.next
    }

    /// Requests a second, once a refusal has shown that there is a limit.
    pub(super) fn rate(&self) -> Option<f64> {
        self.limit.as_ref().map(|_| self.rate)
    }

    /// How often it has paused since the last success.
    pub(super) fn pauses(&self) -> u32 {
        self.limit.as_ref().map_or(0, |limit| limit.pauses)
    }

    /// Uses up one start. A request that did not wait for it delays those that do.
    pub(super) fn take(&mut self, now: Instant) {
        let since = seconds(std::mem::replace(&mut self.ramped, now), now);
        if self.limit.is_none() {
            self.set(self.rate * (since / RAMP_DOUBLING_SECONDS).min(20.0).exp2());
        }
        let earliest = now.checked_sub(SLACK).unwrap_or(now);
        self.next = self.next.max(earliest) + Duration::from_secs_f64(1.0 / self.rate);
    }

    pub(super) fn sent(&mut self, now: Instant) -> Stamp {
        self.sent += 1.0;
        Stamp { at: now, count: self.sent }
    }

    pub(super) fn succeeded(&mut self, request: Stamp, now: Instant) {
        let round_trip = seconds(request.at, now);
        let Some(limit) = &mut self.limit else {
            return self.set(RAMP.grow(self.rate, round_trip, 0.0));
        };
        limit.pauses = 0;
        if request.count > limit.cut_after {
            limit.successes += 1.0;
            let rate = if limit.is_known { CREEP } else { SEARCH }.grow(self.rate, round_trip, limit.successes);
            self.set(rate);
        }
    }

    pub(super) fn refused(&mut self, request: Stamp, now: Instant) {
        self.refused += 1.0;
        let here = Stamp { count: request.count - self.refused, ..request };
        // How many got through since the refusal before.
        let run = here.count - std::mem::replace(&mut self.last_through, here.count);
        let is_in_a_row = run <= 0.0;
        let Some(limit) = &mut self.limit else {
            // Chance seldom refuses two requests close together, and a limit does.
            let weight = if run < 2.0 { FIRST_IGNORED - 1 } else { 1 };
            self.ignored.0 = self.ignored.0.saturating_sub(weight);
            if self.ignored.0 == 0 {
                self.guess(here, now);
            }
            return;
        };
        let [from, middle] = limit.marks;
        let (through, span) = (here.count - from.count, seconds(from.at, here.at));

        // A request that was on its way before the last cut says nothing against the pace since.
        if request.count <= limit.cut_after {
            let most = if is_in_a_row { FASTEST } else { (through + 1.0) / span };
            return self.set(self.rate.min(most));
        }
        limit.cut_after = self.sent;
        // A limit that is counted by the minute refuses everything until the next, at any pace.
        if is_in_a_row {
            limit.pauses += 1;
            let pause = f64::from(limit.pauses).exp2() * seconds(request.at, now).max(1.0 / self.rate);
            self.next = now + Duration::from_secs_f64(pause.min(1.0 / SLOWEST));
            return;
        }

        if run < MIN_SAMPLE || self.rate < limit.measured {
            limit.unexpected_refusals += 1.0;
        } else {
            limit.unexpected_refusals *= 0.75;
            self.ignored.1 =
                if run >= FULL_SAMPLE { (2 * FIRST_IGNORED).max(self.ignored.1 * 3 / 4) } else { self.ignored.1 };
        }
        if limit.unexpected_refusals > MAX_UNEXPECTED_REFUSALS {
            self.ignored = (self.ignored.1, MOST_IGNORED.min(self.ignored.1 * 4));
            (self.limit, self.free_since) = (None, here);
            return;
        }

        // A part of a request's allowance may be left over at either end.
        let measured = (through + if through < MIN_SAMPLE { 0.5 } else { -0.5 }) / span;
        // While the pace is well under the limit, allowance goes unused, and the measurement is too low.
        let agrees = (measured / limit.measured - 1.0).abs() < AGREEMENT + 1.0 / through;
        limit.is_known = through >= MIN_SAMPLE && (agrees || measured > self.rate * CLOSE);
        if !limit.is_known && through >= MIN_SAMPLE {
            limit.marks = [here; 2];
        } else if here.count - middle.count >= FULL_SAMPLE {
            limit.marks = [middle, here];
        }
        (limit.measured, limit.successes) = (measured, 0.0);
        self.cut(measured.min(self.rate) * MARGIN, now);
    }

    /// Makes a first estimate. It is only a guess, since the requests so far include the provider's burst allowance.
    fn guess(&mut self, here: Stamp, now: Instant) {
        let through = (here.count - self.free_since.count).max(2.0);
        let measured = through / seconds(self.free_since.at, here.at).max(1.0);
        self.limit = Some(Limit {
            marks: [here; 2],
            measured,
            is_known: false,
            cut_after: self.sent,
            successes: 0.0,
            unexpected_refusals: 0.0,
            pauses: 0,
        });
        self.cut(measured, now);
    }

    fn cut(&mut self, rate: f64, now: Instant) {
        self.set(rate);
        self.next = now + Duration::from_secs_f64(1.0 / self.rate);
    }

    fn set(&mut self, rate: f64) {
        self.rate = rate.clamp(SLOWEST, FASTEST);
    }
}

/// Never 0, so that it can be divided by.
fn seconds(from: Instant, to: Instant) -> f64 {
    to.saturating_duration_since(from).as_secs_f64().max(1e-6)
}
