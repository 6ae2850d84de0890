//! The requests that are in flight for one reply: the first, and any hedges.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use remand_core::dialect::{Finish, Piece, Shape};
use remand_core::recovery::{Call, Order};
use remand_core::{Message, Role, Source, Turn, Unsupported, estimate_tokens};
use tokio::time::sleep;
use tracing::Instrument;

use super::caller::{Ask, Caller};
use super::timeouts::send_with_timeouts;
use super::{Frontend, Output, Sent, gate, live, log, now, spans};
use crate::backend::{DraftContext, Model, Request, Response};
use crate::{Event, Fault};

/// What interrupts the wait for the requests in flight.
enum RaceEvent {
    Done(usize, Box<Result<Response, Fault>>),
    /// One of several has begun its output.
    Lead,
    /// It is time to hedge.
    Silence,
}

impl<'a> Caller<'a> {
    /// Sends `first`, and a hedge for each silence, until one request gives a reply or all have failed.
    pub(super) async fn race(
        &mut self,
        call: &mut Call<'a>,
        first: Order,
        ask: Ask<'a, '_>,
        messages: &[&Message],
        is_trimmed: bool,
        sent: Option<&str>,
    ) -> Option<(Order, Response)> {
        let Self { job, recovery, stream_gate, span, request_spans, unannounced, streamed, .. } = self;
        *streamed.get_mut() = 0;
        let (job, stream_gate, streamed, is_draft) = (*job, &*stream_gate, &*streamed, ask.role != Role::Judge);
        if is_draft {
            stream_gate.restart();
            job.frontend.output(Output::Restart);
        }
        // The two stream timeouts can be kept only on a stream, so setting one asks for a stream.
        let needs_stream =
            ask.passthrough.is_none() && job.plan.policy.first_token_timeout.or(job.plan.policy.idle_timeout).is_some();
        let stream = (is_draft && job.plan.is_streamed) || needs_stream;
        let outcome = recovery.outcome();
        stream_gate.count(outcome);
        let last_error = outcome.attempts[..first.attempt].last().and_then(|attempt| attempt.error.clone());
        let last_error = if first.attempt == 0 { job.earlier_error() } else { last_error };
        let (reasons, draft) = (outcome.reasons().to_vec(), recovery.draft());
        let show_stderr = |lines: &str| stream_gate.show_stderr(lines);
        let stderr = stream_gate.wants_stderr().then_some(&show_stderr as _);
        let context =
            DraftContext { task: &job.task, draft, reasons: &reasons, last_error: last_error.as_deref(), stderr };

        let leader = &OnceLock::new();
        let mut launch = |order: Order, unsupported: Vec<Unsupported>| {
            let model = &ask.models[order.route];
            job.plan.observers.emit(|| Event::Request { model: model.route.name.clone(), draft, role: ask.role });
            let shape = Shape { max_tokens: order.max_tokens, stream };
            let request = Request {
                instructions: ask.instructions,
                messages,
                shape,
                passthrough: ask.passthrough,
                model: &model.route.name,
                is_trimmed,
                is_elsewhere: job.plan.chain.drafters.first().is_some_and(|first| first.provider() != model.provider()),
                unsupported: &[],
                context,
                shared: job.plan.agent.shared(),
                observers: &job.plan.observers,
            };
            let on_piece = move |piece: Piece<'_>| {
                if piece.event_kind.is_progress() && *leader.get_or_init(|| order) == order {
                    // A piece is at least a token.
                    streamed.fetch_add((piece.text.len() as u64 / 4).max(1), Relaxed);
                    if is_draft {
                        stream_gate.stream(&model.route.name, piece);
                    }
                }
            };
            let span = spans::request(span, job, &model.route.name);
            request_spans.extend((!span.is_disabled()).then(|| (order.attempt, span.clone())));
            let timeouts = job.plan.policy.timeouts(&model.route, stream);
            let sending = async move {
                let request = Request { unsupported: &unsupported, ..request };
                if sent.is_some() || (is_draft && job.frontend.holds_sentences()) {
                    return Box::pin(live::send(job, model, request, timeouts, sent, on_piece)).await;
                }
                send_with_timeouts(model, request, timeouts, on_piece).await
            };
            (order, Box::pin(sending.instrument(span)))
        };
        log::fallback(job, recovery.outcome(), first.attempt);
        let mut in_flight = vec![launch(first, call.unsupported(first, now()))];
        let mut hedge_timer = job.plan.policy.hedge_after.map(|silence| Box::pin(sleep(silence)));

