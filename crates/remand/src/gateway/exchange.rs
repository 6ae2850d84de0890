//! One request through the gateway, from its terms to its delivery.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use remand_core::dialect::{Format, Protocol};
use remand_core::relay::{History, Original, Problem};
use remand_core::{Metadata, Transcript};
use remand_judge::{Check, Request};
use serde_json::{Map, Value};

use super::keys::{Admission, Expected};
use super::{ApiKey, Delivery, EventBuffer, ItemStore, MemoryBudget, Payload, Relay, invalid, refusal};
use crate::backend::{ModelChain, Passthrough};
use crate::engine::{self, Job, RunKind, RunOptions, RunPlan};
use crate::{Agent, Error};

const TERMS: &[&str] = &["evidence", "criteria", "checks", "metadata"];

/// Headers that ask a provider for a feature. Keys and cookies are not among them, nor are OpenAI's
/// organization and project, which belong to the caller's own key and would get ours refused.
const PROVIDER_HEADERS: &[&str] =
    &["anthropic-", "openai-beta", "x-openrouter-", "http-referer", "x-title", "x-codex-", "x-openai-subagent"];

/// Holds the same JSON as the body's `remand` field, for clients that cannot add a field.
const TERMS_HEADER: &str = "x-remand";

/// A request that has been read, and is ready to run.
pub struct Exchange {
    agent: Agent,
    options: RunOptions,
    pub(super) passthrough: Passthrough,
    event_buffer: Option<EventBuffer>,
    /// For a Responses request.
    items: Option<ItemStore>,
    /// If it has a rate or a cap.
    key: Option<Arc<ApiKey>>,
}

impl Exchange {
    pub(super) fn new(
        agent: Agent,
        chain: Arc<ModelChain>,
        original: Original,
        headers: &HeaderMap,
        key: Option<Arc<ApiKey>>,
        items: &ItemStore,
    ) -> Result<Self, String> {
        if agent.0.mcp.is_some() {
            return Err("this agent has `mcp` servers, but here the client runs the tools; use an agent without".into());
        }
        let chain = able_to_serve(chain, &original)?;
        let items = (original.protocol() == Protocol::Responses).then(|| items.clone());
        if original.get("background")? == Some(true) {
            return Err(
                "`background` cannot be used here, since the answer would not pass through the gateway; leave it out"
                    .into(),
            );
        }
        let mut options = terms(&original, headers)?;
        options.checks.extend(original.format()?.map(|format| match format {
            Format::Json => Check::json().typed(),
            Format::Schema(schema) => Check::json_schema(schema).typed(),
        }));
        options.is_streamed = original.get("stream")? == Some(true) && !original.protocol().is_opaque();
        let event_buffer =
            options.is_streamed.then(|| EventBuffer::new(original.protocol(), &chain.drafters[0].route.name));
        // The client's history is decoded, and trimmed, only where the settings ask for that.
        let trims = agent.settings().max_messages.is_some() || agent.settings().max_context_tokens.is_some();
        let passthrough = Passthrough {
            provider_headers: provider_headers(headers),
            reply_headers: event_buffer.as_ref().map(|buffer| buffer.reply_headers.clone()),
            history: original.history(),
            has_effects: original.has_effects(),
            is_in_process: false,
            memory: None,
            own_header: None,
            intended_provider: chain.drafters[0].profile(),
            max_tokens: original.max_tokens()?,
            stop: original.stop_sequences()?,
            decoded: if trims { original.messages().unwrap_or_default().len() } else { 0 },
            original,
        };
        let options = RunOptions { chain: Some(chain), tenant: key.as_ref().map(|key| key.tenant.clone()), ..options };
        Ok(Self { agent, options, passthrough, event_buffer, items, key: key.filter(|key| key.has_limits()) })
    }

    /// Adds a header to every upstream request.
    pub fn add_header(&mut self, name: HeaderName, value: HeaderValue) {
        self.passthrough.own_header = Some((name, value));
    }

    /// Counts the provider's replies against `memory`.
    pub fn reply_within(&mut self, memory: &MemoryBudget) {
        self.passthrough.memory = Some(memory.clone());
    }

    /// The size of the evidence that is judged while the client waits.
    pub fn evidence_bytes(&self) -> usize {
        // Observing has a bounded queue of its own, and must not get a request refused.
        if self.agent.0.unjudged.is_some() {
            return 0;
        }
        let is_all_evidence = self.agent.settings().grounds_on_conversation();
        let prompt = if is_all_evidence { 4 * self.passthrough.original.tokens() as usize } else { 0 };
        prompt.max(self.options.evidence.iter().map(String::len).sum())
    }

    /// Where the events appear while it runs, if the client asked for a stream.
    pub fn event_buffer(&self) -> Option<EventBuffer> {
        self.event_buffer.clone()
    }

