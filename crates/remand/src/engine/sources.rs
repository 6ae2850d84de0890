//! What a draft's claims may rest on.

use remand_core::{Message, Speaker, Transcript};
use remand_judge::Evidence;

use super::Job;
use super::prompt;
use crate::backend::tool::is_complaint;

/// Both are empty if nothing is grounded.
#[derive(Default)]
pub(super) struct Sources {
    pub transcript: Transcript,
    pub evidence: Evidence,
}

impl Sources {
    /// For a draft that follows `history`, in which the run's task stands at `task`.
    pub(super) fn new(job: &Job<'_>, history: &[Message], task: usize) -> Result<Self, remand_judge::Error> {
        if !job.plan.is_grounded() {
            return Ok(Self::default());
        }
        let transcript = conversation(job, history, task);
        Ok(Self { evidence: evidence(job, &transcript)?, transcript })
    }
}

/// What was said before a draft, without what Remand added.
pub(super) fn conversation(job: &Job<'_>, history: &[Message], task: usize) -> Transcript {
    let mut transcript = Transcript::default();
    [job.plan.agent.instructions.system.as_deref().unwrap_or_default(), &job.transcript.system]
        .into_iter()
        .for_each(|system| transcript.add_system(system));
    transcript.turns.clone_from(&job.transcript.turns);
    // Someone else's history is in the job's transcript already.
    for (at, message) in history.iter().enumerate().filter(|_| job.owns_conversation()) {
        if at == task { transcript.add(Speaker::User, job.task.clone()) } else { transcript.add_message(message) }
    }
    if history.len() > 1 {
        // Each earlier task was sent with the agent's evidence, which the judge is given once.
        let shown = prompt::with_evidence(job.plan);
        for (_, text) in transcript.turns.iter_mut().filter(|(_, text)| text.starts_with(&shown)) {
            text.drain(..shown.len());
        }
        // And with the requirements, which the user did not say and which prove nothing.
        let stated = prompt::requirements(job.plan);
        for (_, text) in transcript.turns.iter_mut().filter(|(_, text)| text.ends_with(&stated)) {
            text.truncate(text.len() - stated.len());
        }
    }
    // The error for an invalid call quotes the model's arguments, which must not become evidence.
    for (_, result) in transcript.turns.iter_mut().filter(|(who, text)| *who == Speaker::Result && is_complaint(text)) {
        *result = "Error: the call was not valid, and did not run.".into();
    }
    transcript
}

/// As [`conversation`], also for a client's request that is not grounded, whose transcript the job lacks.
pub(super) fn whole_conversation(job: &Job<'_>, history: &[Message], task: usize) -> Transcript {
    job.passthrough.map_or_else(|| conversation(job, history, task), |passthrough| passthrough.original.transcript())
}

fn evidence(job: &Job<'_>, transcript: &Transcript) -> Result<Evidence, remand_judge::Error> {
    let settings = &job.plan.agent.settings;
    if !settings.grounds_on_conversation() {
        return Ok(job.plan.evidence.clone());
    }
    let prompt = [&transcript.system].into_iter().chain(transcript.said_by(Speaker::User));
    let prompt = prompt.filter(|text| settings.ground_on_prompt == Some(true) && !text.is_empty());
    let results = transcript.said_by(Speaker::Result);
    Evidence::new(Evidence::given(job.plan.evidence.texts().iter().chain(prompt).chain(results).cloned().collect()))
}
