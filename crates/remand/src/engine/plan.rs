//! One run's settings: the agent's, with the run's own added.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use remand_core::dialect::Instructions;
use remand_core::recovery::Policy;
use remand_core::{Metadata, metadata};
use remand_judge::{Check, Evidence, Grounding};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::observe::Observation;
use super::{AgentSpec, CheckFunction, prompt};
use crate::backend::{Model, ModelChain};
use crate::support::event::Observers;
use crate::support::tenant::Tenant;
use crate::{Deps, Error};

/// Fills the placeholders in a check's `value`.
type Fill = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// How the frontend's own waits and caps bear on a run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pacing {
    /// Whether it waits out a breaker or a spent retry budget, and does not fail.
    pub is_patient: bool,
    /// Whether each request must be reserved.
    pub is_capped: bool,
}

/// What a run adds to its agent's settings.
#[derive(Clone, Default)]
pub(crate) struct RunOptions {
    pub evidence: Vec<String>,
    pub criteria: Vec<String>,
    pub checks: Vec<Check>,
    /// The agent's judge with `checks`, if they have been compiled, and the time of the run that this took.
    pub compiled: Option<(remand_judge::Judge, Duration)>,
    pub check_functions: Vec<(String, CheckFunction)>,
    /// Says why an answer cannot be read as the type that the caller wants.
    pub type_check: Option<fn(&str) -> Option<String>>,
    pub observers: Observers,
    pub is_streamed: bool,
    /// In place of the agent's.
    pub chain: Option<Arc<ModelChain>>,
    /// In place of the agent's.
    pub policy: Option<Policy>,
    pub fill: Option<Fill>,
    pub pacing: Pacing,
    pub tenant: Option<Tenant>,
    pub metadata: Metadata,
    pub deps: Deps,
    /// A history's own system prompt, which follows the agent's.
    pub system: Option<String>,
    pub retain: bool,
    /// Whether the caller goes on with its own draft, and not with the output.
    pub is_verdict_only: bool,
    /// Whether a framework keeps the rejected drafts in its own history.
    pub keeps_drafts: bool,
    /// Whether it judges an answer that its caller has already.
    pub is_observation: bool,
}

impl RunOptions {
    /// Terms that came from a data file or over the network.
    pub(crate) fn untrusted(evidence: Vec<String>, criteria: Vec<String>, checks: Vec<Check>) -> Result<Self, Error> {
        if checks.iter().any(Check::is_command) {
            return Err(Error::Input("a request cannot hold a `command` check; put it in the local settings".into()));
        }
        Ok(Self { evidence, criteria, checks, ..Self::default() })
    }

    /// Whether claims are held to anything on these terms.
    pub(super) fn grounds(&self, agent: &AgentSpec) -> bool {
        !self.evidence.is_empty() || !agent.evidence.is_empty() || agent.settings.grounds_on_conversation()
    }

    /// Whether a server has room to judge on these terms. It is asked before anything is paid for.
    pub(crate) fn has_room(&self, agent: &AgentSpec) -> bool {
        let grounds = self.grounds(agent);
        let is_heavy = grounds || !self.checks.iter().all(Check::is_light);
        let queues = || agent.shared().queues();
        !(is_heavy && queues().is_full(&queues().checks) || grounds && queues().is_full(&queues().grounding))
    }

    /// Compiles the checks off the async threads, if that could take long.
    pub(crate) async fn compile(&mut self, agent: &AgentSpec) -> Result<(), Error> {
        if self.checks.iter().all(Check::is_light) {
            return Ok(());
        }
        let (judge, checks, started) = (agent.judge.clone(), self.checks.clone(), Instant::now());
        let compiling = agent.shared().queues().checks.run(move |_| judge.with_checks(&checks));
        let compiled = Box::pin(timeout(agent.policy.deadline, compiling)).await.map_err(|_| Error::Overloaded)?;
        let judge = compiled.map_err(|error| Error::Input(format!("the checks could not be read: {error}")))??;
        self.compiled = Some((judge, started.elapsed()));
        Ok(())
    }
}

/// Validated, and the same for every task.
pub(crate) struct RunPlan<'a> {
    pub agent: &'a AgentSpec,
    pub policy: Cow<'a, Policy>,
    pub chain: Arc<ModelChain>,
    /// The hosted models among those that draft, once a draft is to be grounded.
    hosted: OnceLock<Vec<Arc<Model>>>,
    pub instructions: Cow<'a, Instructions>,
    pub judge: remand_judge::Judge,
    pub evidence: Evidence,
    pub criteria: Vec<String>,
    pub is_capped: bool,
    /// Beside the agent's, which `judge` holds too.
    pub own_checks: Vec<Check>,
    /// The agent's and the run's.
    pub check_functions: Vec<(String, CheckFunction)>,
    pub type_check: Option<fn(&str) -> Option<String>>,
    pub observers: Observers,
    pub is_streamed: bool,
    /// Whose run it is, on a server with keys.
    pub tenant: Option<Tenant>,
    pub metadata: Metadata,
    pub deps: Deps,
    /// Whether the ledger keeps its text.
    pub retain: bool,
    pub is_verdict_only: bool,
    pub keeps_drafts: bool,
    pub is_observation: bool,
    /// Whether it runs in place of an agent that only observes. Its evidence is then shown, and not enforced.
    pub is_twin: bool,
    /// There if that agent is to judge its answer.
    pub observation: Option<Box<Observation>>,
}

