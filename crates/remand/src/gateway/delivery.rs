//! Turns the end of a run into what the client gets.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::HeaderMap;
use remand_core::dialect::{Protocol, Wire};
use remand_core::relay::{Problem, Writer};
use remand_core::{Outcome, Status, Stop};
use remand_judge::{Channel, Judge};

use super::Relay;
use crate::backend::Response;
use crate::engine::RunPlan;

/// The end of an exchange.
#[derive(Debug)]
pub struct Delivery {
    /// The account of the run.
    pub outcome: Outcome,
    /// What to send.
    pub payload: Payload,
    /// The headers of the provider's reply.
    pub provider_headers: HeaderMap,
}

/// What a client is sent, in its own protocol.
#[derive(Debug)]
pub enum Payload {
    /// A whole JSON body.
    Json(Bytes),
    /// The events of a stream that its buffer has not released.
    Events(Bytes),
    /// There is no answer.
    Problem(Problem),
}

impl Delivery {
    pub(super) fn new(outcome: Outcome, mut relay: Relay<'_>, plan: &RunPlan<'_>) -> Self {
        let has_begun = relay.event_buffer.as_ref().is_some_and(|event_buffer| event_buffer.has_begun());
        let fallback = outcome.output.clone().filter(|_| outcome.status == Status::Fallback);
        // Two answers are never spliced, and no text can stand in for vectors.
        let fallback = fallback.filter(|_| !has_begun && relay.original.protocol() != Protocol::Embeddings);
        let Some((model, mut response)) =
            relay.kept.take().or(fallback.map(|text| ("fallback_answer".into(), Response::text(text))))
        else {
            return Self {
                payload: Payload::Problem(problem(&outcome, &plan.judge)),
                outcome,
                provider_headers: HeaderMap::new(),
            };
        };
        // A check found the JSON inside a fence or prose, and that alone is the answer.
        let extracted = outcome
            .output
            .as_ref()
            .filter(|output| outcome.status == Status::Accepted && output.trim() != response.reply.turn.text.trim());
        if let Some(output) = extracted.filter(|_| !has_begun) {
            (response.reply.turn.text, response.wire) = (output.clone(), Wire::Dropped);
        }
        let provider_headers = response.head.take().map(|head| head.headers).unwrap_or_default();
        let memory = response.memory.take();
        let payload = match (payload(&relay, plan, &outcome.id, &model, response), memory) {
            (Payload::Json(body), Some(memory)) => Payload::Json(memory.hold(body)),
            (Payload::Events(events), Some(memory)) => Payload::Events(memory.hold(events)),
            (payload, _) => payload,
        };
        Self { payload, outcome, provider_headers }
    }
}

fn payload(relay: &Relay<'_>, plan: &RunPlan<'_>, id: &str, model: &str, response: Response) -> Payload {
    let (original, Response { reply, wire, .. }) = (relay.original, response);
    let protocol = original.protocol();
    // With one model, whose own bytes are passed on, its provider has all that the client may name later.
    let has_fallback = plan.chain.drafters.len() + plan.chain.escalation.len() > 1;
    if let Some(items) = relay.items.as_ref().filter(|_| has_fallback && wire != Wire::Dropped) {
        items.keep(original, plan.tenant, None, wire.items());
    }
    let begun = match (&relay.event_buffer, wire) {
        (None, Wire::Whole(body)) => return Payload::Json(body),
        (Some(_), Wire::Events { mut unsent, has_terminator }) => {
            unsent.extend_from_slice(if has_terminator { b"" } else { Writer::terminator(protocol).as_bytes() });
            return Payload::Events(unsent.into());
        }
        (event_buffer, _) => event_buffer.as_ref().and_then(|event_buffer| event_buffer.lock().writer.take()),
    };
    let mut writer = begun.unwrap_or_else(|| writer(protocol, id, model));
    writer.fit_to(original, &reply);
    if let Some(items) = &relay.items {
        let whole = writer.whole(&reply);
        items.keep(
            original,
            plan.tenant,
            whole["id"].as_str(),
            whole["output"].as_array().cloned().unwrap_or_default(),
        );
    }
    if relay.event_buffer.is_none() {
        return Payload::Json(writer.whole(&reply).to_string().into());
    }
    let mut events = Vec::new();
    writer.end(&reply, &mut events);
    Payload::Events(events.into())
}

/// Names the model as its provider would.
pub(super) fn writer(protocol: Protocol, id: &str, model: &str) -> Writer {
    let created = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs());
    Writer::new(protocol, id, model.split_once('/').map_or(model, |(_, model)| model), created)
}

/// The codes are OpenAI's where it has one, since clients branch on them.
fn problem(outcome: &Outcome, judge: &Judge) -> Problem {
    let (status, code) = match outcome.stop {
        _ if outcome.was_rejected() => (422, "rejected"),
        Stop::ContextOverflow => (400, "context_length_exceeded"),
        Stop::BadRequest | Stop::ContentFilter | Stop::MaxCalls | Stop::MaxTotalTokens | Stop::MaxCost => {
            (400, outcome.stop.as_str())
        }
        Stop::ModelUnavailable => (404, "model_not_found"),
        Stop::Quota => (429, "insufficient_quota"),
        Stop::RateLimited => (429, "rate_limit_exceeded"),
        Stop::QueueFull | Stop::RetryBudget | Stop::JudgeUnavailable | Stop::Overloaded => (503, outcome.stop.as_str()),
        Stop::Timeout | Stop::Deadline => (504, outcome.stop.as_str()),
        // That includes a key that the provider refused: it is the gateway's, not the caller's.
        _ => (502, outcome.stop.as_str()),
    };
    // A reason names the text that a check forbids, and a provider's refusal may quote it.
    let channel = if outcome.stop == Stop::ContentFilter { Channel::Speech } else { Channel::Other };
    let told = |line: &str| match judge.guard(channel, line, &[]) {
        Some(_) => "The reply contains text that a check forbids.".to_owned(),
        None => line.to_owned(),
    };
    let lines = Vec::from_iter(outcome.error.iter().flat_map(|error| error.split("\n- ")).map(told));
    let mut problem = Problem::new(status, code, lines.join("\n- "));
    if status == 422 {
        problem.reasons = outcome.reasons().iter().map(|reason| told(reason)).collect();
    }
    problem
}
