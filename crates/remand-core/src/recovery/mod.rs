//! The only code that decides to retry, wait, fall back or stop.
//!
//! When a broken request and a wrong answer are handled in separate layers, their retries multiply.
//! [`Recovery`] handles both against one count and one deadline. It is told what happened and the
//! time, and answers with what to do; a driver does it:
//!
//! 1. [`call`](Recovery::call), then [`next`](Recovery::next) until a request succeeds or the call stops.
//! 2. If the reply calls tools or is paused, [`step`](Recovery::step), and back to 1.
//! 3. [`judged`](Recovery::judged) on a draft, or [`stalled`](Recovery::stalled) without one. On
//!    [`Next::Redraft`], back to 1, with the rejected drafts unless it [`starts_afresh`](Recovery::starts_afresh).
//! 4. [`finish`](Recovery::finish).
//!
//! ```
//! use std::time::{Duration, Instant};
//! use remand_core::recovery::{Policy, Recovery, Route, RouteKind, Size, Step, Terms};
//! use remand_core::{Class, Failure, Role};
//!
//! let (policy, now) = (Policy::default(), Instant::now());
//! let model = Route::new("lab/model", RouteKind::InProcess);
//! let mut recovery = Recovery::new("run_1".into(), &policy, Terms::default(), 7, now);
//!
//! let mut call = recovery.call(Role::Draft, [&model], Size::default(), None);
//! let Step::Send(order) = recovery.next(&mut call, now) else { unreachable!() };
//! recovery.failed(&mut call, order, &Failure::new(Class::Transient, "reset"), now);
//! assert!(matches!(recovery.next(&mut call, now), Step::Wait(wait) if wait >= Duration::from_millis(750)));
//! ```

mod account;
mod call;
mod copying;
pub mod governor;
mod health;
mod policy;
mod pool;
mod rules;
mod throttle;

use std::time::{Duration, Instant};

use account::Account;
pub use call::{Call, Need, Order, Size, Step};
pub use copying::CopyRecord;
pub use health::{Condition, Health};
pub use policy::{Policy, Price, Route, RouteKind, Timeouts};
use pool::Load;
pub use pool::Membership;
pub use throttle::{Charge, Throttle};

use crate::{AttemptResult, Class, Decision, Draft, Outcome, Role, Status, Stop, Usage, Verdict};

/// A run stops once the model has made the same failing tool call this many times in a row.
const MAX_SAME_FAILING_CALLS: u32 = 3;

/// The state of one run.
#[derive(Debug)]
pub struct Recovery<'a> {
    policy: &'a Policy,
    terms: Terms,
    rng: fastrand::Rng,
    account: Account,
    /// The number of the current draft, from 1.
    draft: u32,
    /// Model turns taken for it.
    steps: u32,
    /// Set once `escalate_to` has been called in: what had ended the drafting before.
    escalated_after: Option<Stop>,
    /// The routes that have answered, latest last.
    answered: Vec<&'a Route>,
    /// The routes that are not asked again in this run, and why.
    excluded: Vec<(&'a Route, Class)>,
    in_flight: Vec<InFlight<'a>>,
    context_limit: Option<u64>,
    is_committed: bool,
    /// Whether the current draft is written without sight of the earlier ones.
    is_afresh: bool,
    /// How many drafts in a row have been the one before again, with the same faults.
    repeats: u32,
}

/// A request that has not ended.
#[derive(Debug)]
struct InFlight<'a> {
    /// Its place in the outcome's attempts.
    attempt: usize,
    route: &'a Route,
    input_tokens: u64,
    _load: Option<Load<'a>>,
}

/// What differs between runs under one [`Policy`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// Whether there is more than one model to draft.
    pub has_fallback: bool,
    /// Whether `escalate_to` is set.
    pub can_escalate: bool,
    /// Whether the drafts may be edits to files, which a command judges. The same text may then be a new draft.
    pub edits_files: bool,
    /// Whether someone else keeps the rejected drafts in the history, so that no draft can start afresh.
    pub keeps_drafts: bool,
    /// Whether other processes draw on the same `rpm` and `tpm`, so that a request needs a [`Step::Book`] too.
    pub shares_limits: bool,
    /// Whether the run spends from a batch's cap, so that a request needs a [`Step::Reserve`].
    pub is_capped: bool,
    /// Whether a request can change something at the provider, so that one which may have been read is not sent again.
    pub has_effects: bool,
}

/// What follows a draft, or the failure to get one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Ask for another, from the models of [`Recovery::role`].
    Redraft,
    /// End the run. With [`Stop::Passed`], the draft is the answer.
    Stop(Stop),
}

