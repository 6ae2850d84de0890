//! The gateway inside an application's own HTTP client. The address and the key of each request say who is first in line.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use quick_cache::sync::Cache as Lru;
use remand_core::dialect::Protocol;
use remand_core::provider::{COMPATIBLE, PROFILES, Profile};
use remand_core::recovery::Policy;
use remand_core::relay::{Original, Problem};

use super::exchange::is_for_provider;
use super::{Exchange, ItemStore, invalid};
use crate::backend::catalog::{DEPLOYMENTS, given_url};
use crate::{Agent, AgentBuilder, Error, Provider};

/// The name of a provider that is known only by the client's address.
const CLIENT: &str = "client";
/// Tokens are renewed and headers vary, so only so many agents are kept.
const MAX_AGENTS: usize = 256;
/// The time that the official SDKs allow, which is Remand's default too.
const USUAL_TIMEOUT: Duration = Duration::from_secs(600);

/// The starts of headers that describe one connection, one SDK or the request to Remand itself.
#[rustfmt::skip]
const NOT_PASSED_ON: &[&str] = &[
    "host", "connection", "content-", "transfer-encoding", "accept", "x-stainless-", "idempotency-key", "x-remand",
];

/// Runs the requests that a client would have sent.
pub struct InProcess {
    builder: AgentBuilder,
    /// The first to be built. The others share its compiled checks.
    first: OnceLock<Agent>,
    agents: Lru<Destination, Agent>,
    items: ItemStore,
}

/// All of a request that decides which agent serves it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Destination {
    /// With any query.
    base_url: String,
    protocol: Protocol,
    headers: BTreeMap<String, String>,
    model: String,
    is_streamed: bool,
    timeout: Option<Duration>,
}

impl InProcess {
    /// Nothing is validated until a request, or [`check`](Self::check), says where the client points.
    pub fn new(builder: AgentBuilder) -> Self {
        Self { builder, first: OnceLock::new(), agents: Lru::new(MAX_AGENTS), items: ItemStore::default() }
    }

    /// The protocol of a POST to `url`, if that asks a model for an answer. Anything else is not for Remand.
    pub fn protocol_of(url: &str) -> Option<Protocol> {
        let path = url.split('?').next().unwrap_or(url);
        // The Assistants API has a `/messages` too.
        Protocol::ALL.into_iter().find(|protocol| path.ends_with(protocol.path()) && !path.contains("/threads/"))
    }

    /// Validates the settings for a client that posts to `url`.
    ///
    /// # Errors
    /// If a setting is invalid, or a fallback is unknown or lacks its key.
    pub fn check(&self, url: &str) -> Result<(), Error> {
        let protocol = Self::protocol_of(url).unwrap_or(Protocol::Chat);
        let mut builder = self.builder.clone();
        // No model is named yet, so none can be said to lack a price.
        builder.settings.max_cost = None;
        Self::new(builder).build(&Destination::new(protocol, url, &HeaderMap::new(), "model".into())).map(drop)
    }

    /// Reads a request to `url`. Nothing is sent yet. `timeout` is the longest silence that the client allows.
    ///
    /// # Errors
    /// If the request is malformed, or the settings cannot be used with it.
    pub fn accept(
        &self,
        protocol: Protocol,
        url: &str,
        headers: &HeaderMap,
        body: Bytes,
        timeout: Option<Duration>,
    ) -> Result<Exchange, Problem> {
        let original = Original::parse(protocol, body).map_err(invalid)?;
        let original = self.items.resolve(original, None).map_err(invalid)?;
        let destination = Destination {
            is_streamed: original.get("stream").map_err(invalid)? == Some(true),
            timeout: timeout.filter(|timeout| *timeout != USUAL_TIMEOUT),
            ..Destination::new(protocol, url, headers, original.get("model").map_err(invalid)?.unwrap_or_default())
        };
        let agent = self.agents.get_or_insert_with(&destination, || self.build(&destination)).map_err(invalid)?;
        let chain = agent.0.chain.clone();
        let mut exchange = Exchange::new(agent, chain, original, headers, None, &self.items).map_err(invalid)?;
        exchange.passthrough.is_in_process = true;
        Ok(exchange)
    }

