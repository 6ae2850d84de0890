//! The judge, for the server, the command and the Python package's framework adapters.

use remand_core::Outcome;
use remand_core::recovery::Policy;
pub use remand_judge::seems_english;
use remand_judge::{Grounding, Request};

use crate::backend::ModelChain;
use crate::engine::framework::{self, JudgedDraft};
use crate::engine::{Job, RunOptions, RunPlan};
use crate::{Error, Judge};

/// Whether it refers answers to a `judge_url`.
pub fn is_remote(judge: &Judge) -> bool {
    judge.0.settings().judge_url.is_some()
}

/// Whether a language model holds claims to the evidence, and not the local judge.
pub fn grounds_by_llm(judge: &Judge) -> bool {
    judge.0.settings().names_reviewer()
}

/// Whether claims are held to the evidence by exact comparison alone.
pub fn grounds_lexically(judge: &Judge) -> bool {
    judge.0.settings().grounding == Some(Grounding::Lexical)
}

/// As [`Judge::outcome`], for the next draft of a loop that a framework drives, within what the `earlier` ones left.
///
/// # Errors
/// If the request is invalid.
pub async fn outcome_after(judge: &Judge, earlier: &[JudgedDraft], request: Request) -> Result<Outcome, Error> {
    let policy = Some(framework::remaining(&judge.0.0, earlier.len() + 1, earlier));
    judge.judge(request, RunOptions { policy, ..RunOptions::default() }).await
}

/// For a loop that a framework drives: how a run ends after these drafts and their verdicts, or
/// `None` if it may have another. `terms` has the task and the evidence, and `max_attempts` stands
/// in for the setting. A run that has ended is recorded, and blocks while it is queued for review.
///
/// # Errors
/// If `terms` are invalid.
pub fn ending(
    judge: &Judge,
    terms: Request,
    drafts: &[JudgedDraft],
    max_attempts: Option<u32>,
) -> Result<Option<Outcome>, Error> {
    let (agent, options) = (&judge.0.0, RunOptions::untrusted(terms.evidence, terms.criteria, terms.checks)?);
    let chain = ModelChain { drafters: Vec::new(), escalation: Vec::new(), judges: agent.chain.judges.clone() };
    let policy = Policy { max_attempts: max_attempts.unwrap_or(agent.policy.max_attempts), ..agent.policy.clone() };
    let options = RunOptions { chain: Some(chain.into()), policy: Some(policy), keeps_drafts: true, ..options };
    let plan = RunPlan::new(agent, options)?;
    Ok(framework::ending(&Job::new(&plan, terms.task), drafts))
}