    /// Runs it. Dropping the future cancels the upstream request.
    ///
    /// # Errors
    /// If its key is at a limit, or its checks, evidence or criteria cannot be used. No request was sent then.
    pub async fn run(self) -> Result<Delivery, Problem> {
        let Self { agent, mut options, passthrough, event_buffer, items, key } = self;
        let (spec, original) = (&agent.0, &passthrough.original);
        let mut admission = Admission::default();
        if let Some(key) = key {
            let expected = Expected {
                protocol: original.protocol(),
                models: options.chain.iter().flat_map(|chain| chain.all()).collect(),
                input_tokens: original.tokens(),
                max_tokens: passthrough.max_tokens.or(spec.settings.max_tokens),
                policy: &spec.policy,
            };
            admission = Box::pin(key.admit(expected)).await?;
            options.policy = admission.policy.take();
        }
        if spec.unjudged.is_none() {
            if !options.has_room(spec) {
                return Err(refusal(Error::Overloaded));
            }
            options.compile(spec).await.map_err(refusal)?;
        }
        let plan = RunPlan::for_drafting(spec, options).map_err(refusal)?;
        let kind = if original.protocol() == Protocol::Embeddings { RunKind::Embedding } else { RunKind::Drafting };
        let is_judged = plan.is_judged() && !original.protocol().is_opaque();
        if is_judged && (original.get::<u32>("n").map_err(invalid)?.is_some_and(|n| n > 1) || original.has("audio")) {
            return Err(invalid("only one answer, of text, can be judged; leave out `n` and `audio`"));
        }
        let shows_terms = spec.settings.show_evidence == Some(true) && (is_judged || plan.is_twin);
        let plan = if shows_terms { plan.with_terms_in_system() } else { plan };
        plan.prepare().await.map_err(|error| Problem::new(502, "model_unavailable", error.to_string()))?;

        let relay = Relay::new(&plan, &passthrough, is_judged, event_buffer, items);
        let observation = plan.observation.as_ref().filter(|_| !original.protocol().is_opaque());
        let is_grounded = (is_judged && plan.is_grounded()) || observation.is_some_and(|it| it.is_grounded());
        let job = Job {
            plan: &plan,
            kind,
            task: if is_judged || observation.is_some() || plan.may_keep_text() {
                original.task()
            } else {
                String::new()
            },
            attachments: Vec::new(),
            steps: Vec::new(),
            transcript: if is_grounded { original.transcript() } else { Transcript::default() },
            passthrough: Some(&passthrough),
            frontend: &relay,
        };
        let mut history =
            if passthrough.decoded > 0 { original.messages().unwrap_or_default().to_vec() } else { Vec::new() };
        let outcome = engine::run(&job, &mut history).await;
        let mut delivery = Delivery::new(outcome, relay);
        if let (Payload::Problem(problem), Some(refusal)) =
            (&mut delivery.payload, admission.refusal(&delivery.outcome))
        {
            *problem = refusal;
        }
        Ok(delivery)
    }
}

/// A request is translated for any model, unless it is tied to the first.
fn able_to_serve(chain: Arc<ModelChain>, original: &Original) -> Result<Arc<ModelChain>, String> {
    let protocol = original.protocol();
    // Another model's vectors lie in another space, and another provider does not hold this history.
    if !protocol.is_opaque() && original.history() == History::Own {
        return Ok(chain);
    }
    let first = &chain.drafters[0];
    if !first.profile().is_some_and(|profile| profile.serves(protocol)) {
        let (model, path) = (&first.route.name, protocol.path());
        let tie = if protocol.is_opaque() { "" } else { " with a history that a provider holds" };
        return Err(format!("`{model}` cannot serve /v1{path}{tie}; use another model"));
    }
    // The members of a pool give the same vectors, but each has a store of its own.
    let equals = chain.first_choices().iter().filter(|model| model.profile().is_some_and(|it| it.serves(protocol)));
    let drafters = equals.take(if protocol == Protocol::Embeddings { usize::MAX } else { 1 }).cloned().collect();
    Ok(Arc::new(ModelChain { drafters, escalation: Vec::new(), judges: chain.judges.clone() }))
}

/// Those of a client's headers that a provider may be sent.
pub(super) fn provider_headers(headers: &HeaderMap) -> HeaderMap {
    let headers = headers.iter().filter(|(name, _)| is_for_provider(name));
    headers.map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub(super) fn is_for_provider(header: &HeaderName) -> bool {
    PROVIDER_HEADERS.iter().any(|start| header.as_str().starts_with(start))
}

/// The request's `remand` field, or its header.
fn terms(original: &Original, headers: &HeaderMap) -> Result<RunOptions, String> {
    let mut fields: Map<String, Value> = match (original.get("remand")?, headers.get(TERMS_HEADER)) {
        (None, None) => return Ok(RunOptions::default()),
        (Some(fields), None) => fields,
        (None, Some(header)) => remand_core::json::from_slice(header.as_bytes())
            .map_err(|error| format!("the header `{TERMS_HEADER}` must be a JSON object: {error}"))?,
        (Some(_), Some(_)) => {
            return Err(format!("give the field `remand` or the header `{TERMS_HEADER}`, and not both"));
        }
    };
    if let Some(name) = fields.keys().find(|name| !TERMS.contains(&name.as_str())) {
        return Err(format!("`remand`: {}", remand_core::unknown_name("field", name, TERMS)));
    }
    let metadata = fields.remove("metadata").map(serde_json::from_value::<Option<Metadata>>).transpose();
    let metadata = metadata.map_err(|error| format!("`remand.metadata`: {error}"))?.flatten().unwrap_or_default();
    fields.insert("agent_output".into(), "".into());
    let Request { evidence, criteria, checks, .. } =
        serde_json::from_value(fields.into()).map_err(|error| format!("`remand`: {error}"))?;
    let options = RunOptions::untrusted(evidence, criteria, checks).map_err(|error| error.to_string())?;
    Ok(RunOptions { metadata, ..options })
}

impl std::fmt::Debug for Exchange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Exchange").field("agent", &self.agent).finish_non_exhaustive()
    }
}
