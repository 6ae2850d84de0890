//! The error that a client gets for a run with no answer.

use http::HeaderMap;
use remand_core::dialect::Protocol;
use remand_core::relay::Problem;
use remand_core::{Class, Failure, Outcome, Stop};
use remand_judge::Channel;

use super::Relay;
use crate::support::lock;

/// The error, and the headers of the provider's reply behind it.
pub(super) fn problem(outcome: &Outcome, relay: &Relay<'_>) -> (Problem, HeaderMap) {
    let protocol = relay.passthrough.original.protocol();
    // A reason names the text that a check forbids, and a provider's refusal may quote it.
    let channel = if outcome.stop == Stop::ContentFilter { Channel::Speech } else { Channel::Other };
    let is_forbidden = |text: &str| relay.plan.judge.guard(channel, text, &[]).is_some();
    let told =
        |line: &str| if is_forbidden(line) { "The reply contains text that a check forbids." } else { line }.to_owned();

    let (status, code) = status_and_code(outcome);
    let lines = Vec::from_iter(outcome.error.iter().flat_map(|error| error.split("\n- ")).map(told));
    let mut problem = Problem::new(status, code, [opening(outcome.stop, protocol), &lines.join("\n- ")].concat());
    if status == 422 {
        problem.reasons = outcome.reasons().iter().map(|reason| told(reason)).collect();
    }

    let errors = lock(&relay.errors);
    let Some((failure, reply)) = cause(outcome, &errors).and_then(|it| Some((it, it.reply.as_ref()?))) else {
        return (problem, HeaderMap::new());
    };
    // Clients act on a provider's own status, code and words. At a server, a refused key is not the client's.
    let is_for_client = failure.class != Class::Auth || relay.passthrough.is_in_process;
    let fields = reply.fields.clone().filter(|_| reply.endpoint == protocol.path() && is_for_client);
    if let Some((mut fields, status @ 400..600)) = fields.zip(failure.status) {
        let mut shown = serde_json::json!([failure.message, fields]).to_string();
        if !is_forbidden(&shown) && !relay.plan.agent.scrub(&mut shown) {
            fields.insert("remand".into(), std::mem::replace(&mut problem.message, failure.message.clone()).into());
            (problem.status, problem.relayed) = (status, fields.into());
        }
    }
    (problem, reply.headers.clone())
}

/// The failure that ended the run. Where the request or its key is at fault, that is the first model's, for which it was written.
fn cause<'f>(outcome: &Outcome, errors: &'f [Failure]) -> Option<&'f Failure> {
    let mut causes = errors.iter().filter(|it| Stop::from(it.class) == outcome.stop && it.unsupported().is_none());
    if matches!(outcome.stop, Stop::BadRequest | Stop::ContextOverflow | Stop::Auth) {
        causes.next()
    } else {
        causes.next_back()
    }
}

/// The words by which a client knows that it should shorten its history.
fn opening(stop: Stop, protocol: Protocol) -> &'static str {
    match (stop, protocol) {
        (Stop::ContextOverflow, Protocol::Messages) => "prompt is too long: ",
        (Stop::ContextOverflow, _) => "This model's maximum context length is exceeded. ",
        _ => "",
    }
}

/// The codes are OpenAI's where it has one, since clients branch on them.
fn status_and_code(outcome: &Outcome) -> (u16, &'static str) {
    match outcome.stop {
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
        _ => (502, outcome.stop.as_str()),
    }
}
