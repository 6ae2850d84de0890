//! Turns the end of a run into what the client gets.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::HeaderMap;
use remand_core::dialect::{Protocol, Wire};
use remand_core::relay::{Problem, Writer};
use remand_core::{Outcome, Status};
use serde_json::Value;

use super::Relay;
use super::problem::problem;
use crate::backend::Response;
use crate::engine::Frontend;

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
    pub(super) fn new(outcome: Outcome, mut relay: Relay<'_>) -> Self {
        let kept = relay.kept.take();
        let has_begun = relay.is_committed();
        let fallback = outcome.output.clone().filter(|_| outcome.status == Status::Fallback);
        // A stock answer cannot follow the start of another, and no text can stand in for vectors.
        let fallback = fallback.filter(|_| !has_begun && !relay.passthrough.original.protocol().is_opaque());
        let Some((model, mut response)) =
            kept.or(fallback.map(|text| ("fallback_answer".into(), Response::text(text))))
        else {
            let (problem, provider_headers) = problem(&outcome, &relay);
            return Self { payload: Payload::Problem(problem), outcome, provider_headers };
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
        let payload = match (payload(&relay, &outcome, &model, response), memory) {
            (Payload::Json(body), Some(memory)) => Payload::Json(memory.hold(body)),
            (Payload::Events(events), Some(memory)) => Payload::Events(memory.hold(events)),
            (payload, _) => payload,
        };
        Self { payload, outcome, provider_headers }
    }
}

fn payload(relay: &Relay<'_>, outcome: &Outcome, model: &str, response: Response) -> Payload {
    let (original, Response { mut reply, wire, .. }) = (&relay.passthrough.original, response);
    let protocol = original.protocol();
    // The client is told what all of the run's requests took.
    let usage = (outcome.calls > 1 && outcome.usage != reply.usage && !protocol.is_opaque()).then_some(outcome.usage);
    reply.usage = usage.unwrap_or(reply.usage);
    let keep = |id: Option<&str>, output: &[Value]| {
        relay.items.iter().for_each(|items| items.keep(original, relay.plan.tenant.as_ref(), id, output.to_vec()));
    };
    let mut stream = relay.event_buffer.as_ref().map(|buffer| buffer.lock());
    if protocol == Protocol::Responses && wire != Wire::Dropped {
        let (chain, own_id) = (&relay.plan.chain, stream.as_ref().and_then(|stream| stream.own_response_id()));
        // With one model, whose own bytes are passed on, its provider has all that the client may name later.
        if own_id.is_some() || chain.drafters.len() + chain.escalation.len() > 1 {
            let response = wire.response();
            let output = response["output"].as_array().map_or(&[][..], Vec::as_slice);
            // The next request may go to another member of a pool, which does not know this id.
            keep(response["id"].as_str().filter(|_| chain.first_choices().len() > 1), output);
            own_id.inspect(|id| keep(Some(id), output));
        }
    }
    match (&mut stream, wire) {
        (None, Wire::Whole(body)) => {
            let corrected = usage.and_then(|usage| writer(protocol, &outcome.id, model).with_usage(&body, usage));
            Payload::Json(corrected.map_or(body, Bytes::from))
        }
        (None, _) => {
            let mut writer = writer(protocol, &outcome.id, model);
            writer.fit_to(original, &reply);
            let whole = writer.whole(&reply);
            whole["output"].as_array().inspect(|output| keep(whole["id"].as_str(), output));
            Payload::Json(whole.to_string().into())
        }
        (Some(stream), Wire::Events { unsent, has_terminator }) => {
            Payload::Events(stream.end_as_written(model, &reply, unsent, has_terminator, usage).into())
        }
        (Some(stream), _) => {
            stream.next_request(&outcome.id, outcome.calls);
            stream.begin_output(model);
            let (writer, mut events) = (stream.writer().0, Vec::new());
            writer.fit_to(original, &reply);
            writer.end(&reply, &mut events);
            keep(Some(&writer.response_id()), writer.streamed_items());
            Payload::Events(events.into())
        }
    }
}

pub(super) fn writer(protocol: Protocol, id: &str, model: &str) -> Writer {
    let created = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs());
    Writer::new(protocol, id, model_id(model), created)
}

/// Names a model as its provider would.
pub(super) fn model_id(name: &str) -> &str {
    name.split_once('/').map_or(name, |(_, model)| model)
}
