//! Stretches of time, and the three grains at which totals are kept.

use std::time::{Duration, SystemTime};

use crate::Error;

pub(super) const MINUTE: i64 = 60;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;

/// Totals per `step` seconds, kept for `life` seconds.
#[derive(Clone, Copy)]
pub(super) struct Grain {
    pub step: i64,
    pub life: i64,
}

/// Finest first. A report reads the finest that reaches back far enough, so a few hundred steps at most.
pub(super) const GRAINS: [Grain; 3] =
    [Grain { step: MINUTE, life: 3 * HOUR }, Grain { step: HOUR, life: 8 * DAY }, Grain { step: DAY, life: 400 * DAY }];

impl Grain {
    pub(super) fn floor(self, time: i64) -> i64 {
        time - time.rem_euclid(self.step)
    }

    /// The earliest step that is still kept.
    pub(super) fn horizon(self, now: i64) -> i64 {
        self.floor(now - self.life)
    }
}

/// The finest grain that reaches back to `since`, and the start of the first step to read.
pub(super) fn first_step(since: SystemTime, now: i64) -> (Grain, i64) {
    let (start, [.., coarsest]) = (seconds(since), GRAINS);
    let grain = GRAINS.into_iter().find(|grain| grain.horizon(now) <= start).unwrap_or(coarsest);
    (grain, grain.floor(start).max(grain.horizon(now)))
}

/// The time that a report covers. The default is the last 30 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// Its start. A report moves it back to a whole minute, hour or UTC day, the further back it lies.
    pub since: SystemTime,
    /// Its end, or `None` for now.
    pub until: Option<SystemTime>,
}

impl Period {
    /// From so long ago until now.
    pub fn last(length: Duration) -> Self {
        let since = SystemTime::now().checked_sub(length).unwrap_or(SystemTime::UNIX_EPOCH);
        Self { since, until: None }
    }

    /// Reads its ends, each an age such as `90m`, `24h`, `7d` or `4w`, a UTC date, or a time with its offset.
    ///
    /// # Errors
    /// If one cannot be read, or they are the wrong way round.
    pub fn parse(since: &str, until: Option<&str>) -> Result<Self, Error> {
        let period = Self { since: moment(since)?, until: until.map(moment).transpose()? };
        if period.since >= period.until.unwrap_or_else(SystemTime::now) {
            return Err(Error::Input(format!(
                "the period is empty, since `{since}` is not before its end; give an earlier start"
            )));
        }
        Ok(period)
    }
}

impl Default for Period {
    fn default() -> Self {
        Self::last(Duration::from_secs(30 * DAY as u64))
    }
}

fn moment(text: &str) -> Result<SystemTime, Error> {
    let text = text.trim();
    let age = [('m', MINUTE), ('h', HOUR), ('d', DAY), ('w', 7 * DAY)].iter().find_map(|(unit, seconds)| {
        let count: u32 = text.strip_suffix(*unit)?.parse().ok()?;
        Some(Period::last(Duration::from_secs(u64::from(count) * *seconds as u64)).since)
    });
    let time = || text.parse().or_else(|_| format!("{text}T00:00Z").parse::<jiff::Timestamp>()).ok();
    age.or_else(|| time()?.try_into().ok()).ok_or_else(|| {
        Error::Input(format!(
            "`{text}` is not a time; give an age such as 90m, 24h or 7d, a date such as 2027-01-31, \
             or a time such as 2027-01-31T09:00Z"
        ))
    })
}

pub(super) fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}

pub(super) fn seconds(time: SystemTime) -> i64 {
    (micros(time) / 1_000_000) as i64
}

pub(super) fn now() -> i64 {
    seconds(SystemTime::now())
}
