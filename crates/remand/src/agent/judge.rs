//! The judge alone, for answers that were written elsewhere.

use remand_core::recovery::Policy;
use remand_core::{Outcome, Speaker, Transcript, Verdict};
use remand_judge::Request;

use super::Agent;
use crate::backend::ModelChain;
use crate::engine::framework::{self, JudgedDraft};
use crate::engine::{self, Job, RunKind, RunOptions, RunPlan};
use crate::support::tenant::Tenant;
use crate::{Error, RunError};

/// Gives verdicts. [`AgentBuilder::build_judge`](crate::AgentBuilder::build_judge) makes one.
///
/// ```
/// use remand::{Agent, Decision, Grounding, JudgeRequest};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let judge = Agent::builder().grounding(Grounding::Lexical).build_judge()?;
/// let request = JudgeRequest {
///     agent_output: "The crew size was 6.".into(),
///     evidence: vec!["The crew size was 4.".into()],
///     ..JudgeRequest::default()
/// };
/// assert_eq!(judge.verdict(request).await?.decision, Decision::Retry);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Judge(pub(crate) Agent);

impl Judge {
    /// Whether it refers answers to a `judge_url`.
    #[doc(hidden)]
    pub fn is_remote(&self) -> bool {
        self.0.settings().judge_url.is_some()
    }

    /// Whether a language model holds claims to the evidence, and not the local judge.
    #[doc(hidden)]
    pub fn grounds_by_llm(&self) -> bool {
        self.0.settings().names_reviewer()
    }

    /// Holds an answer to the request's evidence, criteria and checks, and to this judge's own.
    ///
    /// # Errors
    /// [`RunError::Invalid`] for a bad request, and [`RunError::Failed`] if the judge could not decide,
    /// which is no verdict. A request may come from a data file or the network, so a `command` check
    /// in one is refused.
    pub async fn verdict(&self, request: Request) -> Result<Verdict, RunError> {
        let mut outcome = self.outcome(request).await?;
        outcome.verdict.take().ok_or_else(|| RunError::Failed(outcome.into()))
    }

    /// As [`Judge::verdict`], with the account of what it took. It holds no verdict if the judge could not decide.
    ///
    /// # Errors
    /// If the request is invalid.
    pub async fn outcome(&self, request: Request) -> Result<Outcome, Error> {
        self.outcome_for(None, request).await
    }

    /// As [`Judge::outcome`], on behalf of one caller of a server.
    ///
    /// # Errors
    /// If the request is invalid.
    #[doc(hidden)]
    pub async fn outcome_for(&self, tenant: Option<Tenant>, request: Request) -> Result<Outcome, Error> {
        self.judge(tenant, request, None).await
    }

    /// As [`Judge::outcome`], for the next draft of a loop that a framework drives, within what the `earlier` ones left.
    ///
    /// # Errors
    /// If the request is invalid.
    #[doc(hidden)]
    pub async fn outcome_after(&self, earlier: &[JudgedDraft], request: Request) -> Result<Outcome, Error> {
        self.judge(None, request, Some(framework::remaining(&self.0.0, earlier.len() + 1, earlier))).await
    }

    async fn judge(&self, tenant: Option<Tenant>, request: Request, policy: Option<Policy>) -> Result<Outcome, Error> {
        let Request { task, agent_output, evidence, criteria, checks, messages, retain } = request;
        let mut options = RunOptions { tenant, retain, policy, ..RunOptions::untrusted(evidence, criteria, checks)? };
        if !options.has_room(&self.0.0) {
            return Err(Error::Overloaded);
        }
        options.compile(&self.0.0).await?;
        let plan = RunPlan::new(&self.0.0, options)?;
        let mut transcript = Transcript::from_json(&messages);
        let last_said = transcript.said_by(Speaker::User).next_back().cloned();
        if last_said.is_none() {
            transcript.turns.splice(..0, (!task.trim().is_empty()).then(|| (Speaker::User, task.clone())));
        }
        let task = last_said.filter(|_| task.is_empty()).unwrap_or(task);
        let job = Job { kind: RunKind::Judging, transcript, ..Job::new(&plan, task) };
        engine::judge(&job, agent_output).await
    }

    /// For a loop that a framework drives: how a run ends after these drafts and their verdicts, or
    /// `None` if it may have another. `terms` has the task and the evidence, and `max_attempts` stands
    /// in for the setting. A run that has ended is recorded, and blocks while it is queued for review.
    ///
    /// # Errors
    /// If `terms` are invalid.
    #[doc(hidden)]
    pub fn ending(
        &self,
        terms: Request,
        drafts: &[JudgedDraft],
        max_attempts: Option<u32>,
    ) -> Result<Option<Outcome>, Error> {
        let (agent, options) = (&self.0.0, RunOptions::untrusted(terms.evidence, terms.criteria, terms.checks)?);
        let chain = ModelChain { drafters: Vec::new(), escalation: Vec::new(), judges: agent.chain.judges.clone() };
        let policy = Policy { max_attempts: max_attempts.unwrap_or(agent.policy.max_attempts), ..agent.policy.clone() };
        let plan = RunPlan::new(agent, RunOptions { chain: Some(chain.into()), policy: Some(policy), ..options })?;
        Ok(framework::ending(&Job::new(&plan, terms.task), drafts))
    }
}
