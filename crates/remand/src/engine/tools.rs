//! Runs the tools of one turn.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use remand_core::{Stop, ToolOutcome, ToolRecord, ToolResult};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::Job;
use super::driver::Driver;
use super::spans::ToolSpan;
use super::tool_log::{Origin, ToolLog};
use crate::backend::mcp::Servers;
use crate::backend::tool::ReadyTool;
use crate::support::error::FaultKind;
use crate::support::id::new_id;
use crate::{Approval, Deps, Event, Fault, ToolContext, ToolOutput, ToolRequest};

const MAX_PARALLEL_CALLS: usize = 16;
const NOT_STARTED: &str = "Error: the run ended before this call started.";

/// How one call is to be answered.
enum Plan<'a, Waits> {
    Refuse(String),
    Replay(ToolResult),
    Run(&'a ReadyTool, Value, Waits),
}

impl<'a> Driver<'a> {
    /// Starts the servers that are not running, and offers their tools beside the agent's own.
    pub(super) async fn connect(&mut self, servers: &'a Servers) -> Result<(), Stop> {
        let outcome = self.caller.recovery.outcome_mut();
        self.toolbox = servers.toolbox(self.toolbox).await.map_err(|report| {
            outcome.note(report);
            Stop::ToolsUnavailable
        })?;
        self.toolbox.omissions.iter().for_each(|omission| outcome.note(omission.clone()));
        self.instructions.to_mut().tools.clone_from(&self.toolbox.specs);
        self.job.plan.agent.settings.check_tool_choice(&self.toolbox.specs).map_err(|error| {
            outcome.note(error.to_string());
            Stop::ToolsUnavailable
        })
    }

