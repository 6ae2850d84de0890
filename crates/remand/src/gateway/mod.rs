//! Any client's request through the same loop as an agent's. The HTTP server is `remand-server`.

mod delivery;
mod event_buffer;
mod exchange;
mod in_process;
mod item_store;
mod keys;
mod offered;
mod problem;
mod relay;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
pub use delivery::{Delivery, Payload};
pub use event_buffer::EventBuffer;
pub use exchange::Exchange;
use http::HeaderMap;
pub use in_process::InProcess;
use item_store::ItemStore;
use keys::Expected;
pub use keys::{ApiKey, REPORT_EVERY};
use quick_cache::sync::Cache as Lru;
use relay::Relay;
pub use remand_core::dialect::Protocol;
use remand_core::dialect::{Instructions, Shape};
pub use remand_core::relay::Problem;
use remand_core::relay::{Changes, Original};
use remand_core::{estimate_tokens, is_slip_for};

use crate::backend::ModelChain;
use crate::engine::RunOptions;
use crate::ledger::{Ledger, Record};
pub use crate::support::memory::{MemoryBudget, Reservation};
use crate::{Agent, AgentBuilder, Error, Judge, JudgeRequest, Outcome};

/// Callers choose model names, so both their length and the number remembered are bounded.
const MAX_NAME_BYTES: usize = 256;
const MAX_NAMES: usize = 1024;

/// Finds the agent and the models that a request asks for.
pub struct Gateway {
    /// The settings for every name that is not an agent's. It has no model of its own.
    defaults: Agent,
    agents: BTreeMap<String, Agent>,
    chains: Lru<String, Arc<ModelChain>>,
    items: ItemStore,
}

impl Gateway {
    /// A gateway that needs no provider until a request names one.
    ///
    /// # Errors
    /// If a setting is invalid, or a model that the settings name is unknown or lacks its key.
    pub fn new(
        defaults: AgentBuilder,
        agents: impl IntoIterator<Item = (String, AgentBuilder)>,
    ) -> Result<Self, Error> {
        let named = |(name, builder): (String, AgentBuilder)| match builder.build() {
            Ok(agent) => Ok((name, agent)),
            Err(error) => Err(Error::Settings(format!("agent `{name}`: {error}"))),
        };
        let agents = agents.into_iter().map(named).collect::<Result<_, _>>()?;
        let (chains, items) = (Lru::new(MAX_NAMES), ItemStore::default());
        let gateway = Self { defaults: defaults.build_judge()?.0, agents, chains, items };
        let spec = &gateway.defaults.0;
        if spec.settings.model.is_some() || spec.settings.provider.is_some() {
            gateway.chain("")?;
        } else {
            ModelChain::starting_with(Vec::new(), &spec.catalog, &spec.settings)?;
        }
        Ok(gateway)
    }

    /// Takes over the output that an `earlier` gateway keeps for Responses clients.
    pub fn succeed(&mut self, earlier: &Self) {
        self.items = earlier.items.clone();
    }

    /// The judge with the default settings.
    pub fn judge(&self) -> Judge {
        self.defaults.judge()
    }

    /// As [`Judge::outcome`], for the holder of a `key`.
    ///
    /// # Errors
    /// If the request is invalid, or the key is at a limit.
    pub async fn verdict(&self, key: Option<&ApiKey>, request: JudgeRequest) -> Result<Outcome, Problem> {
        let (judge, spec) = (self.judge(), &self.defaults.0);
        let mut admission = keys::Admission::default();
        if let Some(key) = key.filter(|key| key.has_limits()) {
            let has_criteria = !request.criteria.is_empty() || spec.settings.criteria.is_some();
            let judges = spec.chain.judges.iter().flatten().filter(|_| has_criteria || spec.settings.names_reviewer());
            let texts =
                request.evidence.iter().chain(spec.evidence.texts()).chain([&request.task, &request.agent_output]);
            let (models, input_tokens) = (judges.collect(), texts.map(|text| estimate_tokens(text)).sum());
            let expected =
                Expected { protocol: Protocol::Chat, models, input_tokens, max_tokens: None, policy: &spec.policy };
            admission = key.admit(expected).await?;
        }
        let options = RunOptions {
            tenant: key.map(|key| key.tenant.clone()),
            policy: admission.policy.take(),
            is_verdict_only: true,
            ..RunOptions::default()
        };
        let outcome = judge.judge(request, options).await.map_err(refusal)?;
        admission.refusal(&outcome).map_or(Ok(outcome), Err)
    }

