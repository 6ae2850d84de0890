//! The text of a run, which is kept only with `retain` or for review.

use remand_core::{ToolRecord, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::drafts;
use crate::engine::{FinishedRun, Job};

/// What was asked, what was written and what the judge said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Content {
    /// The task.
    pub task: String,
    /// What the drafts had to rest on, tool results included where they counted.
    pub evidence: Vec<String>,
    /// What they had to meet.
    pub criteria: Vec<String>,
    /// Each draft that got a verdict, in order.
    pub drafts: Vec<DraftText>,
    /// For each request, what went wrong in the provider's words.
    pub errors: Vec<Option<String>>,
    /// Every tool call, with its arguments.
    pub tools: Vec<ToolRecord>,
    /// The outcome's notes.
    pub notes: Vec<String>,
}

/// One draft and its whole verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DraftText {
    /// Its number, from 1.
    pub draft: u32,
    /// Who wrote it.
    pub model: String,
    /// The text, unless it held a secret.
    pub text: Option<String>,
    /// What the judge said.
    pub verdict: Verdict,
}

impl Content {
    /// The run's content as JSON, with its secrets masked.
    pub(super) fn json(FinishedRun { job, outcome, evidence }: FinishedRun<'_>) -> String {
        let drafts = drafts(outcome).map(|judged| DraftText {
            draft: judged.draft,
            model: judged.model.to_owned(),
            text: judged.text.map(str::to_owned),
            verdict: judged.verdict.clone(),
        });
        let content = Self {
            task: job.task.clone(),
            evidence: evidence.texts().to_vec(),
            criteria: job.plan.criteria.clone(),
            drafts: drafts.collect(),
            errors: outcome.attempts.iter().map(|attempt| attempt.error.clone()).collect(),
            tools: outcome.tools.clone(),
            notes: outcome.notes.clone(),
        };
        let mut json = serde_json::to_value(content).unwrap_or_default();
        scrub(job, &mut json);
        serde_json::to_string(&json).unwrap_or_default()
    }
}

/// String by string, since a placeholder key such as `123456` could also match a number.
fn scrub(job: &Job<'_>, json: &mut Value) {
    match json {
        Value::String(text) => {
            job.plan.redact(text);
            // Its answer has not been held to `no_secrets` yet.
            if job.plan.is_twin {
                remand_judge::mask_secrets(text);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| scrub(job, item)),
        Value::Object(fields) => fields.values_mut().for_each(|field| scrub(job, field)),
        _ => {}
    }
}