impl<'a> RunPlan<'a> {
    /// All that can be wrong with the options is found here.
    pub(crate) fn new(agent: &'a AgentSpec, options: RunOptions) -> Result<Self, Error> {
        let RunOptions {
            evidence,
            criteria,
            mut checks,
            compiled,
            check_functions,
            type_check,
            mut observers,
            is_streamed,
            chain,
            policy,
            fill,
            pacing,
            tenant,
            mut metadata,
            deps,
            system,
            retain,
            is_verdict_only,
            keeps_drafts,
            is_observation,
        } = options;
        if let Some(fault) = metadata::fault(&metadata) {
            return Err(Error::Input(fault));
        }
        for value in metadata.values_mut() {
            if let Value::String(text) = value {
                agent.scrub(text);
            }
        }
        let mut policy = policy.map_or(Cow::Borrowed(&agent.policy), Cow::Owned);
        if pacing.is_patient {
            policy.to_mut().is_patient = true;
        }
        let mut judge = match compiled {
            Some((judge, took)) => {
                policy = Cow::Owned(policy.less(0, Default::default(), took));
                judge
            }
            None => agent.judge.with_checks(&checks)?,
        };
        if let Some(fill) = fill {
            let filled;
            (judge, filled) = judge.map_values(|value| fill(value))?;
            checks.extend(filled);
        }
        let judge = if check_functions.is_empty() { judge } else { judge.with_functions() };
        let evidence = if evidence.is_empty() {
            agent.evidence.clone()
        } else {
            Evidence::new([agent.evidence.texts(), &evidence].concat())?
        };
        let criteria = [agent.settings.criteria.as_deref().unwrap_or_default(), &criteria].concat();
        let chain = chain.unwrap_or_else(|| agent.chain.clone());
        let grounds = !evidence.is_empty() || agent.settings.grounds_on_conversation();
        chain.check_judges(&criteria, grounds && agent.settings.grounding == Some(Grounding::Llm))?;
        observers.join(&agent.observers);

        let mut instructions = Cow::Borrowed(&agent.instructions);
        if agent.judge.schema().is_none() && judge.schema().is_some() {
            instructions.to_mut().schema = agent.settings.output_schema(&judge);
        }
        if let Some(more) = system {
            let system = &mut instructions.to_mut().system;
            *system = Some(system.take().into_iter().chain([more]).collect::<Vec<_>>().join("\n\n"));
        }
        Ok(Self {
            agent,
            policy,
            chain,
            hosted: OnceLock::new(),
            instructions,
            judge,
            evidence,
            criteria,
            is_capped: pacing.is_capped,
            own_checks: checks,
            check_functions: [&agent.check_functions[..], &check_functions].concat(),
            type_check,
            observers,
            is_streamed,
            tenant,
            metadata,
            deps,
            retain: retain || agent.settings.retain == Some(true),
            is_verdict_only,
            keeps_drafts,
            is_observation,
            is_twin: false,
            observation: None,
        })
    }

    /// Shows the model the evidence, the criteria and the schema in the system prompt, where there is no task to hold them.
    pub(crate) fn with_terms_in_system(mut self) -> Self {
        let system = prompt::with_terms(&self, self.instructions.system.as_deref().unwrap_or_default());
        self.instructions.to_mut().system = Some(system.trim().to_owned()).filter(|system| !system.is_empty());
        self
    }

    /// Loads a local model that is first in line, so that a wrong name is an error and not an outage.
    pub(crate) async fn prepare(&self) -> Result<(), Error> {
        match self.chain.drafters.first().and_then(|model| model.local_name()) {
            Some(name) => self.agent.shared().local_models().prepare(name, &self.observers).await,
            None => Ok(()),
        }
    }

    /// Masks our keys and, under `no_secrets`, all others, in text that leaves the run beside its answer.
    pub(crate) fn redact(&self, text: &mut String) {
        self.agent.scrub(text);
        self.judge.redact(text);
    }

    pub(crate) fn may_keep_text(&self) -> bool {
        self.retain || self.agent.settings.review == Some(true)
    }

    /// Who rules on criteria.
    pub(crate) fn judges(&self) -> &[Arc<Model>] {
        self.chain.judges.as_deref().unwrap_or_default()
    }

    /// The models that review the claims of a draft by `author`, unless the local judge does. A model on the user's
    /// own machine may be too small for that, so it does so only if it is named.
    pub(crate) fn reviewers(&self, author: &str) -> Option<&[Arc<Model>]> {
        let settings = &self.agent.settings;
        match settings.grounding.unwrap_or_default() {
            _ if settings.names_reviewer() => Some(self.judges()),
            Grounding::Auto => {
                let ModelChain { drafters, escalation, .. } = &*self.chain;
                let hosted = || drafters.iter().chain(escalation).filter(|model| model.is_hosted()).cloned().collect();
                let hosted = self.hosted.get_or_init(hosted);
                let at = hosted.iter().position(|model| model.route.name == author)?;
                // `escalate_to` costs more, and judges only its own draft.
                let usual = drafters.iter().filter(|model| model.is_hosted()).count();
                Some(&hosted[..usual.max(at + 1)])
            }
            _ => None,
        }
    }

    /// Whether claims are held to anything.
    pub(crate) fn is_grounded(&self) -> bool {
        !self.is_twin && (!self.evidence.is_empty() || self.agent.settings.grounds_on_conversation())
    }

    /// Whether a draft is held to anything beyond not being empty or a loop.
    pub(crate) fn is_judged(&self) -> bool {
        self.judge.has_checks()
            || !self.criteria.is_empty()
            || self.is_grounded()
            || self.agent.settings.judge_url.is_some()
    }
}
