//! What a key has spent in the present period, and what its runs in flight may still spend.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::backend::redis::RedisState;
use crate::backend::redis::key_limits::SpendReport;
use crate::settings::SpendingPeriod;
use crate::support::lock;

/// The days of the `period` that `now` lies in.
pub(super) fn days(period: SpendingPeriod, now: Timestamp) -> Range<Date> {
    let today = Offset::UTC.to_datetime(now).date();
    let (first, last) = match period {
        SpendingPeriod::Month => (today.first_of_month(), today.last_of_month()),
        SpendingPeriod::Day => (today, today),
    };
    first..last.tomorrow().unwrap_or(last)
}

pub(super) struct Spending {
    key: String,
    period: SpendingPeriod,
    /// These name its spending and its reservations in Redis.
    ledger: u64,
    process: u64,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    days: Range<Date>,
    /// What the ledger held at the start, and what Redis has been told since.
    reported: f64,
    /// On its way to Redis.
    reporting: f64,
    unreported: f64,
    /// The most that Redis has said other servers have spent.
    elsewhere: f64,
    reserved: f64,
    reservations: usize,
}

/// How a key stands, beside one reservation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Balance {
    pub spent: f64,
    /// For other runs.
    pub reserved: f64,
    /// The first day of the next period.
    pub renewal: Date,
}

/// Money that is set aside for one run, until this is dropped.
pub(super) struct Reservation {
    spending: Arc<Spending>,
    amount: f64,
    redis: Option<Arc<RedisState>>,
}

impl Spending {
    pub(super) fn new(key: &str, period: SpendingPeriod, ledger: u64, spent: f64, now: Timestamp) -> Self {
        let totals = Totals { days: days(period, now), reported: spent, ..Totals::default() };
        Self { key: key.to_owned(), period, ledger, process: fastrand::u64(..), totals: Mutex::new(totals) }
    }

    fn totals(&self, now: Timestamp) -> MutexGuard<'_, Totals> {
        let (mut totals, days) = (lock(&self.totals), days(self.period, now));
        if days.start > totals.days.start {
            *totals =
                Totals { days, reserved: totals.reserved, reservations: totals.reservations, ..Totals::default() };
        }
        totals
    }

    pub(super) fn charge(&self, cost: f64, now: Timestamp) {
        self.totals(now).unreported += cost;
    }

    /// Sets `amount` aside first and looks afterwards, so that two servers cannot both take the last of the money.
    pub(super) async fn reserve(
        self: &Arc<Self>,
        amount: f64,
        redis: Option<Arc<RedisState>>,
        now: Timestamp,
    ) -> (Reservation, Balance) {
        let reserved_here = {
            let mut totals = self.totals(now);
            let before = totals.reserved;
            (totals.reserved, totals.reservations) = (before + amount, totals.reservations + 1);
            before
        };
        let reservation = Reservation { spending: self.clone(), amount, redis };
        let reserved_elsewhere = match &reservation.redis {
            Some(redis) => self.report(redis).await,
            None => 0.0,
        };
        let totals = self.totals(now);
        let spent = totals.reported + totals.reporting + totals.unreported + totals.elsewhere;
        (reservation, Balance { spent, reserved: reserved_here + reserved_elsewhere, renewal: totals.days.end })
    }

    /// Tells Redis what is new here, and learns the total. Returns the other servers' reservations.
    pub(super) async fn report(self: &Arc<Self>, redis: &Arc<RedisState>) -> f64 {
        // A task of its own, since a client that hangs up halfway must not lose what was to be reported.
        tokio::spawn(self.clone().exchange(redis.clone())).await.unwrap_or_default()
    }

    async fn exchange(self: Arc<Self>, redis: Arc<RedisState>) -> f64 {
        let (days, report) = {
            let mut totals = self.totals(Timestamp::now());
            let new = std::mem::take(&mut totals.unreported);
            totals.reporting += new;
            let (earlier, reserved) = (totals.reported, totals.reserved);
            (totals.days.clone(), SpendReport { ledger: self.ledger, earlier, new, process: self.process, reserved })
        };
        let new = report.new;
        let reply = redis.report_spending(&self.key, &format!("{} {}", days.start, days.end), report).await;
        let mut totals = lock(&self.totals);
        if totals.days == days {
            totals.reporting = (totals.reporting - new).max(0.0);
            *if reply.is_some() { &mut totals.reported } else { &mut totals.unreported } += new;
            // The total may hold reports of ours that are still on their way back.
            let elsewhere = reply.map_or(0.0, |(total, _)| total - totals.reported - totals.reporting);
            totals.elsewhere = totals.elsewhere.max(elsewhere);
        }
        reply.map_or(0.0, |(_, others)| others)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut totals = lock(&self.spending.totals);
        totals.reservations -= 1;
        // Rounding must not leave a crumb that looks like a run in flight.
        totals.reserved = if totals.reservations == 0 { 0.0 } else { (totals.reserved - self.amount).max(0.0) };
        drop(totals);
        if let (Some(redis), Ok(runtime)) = (self.redis.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(self.spending.clone().exchange(redis));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn spending_starts_again_with_each_period_and_runs_in_flight_stay_reserved() -> Result<(), jiff::Error> {
        let (evening, morning) = ("2027-01-31T23:59Z".parse()?, "2027-02-01T00:00Z".parse()?);
        for (period, renewal) in [(SpendingPeriod::Month, "2027-03-01"), (SpendingPeriod::Day, "2027-02-02")] {
            let spending = Arc::new(Spending::new("search", period, 0, 3.0, evening));
            spending.charge(2.0, evening);
            let (_running, balance) = spending.reserve(1.0, None, evening).await;
            assert_eq!(balance, Balance { spent: 5.0, reserved: 0.0, renewal: "2027-02-01".parse()? });
            let (_, balance) = spending.reserve(1.0, None, morning).await;
            assert_eq!(balance, Balance { spent: 0.0, reserved: 1.0, renewal: renewal.parse()? });
        }
        Ok(())
    }
}
