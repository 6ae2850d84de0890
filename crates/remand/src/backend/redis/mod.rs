//! State that several processes share through Redis: the cache, rate limits, models' rests and keys' spending.
//!
//! Redis only ever adds to what a process knows by itself. When it is away, every method here
//! answers as if it held nothing, and the process goes on by its own state.

#[cfg_attr(not(feature = "redis"), path = "absent.rs")]
mod connection;
#[cfg(feature = "sqlite")]
pub(crate) mod key_limits;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use connection::RedisConnection;
use remand_core::recovery::{Policy, Route, RouteKind};
use remand_core::{Class, Secret};

use crate::Error;
use crate::support::key::{Key, KeyWriter};
use crate::support::lock;

/// Holds the format's version, so that releases which disagree on it do not meet.
const PREFIX: &str = "remand:1:";

/// How old a process's knowledge of other processes' rests may be.
const FRESH_FOR: Duration = Duration::from_millis(100);

/// `Throttle::book`, on the server's clock and in one step. It takes a cost and a slack for each of
/// the two limits and the longest wait, all in microseconds, and returns the wait or nothing.
const BOOK: &str = "
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local paid_off, start = redis.call('HMGET', KEYS[1], 1, 2), now
for i = 1, 2 do
  paid_off[i] = tonumber(paid_off[i]) or 0
  start = math.max(start, paid_off[i] - ARGV[2 * i])
end
if start - now > tonumber(ARGV[5]) then return {} end
for i = 1, 2 do
  if ARGV[2 * i - 1] ~= '0' then
    redis.call('HSET', KEYS[1], i, string.format('%d', math.max(paid_off[i], start) + ARGV[2 * i - 1]))
  end
end
redis.call('PEXPIRE', KEYS[1], string.format('%d', (start - now) / 1000 + 300000))
return {string.format('%d', start - now)}";

const SETTLE: &str =
    "if redis.call('HEXISTS', KEYS[1], 2) == 1 then redis.call('HINCRBY', KEYS[1], 2, ARGV[1]) end return {}";

/// Sets a key to a value for so many milliseconds, unless it would live longer as it is.
const PROLONG: &str = "if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[2]) then redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end return {}";

/// A key's value and the milliseconds that it has left, or nothing.
const RECALL: &str = "
local value = redis.call('GET', KEYS[1])
return value and {value, string.format('%d', redis.call('PTTL', KEYS[1]))} or {}";

pub(crate) struct RedisState(RedisConnection);

/// One model's keys. They are hashes, so Redis learns no address and no API key.
pub(crate) struct RedisKeys {
    hold: String,
    rest: String,
    limits: String,
    pulled: Mutex<Option<Instant>>,
}

impl RedisKeys {
    pub(crate) fn new(base_url: &str, key: Option<&Secret>, model: &str) -> Self {
        let mut writer = KeyWriter::default();
        let account = writer.text(base_url).text(key.map_or("", Secret::expose)).key();
        let model = writer.text(model).key();
        Self {
            hold: name("hold", model),
            rest: name("rest", model),
            limits: name("limits", account),
            pulled: Mutex::default(),
        }
    }
}

fn name(kind: &str, key: Key) -> String {
    format!("{PREFIX}{kind}:{}", blake3::Hash::from(key))
}

impl RedisState {
    pub(crate) fn new(url: &Secret) -> Result<Self, Error> {
        RedisConnection::new(url).map(Self)
    }

    /// Takes on the waits and the rest that other processes have learned of.
    pub(crate) async fn pull(&self, keys: &RedisKeys, route: &Route, policy: &Policy, now: Instant) {
        let RouteKind::Remote(health) = &route.kind else { return };
        {
            let mut pulled = lock(&keys.pulled);
            if pulled.is_some_and(|pulled| now.saturating_duration_since(pulled) < FRESH_FOR) {
                return;
            }
            *pulled = Some(now);
        }
        let (hold, rest) = tokio::join!(self.recall(&keys.hold), self.recall(&keys.rest));
        if let Some((_, left)) = hold {
            health.hold(now + left);
        }
        if let Some((cause, left)) =
            rest.and_then(|(cause, left)| Some((Class::ALL.iter().find(|class| class.as_str() == cause)?, left)))
        {
            health.rest_until(*cause, now + left, policy);
        }
    }

    /// Tells other processes of the model's wait and rest, after it has failed.
    pub(crate) async fn push(&self, keys: &RedisKeys, route: &Route, now: Instant) {
        let RouteKind::Remote(health) = &route.kind else { return };
        let condition = health.condition(now);
        // A cooldown after timeouts is not shared, since other processes may allow more time.
        let rest = condition
            .resting
            .filter(|(_, cause)| *cause != Class::Timeout)
            .map(|(until, cause)| (&keys.rest, cause, until));
        for (key, cause, until) in
            condition.held_until.map(|until| (&keys.hold, Class::RateLimited, until)).into_iter().chain(rest)
        {
            self.prolong(key, cause.to_string(), until.saturating_duration_since(now)).await;
        }
    }

    /// Books a start within the provider's `rpm` and `tpm`. Returns the wait, or `None` if it would be over `longest`.
    pub(crate) async fn book(
        &self,
        keys: &RedisKeys,
        route: &Route,
        tokens: u64,
        longest: Duration,
    ) -> Option<Duration> {
        let charges = route.throttle.iter().flat_map(|throttle| throttle.charges(tokens));
        let arguments = charges
            .flat_map(|charge| [charge.cost, charge.slack])
            .chain([longest])
            .map(|time| time.as_micros().to_string());
        match self.0.eval(BOOK, &keys.limits, arguments.collect()).await {
            Some(wait) => wait.first()?.parse().ok().map(Duration::from_micros),
            None => Some(Duration::ZERO),
        }
    }

    /// Corrects a booking once the real count of tokens is known.
    pub(crate) async fn settle(&self, keys: &RedisKeys, route: &Route, booked: u64, used: u64) {
        let cost =
            |tokens| route.throttle.as_ref().map_or(0, |throttle| throttle.charges(tokens)[1].cost.as_micros() as i64);
        if cost(used) != cost(booked) {
            self.0.eval(SETTLE, &keys.limits, vec![(cost(used) - cost(booked)).to_string()]).await;
        }
    }

    /// A cached turn, as JSON. The outer `None` means that Redis is away.
    pub(crate) async fn get(&self, key: Key) -> Option<Option<String>> {
        let found = self.0.eval(RECALL, &name("turn", key), Vec::new()).await?;
        Some(found.into_iter().next())
    }

    pub(crate) async fn put(&self, key: Key, json: String, ttl: Duration) {
        self.prolong(&name("turn", key), json, ttl).await;
    }

    pub(crate) fn clear_cache(&self) -> Result<(), Error> {
        self.0.delete_matching(&format!("{PREFIX}turn:*"))
    }

    async fn recall(&self, key: &str) -> Option<(String, Duration)> {
        let [value, millis] = self.0.eval(RECALL, key, Vec::new()).await?.try_into().ok()?;
        Some((value, Duration::from_millis(millis.parse::<u32>().ok()?.into())))
    }

    async fn prolong(&self, key: &str, value: String, lifetime: Duration) {
        if lifetime.as_millis() > 0 {
            self.0.eval(PROLONG, key, vec![value, lifetime.as_millis().to_string()]).await;
        }
    }
}
