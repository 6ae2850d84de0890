//! Collects an agent's settings, and validates them once.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::FutureExt;
use remand_core::dialect::Instructions;
use remand_judge::{Evidence, Options};

use super::{Agent, Judge};
use crate::backend::mcp::Servers;
use crate::backend::tool::{Approver, Toolbox};
use crate::backend::{Catalog, Custom, Extensions, Function, Model, ModelChain, RequestHook};
use crate::engine::{AgentSpec, CheckFunction};
use crate::settings::NamedKey;
use crate::support::event::Observers;
use crate::support::key::{Key, KeyWriter};
use crate::{
    Approval, Assessment, Backend, Brief, CheckContext, Error, Event, Fault, Pool, Provider, Settings, Shared, Tool,
    ToolRequest,
};

/// Builds an [`Agent`]. Beside the methods here, it has one for each setting.
#[derive(Clone, Default)]
pub struct AgentBuilder {
    pub(crate) settings: Settings,
    pub(crate) providers: BTreeMap<String, Provider>,
    pub(super) pools: BTreeMap<String, Pool>,
    pub(super) keys: BTreeMap<String, NamedKey>,
    extensions: Extensions,
    name: Option<String>,
    shared: Option<Shared>,
    pub(crate) is_keyless: bool,
    pub(super) function: Option<Function>,
    tools: Vec<Tool>,
    approver: Option<Approver>,
    check_functions: Vec<(String, CheckFunction)>,
    observers: Observers,
}

