//! A run whose loop a framework drives. Its drafts are judged one call at a time, and still share one budget.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use remand_core::recovery::{Next, Policy, Recovery};
use remand_core::{Outcome, Stop, Verdict};
use serde::Deserialize;

use super::{AgentSpec, CALLER, Job, now, subscriber};
use crate::support::id::{new_id, time_of};

/// A framework's draft: its text, its verdict if the judge came to one, and the account of judging it.
///
/// Frameworks store these in their checkpoints, as lists in JSON.
#[derive(Debug, Deserialize)]
pub struct JudgedDraft(String, Option<Verdict>, #[serde(default)] Option<Outcome>);

/// What is left of the agent's limits, once the framework has written so many `drafts` and some have been `judged`.
/// Each draft counts as a request. The time runs from the first judgement, since nothing earlier can be seen.
pub(crate) fn remaining(agent: &AgentSpec, drafts: usize, judged: &[JudgedDraft]) -> Policy {
    let mut spent = Outcome::new(String::new());
    accounts(judged).for_each(|account| spent.add_earlier(account));
    // A graph may wait days for a person, so only a deadline that was set counts.
    let first = accounts(judged).next().filter(|_| agent.settings.deadline.is_some());
    let started = first.and_then(|first| time_of(&first.id)).map(|micros| UNIX_EPOCH + Duration::from_micros(micros));
    let time = started.and_then(|started| SystemTime::now().duration_since(started).ok()).unwrap_or_default();
    agent.policy.less(spent.calls + drafts as u32, (spent.usage, spent.cost.unwrap_or(0.0)), time)
}

/// How a run ends after these drafts, or `None` if it goes on.
pub(crate) fn ending(job: &Job<'_>, drafts: &[JudgedDraft]) -> Option<Outcome> {
    let mut recovery = Recovery::new(new_id("run"), &job.plan.policy, job.terms(), 0, now());
    let exhausted = remaining(job.plan.agent, drafts.len(), drafts).exhausted();
    let end = drafts.iter().find_map(|JudgedDraft(text, verdict, account)| {
        let Some(verdict) = verdict.clone() else {
            return Some(Err(account.as_ref().map_or(Stop::JudgeUnavailable, |account| account.stop)));
        };
        match recovery.judged(CALLER, text, verdict) {
            Next::Redraft => None,
            Next::Stop(Stop::Passed) if exhausted == Some(Stop::Deadline) => Some(Err(Stop::Deadline)),
            Next::Stop(Stop::Passed) => Some(Ok(text.clone())),
            Next::Stop(stop) => Some(Err(stop)),
        }
    });
    let end = end.or(exhausted.map(Err))?;
    if let Some(JudgedDraft(_, None, Some(undecided))) = drafts.last() {
        let causes = undecided.attempts.last().and_then(|attempt| attempt.error.as_ref()).into_iter();
        causes.chain(&undecided.notes).for_each(|cause| recovery.outcome_mut().note(cause.clone()));
    }
    let mut outcome = recovery.finish(end, now());
    // Each judgement has a record of its own, so its requests are added only after this one is made.
    subscriber::close_blocking(job, &mut outcome);
    accounts(drafts).rev().for_each(|account| outcome.add_earlier(account));
    Some(outcome)
}

fn accounts(drafts: &[JudgedDraft]) -> impl DoubleEndedIterator<Item = &Outcome> {
    drafts.iter().filter_map(|JudgedDraft(.., account)| account.as_ref())
}
