//! One run's task and terms: the agent's, with the run's own added.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use remand_core::dialect::Instructions;
use remand_core::recovery::{Policy, Terms};
use remand_core::{Image, Transcript};
use remand_judge::{Check, Evidence, Grounding};
use tokio::time::{Instant, timeout};

use super::{Lineup, Setup};
use crate::driver::{CheckFunction, Host};
use crate::event::Observers;
use crate::gateway::Relay;
use crate::model::Model;
use crate::{Error, Tenant};

/// What a run adds to its agent's settings.
#[derive(Clone, Default)]
pub(crate) struct Extras {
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
    pub lineup: Option<Arc<Lineup>>,
}

impl Extras {
    /// Terms that came from a data file or over the network.
    pub(crate) fn untrusted(evidence: Vec<String>, criteria: Vec<String>, checks: Vec<Check>) -> Result<Self, Error> {
        if checks.iter().any(Check::is_command) {
            return Err(Error::Input("a request cannot hold a `command` check; put it in the local settings".into()));
        }
        Ok(Self { evidence, criteria, checks, ..Self::default() })
    }

    /// Whether a server has room to judge on these terms. It is asked before anything is paid for.
    pub(crate) fn has_room(&self, agent: &Setup) -> bool {
        let grounds =
            !self.evidence.is_empty() || !agent.evidence.is_empty() || agent.settings.grounds_on_conversation();
        let is_heavy = grounds || !self.checks.iter().all(Check::is_light);
        let queues = || agent.shared().queues();
        !(is_heavy && queues().is_full(&queues().checks) || grounds && queues().is_full(&queues().grounding))
    }

    /// Compiles the checks off the async threads, if that could take long.
    pub(crate) async fn compile(&mut self, agent: &Setup) -> Result<(), Error> {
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

pub(crate) struct Job<'a> {
    pub agent: &'a Setup,
    pub task: String,
    /// What came before a draft that a gateway's client asked for, or that was written elsewhere.
    pub transcript: Transcript,
    pub images: Vec<Image>,
    pub policy: Cow<'a, Policy>,
    pub lineup: Arc<Lineup>,
    /// The hosted models among those that draft, once a draft is to be grounded.
    hosted: OnceLock<Vec<Arc<Model>>>,
    pub instructions: Cow<'a, Instructions>,
    pub judge: remand_judge::Judge,
    pub evidence: Evidence,
    pub criteria: Vec<String>,
    pub host: Option<Arc<dyn Host>>,
    /// Beside the agent's, which `judge` holds too.
    pub own_checks: Vec<Check>,
    /// The agent's and the run's.
    pub check_functions: Vec<(String, CheckFunction)>,
    pub type_check: Option<fn(&str) -> Option<String>>,
    pub observers: Observers,
    pub is_streamed: bool,
    /// A gateway client's request, which stands in for the task.
    pub relay: Option<&'a Relay>,
    /// Whose run it is, on a server with keys.
    pub tenant: Option<Tenant>,
    /// Whether the ledger keeps its text.
    pub retain: bool,
}

impl<'a> Job<'a> {
    /// A job with no task yet. All that can be wrong with its terms is found here.
    pub(crate) fn new(agent: &'a Setup, extras: Extras) -> Result<Self, Error> {
        let Extras {
            evidence,
            criteria,
            checks,
            compiled,
            check_functions,
            type_check,
            mut observers,
            is_streamed,
            lineup,
        } = extras;
        let (judge, policy) = match compiled {
            Some((judge, took)) => (judge, Cow::Owned(agent.policy.less(0, Default::default(), took))),
            None => (agent.judge.with_checks(&checks)?, Cow::Borrowed(&agent.policy)),
        };
        let judge = if check_functions.is_empty() { judge } else { judge.with_functions() };
        let evidence = if evidence.is_empty() {
            agent.evidence.clone()
        } else {
            Evidence::new([agent.evidence.texts(), &evidence].concat())?
        };
        let criteria = [agent.settings.criteria.as_deref().unwrap_or_default(), &criteria].concat();
        let lineup = lineup.unwrap_or_else(|| agent.lineup.clone());
        let grounds = !evidence.is_empty() || agent.settings.grounds_on_conversation();
        lineup.check_judges(&criteria, grounds && agent.settings.grounding == Some(Grounding::Llm))?;
        observers.join(&agent.observers);

        let mut instructions = Cow::Borrowed(&agent.instructions);
        if agent.judge.schema().is_none() && judge.schema().is_some() {
            instructions.to_mut().schema = agent.settings.output_schema(&judge);
        }
        Ok(Self {
            agent,
            task: String::new(),
            transcript: Transcript::default(),
            images: Vec::new(),
            policy,
            lineup,
            hosted: OnceLock::new(),
            instructions,
            judge,
            evidence,
            criteria,
            host: None,
            own_checks: checks,
            check_functions: [&agent.check_functions[..], &check_functions].concat(),
            type_check,
            observers,
            is_streamed,
            relay: None,
            tenant: None,
            retain: agent.settings.retain == Some(true),
        })
    }

