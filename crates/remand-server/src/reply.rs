//! Builds replies and their `x-remand-` headers.

use axum::body::Body;
use axum::response::Response;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use remand::internal::gateway::{Problem, Protocol};
use remand::{Outcome, Status, Stop};

const ID: HeaderName = HeaderName::from_static("x-remand-id");
const STATUS: HeaderName = HeaderName::from_static("x-remand-status");
const CALLS: HeaderName = HeaderName::from_static("x-remand-calls");
const MODEL: HeaderName = HeaderName::from_static("x-remand-model");
const STOP: HeaderName = HeaderName::from_static("x-remand-stop");
const CACHED: HeaderName = HeaderName::from_static("x-remand-cached");
const NOTE: HeaderName = HeaderName::from_static("x-remand-note");
const COST: HeaderName = HeaderName::from_static("x-remand-cost");
const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

/// The starts of those headers of a provider's reply that a client may have a use for.
#[rustfmt::skip]
const PROVIDER_HEADERS: &[&str] = &[
    "x-request-id", "request-id", "apim-request-id", "x-ms-region", "x-ratelimit-", "anthropic-ratelimit-", "openai-processing-ms", "openai-model",
    "x-codex-turn-state", "x-reasoning-included",
];

const MAX_NOTES: usize = 8;
const MAX_NOTE_BYTES: usize = 300;

pub(crate) const JSON: &str = "application/json";

/// Capacity for all the headers that we set, so that the map never grows.
const HEADERS: usize = 12;

pub(crate) fn with_body(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    *response.headers_mut() = HeaderMap::with_capacity(HEADERS);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn json(status: StatusCode, value: &impl serde::Serialize) -> Response {
    with_body(status, JSON, serde_json::to_vec(value).unwrap_or_default())
}

/// Labels a reply that belongs to no run, so that every reply has the same three headers.
pub(crate) fn without_run(mut response: Response) -> Response {
    if !response.headers().contains_key(ID) {
        let status = if response.status().as_u16() < 400 { "ok" } else { "invalid" };
        label(response.headers_mut(), &request_id(), status, 0);
    }
    response
}

fn request_id() -> String {
    format!("req_{:028x}", fastrand::u128(..) >> 16)
}

pub(crate) fn invalid(cause: impl ToString) -> Problem {
    Problem::new(400, "invalid_request", cause.to_string())
}

/// The error of a request that started no run.
pub(crate) fn refusal(problem: &Problem, protocol: Protocol) -> Response {
    let mut response = error(problem, protocol);
    let headers = response.headers_mut();
    label(headers, &request_id(), "invalid", 0);
    match (problem.status, problem.retry_after) {
        (_, Some(seconds)) => headers.insert(header::RETRY_AFTER, seconds.into()),
        (503, _) => headers.insert(header::RETRY_AFTER, 1.into()),
        (408, _) => None,
        _ => headers.insert(SHOULD_RETRY, HeaderValue::from_static("false")),
    };
    response
}

/// The error that ended a run. Unless the server was overloaded, it tells the client not to retry: the run has
/// used its own retries, and an SDK's would multiply them.
pub(crate) fn failure(problem: &Problem, protocol: Protocol, outcome: &Outcome) -> Response {
    let mut response = error(problem, protocol);
    let headers = response.headers_mut();
    if outcome.stop != Stop::Overloaded {
        headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    let hint = outcome.attempts.last().and_then(|attempt| attempt.hint_ms).map(|millis| millis.div_ceil(1000));
    headers.extend(hint.or((problem.status == 503).then_some(1)).map(|seconds| (header::RETRY_AFTER, seconds.into())));
    response
}

fn error(problem: &Problem, protocol: Protocol) -> Response {
    json(StatusCode::from_u16(problem.status).unwrap_or(StatusCode::BAD_GATEWAY), &problem.body(protocol))
}

/// Sets the headers that say how a run ended.
pub(crate) fn label_outcome(headers: &mut HeaderMap, outcome: &Outcome) {
    label(headers, &outcome.id, outcome.status.as_str(), outcome.calls);
    headers.extend(outcome.model.as_deref().and_then(|model| Some((MODEL, model.try_into().ok()?))));
    if outcome.status != Status::Accepted {
        headers.insert(STOP, HeaderValue::from_static(outcome.stop.as_str()));
    }
    // A header holds only ASCII, and a long one breaks proxies.
    let notes = outcome.notes.iter().filter(|_| outcome.status == Status::Accepted).take(MAX_NOTES);
    for note in
        notes.filter(|note| note.len() <= MAX_NOTE_BYTES && note.is_ascii()).filter_map(|note| note.parse().ok())
    {
        headers.append(NOTE, note);
    }
    headers.extend(outcome.cost.and_then(|cost| Some((COST, format!("{cost:.8}").try_into().ok()?))));
    if outcome.cached {
        headers.insert(CACHED, HeaderValue::from_static("true"));
    }
}

/// Adds those of a provider's headers that a client may have a use for.
pub(crate) fn pass_on(headers: &mut HeaderMap, of_provider: &HeaderMap) {
    let is_useful = |name: &HeaderName| PROVIDER_HEADERS.iter().any(|start| name.as_str().starts_with(start));
    for (name, value) in of_provider.iter().filter(|(name, _)| is_useful(name)) {
        headers.append(name, value.clone());
    }
}

pub(crate) fn label(headers: &mut HeaderMap, id: &str, status: &'static str, calls: u32) {
    headers.extend(id.try_into().ok().map(|id| (ID, id)));
    headers.insert(STATUS, HeaderValue::from_static(status));
    headers.insert(CALLS, if calls == 1 { HeaderValue::from_static("1") } else { calls.into() });
}
