//! The judge alone, for answers that were written elsewhere.

use remand_core::{Outcome, Speaker, Transcript, Verdict};
use remand_judge::Request;

use super::Agent;
use crate::engine::{self, Job, RunKind, RunOptions, RunPlan};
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
        self.judge(request, RunOptions { is_verdict_only: true, ..RunOptions::default() }).await
    }

    /// Of `options`, the request's terms take the place of the evidence, the criteria and the checks.
    pub(crate) async fn judge(&self, request: Request, options: RunOptions) -> Result<Outcome, Error> {
        let Request { task, agent_output, evidence, criteria, checks, messages, retain } = request;
        let RunOptions { evidence, criteria, checks, .. } = RunOptions::untrusted(evidence, criteria, checks)?;
        let mut options = RunOptions { evidence, criteria, checks, retain, ..options };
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
        engine::judge(&job, engine::CALLER, agent_output).await
    }
}