    /// Answers every call of the last turn. Returns whether none was replayed.
    ///
    /// A turn that `is_resumed` is not a new request for its calls, so each gets the very result that it got before.
    pub(super) async fn run_tools(&mut self, model: &str, cut: usize, is_resumed: bool) -> Result<bool, Stop> {
        let Self { job, caller, history, toolbox, tools: log, .. } = self;
        let (job, recovery, place) = (*job, &mut caller.recovery, history.messages().len() - 1);
        let log = log.get_or_insert_with(|| {
            ToolLog::after(&history.messages()[..place], job.frontend.journal().as_deref(), toolbox)
        });
        let origin = Origin { draft: recovery.draft(), model: model.to_owned(), place };
        let Some(turn) = history.last_turn() else { return Ok(true) };
        let journaled: Vec<_> = turn.calls.iter_mut().map(|call| call.result.take()).collect();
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
        for ((call, journaled), record) in turn.calls.iter().zip(journaled).zip(first_record..) {
            let (name, arguments) = (&call.name, recovery.outcome().tools[record].arguments.clone());
            job.plan.observers.emit(|| Event::Tool { name: name.clone(), arguments: arguments.clone() });
            let signature = toolbox.signature(call);
            let earlier = match is_resumed {
                true => journaled.or_else(|| log.result(&signature).cloned()),
                false => log.notice(&signature, &origin, cut),
            };
            plans.push(match (toolbox.find(name, &call.parsed_arguments()), earlier) {
                (Err(mistake), _) => Plan::Refuse(mistake),
                (Ok(tool), Some(result)) if !tool.is_idempotent => Plan::Replay(result),
                (Ok(tool), _) => match approval(job, name, &arguments).await {
                    Approval::Allow => Plan::Run(tool, arguments, recovery.tool_retries(tool.is_idempotent)),
                    Approval::Refuse(why) => Plan::Refuse(format!("the call was refused: {why}")),
                },
            });
        }

        // The journal must hold each call that may act, before it does.
        let acts = |plan: &Plan<'_, _>| matches!(plan, Plan::Run(tool, ..) if !tool.is_idempotent);
        let may_act = Vec::from_iter(plans.iter().map(acts));
        let journal_if = |is_wanted: bool| is_wanted.then(|| job.frontend.journal()).flatten();
        let mut answers = Vec::new();
        for (at, plan) in plans.into_iter().enumerate() {
            let record = &mut recovery.outcome_mut().tools[first_record + at];
            record.replayed = matches!(plan, Plan::Replay(_));
            if matches!(plan, Plan::Run(..)) {
                (record.outcome, record.tries, record.error) = (ToolOutcome::Unknown, 1, None);
                turn.calls[at].result = None;
            }
            if let Some(mut journal) = journal_if(may_act[at]) {
                journal.set_tool(&turn.calls[at]);
            }
            // The model may have made up the name of a call that is refused.
            let name = if matches!(plan, Plan::Refuse(_)) { "(refused)" } else { &record.name };
            answers.push(answer(
                at,
                plan,
                job.plan.policy.max_wait,
                &job.plan.deps,
                ToolSpan::new(&caller.span, name, record.replayed),
            ));
        }

        if may_act.contains(&true) {
            job.frontend.save().await?;
        }

        let mut answers = stream::iter(answers).buffer_unordered(MAX_PARALLEL_CALLS);
        let (mut failures, mut has_lost_server) = (HashMap::new(), false);
        while let Some(Answer { at, mut result, tries, took, ends_run }) = answers.next().await {
            // A tool may read our environment, and its result goes to a provider.
            job.plan.agent.scrub(&mut result.text);
            if ends_run {
                has_lost_server = true;
                recovery.outcome_mut().note(format!("`{}`: {}", turn.calls[at].name, result.text));
            }
            let record = &mut recovery.outcome_mut().tools[first_record + at];
            (record.outcome, record.tries, record.duration_ms) = (result.outcome, tries, took.as_millis() as u64);
            record.error = (result.outcome != ToolOutcome::Ran).then(|| result.text.clone());
            record.error.iter_mut().for_each(|error| job.plan.redact(error));
            job.plan.observers.emit(|| Event::ToolResult(record.clone()));

            let signature = toolbox.signature(&turn.calls[at]);
            if tries > 0 {
                log.started(signature.clone(), result.clone(), origin.clone());
            } else if record.replayed && !is_resumed {
                log.told(&signature, origin.clone());
            }
            if let Some(mut journal) = journal_if(!is_resumed && !ends_run && (may_act[at] || record.replayed)) {
                journal.add_result(at, &turn.calls[at], &result);
            }
            failures.insert(signature, result.outcome != ToolOutcome::Ran);
            let never_began = ends_run && result.outcome == ToolOutcome::Failed;
            turn.calls[at].result = Some(result);
            match journal_if(may_act[at]) {
                Some(mut journal) if never_began => journal.forget_tool(&turn.calls[at]),
                Some(mut journal) => journal.set_tool(&turn.calls[at]),
                None => {}
            }
        }

        if has_lost_server {
            return Err(Stop::ToolsUnavailable);
        }
        for (signature, has_failed) in failures {
            recovery.tool_failed(log.count_failures(signature, has_failed))?;
        }
        Ok(recovery.outcome().tools[first_record..].iter().all(|record| !record.replayed))
    }
}

async fn approval(job: &Job<'_>, name: &str, arguments: &Value) -> Approval {
    let Some(approve) = &job.plan.agent.approver else { return Approval::Allow };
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

async fn answer(
    at: usize,
    plan: Plan<'_, impl Iterator<Item = Duration>>,
    max_wait: Duration,
    deps: &Deps,
    mut span: ToolSpan,
) -> Answer {
    let started = Instant::now();
    let (end, tries) = match plan {
        Plan::Refuse(mistake) => (Err(Fault::permanent(mistake)), 0),
        Plan::Replay(result) => (Ok(result), 0),
        Plan::Run(tool, arguments, waits) => {
            execute(tool, &arguments, waits, max_wait, deps).instrument(span.span.clone()).await
        }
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
    span.outcome = result.outcome;
    Answer { at, result, tries, took: started.elapsed(), ends_run }
}

/// Tries once, and once more after each of the `waits` that [`Recovery`](remand_core::recovery::Recovery) has granted.
async fn execute(
    tool: &ReadyTool,
    arguments: &Value,
    mut waits: impl Iterator<Item = Duration>,
    max_wait: Duration,
    deps: &Deps,
) -> (Result<ToolResult, Fault>, u32) {
    let mut context = ToolContext { key: new_id("call"), attempt: 1, deps: deps.clone() };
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
