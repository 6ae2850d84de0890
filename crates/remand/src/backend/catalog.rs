//! Turns a name such as `openai/gpt-6-luna` into a model with its own address and its own key.

use std::collections::BTreeMap;
use std::sync::Arc;

use remand_core::dialect::Target;
use remand_core::provider::{COMPATIBLE, KeyHeader, PROFILES, Profile};
use remand_core::recovery::{Membership, Price, Route, RouteKind};
use remand_core::{Secret, unknown_name};

use super::cloud::{self, CloudSettings};
use super::endpoint::{Access, Endpoint};
use super::headers::ExtraHeaders;
use super::local::{self, LocalModel};
use super::model::Kind;
use super::shared::Account;
use super::{Custom, Model, RequestHook, prefix};
use crate::backend::redis::{RedisKeys, RedisState};
use crate::settings::NamedKey;
use crate::support::env::variable_value;
use crate::{Error, Pool, Provider, Settings, Shared};

/// Tried in order when no model is named.
const USUAL_PROVIDERS: [&str; 3] = ["openai", "anthropic", "mistral"];

/// The keys that Remand holds beside those of providers.
const OTHER_KEY_VARIABLES: [&str; 4] = ["REMAND_API_KEYS", "REMAND_JUDGE_API_KEY", "REMAND_REDIS", "TEMPORAL_API_KEY"];

/// In an Azure address, what comes before the name of a deployment.
pub(crate) const DEPLOYMENTS: &str = "/openai/deployments/";

/// Anthropic demands an output limit, and all its models take this one.
const DEFAULT_LIMIT: u32 = 8192;
const HIGHEST_LIMIT: u32 = 32_000;
/// A small model that writes more than this on a CPU is looping.
const HIGHEST_LOCAL_LIMIT: u32 = 2048;

/// A user's own code, by the name of its provider.
#[derive(Clone, Default)]
pub(crate) struct Extensions {
    pub backends: BTreeMap<String, Custom>,
    pub request_hooks: Vec<(String, RequestHook)>,
}

#[derive(Clone)]
pub(crate) struct Catalog {
    pub providers: BTreeMap<String, Provider>,
    pub pools: BTreeMap<String, Pool>,
    /// A server's. Like providers' keys, they are masked in text and withheld from MCP servers.
    pub named_keys: BTreeMap<String, NamedKey>,
    pub extensions: Extensions,
    pub shared: Shared,
    pub redis: Option<Arc<RedisState>>,
    /// Whether a missing key is no error.
    pub is_keyless: bool,
}

impl Catalog {
    /// The name of the model that `settings` ask for, or that the environment suggests.
    pub(crate) fn primary(&self, settings: &Settings) -> Result<String, Error> {
        let has_key = |name: &&str| Profile::find(name).is_some_and(|profile| self.key(name, Some(profile)).is_some());
        let name = match (&settings.provider, &settings.model) {
            (_, Some(pool)) if self.pools.contains_key(pool) => Some(pool.clone()),
            (Some(provider), Some(model)) if self.own_name(split(model).0) != self.own_name(provider) => {
                Some(format!("{provider}/{model}"))
            }
            (provider, model) => model.clone().or(provider.clone()).or_else(|| variable_value("REMAND_MODEL")),
        };
        name.or_else(|| USUAL_PROVIDERS.into_iter().find(has_key).map(str::to_owned)).ok_or_else(|| {
            Error::Settings(
                "no model is set; set OPENAI_API_KEY, ANTHROPIC_API_KEY or MISTRAL_API_KEY, or set `model` to \
                 `provider/model`, or to `local` for a small model that needs no key (--model local)"
                    .into(),
            )
        })
    }

    /// The model of this name, or the members of the pool.
    pub(crate) fn models(&self, name: &str) -> Result<Vec<Arc<Model>>, Error> {
        let Some((name, pool)) = self.pools.get_key_value(name.trim()) else { return Ok(vec![self.model(name)?]) };
        let invalid = |problem: String| Error::Settings(format!("[pools.{name}]: {problem}"));
        let mut members: Vec<Arc<Model>> = Vec::new();
        for (member, weight) in pool.members().map_err(invalid)? {
            if self.pools.contains_key(member) {
                return Err(invalid(format!("`{member}` is a pool; list its models instead")));
            }
            let mut model = self.model(member).map_err(|error| invalid(error.to_string()))?;
            if members.iter().any(|earlier| earlier.route.name == model.route.name) {
                return Err(invalid(format!(
                    "`{member}` is listed twice; for a second key, add a provider of another name"
                )));
            }
            if let Some(Model { route, .. }) = Arc::get_mut(&mut model) {
                route.pool = Some(Membership { pool: name.as_str().into(), weight });
            }
            members.push(model);
        }
        Ok(members)
    }

