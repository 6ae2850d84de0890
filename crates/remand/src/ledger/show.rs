//! Figures as the command and the dashboard write them for people.

use super::Summary;
use super::period::{HOUR, now};
use crate::support::id::time_of;

/// `12,345`.
pub fn count(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 run`, `2 runs`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `62.5%`. What is not quite all or none does not round to that.
pub fn percent(share: f64) -> String {
    let tenths = (share * 1000.0).round();
    let tenths = if share > 0.0 && share < 1.0 { tenths.clamp(1.0, 999.0) } else { tenths };
    format!("{}%", tenths / 10.0)
}

/// `340 ms`, `2.1 s`, `3.5 min`.
pub fn duration(ms: u64) -> String {
    match ms {
        0..1000 => format!("{ms} ms"),
        1000..120_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{:.1} min", ms as f64 / 60_000.0),
    }
}

/// Three significant digits and at least two decimals. Prices name no currency, so neither does this.
pub fn money(amount: f64) -> String {
    let decimals = if amount > 0.0 { (2.0 - amount.log10().floor()).clamp(2.0, 9.0) } else { 2.0 };
    format!("{amount:.*}", decimals as usize)
}

/// A time in seconds since 1970, in UTC and by a `strftime` pattern.
pub fn time(seconds: i64, pattern: &str) -> String {
    jiff::Timestamp::from_second(seconds).unwrap_or_default().strftime(pattern).to_string()
}

/// The start of `text` on one line, within `limit` characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars()));
    let mut letters = words.skip(1);
    let start: String = letters.by_ref().take(limit).collect();
    if letters.next().is_some() { start + "…" } else { start }
}

/// What judging took, as in "12 requests, 3,400 tokens, at a cost of 0.02".
pub fn judging(super::Judging { requests, tokens, cost }: super::Judging) -> String {
    let cost = if cost > 0.0 { format!(", at a cost of {}", money(cost)) } else { String::new() };
    format!("{}, {}{cost}", counted(requests, "request"), counted(tokens, "token"))
}

/// The cost of an accepted answer beside the tokens of the same runs, if only some runs have a price.
pub fn priced_only(summary: &Summary) -> Option<String> {
    let priced = summary.priced?;
    let tokens = counted(priced.tokens_per_accepted?.round() as u64, "token");
    let answers = counted(priced.accepted, "priced answer");
    Some(format!("{answers}: {tokens} each, at a cost of {}", money(summary.cost_per_accepted?)))
}

/// Whether the run of this id began so lately that it may still be going. A run is recorded only when it ends.
pub fn may_be_running(id: &str) -> bool {
    // Another machine's clock may be a little ahead.
    time_of(id).is_some_and(|micros| (-60..HOUR).contains(&(now() - (micros / 1_000_000) as i64)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!([count(0), count(999), count(1_234_567)], ["0", "999", "1,234,567"]);
        assert_eq!([0.0, 0.0001, 0.625, 0.9999, 1.0].map(percent), ["0%", "0.1%", "62.5%", "99.9%", "100%"]);
        assert_eq!([0.0, 0.000_123_4, 0.5, 1234.5].map(money), ["0.00", "0.000123", "0.500", "1234.50"]);
        assert_eq!([excerpt(" a\n b ", 3), excerpt("ééé é", 2)], ["a b", "éé…"]);
    }
}
