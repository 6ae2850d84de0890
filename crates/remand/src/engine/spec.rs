//! An agent, as the engine sees it.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use remand_core::Secret;
use remand_core::dialect::Instructions;
use remand_core::recovery::Policy;
use remand_judge::Evidence;

use super::{CheckFunction, Subscriber};
use crate::backend::mcp::Servers;
use crate::backend::tool::{Approver, Toolbox};
use crate::backend::{Catalog, ModelChain};
use crate::support::event::Observers;
use crate::support::key::Key;
use crate::{Settings, Shared};

/// An agent's settings, validated.
pub(crate) struct AgentSpec {
    pub name: Option<String>,
    pub settings: Settings,
    pub policy: Policy,
    pub catalog: Catalog,
    pub chain: Arc<ModelChain>,
    pub instructions: Instructions,
    /// Its own tools, without those of `mcp`.
    pub toolbox: Toolbox,
    pub mcp: Option<Arc<Servers>>,
    pub approver: Option<Approver>,
    pub judge: remand_judge::Judge,
    pub check_functions: Vec<(String, CheckFunction)>,
    pub evidence: Evidence,
    pub observers: Observers,
    /// With the cache on: a hash of all the above that can change an answer, and how long one lives.
    pub cache: Option<(Key, Duration)>,
    pub subscriber: Box<dyn Subscriber>,
    /// With `observe`: the same agent with nothing to judge, which runs in its place.
    pub unjudged: Option<Arc<AgentSpec>>,
    /// Found when first needed.
    pub keys: OnceLock<Arc<[Secret]>>,
}

impl AgentSpec {
    pub(crate) fn shared(&self) -> &Shared {
        &self.catalog.shared
    }

    /// Every key that this process holds.
    pub(crate) fn keys(&self) -> &Arc<[Secret]> {
        self.keys.get_or_init(|| {
            let given = self.chain.all().filter_map(|model| model.key()).cloned();
            HashSet::<Secret>::from_iter(self.catalog.keys().into_iter().chain(given)).into_iter().collect()
        })
    }

    /// Masks those keys in `text`. Returns whether it held one.
    pub(crate) fn scrub(&self, text: &mut String) -> bool {
        self.keys().iter().fold(false, |has_held, key| key.scrub(text) | has_held)
    }
}