    /// Makes this the run of a batch's item.
    pub(crate) fn host(&mut self, host: Option<Arc<dyn Host>>) -> Result<(), Error> {
        if let Some(host) = &host {
            let (judge, filled) = self.judge.map_values(|value| host.fill(value))?;
            self.judge = judge;
            self.own_checks.extend(filled);
            self.policy.to_mut().is_patient = true;
        }
        self.host = host;
        Ok(())
    }

    /// What went wrong when a batch last ran this item.
    pub(crate) fn earlier_error(&self) -> Option<String> {
        self.host.as_ref()?.journal().error().map(str::to_owned)
    }

    /// Loads a local model that is first in line, so that a wrong name is an error and not an outage.
    pub(crate) async fn prepare(&self) -> Result<(), Error> {
        match self.lineup.drafters.first().and_then(|model| model.local_name()) {
            Some(name) => self.agent.shared().local_models().prepare(name, &self.observers).await,
            None => Ok(()),
        }
    }

    pub(crate) fn terms(&self) -> Terms {
        Terms {
            can_escalate: !self.lineup.escalation.is_empty(),
            judges_files: self.judge.has_command(),
            shares_limits: self.agent.catalog.fleet.is_some(),
            is_capped: self.host.as_ref().is_some_and(|host| host.is_capped()),
            has_effects: self.relay.is_some_and(|relay| relay.has_effects),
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
        self.lineup.judges.as_deref().unwrap_or_default()
    }

    /// The models that review the claims of a draft by `author`, unless the local judge does. A model on the user's
    /// own machine may be too small for that, so it does so only if it is named.
    pub(crate) fn reviewers(&self, author: &str) -> Option<&[Arc<Model>]> {
        let settings = &self.agent.settings;
        match settings.grounding.unwrap_or_default() {
            _ if settings.names_reviewer() => Some(self.judges()),
            Grounding::Auto => {
                let Lineup { drafters, escalation, .. } = &*self.lineup;
                let hosted = || drafters.iter().chain(escalation).filter(|model| model.is_hosted()).cloned().collect();
                let hosted = self.hosted.get_or_init(hosted);
                let at = hosted.iter().position(|model| model.route.name == author)?;
                // `escalate_to` is dear, and judges only its own draft.
                let usual = drafters.iter().filter(|model| model.is_hosted()).count();
                Some(&hosted[..usual.max(at + 1)])
            }
            _ => None,
        }
    }

    /// Whether claims are held to anything.
    pub(crate) fn is_grounded(&self) -> bool {
        !self.evidence.is_empty() || self.agent.settings.grounds_on_conversation()
    }

    /// Whether a draft is held to anything beyond not being empty or a loop.
    pub(crate) fn is_judged(&self) -> bool {
        self.judge.has_checks()
            || !self.criteria.is_empty()
            || self.is_grounded()
            || self.agent.settings.judge_url.is_some()
    }
}
