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

/// Adds to the field `spent`, and sets this server's field to its reservations and the time at which they lapse.
/// Returns the total, and the other servers' reservations.
const SPEND: &str = "
local now, fields = tonumber(redis.call('TIME')[1]), redis.call('HGETALL', KEYS[1])
local spent, others = tonumber(ARGV[1]), 0
for i = 1, #fields, 2 do
  if fields[i] == 'spent' then
    spent = math.max(spent, tonumber(fields[i + 1]))
  else
    local amount, ends = string.match(fields[i + 1], '(%S+) (%S+)')
    if fields[i] == ARGV[3] or tonumber(ends) < now then redis.call('HDEL', KEYS[1], fields[i])
    else others = others + amount end
  end
end
spent = string.format('%.17g', spent + ARGV[2])
redis.call('HSET', KEYS[1], 'spent', spent)
if tonumber(ARGV[4]) > 0 then redis.call('HSET', KEYS[1], ARGV[3], ARGV[4] .. ' ' .. (now + ARGV[5])) end
redis.call('EXPIRE', KEYS[1], 32 * 86400)
return {spent, string.format('%.17g', others)}";

/// What one server has to say of a key's spending in one period.
pub(crate) struct SpendReport {
    /// What it knows to be counted already. This restores a total that Redis has lost.
    pub counted: f64,
    pub uncounted: f64,
    pub server: u64,
    /// For its runs in flight.
    pub reserved: f64,
    /// When the reservation lapses, should the server die.
    pub reserved_for: Duration,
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
        let SpendReport { counted, uncounted, server, reserved, reserved_for } = report;
        let hash = name("spending", KeyWriter::default().text(key).text(period).key());
        let [counted, uncounted, reserved] = [counted, uncounted, reserved].map(|amount| amount.to_string());
        let arguments = vec![counted, uncounted, server.to_string(), reserved, reserved_for.as_secs().to_string()];
        let [spent, others] = self.0.eval(SPEND, &hash, arguments).await?.try_into().ok()?;
        Some((spent.parse().ok()?, others.parse().ok()?))
    }
}
