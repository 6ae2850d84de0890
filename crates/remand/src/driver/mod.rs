//! The one driver. It carries out what [`Recovery`] decides, whatever writes the drafts and whoever
//! asked for them: trim, cache, send, classify, run tools or judge, decide, record.

mod caller;
mod flight;
mod host;
mod journal;
mod judging;
mod memo;
mod prompt;
mod referral;
mod screen;
mod thread;
mod tools;

use std::borrow::Cow;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use caller::{Ask, Caller};
pub(crate) use host::Host;
pub(crate) use journal::Journal;
pub use judging::Assessment;
pub(crate) use judging::CheckFunction;
use judging::Undecided;
use memo::Memo;
pub use prompt::feedback;
pub(crate) use prompt::with_terms;
use remand_core::dialect::{Finish, Instructions, Reply, Wire};
use remand_core::recovery::{Next, Recovery};
use remand_core::trim::Limits;
use remand_core::{Message, Outcome, Role, Status, Stop, Verdict};
use remand_judge::Judged;
use thread::Thread;
use tools::ToolLog;

use crate::agent::Job;
use crate::model::Response;
use crate::tool::Toolbox;
use crate::{Error, Event, ledger};

/// Stands for the author of a draft that was written elsewhere.
pub(crate) const CALLER: &str = "caller";

/// Runs `job` after `history`, and leaves in `history` what may be kept of it.
pub(crate) async fn run(job: &Job<'_>, history: &mut Vec<Message>) -> Outcome {
    let mut driver = Driver {
        job,
        caller: Caller::new(job, new_id("run")),
        instructions: Cow::Borrowed(&job.instructions),
        toolbox: &job.agent.toolbox,
        tools: ToolLog::after(history, job.host.as_deref()),
        thread: Thread::begin(history, job.relay.is_none().then(|| prompt::task(job))),
        memo: None,
    };
    let deadline = driver.caller.recovery.deadline();
    let end = tokio::time::timeout_at(deadline.into(), driver.drafts()).await.unwrap_or(Err(Stop::Deadline));
    let mut outcome = driver.caller.recovery.finish(end, now());
    if let Some(answer) = job.agent.settings.fallback_answer.as_ref().filter(|_| outcome.status != Status::Accepted) {
        (outcome.status, outcome.output) = (Status::Fallback, Some(answer.clone()));
    }
    let evidence = || judging::evidence(job, driver.toolbox, driver.thread.messages()).unwrap_or_default();
    let evidence = job.may_keep_text().then(evidence).unwrap_or_default();
    ledger::close(job, &mut outcome, &evidence).await;
    outcome
}

/// Judges one answer that was written elsewhere.
pub(crate) async fn judge(job: &Job<'_>, answer: String) -> Result<Outcome, Error> {
    let mut caller = Caller::new(job, new_id("req"));
    let deadline = caller.recovery.deadline();
    let judged = tokio::time::timeout_at(deadline.into(), caller.judge(&answer, job.evidence.clone())).await;
    let end = match judged.unwrap_or(Err(Undecided::Stopped(Stop::Deadline))) {
        Ok(Judged { mut verdict, output }) => {
            verdict.request_id.clone_from(&caller.recovery.outcome().id);
            match caller.recovery.judged(CALLER, &answer, verdict) {
                Next::Stop(Stop::Passed) => Ok(output),
                Next::Stop(stop) => Err(stop),
                Next::Redraft => Err(Stop::MaxAttempts),
            }
        }
        Err(Undecided::Refused(error)) => {
            // A bad request is no run, so it must not be recorded as a cancelled one.
            caller.recovery.finish(Err(Stop::BadRequest), now());
            return Err(error.into());
        }
        Err(undecided) => Err(undecided.into_stop(&mut caller.recovery)),
    };
    let outcome = caller.recovery.finish(end, now());
    ledger::note_down(job, &outcome, &job.evidence);
    Ok(outcome)
}

/// A run that is dropped has spent tokens too, so it is recorded.
impl Drop for Caller<'_> {
    fn drop(&mut self) {
        if !self.recovery.is_finished() {
            let outcome = self.recovery.finish(Err(Stop::Cancelled), now());
            ledger::note_down(self.job, &outcome, &self.job.evidence);
        }
    }
}

