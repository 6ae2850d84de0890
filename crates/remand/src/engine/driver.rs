//! The loop of a run: get a reply from the cache or a model, run its tools or judge it, and do as [`Recovery`] says.

use std::borrow::Cow;

use remand_core::dialect::{Finish, Instructions, Reply, ToolChoice, Wire};
use remand_core::recovery::{Next, Recovery};
use remand_core::{Finding, Message, Outcome, Role, Status, Stop, ToolCall, Verdict};
use remand_judge::Judged;
use tokio::time::timeout_at;
use tracing::Instrument;

use super::caller::{Ask, Caller};
use super::fresh_start::FreshStart;
use super::history::History;
use super::journal::RequestKey;
use super::judging::{self, Undecided};
use super::run_cache::RunCache;
use super::sources::Sources;
use super::subscriber::Texts;
use super::tool_log::ToolLog;
use super::{Job, Output, RunKind, Sent, gate, log, prompt, spans, subscriber};
use crate::backend::tool::Toolbox;
use crate::backend::{Complaint, Response};
use crate::support::id::new_id;
use crate::{Error, Event};

/// Runs `job` after `history`, and leaves in `history` what may be kept of it.
pub(crate) async fn run(job: &Job<'_>, history: &mut Vec<Message>) -> Outcome {
    let mut driver = Driver {
        job,
        caller: Caller::new(job, new_id("run")),
        instructions: job.first_instructions(history),
        toolbox: &job.plan.agent.toolbox,
        tools: None,
        history: History::begin(history, job.owns_conversation().then(|| prompt::task(job)), &job.steps),
        run_cache: None,
        fresh_start: None,
        final_calls: Vec::new(),
    };
    let (deadline, span) = (driver.caller.recovery.deadline(), driver.caller.span.clone());
    let end = timeout_at(deadline.into(), driver.drafts().instrument(span)).await.unwrap_or(Err(Stop::Deadline));
    let account = driver.caller.recovery.outcome_mut();
    let has_acted = !account.tools.is_empty() || (account.calls > 0 && job.plan.agent.settings.exec.is_some());
    if end.is_err() && has_acted && job.edits_files() {
        account.note("Nothing was undone: any edits that this run made to files are still there.".into());
    }
    let mut outcome = driver.caller.finish(end);
    if let Some(answer) =
        job.plan.agent.settings.fallback_answer.as_ref().filter(|_| outcome.status != Status::Accepted)
    {
        (outcome.status, outcome.output) = (Status::Fallback, Some(answer.clone()));
    }
    let evidence = || Sources::new(job, driver.history.messages(), driver.history.start()).unwrap_or_default().evidence;
    let evidence = job.plan.may_keep_text().then(evidence).unwrap_or_default();
    if job.owns_conversation() {
        outcome.turns = driver.history.turns();
    }
    let history = &driver.history.messages()[..driver.history.start()];
    subscriber::close(job, &mut outcome, Texts { evidence: &evidence, history, calls: &driver.final_calls }).await;
    spans::end_run(&driver.caller.span, job, &outcome);
    outcome
}

