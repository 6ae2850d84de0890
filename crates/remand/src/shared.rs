//! What agents can share. Nothing in Remand is process-wide unless a program makes it so.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use quick_cache::sync::Cache as Lru;
use remand_core::Secret;
use remand_core::recovery::{Health, Throttle};

use crate::Error;
use crate::cache::Cache;
use crate::fleet::Fleet;
use crate::ledger::{Ledger, Record, Watchers};
use crate::model::LocalModels;
use crate::net::Client;
use crate::queue::Queues;

/// A gateway's callers choose model names, so the number remembered is bounded.
const MAX_MODELS: usize = 4096;

/// Connections, providers' health and rate limits, loaded local models, the cache and open ledgers.
///
/// Each agent has its own unless it is built with [`AgentBuilder::shared`](crate::AgentBuilder::shared).
/// Clones share everything. Connections belong to the Tokio runtime that opened them.
///
/// ```
/// # use remand::{Agent, Shared};
/// let shared = Shared::with_cache_file("answers.sqlite");
/// let base = Agent::builder().shared(&shared).cache(true);
/// let (planner, writer) = (base.clone().system("Write a plan."), base.system("Write the article."));
/// ```
#[derive(Clone, Default)]
pub struct Shared(Arc<State>);

#[derive(Default)]
struct State {
    client: OnceLock<Client>,
    health: OnceLock<Lru<(Account, String), Arc<Health>>>,
    throttles: OnceLock<Lru<(Account, Limits), Arc<Throttle>>>,
    local_models: LocalModels,
    queues: OnceLock<Queues>,
    cache: Cache,
    /// By URL.
    fleets: Mutex<HashMap<Secret, Arc<Fleet>>>,
    ledgers: Mutex<HashMap<PathBuf, Ledger>>,
    watchers: Arc<Watchers>,
}

/// A base URL and a key: one customer of one provider.
pub(crate) type Account = (String, Option<Secret>);
/// `rpm` and `tpm`.
type Limits = (Option<u64>, Option<u64>);

impl Shared {
    /// Keeps the cache in a file instead of in memory. It is created when first used.
    pub fn with_cache_file(path: impl AsRef<Path>) -> Self {
        Self(Arc::new(State { cache: Cache::on_disk(path.as_ref()), ..State::default() }))
    }

    /// Forgets every cached answer.
    ///
    /// # Errors
    /// If the cache's file, or a Redis that an agent uses, cannot be written.
    pub fn clear_cache(&self) -> Result<(), Error> {
        self.0.cache.clear()?;
        self.0.fleets.lock().unwrap_or_else(PoisonError::into_inner).values().try_for_each(|fleet| fleet.clear_cache())
    }

    pub(crate) fn fleet(&self, url: &Secret) -> Result<Arc<Fleet>, Error> {
        let fleet = Arc::new(Fleet::new(url)?);
        Ok(self.0.fleets.lock().unwrap_or_else(PoisonError::into_inner).entry(url.clone()).or_insert(fleet).clone())
    }

    /// Writes the runs that are still queued for a ledger. Dropping the last agent does so too, so
    /// this is for a process that ends without that.
    ///
    /// # Errors
    /// If a ledger cannot be written. That has then been reported as a warning too.
    pub fn flush(&self) -> Result<(), Error> {
        let ledgers = self.0.ledgers.lock().unwrap_or_else(PoisonError::into_inner).clone();
        // One that fails must not keep the others from being written.
        Vec::from_iter(ledgers.values().map(Ledger::flush)).into_iter().collect()
    }

    /// Shows `hook` the record of each run and judgement as it ends, with or without a ledger. It is
    /// called within the run, so it must be quick.
    pub fn on_record(&self, hook: impl Fn(&Record) + Send + Sync + 'static) {
        self.0.watchers.add(Box::new(hook));
    }

    /// Sends word of a ledger that cannot be written to `hook` instead of stderr. The first hook stays.
    pub fn on_warning(&self, hook: impl Fn(&str) + Send + Sync + 'static) {
        let _ = self.0.watchers.warnings.set(Box::new(hook));
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn watchers(&self) -> &Watchers {
        &self.0.watchers
    }

    pub(crate) fn ledger(&self, path: PathBuf) -> Ledger {
        let mut ledgers = self.0.ledgers.lock().unwrap_or_else(PoisonError::into_inner);
        let start = |path: &PathBuf| Ledger::in_background(path, self.0.watchers.clone());
        ledgers.entry(path).or_insert_with_key(start).clone()
    }

    pub(crate) fn client(&self) -> &Client {
        self.0.client.get_or_init(Client::new)
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.0.cache
    }

    pub(crate) fn local_models(&self) -> &LocalModels {
        &self.0.local_models
    }

    pub(crate) fn queues(&self) -> &Queues {
        self.0.queues.get_or_init(Queues::default)
    }

    pub(crate) fn health(&self, account: &Account, model: &str) -> Arc<Health> {
        remember(&self.0.health, (account.clone(), model.to_owned()), Health::default)
    }

    pub(crate) fn throttle(&self, account: &Account, (rpm, tpm): Limits) -> Option<Arc<Throttle>> {
        rpm.or(tpm).map(|_| remember(&self.0.throttles, (account.clone(), (rpm, tpm)), || Throttle::new(rpm, tpm)))
    }
}

fn remember<K: std::hash::Hash + Eq + Clone, V>(
    table: &OnceLock<Lru<K, Arc<V>>>,
    key: K,
    new: impl FnOnce() -> V,
) -> Arc<V> {
    let table = table.get_or_init(|| Lru::new(MAX_MODELS));
    let Ok(value) = table.get_or_insert_with(&key, || Ok::<_, std::convert::Infallible>(Arc::new(new())));
    value
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}
