//! The one driver. It carries out what [`Recovery`] decides, whatever writes the drafts and whoever
//! asked for them: trim, cache, send, classify, run tools or judge, decide, record.

mod caller;
mod flight;
pub(crate) mod framework;
mod gate;
mod host;
mod journal;
mod judging;
mod memo;
mod prompt;
mod referral;
mod screen;
mod sources;
mod thread;
mod tool_log;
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
use remand_core::{Finding, Message, Outcome, Role, Status, Stop, Verdict};
use remand_judge::Judged;
use sources::Sources;
use thread::Thread;
use tool_log::ToolLog;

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
        tools: None,
        thread: Thread::begin(history, job.relay.is_none().then(|| prompt::task(job))),
        memo: None,
    };
    let deadline = driver.caller.recovery.deadline();
    let end = tokio::time::timeout_at(deadline.into(), driver.drafts()).await.unwrap_or(Err(Stop::Deadline));
    let mut outcome = driver.caller.finish(end);
    if let Some(answer) = job.agent.settings.fallback_answer.as_ref().filter(|_| outcome.status != Status::Accepted) {
        (outcome.status, outcome.output) = (Status::Fallback, Some(answer.clone()));
    }
    let evidence = || Sources::new(job, driver.thread.messages(), driver.thread.start()).unwrap_or_default().evidence;
    let evidence = job.may_keep_text().then(evidence).unwrap_or_default();
    ledger::close(job, &mut outcome, &evidence).await;
    outcome
}

/// Judges one answer that was written elsewhere.
pub(crate) async fn judge(job: &Job<'_>, answer: String) -> Result<Outcome, Error> {
    let sources = Sources::new(job, &[], 0)?;
    let (evidence, mut caller) = (sources.evidence.clone(), Caller::new(job, new_id("req")));
    let deadline = caller.recovery.deadline();
    let judged = tokio::time::timeout_at(deadline.into(), caller.judge(&answer, CALLER, sources)).await;
    let end = match judged.unwrap_or(Err(Undecided::Stopped(Stop::Deadline))) {
        Ok(Judged { mut verdict, output }) => {
            gate::redact_verdict(job, &mut verdict);
            verdict.request_id.clone_from(&caller.recovery.outcome().id);
            match caller.recovery.judged(CALLER, &answer, verdict) {
                Next::Stop(Stop::Passed) => Ok(output),
                Next::Stop(stop) => Err(stop),
                Next::Redraft => Err(Stop::MaxAttempts),
            }
        }
        Err(Undecided::Refused(error)) => {
            // A bad request is no run, so it must not be recorded as a cancelled one.
            caller.finish(Err(Stop::BadRequest));
            return Err(error.into());
        }
        Err(undecided) => Err(undecided.into_stop(&mut caller.recovery)),
    };
    let outcome = caller.finish(end);
    ledger::note_down(job, &outcome, &evidence);
    Ok(outcome)
}

/// A run that is dropped has spent tokens too, so it is recorded.
impl Drop for Caller<'_> {
    fn drop(&mut self) {
        if !self.recovery.is_finished() {
            let outcome = self.finish(Err(Stop::Cancelled));
            ledger::note_down(self.job, &outcome, &self.job.evidence);
        }
    }
}

struct Driver<'a> {
    job: &'a Job<'a>,
    caller: Caller<'a>,
    thread: Thread<'a>,
    /// The job's, with the tools of MCP servers once those have started.
    instructions: Cow<'a, Instructions>,
    toolbox: &'a Toolbox,
    /// There once the model has called a tool.
    tools: Option<ToolLog>,
    memo: Option<Box<Memo<'a>>>,
}