    /// Refuses a pool whose name would mean two things.
    pub(crate) fn check_pools(&self) -> Result<(), Error> {
        let is_unclear =
            |name: &&String| name.is_empty() || name.contains(['/', ',']) || self.names().contains(&name.as_str());
        self.pools.keys().find(is_unclear).map_or(Ok(()), |name| {
            Err(Error::Settings(format!("[pools.{name}]: name a pool with one word that is no provider's")))
        })
    }

    fn model(&self, name: &str) -> Result<Arc<Model>, Error> {
        let (provider, model) = split(name.trim());
        let provider = self.own_name(provider);
        if let Some(backend) = self.extensions.backends.get(provider) {
            let table = self.providers.get(provider).cloned().unwrap_or_default();
            let model = model.or(table.default_model.as_deref()).unwrap_or_default();
            let account = (format!("backend:{provider}"), None);
            return self.remote(provider, model, &table, &account, None, Kind::Custom(backend.clone()));
        }
        if provider == "local" {
            let weights = local::weights(model)?;
            let price = Some(Price::new(0.0, 0.0));
            let copy_record = Some(self.shared.health(&("local".into(), None), &weights).copy_record());
            let route = Route {
                price,
                highest_limit: HIGHEST_LOCAL_LIMIT,
                copy_record,
                ..Route::new(name, RouteKind::InProcess)
            };
            return Ok(Model::new(route, Kind::Local(LocalModel(weights))));
        }

        let built_in = Profile::find(provider);
        let table = self.providers.get(provider);
        if built_in.is_none() && table.is_none() {
            if let Some(problem) = prefix::not_set_up(provider) {
                return Err(Error::Settings(problem));
            }
            let hint =
                if model.is_none() { " (a model is named `provider/model`, as in `openai/gpt-6-luna`)" } else { "" };
            return Err(Error::Settings(unknown_name("provider", provider, &self.names()) + hint));
        }
        let table = table.cloned().unwrap_or_default();
        let profile = profile(provider, &table, built_in)?;
        let (mut account, access) = self.access(name, provider, &table, profile)?;
        // An Azure client's address names its own deployment, and a fallback there is another.
        if let Some(other) = model.filter(|model| table.is_client && table.default_model.as_deref() != Some(model))
            && let Some((host, own)) = account.0.split_once(DEPLOYMENTS)
        {
            account.0 = [host, DEPLOYMENTS, other, own.find('?').map_or("", |query| &own[query..])].concat();
        }
        let default_model = table
            .default_model
            .as_deref()
            .or(profile.default_model.filter(|model| built_in.is_some() || model.is_empty()));
        let model = model.or(default_model).ok_or_else(|| {
            Error::Settings(format!(
                "`{provider}` has no default model; name one as `{provider}/MODEL`, or set its `default_model`"
            ))
        })?;

        let profile = profile.for_model(model);
        let extra_limit = table.extra_body.get("max_tokens").and_then(|limit| u32::try_from(limit.as_u64()?).ok());
        let default_limit = profile.api.needs_output_limit().then_some(extra_limit.unwrap_or(DEFAULT_LIMIT));
        let (name, extra_body) = (join(provider, model), table.extra_body.clone());
        let target = Target { name, model: cloud::wire_name(profile, model), profile, extra_body };
        let endpoint = Endpoint::new(target, &account.0, access, self.shared.client())
            .map_err(|problem| invalid(provider, problem))?;
        self.remote(provider, model, &table, &account, default_limit, Kind::Provider(Box::new(endpoint)))
    }