/// Judges one answer that was written elsewhere.
pub(crate) async fn judge(job: &Job<'_>, author: &str, answer: String) -> Result<Outcome, Error> {
    let sources = Sources::new(job, &[], 0)?;
    let (evidence, mut caller) = (sources.evidence.clone(), Caller::new(job, new_id("req")));
    let (deadline, span) = (caller.recovery.deadline(), caller.span.clone());
    let judged = timeout_at(deadline.into(), caller.judge(&answer, author, sources).instrument(span)).await;
    let end = match judged.unwrap_or(Err(Undecided::Stopped(Stop::Deadline))) {
        Ok(Judged { mut verdict, output, .. }) => {
            gate::redact_verdict(job, &mut verdict);
            verdict.request_id.clone_from(&caller.recovery.outcome().id);
            spans::verdict(&caller.span, job, 1, &verdict);
            log::verdict(job, caller.recovery.outcome(), 1, &verdict);
            match caller.recovery.judged(author, &answer, verdict) {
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
    let mut outcome = caller.finish(end);
    subscriber::close(job, &mut outcome, Texts::of(&evidence)).await;
    spans::end_run(&caller.span, job, &outcome);
    Ok(outcome)
}

/// A run that is dropped has spent tokens too, so it is recorded.
impl Drop for Caller<'_> {
    fn drop(&mut self) {
        if !self.recovery.is_finished() {
            let outcome = self.finish(Err(Stop::Cancelled));
            subscriber::report(self.job, &outcome, Texts::of(&self.job.plan.evidence));
            spans::end_run(&self.span, self.job, &outcome);
        }
    }
}

pub(super) struct Driver<'a> {
    pub job: &'a Job<'a>,
    pub caller: Caller<'a>,
    pub history: History<'a>,
    /// The job's, with the tools of MCP servers once those have started.
    pub instructions: Cow<'a, Instructions>,
    pub toolbox: &'a Toolbox,
    /// There once the model has called a tool.
    pub tools: Option<ToolLog>,
    run_cache: Option<Box<RunCache<'a>>>,
    /// The latest, if there has been one.
    fresh_start: Option<FreshStart>,
    /// As [`Texts::calls`].
    final_calls: Vec<(u32, ToolCall)>,
}

/// One reply, from a model or from the cache.
struct ModelReply {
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
        if let Some(servers) = &self.job.plan.agent.mcp {
            Box::pin(self.connect(servers)).await?;
        }
        self.run_cache = RunCache::open(self.job, &self.instructions.tools, self.history.messages());
        loop {
            let next = match self.draft().await {
                Ok(mut draft) => {
                    let mut text = self.history.paused_text() + &draft.response.reply.turn.text;
                    let Judged { verdict, output, .. } = self.judge(&mut draft, &text).await?;
                    self.job
                        .plan
                        .observers
                        .emit(|| Event::Verdict { draft: self.caller.recovery.draft(), verdict: verdict.clone() });
                    spans::verdict(&self.caller.span, self.job, self.caller.recovery.draft(), &verdict);
                    log::verdict(self.job, self.caller.recovery.outcome(), self.caller.recovery.draft(), &verdict);
                    if !verdict.passed() && self.job.cannot_repeat(&draft.response.reply) {
                        self.recovery().commit();
                        let note = "The provider has kept this turn or run its tools, so there can be no second draft.";
                        self.recovery().outcome_mut().note(note.into());
                    }
                    if !verdict.passed() && !self.can_mend(&verdict) {
                        self.recovery().commit();
                    }
                    if self.job.plan.may_keep_text() && !verdict.holds_secret {
                        let (number, calls) = (self.caller.recovery.draft(), &draft.response.reply.turn.calls);
                        self.final_calls.extend(calls.iter().map(|call| (number, call.clone())));
                    }
                    let next = self.recovery().judged(&draft.model, &text, verdict);
                    if next == Next::Stop(Stop::Passed) {
                        self.accept(draft, &text, &output).await;
                        return Ok(output);
                    }
                    self.job.plan.redact(&mut text);
                    self.send_back(text, next);
                    if let Some(note) = Box::pin(self.job.retract(&draft.response.wire)).await {
                        self.recovery().outcome_mut().note(note);
                    }
                    self.caller.stream_gate.end_draft();
                    next
                }
                Err(stop) => self.recovery().stalled(stop),
            };
            if let Next::Stop(stop) = next {
                return Err(stop);
            }
        }
    }

    /// Puts a rejected draft and its reasons before the model, as [`Recovery`] has decided.
    fn send_back(&mut self, draft: String, next: Next) {
        let (job, recovery) = (self.job, &self.caller.recovery);
        let reasons = recovery.outcome().reasons();
        let feedback = if job.edits_files() { prompt::editor_feedback } else { prompt::feedback };
        self.history.send_back(draft, feedback(&job.task, reasons));
        if next == Next::Redraft && recovery.starts_afresh() {
            let advice = prompt::advice(&recovery.outcome().returned);
            self.fresh_start = Some(FreshStart { place: self.history.messages().len(), advice });
        }
    }

    /// Whether a new draft can help, given what the client has. Only a fault in the text that was held back can be mended.
    fn can_mend(&self, verdict: &Verdict) -> bool {
        match self.job.frontend.sent() {
            Sent::Nothing => true,
            Sent::Prose(sent) if sent.is_empty() || self.job.frontend.holds_sentences() => {
                let is_held = |finding: &Finding| finding.end.is_none_or(|end| end > sent.chars().count());
                verdict.findings.iter().all(is_held)
            }
            Sent::Prose(_) | Sent::Final => false,
        }
    }

    /// Takes turns until the model gives an answer.
    async fn draft(&mut self) -> Result<ModelReply, Stop> {
        loop {
            let mut reply = self.turn().await?;
            self.hold_to_tool_choice(&mut reply.response);
            let Reply { turn, finish, .. } = &reply.response.reply;
            // Where someone else runs the tools, every turn is a draft.
            let is_last = turn.calls.is_empty() && *finish != Finish::Paused;
            if is_last || !self.job.owns_conversation() || reply.response.objection.is_some() {
                return Ok(reply);
            }
            self.recovery().step()?;
            let ModelReply { model, response, cut, is_cached, is_resumed, .. } = reply;
            self.caller.stream_gate.keep(&response.reply.turn);
            // Forced in every turn, a tool would be called for ever.
            if self.instructions.tool_choice.as_ref().is_some_and(ToolChoice::is_forced)
                && !response.reply.turn.calls.is_empty()
            {
                self.instructions.to_mut().tool_choice = None;
            }
            self.history.push(response.reply.turn);
            let is_repeatable = Box::pin(self.run_tools(&model, cut, is_resumed)).await?;
            if let (Some(run_cache), Some(turn)) = (&mut self.run_cache, self.history.last_turn()) {
                run_cache.add_step(model, turn, is_cached, is_repeatable);
            }
        }
    }

    /// Some models refuse a `tool_choice`, and some servers ignore it. A client's is checked only if it was not sent.
    fn hold_to_tool_choice(&self, response: &mut Response) {
        let calls = &response.reply.turn.calls;
        let unmet = match self.job.passthrough {
            _ if response.objection.is_some() || response.reply.finish == Finish::Paused => None,
            Some(_) if !response.adjusted.iter().any(|it| it.is_tool_choice()) => None,
            Some(passthrough) => passthrough.original.unmet_by(calls),
            None => self.instructions.unmet_by(calls),
        };
        if let Some(reason) = unmet {
            response.objection = Some(judging::own_verdict("tool_choice", vec![reason], "").verdict);
        }
    }

    async fn turn(&mut self) -> Result<ModelReply, Stop> {
        // Only accepted runs are cached, so a later draft has nothing to find.
        if let Some(run_cache) = self.run_cache.as_mut().filter(|_| self.caller.recovery.draft() == 1)
            && let Some(entry) = run_cache.recall(self.caller.recovery.outcome_mut()).await
        {
            let wire = entry.wire.clone().map_or(Wire::Dropped, |json| Wire::Whole(json.into()));
            let mut response =
                Response { wire, ..Response::new(Reply { turn: entry.turn.clone(), ..Reply::default() }) };
            self.caller.gate(&mut response, &self.instructions.tools);
            return Ok(ModelReply {
                model: entry.model.clone(),
                response,
                cut: 0,
                is_cached: true,
                is_resumed: false,
                accepted: entry.trusted(),
            });
        }
        let (job, role) = (self.job, self.caller.recovery.role());
        let (history, task) = (self.history.messages(), job.owns_conversation().then(|| self.history.start()));
        // It was the usual model that could not use its drafts.
        let fresh_start = self.fresh_start.as_ref().filter(|_| role != Role::Escalation);
        let messages = fresh_start.map(|fresh| fresh.messages(history, task));
        let instructions =
            fresh_start.filter(|_| task.is_none()).map(|fresh| Box::new(fresh.instructions(&self.instructions)));
        let ask = Ask {
            role,
            models: if role == Role::Escalation { &job.plan.chain.escalation } else { &job.plan.chain.drafters },
            instructions: instructions.as_deref().unwrap_or(&self.instructions),
            history: messages.as_deref().unwrap_or(history),
            limits: job.history_limits(),
            max_tokens: job.max_tokens(),
            passthrough: job.passthrough,
            // A reply that was paid for is found again whether or not this run would start afresh.
            request_key: RequestKey::of(job, role, self.caller.recovery.draft(), &self.instructions, history),
        };
        let answered = self.caller.call(ask, |_| Ok(())).await?;
        Ok(ModelReply {
            model: answered.model.route.name.clone(),
            response: answered.response,
            cut: fresh_start
                .filter(|_| answered.cut > 0)
                .map_or(answered.cut, |fresh| fresh.place_of(history, answered.cut)),
            is_cached: false,
            is_resumed: answered.is_resumed,
            accepted: None,
        })
    }

    async fn judge(&mut self, draft: &mut ModelReply, text: &str) -> Result<Judged, Stop> {
        // The cache's key covers every check but a function, whose code it cannot see.
        let trusted =
            draft.accepted.take().filter(|_| self.job.plan.check_functions.is_empty() && !draft.response.is_forbidden);
        let mut judged = match (draft.response.complaint.take(), trusted) {
            (complaint, _) if let Some(mut verdict) = draft.response.objection.take() => {
                verdict.findings.extend(complaint.iter().map(|complaint| Finding::new(complaint.check, "failed")));
                verdict.reasons.extend(complaint.iter().map(|complaint| complaint.reason.clone()));
                Judged { verdict, output: String::new(), notes: Vec::new() }
            }
            (Some(Complaint { check, reason }), _) => judging::own_verdict(check, vec![reason], text),
            (None, Some((output, verdict))) => Judged { verdict, output, notes: Vec::new() },
            (None, None) if let Some(check) = self.job.frontend.check_step(&draft.response.reply) => {
                let judged = judging::step_verdict(self.job, check, &draft.response.reply.turn.text).await;
                judged.map_err(|undecided| undecided.into_stop(self.recovery()))?
            }
            (None, None) => {
                let judged = match Sources::new(self.job, self.history.messages(), self.history.start()) {
                    Ok(sources) => self.caller.judge(text, &draft.model, sources).await,
                    Err(error) => Err(Undecided::Refused(error)),
                };
                judged.map_err(|undecided| undecided.into_stop(self.recovery()))?
            }
        };
        if let Some(fault) =
            self.job.plan.type_check.filter(|_| judged.verdict.passed()).and_then(|check| check(&judged.output))
        {
            let reason = format!("The JSON is not valid for its purpose: {fault}. Correct that value.");
            judged = judging::own_verdict("output", vec![reason], text);
        }
        gate::redact_verdict(self.job, &mut judged.verdict);
        judged.verdict.request_id = new_id("req");
        Ok(judged)
    }

    async fn accept(&mut self, draft: ModelReply, text: &str, output: &str) {
        self.caller.stream_gate.release(text);
        let is_answer =
            self.job.kind == RunKind::Drafting && !text.is_empty() && draft.response.reply.turn.calls.is_empty();
        if let Some(observation) = self.job.plan.observation.as_ref().filter(|_| is_answer) {
            observation.queue(self.job, self.history.messages(), self.history.start(), &draft.model, text);
        }
        let outcome = self.caller.recovery.outcome_mut();
        outcome.cached = draft.is_cached;
        if let Some(run_cache) =
            self.run_cache.take().filter(|_| !draft.is_cached && draft.response.reply.finish == Finish::Complete)
        {
            Box::pin(run_cache.store(draft.model.clone(), &draft.response, output, outcome)).await;
        }
        if self.job.owns_conversation() {
            self.history.accept(draft.response.reply.turn);
        } else {
            self.job.frontend.output(Output::Accepted { model: &draft.model, response: draft.response });
        }
    }
}
