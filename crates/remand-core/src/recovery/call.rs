//! Getting one reply: which model to ask next, and when.

use std::time::{Duration, Instant};

use super::account::LOWEST_LIMIT;
use super::{InFlight, Load, Recovery, Route, RouteKind, pool};
use crate::{Class, Failure, Role, Stop, Unsupported, WaitCause};

/// A hint longer than this is not worth waiting for while another model is healthy.
const LONG_HINT: Duration = Duration::from_secs(10);

/// No model writes more tokens in one reply, so a cap that leaves this many needs no output limit.
const LONGEST_REPLY: u32 = 400_000;

/// The most times that one request is adjusted for one model. Each error names only one cause.
const MAX_ADJUSTMENTS: usize = 8;

/// The state of getting one reply from a list of models. [`Recovery::call`] begins one.
#[derive(Debug)]
pub struct Call<'a> {
    pub(super) role: Role,
    /// In the order in which they are tried.
    pub(super) candidates: Vec<Candidate<'a>>,
    pub(super) size: Size,
    /// Whether the output limit is the user's, and so not ours to change.
    pub(super) has_fixed_limit: bool,
    /// Why the latest model was given up on.
    pub(super) cause: Stop,
    /// Set by a failure that no other model may be asked to get round.
    pub(super) is_over: bool,
    /// The output that a batch's cap lets each request have.
    allowance: Option<u32>,
    /// Whether the allowance has been set aside for the next request.
    is_reserved: bool,
    /// The output limit at which a reply was last cut off, or 0.
    pub(super) cut_at: u32,
}

/// One model that a call may ask, with its retries and limits so far.
#[derive(Debug)]
pub(super) struct Candidate<'a> {
    /// The route's place in the caller's list.
    pub index: usize,
    pub route: &'a Route,
    pub state: CandidateState,
    pub failures: u32,
    pub long_timeouts: u32,
    pub not_before: Option<(Instant, WaitCause)>,
    pub limit: Option<u32>,
    pub limit_change: Option<LimitChange>,
    /// Whether the breaker has let the next request through.
    pub is_admitted: bool,
    /// Whether the throttle has given the next request its time.
    pub is_booked: bool,
    /// Whether that request must still be booked with the limits that other processes share.
    pub needs_shared_booking: bool,
    /// A cap's output limit that the model refused as more than it can write, so that it needs none.
    pub refused_limit: Option<u32>,
    /// What it has refused in this call.
    pub unsupported: Vec<Unsupported>,
    /// Its place among the members of its pool. The lowest is first.
    pub turn: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CandidateState {
    Open,
    InFlight,
    /// Not asked again unless the request shrinks.
    Overflowed,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LimitChange {
    Raised,
    Lowered,
}

/// The size of a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// An estimate of its tokens.
    pub tokens: u64,
    /// Whether it holds an exchange that may be dropped.
    pub can_shrink: bool,
}

/// What the next request may spend, as far as the run knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need {
    /// An estimate of its prompt.
    pub input_tokens: u64,
    /// The user's output limit.
    pub limit: Option<u32>,
    /// The output limit at which a reply to it was cut off, or 0.
    pub cut_at: u32,
    /// How many more models may be asked beside the first.
    pub hedges: u64,
}

/// What the driver does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Send a request, and report how it ends.
    Send(Order),
    /// Wait this long, then ask again.
    Wait(Duration),
    /// Trim the request to [`Recovery::context_limit`], tell [`Call::resize`], then ask again.
    Trim,
    /// Book a start with the limits that other processes share, tell [`Recovery::booked`], then ask again.
    Book {
        /// The route's place in the list given to [`Recovery::call`].
        route: usize,
        /// The longest wait that may be booked.
        longest: Duration,
    },
    /// Have the batch set this aside, tell [`Call::allow`] the output that it grants, then ask again.
    Reserve(Need),
    /// Give up on this reply.
    Stop(Stop),
}

/// One request to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    /// The route's place in the list given to [`Recovery::call`].
    pub route: usize,
    /// The output limit.
    pub max_tokens: Option<u32>,
    /// The request's place in the outcome's attempts.
    pub attempt: usize,
    pub(super) candidate: usize,
}

