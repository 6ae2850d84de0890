//! Where the end of every run meets the ledger and the watchers.

use remand_core::{Outcome, Status};
use remand_judge::Evidence;

use super::{Content, Record, owner};
use crate::Error;
use crate::agent::Job;

/// Queues a rejected run for review if its agent asks for that, and records it.
pub(crate) async fn close(job: &Job<'_>, outcome: &mut Outcome, evidence: &Evidence) {
    let run = Closing { job, outcome, evidence };
    let is_wanted = job.agent.settings.review == Some(true) && run.outcome.was_rejected();
    let Some(ledger) = job.agent.ledger.as_ref().filter(|_| is_wanted) else { return };

    let ledger = ledger.of(job.tenant);
    let (record, content) = (Record::of(job, run.outcome), Content::json(job, run.outcome, evidence));
    let queued = tokio::task::spawn_blocking(move || ledger.enqueue(&record, &content)).await;
    match queued.unwrap_or_else(|error| Err(Error::Input(error.to_string()))) {
        Ok(()) => {
            run.outcome.queued = true;
            let notice = ["\n- It is queued for review as ", &run.outcome.id, "."];
            run.outcome.error.get_or_insert_default().extend(notice);
            if run.outcome.status == Status::Rejected {
                run.outcome.status = Status::Review;
            }
        }
        Err(error) => {
            let note = format!("It could not be queued for review: {error}");
            run.outcome.error.get_or_insert_default().extend(["\n- ", &note]);
            run.outcome.note(note);
        }
    }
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