    fn build(&self, destination: &Destination) -> Result<Agent, Error> {
        let mut builder = self.builder.clone();
        let (name, dialect) = destination.provider(&builder.providers);
        let table = builder.providers.entry(name.clone()).or_default();
        table.dialect = table.dialect.take().or(dialect.map(str::to_owned));
        (table.base_url, table.is_client) = (Some(destination.base_url.clone()), true);
        table.api_key_env = None;
        if destination.base_url.contains(DEPLOYMENTS) {
            table.default_model = Some(destination.model.clone());
        }
        table.headers.retain(|name, _| !destination.headers.contains_key(&name.to_lowercase()));
        table.headers.extend(destination.headers.iter().map(|(name, value)| (name.clone(), value.as_str().into())));

        let settings = &mut builder.settings;
        (settings.model, settings.provider, settings.exec) =
            (Some(format!("{name}/{}", destination.model)), None, None);
        // The client's limit is for each try, and on a stream for each silence.
        let limits = match destination.is_streamed {
            true => vec![&mut settings.first_token_timeout, &mut settings.idle_timeout],
            false => vec![&mut settings.timeout],
        };
        limits.into_iter().for_each(|limit| *limit = limit.or(destination.timeout.map(Into::into)));
        let shorter_wait = destination.timeout.filter(|timeout| *timeout < Policy::default().max_wait);
        settings.max_wait = settings.max_wait.or(shorter_wait.map(Into::into));

        let agent = builder.finish(true, self.first.get().map(|first| &*first.0))?;
        self.first.get_or_init(|| agent.clone());
        Ok(agent)
    }
}

impl Destination {
    fn new(protocol: Protocol, url: &str, headers: &HeaderMap, model: String) -> Self {
        let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        // An exchange passes on by itself those that ask for a feature.
        let headers = headers.iter().filter(|(name, _)| {
            !NOT_PASSED_ON.iter().any(|start| name.as_str().starts_with(start)) && !is_for_provider(name)
        });
        let headers = headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        let base_url = [path.strip_suffix(protocol.path()).unwrap_or(path), query].concat();
        Self { base_url, protocol, headers: headers.collect(), model, is_streamed: false, timeout: None }
    }

    /// The name of the provider that the client points at, so that its prices apply and a fallback there gets the
    /// client's key. If there is none: `client`, and the dialect that it seems to speak.
    fn provider(&self, tables: &BTreeMap<String, Provider>) -> (String, Option<&'static str>) {
        let path = self.protocol.path();
        let wanted = COMPATIBLE.url(&self.base_url, path);
        let is_at = |profile: &Profile, base: Option<&str>| {
            profile.serves(self.protocol) && base.is_some_and(|base| profile.url(base, path) == wanted)
        };
        let built_in = PROFILES.iter().map(|profile| (profile.name, Some(profile)));
        // A table with a key of its own is another account, as for a fallback.
        let own = tables.iter().filter(|(_, table)| table.api_key.is_none() && table.api_key_env.is_none());
        let named =
            built_in.chain(own.map(|(name, _)| (name.as_str(), Profile::find(name)))).find(|(name, profile)| {
                let table = tables.get(*name).cloned().unwrap_or_default();
                let base = given_url(name, &table, *profile);
                let dialect = table.dialect.as_deref().and_then(Profile::find).or(*profile);
                is_at(dialect.unwrap_or(&COMPATIBLE), base.as_deref().or(profile.and_then(|profile| profile.base_url)))
            });
        if let Some((name, _)) = named {
            return (name.to_owned(), None);
        }
        let dialect = match PROFILES.iter().find(|profile| is_at(profile, profile.base_url)) {
            Some(profile) => Some(profile.name),
            None if self.protocol == Protocol::Messages => Some("anthropic"),
            None => self.base_url.contains(DEPLOYMENTS).then_some("azure"),
        };
        (CLIENT.to_owned(), dialect)
    }
}

impl std::fmt::Debug for InProcess {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("InProcess").finish_non_exhaustive()
    }
}
