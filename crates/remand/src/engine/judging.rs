//! Gets the judge what it asks for: a command's result, a function's, a scorer's or a model's opinion.

use std::sync::Arc;

use futures_util::future::{BoxFuture, try_join_all};
use remand_core::dialect::{Instructions, OutputSchema, Reply};
use remand_core::recovery::Recovery;
use remand_core::trim::Limits;
use remand_core::{Decision, Finding, Message, Role, Stop, Transcript, Verdict};
use remand_judge::{Case, CommandResult, Evidence, Grounding, Judged, NeedsCommand, Objection, Progress, Workload};

use super::caller::{Ask, Caller};
use super::journal::RequestKey;
use super::sources::Sources;
use super::{Job, StepCheck};
use crate::Fault;
use crate::backend::Model;
use crate::support::process;
use crate::support::queue::Queue;

pub(crate) type CheckFunction =
    Arc<dyn Fn(CheckContext) -> BoxFuture<'static, Result<Assessment, Fault>> + Send + Sync>;

/// What a check function is shown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckContext {
    /// The draft to check.
    pub draft: String,
    /// The task that it answers.
    pub task: String,
    /// What the run was given for its tools and checks.
    pub deps: crate::Deps,
    evidence: Evidence,
}

impl CheckContext {
    /// The run's evidence. With `ground_on_tools` or `ground_on_prompt`, that includes what they add.
    pub fn evidence(&self) -> &[String] {
        self.evidence.texts()
    }
}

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
    /// A command, a function or the grounding model could not do its part.
    Broken(String),
    /// The check function of this name returned an error.
    Faulted(String, Fault),
    /// No judge model answered, or the server has no room.
    Stopped(Stop),
}

impl Undecided {
    pub(super) fn into_stop(self, recovery: &mut Recovery<'_>) -> Stop {
        let cause = match self {
            Self::Stopped(stop) => return recovery.unjudged(stop),
            Self::Refused(error) => error.to_string(),
            Self::Broken(cause) => cause,
            Self::Faulted(name, fault) => {
                recovery.outcome_mut().source = fault.source.clone();
                format!("The check `{name}` broke: {fault}")
            }
        };
        recovery.outcome_mut().note(cause);
        Stop::JudgeUnavailable
    }
}

impl<'a> Caller<'a> {
    /// Judges a `draft` that `author` wrote.
    pub(super) async fn judge(&mut self, draft: &str, author: &str, sources: Sources) -> Result<Judged, Undecided> {
        let evidence = sources.evidence.clone();
        if self.job.plan.agent.settings.judge_url.is_none() {
            return self.judge_here(draft, author, sources, self.job.plan.criteria.clone(), &evidence).await;
        }
        let local = self.judge_here(draft, author, Sources::default(), Vec::new(), &evidence).await?;
        if !local.verdict.passed() {
            return Ok(local);
        }
        Box::pin(self.refer(draft, &evidence, local)).await
    }

    async fn judge_here(
        &mut self,
        draft: &str,
        author: &str,
        Sources { transcript: Transcript { system, turns: conversation }, evidence }: Sources,
        criteria: Vec<String>,
        shown_to_functions: &Evidence,
    ) -> Result<Judged, Undecided> {
        let job = self.job;
        let reviewers = (!evidence.is_empty()).then(|| job.plan.reviewers(author)).flatten();
        let judge = if reviewers.is_some() {
            job.plan.judge.clone().with_grounding(Grounding::Llm)
        } else {
            job.plan.judge.clone()
        };
        // Repaired JSON can pass only where it takes the draft's place.
        let is_returned = !job.plan.is_verdict_only && !job.frontend.is_committed();
        let judge = if is_returned { judge.with_json_repair() } else { judge };
        let keys = if job.plan.judge.guards_secrets() { job.plan.agent.keys().clone() } else { Arc::default() };
        let case =
            Case { task: job.task.clone(), system, conversation, output: draft.to_owned(), evidence, criteria, keys };
        let (queues, workload) = (job.plan.agent.shared().queues(), judge.workload(&case));
        let is_heavy = workload != Workload::Light;
        let queue =
            is_heavy.then_some(if workload == Workload::SlowPatterns { &queues.patterns } else { &queues.checks });
        let model = (!case.evidence.is_empty() && reviewers.is_none()).then_some(&queues.grounding);
        if queue.into_iter().chain(model).any(|queue| queues.is_full(queue)) {
            return Err(Undecided::Stopped(Stop::Overloaded));
        }
        let begin = move |is_wanted: &dyn Fn() -> bool| judge.begin_while(case, is_wanted);
        let mut progress = compute(queue, begin).await?.map_err(Undecided::Refused)?;
        loop {
            match progress {
                Progress::Done(mut judged) => {
                    judged.notes.drain(..).for_each(|note| self.recovery.outcome_mut().note(note));
                    return Ok(judged);
                }
                // Boxed, since most drafts need none of it and every run carries this future.
                need => {
                    progress =
                        Box::pin(self.supply(need, is_heavy, reviewers.unwrap_or_default(), shown_to_functions)).await?
                }
            }
        }
    }

