//! Gets one reply: waits, trims and sends as [`Recovery`] says.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use remand_core::dialect::{Instructions, Reply};
use remand_core::recovery::{Call, Order, Recovery, Size, Step};
use remand_core::trim::{self, Limits, Selection};
use remand_core::{AttemptResult, Class, Failure, Message, Outcome, Role, Stop, Wait};
use tracing::Span;

use super::affinity::Affinity;
use super::journal::{Journal, RequestKey};
use super::stream_gate::StreamGate;
use super::{Job, Sent, gate, log, now, prompt, spans};
use crate::Event;
use crate::backend::redis::RedisState;
use crate::backend::{Model, Passthrough, Response};

pub(super) struct Caller<'a> {
    pub job: &'a Job<'a>,
    pub recovery: Recovery<'a>,
    pub stream_gate: StreamGate<'a>,
    pub span: Span,
    /// By attempt. Each stays open until the wait that follows it is known.
    pub request_spans: Vec<(usize, Span)>,
    /// Attempts that have ended, and that observers hear of once it is known what follows them.
    pub unannounced: Vec<usize>,
    retries: u32,
    /// An estimate of the tokens that the request in flight has streamed. Atomic only so that the future stays `Send`.
    pub streamed: AtomicU64,
}

/// What to ask, and whom.
#[derive(Clone, Copy)]
pub(super) struct Ask<'a, 'm> {
    pub role: Role,
    pub models: &'a [Arc<Model>],
    pub instructions: &'m Instructions,
    pub history: &'m [Message],
    pub limits: Limits,
    pub max_tokens: Option<u32>,
    pub passthrough: Option<&'a Passthrough>,
    /// Names it in the journal, if there is one.
    pub request_key: Option<RequestKey>,
}

pub(super) struct Answered<'a> {
    pub model: &'a Model,
    pub response: Response,
    /// Where the history was cut.
    pub cut: usize,
    /// Whether it came from the journal of an earlier run.
    pub is_resumed: bool,
}

impl<'a> Caller<'a> {
    pub(super) fn new(job: &'a Job<'a>, id: String) -> Self {
        let mut recovery = Recovery::new(id, &job.plan.policy, job.terms(), fastrand::u64(..), now());
        recovery.outcome_mut().metadata.clone_from(&job.plan.metadata);
        Self {
            job,
            recovery,
            stream_gate: StreamGate::new(job),
            span: spans::run(job),
            request_spans: Vec::new(),
            unannounced: Vec::new(),
            retries: 0,
            streamed: 0.into(),
        }
    }

    /// Ends the run, and with it any request that is still in flight.
    pub(super) fn finish(&mut self, end: Result<String, Stop>) -> Outcome {
        let now = now();
        if let Err(stop) = end {
            self.unannounced.extend(self.recovery.interrupt(stop, *self.streamed.get_mut(), now));
            self.announce(false);
        }
        gate::redact_outcome(self.job, self.recovery.outcome_mut());
        self.recovery.finish(end, now)
    }

