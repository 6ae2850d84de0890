//! Getting one reply: which model to ask next, and when.

use std::time::{Duration, Instant};

use super::account::LOWEST_LIMIT;
use super::{InFlight, Recovery, Route, RouteKind};
use crate::{Class, Role, Stop, WaitCause};

/// A hint longer than this is not worth waiting for while another model is healthy.
const LONG_HINT: Duration = Duration::from_secs(10);

/// No model writes more tokens in one reply, so a cap that leaves this many needs no output limit.
const LONGEST_REPLY: u32 = 400_000;

/// The effort to get one reply out of a list of models. [`Recovery::call`] begins one.
#[derive(Debug)]
pub struct Call<'a> {
    pub(super) role: Role,
    /// In the order in which they are tried.
    pub(super) lanes: Vec<Lane<'a>>,
    pub(super) size: Size,
    /// Whether the output limit is the user's, and so not ours to change.
    pub(super) has_fixed_limit: bool,
    /// Why the model that left last did so.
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

/// One model's part in a call.
#[derive(Debug)]
pub(super) struct Lane<'a> {
    /// The route's place in the caller's list.
    pub index: usize,
    pub route: &'a Route,
    pub state: LaneState,
    pub failures: u32,
    pub long_silences: u32,
    pub not_before: Option<(Instant, WaitCause)>,
    pub limit: Option<u32>,
    pub limit_change: Option<LimitChange>,
    /// Whether the breaker has let the next request through.
    pub is_admitted: bool,
    /// Whether the throttle has given the next request its time.
    pub is_booked: bool,
    /// Whether it has yet to get one from the limits that other processes share.
    pub owes_booking: bool,
    /// A cap's output limit that the model refused as more than it can write, so that it needs none.
    pub refused_limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LaneState {
    Open,
    InFlight,
    /// Out, unless the request shrinks.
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
    pub(super) lane: usize,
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

    pub(super) fn close(&mut self, lane: usize, cause: Stop) {
        self.lanes[lane].state = LaneState::Closed;
        self.cause = cause;
    }

    pub(super) fn has_open_lane(&self) -> bool {
        self.lanes.iter().any(|lane| lane.state == LaneState::Open)
    }
}