/// One reply, from a model or from the cache.
struct Said {
    model: String,
    response: Response,
    /// Where the history was cut for it.
    cut: usize,
    is_cached: bool,
    is_resumed: bool,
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
                    let mut text = self.thread.paused_text() + &draft.response.reply.turn.text;
                    let Judged { verdict, output } = self.judge(&mut draft, &text).await?;
                    self.job
                        .observers
                        .emit(|| Event::Verdict { draft: self.caller.recovery.draft(), verdict: verdict.clone() });
                    if !verdict.passed()
                        && self.job.relay.is_some_and(|relay| relay.cannot_repeat(&draft.response.reply))
                    {
                        self.recovery().commit();
                        let note = "The provider has kept this turn or run its tools, so there can be no second draft.";
                        self.recovery().outcome_mut().note(note.into());
                    }
                    let next = self.recovery().judged(&draft.model, &text, verdict);
                    if next == Next::Stop(Stop::Passed) {
                        self.accept(draft, &text, &output).await;
                        return Ok(output);
                    }
                    let feedback = prompt::feedback(&self.job.task, self.caller.recovery.outcome().reasons());
                    self.job.redact(&mut text);
                    self.thread.send_back(text, feedback);
                    if let Some(conversation) = self.job.relay.and_then(|relay| relay.original.conversation()) {
                        Box::pin(self.retract(&conversation, &draft.response.wire)).await;
                    }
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
            let is_last = turn.calls.is_empty() && *finish != Finish::Paused;
            if is_last || self.job.relay.is_some() || said.response.objection.is_some() {
                return Ok(said);
            }
            self.recovery().step()?;
            let Said { model, response, cut, is_cached, is_resumed, .. } = said;
            self.caller.screen.keep(&response.reply.turn);
            self.thread.push(response.reply.turn);
            let is_repeatable = Box::pin(self.run_tools(&model, cut, is_resumed)).await?;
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
            let mut response = Response { wire, ..Reply { turn: entry.turn.clone(), ..Reply::default() }.into() };
            self.caller.gate(&mut response);
            return Ok(Said {
                model: entry.model.clone(),
                response,
                cut: 0,
                is_cached: true,
                is_resumed: false,
                accepted: entry.trusted(),
            });
        }
        let (job, role) = (self.job, self.caller.recovery.role());
        let settings = &job.agent.settings;
        let has_system =
            || self.instructions.system.is_some() || job.relay.is_some_and(|relay| relay.original.has_system());
        let ask = Ask {
            role,
            models: if role == Role::Escalation { &job.lineup.escalation } else { &job.lineup.drafters },
            instructions: &self.instructions,
            history: self.thread.messages(),
            limits: Limits {
                messages: settings.max_messages.map(|limit| limit as usize - usize::from(has_system())),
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
            is_resumed: answered.is_resumed,
            accepted: None,
        })
    }

    async fn judge(&mut self, draft: &mut Said, text: &str) -> Result<Judged, Stop> {
        // The cache's key covers every check but a function, whose code it cannot see.
        let trusted =
            draft.accepted.take().filter(|_| self.job.check_functions.is_empty() && !draft.response.is_forbidden);
        let mut judged = match (draft.response.complaint.take(), trusted) {
            (complaint, _) if let Some(mut verdict) = draft.response.objection.take() => {
                verdict.findings.extend(complaint.iter().map(|_| Finding::new("exec", "failed")));
                verdict.reasons.extend(complaint.clone());
                Judged { verdict, output: String::new() }
            }
            (Some(complaint), _) => judging::own_verdict("exec", vec![complaint], text),
            (None, Some((output, verdict))) => Judged { verdict, output },
            (None, None) if let Some(relay) = self.job.relay.filter(|relay| !relay.judges(&draft.response.reply)) => {
                let judged = judging::step_verdict(self.job, relay, &draft.response.reply.turn).await;
                judged.map_err(|undecided| undecided.into_stop(self.recovery()))?
            }
            (None, None) => {
                let judged = match Sources::new(self.job, self.thread.messages(), self.thread.start()) {
                    Ok(sources) => self.caller.judge(text, &draft.model, sources).await,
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
        gate::redact_verdict(self.job, &mut judged.verdict);
        judged.verdict.request_id = new_id("req");
        Ok(judged)
    }

    /// The provider has added the rejected reply to its conversation, where every later turn would see it.
    async fn retract(&mut self, conversation: &str, wire: &Wire) {
        let (model, shared) = (&self.job.lineup.drafters[0], self.job.agent.shared());
        let note = match model.retract(shared, conversation, &wire.item_ids()).await {
            Ok(()) => {
                "The rejected reply was deleted from the conversation. The request's own input is still there.".into()
            }
            Err(cause) => {
                format!("The rejected reply could not be deleted from the conversation ({cause}); delete it.")
            }
        };
        self.recovery().outcome_mut().note(note);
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

/// The microsecond that an id begins with.
pub(crate) fn time_of(id: &str) -> Option<u64> {
    u64::from_str_radix(id.split_once('_')?.1.get(..13)?, 16).ok()
}