    /// Gets a reply that `read` can use. Its objection to one goes back to the model with the next request.
    pub(super) async fn call(
        &mut self,
        ask: Ask<'a, '_>,
        mut read: impl FnMut(&Reply) -> Result<(), String>,
    ) -> Result<Answered<'a>, Stop> {
        let (mut selection, mut size) = self.select(ask);
        let mut call = self.recovery.call(ask.role, ask.models.iter().map(|model| &model.route), size, ask.max_tokens);
        let affinity = Affinity::of(self.job, ask);
        affinity.iter().flat_map(|affinity| &affinity.member).for_each(|member| call.prefer(member));
        let frontend = self.job.frontend;
        let request_key = ask.request_key;
        let journal = || frontend.journal().zip(request_key);
        if request_key.is_some() {
            if let Some((model, reply)) =
                journal().and_then(|(journal, key)| self.resume(&journal, key, ask, &mut call))
                && read(&reply).is_ok()
            {
                self.recovery.outcome_mut().note("An earlier run of this row had paid for some replies.".into());
                let mut response = Response::new(reply);
                if ask.role != Role::Judge {
                    self.gate(&mut response, &ask.instructions.tools);
                }
                return Ok(Answered { model, response, cut: selection.cut, is_resumed: true });
            }
            frontend.save().await?;
        }
        let (mut correction, redis) = (None, self.job.plan.agent.catalog.redis.as_deref());
        loop {
            if let Some(redis) = redis {
                for (keys, route) in
                    ask.models.iter().filter_map(|model| Some((model.redis_keys.as_ref()?, &model.route)))
                {
                    Box::pin(redis.pull(keys, route, &self.job.plan.policy, now())).await;
                }
            }
            let step = self.recovery.next(&mut call, now());
            if let Some((mut journal, key)) = journal() {
                self.note_failures(&mut journal, key, ask);
            }
            let has_explained = self.announce(!matches!(step, Step::Stop(_)));
            match step {
                Step::Stop(stop) => return Err(stop),
                Step::Wait(wait) => {
                    if let Some(Wait { model, cause, duration_ms, .. }) =
                        self.recovery.outcome().waits.last().filter(|_| !has_explained)
                    {
                        let (wait_ms, cause) = (*duration_ms, *cause);
                        self.job.plan.observers.emit(|| Event::Wait { wait_ms, model: model.clone(), cause });
                    }
                    frontend.save().await?;
                    frontend.wait(wait, has_explained).await?;
                }
                Step::Book { route, longest } => {
                    let model = &ask.models[route];
                    let wait = match redis.zip(model.redis_keys.as_ref()) {
                        Some((redis, keys)) => Box::pin(redis.book(keys, &model.route, size.tokens, longest)).await,
                        None => Some(Duration::ZERO),
                    };
                    self.recovery.booked(&mut call, route, wait, now());
                }
                Step::Reserve(need) => call.allow(frontend.reserve(need).await?),
                Step::Trim => {
                    (selection, size) = self.select(ask);
                    call.resize(size);
                }
                Step::Send(order) => {
                    let sent = match frontend.sent() {
                        Sent::Prose(sent) if ask.role != Role::Judge => Some(sent),
                        _ => None,
                    };
                    let go_on = sent.as_ref().filter(|sent| !sent.trim().is_empty()).map(|sent| Message::Returned {
                        draft: sent.clone(),
                        feedback: prompt::go_on(sent, self.recovery.outcome().reasons()),
                    });
                    // What was sent stands in for every draft so far.
                    let is_kept = |message: &&Message| go_on.is_none() || !matches!(message, Message::Returned { .. });
                    let changed = go_on
                        .as_ref()
                        .or(correction.as_ref())
                        .map(|last| Vec::from_iter(selection.messages.iter().copied().filter(is_kept).chain([last])));
                    let messages = changed.as_deref().unwrap_or(&selection.messages);
                    let winner =
                        self.race(&mut call, order, ask, messages, selection.dropped > 0, sent.as_deref()).await;
                    let objection = winner.as_ref().and_then(|(order, Response { reply, .. })| {
                        let feedback = self.close(&mut call, *order, reply, read(reply)).err()?;
                        Some(Message::Returned { draft: reply.turn.text.clone(), feedback })
                    });
                    if let Some(redis) = redis {
                        Box::pin(self.share_results(redis, ask, order.attempt, size)).await;
                    }
                    let (Some((order, mut response)), None) = (winner, &objection) else {
                        correction = objection.or(correction);
                        continue;
                    };
                    if ask.role != Role::Judge {
                        self.gate(&mut response, &ask.instructions.tools);
                    }
                    let model = &ask.models[order.route];
                    affinity.iter().for_each(|affinity| affinity.answered(&model.route.name, &response.reply.turn));
                    // Files that a program wrote or judges may have changed since, so its text alone says nothing.
                    let is_worth_keeping = !model.is_command() && !self.job.plan.judge.has_command();
                    let may_be_kept = response.objection.is_none() && !response.is_forbidden;
                    self.recovery.within_caps()?;
                    if let Some((mut journal, key)) = journal().filter(|_| is_worth_keeping && may_be_kept) {
                        journal.add_reply(key, &model.route.name, &response.reply);
                    }
                    return Ok(Answered { model, response, cut: selection.cut, is_resumed: false });
                }
            }
        }
    }

    /// Accounts for a reply that came whole, as `reading` it went.
    fn close(
        &mut self,
        call: &mut Call<'a>,
        order: Order,
        reply: &Reply,
        reading: Result<(), String>,
    ) -> Result<(), String> {
        if let Err(feedback) = &reading {
            let failure = Failure { usage: reply.usage, ..Failure::new(Class::Transient, feedback) };
            self.recovery.misread(call, order, &failure, now());
            self.unannounced.push(order.attempt);
        } else {
            self.recovery.succeeded(call, order, reply.usage, now());
            self.announce(false);
            self.emit_attempt(order.attempt, None);
        }
        reading
    }

    /// The reply that an earlier run of the item got here. If it got none, its failures count against `call`.
    fn resume(
        &self,
        journal: &Journal,
        request_key: RequestKey,
        ask: Ask<'a, '_>,
        call: &mut Call<'a>,
    ) -> Option<(&'a Model, Reply)> {
        let route = |name: &String| ask.models.iter().position(|model| model.route.name == *name);
        journal
            .failures(request_key)
            .iter()
            .filter_map(route)
            .for_each(|route| self.recovery.failed_before(call, route));
        let (name, reply) = journal.reply(request_key)?;
        Some((&ask.models[route(&name)?], reply))
    }

    fn note_failures(&self, journal: &mut Journal, request_key: RequestKey, ask: Ask<'a, '_>) {
        for attempt in self.unannounced.iter().map(|at| &self.recovery.outcome().attempts[*at]) {
            journal.add_failure(request_key, attempt);
            // Only a command or a function is shown its last error. A model cannot act on a provider's.
            let is_own = ask.role != Role::Judge
                && ask.models.iter().any(|model| model.route.name == attempt.model && !model.is_model());
            if let Some(error) = attempt.error.clone().filter(|_| is_own) {
                journal.set_error(error);
            }
        }
    }

    /// Tells Redis the tokens of each attempt from `first` on and, if it failed, its model's wait hint and cooldown.
    async fn share_results(&self, redis: &RedisState, ask: Ask<'a, '_>, first: usize, size: Size) {
        for attempt in &self.recovery.outcome().attempts[first..] {
            let model = ask.models.iter().find(|model| model.route.name == attempt.model);
            let Some((keys, route)) = model.and_then(|model| Some((model.redis_keys.as_ref()?, &model.route))) else {
                continue;
            };
            redis.settle(keys, route, size.tokens, attempt.usage.total()).await;
            if matches!(attempt.result, AttemptResult::Failed(_)) {
                redis.push(keys, route, now()).await;
            }
        }
    }

    fn select<'m>(&mut self, ask: Ask<'a, 'm>) -> (Selection<'m>, Size) {
        let (fixed, overflow_limit) = (ask.instructions.tokens(), self.recovery.context_limit());
        let tokens = ask.limits.tokens.into_iter().chain(overflow_limit).min().map(|limit| limit.saturating_sub(fixed));
        let selection = trim::select(ask.history, Limits { tokens, ..ask.limits });
        if overflow_limit.is_some() && selection.dropped > 0 {
            self.recovery
                .outcome_mut()
                .note("The request overflowed the context, so its oldest exchanges were trimmed.".into());
        }
        let undecoded = ask.passthrough.map_or(0, Passthrough::undecoded_tokens);
        let size = Size { tokens: fixed + undecoded + selection.tokens, can_shrink: selection.can_shrink };
        (selection, size)
    }

    /// Tells observers of the attempts that have ended. Returns whether there were any.
    fn announce(&mut self, is_retried: bool) -> bool {
        let attempts = std::mem::take(&mut self.unannounced);
        for &attempt in &attempts {
            self.retries += u32::from(is_retried);
            self.emit_attempt(attempt, is_retried.then_some(self.retries));
        }
        !attempts.is_empty()
    }

    fn emit_attempt(&mut self, attempt: usize, retry: Option<u32>) {
        for (_, span) in self.request_spans.extract_if(.., |(at, _)| *at == attempt) {
            spans::end_request(&span, &self.recovery.outcome().attempts[attempt]);
        }
        let outcome = self.recovery.outcome();
        log::attempt(outcome, &outcome.attempts[attempt], retry);
        self.job.plan.observers.emit(|| Event::Attempt { attempt: outcome.attempts[attempt].clone(), retry });
    }
}
