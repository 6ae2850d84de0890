//! One request through the gateway, from its terms to its delivery.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use remand_core::dialect::Dialect;
use remand_core::relay::{Format, Original, Problem};
use remand_judge::{Check, Request};
use serde_json::{Map, Value};

use super::{Delivery, MemoryBudget, Outlet, Relay, invalid, refusal};
use crate::agent::{Extras, Job, Lineup};
use crate::{Agent, Error, Tenant, driver};

const TERMS: &[&str] = &["evidence", "criteria", "checks"];

/// A request that has been read, and is ready to run.
pub struct Exchange {
    agent: Agent,
    extras: Extras,
    relay: Relay,
    tenant: Option<Tenant>,
}

impl Exchange {
    pub(super) fn new(
        agent: Agent,
        lineup: Arc<Lineup>,
        original: Original,
        headers: &HeaderMap,
        tenant: Option<Tenant>,
    ) -> Result<Self, String> {
        if original.get("background")? == Some(true) {
            return Err(
                "`background` cannot be used here, since the answer would not pass through the gateway; leave it out"
                    .into(),
            );
        }
        let mut extras = terms(&original)?;
        extras.checks.extend(original.format()?.map(|format| match format {
            Format::Json => Check::json(),
            Format::Schema(schema) => Check::json_schema(schema),
        }));
        extras.is_streamed = original.get("stream")? == Some(true) && original.dialect() != Dialect::Embeddings;
        let outlet = extras.is_streamed.then(|| Outlet::new(original.dialect()));
        let relay = Relay::new(original, headers, lineup.drafters[0].profile(), outlet)?;
        extras.lineup = Some(lineup);
        Ok(Self { agent, extras, relay, tenant })
    }

    /// Adds a header to every upstream request.
    pub fn add_header(&mut self, name: HeaderName, value: HeaderValue) {
        self.relay.own_header = Some((name, value));
    }

    /// Counts the provider's replies against `memory`.
    pub fn reply_within(&mut self, memory: &MemoryBudget) {
        self.relay.memory = Some(memory.clone());
    }

    /// The size of the evidence that the request brought.
    pub fn evidence_bytes(&self) -> usize {
        let is_all_evidence = self.agent.settings().grounds_on_conversation();
        let prompt = if is_all_evidence { 4 * self.relay.original.tokens() as usize } else { 0 };
        prompt.max(self.extras.evidence.iter().map(String::len).sum())
    }

    /// Where the events appear while it runs, if the client asked for a stream.
    pub fn outlet(&self) -> Option<Outlet> {
        self.relay.outlet.clone()
    }

    /// Runs it. Dropping the future cancels the upstream request.
    ///
    /// # Errors
    /// If its checks, evidence or criteria cannot be used. No request was sent then.
    pub async fn run(self) -> Result<Delivery, Problem> {
        let Self { agent, mut extras, mut relay, tenant } = self;
        let (setup, original) = (&agent.0, &relay.original);
        if !extras.has_room(setup) {
            return Err(refusal(Error::Overloaded));
        }
        extras.compile(setup).await.map_err(refusal)?;
        let mut job = Job::new(setup, extras).map_err(refusal)?;
        let is_judged = job.is_judged() && original.dialect() != Dialect::Embeddings;
        if is_judged && (original.get::<u32>("n").map_err(invalid)?.is_some_and(|n| n > 1) || original.has("audio")) {
            return Err(invalid("only one answer, of text, can be judged; leave out `n` and `audio`"));
        }
        if is_judged || job.may_keep_text() {
            job.task = original.task();
        }
        if is_judged && job.is_grounded() {
            job.transcript = original.transcript();
        }
        if is_judged && setup.settings.show_evidence == Some(true) {
            let terms = driver::with_terms(&job, job.instructions.system.as_deref().unwrap_or_default());
            job.instructions.to_mut().system = Some(terms.trim().to_owned()).filter(|terms| !terms.is_empty());
        }
        // The client's history is decoded, and trimmed, only where the settings ask for that.
        let trims = setup.settings.max_messages.is_some() || setup.settings.max_context_tokens.is_some();
        let mut history = if trims { original.messages().unwrap_or_default().to_vec() } else { Vec::new() };
        (relay.decoded, relay.is_judged) = (history.len(), is_judged);
        relay.is_live = !job.judge.must_hold() && !setup.settings.hold.unwrap_or(is_judged);
        (job.relay, job.tenant) = (Some(&relay), tenant);

        job.prepare().await.map_err(|error| Problem::new(502, "model_unavailable", error.to_string()))?;
        let outcome = driver::run(&job, &mut history).await;
        let judge = job.judge.clone();
        drop(job);
        Ok(Delivery::new(outcome, relay, &judge))
    }
}

/// The request's `remand` field.
fn terms(original: &Original) -> Result<Extras, String> {
    let Some(mut fields) = original.get::<Map<String, Value>>("remand")? else {
        return Ok(Extras::default());
    };
    if let Some(name) = fields.keys().find(|name| !TERMS.contains(&name.as_str())) {
        return Err(format!("`remand`: {}", remand_core::unknown_name("field", name, TERMS)));
    }
    fields.insert("agent_output".into(), "".into());
    let Request { evidence, criteria, checks, .. } =
        serde_json::from_value(fields.into()).map_err(|error| format!("`remand`: {error}"))?;
    Extras::untrusted(evidence, criteria, checks).map_err(|error| error.to_string())
}

impl std::fmt::Debug for Exchange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Exchange").field("agent", &self.agent).finish_non_exhaustive()
    }
}
