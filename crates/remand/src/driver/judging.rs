//! Gets the judge what it asks for: a command's result, a function's, entailment scores or a model's opinion.

use std::sync::Arc;

use futures_util::future::{BoxFuture, try_join_all};
use remand_core::dialect::{Instructions, Reply};
use remand_core::recovery::Recovery;
use remand_core::{Decision, Finding, Message, Stop, ToolCall, ToolOutcome, Turn, Verdict};
use remand_judge::{
    Case, Check, CommandResult, Evidence, Judged, NeedsCommand, NeedsOpinion, Objection, OnFail, Options, Progress,
    Rule, Ruling,
};

use super::caller::{Ask, Caller};
use crate::agent::Job;
use crate::gateway::Relay;
use crate::tool::Toolbox;
use crate::{Fault, process};

/// Judging more text than this takes long enough to hold up other tasks, so it moves to a blocking thread.
const INLINE_BYTES: usize = 32 << 10;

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
    /// No judge model answered.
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
        let is_heavy = draft.len() + evidence.len() > INLINE_BYTES;
        let system =
            job.agent.instructions.system.clone().unwrap_or_default() + job.relay.map_or("", |relay| &relay.system);
        let case = Case { task: job.task.clone(), system, output: draft.to_owned(), evidence, criteria };
        let judge = job.judge.clone();
        let mut progress = compute(is_heavy, move || judge.begin(case)).await?.map_err(Undecided::Refused)?;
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
                let result = run_command(job, &need).await?;
                compute(is_heavy, move || need.resume(result)).await
            }
            Progress::Functions(need) => {
                let checks = job
                    .check_functions
                    .iter()
                    .map(|(name, check)| run_function(job, name, check(need.draft().to_owned())));
                let objections = try_join_all(checks).await?.into_iter().flatten().collect();
                compute(is_heavy, move || need.resume(objections)).await
            }
            Progress::Entailment(need) => {
                let name = job.agent.settings.grounding_model.as_deref().unwrap_or(remand_judge::ENTAILMENT_MODEL);
                let scores = job
                    .agent
                    .shared()
                    .local_models()
                    .entail(name, need.pairs(), &job.observers)
                    .await
                    .map_err(Undecided::Broken)?;
                compute(is_heavy, move || need.resume(scores)).await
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

async fn compute<T: Send + 'static>(is_heavy: bool, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Undecided> {
    if !is_heavy {
        return Ok(work());
    }
    let work = || {
        let _guard = crate::fork::guard();
        work()
    };
    tokio::task::spawn_blocking(work).await.map_err(|error| Undecided::Broken(format!("The judge stopped: {error}")))
}

async fn run_command(job: &Job<'_>, need: &NeedsCommand) -> Result<CommandResult, Undecided> {
    let Ok(finished) = tokio::time::timeout(need.timeout(), process::run(need.run(), need.draft())).await else {
        return Ok(CommandResult::TimedOut);
    };
    let finished =
        finished.map_err(|error| Undecided::Broken(format!("The check's command could not start: {error}")))?;
    if finished.code == Some(0) {
        return Ok(CommandResult::Passed);
    }
    let mut output = [finished.stdout.head_and_tail(), finished.stderr.head_and_tail()].join("\n").trim().to_owned();
    // The command has our environment, and what it prints goes to a provider.
    job.agent.scrub(&mut output);
    Ok(CommandResult::Failed { code: finished.code, output })
}

async fn run_function(
    job: &Job<'_>,
    name: &str,
    check: BoxFuture<'static, Result<Assessment, Fault>>,
) -> Result<Vec<Objection>, Undecided> {
    // The function has our environment, and its words go to a provider or a log.
    let scrubbed = |mut text| {
        job.agent.scrub(&mut text);
        text
    };
    let broken = |fault| Undecided::Broken(scrubbed(format!("The check `{name}` broke: {fault}")));
    let (decision, mut reasons) = match check.await.map_err(broken)? {
        Assessment::Pass => return Ok(Vec::new()),
        Assessment::Retry(reasons) => (Decision::Retry, reasons),
        Assessment::Fail(reasons) => (Decision::Fail, reasons),
    };
    // An objection without a reason is still an objection.
    if reasons.is_empty() {
        reasons.push(format!("The answer did not pass the check `{name}`."));
    }
    Ok(reasons
        .into_iter()
        .map(|reason| Objection { check: name.to_owned(), decision, reason: scrubbed(reason) })
        .collect())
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
    // A model that called no tool has no grounds for any claim, and blank evidence says so.
    Evidence::new(if texts.is_empty() { vec![String::new()] } else { texts })
}

/// The verdict on a turn that a gateway's client is to continue. It is no answer, but its text reaches the
/// client, so it must hold nothing that a `fail` check forbids.
pub(super) fn step_verdict(job: &Job<'_>, relay: &Relay, turn: &Turn) -> Result<Judged, remand_judge::Error> {
    if job.judge.can_fail() && !turn.text.trim().is_empty() {
        let forbids = |check: &&Check| {
            check.on_fail == OnFail::Fail && matches!(check.rule, Rule::NoSecrets | Rule::NotContains { .. })
        };
        let checks = job.agent.settings.checks.as_deref().unwrap_or_default().iter().chain(&job.own_checks);
        let guard = remand_judge::Judge::new(&Vec::from_iter(checks.filter(forbids).cloned()), Options::default())?;
        if let Progress::Done(judged) = guard.begin(Case { output: turn.text.clone(), ..Case::default() })?
            && judged.verdict.decision == Decision::Fail
        {
            return Ok(judged);
        }
    }
    Ok(own_verdict("tool_calls", relay.call_faults(&turn.calls), &turn.text))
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
