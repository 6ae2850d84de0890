//! What each named key has used. It outlives a reload, and is read back from the ledger after a restart.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::Offset;

use super::rate::RequestLog;
use super::spending::{Spending, days};
use crate::Error;
use crate::ledger::{Filter, Ledger, Period, Query, Record};
use crate::settings::SpendingPeriod;
use crate::support::lock;

/// By the key's name.
#[derive(Default)]
pub(super) struct Accounts {
    accounts: Mutex<HashMap<String, Account>>,
    /// Set once a hook charges each run.
    pub subscription: OnceLock<()>,
}

#[derive(Default)]
struct Account {
    requests: Option<Arc<RequestLog>>,
    /// A reload may change the period, and may fail after that.
    spending: HashMap<SpendingPeriod, Arc<Spending>>,
}

impl Accounts {
    pub(super) fn charge(&self, record: &Record) {
        let Some((key, cost)) = record.key.as_ref().zip(record.cost) else { return };
        for spending in lock(&self.accounts).get(key).iter().flat_map(|account| account.spending.values()) {
            spending.charge(cost, Timestamp::now());
        }
    }

    /// `ledgers` show only this key's runs.
    pub(super) fn requests(&self, key: &str, rpm: u32, ledgers: &[Ledger]) -> Arc<RequestLog> {
        if let Some(known) = lock(&self.accounts).get(key).and_then(|account| account.requests.clone()) {
            return known;
        }
        // A ledger that cannot be read has warned, and costs at most one minute's count.
        let pages = ledgers.iter().filter_map(|ledger| ledger.runs(&Filter::default(), rpm as usize).ok());
        let runs = pages.flat_map(|page| page.runs).filter(|run| !run.is_observation());
        let starts = runs.map(|run| SystemTime::UNIX_EPOCH + Duration::from_micros(run.started_us));
        let log = Arc::new(RequestLog::new(starts.collect()));
        lock(&self.accounts).entry(key.to_owned()).or_default().requests.get_or_insert(log).clone()
    }

    /// `ledgers` show only this key's runs.
    pub(super) fn spending(
        &self,
        key: &str,
        period: SpendingPeriod,
        ledgers: &[Ledger],
    ) -> Result<Arc<Spending>, Error> {
        if let Some(known) = lock(&self.accounts).get(key).and_then(|account| account.spending.get(&period)) {
            return Ok(known.clone());
        }
        let now = Timestamp::now();
        let since = Offset::UTC.to_timestamp(days(period, now).start.into()).unwrap_or(now);
        let query = Query::from(Period { since: since.try_into().unwrap_or(SystemTime::UNIX_EPOCH), until: None });
        let costs = ledgers.iter().map(|ledger| Ok(ledger.report(&query)?.total.cost.unwrap_or(0.0)));
        let ledger = ledgers.first().map_or_else(|| Ok(fastrand::u64(..)), Ledger::identity)?;
        let spending = Arc::new(Spending::new(key, period, ledger, costs.sum::<Result<_, Error>>()?, now));
        Ok(lock(&self.accounts).entry(key.to_owned()).or_default().spending.entry(period).or_insert(spending).clone())
    }
}