impl<'a> Recovery<'a> {
    /// Begins a run at `now`. `seed` decides the jitter.
    pub fn new(id: String, policy: &'a Policy, terms: Terms, seed: u64, now: Instant) -> Self {
        Self {
            policy,
            terms,
            rng: fastrand::Rng::with_seed(seed),
            account: Account { outcome: Outcome::new(id), started: now, deadline: now + policy.deadline },
            draft: 1,
            steps: 1,
            escalated_after: None,
            answered: Vec::new(),
            excluded: Vec::new(),
            in_flight: Vec::new(),
            context_limit: None,
            is_committed: false,
            is_afresh: false,
            repeats: 0,
        }
    }

    /// The number of the current draft, from 1.
    pub fn draft(&self) -> u32 {
        self.draft
    }

    /// Which models write the next draft: the usual ones, or `escalate_to`.
    pub fn role(&self) -> Role {
        if self.escalated_after.is_some() { Role::Escalation } else { Role::Draft }
    }

    /// Whether the next draft is asked for without the rejected ones. A model that has copied its draft, or failed twice
    /// for the same reasons, does better when it cannot see them.
    pub fn starts_afresh(&self) -> bool {
        self.is_afresh
    }

    /// When the run must end.
    pub fn deadline(&self) -> Instant {
        self.account.deadline
    }

    /// The estimated tokens to which requests are trimmed, once an overflow has shown the need.
    pub fn context_limit(&self) -> Option<u64> {
        self.context_limit
    }

    /// The account so far.
    pub fn outcome(&self) -> &Outcome {
        &self.account.outcome
    }

    /// The account so far, for the driver to add tools and notes to.
    pub fn outcome_mut(&mut self) -> &mut Outcome {
        &mut self.account.outcome
    }

    /// The current reply cannot be taken back: the caller has a part of it, or the provider has acted on it.
    /// Whatever becomes of it, no other is asked for.
    pub fn commit(&mut self) {
        self.is_committed = true;
    }

    /// Whether the model may take another turn for this draft. Asked before its tools run, so that
    /// no tool acts when nobody could read its result.
    pub fn step(&mut self) -> Result<(), Stop> {
        self.steps += 1;
        if self.steps > self.policy.max_steps {
            Err(Stop::MaxSteps)
        } else if self.account.outcome.calls >= self.policy.max_calls {
            Err(Stop::MaxCalls)
        } else {
            Ok(())
        }
    }

