//! The keys that a server's clients send, and the limits of those that have a name.

mod accounts;
mod admission;
mod rate;
mod spending;

use std::collections::HashSet;
use std::sync::Arc;

use accounts::Accounts;
pub(crate) use admission::{Admission, Expected};
use rate::RequestLog;
use spending::Spending;

use super::Gateway;
use crate::backend::redis::RedisState;
pub use crate::backend::redis::key_limits::REPORT_EVERY;
use crate::ledger::Ledger;
use crate::settings::NamedKey;
use crate::support::tenant::Tenant;
use crate::{Agent, Error};

const MAX_NAME_BYTES: usize = 64;

/// One of a server's keys.
pub struct ApiKey {
    /// Whose runs these are.
    pub tenant: Tenant,
    /// Whether it sees every key's runs and figures.
    pub is_admin: bool,
    /// The names that it may ask for, if not all.
    models: Option<Vec<String>>,
    /// The pools and models among them, each model with its provider.
    full_names: Vec<String>,
    rate: Option<(u32, Arc<RequestLog>)>,
    cap: Option<(f64, Arc<Spending>)>,
    redis: Option<Arc<RedisState>>,
}

impl ApiKey {
    /// A key with no name and no limits.
    pub fn unnamed(key: &str) -> Self {
        let (is_admin, models, full_names, rate, cap, redis) = Default::default();
        Self { tenant: Tenant::new(key, None), is_admin, models, full_names, rate, cap, redis }
    }

    /// Tells Redis what is still to be told, as a server must every [`REPORT_EVERY`] and before it ends.
    pub async fn settle(&self) {
        if let Some(((_, spending), redis)) = self.cap.as_ref().zip(self.redis.as_ref()) {
            spending.report(redis).await;
        }
    }

    pub(super) fn listed_models(&self) -> Option<&[String]> {
        self.models.as_deref()
    }

    pub(super) fn may_use(&self, full_name: &str) -> bool {
        let allows = |name: &String| match name.strip_suffix('*') {
            Some(start) => full_name.starts_with(start),
            None => name == full_name,
        };
        self.full_names.iter().any(allows)
    }
}

impl Gateway {
    /// The keys of the `[keys.NAME]` tables. It blocks while it reads from the ledger what they have used.
    ///
    /// # Errors
    /// If a key is missing or used twice, or its limits could not be kept.
    pub fn named_keys(&self) -> Result<Vec<ApiKey>, Error> {
        let catalog = &self.defaults.0.catalog;
        let accounts = catalog.shared.extension::<Accounts>();
        let mut seen = HashSet::new();
        let read = |(name, table): (&String, &NamedKey)| {
            let key = self.named_key(name, table, &accounts).and_then(|key| match seen.insert(key.tenant.key_hash()) {
                true => Ok(key),
                false => Err(Error::Settings("another table has the same key; give each its own".into())),
            });
            key.map_err(|error| Error::Settings(format!("[keys.{name}]: {error}")))
        };
        catalog.named_keys.iter().map(read).collect()
    }

    fn named_key(&self, name: &str, table: &NamedKey, accounts: &Arc<Accounts>) -> Result<ApiKey, Error> {
        let is_plain = |letter: char| letter.is_alphanumeric() || "-_.@".contains(letter);
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err(Error::Settings(format!("a name has up to {MAX_NAME_BYTES} letters, digits and `-_.@`")));
        }
        // The variable's name is not quoted, since a key is easily pasted in its place.
        let secret = table.secret().ok_or_else(|| match table.key_env {
            Some(_) => Error::Settings("the variable that `key_env` names is not set, or is blank".into()),
            None => Error::Settings("`key` is blank".into()),
        })?;
        let tenant = Tenant::new(secret.expose(), Some(name));
        let (models, full_names) = (table.models.clone(), self.full_names(table)?);

        let redis = self.defaults.0.catalog.redis.clone();
        let mut ledgers = Vec::from_iter(self.all_agents().filter_map(Agent::ledger));
        if table.max_cost.is_some() && redis.is_none() && ledgers.len() < self.all_agents().count() {
            let fault = "`max_cost` would be forgotten at a restart; turn `ledger` on for every agent, or set `redis`";
            return Err(Error::Settings(fault.into()));
        }
        ledgers.sort_by_key(|ledger| ledger.path());
        ledgers.dedup_by_key(|ledger| ledger.path());
        let ledgers: Vec<Ledger> = ledgers.into_iter().map(|ledger| ledger.of(Some(&tenant))).collect();

        let rate = table.rpm.map(|rpm| (rpm, accounts.requests(name, rpm, &ledgers)));
        let cap = table.max_cost.map(|cap| Ok::<_, Error>((cap, accounts.spending(name, table.period, &ledgers)?)));
        if cap.is_some() {
            let charged = accounts.clone();
            accounts.subscription.get_or_init(|| self.on_record(move |record| charged.charge(record)));
        }
        Ok(ApiKey { tenant, is_admin: table.admin, models, full_names, rate, cap: cap.transpose()?, redis })
    }

    fn full_names(&self, table: &NamedKey) -> Result<Vec<String>, Error> {
        let mut full_names = Vec::new();
        for name in table.models.iter().flatten() {
            let (_, chain) = self.agent_and_chain(name)?;
            if let Some(model) = chain.unpriced().filter(|_| table.max_cost.is_some()) {
                return Err(model.unpriced("max_cost"));
            }
            full_names.extend(self.full_name(name).ok().filter(|_| !self.agents.contains_key(name)));
        }
        Ok(full_names)
    }
}

impl std::fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ApiKey").field(&self.tenant.label()).finish()
    }
}
