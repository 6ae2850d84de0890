//! Runs the tools of one turn, and sees to it that finished work is not repeated.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use remand_core::{Message, Stop, ToolCall, ToolOutcome, ToolRecord, ToolResult};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{Driver, Host, new_id};
use crate::agent::Job;
use crate::error::FaultKind;
use crate::mcp::Servers;
use crate::tool::ReadyTool;
use crate::{Approval, Event, Fault, ToolContext, ToolOutput, ToolRequest};

const MAX_PARALLEL_CALLS: usize = 16;
const NOT_STARTED: &str = "Error: the run ended before this call started.";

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
    /// A call of an earlier run whose outcome is unknown must not run again either, nor any that an
    /// earlier run of the same batch item made.
    pub(super) fn after(history: &[Message], host: Option<&dyn Host>) -> Self {
        let journal = host.map(Host::journal);
        let unknown = history.iter().flat_map(Message::calls).filter(|call| call.outcome() == ToolOutcome::Unknown);
        let started = unknown.chain(journal.iter().flat_map(|journal| journal.tools())).map(|call| {
            let result =
                call.result.clone().unwrap_or_else(|| ToolResult::new(ToolOutcome::Unknown, call.result_text()));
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

pub(super) fn signature(call: &ToolCall) -> Signature {
    let arguments = call.parsed_arguments().map(|mut arguments| {
        drop_zero_fractions(&mut arguments);
        arguments.to_string()
    });
    (call.name.clone(), arguments.unwrap_or_else(|_| call.arguments.clone()))
}

/// One model writes 5 where another writes 5.0, and it is the same payment.
fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Object(fields) => fields.values_mut().for_each(drop_zero_fractions),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| *float as i64 as f64 == *float) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// How one call is to be answered.
enum Plan<'a, Waits> {
    Refuse(String),
    Replay(ToolResult),
    Run(&'a ReadyTool, Value, Waits),
}

impl<'a> Driver<'a> {
    /// Starts the servers that are not running, and offers their tools beside the agent's own.
    pub(super) async fn connect(&mut self, servers: &'a Servers) -> Result<(), Stop> {
        let (agent, outcome) = (self.job.agent, self.caller.recovery.outcome_mut());
        self.toolbox = servers.toolbox(self.toolbox).await.map_err(|mut report| {
            agent.scrub(&mut report);
            outcome.note(report);
            Stop::ToolsUnavailable
        })?;
        self.toolbox.omissions.iter().for_each(|omission| outcome.note(omission.clone()));
        self.instructions.to_mut().tools.clone_from(&self.toolbox.specs);
        Ok(())
    }

    /// Answers every call of the last turn. Returns whether none was replayed.
    pub(super) async fn run_tools(&mut self, model: &str, cut: usize) -> Result<bool, Stop> {
        let Self { job, caller, thread, toolbox, tools: log, .. } = self;
        let (job, recovery) = (*job, &mut caller.recovery);
        let origin = Origin { draft: recovery.draft(), model: model.to_owned(), place: thread.messages().len() - 1 };
        let Some(turn) = thread.last_turn() else { return Ok(true) };
        let first_record = recovery.outcome().tools.len();
        let ends = recovery.outcome().attempts.iter().map(|attempt| attempt.start_ms + attempt.duration_ms);
        let asked_ms = ends.max().unwrap_or(0);

        // Listed first, so that a run which is cut off accounts for every call as it then stands.
        for call in &mut turn.calls {
            call.result = Some(ToolResult::new(ToolOutcome::Failed, NOT_STARTED));
            recovery.outcome_mut().tools.push(ToolRecord::new(call, asked_ms, NOT_STARTED));
        }

        // One at a time, since approval may ask a person.
        let mut plans = Vec::new();
        for (call, record) in turn.calls.iter().zip(first_record..) {
            let (name, arguments) = (&call.name, recovery.outcome().tools[record].arguments.clone());
            job.observers.emit(|| Event::Tool { name: name.clone(), arguments: arguments.clone() });
            let found = toolbox.find(name, &call.parsed_arguments());
            plans.push(match (found, log.recorded(&signature(call), &origin, cut)) {
                (Err(mistake), _) => Plan::Refuse(mistake),
                (Ok(tool), Some(result)) if !tool.is_idempotent => Plan::Replay(result.clone()),
                (Ok(tool), _) => match approval(job, name, &arguments).await {
                    Approval::Allow => Plan::Run(tool, arguments, recovery.tool_retries(tool.is_idempotent)),
                    Approval::Refuse(why) => Plan::Refuse(format!("the call was refused: {why}")),
                },
            });
        }

        // A batch must know of each call that may act, before it does.
        let acts = |plan: &Plan<'_, _>| matches!(plan, Plan::Run(tool, ..) if !tool.is_idempotent);
        let hosts: Vec<_> = plans.iter().map(|plan| job.host.as_deref().filter(|_| acts(plan))).collect();
        let mut answers = Vec::new();
        for (at, plan) in plans.into_iter().enumerate() {
            let record = &mut recovery.outcome_mut().tools[first_record + at];
            record.replayed = matches!(plan, Plan::Replay(_));
            if matches!(plan, Plan::Run(..)) {
                (record.outcome, record.tries, record.error) = (ToolOutcome::Unknown, 1, None);
                turn.calls[at].result = None;
            }
            hosts[at].inspect(|host| host.journal().set_tool(&turn.calls[at]));
            answers.push(answer(at, plan, job.policy.max_wait));
        }

        if let Some(host) = hosts.iter().flatten().next() {
            host.save().await?;
        }

        let mut answers = stream::iter(answers).buffer_unordered(MAX_PARALLEL_CALLS);
        let (mut failures, mut has_lost_server) = (HashMap::new(), false);
        while let Some(Answer { at, mut result, tries, took, ends_run }) = answers.next().await {
            // A tool may read our environment, and its result goes to a provider.
            job.agent.scrub(&mut result.text);
            if ends_run {
                has_lost_server = true;
                recovery.outcome_mut().note(format!("`{}`: {}", turn.calls[at].name, result.text));
            }
            let record = &mut recovery.outcome_mut().tools[first_record + at];
            (record.outcome, record.tries, record.duration_ms) = (result.outcome, tries, took.as_millis() as u64);
            record.error = (result.outcome != ToolOutcome::Ran).then(|| result.text.clone());
            job.observers.emit(|| Event::ToolResult(record.clone()));

            let signature = signature(&turn.calls[at]);
            if tries > 0 {
                log.started.insert(signature.clone(), Started { result: result.clone(), origin: origin.clone() });
            }
            failures.insert(signature, result.outcome != ToolOutcome::Ran);
            let never_began = ends_run && result.outcome == ToolOutcome::Failed;
            turn.calls[at].result = Some(result);
            match hosts[at] {
                Some(host) if never_began => host.journal().forget_tool(&turn.calls[at]),
                Some(host) => host.journal().set_tool(&turn.calls[at]),
                None => {}
            }
        }

        if has_lost_server {
            return Err(Stop::ToolsUnavailable);
        }
        for (signature, has_failed) in failures {
            let in_a_row = log.failures_in_a_row.entry(signature).or_default();
            *in_a_row = if has_failed { *in_a_row + 1 } else { 0 };
            recovery.tool_failed(*in_a_row)?;
        }
        Ok(recovery.outcome().tools[first_record..].iter().all(|record| !record.replayed))
    }
}

async fn approval(job: &Job<'_>, name: &str, arguments: &Value) -> Approval {
    let Some(approve) = &job.agent.approver else { return Approval::Allow };
    approve(ToolRequest { name: name.to_owned(), arguments: arguments.clone() }).await
}

struct Answer {
    /// The call's place in its turn.
    at: usize,
    result: ToolResult,
    tries: u32,
    took: Duration,
    ends_run: bool,
}

async fn answer(at: usize, plan: Plan<'_, impl Iterator<Item = Duration>>, max_wait: Duration) -> Answer {
    let started = Instant::now();
    let (end, tries) = match plan {
        Plan::Refuse(mistake) => (Err(Fault::permanent(mistake)), 0),
        Plan::Replay(result) => (Ok(result), 0),
        Plan::Run(tool, arguments, waits) => execute(tool, &arguments, waits, max_wait).await,
    };
    let ends_run = end.as_ref().is_err_and(|fault| fault.ends_run);
    let result = end.unwrap_or_else(|fault| match fault.kind {
        FaultKind::UnknownOutcome => ToolResult::new(
            ToolOutcome::Unknown,
            format!(
                "Error: {}. Its outcome is unknown: it may have taken effect.",
                fault.message.trim_end_matches('.')
            ),
        ),
        _ => ToolResult::new(ToolOutcome::Failed, format!("Error: {fault}")),
    });
    Answer { at, result, tries, took: started.elapsed(), ends_run }
}

/// Tries once, and once more after each of the `waits` that [`Recovery`](remand_core::recovery::Recovery) has granted.
async fn execute(
    tool: &ReadyTool,
    arguments: &Value,
    mut waits: impl Iterator<Item = Duration>,
    max_wait: Duration,
) -> (Result<ToolResult, Fault>, u32) {
    let mut context = ToolContext { key: new_id("call"), attempt: 1 };
    let timed_out = |_| {
        let seconds = tool.timeout.as_secs_f64();
        Err(Fault::unknown_outcome(format!("the tool timed out after {seconds} s")))
    };
    loop {
        let running = timeout(tool.timeout, (tool.handler)(arguments.clone(), context.clone()));
        let fault = match running.await.unwrap_or_else(timed_out) {
            Ok(ToolOutput { text, images }) => {
                let mut result = ToolResult::new(ToolOutcome::Ran, text);
                result.images = images;
                return (Ok(result), context.attempt);
            }
            Err(fault) => fault,
        };
        let wait = waits.next().map(|wait| fault.hint.unwrap_or(wait));
        match wait.filter(|wait| *wait <= max_wait && fault.kind != FaultKind::Permanent) {
            Some(wait) => sleep(wait).await,
            None => return (Err(fault), context.attempt),
        }
        context.attempt += 1;
    }
}