    /// The waits before each further try of a tool that failed. Only an idempotent tool gets any.
    pub fn tool_retries(&mut self, is_idempotent: bool) -> impl Iterator<Item = Duration> + use<'a> {
        let (policy, mut rng) = (self.policy, self.rng.fork());
        let retries = if is_idempotent { policy.retries } else { 0 };
        (1..=retries).map(move |resend| policy.backoff_before(resend, &mut rng))
    }

    /// Whether to go on, now that one and the same tool call has failed `times` times in a row.
    pub fn tool_failed(&self, times: u32) -> Result<(), Stop> {
        if times >= MAX_SAME_FAILING_CALLS { Err(Stop::ToolLoop) } else { Ok(()) }
    }

    /// The judge has ruled on `text`, which `model` wrote.
    pub fn judged(&mut self, model: &str, text: &str, verdict: Verdict) -> Next {
        let outcome = &mut self.account.outcome;
        let may_copy = !self.terms.edits_files;
        let earlier = outcome.returned.last().filter(|earlier| may_copy && earlier.model == model);
        let fails_alike = earlier.is_some_and(|earlier| copying::fail_alike(&earlier.verdict, &verdict));
        // Turns that only call tools have no text, and differ all the same.
        let can_tell = fails_alike || !text.trim().is_empty();
        let is_copy = can_tell && earlier.is_some_and(|earlier| copying::is_copy(text, earlier));
        let record =
            self.answered.last().filter(|route| route.name == model).and_then(|route| route.copy_record.as_ref());
        if let Some(record) = record.filter(|_| earlier.is_some() && !self.is_afresh) {
            record.record(is_copy);
        }
        if verdict.passed() {
            (outcome.model, outcome.verdict) = (Some(model.to_owned()), Some(verdict));
            return Next::Stop(Stop::Passed);
        }
        self.repeats = if is_copy && fails_alike { self.repeats + 1 } else { 0 };
        let decision = verdict.decision;
        outcome.verdict = Some(verdict.clone());
        let rejected_text = (!verdict.holds_secret).then(|| text.to_owned());
        outcome.returned.push(Draft { draft: self.draft, model: model.to_owned(), verdict, rejected_text });

        match self.escalated_after {
            _ if decision == Decision::Fail => Next::Stop(Stop::VerdictFail),
            Some(stop) => Next::Stop(stop),
            None if self.is_committed => Next::Stop(Stop::MaxAttempts),
            // The first repeat led to a fresh start, and that has changed nothing.
            None if self.repeats > 1 => self.escalate(Stop::Repeated),
            None if self.draft >= self.policy.max_attempts => self.escalate(Stop::MaxAttempts),
            None if self.repeats > 0 && self.terms.keeps_drafts => self.escalate(Stop::Repeated),
            None => {
                self.is_afresh = !self.terms.keeps_drafts
                    && (is_copy || fails_alike || (may_copy && record.is_some_and(|record| record.withholds())));
                self.redraft()
            }
        }
    }

    /// No draft could be had, because of `stop`.
    pub fn stalled(&mut self, stop: Stop) -> Next {
        let is_hard_limit = matches!(
            stop,
            Stop::Deadline
                | Stop::MaxCalls
                | Stop::MaxTotalTokens
                | Stop::MaxCost
                | Stop::ContentFilter
                | Stop::Overloaded
                | Stop::Cancelled
        );
        match self.escalated_after {
            _ if is_hard_limit || self.is_committed || self.account.outcome.returned.is_empty() => Next::Stop(stop),
            Some(earlier) => Next::Stop(earlier),
            None => self.escalate(stop),
        }
    }

    /// What it means for the run that a judge's call ended with `stop`. It is never a verdict.
    pub fn unjudged(&self, stop: Stop) -> Stop {
        match stop {
            Stop::Deadline
            | Stop::MaxCalls
            | Stop::MaxTotalTokens
            | Stop::MaxCost
            | Stop::Cancelled
            | Stop::Overloaded => stop,
            _ => Stop::JudgeUnavailable,
        }
    }

    fn escalate(&mut self, stop: Stop) -> Next {
        if !self.terms.can_escalate {
            return Next::Stop(stop);
        }
        // A stronger model may have a larger context too.
        (self.escalated_after, self.context_limit, self.is_afresh) = (Some(stop), None, false);
        self.redraft()
    }

    fn redraft(&mut self) -> Next {
        (self.draft, self.steps) = (self.draft + 1, 1);
        Next::Redraft
    }

    /// Whether [`finish`](Self::finish) has taken the account.
    pub fn is_finished(&self) -> bool {
        self.account.outcome.id.is_empty()
    }

    /// The run ends, with `stop`, while requests are in flight. They are paid for all the same: each one's prompt,
    /// and the `output_tokens` that have come. Returns their places in the outcome's attempts.
    pub fn interrupt(&mut self, stop: Stop, output_tokens: u64, now: Instant) -> Vec<usize> {
        let mut places = Vec::new();
        // Once output has come, only one is left.
        for InFlight { attempt, route, input_tokens, .. } in self.in_flight.drain(..) {
            let usage = if route.is_model() { Usage::new(input_tokens, output_tokens) } else { Usage::default() };
            let result =
                if stop == Stop::Deadline { AttemptResult::Failed(Class::Timeout) } else { AttemptResult::Cancelled };
            self.account.close(attempt, route, result, usage, now);
            self.account.outcome.attempts[attempt].error =
                (stop == Stop::Deadline).then(|| "cut off at the deadline".into());
            places.push(attempt);
        }
        places
    }

    /// Ends the run with its answer, or with what stopped it. An answer that has no passing verdict is dropped.
    pub fn finish(&mut self, end: Result<String, Stop>, now: Instant) -> Outcome {
        let elapsed = self.account.elapsed_ms(now);
        self.interrupt(end.as_ref().err().copied().unwrap_or(Stop::Cancelled), 0, now);
        self.account.cut_wait(now);
        let is_passed = self.account.outcome.verdict.as_ref().is_some_and(Verdict::passed);
        let end = end.and_then(|answer| if is_passed { Ok(answer) } else { Err(Stop::JudgeUnavailable) });
        let errors = if end.is_ok() { Vec::new() } else { self.account.unresolved_errors() };

        let mut outcome = std::mem::replace(&mut self.account.outcome, Outcome::new(String::new()));
        outcome.duration_ms = elapsed;
        match end {
            Ok(answer) => {
                (outcome.status, outcome.stop, outcome.output) = (Status::Accepted, Stop::Passed, Some(answer))
            }
            Err(stop) => {
                outcome.stop = stop;
                let is_rejected = outcome.was_rejected();
                outcome.status = if is_rejected { Status::Rejected } else { Status::Failed };
                let details = outcome.reasons().iter().filter(|_| is_rejected).chain(&errors).chain(&outcome.notes);
                let summary = match stop {
                    Stop::Transient | Stop::Timeout | Stop::MaxAttempts if self.is_committed => {
                        "The reply was broken or rejected, and no other could replace it: its client or its provider had it already."
                    }
                    _ if self.terms.has_fallback => stop.explain_after_fallback(),
                    _ => stop.explain(),
                };
                outcome.error = Some(details.fold(summary.to_owned(), |text, detail| text + "\n- " + detail));
            }
        }
        outcome
    }
}
