//! The decisions about a batch as a whole: when an item may start, and when none should.
//!
//! [`Recovery`](super::Recovery) decides everything within one item's run. The [`Governor`] sees all
//! the runs, and so what no one of them can: a rate limit, an outage, and what has been spent.

mod blame;
mod pace;
mod purse;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use blame::Blame;
pub use blame::{Ending, Ruling};
use pace::{Pace, Stamp};
use purse::Purse;
pub use purse::{Spend, Spending};

use super::{Need, Price};
use crate::{AttemptResult, Class, Stop, Usage};

/// Items that wait for a retry take no seat, but they do take memory.
const MAX_WAITING: usize = 10_000;
/// A rate limit that lets nothing through after this many rests is an outage.
const MAX_RESTS: u32 = 4;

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
    /// How long an outage is sat out.
    pub patience: Duration,
    /// Whether a provider is asked, which may have a rate limit.
    pub is_remote: bool,
}

impl Bounds {
    /// Whether each request needs leave, for what it may cost.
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

/// Not now. Ask again at this time if there is one, and whenever anything has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Later(pub Option<Instant>);

/// The state of one batch.
#[derive(Debug)]
pub struct Governor {
    bounds: Bounds,
    pace: Pace,
    purse: Purse,
    blame: Blame,
    runs: HashMap<Ticket, Run>,
    seated: usize,
    next: Ticket,
    last_success: Instant,
    halt: Option<Halt>,
}

#[derive(Debug, Default)]
struct Run {
    is_seated: bool,
    /// Whether it has waited its turn for the next request.
    is_paced: bool,
    /// Whether any request has succeeded, so that calling it off would waste something.
    has_progress: bool,
    /// Its latest request.
    request: Option<Stamp>,
    prompt_tokens: u64,
    reserved: Option<Spend>,
    /// The most that one of its requests can cost, under a cap.
    most: Spend,
    spent: Spend,
    returns: u32,
}

impl Governor {
    /// Begins or resumes a batch.
    pub fn new(bounds: Bounds, spending: Spending, now: Instant) -> Self {
        Self {
            pace: Pace::new(bounds.is_remote, now),
            bounds,
            purse: Purse::new(spending),
            blame: Blame::default(),
            runs: HashMap::new(),
            seated: 0,
            next: Ticket(0),
            last_success: now,
            halt: None,
        }
    }

    /// Starts an item whose prompt is about `tokens`, and that has come back `returns` times.
    pub fn start(&mut self, tokens: u64, returns: u32, now: Instant) -> Result<Ticket, Later> {
        if self.halt.is_some() || self.runs.len() >= self.bounds.concurrency + MAX_WAITING {
            return Err(Later(None));
        }
        if let Some((probe, _)) = self.blame.outage().filter(|(probe, _)| *probe > now) {
            return Err(Later(Some(probe)));
        }
        let ticket = self.next;
        self.runs.insert(ticket, Run { returns, ..Run::default() });
        let need = Need { input_tokens: tokens, limit: self.bounds.output_limit, ..Need::default() };
        if let Err(later) = self.resume(ticket, Some(need), now) {
            self.runs.remove(&ticket);
            return Err(later);
        }
        self.next.0 += 1;
        self.blame.started(now);
        Ok(ticket)
    }

    /// The run waits. After a failure of its own it gives up its seat, so that it holds up no other. It
    /// keeps it in a wait that the next item would have too.
    pub fn wait(&mut self, ticket: Ticket, keeps_seat: bool) {
        let Some(run) = self.runs.get_mut(&ticket) else { return };
        self.purse.release(run.reserved.take());
        if !keeps_seat && std::mem::take(&mut run.is_seated) {
            self.seated -= 1;
        }
    }

    /// Lets a run that has waited go on. Under a cap, it sets aside the `need` of its next request, and
    /// returns the output tokens that this may have.
    pub fn resume(&mut self, ticket: Ticket, need: Option<Need>, now: Instant) -> Result<u32, Later> {
        let mut allowance = u32::MAX;
        let Some(run) = self.runs.get_mut(&ticket) else { return Ok(allowance) };
        if !run.is_seated && self.seated >= self.bounds.concurrency {
            return Err(Later(None));
        }
        if !run.is_seated && self.pace.due() > now {
            return Err(Later(Some(self.pace.due())));
        }
        if let Some(need) = need.filter(|_| self.bounds.is_capped()) {
            let (reserved, output) = self.purse.reserve(&self.bounds, need).map_err(|halt| {
                self.halt = halt.or(self.halt);
                Later(None)
            })?;
            (run.reserved, run.most, allowance) = (Some(reserved), reserved.share(need.hedges + 1), output);
        }
        run.prompt_tokens = need.map_or(run.prompt_tokens, |need| need.input_tokens);
        if !run.is_seated {
            (run.is_seated, run.is_paced, self.seated) = (true, true, self.seated + 1);
            self.pace.take(now);
        }
        Ok(allowance)
    }

