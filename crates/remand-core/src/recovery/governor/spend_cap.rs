//! Keeps a batch under its caps, by giving each request an output limit and setting aside what that may cost.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use super::{Bounds, Halt, Need};
use crate::Usage;
use crate::recovery::account::LOWEST_LIMIT;

/// The output limit of a request that has none of the user's, while the cap is far. Nearly every model takes it.
const USUAL_LIMIT: u64 = 4096;

/// Tokens, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spend {
    /// Read and written together.
    pub tokens: u64,
    /// In the currency of the providers' prices; 0 where there are none.
    pub cost: f64,
}

impl Spend {
    /// These tokens at this cost.
    pub const fn new(tokens: u64, cost: f64) -> Self {
        Self { tokens, cost }
    }

    pub(super) fn share(self, among: u64) -> Self {
        Self::new(self.tokens / among, self.cost / among as f64)
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), cost: self.cost + other.cost }
    }
}

impl Sub for Spend {
    type Output = Self;

    /// Saturates at zero.
    fn sub(self, other: Self) -> Self {
        let cost = (self.cost - other.cost).max(0.0);
        Self { tokens: self.tokens.saturating_sub(other.tokens), cost }
    }
}

/// What a batch must remember between its runs to keep its caps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spending {
    /// All that it has spent.
    pub total: Spend,
    /// The most that any request has used beyond the estimate of its prompt, if any has been answered.
    pub excess: Option<Usage>,
}

#[derive(Debug)]
pub(super) struct SpendCap {
    pub spending: Spending,
    reserved: Spend,
    reservations: usize,
}

impl SpendCap {
    pub(super) fn new(spending: Spending) -> Self {
        Self { spending, reserved: Spend::default(), reservations: 0 }
    }

    pub(super) fn pay(&mut self, spend: Spend) {
        self.spending.total = self.spending.total + spend;
    }

    /// What is spent or set aside.
    pub(super) fn taken(&self) -> Spend {
        self.spending.total + self.reserved
    }

    /// Reserves the most that a request can cost. Returns that amount, and the output limit that enforces
    /// it. An error of `None` says to ask again when another request has ended.
    pub(super) fn reserve(&mut self, bounds: &Bounds, need: Need) -> Result<(Spend, u32), Option<Halt>> {
        let excess = self.spending.excess.unwrap_or_default();
        let (requests, input) = (need.hedges + 1, need.input_tokens.saturating_add(excess.input_tokens));
        let (room, halt) = self.room(bounds, requests, input);

        let (longest, cut_at) = (excess.output_tokens, u64::from(need.cut_at));
        let (least, wanted) = match need.limit.map(|limit| longest.max(limit.into())) {
            Some(limit) => (limit, limit),
            None if self.spending.excess.is_none() => (1.max(2 * cut_at), USUAL_LIMIT.max(4 * cut_at)),
            None => {
                let share = (room / bounds.concurrency as u64).clamp(LOWEST_LIMIT, USUAL_LIMIT);
                (longest.max(2 * cut_at).max(1), share.max(longest.saturating_mul(2)).max(4 * cut_at))
            }
        };
        // Requests go one at a time until the first reply shows what one costs.
        if self.reservations > 0 && (room < wanted || self.spending.excess.is_none()) {
            return Err(None);
        }
        if room < least {
            return Err(Some(halt));
        }
        let output = wanted.min(room);
        let usage = Usage::new(input.saturating_mul(requests), output.saturating_mul(requests));
        let spend = Spend::new(usage.total(), bounds.price.of(usage));
        (self.reserved, self.reservations) = (self.reserved + spend, self.reservations + 1);
        Ok((spend, output.try_into().unwrap_or(u32::MAX)))
    }

    /// The output tokens that fit for each of some `requests` after their `input`, and the nearer cap.
    fn room(&self, bounds: &Bounds, requests: u64, input: u64) -> (u64, Halt) {
        let taken = self.taken();
        let by_tokens =
            bounds.max_tokens.map(|cap| (cap.saturating_sub(taken.tokens) / requests).saturating_sub(input));
        let by_cost = bounds.max_cost.map(|cap| bounds.price.output_for((cap - taken.cost) / requests as f64, input));
        let (by_tokens, by_cost) = (by_tokens.unwrap_or(u64::MAX), by_cost.unwrap_or(u64::MAX));
        if by_tokens <= by_cost { (by_tokens, Halt::MaxTokens) } else { (by_cost, Halt::MaxCost) }
    }

    pub(super) fn release(&mut self, reserved: Option<Spend>) {
        let Some(reserved) = reserved else { return };
        self.reservations -= 1;
        self.reserved = if self.reservations == 0 { Spend::default() } else { self.reserved - reserved };
    }

    /// Records the real `usage` of a prompt estimated at `tokens`, to correct later estimates.
    pub(super) fn learn(&mut self, tokens: u64, usage: Usage) {
        // A cached answer or a function's shows nothing of what a request costs.
        if usage.total() == 0 {
            return;
        }
        let excess = self.spending.excess.get_or_insert_default();
        excess.input_tokens = excess.input_tokens.max(usage.input_tokens.saturating_sub(tokens));
        excess.output_tokens = excess.output_tokens.max(usage.output_tokens);
    }
}
