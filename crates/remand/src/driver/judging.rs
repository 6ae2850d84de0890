//! Gets the judge what it asks for: a command's result, a function's, entailment scores or a model's opinion.

use std::sync::Arc;

use futures_util::future::{BoxFuture, try_join_all};
use remand_core::dialect::{Instructions, Reply};
use remand_core::recovery::Recovery;
use remand_core::{Decision, Finding, Message, Stop, ToolCall, ToolOutcome, Turn, Verdict};
use remand_judge::{Case, CommandResult, Evidence, Judged, NeedsCommand, NeedsOpinion, Objection, Progress, Ruling};

use super::caller::{Ask, Caller};
use crate::agent::Job;
use crate::gateway::Relay;
use crate::tool::Toolbox;
use crate::{Fault, process};

pub(crate) type CheckFunction = Arc<dyn Fn(String) -> BoxFuture<'static, Result<Assessment, Fault>> + Send + Sync>;

/// What a check function says of a draft.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Assessment {
    /// It is good.
    Pass,
    /// The agent can mend it. Each reason should give the place, the fault and the fix.
    Retry(Vec<String>),
    /// Another try is pointless or unsafe.
    Fail(Vec<String>),
}

/// Why there is no verdict. None of these is a pass, and none is feedback.
pub(super) enum Undecided {
    /// The case is past the judge's limits.
    Refused(remand_judge::Error),
    /// A command, a function or the entailment model could not do its part.
    Broken(String),
    /// No judge model answered, or the server has no room.
    Stopped(Stop),
}

impl Undecided {
    pub(super) fn into_stop(self, recovery: &mut Recovery<'_>) -> Stop {
        let cause = match self {
            Self::Stopped(stop) => return recovery.unjudged(stop),
            Self::Refused(error) => error.to_string(),
            Self::Broken(cause) => cause,
        };
        recovery.outcome_mut().note(cause);
        Stop::JudgeUnavailable
    }
}

impl Caller<'_> {
    pub(super) async fn judge(&mut self, draft: &str, evidence: Evidence) -> Result<Judged, Undecided> {
        if self.job.agent.settings.judge_url.is_none() {
            return self.judge_here(draft, evidence, self.job.criteria.clone()).await;
        }
        let local = self.judge_here(draft, Evidence::default(), Vec::new()).await?;
        if !local.verdict.passed() {
            return Ok(local);
        }
        Box::pin(self.refer(draft, &evidence, local)).await.map_err(Undecided::Stopped)
    }

    async fn judge_here(
        &mut self,
        draft: &str,
        evidence: Evidence,
        criteria: Vec<String>,
    ) -> Result<Judged, Undecided> {
        let job = self.job;
        let system =
            job.agent.instructions.system.clone().unwrap_or_default() + job.relay.map_or("", |relay| &relay.system);
        let keys = if job.judge.guards_secrets() { job.agent.keys().clone() } else { Arc::default() };
        let case = Case { task: job.task.clone(), system, output: draft.to_owned(), evidence, criteria, keys };
        let (judge, is_heavy, grounds) = (job.judge.clone(), !job.judge.is_light(&case), !case.evidence.is_empty());
        if (is_heavy || grounds) && job.agent.shared().queues().are_full(is_heavy, grounds) {
            return Err(Undecided::Stopped(Stop::Overloaded));
        }
        let begin = move |is_wanted: &dyn Fn() -> bool| judge.begin_while(case, is_wanted);
        let mut progress = compute(job, is_heavy, begin).await?.map_err(Undecided::Refused)?;
        loop {
            match progress {
                Progress::Done(judged) => return Ok(judged),
                // Boxed, since most drafts need none of it and every run carries this future.
                need => progress = Box::pin(self.supply(need, is_heavy)).await?,
            }
        }
    }

    async fn supply(&mut self, need: Progress, is_heavy: bool) -> Result<Progress, Undecided> {
        let job = self.job;
        match need {
            Progress::Done(_) => Ok(need),
            Progress::Command(need) => {
                let result = run_command(&need).await?;
                compute(job, is_heavy, move |_| need.resume(result)).await
            }
            Progress::Functions(need) => {
                let checks =
                    job.check_functions.iter().map(|(name, check)| run_function(name, check(need.draft().to_owned())));
                let objections = try_join_all(checks).await?.into_iter().flatten().collect();
                compute(job, is_heavy, move |_| need.resume(objections)).await
            }
            Progress::Entailment(need) => {
                let name = job.agent.settings.grounding_model.as_deref().unwrap_or(remand_judge::ENTAILMENT_MODEL);
                let (shared, pairs) = (job.agent.shared(), need.pairs());
                let slot = shared.queues().grounding.enter().await;
                let scores =
                    shared.local_models().entail(name, pairs, &job.observers, slot).await.map_err(Undecided::Broken)?;
                compute(job, is_heavy, move |_| need.resume(scores)).await
            }
            Progress::Opinion(need) => {
                let ruling = self.ask_judge_model(&need).await.map_err(Undecided::Stopped)?;
                Ok(need.resume(ruling))
            }
        }
    }

    async fn ask_judge_model(&mut self, need: &NeedsOpinion) -> Result<Ruling, Stop> {
        let instructions = Instructions { system: Some(need.system().to_owned()), ..Instructions::default() };
        let history = [Message::user(need.prompt())];
        let ask = Ask::of_judges(self.job, &instructions, &history);
        let mut ruling = None;
        let read = |reply: &Reply| {
            need.parse(&reply.turn.text).map(|read| ruling = Some(read)).map_err(|malformed| malformed.to_string())
        };
        self.call(ask, read).await?;
        ruling.ok_or(Stop::JudgeUnavailable)
    }
}