/// How a run ends after these drafts, or `None` if it goes on.
pub(crate) fn ending(job: &Job<'_>, drafts: impl IntoIterator<Item = (String, Verdict)>) -> Option<Outcome> {
    let mut recovery = Recovery::new(new_id("run"), &job.policy, job.terms(), 0, now());
    let end = drafts.into_iter().find_map(|(text, verdict)| match recovery.judged(CALLER, &text, verdict) {
        Next::Redraft => None,
        Next::Stop(Stop::Passed) => Some(Ok(text)),
        Next::Stop(stop) => Some(Err(stop)),
    })?;
    let mut outcome = recovery.finish(end, now());
    ledger::close_blocking(job, &mut outcome);
    Some(outcome)
}

struct Driver<'a> {
    job: &'a Job<'a>,
    caller: Caller<'a>,
    thread: Thread<'a>,
    /// The job's, with the tools of MCP servers once those have started.
    instructions: Cow<'a, Instructions>,
    toolbox: &'a Toolbox,
    tools: ToolLog,
    memo: Option<Box<Memo<'a>>>,
}

/// One reply, from a model or from the cache.
struct Said {
    model: String,
    response: Response,
    /// Where the history was cut for it.
    cut: usize,
    is_cached: bool,
    /// What a cached answer gave when it was accepted.
    accepted: Option<(String, Verdict)>,
}

