//! The text of a run, which is kept only with `retain` or for review.

use remand_core::{Speaker, ToolRecord, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::drafts;
use crate::engine::{FinishedRun, Job};

/// How much of a conversation is kept, from its end, and how much of one turn.
const MAX_CONVERSATION_BYTES: usize = 64 << 10;
const MAX_TURN_BYTES: usize = 8 << 10;
const MAX_TURNS: usize = 100;

/// What was asked, what was written and what the judge said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Content {
    /// The task.
    pub task: String,
    /// The latest turns before the first draft, without the system prompt. It is empty if the task was the only one.
    pub conversation: Vec<TurnText>,
    /// How many earlier turns were left out of it.
    pub omitted_turns: u64,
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
    /// The tool calls that it ended in, for the caller to run.
    #[serde(default)]
    pub calls: Vec<CallText>,
    /// What the judge said.
    pub verdict: Verdict,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnText {
    /// `user`, `assistant`, `call` for a tool call, or `result` for what that returned.
    pub speaker: String,
    /// What was said. A long turn is cut, and then ends in `…`.
    pub text: String,
}

/// A tool call as the model wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallText {
    /// The tool's name.
    pub name: String,
    /// The arguments, which may not be valid JSON.
    pub arguments: String,
}

impl Content {
    /// The run's content as JSON, with its secrets masked.
    pub(super) fn json(run @ FinishedRun { job, outcome, texts }: FinishedRun<'_>) -> String {
        let calls = |draft| {
            let own = texts.calls.iter().filter(|(number, _)| *number == draft);
            own.map(|(_, call)| CallText { name: call.name.clone(), arguments: call.arguments.clone() }).collect()
        };
        let drafts = drafts(outcome).map(|judged| DraftText {
            draft: judged.draft,
            model: judged.model.to_owned(),
            text: judged.text.map(str::to_owned),
            calls: calls(judged.draft),
            verdict: judged.verdict.clone(),
        });
        let mut turns = run.conversation().turns;
        if matches!(&turns[..], [(_, only)] if *only == job.task) {
            turns.clear();
        }
        let conversation = take_latest(job, &mut turns);
        let content = Self {
            task: job.task.clone(),
            conversation,
            omitted_turns: turns.len() as u64,
            evidence: texts.evidence.texts().to_vec(),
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

/// Takes from the end of `turns` as many as may be kept.
fn take_latest(job: &Job<'_>, turns: &mut Vec<(Speaker, String)>) -> Vec<TurnText> {
    let (mut latest, mut bytes) = (Vec::new(), 0);
    while bytes < MAX_CONVERSATION_BYTES
        && latest.len() < MAX_TURNS
        && let Some((speaker, mut text)) = turns.pop()
    {
        // No check has read these turns, and half of a secret could not be found after the cut.
        job.plan.redact(&mut text);
        remand_judge::mask_secrets(&mut text);
        if text.len() > MAX_TURN_BYTES {
            text.replace_range(text.floor_char_boundary(MAX_TURN_BYTES).., "…");
        }
        bytes += text.len();
        latest.push(TurnText { speaker: speaker.as_str().to_owned(), text });
    }
    latest.reverse();
    latest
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
