//! Finds a rate limit that nobody has stated.
//!
//! A limit is spent at each refusal, so the requests that got through between two refusals, over the
//! time between them, are the limit. The pace is set just under that, and creeps up until the next.

use std::time::{Duration, Instant};

/// Requests a second. The first ones are spread out, so that a low limit refuses few of them.
const FIRST_RATE: f64 = 100.0;
const RAMP_DOUBLING_SECONDS: f64 = 0.1;
const RAMP_PER_SUCCESS: f64 = 1.04;
const SLOWEST: f64 = 0.1;
const FASTEST: f64 = 1e6;

/// The share of the measured limit that is used right after a refusal.
const MARGIN: f64 = 0.96;
/// Growth with each success. It sets the share of refusals, at about 1%.
const CREEP: f64 = 0.001;
const MAX_CREEP_PER_SECOND: f64 = 0.25;
/// A measurement over this many requests is good enough to begin the next from.
const ENOUGH: f64 = 30.0;
/// After this many refusals in a row below the measured limit, the measurement is thrown away.
const MAX_SURPRISES: u32 = 3;
/// Timers are coarse, so a start that was missed by this little is made up for.
const SLACK: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(super) struct Pace {
    rate: f64,
    next: Instant,
    /// Requests sent and not refused, since the start.
    through: f64,
    /// The measurement runs from the first of these. The second takes its place in time.
    marks: [Mark; 2],
    grown: Instant,
    limit: Option<Limit>,
}

#[derive(Clone, Copy, Debug)]
struct Mark {
    at: Instant,
    through: f64,
}

#[derive(Debug)]
struct Limit {
    measured: f64,
    cut_at: Instant,
    successes: u32,
    surprises: u32,
    /// Cuts since the last success.
    cuts: u32,
}

impl Pace {
    pub(super) fn new(ramps_up: bool, now: Instant) -> Self {
        let rate = if ramps_up { FIRST_RATE } else { FASTEST };
        let marks = [Mark { at: now, through: 0.0 }; 2];
        Self { rate, next: now, through: 0.0, marks, grown: now, limit: None }
    }

    /// When the next request may start.
    pub(super) fn due(&self) -> Instant {
        self.next
    }

    /// Requests a second, once a refusal has shown that there is a limit.
    pub(super) fn rate(&self) -> Option<f64> {
        self.limit.as_ref().map(|_| self.rate)
    }

    /// How often the pace has been cut with no success since.
    pub(super) fn futile_cuts(&self) -> u32 {
        self.limit.as_ref().map_or(0, |limit| limit.cuts)
    }

    /// Uses up one start. A request that did not wait for it delays those that do.
    pub(super) fn take(&mut self, now: Instant) {
        if self.limit.is_none() {
            let doublings = self.since_grown(now) / RAMP_DOUBLING_SECONDS;
            self.scale(doublings.min(20.0).exp2());
        }
        let earliest = now.checked_sub(SLACK).unwrap_or(now);
        self.next = self.next.max(earliest) + Duration::from_secs_f64(1.0 / self.rate);
    }

    pub(super) fn sent(&mut self) {
        self.through += 1.0;
    }

    pub(super) fn succeeded(&mut self, now: Instant) {
        let Some(limit) = &mut self.limit else { return self.scale(RAMP_PER_SUCCESS) };
        (limit.successes, limit.cuts) = (limit.successes.saturating_add(1), 0);
        // The longer nothing is refused, the likelier that the limit is well above the pace.
        let creep = CREEP * (1.0 + f64::from(limit.successes) / 100.0);
        let most = self.since_grown(now) * MAX_CREEP_PER_SECOND;
        self.scale(1.0 + creep.min(most));
    }

    /// The request that was sent at `sent` met the limit.
    pub(super) fn refused(&mut self, sent: Instant, now: Instant) {
        self.through -= 1.0;
        let (here, [from, middle]) = (Mark { at: now, through: self.through }, self.marks);
        let through = (here.through - from.through).max(0.0);
        let seconds = now.saturating_duration_since(from.at).as_secs_f64().max(1e-6);

        let (measured, surprises) = match &self.limit {
            // It was on its way before the last cut, so it is no news, and no sign of the rate since.
            Some(limit) if sent < limit.cut_at => {
                if from.at == limit.cut_at {
                    self.marks =
                        self.marks.map(|mark| Mark { through: mark.through - 1.0, ..mark });
                }
                return;
            }
            // What got through so far includes an allowance that was saved up, so it is only a guess.
            None => {
                (self.marks, self.rate) = ([here; 2], through.max(2.0) / seconds.max(1.0));
                (0.0, 0)
            }
            Some(limit) if self.rate < limit.measured && limit.surprises + 1 >= MAX_SURPRISES => {
                // Either the limit has moved or these refusals are not about rate. Both show at a higher pace.
                (self.marks, self.rate) = ([here; 2], self.rate * 4.0);
                (0.0, 0)
            }
            Some(limit) => {
                let surprises = if self.rate < limit.measured { limit.surprises + 1 } else { 0 };
                // The count may be one off, since a part of a request's allowance can be left over.
                let measured = (through - 0.5).max(0.0) / seconds;
                self.rate = (measured * MARGIN).clamp(self.rate / 2.0, self.rate * MARGIN);
                if here.through - middle.through >= ENOUGH {
                    self.marks = [middle, here];
                }
                (if through >= 4.0 { measured } else { 0.0 }, surprises)
            }
        };
        self.scale(1.0);
        let cuts = self.futile_cuts() + 1;
        self.limit = Some(Limit { measured, cut_at: now, successes: 0, surprises, cuts });
        self.next = now + Duration::from_secs_f64(1.0 / self.rate);
    }

    fn scale(&mut self, factor: f64) {
        self.rate = (self.rate * factor).clamp(SLOWEST, FASTEST);
    }

    fn since_grown(&mut self, now: Instant) -> f64 {
        now.saturating_duration_since(std::mem::replace(&mut self.grown, now)).as_secs_f64()
    }
}
