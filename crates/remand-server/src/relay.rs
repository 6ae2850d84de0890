//! The gateway's routes.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::response::Response;
use futures_util::TryFutureExt;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use remand::Outcome;
use remand::internal::gateway::{Delivery, EventBuffer, Exchange, Payload, Problem, Protocol};
use serde_json::json;

use crate::access::Caller;
use crate::body::Permit;
use crate::{App, body, reply, stream, trace};

/// Lists the gateways that a request has passed through.
const VIA: HeaderName = HeaderName::from_static("x-remand-via");

/// The protocol whose endpoint `path` is.
pub(crate) fn protocol_of(path: &str) -> Option<Protocol> {
    let endpoint = path.strip_prefix("/v1")?;
    Protocol::ALL.into_iter().find(|protocol| protocol.path() == endpoint)
}

pub(crate) async fn relay(app: Arc<App>, protocol: Protocol, request: Request) -> Response {
    try_relay(&app, protocol, request).await.unwrap_or_else(|problem| reply::refusal(&problem, protocol))
}

async fn try_relay(app: &App, protocol: Protocol, request: Request) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let via = via(app, &head.headers)?;
    let key = app.access.admit(&head.headers)?;
    let (body, mut permit) = body::read_encoded(app, &head.headers, body).await?;
    let mut exchange = app.gateway.accept(protocol, body, &head.headers, key)?;
    permit.add_judging(exchange.evidence_bytes())?;
    exchange.reply_within(&app.load.memory);
    exchange.add_header(VIA, via);
    let buffer = exchange.event_buffer();
    // A run is large. This builds it in its box, and each wrapper then moves only that.
    let run = Box::into_pin(Box::write(Box::new_uninit(), exchange.run()));
    let run = Box::pin(trace::within(&head.headers, run));
    drop(head);

    respond(protocol, run, buffer, Some(permit), app.limits.keep_alive).await
}

async fn respond(
    protocol: Protocol,
    run: stream::Run,
    buffer: Option<EventBuffer>,
    permit: Option<Permit>,
    keep_alive: Duration,
) -> Result<Response, Problem> {
    let Some(buffer) = buffer else { return Ok(buffered(run.await?, protocol)) };
    match stream::start(run, buffer, permit, keep_alive).await? {
        stream::Start::Streaming(response) => Ok(response),
        stream::Start::Ended(delivery) => Ok(buffered(*delivery, protocol)),
    }
}

/// The reply that the server would give, for a client in the same process. `ended` hears of the outcome before the
/// reply's last bytes can be read.
pub async fn respond_in_process(
    protocol: Protocol,
    exchange: Result<Exchange, Problem>,
    ended: impl FnOnce(&Outcome) + Send + 'static,
) -> Response {
    /// No connection can drop, so a failure may as well keep its status.
    const NO_KEEP_ALIVE: Duration = Duration::from_secs(365 * 86_400);
    let responding = async {
        let exchange = exchange?;
        let buffer = exchange.event_buffer();
        let run = Box::pin(exchange.run().inspect_ok(|delivery| ended(&delivery.outcome)));
        respond(protocol, run, buffer, None, NO_KEEP_ALIVE).await
    };
    responding.await.unwrap_or_else(|problem| reply::refusal(&problem, protocol))
}

/// The reply for a run that ended before any of it was sent.
fn buffered(delivery: Delivery, protocol: Protocol) -> Response {
    let mut response = match delivery.payload {
        Payload::Json(body) => reply::with_body(StatusCode::OK, reply::JSON, body),
        Payload::Events(events) => reply::with_body(StatusCode::OK, stream::EVENTS, events),
        Payload::Problem(problem) => reply::failure(&problem, protocol, &delivery.outcome),
    };
    reply::label_outcome(response.headers_mut(), &delivery.outcome);
    reply::pass_on(response.headers_mut(), &delivery.provider_headers);
    response
}

/// `POST /v1/messages/count_tokens`.
pub(crate) async fn count_tokens(State(app): State<Arc<App>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let count = async {
        let key = app.access.admit(&head.headers)?;
        let (body, _permit) = body::read_encoded(&app, &head.headers, body).await?;
        app.gateway.count_tokens(body, &head.headers, key.as_deref()).await
    };
    match count.await {
        Ok(tokens) => reply::json(StatusCode::OK, &json!({"input_tokens": tokens})),
        Err(problem) => reply::refusal(&problem, Protocol::Messages),
    }
}

/// The request's `x-remand-via` list with this server added. It is a loop if the server is there already.
fn via(app: &App, headers: &HeaderMap) -> Result<HeaderValue, Problem> {
    let Some(hops) = headers.get(VIA) else { return Ok(app.instance.clone()) };
    if hops.as_bytes().split(|byte| *byte == b',').any(|hop| hop == app.instance.as_bytes()) {
        let message =
            "the provider's base URL points back at this gateway; start the gateway with the provider's real base URL";
        return Err(Problem::new(508, "gateway_loop", message));
    }
    Ok(HeaderValue::try_from([hops.as_bytes(), app.instance.as_bytes()].join(&b','))
        .unwrap_or_else(|_| app.instance.clone()))
}

/// One list in both OpenAI's and Anthropic's shape.
pub(crate) async fn models(State(app): State<Arc<App>>, Caller(key): Caller) -> Response {
    let names = app.gateway.models_for(key.as_deref());
    let model = |name| json!({"id": name, "object": "model", "created": 0, "owned_by": "remand", "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"});
    let data: Vec<_> = names.iter().map(model).collect();
    reply::json(
        StatusCode::OK,
        &json!({"object": "list", "data": data, "has_more": false, "first_id": names.first(), "last_id": names.last()}),
    )
}
