//! `GET /v1/runs/{id}` and `GET /v1/reviews/{id}`. A key reads only what came with it.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use http::{Method, StatusCode};
use remand::gateway::{Dialect, Problem};
use remand::ledger::Ledger;
use remand::{Error, Status, Tenant};
use serde::Serialize;
use serde_json::{Value, json};

use crate::access::Caller;
use crate::api::Operation;
use crate::judge::verdict_schema;
use crate::{App, reply};

/// Does `work` on one tenant's part of the ledger, off the async threads.
pub(crate) async fn with_ledger<T: Send + 'static>(
    app: &App,
    tenant: Option<Tenant>,
    work: impl FnOnce(&Ledger) -> Result<T, Error> + Send + 'static,
) -> Result<T, Problem> {
    let off = || Problem::new(404, "no_ledger", "this server keeps no ledger; start it with `ledger` on");
    let ledger = app.gateway.ledger().ok_or_else(off)?.of(tenant);
    let unavailable = |cause| Problem::new(503, "ledger_unavailable", format!("the ledger cannot be used: {cause}"));
    match tokio::task::spawn_blocking(move || work(&ledger)).await {
        Ok(Ok(found)) => Ok(found),
        // Where the file is, is no business of a caller's.
        Ok(Err(Error::File { problem, .. })) => Err(unavailable(problem)),
        Ok(Err(error)) => Err(Problem::new(400, "invalid_request", error.to_string())),
        Err(error) => Err(unavailable(error.to_string())),
    }
}

pub(crate) fn unknown(what: &str) -> Problem {
    Problem::new(404, "not_found", format!("no {what} has this id; it may have expired, or have come with another key"))
}

pub(crate) async fn run(State(app): State<Arc<App>>, Caller(tenant): Caller, Path(id): Path<String>) -> Response {
    respond("run", with_ledger(&app, tenant, move |ledger| ledger.run(&id)).await)
}

pub(crate) async fn review(State(app): State<Arc<App>>, Caller(tenant): Caller, Path(id): Path<String>) -> Response {
    respond("review", with_ledger(&app, tenant, move |ledger| ledger.review(&id)).await)
}

fn respond(what: &str, found: Result<Option<impl Serialize>, Problem>) -> Response {
    let mut response = match found.and_then(|found| found.ok_or_else(|| unknown(what))) {
        Ok(found) => reply::json(StatusCode::OK, &found),
        Err(problem) => reply::refusal(&problem, Dialect::Chat),
    };
    response.headers_mut().insert(http::header::CACHE_CONTROL, http::HeaderValue::from_static("no-store"));
    response
}

pub(crate) fn run_operation() -> Operation {
    let (text, objects) = (json!({"type": "string"}), json!({"type": "array", "items": {"type": "object"}}));
    let content = json!({
        "description": "Null unless it was retained in the last 24 hours or is held for review.",
        "type": ["object", "null"], "properties": content_properties(),
    });
    let response = json!({
        "type": "object", "required": ["id", "kind", "status", "stop", "attempts", "verdicts", "content"],
        "properties": {
            "id": text, "kind": {"enum": ["run", "judgement", "embeddings"]}, "agent": {"type": ["string", "null"]}, "model": text,
            "started_us": {"description": "Microseconds since 1970.", "type": "integer"}, "duration_ms": {"type": "integer"},
            "status": {"enum": Status::ALL}, "stop": text, "cached": {"type": "boolean"}, "queued": {"type": "boolean"},
            "attempts": objects, "verdicts": objects, "tools": objects, "content": content,
        },
    });
    operation("/v1/runs/{id}", "run", "Read a run by its x-remand-id, or a judgement by its request_id", response)
}

pub(crate) fn review_operation() -> Operation {
    let mut properties = content_properties();
    properties["id"] = json!({"type": "string"});
    properties["state"] = json!({"enum": ["pending", "approved", "edited", "rejected"]});
    properties["output"] =
        json!({"description": "The answer, once a person has approved or written one.", "type": ["string", "null"]});
    properties["note"] = json!({"type": ["string", "null"]});
    properties["queued_at"] = json!({"description": "Seconds since 1970.", "type": "integer"});
    properties["decided_at"] = json!({"type": ["integer", "null"]});
    let response = json!({"type": "object", "required": ["id", "state", "output"], "properties": properties});
    operation("/v1/reviews/{id}", "review", "Read what a person decided on a run that was queued for review", response)
}

fn content_properties() -> Value {
    let texts = json!({"type": "array", "items": {"type": "string"}});
    let draft = json!({"type": "object", "properties": {
        "draft": {"type": "integer"}, "model": {"type": "string"}, "verdict": verdict_schema(),
        "text": {"description": "Null if it held a secret.", "type": ["string", "null"]},
    }});
    json!({"task": {"type": "string"}, "evidence": texts, "criteria": texts, "drafts": {"type": "array", "items": draft}})
}

fn operation(path: &'static str, id: &'static str, summary: &'static str, response: Value) -> Operation {
    let errors =
        &[(404, "The id is unknown, has expired, or came with another key"), (503, "The ledger cannot be read")];
    Operation { method: Method::GET, path, id, summary, request: None, response, errors }
}
