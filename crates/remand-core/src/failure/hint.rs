//! Finds how long a provider asked us to wait.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Head;
use super::body::ErrorBody;

const PHRASES: &[&str] = &["try again in ", "retry after ", "retry in ", "try again after "];

const UNITS: &[(&[&str], f64)] = &[
    (&["ms", "millisecond", "milliseconds"], 0.001),
    (&["s", "sec", "secs", "second", "seconds"], 1.0),
    (&["m", "min", "mins", "minute", "minutes"], 60.0),
    (&["h", "hour", "hours"], 3600.0),
    (&["d", "day", "days"], 86400.0),
];

/// Longer than any cap on waits, and short enough to add to an instant.
const LONGEST: Duration = Duration::from_secs(365 * 86400);

/// The first usable hint, from the most exact source to the least.
pub(super) fn find(head: &Head, error: &ErrorBody) -> Option<Duration> {
    // The provider's clock, since ours may be off by more than the wait.
    let now = head.header("date").and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or(head.received);
    let header = |name: &str| {
        head.header(name).or_else(|| error.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str()))
    };
    let hint = header("retry-after-ms")
        .and_then(|millis| seconds(millis.parse::<f64>().ok()? / 1000.0))
        .or_else(|| parse_wait(header("retry-after")?, now))
        .or_else(|| parse_duration(error.retry_delay.as_deref()?))
        .or_else(|| {
            let names = head.headers.keys().map(|name| name.as_str());
            names
                .chain(error.headers.iter().map(|(name, _)| name.as_str()))
                .filter_map(|name| refill(name, &header, now))
                .max()
        })
        .or_else(|| PHRASES.iter().find_map(|phrase| parse_duration(error.text.split_once(phrase)?.1)));
    hint.map(|hint| hint.min(LONGEST))
}

/// If `name` is the reset of a bucket that is empty, the time until it is full again.
fn refill<'a>(name: &str, header: &impl Fn(&str) -> Option<&'a str>, now: SystemTime) -> Option<Duration> {
    if !(name.contains("limit") && name.contains("reset")) {
        return None;
    }
    let remaining_name = name.replace("reset", "remaining");
    let remaining = header(&remaining_name).or_else(|| header(&remaining_name.replace("rate-limit", "ratelimit")));
    // OpenRouter has one bucket, so its reset needs no `remaining` header to say that it is the empty one.
    let is_empty = remaining.map_or(name == "x-ratelimit-reset", |remaining| remaining == "0");
    if is_empty { parse_wait(header(name)?, now) } else { None }
}

/// Reads seconds, a Unix time in seconds or milliseconds, a date, or a duration with units.
fn parse_wait(text: &str, now: SystemTime) -> Option<Duration> {
    let until = |then: SystemTime| then.duration_since(now).ok().filter(|wait| !wait.is_zero());
    match text.parse::<f64>() {
        Ok(millis) if millis >= 1e12 => until(UNIX_EPOCH.checked_add(seconds(millis / 1000.0)?)?),
        Ok(unix) if unix >= 1e9 => until(UNIX_EPOCH.checked_add(seconds(unix)?)?),
        Ok(wait) => seconds(wait),
        Err(_) => {
            match httpdate::parse_http_date(text).ok().or_else(|| text.parse::<jiff::Timestamp>().ok()?.try_into().ok())
            {
                Some(date) => until(date),
                None => parse_duration(text),
            }
        }
    }
}

/// Reads the duration that `text` begins with: `900ms`, `9m38.016s`, `45 seconds`.
fn parse_duration(mut text: &str) -> Option<Duration> {
    let mut total = 0.0;
    loop {
        let (number, rest) = split_while(text, |c| c.is_ascii_digit() || c == '.');
        let (unit, rest) = split_while(rest, |c| c.is_ascii_alphabetic());
        match (number.parse::<f64>(), UNITS.iter().find(|(names, _)| names.contains(&unit))) {
            (Ok(number), Some((_, scale))) => total += number * scale,
            _ => return seconds(total),
        }
        text = rest;
    }
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

/// Zero, negative and non-finite waits mean nothing.
fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().filter(|wait| !wait.is_zero())
}
