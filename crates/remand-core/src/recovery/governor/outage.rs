//! Tells an item that fails from a provider that is down.
//!
//! A single run cannot tell the two apart, so a failed item's result is held until more items have ended. If one
//! of them is answered, the provider is up and the failure is recorded. If many fail in a row, it is an outage.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Halt, Ticket};
use crate::{AttemptResult, Class, Outcome, Stop};

/// This many new items that fail in a row make an outage.
const OUTAGE_ITEMS: u32 = 10;
/// At the end of a batch, this many are enough.
const LAST_OUTAGE_ITEMS: u32 = 3;
/// An item that a rate limit has ended this often is left for the next time that the batch is run.
const MAX_REQUEUES: u32 = 5;
const FIRST_PROBE: Duration = Duration::from_millis(100);
const LONGEST_PROBE: Duration = Duration::from_secs(5);
/// With no answer yet, a wrong address is likelier than an outage, and not worth a long wait.
const FIRST_OUTAGE_TIMEOUT: Duration = Duration::from_secs(10);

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
    /// A rate limit ended it, which is no fault of the item.
    #[serde(rename = "crowded")]
    RateLimited,
    /// Every other item would end the same way.
    Barred(Stop),
    /// It was cancelled.
    #[serde(rename = "dismissed")]
    Cancelled,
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
            Stop::Cancelled => Self::Cancelled,
            Stop::Auth | Stop::Quota | Stop::ModelUnavailable => Self::Barred(stop),
            Stop::RateLimited | Stop::QueueFull | Stop::RetryBudget => Self::RateLimited,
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
pub enum Disposition {
    /// Its result is recorded as final.
    Record,
    /// It runs again in this batch.
    Requeue,
    /// It stays pending, for the next time that the batch is run.
    LeavePending,
}

#[derive(Debug, Default)]
pub(super) struct OutageDetector {
    pub dispositions: Vec<(Ticket, Disposition)>,
    held: Vec<(Ticket, Ending, u32)>,
    /// The newest item that was answered. Only a fault of a newer one is a sign of an outage.
    answered: Option<Ticket>,
    /// New items that have failed since the last answer.
    failed_in_a_row: u32,
    outage: Option<Outage>,
    /// Items before this one ran during an outage, so they are requeued if they fail.
    requeue_before: Ticket,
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

impl OutageDetector {
    /// `requeues` is how often the item has been requeued, and `next` the ticket that the next item will get.
    pub(super) fn ended(
        &mut self,
        (ticket, ending, requeues): (Ticket, Ending, u32),
        next: Ticket,
        outage_timeout: Duration,
        now: Instant,
    ) {
        let cause = match ending {
            Ending::Faulted(stop) => stop,
            Ending::RateLimited => Stop::RateLimited,
            Ending::Failed => return self.dispositions.push((ticket, Disposition::Record)),
            Ending::Barred(_) | Ending::Cancelled => {
                return self.dispositions.push((ticket, Disposition::LeavePending));
            }
            Ending::Answered => {
                if self.outage.take().is_some() {
                    self.requeue_before = next;
                }
                (self.answered, self.failed_in_a_row) = (self.answered.max(Some(ticket)), 0);
                self.dispositions.push((ticket, Disposition::Record));
                return self.resolve_held();
            }
        };
        self.held.push((ticket, ending, requeues));
        self.failed_in_a_row += u32::from(requeues == 0 && Some(ticket) > self.answered);
        if self.failed_in_a_row >= OUTAGE_ITEMS {
            let outage_timeout =
                if self.answered.is_some() { outage_timeout } else { outage_timeout.min(FIRST_OUTAGE_TIMEOUT) };
            let (give_up, interval) = (now + outage_timeout, FIRST_PROBE);
            self.outage.get_or_insert(Outage { cause, give_up, next_probe: now, interval });
            self.dispositions.extend(self.held.drain(..).map(|(ticket, ..)| (ticket, Disposition::Requeue)));
        }
    }

    /// Decides on the held items with the evidence so far, since no more items will run.
    pub(super) fn settle(&mut self, is_halted: bool) {
        let is_doubtful = self.answered.is_none() || self.failed_in_a_row >= LAST_OUTAGE_ITEMS;
        let is_left = |(_, ending, _): &mut (_, Ending, _)| match ending {
            Ending::Faulted(Stop::BadRequest) => is_halted,
            Ending::RateLimited => is_halted || self.answered.is_none(),
            _ => is_halted || is_doubtful,
        };
        for (ticket, ending, _) in self.held.extract_if(.., is_left) {
            self.left = Some(if let Ending::Faulted(stop) = ending { stop } else { Stop::RateLimited });
            self.dispositions.push((ticket, Disposition::LeavePending));
        }
        self.resolve_held();
    }

    fn resolve_held(&mut self) {
        for (ticket, ending, requeues) in self.held.drain(..) {
            let disposition = match ending {
                _ if ticket < self.requeue_before => Disposition::Requeue,
                Ending::RateLimited if requeues < MAX_REQUEUES => Disposition::Requeue,
                Ending::RateLimited => {
                    self.left = Some(Stop::RateLimited);
                    Disposition::LeavePending
                }
                _ => Disposition::Record,
            };
            self.dispositions.push((ticket, disposition));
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
