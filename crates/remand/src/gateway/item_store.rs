//! Keeps the output of recent Responses replies, for clients that name it later instead of sending it again.
//!
//! Vercel's SDK sends item references by default, and others a `previous_response_id`. A fallback cannot look up what
//! the first model wrote, nor the first model what the fallback did.

use std::sync::{Arc, OnceLock};

use quick_cache::Weighter;
use quick_cache::sync::Cache as Lru;
use remand_core::relay::{History, Original, is_own_id};
use serde_json::Value;

use crate::support::tenant::Tenant;

const MAX_BYTES: u64 = 64 << 20;
const EXPECTED_ENTRIES: usize = 4096;

/// One caller cannot name another's items.
type Key = (Option<Tenant>, String);

/// In memory only. Each value is a JSON list of items.
#[derive(Clone, Default)]
pub(super) struct ItemStore(Arc<OnceLock<Lru<Key, Arc<str>, ByLength>>>);

#[derive(Clone)]
struct ByLength;

impl Weighter<Key, Arc<str>> for ByLength {
    fn weight(&self, (_, id): &Key, items: &Arc<str>) -> u64 {
        (id.len() + items.len() + 128) as u64
    }
}

impl ItemStore {
    /// `original`, with the items that it names and that are here.
    pub(super) fn resolve(&self, original: Original, tenant: Option<&Tenant>) -> Result<Original, String> {
        let find = |id: &str| serde_json::from_str(&self.0.get()?.get(&(tenant.cloned(), id.to_owned()))?).ok();
        Ok(original.resolved(find)?.unwrap_or(original))
    }

    /// Keeps the `output` that answered `original`, unless the client asked that nothing be stored. A response that
    /// Remand wrote has an `id`, under which the whole conversation is kept.
    pub(super) fn keep(&self, original: &Original, tenant: Option<&Tenant>, id: Option<&str>, output: Vec<Value>) {
        if original.get("store") == Ok(Some(false)) || original.history() != History::Own {
            return;
        }
        let entries = self.0.get_or_init(|| Lru::with_weighter(EXPECTED_ENTRIES, MAX_BYTES, ByLength));
        for item in &output {
            // A provider's reasoning is of use only to that provider, which has it.
            let id = item["id"].as_str().filter(|id| item["type"] != "reasoning" || is_own_id(id));
            id.inspect(|id| entries.insert((tenant.cloned(), (*id).to_owned()), format!("[{item}]").into()));
        }
        if let Some(id) = id {
            let conversation = Value::from([original.input(), output].concat());
            entries.insert((tenant.cloned(), id.to_owned()), conversation.to_string().into());
        }
    }
}
