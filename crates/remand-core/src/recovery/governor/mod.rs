//! The decisions about a batch as a whole: when an item may start, and when none should.
//!
//! [`Recovery`](super::Recovery) decides everything within one item's run. The [`Governor`] sees all the runs,
//! so it handles what a single run cannot detect: the provider's rate limit, an outage, and the total spent.

mod outage;
mod rate_limiter;
mod spend_cap;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use outage::OutageDetector;
pub use outage::{Disposition, Ending};
use rate_limiter::{AdaptiveRateLimiter, Stamp};
use spend_cap::SpendCap;
pub use spend_cap::{Spend, Spending};

use super::{Need, Price};
use crate::{AttemptResult, Class, Stop, Usage};

/// The most items that may wait for a retry. They hold no concurrency slot, but they take memory.
const MAX_WAITING: usize = 10_000;
/// A rate limit counts as an outage if no request succeeds after this many pauses.
const MAX_PAUSES: u32 = 4;

/// The limits of a batch.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// The most items at work at once.
    pub concurrency: usize,
    /// The cap on all its tokens.
    pub max_tokens: Option<u64>,
    /// The cap on its cost.
    pub max_cost: Option<f64>,
    /// The highest prices among its models.
    pub price: Price,
    /// The highest output limit that the user set.
    pub output_limit: Option<u32>,
    /// How long to wait for an outage to end before the batch halts.
    pub outage_timeout: Duration,
    /// Whether a provider is asked, which may have a rate limit.
    pub is_remote: bool,
}

impl Bounds {
    /// Whether there is a cap, so that each request must first reserve what it may cost.
    pub fn is_capped(&self) -> bool {
        self.max_tokens.is_some() || self.max_cost.is_some()
    }
}

/// Names one run of one item. A later run has a greater ticket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// Why a batch ends with items still pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Halt {
    /// It was asked to stop.
    Stopped,
    /// A bad key, a spent quota or a model that is not there.
    Barred(Stop),
    /// Item after item met this fault, and none was answered.
    Outage(Stop),
    /// Another request could pass the cap on tokens.
    MaxTokens,
    /// Another request could pass the cap on cost.
    MaxCost,
}

/// The item must wait. Ask again at the given time, if there is one, and after every other event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Later(pub Option<Instant>);

/// The state of one batch.
#[derive(Debug)]
pub struct Governor {
    bounds: Bounds,
    limiter: AdaptiveRateLimiter,
    spend_cap: SpendCap,
    outages: OutageDetector,
    runs: HashMap<Ticket, Run>,
    slots_used: usize,
    next: Ticket,
    last_success: Instant,
    halt: Option<Halt>,
}

#[derive(Debug, Default)]
struct Run {
    has_slot: bool,
    /// Whether it has waited its turn for the next request.
    is_paced: bool,
    /// Whether any request has succeeded, so that cancelling the run would waste paid work.
    has_progress: bool,
    /// Its latest request.
    request: Option<Stamp>,
    prompt_tokens: u64,
    reserved: Option<Spend>,
    /// The most that one of its requests can cost, under a cap.
    most: Spend,
    spent: Spend,
    requeues: u32,
}

impl Governor {
    /// Begins or resumes a batch.
    pub fn new(bounds: Bounds, spending: Spending, now: Instant) -> Self {
        Self {
            limiter: AdaptiveRateLimiter::new(bounds.is_remote, now),
            bounds,
            spend_cap: SpendCap::new(spending),
            outages: OutageDetector::default(),
            runs: HashMap::new(),
            slots_used: 0,
            next: Ticket(0),
            last_success: now,
            halt: None,
        }
    }

    /// Starts an item whose prompt is about `tokens`, and that has been requeued `requeues` times.
    pub fn start(&mut self, tokens: u64, requeues: u32, now: Instant) -> Result<Ticket, Later> {
        if self.halt.is_some() || self.runs.len() >= self.bounds.concurrency + MAX_WAITING {
            return Err(Later(None));
        }
        if let Some((probe, _)) = self.outages.outage().filter(|(probe, _)| *probe > now) {
            return Err(Later(Some(probe)));
        }
        let ticket = self.next;
        self.runs.insert(ticket, Run { requeues, ..Run::default() });
        let need = Need { input_tokens: tokens, limit: self.bounds.output_limit, ..Need::default() };
        if let Err(later) = self.resume(ticket, Some(need), now) {
            self.runs.remove(&ticket);
            return Err(later);
        }
        self.next.0 += 1;
        self.outages.started(now);
        Ok(ticket)
    }

    /// The run waits. After a failure of its own it frees its concurrency slot for another item. It keeps the
    /// slot if any other item would have to wait too.
    pub fn wait(&mut self, ticket: Ticket, keeps_slot: bool) {
        let Some(run) = self.runs.get_mut(&ticket) else { return };
        self.spend_cap.release(run.reserved.take());
        if !keeps_slot && std::mem::take(&mut run.has_slot) {
            self.slots_used -= 1;
        }
    }

