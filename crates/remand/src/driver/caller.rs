//! Gets one reply: waits, trims, sends and hedges as [`Recovery`] says.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use remand_core::dialect::{Instructions, Piece, Reply, Shape};
use remand_core::recovery::{Call, Order, Recovery, Size, Step};
use remand_core::trim::{self, Limits, Selection};
use remand_core::{AttemptResult, Class, Failure, Message, Outcome, Role, Stop, Wait, estimate_tokens};
use tokio::time::sleep;

use super::flight::fly;
use super::journal::{Journal, Place};
use super::screen::Screen;
use super::{gate, now, prompt};
use crate::Event;
use crate::agent::Job;
use crate::fleet::Fleet;
use crate::gateway::Relay;
use crate::model::{Briefing, Model, Request, Response};

pub(super) struct Caller<'a> {
    pub job: &'a Job<'a>,
    pub recovery: Recovery<'a>,
    pub screen: Screen<'a>,
    /// Attempts that have ended, and that observers hear of once it is known what follows them.
    unannounced: Vec<usize>,
    retries: u32,
    /// An estimate of the tokens that the request in flight has streamed. Atomic only so that the future stays `Send`.
    streamed: AtomicU64,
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
    pub relay: Option<&'a Relay>,
}

pub(super) struct Answered<'a> {
    pub model: &'a Model,
    pub response: Response,
    /// Where the history was cut.
    pub cut: usize,
    /// Whether an earlier run of the batch's item had paid for it.
    pub is_resumed: bool,
}

/// What interrupts the wait for the requests in flight.
enum Development {
    Landed(usize, Result<Box<Response>, Failure>),
    /// One of several has begun its output.
    Lead,
    /// It is time to hedge.
    Silence,
}

impl<'a> Caller<'a> {
    pub(super) fn new(job: &'a Job<'a>, id: String) -> Self {
        let recovery = Recovery::new(id, &job.policy, job.terms(), fastrand::u64(..), now());
        Self { job, recovery, screen: Screen::new(job), unannounced: Vec::new(), retries: 0, streamed: 0.into() }
    }