    /// The run has sent a request.
    pub fn sent(&mut self, ticket: Ticket, now: Instant) {
        let Some(run) = self.runs.get_mut(&ticket) else { return };
        if !std::mem::take(&mut run.is_paced) {
            self.pace.take(now);
        }
        run.request = Some(self.pace.sent(now));
    }

    /// The run's request has ended, having used `usage` at `cost`.
    pub fn landed(&mut self, ticket: Ticket, result: AttemptResult, (usage, cost): (Usage, f64), now: Instant) {
        let Some(run) = self.runs.get_mut(&ticket) else { return };
        let spend = Spend { tokens: usage.total(), cost };
        run.spent = run.spent + spend;
        self.purse.pay(spend);
        // The provider may have written all that it was allowed to, unheard.
        if matches!(result, AttemptResult::Cancelled | AttemptResult::Failed(Class::Timeout)) {
            self.purse.pay(run.most - spend);
        }
        match result {
            AttemptResult::Ok => {
                (run.has_progress, self.last_success) = (true, now);
                self.purse.release(run.reserved.take());
                self.purse.learn(run.prompt_tokens, usage);
                run.request.inspect(|request| self.pace.succeeded(*request, now));
            }
            AttemptResult::Failed(Class::RateLimited) => {
                run.request.inspect(|request| self.pace.refused(*request, now));
                if self.pace.rests() >= MAX_RESTS && now >= self.last_success + self.bounds.patience {
                    self.halt.get_or_insert(Halt::Outage(Stop::RateLimited));
                }
            }
            _ => {}
        }
    }

    /// The run has ended, having used `usage` at `cost` in all. Its ruling comes now or later.
    pub fn ended(&mut self, ticket: Ticket, ending: Ending, (usage, cost): (Usage, f64), now: Instant) {
        self.wait(ticket, false);
        let Some(run) = self.runs.remove(&ticket) else { return };
        // A run on another machine reports no single request.
        self.purse.pay(Spend { tokens: usage.total(), cost } - run.spent);
        if !run.has_progress && ending == Ending::Answered {
            self.purse.learn(run.prompt_tokens, usage);
        }
        if let Ending::Barred(stop) = ending {
            self.halt.get_or_insert(Halt::Barred(stop));
        }
        self.blame.ended((ticket, ending, run.returns), self.next, self.bounds.patience, now);
    }

    /// Rules on every item that has no ruling yet, since nothing runs and nothing will start.
    pub fn settle(&mut self) {
        self.blame.settle(self.halt.is_some());
    }

    /// The rulings made since this was last asked.
    pub fn rulings(&mut self) -> Vec<(Ticket, Ruling)> {
        std::mem::take(&mut self.blame.rulings)
    }

    /// Starts nothing more.
    pub fn stop(&mut self) {
        self.halt.get_or_insert(Halt::Stopped);
    }

    /// Why nothing more will start, if that is so.
    pub fn halt(&mut self, now: Instant) -> Option<Halt> {
        self.halt = self.halt.or_else(|| self.blame.given_up(now));
        self.halt
    }

    /// Why items are pending, once the batch is over.
    pub fn why_pending(&self) -> Option<Halt> {
        self.halt.or(self.blame.left())
    }

    /// Whether a run that is waiting should be called off. One that has been paid for may finish after a
    /// request to stop, but it could not during an outage or past a cap.
    pub fn dismisses(&self, ticket: Ticket) -> bool {
        let has_progress = self.runs.get(&ticket).is_some_and(|run| run.has_progress);
        self.halt.is_some_and(|halt| halt != Halt::Stopped || !has_progress)
    }

    /// Whether items are only being sent to see if an outage is over.
    pub fn is_probing(&self) -> bool {
        self.blame.outage().is_some()
    }

    /// How many runs have started and not ended.
    pub fn running(&self) -> usize {
        self.runs.len()
    }

    /// Requests a second, if a rate limit has been met.
    pub fn pace(&self) -> Option<f64> {
        self.pace.rate()
    }

    /// What the batch has spent.
    pub fn spending(&self) -> Spending {
        self.purse.spending
    }

    /// What to give the governor of the batch's next run: if this one is killed, all that is set aside may be spent.
    pub fn liability(&self) -> Spending {
        Spending { total: self.purse.taken(), ..self.purse.spending }
    }
}