    /// Where the requests for the model `name` go, and what lets them in.
    fn access(
        &self,
        name: &str,
        provider: &str,
        table: &Provider,
        profile: &Profile,
    ) -> Result<(Account, Access), Error> {
        let invalid = |problem: String| invalid(provider, &problem);
        let built_in = Profile::find(provider);
        let given_url = given_url(provider, table, built_in);
        // A provider of the user's own gets a cloud's credentials only if it is the cloud that it sends them to.
        let is_trusted = provider == profile.name || given_url.is_none();
        let cloud = CloudSettings::new(profile, table, &self.shared).map_err(invalid)?;
        let base_url = cloud.base_url(given_url).map_err(invalid)?;
        let base_url = base_url.or(built_in.and_then(|profile| profile.base_url).map(str::to_owned));
        let base_url = base_url.ok_or_else(|| {
            let variable = variable(provider, "BASE_URL");
            Error::Settings(format!("provider `{provider}` has no address; set {variable}, or `base_url` in its table"))
        })?;

        let key = self.key(provider, built_in).map(|(key, header)| (key, header.unwrap_or(profile.key_header)));
        let headers = ExtraHeaders::of_table(table).map_err(invalid)?;
        let hooks = self.extensions.request_hooks.iter().filter(|(name, _)| name == provider);
        let hooks: Vec<_> = hooks.map(|(_, hook)| hook.clone()).collect();
        let has_key = key.is_some() || headers.has_credential();
        // A hook may bring the credential.
        let may_lack = !hooks.is_empty() || self.is_keyless || table.is_client;
        let wants_credentials = !has_key && table.api_key_env.is_none() && !table.is_client;
        let credentials = if wants_credentials { cloud.credentials(&base_url, is_trusted) } else { Ok(None) };
        let credentials = if may_lack { credentials.unwrap_or_default() } else { credentials.map_err(invalid)? };
        let needs_key = table.api_key_env.is_some()
            || (built_in.is_some_and(|profile| profile.needs_key) && table.cloud_credentials != Some(false));
        if needs_key && !has_key && !may_lack && credentials.is_none() {
            let variable = table.api_key_env.clone().unwrap_or_else(|| variable(provider, "API_KEY"));
            let other = cloud.in_place_of_key();
            return Err(Error::Settings(format!(
                "`{name}` needs a key; set {variable}{other}, or choose another model, such as `local`"
            )));
        }
        let identity = || headers.identity().or_else(|| credentials.as_ref().map(|_| cloud.identity()));
        let account = (base_url, key.as_ref().map(|(key, _)| key.clone()).or_else(identity));
        Ok((account, Access { key, headers, hooks, credentials }))
    }

    /// A model with its provider's prices and rate limits, and a breaker.
    fn remote(
        &self,
        provider: &str,
        model: &str,
        table: &Provider,
        account: &Account,
        default_limit: Option<u32>,
        kind: Kind,
    ) -> Result<Arc<Model>, Error> {
        if table.rpm == Some(0) || table.tpm == Some(0) {
            return Err(Error::Settings(format!(
                "[providers.{provider}]: `rpm` and `tpm` must be above 0, or left out"
            )));
        }
        // Two backends of one name may hold different credentials, so one's failure says nothing of the other.
        let health = match &kind {
            Kind::Custom(custom) => self.shared.health(account, &format!("{model} {}", custom.id)),
            _ => self.shared.health(account, model),
        };
        let route = Route {
            throttle: self.shared.throttle(account, (table.rpm, table.tpm)),
            price: table.prices.get(model).or(table.prices.get("*")).copied(),
            default_limit,
            highest_limit: HIGHEST_LIMIT,
            ..Route::new(join(provider, model), RouteKind::Remote(health))
        };
        let redis_keys = self.redis.as_ref().map(|_| RedisKeys::new(&account.0, account.1.as_ref(), model));
        Ok(Arc::new(Model { route, redis_keys, kind }))
    }