/// How good a choice a lane is. A lesser value is better.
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
        let lane = |(index, route): (usize, &'a Route)| Lane {
            index,
            route,
            state: LaneState::Open,
            failures: 0,
            long_silences: 0,
            not_before: None,
            limit: max_tokens.or(route.default_limit),
            limit_change: None,
            is_admitted: false,
            is_booked: false,
            owes_booking: false,
            refused_limit: None,
        };
        let mut lanes: Vec<_> = routes.into_iter().enumerate().map(lane).collect();
        let leader =
            self.answered.iter().rev().find_map(|route| lanes.iter().position(|lane| std::ptr::eq(lane.route, *route)));
        if let Some(leader) = leader {
            lanes[..=leader].rotate_right(1);
        }
        let mut call = Call {
            role,
            lanes,
            size,
            has_fixed_limit: max_tokens.is_some(),
            cause: Stop::ModelUnavailable,
            is_over: false,
            allowance: None,
            is_reserved: false,
            cut_at: 0,
        };
        for (route, class) in &self.benched {
            if let Some(lane) = call.lanes.iter().position(|lane| std::ptr::eq(lane.route, *route)) {
                call.close(lane, Stop::from(*class));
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
            let Some((lane, rank)) = self.choose(call, now) else { return self.shrink(call) };
            if let Err(stop) = self.account.affords(self.policy, call.lanes[lane].route, call.size.tokens, call.cut_at)
            {
                return Step::Stop(stop);
            }
            match self.schedule(call, lane, rank, now) {
                Some((start, cause)) if start > now => {
                    self.account.waited(call.lanes[lane].route, cause, start - now, now);
                    return Step::Wait(start - now);
                }
                Some(_) if call.lanes[lane].owes_booking => {
                    return Step::Book { route: call.lanes[lane].index, longest: self.end_of_queue(now) - now };
                }
                Some(_) if self.terms.is_capped && !call.is_reserved => return Step::Reserve(self.need(call, lane)),
                Some(_) => return Step::Send(self.order(call, lane, now)),
                None => {}
            }
        }
        Step::Stop(call.cause)
    }

    /// A request for this reply failed at `route` before the run was cut off and begun again. It has used
    /// up a resend, but one model always keeps a try.
    pub fn failed_before(&self, call: &mut Call<'a>, route: usize) {
        let Some(at) = call.lanes.iter().position(|lane| lane.index == route) else { return };
        if call.lanes[at].failures < self.policy.retries {
            call.lanes[at].failures += 1;
        } else if call.lanes.iter().any(|lane| lane.index != route && lane.state == LaneState::Open) {
            call.close(at, Stop::Transient);
        }
    }

    /// The answer to a [`Step::Book`]: the wait, or `None` if it would be too long.
    pub fn booked(&mut self, call: &mut Call<'a>, route: usize, wait: Option<Duration>, now: Instant) {
        let Some(at) = call.lanes.iter().position(|lane| lane.index == route) else { return };
        match wait {
            Some(wait) => {
                (call.lanes[at].not_before, call.lanes[at].owes_booking) =
                    (Some((now + wait, WaitCause::RateLimit)), false)
            }
            None => self.skip(call, at, Stop::QueueFull),
        }
    }

    /// Another model to start beside one that has been silent for `hedge_after`, if one is ready now.
    pub fn hedge(&mut self, call: &mut Call<'a>, now: Instant) -> Option<Order> {
        let (lane, rank) = self.choose(call, now).filter(|(_, rank)| *rank == Rank::Healthy)?;
        let in_flight = call.lanes.iter().filter(|lane| lane.state == LaneState::InFlight).count() as u64;
        self.account
            .affords(self.policy, call.lanes[lane].route, call.size.tokens * (in_flight + 1), call.cut_at)
            .ok()?;
        self.schedule(call, lane, rank, now).filter(|(start, _)| *start <= now && !call.lanes[lane].owes_booking)?;
        Some(self.order(call, lane, now))
    }

    /// The first healthy lane or, with nowhere else to go, the one that is due first.
    fn choose(&mut self, call: &mut Call<'a>, now: Instant) -> Option<(usize, Rank)> {
        let mut best: Option<(usize, Rank)> = None;
        let mut passed_over = Vec::new();
        for at in 0..call.lanes.len() {
            let lane = &mut call.lanes[at];
            if lane.state != LaneState::Open {
                continue;
            }
            let (held_until, resting) = match lane.route.health() {
                Some(health) if lane.is_admitted => (health.held_until(now), None),
                Some(health) => {
                    let condition = health.admit(self.policy.patience(), now);
                    (condition.held_until, condition.resting)
                }
                None => (None, None),
            };
            lane.is_admitted = resting.is_none();
            let rank = match (held_until, resting) {
                (Some(until), _) if !self.can_wait_until(until, now) => {
                    let (name, seconds) = (&lane.route.name, (until - now).as_secs_f64().ceil());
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
            let route = call.lanes[at].route;
            self.account.pass_over(route, rest.map_or(Stop::RateLimited, Stop::from));
            if let Some(cause) = rest {
                self.account.outcome.note(format!("{} was passed over: it is resting after `{cause}`.", route.name));
            }
        }
        best
    }

    fn skip(&mut self, call: &mut Call<'a>, at: usize, cause: Stop) {
        self.account.pass_over(call.lanes[at].route, cause);
        call.close(at, cause);
    }

    /// When the lane's next request may start, and why no sooner. `None` closes the lane, because that is too late.
    fn schedule(&mut self, call: &mut Call<'a>, at: usize, rank: Rank, now: Instant) -> Option<(Instant, WaitCause)> {
        let lane = &mut call.lanes[at];
        let (start, mut cause) = lane.not_before.unwrap_or((now, WaitCause::Backoff));
        let mut start = start.max(now);
        if let Some(until) =
            lane.route.health().and_then(|health| health.held_until(now)).filter(|until| *until > start)
        {
            (start, cause) = (self.after_hint(until, now), WaitCause::SharedRetryAfter);
        }
        if let Rank::RestingUntil(until) = rank {
            // This request is the probe. A batch has the time to wait until one is due.
            lane.is_admitted = true;
            if self.policy.is_patient && self.can_wait_until(until, now) && until > start {
                (start, cause) = (until, WaitCause::Resting);
            }
        }
        if start >= self.account.deadline {
            self.skip(call, at, Stop::Deadline);
            return None;
        }
        // A place in the queue is booked only once all other waits are over, so it is never wasted.
        if let Some(throttle) = lane.route.throttle.as_ref().filter(|_| !lane.is_booked && start <= now) {
            let Some(booked) = throttle.book(call.size.tokens, now, self.end_of_queue(now)) else {
                self.skip(call, at, Stop::QueueFull);
                return None;
            };
            (start, cause) = (booked, WaitCause::RateLimit);
            (lane.is_booked, lane.owes_booking) = (true, self.terms.shares_limits);
        }
        lane.not_before = Some((start, cause));
        lane.not_before
    }

    fn need(&self, call: &Call<'a>, at: usize) -> Need {
        Need {
            input_tokens: call.size.tokens,
            limit: call.lanes[at].limit.filter(|_| call.has_fixed_limit),
            cut_at: call.cut_at,
            hedges: self.policy.hedge_after.map_or(0, |_| call.lanes.len() as u64 - 1),
        }
    }

    fn order(&mut self, call: &mut Call<'a>, at: usize, now: Instant) -> Order {
        let lane = &mut call.lanes[at];
        (lane.state, lane.is_admitted, lane.is_booked) = (LaneState::InFlight, false, false);
        if let (RouteKind::Remote(health), 0) = (&lane.route.kind, lane.failures) {
            health.earn(now);
        }
        let attempt = self.account.open(lane.route, call.role, self.draft, now);
        self.in_flight.push(InFlight { attempt, route: lane.route, input_tokens: call.size.tokens });
        call.is_reserved = false;
        let (route, limit) = (lane.index, lane.limit);
        Order { route, max_tokens: limit.into_iter().chain(self.allowance(call, at)).min(), attempt, lane: at }
    }

    /// The output limit that keeps the next request within the run's caps and its batch's.
    fn allowance(&self, call: &Call<'a>, at: usize) -> Option<u32> {
        let Lane { route, refused_limit, .. } = call.lanes[at];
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

    /// With every model out, those that overflowed get a request that is a third smaller.
    fn shrink(&mut self, call: &mut Call<'a>) -> Step {
        let mut overflowed = call.lanes.iter_mut().filter(|lane| lane.state == LaneState::Overflowed).peekable();
        if !call.size.can_shrink || overflowed.peek().is_none() {
            return Step::Stop(call.cause);
        }
        overflowed.for_each(|lane| (lane.state, lane.refused_limit) = (LaneState::Open, None));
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
