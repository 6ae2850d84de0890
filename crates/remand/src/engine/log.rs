//! `tracing` events for a person to read, under the target `remand::log`.
//!
//! They quote providers' errors and, at the debug level, the judge's reasons. So they have no parent: a span holds no text.

use remand_core::{Attempt, AttemptResult, Outcome, Role, Status, Stop, Verdict};
use serde_json::json;

use super::{Job, RunKind, spans};
use crate::Event;

macro_rules! log {
    ($level:ident, $outcome:expr, $($message:tt)+) => {
        tracing::$level!(
            target: "remand::log",
            parent: None,
            run = $outcome.id,
            metadata = (!$outcome.metadata.is_empty()).then(|| json!($outcome.metadata).to_string()),
            $($message)+
        )
    };
}

pub(super) fn attempt(outcome: &Outcome, attempt: &Attempt, retry: Option<u32>) {
    let line = || Event::Attempt { attempt: attempt.clone(), retry };
    match attempt.result {
        AttemptResult::Failed(_) => log!(warn, outcome, "{}", line()),
        _ => log!(debug, outcome, "{}", line()),
    }
}

/// Says so if the request at this place in the outcome turns to a model that is not first in line.
pub(super) fn fallback(job: &Job<'_>, outcome: &Outcome, at: usize) {
    let Attempt { model, role, draft, .. } = &outcome.attempts[at];
    let first = job.plan.chain.first_choices();
    let earlier = outcome.attempts[..at].iter().rfind(|attempt| attempt.role != Role::Judge);
    let is_new = earlier.is_none_or(|earlier| earlier.model != *model);
    match role {
        Role::Escalation if is_new => log!(info, outcome, "[Draft {draft}] Escalating to {model}."),
        Role::Draft if is_new && first.iter().all(|first| first.route.name != *model) => {
            log!(warn, outcome, "[Draft {draft}] Falling back to {model}.");
        }
        _ => {}
    }
}

pub(super) fn verdict(job: &Job<'_>, outcome: &Outcome, draft: u32, verdict: &Verdict) {
    if !verdict.passed() {
        log!(info, outcome, "[Draft {draft}] Verdict: {} ({}).", verdict.decision.as_str(), spans::findings(verdict));
        verdict.reasons.iter().for_each(|reason| log!(debug, outcome, "[Draft {draft}] Reason: {reason}"));
    } else if job.gives_verdicts() {
        log!(info, outcome, "[Draft {draft}] Verdict: pass.");
    }
}

pub(super) fn end(job: &Job<'_>, outcome: &Outcome) {
    let has_ruled = job.kind == RunKind::Judging && outcome.verdict.is_some();
    if outcome.status != Status::Accepted && outcome.stop != Stop::Cancelled && !has_ruled {
        log!(warn, outcome, "[Done] {}: {}", outcome.status, outcome.stop.explain());
    }
}