impl AgentBuilder {
    /// Lays `settings` over those given so far.
    #[must_use]
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings.over(&self.settings);
        self
    }

    /// Names the agent, for pipelines and reports.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Adds a provider, or changes the built-in one of this name.
    #[must_use]
    pub fn add_provider(mut self, name: impl Into<String>, provider: Provider) -> Self {
        self.providers.insert(name.into(), provider);
        self
    }

    /// Adds a pool, whose name can then stand wherever a model's can.
    #[must_use]
    pub fn add_pool(mut self, name: impl Into<String>, pool: Pool) -> Self {
        self.pools.insert(name.into(), pool);
        self
    }

    /// Adds a provider that your own code serves. Its models are named `NAME/MODEL`, or `NAME` alone. A
    /// [`Provider`] of the same name gives it prices, `rpm`, `tpm` and a default model.
    #[must_use]
    pub fn backend(mut self, name: impl Into<String>, backend: impl Backend) -> Self {
        self.extensions.backends.insert(name.into(), Custom::new(backend));
        self
    }

    /// Lets `hook` sign or change each request to one `provider`, resends included. No other provider sees what it
    /// adds. It runs within the request's timeout, and its error fails that try.
    ///
    /// ```
    /// # async fn fresh_token() -> std::io::Result<String> { Ok("token".into()) }
    /// let builder = remand::Agent::builder().before_request("openai", async |mut request| {
    ///     request.headers_mut().insert("x-gateway-token", fresh_token().await?.parse()?);
    ///     Ok(request)
    /// });
    /// ```
    #[must_use]
    pub fn before_request<F>(
        mut self,
        provider: impl Into<String>,
        hook: impl Fn(http::Request<Bytes>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<http::Request<Bytes>, Fault>> + Send + 'static,
    {
        let hook: RequestHook = Arc::new(move |request| hook(request).boxed());
        self.extensions.request_hooks.push((provider.into(), hook));
        self
    }

    /// Shares connections, health, rate limits and the cache with the other agents that use `shared`.
    #[must_use]
    pub fn shared(self, shared: &Shared) -> Self {
        Self { shared: Some(shared.clone()), ..self }
    }

    /// Lets any async function draft in place of a model. Its errors are retried with backoff, and
    /// its answers are judged and sent back like any other.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let agent = remand::Agent::builder()
    ///     .function(async |brief| Ok(if brief.feedback.is_empty() { "six" } else { "4" }.to_owned()))
    ///     .checks(remand::Check::equals("4"))
    ///     .build()?;
    /// assert_eq!(agent.run("State the crew size.").await?.output, "4");
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn function<F>(self, draft: impl Fn(Brief) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, Fault>> + Send + 'static,
    {
        Self { function: Some(Function(Arc::new(move |brief| draft(brief).boxed()))), ..self }
    }

    /// Offers the model a tool.
    #[must_use]
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Asks `approve` before each tool call. Only the deadline bounds it, so it may ask a person.
    #[must_use]
    pub fn approve<F>(self, approve: impl Fn(ToolRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Approval> + Send + 'static,
    {
        Self { approver: Some(Arc::new(move |request| approve(request).boxed())), ..self }
    }

    /// Holds each draft to a function of your own. If it returns an error, there is no verdict, and
    /// the run fails as `judge_unavailable`.
    #[must_use]
    pub fn check_with<F>(self, name: impl Into<String>, check: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Assessment, Fault>> + Send + 'static,
    {
        self.check_with_context(name, move |context| check(context.draft))
    }

    /// As [`check_with`](Self::check_with), for a function that needs the task or the evidence.
    #[must_use]
    pub fn check_with_context<F>(
        mut self,
        name: impl Into<String>,
        check: impl Fn(CheckContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Assessment, Fault>> + Send + 'static,
    {
        self.check_functions.push((name.into(), Arc::new(move |context| check(context).boxed())));
        self
    }

    /// Shows `hook` every event of every run. It is called within the run, so it must be quick.
    #[must_use]
    pub fn on_event(mut self, hook: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observers.add(Arc::new(hook));
        self
    }

    /// Makes the agent. No request is sent.
    ///
    /// # Errors
    /// If a setting, a check or a tool is invalid, or any model is unknown or lacks its key.
    pub fn build(self) -> Result<Agent, Error> {
        self.finish(true, None)
    }

    /// Makes only the judge, which needs no model unless it is given criteria.
    ///
    /// # Errors
    /// If a setting or a check is invalid, or `judge_model` is unknown or lacks its key.
    pub fn build_judge(self) -> Result<Judge, Error> {
        self.finish(false, None).map(Judge)
    }

    /// The same agent with nothing to judge. It keeps its evidence, which the model needs for its task.
    fn without_judging(mut self) -> Self {
        let settings = &mut self.settings;
        settings.checks = settings
            .checks
            .take()
            .map(|checks| Vec::from_iter(checks.0.into_iter().filter(remand_judge::Check::is_typed)).into());
        (settings.criteria, settings.ground_on_tools, settings.ground_on_prompt) = Default::default();
        (settings.judge_url, settings.observe, self.check_functions) = Default::default();
        self
    }

    /// What is slow to make is taken from `like`, an agent from the same builder, where its settings are the same.
    pub(crate) fn finish(mut self, drafts: bool, like: Option<&AgentSpec>) -> Result<Agent, Error> {
        self.shared.get_or_insert_default();
        let like_twin = like.map(|like| like.unjudged.as_deref().unwrap_or(like));
        let twin =
            (self.settings.observe == Some(true)).then(|| self.clone().without_judging().finish(drafts, like_twin));
        let (unjudged, builder) = (twin.transpose()?.map(|twin| twin.0), Arc::new(self.clone()));
        let Self {
            mut settings,
            providers,
            pools,
            keys,
            extensions,
            name,
            shared,
            is_keyless,
            function,
            tools,
            approver,
            check_functions,
            mut observers,
        } = self;
        let policy = settings.policy()?;
        let is_judged_alike = |like: &&AgentSpec| {
            let Settings { checks, grounding, grounding_threshold, ungrounded_fields, .. } = &like.settings;
            (checks, grounding, grounding_threshold, ungrounded_fields, like.check_functions.len())
                == (
                    &settings.checks,
                    &settings.grounding,
                    &settings.grounding_threshold,
                    &settings.ungrounded_fields,
                    check_functions.len(),
                )
        };
        let judge = match like.filter(is_judged_alike) {
            Some(like) => like.judge.clone(),
            None => {
                let options = Options {
                    grounding: settings.grounding.unwrap_or_default(),
                    threshold: settings.grounding_threshold,
                    ungrounded_fields: settings.ungrounded_fields.as_deref().unwrap_or_default().into(),
                    functions: !check_functions.is_empty(),
                };
                remand_judge::Judge::new(settings.checks.as_deref().unwrap_or_default(), options)?
            }
        };
        settings.evidence = settings.evidence.map(|texts| Evidence::given(texts.0).into());
        let evidence = match like.filter(|like| like.settings.evidence == settings.evidence) {
            Some(like) => like.evidence.clone(),
            None => Evidence::new(settings.evidence.as_deref().unwrap_or_default().to_vec())?,
        };

        let shared = shared.unwrap_or_default();
        let redis = settings.redis.as_ref().map(|url| shared.redis(url)).transpose()?;
        let catalog = Catalog { providers, pools, named_keys: keys, extensions, shared, redis, is_keyless };
        catalog.check_extensions()?;
        catalog.check_pools()?;
        let own = function.map(Model::function).or(settings.exec.clone().map(Model::command));
        let chain = match own {
            _ if !drafts => ModelChain::without_drafters(&catalog, &settings)?,
            Some(own) => ModelChain::starting_with(vec![own], &catalog, &settings)?,
            None => ModelChain::starting_with(catalog.models(&catalog.primary(&settings)?)?, &catalog, &settings)?,
        };
        chain.check_judges(settings.criteria.as_deref().unwrap_or_default(), false)?;

        let mut toolbox = Toolbox::new(settings.valid_tool_timeout()?);
        match like.filter(|like| like.settings.tool_timeout == settings.tool_timeout) {
            Some(like) => toolbox.clone_from(&like.toolbox),
            None => tools.into_iter().try_for_each(|tool| toolbox.add(tool))?,
        }
        let mcp = match like {
            Some(like) => like.mcp.clone(),
            None => Servers::new(&settings, &catalog)?.map(Arc::new),
        };
        let has_tools = !toolbox.specs.is_empty() || mcp.is_some();
        if let Some(model) = chain.drafters.first().filter(|model| has_tools && !model.can_call_tools()) {
            return Err(Error::Settings(format!(
                "`{}` cannot call tools; use a provider's model, or leave the tools out",
                model.route.name
            )));
        }
        // The tools of MCP servers are known only once those have started.
        if mcp.is_none() && drafts {
            settings.check_tool_choice(&toolbox.specs)?;
        }
        let instructions = Instructions {
            tools: toolbox.specs.clone(),
            schema: settings.output_schema(&judge),
            ..settings.instructions()?
        };

        if settings.debug == Some(true) {
            observers.add_debug_log();
        }
        let cache =
            settings.valid_cache_ttl()?.map(|ttl| (fingerprint(&settings, &catalog, &chain, &check_functions), ttl));
        let subscriber = crate::subscriber(&settings, &catalog.shared)?;
        // Finding them reads the whole environment.
        let keys = like.filter(|like| {
            like.settings.judge_api_key == settings.judge_api_key && like.catalog.providers == catalog.providers
        });
        let keys = keys.map(|like| OnceLock::from(like.keys().clone())).unwrap_or_default();
        let spec = AgentSpec {
            name,
            settings,
            policy,
            catalog,
            chain: Arc::new(chain),
            instructions,
            toolbox,
            mcp,
            approver,
            judge,
            check_functions,
            evidence,
            observers,
            cache,
            subscriber,
            unjudged,
            keys,
        };
        Ok(Agent(Arc::new(spec), builder))
    }
}

fn fingerprint(
    settings: &Settings,
    catalog: &Catalog,
    chain: &ModelChain,
    check_functions: &[(String, CheckFunction)],
) -> Key {
    let mut writer = KeyWriter::default();
    writer.json(&settings.answer_affecting());
    // An application may send each of its customers' keys through one client.
    let sent = catalog.providers.values().filter(|table| table.is_client).flat_map(|table| table.headers.values());
    sent.fold(&mut writer, |writer, value| writer.text(value.expose()));
    chain.all().fold(&mut writer, |writer, model| model.identify(writer));
    check_functions.iter().fold(&mut writer, |writer, (name, _)| writer.text(name)).key()
}

impl std::fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AgentBuilder")
            .field("name", &self.name)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