/// Does heavy work in its turn on another thread, so that it holds up no other task and no deadline.
async fn compute<T: Send + 'static>(
    job: &Job<'_>,
    is_heavy: bool,
    work: impl FnOnce(&dyn Fn() -> bool) -> T + Send + 'static,
) -> Result<T, Undecided> {
    if !is_heavy {
        return Ok(work(&|| true));
    }
    let done = Box::pin(job.agent.shared().queues().checks.run(work)).await;
    done.map_err(|error| Undecided::Broken(format!("The judge stopped: {error}")))
}

async fn run_command(need: &NeedsCommand) -> Result<CommandResult, Undecided> {
    let Ok(finished) = tokio::time::timeout(need.timeout(), process::run(need.run(), need.draft())).await else {
        return Ok(CommandResult::TimedOut);
    };
    let finished =
        finished.map_err(|error| Undecided::Broken(format!("The check's command could not start: {error}")))?;
    if finished.code == Some(0) {
        return Ok(CommandResult::Passed);
    }
    let output = [finished.stdout.head_and_tail(), finished.stderr.head_and_tail()].join("\n").trim().to_owned();
    Ok(CommandResult::Failed { code: finished.code, output })
}

async fn run_function(
    name: &str,
    check: BoxFuture<'static, Result<Assessment, Fault>>,
) -> Result<Vec<Objection>, Undecided> {
    let broken = |fault| Undecided::Broken(format!("The check `{name}` broke: {fault}"));
    let (decision, mut reasons) = match check.await.map_err(broken)? {
        Assessment::Pass => return Ok(Vec::new()),
        Assessment::Retry(reasons) => (Decision::Retry, reasons),
        Assessment::Fail(reasons) => (Decision::Fail, reasons),
    };
    // An objection without a reason is still an objection.
    if reasons.is_empty() {
        reasons.push(format!("The answer did not pass the check `{name}`."));
    }
    Ok(reasons.into_iter().map(|reason| Objection { check: name.to_owned(), decision, reason }).collect())
}

/// The job's evidence and, with `ground_on_tools`, what the tools returned.
pub(super) fn evidence(job: &Job<'_>, toolbox: &Toolbox, history: &[Message]) -> Result<Evidence, remand_judge::Error> {
    if !job.grounds_on_tools() {
        return Ok(job.evidence.clone());
    }
    // Our complaint about a mistaken call quotes the model, which cannot be its own witness.
    let is_from_tool = |call: &&ToolCall| {
        call.outcome() == ToolOutcome::Ran || toolbox.find(&call.name, &call.parsed_arguments()).is_ok()
    };
    let results =
        history.iter().flat_map(Message::calls).filter(is_from_tool).map(|call| call.result_text().to_owned());
    let texts: Vec<_> = job.evidence.texts().iter().cloned().chain(results).collect();
    Evidence::new(Evidence::given(texts))
}

/// The verdict on a turn that a gateway's client is to continue: whether its calls suit the client's tools.
pub(super) async fn step_verdict(job: &Job<'_>, relay: &Relay, turn: &Turn) -> Result<Judged, Undecided> {
    let faults = match relay.offered_tools(&turn.calls) {
        Some(tools) => {
            let calls = turn.calls.clone();
            compute(job, !tools.are_light(&calls), move |_| tools.faults(&calls)).await?
        }
        None => Vec::new(),
    };
    Ok(own_verdict("tool_calls", faults, &turn.text))
}

/// The verdict on what the driver sees and the judge cannot, such as a command's exit status: a
/// `retry` if there are `reasons`.
pub(super) fn own_verdict(check: &str, reasons: Vec<String>, draft: &str) -> Judged {
    let is_passed = reasons.is_empty();
    let decision = if is_passed { Decision::Pass } else { Decision::Retry };
    let mut verdict = Verdict::new(decision, f64::from(is_passed), "deterministic");
    verdict.findings = vec![Finding::new(check, "failed"); reasons.len()];
    verdict.checked.extend((!is_passed).then(|| check.into()));
    verdict.reasons = reasons;
    Judged { verdict, output: draft.to_owned() }
}