impl Call<'_> {
    /// Gives the size of the request after a trim.
    pub fn resize(&mut self, size: Size) {
        self.size = size;
    }

    /// The answer to a [`Step::Reserve`].
    pub fn allow(&mut self, output_tokens: u32) {
        (self.allowance, self.is_reserved) = (Some(output_tokens), true);
    }

    /// Whether a request that is still in flight has become pointless.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// What the request of `order` must do without: all that its model has refused, in this call or lately.
    pub fn unsupported(&self, order: Order, now: Instant) -> Vec<Unsupported> {
        let candidate = &self.candidates[order.candidate];
        let mut unsupported = candidate.route.health().map(|health| health.unsupported(now)).unwrap_or_default();
        unsupported.extend(&candidate.unsupported);
        unsupported
    }

    /// Returns whether the request goes again at once, without what `failure` says that the model does not take.
    /// That is no fault of the provider, so it uses up no resend.
    pub(super) fn adjust(&mut self, order: Order, failure: &Failure) -> bool {
        let known = &mut self.candidates[order.candidate].unsupported;
        let new = failure.unsupported().filter(|it| !known.contains(it) && known.len() < MAX_ADJUSTMENTS);
        known.extend(new);
        new.is_some()
    }

    pub(super) fn close(&mut self, candidate: usize, cause: Stop) {
        self.candidates[candidate].state = CandidateState::Closed;
        self.cause = cause;
    }

    pub(super) fn has_open_candidate(&self) -> bool {
        self.candidates.iter().any(|candidate| candidate.state == CandidateState::Open)
    }
}

/// How good a choice a candidate is. A lesser value is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Healthy,
    HeldUntil(Instant),
    RestingUntil(Instant),
}