    /// Ends the run, and with it any request that is still in flight.
    pub(super) fn finish(&mut self, end: Result<String, Stop>) -> Outcome {
        let now = now();
        if let Err(stop) = end {
            self.unannounced.extend(self.recovery.interrupt(stop, *self.streamed.get_mut(), now));
            self.announce(false);
        }
        gate::redact_notes(self.job, self.recovery.outcome_mut());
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
        let hosted = self.job.host.as_deref().map(|host| (host, Place::of(ask, self.recovery.draft())));
        if let Some((host, place)) = hosted {
            if let Some((model, reply)) = self.resume(&host.journal(), place, ask, &mut call)
                && read(&reply).is_ok()
            {
                self.recovery.outcome_mut().note("An earlier run of this row had paid for some replies.".into());
                let mut response = reply.into();
                if ask.role != Role::Judge {
                    self.gate(&mut response);
                }
                return Ok(Answered { model, response, cut: selection.cut, is_resumed: true });
            }
            host.save().await?;
        }
        let reordered = prompt::for_small_model(ask, &self.recovery.outcome().returned).map(Box::new);
        let (mut correction, fleet) = (None, self.job.agent.catalog.fleet.as_deref());
        loop {
            if let Some(fleet) = fleet {
                for (member, route) in
                    ask.models.iter().filter_map(|model| Some((model.membership.as_ref()?, &model.route)))
                {
                    Box::pin(fleet.pull(member, route, &self.job.policy, now())).await;
                }
            }
            let step = self.recovery.next(&mut call, now());
            if let Some((host, place)) = hosted {
                self.note_failures(&mut host.journal(), place, ask);
            }
            let has_explained = self.announce(!matches!(step, Step::Stop(_)));
            match step {
                Step::Stop(stop) => return Err(stop),
                Step::Wait(wait) => {
                    if let Some(Wait { model, cause, duration_ms, .. }) =
                        self.recovery.outcome().waits.last().filter(|_| !has_explained)
                    {
                        let (wait_ms, cause) = (*duration_ms, *cause);
                        self.job.observers.emit(|| Event::Wait { wait_ms, model: model.clone(), cause });
                    }
                    match &self.job.host {
                        Some(host) => {
                            host.save().await?;
                            host.wait(wait, has_explained).await?;
                        }
                        None => sleep(wait).await,
                    }
                }
                Step::Book { route, longest } => {
                    let model = &ask.models[route];
                    let wait = match fleet.zip(model.membership.as_ref()) {
                        Some((fleet, member)) => Box::pin(fleet.book(member, &model.route, size.tokens, longest)).await,
                        None => Some(Duration::ZERO),
                    };
                    self.recovery.booked(&mut call, route, wait, now());
                }
                Step::Reserve(need) => call.allow(match hosted {
                    Some((host, _)) => host.reserve(need).await?,
                    None => u32::MAX,
                }),
                Step::Trim => {
                    (selection, size) = self.select(ask);
                    call.resize(size);
                }
                Step::Send(order) => {
                    let changed = match (&correction, &reordered) {
                        (Some(correction), _) => Some([&selection.messages[..], &[correction]].concat()),
                        (None, Some(reordered)) => Some(reordered.iter().collect()),
                        (None, None) => None,
                    };
                    let messages = changed.as_deref().unwrap_or(&selection.messages);
                    let winner = self.race(&mut call, order, ask, messages, selection.dropped > 0).await;
                    let objection = winner.as_ref().and_then(|(order, Response { reply, .. })| {
                        let feedback = self.close(&mut call, *order, reply, read(reply)).err()?;
                        Some(Message::Returned { draft: reply.turn.text.clone(), feedback })
                    });
                    if let Some(fleet) = fleet {
                        Box::pin(self.tell_fleet(fleet, ask, order.attempt, size)).await;
                    }
                    let (Some((order, mut response)), None) = (winner, &objection) else {
                        correction = objection.or(correction);
                        continue;
                    };
                    if ask.role != Role::Judge {
                        self.gate(&mut response);
                    }
                    let model = &ask.models[order.route];
                    // Files that a program wrote or judges may have changed since, so its text alone says nothing.
                    let is_worth_keeping = !model.is_command() && !self.job.judge.has_command();
                    let may_be_kept = response.objection.is_none() && !response.is_forbidden;
                    self.recovery.within_caps()?;
                    if let Some((host, place)) = hosted.filter(|_| is_worth_keeping && may_be_kept) {
                        host.journal().add_reply(place, &model.route.name, &response.reply);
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
        place: Place,
        ask: Ask<'a, '_>,
        call: &mut Call<'a>,
    ) -> Option<(&'a Model, Reply)> {
        let route = |name: &String| ask.models.iter().position(|model| model.route.name == *name);
        journal.failures(place).iter().filter_map(route).for_each(|route| self.recovery.failed_before(call, route));
        let (name, reply) = journal.reply(place)?;
        Some((&ask.models[route(&name)?], reply))
    }

    fn note_failures(&self, journal: &mut Journal, place: Place, ask: Ask<'a, '_>) {
        for attempt in self.unannounced.iter().map(|at| &self.recovery.outcome().attempts[*at]) {
            journal.add_failure(place, attempt);
            // A provider's error would mean nothing to its model.
            let is_own = ask.role != Role::Judge
                && ask.models.iter().any(|model| model.route.name == attempt.model && !model.is_model());
            if let Some(error) = attempt.error.clone().filter(|_| is_own) {
                journal.set_error(error);
            }
        }
    }

    /// Shares how each request went, from the attempt `first` on: what it cost and, if it failed, its model's wait and rest.
    async fn tell_fleet(&self, fleet: &Fleet, ask: Ask<'a, '_>, first: usize, size: Size) {
        for attempt in &self.recovery.outcome().attempts[first..] {
            let model = ask.models.iter().find(|model| model.route.name == attempt.model);
            let Some((member, route)) = model.and_then(|model| Some((model.membership.as_ref()?, &model.route))) else {
                continue;
            };
            fleet.settle(member, route, size.tokens, attempt.usage.total()).await;
            if matches!(attempt.result, AttemptResult::Failed(_)) {
                fleet.push(member, route, now()).await;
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
        let undecoded = ask.relay.filter(|relay| relay.decoded == 0).map_or(0, |relay| relay.original.tokens());
        let size = Size { tokens: fixed + undecoded + selection.tokens, can_shrink: selection.can_shrink };
        (selection, size)
    }

    /// Sends `first`, and a hedge for each silence, until one request gives a reply or all have failed.
    async fn race(
        &mut self,
        call: &mut Call<'a>,
        first: Order,
        ask: Ask<'a, '_>,
        messages: &[&Message],
        is_trimmed: bool,
    ) -> Option<(Order, Response)> {
        let Self { job, recovery, screen, unannounced, streamed, .. } = self;
        *streamed.get_mut() = 0;
        let (job, screen, streamed, is_draft) = (*job, &*screen, &*streamed, ask.role != Role::Judge);
        if is_draft {
            screen.restart();
        }
        // The two stream timeouts can be kept only on a stream, so setting one asks for a stream.
        let needs_stream = ask.relay.is_none() && job.policy.first_token_timeout.or(job.policy.idle_timeout).is_some();
        let stream = (is_draft && job.is_streamed) || needs_stream;
        let outcome = recovery.outcome();
        screen.count(outcome);
        let last_error = outcome.attempts[..first.attempt].last().and_then(|attempt| attempt.error.clone());
        let last_error = if first.attempt == 0 { job.earlier_error() } else { last_error };
        let (reasons, draft) = (outcome.reasons().to_vec(), recovery.draft());
        let briefing = Briefing { task: &job.task, draft, reasons: &reasons, last_error: last_error.as_deref() };

        let leader = &OnceLock::new();
        let launch = |order: Order| {
            let model = &ask.models[order.route];
            job.observers.emit(|| Event::Request { model: model.route.name.clone(), draft, role: ask.role });
            let shape = Shape { max_tokens: order.max_tokens, stream };
            let request = Request {
                instructions: ask.instructions,
                messages,
                shape,
                relay: ask.relay,
                is_trimmed,
                briefing,
                shared: job.agent.shared(),
                observers: &job.observers,
            };
            let on_piece = move |piece: Piece<'_>| {
                if piece.beat.is_progress() && *leader.get_or_init(|| order) == order {
                    // A piece is at least a token.
                    streamed.fetch_add((piece.text.len() as u64 / 4).max(1), Relaxed);
                    if is_draft {
                        screen.stream(&model.route.name, piece);
                    }
                }
            };
            (order, Box::pin(fly(model, request, job.policy.timeouts(&model.route, stream), on_piece)))
        };
        let mut flights = vec![launch(first)];
        let mut hedge_timer = job.policy.hedge_after.map(|silence| Box::pin(sleep(silence)));

        let mut winner = None;
        while !flights.is_empty() {
            let development = poll_fn(|cx| {
                for (at, (order, flight)) in flights.iter_mut().enumerate() {
                    if leader.get().is_some_and(|leader| leader != order) {
                        return Poll::Ready(Development::Lead);
                    }
                    if let Poll::Ready(result) = flight.as_mut().poll(cx) {
                        return Poll::Ready(Development::Landed(at, result.map(Box::new)));
                    }
                }
                match (leader.get(), &mut hedge_timer) {
                    (Some(_), _) if flights.len() > 1 => Poll::Ready(Development::Lead),
                    (None, Some(timer)) => Pin::as_mut(timer).poll(cx).map(|()| Development::Silence),
                    _ => Poll::Pending,
                }
            })
            .await;

            match development {
                Development::Lead => {}
                Development::Silence => {
                    let hedge = recovery.hedge(call, now());
                    hedge_timer = hedge.and(job.policy.hedge_after).map(|silence| Box::pin(sleep(silence)));
                    flights.extend(hedge.map(launch));
                    screen.count(recovery.outcome());
                }
                Development::Landed(at, result) => {
                    let (order, _) = flights.remove(at);
                    let result = result.and_then(|response| usable(*response, &ask.models[order.route], ask.relay));
                    if screen.is_committed() || ask.relay.is_some_and(|relay| relay.kept.get().is_some()) {
                        recovery.commit();
                    }
                    match result {
                        Ok(mut response) => {
                            if !screen.is_committed() {
                                gate::mask_keys(job, &mut response);
                            }
                            winner = Some((order, response));
                        }
                        Err(mut failure) => {
                            job.redact(&mut failure.message);
                            if failure.usage.output_tokens == 0 {
                                failure.usage.output_tokens = streamed.load(Relaxed);
                            }
                            recovery.failed(call, order, &failure, now());
                            unannounced.push(order.attempt);
                        }
                    }
                }
            }
            let is_decided = winner.is_some() || call.is_over();
            for (order, _) in
                flights.extract_if(.., |(order, _)| is_decided || leader.get().is_some_and(|leader| leader != order))
            {
                recovery.cancelled(call, order, now());
                unannounced.push(order.attempt);
            }
        }
        winner.inspect(|(_, response)| {
            if is_draft {
                screen.show_unless_streamed(&response.reply.turn.text);
            }
        })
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

    fn emit_attempt(&self, attempt: usize, retry: Option<u32>) {
        self.job
            .observers
            .emit(|| Event::Attempt { attempt: self.recovery.outcome().attempts[attempt].clone(), retry });
    }
}

/// A reply that was cut or refused is a failure, however whole it arrived. With nothing to judge,
/// the gateway still hands it on, marked as the provider marked it.
fn usable(mut response: Response, model: &Model, relay: Option<&Relay>) -> Result<Response, Failure> {
    let reply = &mut response.reply;
    // Budgets need a count even from a provider that gives none.
    if model.is_model() && reply.usage.total() == 0 {
        reply.usage.output_tokens = estimate_tokens(&reply.turn.text).max(1);
    }
    let Some(failure) = reply.fault() else { return Ok(response) };
    if let Some(relay) = relay.filter(|relay| !relay.is_judged) {
        relay.kept.get_or_init(|| (model.route.name.clone(), response));
    }
    Err(failure)
}
