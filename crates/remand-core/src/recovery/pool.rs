//! Orders the members of a pool, which are equals.
//!
//! The member that can start soonest goes first, so that none is waited for while another is free. Among those that
//! can start now, the one that has the conversation in its prompt cache goes first. The others share by weight and load.

use std::sync::Arc;
use std::time::Instant;

use super::call::{Call, Candidate, CandidateState};
use super::{Health, Route};

/// A route's place in a pool.
#[derive(Clone, Debug)]
pub struct Membership {
    /// The pool's name.
    pub pool: Arc<str>,
    /// Its share of the traffic, where the members' mean is 1.
    pub weight: f64,
}

/// Counts a request against its member for as long as it is in flight.
#[derive(Debug)]
pub(super) struct Load<'a>(&'a Health);

impl<'a> Load<'a> {
    pub(super) fn on(route: &'a Route) -> Option<Self> {
        route.pool.as_ref().and(route.health()).inspect(|health| health.add_load(1)).map(Self)
    }
}

impl Drop for Load<'_> {
    fn drop(&mut self) {
        self.0.add_load(-1);
    }
}

/// Draws a member's turn; the lowest is first. Idle members come first in proportion to their weights, and one
/// with more than its share in flight less often.
pub(super) fn draw(route: &Route, rng: &mut fastrand::Rng) -> f64 {
    let Some(Membership { weight, .. }) = route.pool else { return 0.0 };
    let load = f64::from(route.health().map_or(0, Health::load));
    -(1.0 - rng.f64()).ln() * (1.0 + load / weight) / weight
}

impl Call<'_> {
    /// Keeps to the member of this name while that can start at once, unless this run has been answered by another.
    pub fn prefer(&mut self, name: &str) {
        let members = self.candidates.iter_mut().filter(|candidate| candidate.route.name == name);
        members.for_each(|member| member.turn = member.turn.min(-1.0));
    }

    /// Sorts each pool's members among the places that they hold. No request may be in flight.
    pub(super) fn sort_pools(&mut self, now: Instant) {
        let pool_of = |candidate: &Candidate<'_>| candidate.route.pool.as_ref().map(|member| member.pool.clone());
        for place in 0..self.candidates.len() {
            let Some(pool) = pool_of(&self.candidates[place]) else { continue };
            let members =
                (place..self.candidates.len()).filter(|at| pool_of(&self.candidates[*at]).as_ref() == Some(&pool));
            let ranked = members.map(|at| (self.rank(&self.candidates[at], now), at));
            if let Some((_, best)) = ranked.reduce(|best, other| if other.0 < best.0 { other } else { best }) {
                self.candidates.swap(place, best);
            }
        }
    }

    fn rank(&self, member: &Candidate<'_>, now: Instant) -> (bool, bool, Instant, u32, f64) {
        let Route { throttle, .. } = member.route;
        let waits = [
            member.not_before.map(|(start, _)| start),
            member.route.health().and_then(|health| health.held_until(now)),
            throttle.as_ref().map(|throttle| throttle.earliest(self.size.tokens, now)),
        ];
        let start = waits.into_iter().flatten().fold(now, Instant::max);
        (member.state != CandidateState::Open, !member.is_booked, start, member.failures, member.turn)
    }
}