    async fn supply(
        &mut self,
        need: Progress,
        is_heavy: bool,
        reviewers: &'a [Arc<Model>],
        evidence: &Evidence,
    ) -> Result<Progress, Undecided> {
        let job = self.job;
        let queue = is_heavy.then(|| &job.plan.agent.shared().queues().checks);
        match need {
            Progress::Done(_) => Ok(need),
            Progress::Command(need) => {
                let result = run_command(&need).await?;
                compute(queue, move |_| need.resume(result)).await
            }
            Progress::Functions(need) => {
                let context = CheckContext {
                    draft: need.draft().to_owned(),
                    task: job.task.clone(),
                    deps: job.plan.deps.clone(),
                    evidence: evidence.clone(),
                };
                let checks =
                    job.plan.check_functions.iter().map(|(name, check)| run_function(name, check(context.clone())));
                let objections = try_join_all(checks).await?.into_iter().flatten().collect();
                compute(queue, move |_| need.resume(objections)).await
            }
            Progress::Scores(need) => {
                let (shared, name) = (job.plan.agent.shared(), job.plan.agent.settings.grounding_model.as_deref());
                let slot = shared.queues().grounding.enter().await;
                shared.local_models().score(name, need, &job.plan.observers, slot).await.map_err(Undecided::Broken)
            }
            Progress::Review(need) => {
                let instructions = Instructions {
                    system: Some(need.system().to_owned()),
                    schema: OutputSchema::new(need.schema())
                        .filter(|_| job.plan.agent.settings.structured_output != Some(false)),
                    is_low_effort: true,
                    ..Instructions::default()
                };
                let review = self.ask(reviewers, &instructions, need.prompt(), |reply| need.parse(reply)).await?;
                Ok(need.resume(review))
            }
            Progress::Opinion(need) => {
                let instructions = Instructions {
                    system: Some(need.system().to_owned()),
                    is_low_effort: true,
                    ..Instructions::default()
                };
                let ruling =
                    self.ask(job.plan.judges(), &instructions, need.prompt(), |reply| need.parse(reply)).await?;
                Ok(need.resume(ruling))
            }
        }
    }

    /// Puts a question to `models`, until one gives a reply that `parse` can read.
    pub(super) async fn ask<T, E: ToString>(
        &mut self,
        models: &'a [Arc<Model>],
        instructions: &Instructions,
        question: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<T, Undecided> {
        let (history, limits, mut parsed) = (&[Message::user(question)], Limits::default(), None);
        let role = Role::Judge;
        let request_key = RequestKey::of(self.job, role, self.recovery.draft(), instructions, history);
        let ask = Ask { role, models, instructions, history, limits, max_tokens: None, passthrough: None, request_key };
        let read =
            |reply: &Reply| parse(&reply.turn.text).map(|read| parsed = Some(read)).map_err(|error| error.to_string());
        self.call(ask, read).await.map_err(Undecided::Stopped)?;
        parsed.ok_or(Undecided::Stopped(Stop::JudgeUnavailable))
    }
}

/// Does heavy work in its turn on another thread, so that it holds up no other task and no deadline. Light work has no `queue`.
async fn compute<T: Send + 'static>(
    queue: Option<&Queue>,
    work: impl FnOnce(&dyn Fn() -> bool) -> T + Send + 'static,
) -> Result<T, Undecided> {
    let Some(queue) = queue else { return Ok(work(&|| true)) };
    let done = Box::pin(queue.run(work)).await;
    done.map_err(|error| Undecided::Broken(format!("The judge stopped: {error}")))
}

async fn run_command(need: &NeedsCommand) -> Result<CommandResult, Undecided> {
    let Ok(finished) = tokio::time::timeout(need.timeout(), process::run(need.run(), need.draft(), None)).await else {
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
    let broken = |fault| Undecided::Faulted(name.to_owned(), fault);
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

/// The verdict on a reply that the frontend checks in the judge's place.
pub(super) async fn step_verdict(job: &Job<'_>, check: StepCheck, text: &str) -> Result<Judged, Undecided> {
    let queue = (!check.is_light).then(|| &job.plan.agent.shared().queues().checks);
    Ok(own_verdict("tool_calls", compute(queue, |_| (check.faults)()).await?, text))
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
    Judged { verdict, output: draft.to_owned(), notes: Vec::new() }
}