    /// Lets a run that has waited go on. Under a cap, it sets aside the `need` of its next request, and
    /// returns the output tokens that this may have.
    pub fn resume(&mut self, ticket: Ticket, need: Option<Need>, now: Instant) -> Result<u32, Later> {
        let mut allowance = u32::MAX;
        let Some(run) = self.runs.get_mut(&ticket) else { return Ok(allowance) };
        if !run.has_slot && self.slots_used >= self.bounds.concurrency {
            return Err(Later(None));
        }
        if !run.has_slot && self.limiter.due() > now {
            return Err(Later(Some(self.limiter.due())));
        }
        if let Some(need) = need.filter(|_| self.bounds.is_capped()) {
            let (reserved, output) = self.spend_cap.reserve(&self.bounds, need).map_err(|halt| {
                self.halt = halt.or(self.halt);
                Later(None)
            })?;
            (run.reserved, run.most, allowance) = (Some(reserved), reserved.share(need.hedges + 1), output);
        }
        run.prompt_tokens = need.map_or(run.prompt_tokens, |need| need.input_tokens);
        if !run.has_slot {
            (run.has_slot, run.is_paced, self.slots_used) = (true, true, self.slots_used + 1);
            self.limiter.take(now);
        }
        Ok(allowance)
    }

    /// The run has sent a request.
    pub fn sent(&mut self, ticket: Ticket, now: Instant) {
        let Some(run) = self.runs.get_mut(&ticket) else { return };
        if !std::mem::take(&mut run.is_paced) {
            self.limiter.take(now);
        }
        run.request = Some(self.limiter.sent(now));
    }

    /// The run's request has ended, having used `usage` at `cost`.
    pub fn request_ended(&mut self, ticket: Ticket, result: AttemptResult, (usage, cost): (Usage, f64), now: Instant) {
        let Some(run) = self.runs.get_mut(&ticket) else { return };
        let spend = Spend { tokens: usage.total(), cost };
        run.spent = run.spent + spend;
        self.spend_cap.pay(spend);
        // No usage was reported, but the provider may bill for output up to the limit.
        if matches!(result, AttemptResult::Cancelled | AttemptResult::Failed(Class::Timeout)) {
            self.spend_cap.pay(run.most - spend);
        }
        match result {
            AttemptResult::Ok => {
                (run.has_progress, self.last_success) = (true, now);
                self.spend_cap.release(run.reserved.take());
                self.spend_cap.learn(run.prompt_tokens, usage);
                run.request.inspect(|request| self.limiter.succeeded(*request, now));
            }
            AttemptResult::Failed(Class::RateLimited) => {
                run.request.inspect(|request| self.limiter.refused(*request, now));
                if self.limiter.pauses() >= MAX_PAUSES && now >= self.last_success + self.bounds.outage_timeout {
                    self.halt.get_or_insert(Halt::Outage(Stop::RateLimited));
                }
            }
            _ => {}
        }
    }

    /// The run has ended, having used `usage` at `cost` in all. Its [`Disposition`] is decided now or later.
    pub fn ended(&mut self, ticket: Ticket, ending: Ending, (usage, cost): (Usage, f64), now: Instant) {
        self.wait(ticket, false);
        let Some(run) = self.runs.remove(&ticket) else { return };
        // A run on another machine reports no single request.
        self.spend_cap.pay(Spend { tokens: usage.total(), cost } - run.spent);
        if !run.has_progress && ending == Ending::Answered {
            self.spend_cap.learn(run.prompt_tokens, usage);
        }
        if let Ending::Barred(stop) = ending {
            self.halt.get_or_insert(Halt::Barred(stop));
        }
        self.outages.ended((ticket, ending, run.requeues), self.next, self.bounds.outage_timeout, now);
    }

    /// Decides the disposition of every item that has none. Call it when nothing runs and nothing will start.
    pub fn settle(&mut self) {
        self.outages.settle(self.halt.is_some());
    }

    /// The dispositions decided since the last call.
    pub fn take_dispositions(&mut self) -> Vec<(Ticket, Disposition)> {
        std::mem::take(&mut self.outages.dispositions)
    }

    /// Starts nothing more.
    pub fn stop(&mut self) {
        self.halt.get_or_insert(Halt::Stopped);
    }

    /// Why nothing more will start, if that is so.
    pub fn halt(&mut self, now: Instant) -> Option<Halt> {
        self.halt = self.halt.or_else(|| self.outages.given_up(now));
        self.halt
    }

    /// Why items are pending, once the batch is over.
    pub fn why_pending(&self) -> Option<Halt> {
        self.halt.or(self.outages.left())
    }

    /// Whether a run that is waiting should be cancelled. After a request to stop, a run that has had a successful
    /// request may finish. After any other halt, none may.
    pub fn should_cancel(&self, ticket: Ticket) -> bool {
        let has_progress = self.runs.get(&ticket).is_some_and(|run| run.has_progress);
        self.halt.is_some_and(|halt| halt != Halt::Stopped || !has_progress)
    }

    /// Whether items are only being sent to see if an outage is over.
    pub fn is_probing(&self) -> bool {
        self.outages.outage().is_some()
    }

    /// How many runs have started and not ended.
    pub fn running(&self) -> usize {
        self.runs.len()
    }

    /// Requests a second, if a rate limit has been met.
    pub fn pace(&self) -> Option<f64> {
        self.limiter.rate()
    }

    /// What the batch has spent.
    pub fn spending(&self) -> Spending {
        self.spend_cap.spending
    }

    /// What is spent plus what is reserved. Store this for a resume: if the process is killed, the reserved part may
    /// have been spent too.
    pub fn worst_case_spending(&self) -> Spending {
        Spending { total: self.spend_cap.taken(), ..self.spend_cap.spending }
    }
}
