//! Everything that a mock is told before it starts.

use serde::Deserialize;

use crate::reply::{MAX_SECONDS, check_seconds};
use crate::{Reply, Strict};

/// The replies of a mock, and how it behaves around them.
///
/// A request meets `key`, `rate_limit`, the provider's rules, `context_limit` and the random faults, in that order.
/// Only one that passes them all uses up a reply.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a script: a table with `replies`")]
pub struct Script {
    /// Played in order, and the last one repeats. With none, the mock echoes.
    pub replies: Vec<Reply>,
    /// The provider whose rules, errors, ids and reasoning style to take on, in the dialects that it speaks.
    pub strict: Option<Strict>,
    /// The share of requests, from 0 to 1, that get a random fault.
    pub fault_rate: f64,
    /// The faults to draw from. Empty means all that end by themselves: not `Stall` or `Silence`.
    pub faults: Vec<Fault>,
    /// The same seed gives the same faults in the same order.
    pub seed: u64,
    /// Seconds before every reply.
    pub latency: f64,
    /// Requests a second, in bursts of up to one second's worth. The rest get a 429.
    pub rate_limit: Option<f64>,
    /// Whether those 429s say how long to wait.
    pub rate_limit_hints: bool,
    /// A prompt of more tokens gets an overflow error. A token is four bytes of message text.
    pub context_limit: Option<u64>,
    /// The only API key accepted. With none, any request is.
    pub key: Option<String>,
    /// Makes every literal end in `..Script::default()`, so that fields can be added.
    #[doc(hidden)]
    #[serde(skip)]
    pub _more: (),
}

/// A random fault. Each is one that a resend can cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fault {
    /// Status 500.
    ServerError,
    /// Status 503.
    Unavailable,
    /// Status 429, with no hint.
    RateLimited,
    /// [`Reply::reset`].
    Reset,
    /// [`Reply::cut`].
    Cut,
    /// [`Reply::error_after`].
    ErrorAfter,
    /// [`Reply::empty`].
    Empty,
    /// [`Reply::stall`].
    Stall,
    /// [`Reply::silence`].
    Silence,
}

impl Fault {
    pub(crate) const SELF_ENDING: &[Self] = &[
        Self::ServerError,
        Self::Unavailable,
        Self::RateLimited,
        Self::Reset,
        Self::Cut,
        Self::ErrorAfter,
        Self::Empty,
    ];

    pub(crate) fn reply(self) -> Reply {
        const FRAGMENT: &str = "This reply broke off";
        match self {
            Self::ServerError => Reply::status(500),
            Self::Unavailable => Reply::status(503),
            Self::RateLimited => Reply::status(429),
            Self::Reset => Reply::reset(),
            Self::Cut => Reply::cut(FRAGMENT),
            Self::ErrorAfter => Reply::error_after(FRAGMENT),
            Self::Empty => Reply::empty(),
            Self::Stall => Reply::stall(FRAGMENT),
            Self::Silence => Reply::silence(),
        }
    }
}

impl Script {
    /// Says why this script cannot be played, if it cannot.
    pub(crate) fn check(&self) -> Result<(), String> {
        if !(0.0..=1.0).contains(&self.fault_rate) {
            return Err(format!("`fault_rate` is {}; give a share from 0 to 1, such as 0.3", self.fault_rate));
        }
        if let Some(rate) = self.rate_limit.filter(|rate| !(1.0 / MAX_SECONDS..f64::INFINITY).contains(rate)) {
            return Err(format!("`rate_limit` is {rate}; give a positive number of requests a second"));
        }
        check_seconds("latency", self.latency)?;
        (1..).zip(&self.replies).try_for_each(|(n, reply)| reply.check().map_err(|why| format!("reply {n}: {why}")))
    }
}