impl<'a> Driver<'a> {
    fn recovery(&mut self) -> &mut Recovery<'a> {
        &mut self.caller.recovery
    }

    async fn drafts(&mut self) -> Result<String, Stop> {
        if let Some(servers) = &self.job.agent.mcp {
            Box::pin(self.connect(servers)).await?;
        }
        self.memo = Memo::open(self.job, &self.instructions.tools, self.thread.messages());
        loop {
            let next = match self.draft().await {
                Ok(mut draft) => {
                    let text = self.thread.paused_text() + &draft.response.reply.turn.text;
                    let Judged { verdict, output } = self.judge(&mut draft, &text).await?;
                    self.job
                        .observers
                        .emit(|| Event::Verdict { draft: self.caller.recovery.draft(), verdict: verdict.clone() });
                    let next = self.recovery().judged(&draft.model, &text, verdict);
                    if next == Next::Stop(Stop::Passed) {
                        self.accept(draft, &text, &output).await;
                        return Ok(output);
                    }
                    let feedback = prompt::feedback(&self.job.task, self.caller.recovery.outcome().reasons());
                    self.thread.send_back(text, feedback);
                    self.caller.screen.end_draft();
                    next
                }
                Err(stop) => self.recovery().stalled(stop),
            };
            if let Next::Stop(stop) = next {
                return Err(stop);
            }
        }
    }

    /// Takes turns until the model gives an answer.
    async fn draft(&mut self) -> Result<Said, Stop> {
        loop {
            let said = self.turn().await?;
            let Reply { turn, finish, .. } = &said.response.reply;
            // A gateway's client runs its own tools, so there every turn is a draft.
            if self.job.relay.is_some() || (turn.calls.is_empty() && *finish != Finish::Paused) {
                return Ok(said);
            }
            self.recovery().step()?;
            let Said { model, response, cut, is_cached, .. } = said;
            self.caller.screen.keep(&response.reply.turn);
            self.thread.push(response.reply.turn);
            let is_repeatable = Box::pin(self.run_tools(&model, cut)).await?;
            if let (Some(memo), Some(turn)) = (&mut self.memo, self.thread.last_turn()) {
                memo.add_step(model, turn, is_cached, is_repeatable);
            }
        }
    }

    async fn turn(&mut self) -> Result<Said, Stop> {
        // Only accepted runs are cached, so a later draft has nothing to find.
        if let Some(memo) = self.memo.as_mut().filter(|_| self.caller.recovery.draft() == 1)
            && let Some(entry) = memo.recall(self.caller.recovery.outcome_mut()).await
        {
            self.caller.screen.show(&entry.turn.text);
            let wire = entry.wire.clone().map_or(Wire::Dropped, |json| Wire::Whole(json.into()));
            let response = Response { wire, ..Reply { turn: entry.turn.clone(), ..Reply::default() }.into() };
            return Ok(Said {
                model: entry.model.clone(),
                response,
                cut: 0,
                is_cached: true,
                accepted: entry.trusted(),
            });
        }
        let (job, role) = (self.job, self.caller.recovery.role());
        let settings = &job.agent.settings;
        let ask = Ask {
            role,
            models: if role == Role::Escalation { &job.lineup.escalation } else { &job.lineup.drafters },
            instructions: &self.instructions,
            history: self.thread.messages(),
            limits: Limits {
                messages: settings.max_messages.map(|limit| limit as usize),
                tokens: settings.max_context_tokens,
            },
            max_tokens: job.relay.and_then(|relay| relay.max_tokens).or(settings.max_tokens),
            relay: job.relay,
        };
        let answered = self.caller.call(ask, |_| Ok(())).await?;
        Ok(Said {
            model: answered.model.route.name.clone(),
            response: answered.response,
            cut: answered.cut,
            is_cached: false,
            accepted: None,
        })
    }

    async fn judge(&mut self, draft: &mut Said, text: &str) -> Result<Judged, Stop> {
        // The cache's key covers every check but a function, whose code it cannot see.
        let trusted = draft.accepted.take().filter(|_| self.job.check_functions.is_empty());
        let mut judged = match (draft.response.complaint.take(), trusted) {
            (Some(mut complaint), _) => {
                self.job.agent.scrub(&mut complaint);
                judging::own_verdict("exec", vec![complaint], text)
            }
            (None, Some((output, verdict))) => Judged { verdict, output },
            (None, None) if let Some(relay) = self.job.relay.filter(|relay| !relay.judges(&draft.response.reply)) => {
                let judged = judging::step_verdict(self.job, relay, &draft.response.reply.turn);
                judged.map_err(|error| Undecided::Refused(error).into_stop(self.recovery()))?
            }
            (None, None) => {
                let judged = match judging::evidence(self.job, self.toolbox, self.thread.messages()) {
                    Ok(evidence) => self.caller.judge(text, evidence).await,
                    Err(error) => Err(Undecided::Refused(error)),
                };
                judged.map_err(|undecided| undecided.into_stop(self.recovery()))?
            }
        };
        if let Some(fault) =
            self.job.type_check.filter(|_| judged.verdict.passed()).and_then(|check| check(&judged.output))
        {
            let reason = format!("The JSON is not valid for its purpose: {fault}. Correct that value.");
            judged = judging::own_verdict("output", vec![reason], text);
        }
        judged.verdict.request_id = new_id("req");
        Ok(judged)
    }

    async fn accept(&mut self, draft: Said, text: &str, output: &str) {
        self.caller.screen.release(text);
        let outcome = self.caller.recovery.outcome_mut();
        outcome.cached = draft.is_cached;
        if let Some(memo) =
            self.memo.take().filter(|_| !draft.is_cached && draft.response.reply.finish == Finish::Complete)
        {
            Box::pin(memo.store(draft.model.clone(), &draft.response, output, outcome)).await;
        }
        match self.job.relay {
            Some(relay) => drop(relay.kept.set((draft.model, draft.response))),
            None => self.thread.accept(draft.response.reply.turn),
        }
    }
}

/// Tokio's clock, so that tests can pause it.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// Begins with the time, so that ids sort by age and an index on them only ever grows at its end.
fn new_id(kind: &str) -> String {
    let micros = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64);
    id_at(kind, micros)
}

pub(crate) fn id_at(kind: &str, micros: u64) -> String {
    let number = u128::from(micros) << 60 | u128::from(fastrand::u64(..) >> 4);
    let mut id = String::with_capacity(kind.len() + 29);
    id.extend([kind, "_"]);
    id.extend((0..28).rev().map(|digit| char::from(b"0123456789abcdef"[(number >> (4 * digit)) as usize & 15])));
    id
}
