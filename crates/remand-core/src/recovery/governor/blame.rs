//! Tells an item that fails from a provider that is down.
//!
//! One run cannot tell which it met. So its result is held until other items show it: an answer means
//! that the provider is well, and many faults with no answer that it is not.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Halt, Ticket};
use crate::{AttemptResult, Class, Outcome, Stop};

/// This many new items that fail in a row make an outage.
const OUTAGE_ITEMS: u32 = 10;
/// Or this many, if they are the last.
const LAST_OUTAGE_ITEMS: u32 = 3;
/// An item that a rate limit has ended this often is left for the next time that the batch is run.
const MAX_RETURNS: u32 = 5;
const FIRST_PROBE: Duration = Duration::from_millis(100);
const LONGEST_PROBE: Duration = Duration::from_secs(5);
/// With no answer yet, a wrong address is likelier than an outage, and not worth a long wait.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);

/// What the end of one item's run says about the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// A draft was accepted or rejected.
    Answered,
    /// It failed for a reason of its own.
    Failed,
    /// A provider, a judge or a tool server failed it, and may be failing every item.
    Faulted(Stop),
    /// A rate limit kept it out, which is no fault of the item.
    Crowded,
    /// Every other item would end the same way.
    Barred(Stop),
    /// It was called off.
    Dismissed,
}

impl Ending {
    /// Reads `stop` and not `status`, so that a `fallback_answer` hides no outage. `is_provider` says
    /// whether a name in the attempts is a provider's model, and not a command or a function.
    #[doc(hidden)]
    pub fn of(outcome: &Outcome, is_provider: impl Fn(&str) -> bool) -> Self {
        let last = outcome.attempts.last();
        let stop = match (outcome.stop, last.map(|attempt| attempt.result)) {
            (Stop::JudgeUnavailable, Some(AttemptResult::Failed(class))) => class.into(),
            (Stop::Deadline, None | Some(AttemptResult::Failed(Class::RateLimited))) => Stop::RateLimited,
            (Stop::Deadline, Some(AttemptResult::Failed(class))) => class.into(),
            (stop, _) => stop,
        };
        match stop {
            _ if stop == Stop::Passed || outcome.was_rejected() => Self::Answered,
            Stop::Cancelled => Self::Dismissed,
            Stop::Auth | Stop::Quota | Stop::ModelUnavailable => Self::Barred(stop),
            Stop::RateLimited | Stop::QueueFull | Stop::RetryBudget => Self::Crowded,
            Stop::JudgeUnavailable | Stop::ToolsUnavailable => Self::Faulted(stop),
            Stop::Transient | Stop::Timeout | Stop::BadRequest
                if last.is_some_and(|attempt| is_provider(&attempt.model)) =>
            {
                Self::Faulted(stop)
            }
            _ => Self::Failed,
        }
    }
}

/// What becomes of an item whose run has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    /// Its result stands.
    Record,
    /// It runs again in this batch.
    Return,
    /// It stays pending, for the next time that the batch is run.
    Leave,
}

#[derive(Debug, Default)]
pub(super) struct Blame {
    pub rulings: Vec<(Ticket, Ruling)>,
    held: Vec<(Ticket, Ending, u32)>,
    /// The newest item that was answered. Only a fault of a newer one is a sign of an outage.
    answered: Option<Ticket>,
    signs: u32,
    outage: Option<Outage>,
    /// Items before this one ran during an outage.
    excused_before: Ticket,
    /// Why items were left pending.
    left: Option<Stop>,
}

#[derive(Debug)]
struct Outage {
    cause: Stop,
    give_up: Instant,
    next_probe: Instant,
    interval: Duration,
}

impl Blame {
    /// `returns` is how often the item has come back, and `next` the ticket that the next item will get.
    pub(super) fn ended(
        &mut self,
        (ticket, ending, returns): (Ticket, Ending, u32),
        next: Ticket,
        patience: Duration,
        now: Instant,
    ) {
        let cause = match ending {
            Ending::Faulted(stop) => stop,
            Ending::Crowded => Stop::RateLimited,
            Ending::Failed => return self.rulings.push((ticket, Ruling::Record)),
            Ending::Barred(_) | Ending::Dismissed => {
                return self.rulings.push((ticket, Ruling::Leave));
            }
            Ending::Answered => {
                if self.outage.take().is_some() {
                    self.excused_before = next;
                }
                (self.answered, self.signs) = (self.answered.max(Some(ticket)), 0);
                self.rulings.push((ticket, Ruling::Record));
                return self.rule_on_held();
            }
        };
        self.held.push((ticket, ending, returns));
        self.signs += u32::from(returns == 0 && Some(ticket) > self.answered);
        if self.signs >= OUTAGE_ITEMS {
            let patience = if self.answered.is_some() { patience } else { patience.min(FIRST_PATIENCE) };
            let (give_up, interval) = (now + patience, FIRST_PROBE);
            self.outage.get_or_insert(Outage { cause, give_up, next_probe: now, interval });
            self.rulings.extend(self.held.drain(..).map(|(ticket, ..)| (ticket, Ruling::Return)));
        }
    }

    /// No other item will run to show what the held ones met.
    pub(super) fn settle(&mut self, is_halted: bool) {
        let is_doubtful = self.answered.is_none() || self.signs >= LAST_OUTAGE_ITEMS;
        let is_left = |(_, ending, _): &mut (_, Ending, _)| match ending {
            Ending::Faulted(Stop::BadRequest) => is_halted,
            Ending::Crowded => is_halted || self.answered.is_none(),
            _ => is_halted || is_doubtful,
        };
        for (ticket, ending, _) in self.held.extract_if(.., is_left) {
            self.left = Some(if let Ending::Faulted(stop) = ending { stop } else { Stop::RateLimited });
            self.rulings.push((ticket, Ruling::Leave));
        }
        self.rule_on_held();
    }

    fn rule_on_held(&mut self) {
        for (ticket, ending, returns) in self.held.drain(..) {
            let ruling = match ending {
                _ if ticket < self.excused_before => Ruling::Return,
                Ending::Crowded if returns < MAX_RETURNS => Ruling::Return,
                Ending::Crowded => {
                    self.left = Some(Stop::RateLimited);
                    Ruling::Leave
                }
                _ => Ruling::Record,
            };
            self.rulings.push((ticket, ruling));
        }
    }

    /// During an outage: when the next item may go out as a probe, and when to give up.
    pub(super) fn outage(&self) -> Option<(Instant, Instant)> {
        self.outage.as_ref().map(|outage| (outage.next_probe, outage.give_up))
    }

    pub(super) fn started(&mut self, now: Instant) {
        if let Some(outage) = &mut self.outage {
            outage.next_probe = now + outage.interval;
            outage.interval = (outage.interval * 2).min(LONGEST_PROBE);
        }
    }

    pub(super) fn given_up(&self, now: Instant) -> Option<Halt> {
        let outage = self.outage.as_ref().filter(|outage| now >= outage.give_up)?;
        Some(Halt::Outage(outage.cause))
    }

    pub(super) fn left(&self) -> Option<Halt> {
        self.left.map(Halt::Outage)
    }
}