        let mut winner = None;
        while !in_flight.is_empty() {
            let event = poll_fn(|cx| {
                for (at, (order, sending)) in in_flight.iter_mut().enumerate() {
                    if leader.get().is_some_and(|leader| leader != order) {
                        return Poll::Ready(RaceEvent::Lead);
                    }
                    if let Poll::Ready(result) = sending.as_mut().poll(cx) {
                        return Poll::Ready(RaceEvent::Done(at, Box::new(result)));
                    }
                }
                match (leader.get(), &mut hedge_timer) {
                    (Some(_), _) if in_flight.len() > 1 => Poll::Ready(RaceEvent::Lead),
                    (None, Some(timer)) => Pin::as_mut(timer).poll(cx).map(|()| RaceEvent::Silence),
                    _ => Poll::Pending,
                }
            })
            .await;

            match event {
                RaceEvent::Lead => {}
                RaceEvent::Silence => {
                    let hedge = recovery.hedge(call, now());
                    hedge_timer = hedge.and(job.plan.policy.hedge_after).map(|silence| Box::pin(sleep(silence)));
                    in_flight.extend(hedge.map(|order| launch(order, call.unsupported(order, now()))));
                    stream_gate.count(recovery.outcome());
                }
                RaceEvent::Done(at, result) => {
                    let (order, _) = in_flight.remove(at);
                    let result = (*result).and_then(|response| {
                        usable(response, &ask.models[order.route], ask, is_draft.then_some(job.frontend))
                    });
                    match result {
                        Ok(mut response) => {
                            if !job.frontend.is_committed() {
                                gate::mask_keys(job, &mut response);
                            }
                            let outcome = recovery.outcome_mut();
                            outcome.source = Source::default();
                            if response.is_joined {
                                outcome.joins += 1;
                                outcome.note(
                                    "The stream was joined: a second request went on from what had been sent.".into(),
                                );
                            }
                            response
                                .adjusted
                                .iter()
                                .for_each(|it| outcome.note(it.note(&ask.models[order.route].route.name)));
                            winner = Some((order, response));
                        }
                        Err(fault) => {
                            let (mut failure, source) = fault.into_failure();
                            recovery.outcome_mut().source = source;
                            job.plan.redact(&mut failure.message);
                            if failure.usage.output_tokens == 0 {
                                failure.usage.output_tokens = streamed.load(Relaxed);
                            }
                            if is_draft {
                                job.frontend.output(Output::Failed(&failure));
                                if job.frontend.sent() == Sent::Final {
                                    recovery.commit();
                                }
                            }
                            recovery.failed(call, order, &failure, now());
                            unannounced.push(order.attempt);
                        }
                    }
                }
            }
            let is_decided = winner.is_some() || call.is_over();
            for (order, _) in
                in_flight.extract_if(.., |(order, _)| is_decided || leader.get().is_some_and(|leader| leader != order))
            {
                recovery.cancelled(call, order, now());
                unannounced.push(order.attempt);
            }
        }
        stream_gate.release_stderr();
        winner
    }
}

/// A reply that was cut or refused is a failure, however whole it arrived. The `frontend` may still want it.
fn usable(
    mut response: Response,
    model: &Model,
    ask: Ask<'_, '_>,
    frontend: Option<&dyn Frontend>,
) -> Result<Response, Fault> {
    let reply = &mut response.reply;
    // Budgets need a count even from a provider that gives none.
    if model.is_model() && reply.usage.total() == 0 {
        reply.usage.output_tokens = estimate_tokens(&reply.turn.text).max(1);
    }
    // After tool results a model may have nothing to add. A client is told so, and an agent asks it to go on.
    match ask.passthrough {
        _ if reply.finish != Finish::Silent => {}
        Some(passthrough) if passthrough.original.follows_tool_results() => return Ok(response),
        None if ask.history.last().is_some_and(|last| !last.calls().is_empty()) => {
            (reply.finish, reply.turn) = (Finish::Paused, Turn::default());
        }
        _ => {}
    }
    let Some(failure) = reply.fault() else { return Ok(response) };
    if let Some(frontend) = frontend.filter(|_| reply.finish != Finish::Silent) {
        frontend.output(Output::Incomplete { model: &model.route.name, response });
    }
    Err(failure.into())
}
