//! Runs the tools of one turn, and sees to it that finished work is not repeated.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use remand_core::{Message, Stop, ToolCall, ToolOutcome, ToolRecord, ToolResult};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{Driver, new_id};
use crate::agent::Job;
use crate::error::FaultKind;
use crate::tool::ReadyTool;
use crate::{Approval, Event, Fault, ToolContext, ToolOutput, ToolRequest};

const MAX_PARALLEL_CALLS: usize = 16;

/// A tool's name and its arguments, with sorted keys.
type Signature = (String, String);

/// The calls of a run. Unlike the prompt, it is never trimmed.
#[derive(Default)]
pub(super) struct ToolLog {
    /// The latest call of each signature that was started.
    started: HashMap<Signature, Started>,
    failures_in_a_row: HashMap<Signature, u32>,
}

struct Started {
    result: ToolResult,
    origin: Origin,
}

/// Who made a call, and where it stands in the history.
#[derive(Clone, Default)]
struct Origin {
    draft: u32,
    model: String,
    place: usize,
}

impl ToolLog {
    /// A call of an earlier run whose outcome is unknown must not run again either.
    pub(super) fn after(history: &[Message]) -> Self {
        let unknown = history
            .iter()
            .flat_map(Message::calls)
            .filter(|call| call.outcome() == ToolOutcome::Unknown);
        let started = unknown.map(|call| {
            let result = ToolResult::new(ToolOutcome::Unknown, call.result_text());
            (signature(call), Started { result, origin: Origin::default() })
        });
        Self { started: started.collect(), ..Self::default() }
    }

    /// The result that stands in for a repeated call. The call runs again only if its maker means it
    /// to: the same model, in the same draft, with the earlier call and its known outcome in view.
    fn recorded(&self, signature: &Signature, now: &Origin, cut: usize) -> Option<&ToolResult> {
        let Started { result, origin } = self.started.get(signature)?;
        let is_in_view = origin.place >= cut || origin.place + 1 == now.place;
        let is_deliberate = origin.draft == now.draft && origin.model == now.model && is_in_view;
        (!is_deliberate || result.outcome == ToolOutcome::Unknown).then_some(result)
    }
}

fn signature(call: &ToolCall) -> Signature {
    (
        call.name.clone(),
        call.parsed_arguments()
            .map_or_else(|_| call.arguments.clone(), |arguments| arguments.to_string()),
    )
}

/// How one call is to be answered.
enum Plan<'a, Waits> {
    Refuse(String),
    Replay(ToolResult),
    Run(&'a ReadyTool, Value, Waits),
}

impl Driver<'_> {
    /// Answers every call of the last turn. Returns whether none was replayed.
    pub(super) async fn run_tools(&mut self, model: &str, cut: usize) -> Result<bool, Stop> {
        let Self { job, caller, thread, tools: log, .. } = self;
        let (job, recovery) = (*job, &mut caller.recovery);
        let origin = Origin {
            draft: recovery.draft(),
            model: model.to_owned(),
            place: thread.messages().len() - 1,
        };
        let Some(turn) = thread.last_turn() else { return Ok(true) };
        let first_record = recovery.outcome().tools.len();

        let mut answers = Vec::new();
        for (at, call) in turn.calls.iter().enumerate() {
            let parsed = call.parsed_arguments();
            let found = job.agent.toolbox.find(&call.name, &parsed);
            let arguments = parsed.unwrap_or_else(|_| call.arguments.as_str().into());
            let plan = match (found, log.recorded(&signature(call), &origin, cut)) {
                (Err(mistake), _) => Plan::Refuse(mistake),
                (Ok(tool), Some(result)) if !tool.is_idempotent => Plan::Replay(result.clone()),
                (Ok(tool), _) => {
                    Plan::Run(tool, arguments.clone(), recovery.tool_retries(tool.is_idempotent))
                }
            };
            job.observers
                .emit(|| Event::Tool { name: call.name.clone(), arguments: arguments.clone() });
            // Listed before it starts, so that a run which is cut off still accounts for it.
            recovery.outcome_mut().tools.push(ToolRecord {
                name: call.name.clone(),
                arguments,
                outcome: ToolOutcome::Unknown,
                tries: u32::from(matches!(plan, Plan::Run(..))),
                replayed: matches!(plan, Plan::Replay(_)),
                duration_ms: 0,
                error: None,
            });
            answers.push(answer(job, at, call.name.clone(), plan));
        }

        let mut answers = stream::iter(answers).buffer_unordered(MAX_PARALLEL_CALLS);
        let mut failures = HashMap::new();
        while let Some(Answer { at, mut result, tries, took }) = answers.next().await {
            // A tool may read our environment, and its result goes to a provider.
            job.agent.scrub(&mut result.text);
            let record = &mut recovery.outcome_mut().tools[first_record + at];
            (record.outcome, record.tries, record.duration_ms) =
                (result.outcome, tries, took.as_millis() as u64);
            record.error = (result.outcome != ToolOutcome::Ran).then(|| result.text.clone());
            job.observers.emit(|| Event::ToolResult(record.clone()));

            let signature = signature(&turn.calls[at]);
            if tries > 0 {
                log.started.insert(
                    signature.clone(),
                    Started { result: result.clone(), origin: origin.clone() },
                );
            }
            failures.insert(signature, result.outcome != ToolOutcome::Ran);
            turn.calls[at].result = Some(result);
        }

        for (signature, has_failed) in failures {
            let in_a_row = log.failures_in_a_row.entry(signature).or_default();
            *in_a_row = if has_failed { *in_a_row + 1 } else { 0 };
            recovery.tool_failed(*in_a_row)?;
        }
        Ok(recovery.outcome().tools[first_record..].iter().all(|record| !record.replayed))
    }
}

