//! Where the end of every run meets the ledger and the watchers.

use remand_core::{Outcome, Status};
use remand_judge::Evidence;

use super::{Content, Record, owner};
use crate::Error;
use crate::agent::Job;

/// Queues a rejected run for review if its agent asks for that, and records it.
pub(crate) async fn close(job: &Job<'_>, outcome: &mut Outcome, evidence: &Evidence) {
    let run = Closing { job, outcome, evidence };
    if let Some(enqueue) = review(job, run.outcome, evidence) {
        let queued = tokio::task::spawn_blocking(enqueue).await;
        mark(run.outcome, queued.unwrap_or_else(|error| Err(Error::Input(error.to_string()))));
    }
}

/// As [`close`], on the calling thread.
pub(crate) fn close_blocking(job: &Job<'_>, outcome: &mut Outcome) {
    if let Some(enqueue) = review(job, outcome, &job.evidence) {
        mark(outcome, enqueue());
    }
    note_down(job, outcome, &job.evidence);
}

/// The work of queueing the run, if a person is to see it.
fn review(job: &Job<'_>, outcome: &Outcome, evidence: &Evidence) -> Option<impl FnOnce() -> Result<(), Error> + use<>> {
    let is_wanted = job.agent.settings.review == Some(true) && outcome.was_rejected();
    let ledger = job.agent.ledger.as_ref().filter(|_| is_wanted)?.of(job.tenant);
    let (record, content) = (Record::of(job, outcome), Content::json(job, outcome, evidence));
    Some(move || ledger.enqueue(&record, &content))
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

/// Records its run when dropped, which covers a caller that leaves while the review is being stored.
struct Closing<'a, 'j> {
    job: &'a Job<'j>,
    outcome: &'a mut Outcome,
    evidence: &'a Evidence,
}

impl Drop for Closing<'_, '_> {
    fn drop(&mut self) {
        note_down(self.job, self.outcome, self.evidence);
    }
}

/// Shows the run to the watchers and queues it for the ledger. It never waits for the file.
pub(crate) fn note_down(job: &Job<'_>, outcome: &Outcome, evidence: &Evidence) {
    let (ledger, watchers) = (job.agent.ledger.as_ref(), job.agent.shared().watchers().of_records());
    if ledger.is_none() && watchers.is_empty() {
        return;
    }
    let record = Record::of(job, outcome);
    watchers.iter().for_each(|watcher| watcher(&record));
    if let Some(ledger) = ledger {
        let content = job.retain.then(|| Content::json(job, outcome, evidence));
        ledger.open.writer.push(owner(job.tenant.as_ref()), record, content);
    }
}