    /// Refuses a backend or a hook that no request would ever reach.
    pub(crate) fn check_extensions(&self) -> Result<(), Error> {
        let Extensions { backends, request_hooks } = &self.extensions;
        if let Some(name) = backends.keys().find(|name| name.is_empty() || name.contains(['/', ',', ' '])) {
            return Err(Error::Settings(format!(
                "a backend is named as a provider is, in one word, and `{name}` is not"
            )));
        }
        let mut known = self.names();
        known.retain(|name| *name != "local" && !backends.contains_key(*name));
        match request_hooks.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            Some((name, _)) if backends.contains_key(name) => Err(Error::Settings(format!(
                "`before_request`: `{name}` is a backend, which makes its own requests; sign them there"
            ))),
            Some((name, _)) => {
                Err(Error::Settings(format!("`before_request`: {}", unknown_name("provider", name, &known))))
            }
            None => Ok(()),
        }
    }

    /// Every provider's name.
    pub(crate) fn names(&self) -> Vec<&str> {
        let backends = self.extensions.backends.keys().filter(|name| !self.providers.contains_key(*name));
        let own =
            self.providers.keys().chain(backends).map(String::as_str).filter(|name| Profile::find(name).is_none());
        PROFILES.iter().map(|profile| profile.name).chain(["local"]).chain(own).collect()
    }

    /// Whether a gateway's client chose a provider with this name, be it one that is not set up. Any other name goes
    /// to the provider of the `default` model.
    pub(crate) fn names_provider(&self, name: &str, default: Option<&str>) -> bool {
        let (provider, model) = split(name.trim());
        let default = default.map(|default| self.own_name(split(default).0));
        let known = self.names();
        let is_known = |provider: &str| known.contains(&self.own_name(provider));
        is_known(provider) || (model.is_some() && prefix::is_foreign(provider, default))
    }

    /// Remand's name for a provider that LiteLLM spells otherwise, unless the user has one of that spelling.
    fn own_name<'a>(&self, provider: &'a str) -> &'a str {
        let is_users = self.providers.contains_key(provider) || self.extensions.backends.contains_key(provider);
        prefix::alias(provider).filter(|_| !is_users).unwrap_or(provider)
    }

    /// Every key that this process could send to a provider.
    pub(crate) fn keys(&self) -> Vec<Secret> {
        let given = self.providers.values().filter_map(|table| table.api_key.clone());
        let headers = self.providers.values().filter_map(|table| ExtraHeaders::of_table(table).ok());
        let given = given.chain(headers.flat_map(|headers| Vec::from_iter(headers.keys())));
        let given = given.chain(self.named_keys.values().filter_map(NamedKey::secret));
        // A tool's server may need a cloud's secrets too, so those are masked but not withheld.
        let variables = [self.key_variables(), cloud::SECRET_VARIABLES.map(str::to_owned).into()].concat();
        let values: Vec<_> = variables.iter().filter_map(|name| variable_value(name)).collect();
        // The server's keys are a list.
        given.chain(values.iter().flat_map(|value| value.split(',')).map(Secret::from)).collect()
    }

    /// Every variable that may hold a key.
    pub(crate) fn key_variables(&self) -> Vec<String> {
        let usual = self.names().into_iter().map(|name| variable(name, "API_KEY"));
        let others = PROFILES.iter().flat_map(|profile| profile.key_variables);
        let chosen = self.providers.values().filter_map(|table| table.api_key_env.clone());
        let chosen = chosen.chain(self.named_keys.values().filter_map(|table| table.key_env.clone()));
        let fixed = others.map(|(name, _)| *name).chain(OTHER_KEY_VARIABLES).map(str::to_owned);
        usual.chain(fixed).chain(chosen).collect()
    }

    /// A provider's own key, and its header if that is not the usual one. A provider that merely
    /// speaks another's dialect never gets the other's key.
    fn key(&self, provider: &str, built_in: Option<&Profile>) -> Option<(Secret, Option<KeyHeader>)> {
        let read = |variable: &str| variable_value(variable).map(Secret::from);
        match self.providers.get(provider) {
            Some(Provider { is_client: true, .. }) => None,
            Some(Provider { api_key: Some(key), .. }) => Some((key.clone(), None)),
            Some(Provider { api_key_env: Some(variable), .. }) => Some((read(variable)?, None)),
            _ => read(&variable(provider, "API_KEY")).map(|key| (key, None)).or_else(|| {
                built_in?.key_variables.iter().find_map(|(variable, header)| Some((read(variable)?, Some(*header))))
            }),
        }
    }
}

fn invalid(provider: &str, problem: &str) -> Error {
    Error::Settings(format!("provider `{provider}`: {problem}"))
}

/// The provider and the model. A model's own name may hold slashes.
fn split(name: &str) -> (&str, Option<&str>) {
    name.split_once('/')
        .map_or((name, None), |(provider, model)| (provider, Some(model).filter(|model| !model.is_empty())))
}

fn join(provider: &str, model: &str) -> String {
    if model.is_empty() { provider.to_owned() } else { format!("{provider}/{model}") }
}

fn variable(provider: &str, suffix: &str) -> String {
    format!("{}_{suffix}", provider.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

fn profile(provider: &str, table: &Provider, built_in: Option<&Profile>) -> Result<&'static Profile, Error> {
    let Some(dialect) = table.dialect.as_deref().or(built_in.map(|profile| profile.name)) else {
        return Ok(&COMPATIBLE);
    };
    Profile::find(dialect).ok_or_else(|| {
        let known: Vec<_> = PROFILES.iter().map(|profile| profile.name).collect();
        Error::Settings(format!("[providers.{provider}]: {}", unknown_name("dialect", dialect, &known)))
    })
}

/// The base URL that the user gave.
pub(crate) fn given_url(provider: &str, table: &Provider, built_in: Option<&Profile>) -> Option<String> {
    let own_variable = variable(provider, "BASE_URL");
    let variables = [own_variable.as_str()]
        .into_iter()
        .chain(built_in.into_iter().flat_map(|profile| profile.url_variables).copied());
    variables
        .filter(|_| !table.is_client)
        .find_map(variable_value)
        .or(table.base_url.clone())
        .map(|url| url.trim().to_owned())
}