struct Answer {
    /// The call's place in its turn.
    at: usize,
    result: ToolResult,
    tries: u32,
    took: Duration,
}

async fn answer(
    job: &Job<'_>,
    at: usize,
    name: String,
    plan: Plan<'_, impl Iterator<Item = Duration>>,
) -> Answer {
    let started = Instant::now();
    let refusal = |why: String| (ToolResult::new(ToolOutcome::Failed, format!("Error: {why}")), 0);
    let (result, tries) = match plan {
        Plan::Refuse(mistake) => refusal(mistake),
        Plan::Replay(result) => (result, 0),
        Plan::Run(tool, arguments, waits) => {
            let approval = match &job.agent.approver {
                Some(approve) => approve(ToolRequest { name, arguments: arguments.clone() }).await,
                None => Approval::Allow,
            };
            match approval {
                Approval::Allow => execute(tool, &arguments, waits, job.policy.max_wait).await,
                Approval::Refuse(why) => refusal(format!("the call was refused: {why}")),
            }
        }
    };
    Answer { at, result, tries, took: started.elapsed() }
}

/// Tries once, and once more after each of the `waits` that [`Recovery`](remand_core::recovery::Recovery) has granted.
async fn execute(
    tool: &ReadyTool,
    arguments: &Value,
    mut waits: impl Iterator<Item = Duration>,
    max_wait: Duration,
) -> (ToolResult, u32) {
    let mut context = ToolContext { key: new_id("call"), attempt: 1 };
    loop {
        let timed_out = |_| {
            Err(Fault::unknown_outcome(format!(
                "the tool timed out after {} s",
                tool.timeout.as_secs_f64()
            )))
        };
        let fault = match timeout(tool.timeout, (tool.handler)(arguments.clone(), context.clone()))
            .await
            .unwrap_or_else(timed_out)
        {
            Ok(ToolOutput { text, images }) => {
                return (ToolResult { outcome: ToolOutcome::Ran, text, images }, context.attempt);
            }
            Err(fault) => fault,
        };
        let wait =
            waits.next().map(|wait| fault.hint.unwrap_or(wait)).filter(|wait| *wait <= max_wait);
        let result = match (fault.kind, wait) {
            (FaultKind::Passing | FaultKind::UnknownOutcome, Some(wait)) => {
                sleep(wait).await;
                context.attempt += 1;
                continue;
            }
            (FaultKind::UnknownOutcome, _) => ToolResult::new(
                ToolOutcome::Unknown,
                format!("Error: {fault}. Its outcome is unknown: it may have taken effect."),
            ),
            _ => ToolResult::new(ToolOutcome::Failed, format!("Error: {fault}")),
        };
        return (result, context.attempt);
    }
}