impl<'a> Recovery<'a> {
    /// Begins to get one reply. The model that answered last goes first: it is known to work, and
    /// the history may hold its reasoning. `max_tokens` is the user's output limit, if any.
    pub fn call(
        &mut self,
        role: Role,
        routes: impl IntoIterator<Item = &'a Route>,
        size: Size,
        max_tokens: Option<u32>,
    ) -> Call<'a> {
        let candidate = |(index, route): (usize, &'a Route)| Candidate {
            index,
            route,
            state: CandidateState::Open,
            failures: 0,
            long_timeouts: 0,
            not_before: None,
            limit: max_tokens.or(route.default_limit),
            limit_change: None,
            is_admitted: false,
            is_booked: false,
            needs_shared_booking: false,
            refused_limit: None,
            unsupported: Vec::new(),
            turn: pool::draw(route, &mut self.rng),
        };
        let mut candidates: Vec<_> = routes.into_iter().enumerate().map(candidate).collect();
        let leader = self
            .answered
            .iter()
            .rev()
            .find_map(|route| candidates.iter().position(|candidate| std::ptr::eq(candidate.route, *route)));
        if let Some(leader) = leader {
            candidates[leader].turn = f64::NEG_INFINITY;
            candidates[..=leader].rotate_right(1);
        }
        let mut call = Call {
            role,
            candidates,
            size,
            has_fixed_limit: max_tokens.is_some(),
            cause: Stop::ModelUnavailable,
            is_over: false,
            allowance: None,
            is_reserved: false,
            cut_at: 0,
        };
        for (route, class) in &self.excluded {
            if let Some(candidate) = call.candidates.iter().position(|candidate| std::ptr::eq(candidate.route, *route))
            {
                call.close(candidate, Stop::from(*class));
            }
        }
        call
    }

    /// Decides the next step of `call`, while none of its requests is in flight.
    pub fn next(&mut self, call: &mut Call<'a>, now: Instant) -> Step {
        while !call.is_over {
            if now >= self.account.deadline {
                return Step::Stop(Stop::Deadline);
            }
            call.sort_pools(now);
            let Some((candidate, rank)) = self.choose(call, now) else { return self.shrink(call) };
            if let Err(stop) =
                self.account.affords(self.policy, call.candidates[candidate].route, call.size.tokens, call.cut_at)
            {
                return Step::Stop(stop);
            }
            match self.schedule(call, candidate, rank, now) {
                Some((start, cause)) if start > now => {
                    self.account.waited(call.candidates[candidate].route, cause, start - now, now);
                    return Step::Wait(start - now);
                }
                Some(_) if call.candidates[candidate].needs_shared_booking => {
                    return Step::Book {
                        route: call.candidates[candidate].index,
                        longest: self.end_of_queue(now) - now,
                    };
                }
                Some(_) if self.terms.is_capped && !call.is_reserved => {
                    return Step::Reserve(self.need(call, candidate));
                }
                Some(_) => return Step::Send(self.order(call, candidate, now)),
                None => {}
            }
        }
        Step::Stop(call.cause)
    }

    /// A request for this reply failed at `route` before the run was cut off and begun again. It has used
    /// up a resend, but one model always keeps a try.
    pub fn failed_before(&self, call: &mut Call<'a>, route: usize) {
        let Some(at) = call.candidates.iter().position(|candidate| candidate.index == route) else { return };
        if call.candidates[at].failures < self.policy.retries {
            call.candidates[at].failures += 1;
        } else if call
            .candidates
            .iter()
            .any(|candidate| candidate.index != route && candidate.state == CandidateState::Open)
        {
            call.close(at, Stop::Transient);
        }
    }

    /// The answer to a [`Step::Book`]: the wait, or `None` if it would be too long.
    pub fn booked(&mut self, call: &mut Call<'a>, route: usize, wait: Option<Duration>, now: Instant) {
        let Some(at) = call.candidates.iter().position(|candidate| candidate.index == route) else { return };
        match wait {
            Some(wait) => {
                (call.candidates[at].not_before, call.candidates[at].needs_shared_booking) =
                    (Some((now + wait, WaitCause::RateLimit)), false)
            }
            None => self.skip(call, at, Stop::QueueFull),
        }
    }

    /// Another model to start beside one that has been silent for `hedge_after`, if one is ready now.
    pub fn hedge(&mut self, call: &mut Call<'a>, now: Instant) -> Option<Order> {
        let (candidate, rank) = self.choose(call, now).filter(|(_, rank)| *rank == Rank::Healthy)?;
        let in_flight =
            call.candidates.iter().filter(|candidate| candidate.state == CandidateState::InFlight).count() as u64;
        self.account
            .affords(self.policy, call.candidates[candidate].route, call.size.tokens * (in_flight + 1), call.cut_at)
            .ok()?;
        self.schedule(call, candidate, rank, now)
            .filter(|(start, _)| *start <= now && !call.candidates[candidate].needs_shared_booking)?;
        Some(self.order(call, candidate, now))
    }

    /// The first healthy candidate or, with nowhere else to go, the one that is due first.
    fn choose(&mut self, call: &mut Call<'a>, now: Instant) -> Option<(usize, Rank)> {
        let mut best: Option<(usize, Rank)> = None;
        let mut passed_over = Vec::new();
        for at in 0..call.candidates.len() {
            let candidate = &mut call.candidates[at];
            if candidate.state != CandidateState::Open {
                continue;
            }
            let (held_until, resting) = match candidate.route.health() {
                Some(health) if candidate.is_admitted => (health.held_until(now), None),
                Some(health) => {
                    let condition = health.admit(self.policy.shortest_timeout(), now);
                    (condition.held_until, condition.resting)
                }
                None => (None, None),
            };
            candidate.is_admitted = resting.is_none();
            let rank = match (held_until, resting) {
                (Some(until), _) if !self.can_wait_until(until, now) => {
                    let (name, seconds) = (&candidate.route.name, (until - now).as_secs_f64().ceil());
                    self.account
                        .outcome
                        .note(format!("{name} asked for a wait of {seconds} s, more than this run may wait."));
                    let is_spent = resting.is_some_and(|(_, cause)| cause == Class::Quota);
                    self.skip(call, at, if is_spent { Stop::Quota } else { Stop::RateLimited });
                    continue;
                }
                (_, Some((until, cause))) => {
                    passed_over.push((at, Some(cause)));
                    Rank::RestingUntil(until)
                }
                (Some(until), None) if until - now > LONG_HINT => {
                    passed_over.push((at, None));
                    Rank::HeldUntil(until)
                }
                _ => Rank::Healthy,
            };
            if best.is_none_or(|(_, best)| rank < best) {
                best = Some((at, rank));
            }
            if rank == Rank::Healthy {
                break;
            }
        }
        for (at, rest) in passed_over.into_iter().filter(|(at, _)| best.is_some_and(|(chosen, _)| chosen > *at)) {
            let route = call.candidates[at].route;
            self.account.pass_over(route, rest.map_or(Stop::RateLimited, Stop::from));
            if let Some(cause) = rest {
                self.account.outcome.note(format!("{} was passed over: it is resting after `{cause}`.", route.name));
            }
        }
        best
    }

    fn skip(&mut self, call: &mut Call<'a>, at: usize, cause: Stop) {
        self.account.pass_over(call.candidates[at].route, cause);
        call.close(at, cause);
    }

    /// When the candidate's next request may start, and why no sooner. `None` means too late, and closes the candidate.
    fn schedule(&mut self, call: &mut Call<'a>, at: usize, rank: Rank, now: Instant) -> Option<(Instant, WaitCause)> {
        let candidate = &mut call.candidates[at];
        let (start, mut cause) = candidate.not_before.unwrap_or((now, WaitCause::Backoff));
        let mut start = start.max(now);
        if let Some(until) =
            candidate.route.health().and_then(|health| health.held_until(now)).filter(|until| *until > start)
        {
            (start, cause) = (self.after_hint(until, now), WaitCause::SharedRetryAfter);
        }
        if let Rank::RestingUntil(until) = rank {
            // This request is the probe. A batch has the time to wait until one is due.
            candidate.is_admitted = true;
            if self.policy.is_patient && self.can_wait_until(until, now) && until > start {
                (start, cause) = (until, WaitCause::Resting);
            }
        }
        if start >= self.account.deadline {
            self.skip(call, at, Stop::Deadline);
            return None;
        }
        // A place in the queue is booked only once all other waits are over, so it is never wasted.
        if let Some(throttle) = candidate.route.throttle.as_ref().filter(|_| !candidate.is_booked && start <= now) {
            let Some(booked) = throttle.book(call.size.tokens, now, self.end_of_queue(now)) else {
                self.skip(call, at, Stop::QueueFull);
                return None;
            };
            (start, cause) = (booked, WaitCause::RateLimit);
            (candidate.is_booked, candidate.needs_shared_booking) = (true, self.terms.shares_limits);
        }
        candidate.not_before = Some((start, cause));
        candidate.not_before
    }

    fn need(&self, call: &Call<'a>, at: usize) -> Need {
        Need {
            input_tokens: call.size.tokens,
            limit: call.candidates[at].limit.filter(|_| call.has_fixed_limit),
            cut_at: call.cut_at,
            hedges: self.policy.hedge_after.map_or(0, |_| call.candidates.len() as u64 - 1),
        }
    }

    fn order(&mut self, call: &mut Call<'a>, at: usize, now: Instant) -> Order {
        let candidate = &mut call.candidates[at];
        (candidate.state, candidate.is_admitted, candidate.is_booked) = (CandidateState::InFlight, false, false);
        if let (RouteKind::Remote(health), 0) = (&candidate.route.kind, candidate.failures) {
            health.earn(now);
        }
        let attempt = self.account.open(candidate.route, call.role, self.draft, now);
        let _load = Load::on(candidate.route);
        self.in_flight.push(InFlight { attempt, route: candidate.route, input_tokens: call.size.tokens, _load });
        call.is_reserved = false;
        let (route, limit) = (candidate.index, candidate.limit);
        Order { route, max_tokens: limit.into_iter().chain(self.allowance(call, at)).min(), attempt, candidate: at }
    }

    /// The output limit that keeps the next request within the run's caps and its batch's.
    fn allowance(&self, call: &Call<'a>, at: usize) -> Option<u32> {
        let Candidate { route, refused_limit, .. } = call.candidates[at];
        let of_batch = call.allowance.filter(|_| !call.has_fixed_limit).map(|limit| limit.min(route.highest_limit));
        // Each hedge's prompt is paid for too.
        let room =
            |requests: u64| self.account.room(self.policy, route, call.size.tokens * requests).map(|(room, _)| room);
        let room = room(self.need(call, at).hedges + 1).filter(|room| *room >= LOWEST_LIMIT).or_else(|| room(1));
        // Providers charge their rate limits for the whole limit, so a very high one is sent only after a cut.
        let is_after_cut = call.cut_at > 0 && route.health().is_some();
        let highest = if is_after_cut || call.has_fixed_limit { u32::MAX } else { route.highest_limit };
        let of_run = room.and_then(|room| u32::try_from(room).ok()).filter(|room| *room < LONGEST_REPLY);
        let limit = of_batch.into_iter().chain(of_run.map(|room| room.min(highest))).min()?;
        let is_refused = !call.has_fixed_limit && route.health().is_some_and(|health| health.refuses(limit));
        (route.is_model() && !is_refused && refused_limit.is_none_or(|refused| limit < refused)).then_some(limit)
    }

    /// When no model is left, those that overflowed get a request that is a third smaller.
    fn shrink(&mut self, call: &mut Call<'a>) -> Step {
        let mut overflowed =
            call.candidates.iter_mut().filter(|candidate| candidate.state == CandidateState::Overflowed).peekable();
        if !call.size.can_shrink || overflowed.peek().is_none() {
            return Step::Stop(call.cause);
        }
        overflowed.for_each(|candidate| (candidate.state, candidate.refused_limit) = (CandidateState::Open, None));
        self.context_limit = Some(call.size.tokens / 3 * 2);
        Step::Trim
    }

    /// The latest start that a rate limit's queue may give.
    fn end_of_queue(&self, now: Instant) -> Instant {
        if self.policy.is_patient {
            self.account.deadline
        } else {
            self.account.deadline.min(now + self.policy.max_wait)
        }
    }

    pub(super) fn can_wait_until(&self, until: Instant, now: Instant) -> bool {
        until.saturating_duration_since(now) <= self.policy.max_wait && until < self.account.deadline
    }

    /// Up to a tenth later than a hint, so that the runs which share it do not all wake together.
    pub(super) fn after_hint(&mut self, until: Instant, now: Instant) -> Instant {
        let wait = until.saturating_duration_since(now);
        let room = self.policy.max_wait.min(self.account.deadline.saturating_duration_since(now)).saturating_sub(wait);
        until + (wait / 10).min(room / 2).mul_f64(self.rng.f64())
    }
}
