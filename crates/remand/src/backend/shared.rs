//! What agents can share. Nothing in Remand is process-wide unless a program makes it so.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use quick_cache::sync::Cache as Lru;
use remand_core::Secret;
use remand_core::recovery::{Health, Throttle};

use crate::Error;
use crate::backend::LocalModels;
use crate::backend::cache::Cache;
use crate::backend::redis::RedisState;
use crate::support::lock;
use crate::support::net::Client;
use crate::support::queue::Queues;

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
    redis: Mutex<HashMap<Secret, Arc<RedisState>>>,
    extensions: Mutex<http::Extensions>,
}

/// A base URL and a key: one customer of one provider.
pub(crate) type Account = (String, Option<Secret>);
/// `rpm` and `tpm`.
type Limits = (Option<u64>, Option<u64>);

impl Shared {
    /// Keeps the cache in a file instead of in memory. It is created when first used.
    #[cfg(feature = "sqlite")]
    pub fn with_cache_file(path: impl AsRef<std::path::Path>) -> Self {
        Self(Arc::new(State { cache: Cache::on_disk(path.as_ref()), ..State::default() }))
    }

    /// Forgets every cached answer.
    ///
    /// # Errors
    /// If the cache's file, or a Redis that an agent uses, cannot be written.
    pub fn clear_cache(&self) -> Result<(), Error> {
        self.0.cache.clear()?;
        lock(&self.0.redis).values().try_for_each(|redis| redis.clear_cache())
    }

    pub(crate) fn redis(&self, url: &Secret) -> Result<Arc<RedisState>, Error> {
        let redis = Arc::new(RedisState::new(url)?);
        Ok(lock(&self.0.redis).entry(url.clone()).or_insert(redis).clone())
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// What a later layer shares among the same agents. It is made when first asked for.
    pub(crate) fn extension<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        lock(&self.0.extensions).get_or_insert_default::<Arc<T>>().clone()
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
