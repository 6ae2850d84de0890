//! Tells whoever keeps records that a run has ended.

use std::any::Any;

use remand_core::{Message, Outcome, Speaker, Status, ToolCall, Transcript};
use remand_judge::Evidence;

use super::{Job, RunKind, log, sources};
use crate::Error;

#[derive(Clone, Copy)]
pub(crate) struct FinishedRun<'a> {
    pub job: &'a Job<'a>,
    pub outcome: &'a Outcome,
    pub texts: Texts<'a>,
}

/// The text of a run that its outcome lacks. It may be missing unless text is kept.
#[derive(Clone, Copy)]
pub(crate) struct Texts<'a> {
    /// What its drafts had to rest on.
    pub evidence: &'a Evidence,
    /// The messages before its task.
    pub history: &'a [Message],
    /// The tool calls that drafts ended in, each with its draft's number.
    pub calls: &'a [(u32, ToolCall)],
}

impl<'a> Texts<'a> {
    pub(super) fn of(evidence: &'a Evidence) -> Self {
        Self { evidence, history: &[], calls: &[] }
    }
}

impl FinishedRun<'_> {
    /// What was said before its first draft.
    #[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
    pub(crate) fn conversation(&self) -> Transcript {
        let Self { job, texts: Texts { history, .. }, .. } = self;
        let mut transcript = sources::whole_conversation(job, history, history.len());
        if job.owns_conversation() && job.kind == RunKind::Drafting {
            transcript.add(Speaker::User, job.task.clone());
            job.steps.iter().for_each(|step| transcript.add_message(step));
        }
        transcript
    }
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
pub(super) async fn close(job: &Job<'_>, outcome: &mut Outcome, texts: Texts<'_>) {
    let run = ReportOnDrop { job, outcome, texts };
    if let Some(enqueue) = review(job, run.outcome, texts) {
        let queued = tokio::task::spawn_blocking(enqueue).await;
        mark(run.outcome, queued.unwrap_or_else(|error| Err(Error::Input(error.to_string()))));
    }
}

/// As [`close`], on the calling thread.
pub(super) fn close_blocking(job: &Job<'_>, outcome: &mut Outcome) {
    let texts = Texts::of(&job.plan.evidence);
    if let Some(enqueue) = review(job, outcome, texts) {
        mark(outcome, enqueue());
    }
    report(job, outcome, texts);
}

pub(super) fn report(job: &Job<'_>, outcome: &Outcome, texts: Texts<'_>) {
    log::end(job, outcome);
    job.plan.agent.subscriber.finished(FinishedRun { job, outcome, texts });
}

fn review(job: &Job<'_>, outcome: &Outcome, texts: Texts<'_>) -> Option<Enqueue> {
    let agent = job.plan.agent;
    let is_wanted = match job.kind {
        RunKind::Judging => job.plan.is_observation && job.plan.may_keep_text(),
        RunKind::Drafting | RunKind::Embedding => agent.settings.review == Some(true),
    };
    (is_wanted && outcome.was_rejected()).then(|| agent.subscriber.review(FinishedRun { job, outcome, texts }))?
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
    texts: Texts<'a>,
}

impl Drop for ReportOnDrop<'_> {
    fn drop(&mut self) {
        report(self.job, self.outcome, self.texts);
    }
}