    /// The ledger of the default settings, unless it is off.
    pub fn ledger(&self) -> Option<&Ledger> {
        self.defaults.ledger()
    }

    /// As [`Shared::on_record`](crate::Shared::on_record), for every agent here.
    pub fn on_record(&self, hook: impl Fn(&Record) + Clone + Send + Sync + 'static) {
        let all = Vec::from_iter(self.all_agents().map(|agent| agent.0.shared()));
        for (place, shared) in all.iter().enumerate() {
            if !all[..place].iter().any(|earlier| earlier.is(shared)) {
                shared.on_record(hook.clone());
            }
        }
    }

    /// Refuses a request that needs judging while this many wait for the same work.
    pub fn limit_judging(&self, judgements: usize) {
        self.all_agents().for_each(|agent| agent.0.shared().queues().limit_to(judgements));
    }

    fn all_agents(&self) -> impl Iterator<Item = &Agent> {
        self.agents.values().chain([&self.defaults])
    }

    /// The names to offer the holder of a `key`.
    pub fn models_for(&self, key: Option<&ApiKey>) -> Vec<String> {
        key.and_then(ApiKey::listed_models).map_or_else(|| self.models(), <[_]>::to_vec)
    }

    /// The agents, the pools, then the default model and its fallbacks.
    fn models(&self) -> Vec<String> {
        let defaults = self.chain("").into_iter().flat_map(|chain| chain.drafters.clone());
        self.agents
            .keys()
            .chain(self.defaults.0.catalog.pools.keys())
            .cloned()
            .chain(defaults.map(|model| model.route.name.clone()))
            .collect()
    }

    /// Reads a request, and finds whom it is for. Nothing is sent yet.
    ///
    /// # Errors
    /// If the request is malformed, or names a model that cannot be used.
    pub fn accept(
        &self,
        protocol: Protocol,
        body: Bytes,
        headers: &HeaderMap,
        key: Option<Arc<ApiKey>>,
    ) -> Result<Exchange, Problem> {
        let original = Original::parse(protocol, body).map_err(invalid)?;
        let original = self.items.resolve(original, key.as_ref().map(|key| &key.tenant)).map_err(invalid)?;
        let (agent, chain) = self.addressee(&original, key.as_deref())?;
        Exchange::new(agent.clone(), chain, original, headers, key, &self.items).map_err(invalid)
    }

    /// The tokens of a Messages request: Anthropic's own count, or else an estimate.
    ///
    /// # Errors
    /// As [`accept`](Self::accept).
    pub async fn count_tokens(&self, body: Bytes, headers: &HeaderMap, key: Option<&ApiKey>) -> Result<u64, Problem> {
        let original = Original::parse(Protocol::Messages, body).map_err(invalid)?;
        let (agent, chain) = self.addressee(&original, key)?;
        let (model, system) = (&chain.drafters[0], agent.0.instructions.system.clone());
        let instructions = Instructions { system, ..Instructions::default() };
        let changes = Changes::new(&instructions, Shape::default(), model.profile());
        let counted =
            model.count_tokens(agent.0.shared(), &original, changes, &exchange::provider_headers(headers)).await;
        Ok(counted.unwrap_or_else(|| original.tokens() + instructions.tokens()))
    }

