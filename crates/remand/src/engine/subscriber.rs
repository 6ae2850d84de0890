//! Tells whoever keeps records that a run has ended.

use std::any::Any;

use remand_core::{Outcome, Status};
use remand_judge::Evidence;

use super::{Job, RunKind, log};
use crate::Error;

#[derive(Clone, Copy)]
pub(crate) struct FinishedRun<'a> {
    pub job: &'a Job<'a>,
    pub outcome: &'a Outcome,
    /// What its drafts had to rest on, if its text may be kept.
    pub evidence: &'a Evidence,
}

/// Puts a run in the review queue. It blocks until that would survive a crash.
pub(crate) type Enqueue = Box<dyn FnOnce() -> Result<(), Error> + Send>;

pub(crate) trait Subscriber: Any + Send + Sync {
    /// The work of queueing a rejected run for a person, if there is a queue.
    fn review(&self, _run: FinishedRun<'_>) -> Option<Enqueue> {
        None
    }

    /// Called once for every run, cancelled ones too. It must not block.
    fn finished(&self, _run: FinishedRun<'_>) {}
}

/// Nobody keeps records.
impl Subscriber for () {}

/// Queues a rejected run for review if its agent asks for that, and reports its end.
pub(super) async fn close(job: &Job<'_>, outcome: &mut Outcome, evidence: &Evidence) {
    let run = ReportOnDrop { job, outcome, evidence };
    if let Some(enqueue) = review(job, run.outcome, evidence) {
        let queued = tokio::task::spawn_blocking(enqueue).await;
        mark(run.outcome, queued.unwrap_or_else(|error| Err(Error::Input(error.to_string()))));
    }
}

/// As [`close`], on the calling thread.
pub(super) fn close_blocking(job: &Job<'_>, outcome: &mut Outcome) {
    if let Some(enqueue) = review(job, outcome, &job.plan.evidence) {
        mark(outcome, enqueue());
    }
    report(job, outcome, &job.plan.evidence);
}

pub(super) fn report(job: &Job<'_>, outcome: &Outcome, evidence: &Evidence) {
    log::end(job, outcome);
    job.plan.agent.subscriber.finished(FinishedRun { job, outcome, evidence });
}

fn review(job: &Job<'_>, outcome: &Outcome, evidence: &Evidence) -> Option<Enqueue> {
    let agent = job.plan.agent;
    let is_wanted = match job.kind {
        RunKind::Judging => job.plan.is_observation && job.plan.may_keep_text(),
        RunKind::Drafting | RunKind::Embedding => agent.settings.review == Some(true),
    };
    (is_wanted && outcome.was_rejected()).then(|| agent.subscriber.review(FinishedRun { job, outcome, evidence }))?
}

fn mark(outcome: &mut Outcome, queued: Result<(), Error>) {
    let notice = match queued {
        Ok(()) => {
            outcome.queued = true;
            if outcome.status == Status::Rejected {
                outcome.status = Status::Review;
            }
            format!("It is queued for review as {}.", outcome.id)
        }
        Err(error) => {
            let note = format!("It could not be queued for review: {error}");
            outcome.note(note.clone());
            note
        }
    };
    outcome.error.get_or_insert_default().extend(["\n- ", &notice]);
}

/// Covers a caller that leaves while the review is being stored.
struct ReportOnDrop<'a> {
    job: &'a Job<'a>,
    outcome: &'a mut Outcome,
    evidence: &'a Evidence,
}

impl Drop for ReportOnDrop<'_> {
    fn drop(&mut self) {
        report(self.job, self.outcome, self.evidence);
    }
}
