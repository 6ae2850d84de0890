//! Keeps the model turns of accepted runs.
//!
//! Turns are cached, and tool results are not: on a hit the tools run again, and the next turn is
//! found only if they return what they did before. No side effect is ever skipped in silence.

#[cfg_attr(not(feature = "sqlite"), path = "no_disk.rs")]
mod disk;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use disk::Disk;
use remand_core::{Message, Turn, Verdict};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::Error;
use crate::backend::redis::RedisState;
use crate::support::key::Key;
use crate::support::lock;

/// The most that a cache holds, in memory or on disk.
const MAX_BYTES: u64 = 256 << 20;
/// What an entry weighs beside its text.
const OVERHEAD_BYTES: u64 = 512;

const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// It is stored as JSON, in the file and in Redis.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub model: String,
    pub turn: Turn,
    /// For a final turn, what the run returned and the verdict that passed it.
    accepted: Option<(String, Verdict)>,
    /// The release that gave that verdict. Another may judge otherwise.
    release: String,
    /// At the gateway, the provider's own JSON.
    pub wire: Option<String>,
    /// Whether `turn` holds all that `wire` says.
    #[serde(default)]
    pub is_plain: bool,
    pub stored: SystemTime,
}

impl Entry {
    pub(crate) fn new(model: String, turn: Turn, accepted: Option<(String, Verdict)>) -> Self {
        Self { model, turn, accepted, release: RELEASE.into(), wire: None, is_plain: true, stored: SystemTime::now() }
    }

    pub(crate) fn with_wire(self, wire: Option<String>, is_plain: bool) -> Self {
        Self { wire, is_plain, ..self }
    }

    /// What the run returned and its verdict, unless the turn must be judged again.
    pub(crate) fn trusted(&self) -> Option<(String, Verdict)> {
        self.accepted.clone().filter(|_| self.release == RELEASE)
    }

    fn bytes(&self) -> u64 {
        let native =
            self.turn.native.as_ref().map_or(0, |native| serde_json::to_vec(native).map_or(0, |json| json.len()));
        let output = self.accepted.as_ref().map_or(0, |(output, _)| output.len());
        OVERHEAD_BYTES
            + 4 * Message::Assistant(self.turn.clone()).tokens()
            + (native + output + self.wire.as_ref().map_or(0, String::len)) as u64
    }
}

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<Key, (Arc<Entry>, u64)> for ByBytes {
    fn weight(&self, _: &Key, (_, bytes): &(Arc<Entry>, u64)) -> u64 {
        *bytes
    }
}

type Memory = quick_cache::sync::Cache<Key, (Arc<Entry>, u64), ByBytes>;

#[derive(Default)]
pub(crate) struct Cache {
    memory: OnceLock<Memory>,
    /// Used in place of `memory`, so that another process's clearing counts here too.
    disk: Option<Arc<Disk>>,
    in_flight: Mutex<HashMap<Key, watch::Receiver<()>>>,
}

impl Cache {
    #[cfg(feature = "sqlite")]
    pub(crate) fn on_disk(path: &std::path::Path) -> Self {
        Self { disk: Some(Arc::new(Disk::new(path))), ..Self::default() }
    }

    /// The entry under `key`, if it is younger than `ttl`. While Redis answers, it alone counts,
    /// so that clearing it clears the cache for all.
    pub(crate) async fn get(
        &self,
        key: Key,
        ttl: Duration,
        redis: Option<&RedisState>,
    ) -> Result<Option<Arc<Entry>>, Error> {
        let shared = if let Some(redis) = redis { Box::pin(redis.get(key)).await } else { None };
        let entry = match (shared, &self.disk) {
            (Some(shared), _) => shared.and_then(|json| serde_json::from_str(&json).ok()),
            (None, Some(disk)) => disk.get(key).await?.map(Arc::new),
            (None, None) => self.memory().get(&key).map(|(entry, _)| entry),
        };
        Ok(entry.filter(|entry| entry.stored.elapsed().unwrap_or_default() < ttl))
    }

    pub(crate) async fn put(
        &self,
        entries: Vec<(Key, Entry)>,
        ttl: Duration,
        redis: Option<&RedisState>,
    ) -> Result<(), Error> {
        if let Some(redis) = redis {
            for (key, entry) in &entries {
                if let Ok(json) = serde_json::to_string(entry) {
                    redis.put(*key, json, ttl).await;
                }
            }
        }
        if let Some(disk) = &self.disk {
            return disk.put(entries, ttl).await;
        }
        for (key, entry) in entries {
            let bytes = entry.bytes();
            self.memory().insert(key, (Arc::new(entry), bytes));
        }
        Ok(())
    }

    pub(crate) fn clear(&self) -> Result<(), Error> {
        self.memory.get().inspect(|memory| memory.clear());
        self.disk.as_ref().map_or(Ok(()), |disk| disk.clear())
    }

    /// Lets identical runs share one request. The first gets a guard to hold while it works. The others
    /// wait until that is dropped and get none, so that if it failed they all try at once and not one after another.
    pub(crate) async fn single_flight(&self, key: Key) -> Option<SingleFlight<'_>> {
        let mut leader = {
            let mut in_flight = lock(&self.in_flight);
            let Some(leader) = in_flight.get(&key) else {
                let (done, leader) = watch::channel(());
                in_flight.insert(key, leader);
                return Some(SingleFlight { cache: self, key, _done: done });
            };
            leader.clone()
        };
        // No value is ever sent. This returns when the first run drops its guard.
        let _ = leader.changed().await;
        None
    }

    fn memory(&self) -> &Memory {
        self.memory.get_or_init(|| Memory::with_weighter(1024, MAX_BYTES, ByBytes))
    }
}

pub(crate) struct SingleFlight<'a> {
    cache: &'a Cache,
    key: Key,
    _done: watch::Sender<()>,
}

impl Drop for SingleFlight<'_> {
    fn drop(&mut self) {
        lock(&self.cache.in_flight).remove(&self.key);
    }
}