    /// The name that a request gives, and the agent and the models that this means.
    fn addressee(&self, original: &Original, key: Option<&ApiKey>) -> Result<(&Agent, Arc<ModelChain>), Problem> {
        let name: String = original.get("model").map_err(invalid)?.unwrap_or_default();
        if let Some((key, listed)) = key.and_then(|key| Some((key, key.listed_models()?))) {
            // First, so that a near miss does not give away the name of another key's agent.
            let full_name = || self.full_name(&name).ok().filter(|_| !self.agents.contains_key(&name));
            if !listed.contains(&name) && !full_name().is_some_and(|name| key.may_use(&name)) {
                let listed = if listed.is_empty() { "none".into() } else { format!("only `{}`", listed.join("`, `")) };
                let message = format!("the key `{}` may not use this model; it may name {listed}", key.tenant.label());
                return Err(Problem::new(403, "model_not_allowed", message));
            }
        }
        self.agent_and_chain(&name).map_err(|error| Problem::new(404, "model_not_found", error.to_string()))
    }

    fn agent_and_chain(&self, name: &str) -> Result<(&Agent, Arc<ModelChain>), Error> {
        match self.agents.get(name) {
            Some(agent) => Ok((agent, agent.0.chain.clone())),
            None => Ok((&self.defaults, self.chain(name)?)),
        }
    }

    fn chain(&self, name: &str) -> Result<Arc<ModelChain>, Error> {
        self.chains.get_or_insert_with(name, || {
            if let Some(agent) = self.agent_meant_by(name) {
                return Err(Error::Input(format!(
                    "unknown model `{name}`; did you mean the agent `{agent}`? Its name must be exact, with no provider"
                )));
            }
            let spec = &self.defaults.0;
            let models = spec.catalog.models(&self.full_name(name)?)?;
            ModelChain::starting_with(models, &spec.catalog, &spec.settings).map(Arc::new)
        })
    }

    /// The agent whose name this nearly is. Taken for a model's, it would be answered without that agent's checks.
    fn agent_meant_by(&self, name: &str) -> Option<&str> {
        fn bare(name: &str) -> &str {
            name.rsplit('/').next().unwrap_or(name).trim_end_matches(":latest")
        }
        if name.is_empty() || name.len() > MAX_NAME_BYTES || self.agents.is_empty() {
            return None;
        }
        let is_a_default = self.models().split_off(self.agents.len()).iter().any(|model| model == name);
        let mut known = self.agents.keys().map(String::as_str).filter(|_| !is_a_default);
        known.find(|known| is_slip_for(bare(name), bare(known)))
    }

    /// A name that begins with no provider's goes to the default model's provider.
    fn full_name(&self, name: &str) -> Result<String, Error> {
        let spec = &self.defaults.0;
        let provider = |name: &str| name.trim().split('/').next().unwrap_or_default().to_owned();
        let default = spec.catalog.primary(&spec.settings);
        let is_set_up = || self.chain("").is_ok_and(|chain| chain.all().any(|model| model.route.name == name));
        if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            Err(Error::Input(format!("a model's name is one line of at most {MAX_NAME_BYTES} bytes")))
        } else if spec.catalog.pools.contains_key(name) || (provider(name) == "local" && is_set_up()) {
            Ok(name.to_owned())
        } else if provider(name) == "local" {
            Err(Error::Input(
                "a request cannot choose a local model; name it in the server's settings, as `model` or in an agent"
                    .into(),
            ))
        } else if spec.catalog.names_provider(name, default.as_deref().ok()) {
            Ok(name.to_owned())
        } else {
            default.map(|default| match provider(&default) {
                provider if name.is_empty() || provider == "local" || spec.catalog.pools.contains_key(&default) => {
                    default
                }
                provider => format!("{provider}/{name}"),
            })
        }
    }
}

/// The refusal of a request that could not start.
fn refusal(error: Error) -> Problem {
    match error {
        Error::Overloaded => Problem::new(503, "overloaded", error.to_string()),
        error => invalid(error),
    }
}

fn invalid(message: impl ToString) -> Problem {
    Problem::new(400, "invalid_request", message.to_string())
}

impl std::fmt::Debug for Gateway {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Gateway").field("agents", &self.agents.keys()).finish_non_exhaustive()
    }
}
