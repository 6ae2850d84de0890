//! The rate and the spending of a server's named keys, over all servers.

use std::time::Duration;

use super::{RedisState, name};
use crate::support::key::KeyWriter;

/// Lists a request's time, unless the list holds so many of the last minute. Then it returns the wait in milliseconds.
const COUNT: &str = "
local time = redis.call('TIME')
local now, limit = time[1] * 1000 + math.floor(time[2] / 1000), tonumber(ARGV[1])
local oldest = tonumber(redis.call('LINDEX', KEYS[1], limit - 1))
if oldest and oldest + 60000 > now then return {string.format('%d', oldest + 60000 - now)} end
redis.call('LPUSH', KEYS[1], string.format('%d', now))
redis.call('LTRIM', KEYS[1], 0, limit - 1)
redis.call('PEXPIRE', KEYS[1], 60000)
return {}";

/// Adds to one ledger's share and to the total, and notes a server's reservations with the time at which they lapse.
/// Returns the total, and the other servers' reservations.
const SPEND: &str = "
local now, held = tonumber(redis.call('TIME')[1]), KEYS[1] .. ':reserved'
local stored = redis.call('HMGET', KEYS[1], 'total', ARGV[1])
local before = tonumber(stored[2]) or 0
local share = math.max(before, tonumber(ARGV[2])) + ARGV[3]
local total = string.format('%.17g', (tonumber(stored[1]) or 0) + (share - before))
redis.call('HSET', KEYS[1], 'total', total, ARGV[1], string.format('%.17g', share))
redis.call('EXPIRE', KEYS[1], 32 * 86400)
local servers, others = redis.call('HGETALL', held), 0
for i = 1, #servers, 2 do
  local amount, ends = string.match(servers[i + 1], '(%S+) (%S+)')
  if servers[i] == ARGV[4] or tonumber(ends) < now then redis.call('HDEL', held, servers[i])
  else others = others + amount end
end
if tonumber(ARGV[5]) > 0 then
  redis.call('HSET', held, ARGV[4], ARGV[5] .. ' ' .. (now + ARGV[6]))
  redis.call('EXPIRE', held, ARGV[6])
end
return {total, string.format('%.17g', others)}";

/// How often a server reports of its own accord. That renews its reservations, and restores what Redis has missed or lost.
pub const REPORT_EVERY: Duration = Duration::from_secs(3);
/// When reservations lapse, should their server die.
const RESERVED_SECONDS: u64 = 5 * REPORT_EVERY.as_secs();

/// What one server has to say of a key's spending in one period.
pub(crate) struct SpendReport {
    /// Names the share of the total that is this server's, over all its restarts.
    pub ledger: u64,
    /// What that share is at least, before `new` is added.
    pub earlier: f64,
    pub new: f64,
    pub process: u64,
    /// For its runs in flight.
    pub reserved: f64,
}

impl RedisState {
    /// Counts a request against a key's `rpm`, or returns how long until it could be.
    pub(crate) async fn count_request(&self, key: &str, rpm: u32) -> Option<Duration> {
        let list = name("requests", KeyWriter::default().text(key).key());
        let wait = self.0.eval(COUNT, &list, vec![rpm.to_string()]).await?;
        wait.first()?.parse().ok().map(Duration::from_millis)
    }

    /// Returns what all servers have spent, and what the others have reserved. `None` means that Redis is away.
    pub(crate) async fn report_spending(&self, key: &str, period: &str, report: SpendReport) -> Option<(f64, f64)> {
        let SpendReport { ledger, earlier, new, process, reserved } = report;
        let hash = name("spending", KeyWriter::default().text(key).text(period).key());
        let arguments: [&dyn ToString; 6] = [&ledger, &earlier, &new, &process, &reserved, &RESERVED_SECONDS];
        let arguments = arguments.map(ToString::to_string).into();
        let [spent, others] = self.0.eval(SPEND, &hash, arguments).await?.try_into().ok()?;
        Some((spent.parse().ok()?, others.parse().ok()?))
    }
}
