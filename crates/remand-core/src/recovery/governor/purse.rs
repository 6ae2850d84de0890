//! Keeps a batch under its caps, by setting aside for each request what it may cost.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use super::{Bounds, Halt};
use crate::Usage;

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
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), cost: self.cost + other.cost }
    }
}

impl Sub for Spend {
    type Output = Self;

    /// Never less than nothing.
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
pub(super) struct Purse {
    pub spending: Spending,
    reserved: Spend,
    reservations: usize,
}

impl Purse {
    pub(super) fn new(spending: Spending) -> Self {
        Self { spending, reserved: Spend::default(), reservations: 0 }
    }

    pub(super) fn pay(&mut self, spend: Spend) {
        self.spending.total = self.spending.total + spend;
    }

    /// Sets aside the most that a request with a prompt of about `tokens` is expected to cost. An
    /// error of `None` says to ask again when another request has ended.
    pub(super) fn reserve(&mut self, bounds: &Bounds, tokens: u64) -> Result<Spend, Option<Halt>> {
        let excess = self.spending.excess.unwrap_or_default();
        let usage = Usage {
            input_tokens: tokens.saturating_add(excess.input_tokens),
            output_tokens: excess.output_tokens.max(bounds.output_limit),
        };
        let need = Spend { tokens: usage.total(), cost: bounds.price.of(usage) };
        // With no output limit, those in flight may run longer than any before them.
        let margin = if bounds.output_limit == 0 { self.reserved } else { Spend::default() };
        let total = self.spending.total + self.reserved + margin + need;
        let passed = if bounds.max_tokens.is_some_and(|cap| total.tokens > cap) {
            Some(Halt::MaxTokens)
        } else {
            bounds.max_cost.filter(|cap| total.cost > *cap).map(|_| Halt::MaxCost)
        };
        // Until one request has shown what a request costs, it goes alone.
        if self.reservations > 0 && (passed.is_some() || self.spending.excess.is_none()) {
            return Err(None);
        }
        if passed.is_some() {
            return Err(passed);
        }
        (self.reserved, self.reservations) = (self.reserved + need, self.reservations + 1);
        Ok(need)
    }

    pub(super) fn release(&mut self, reserved: Option<Spend>) {
        let Some(reserved) = reserved else { return };
        self.reservations -= 1;
        self.reserved = if self.reservations == 0 { Spend::default() } else { self.reserved - reserved };
    }

    /// A prompt of about `tokens` came to `usage`.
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
