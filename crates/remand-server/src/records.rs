//! `GET /v1/runs/{id}` and `GET /v1/reviews/{id}`. A key can read only the runs that were made with it, unless it is
//! an admin's.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use http::StatusCode;
use remand::Error;
use remand::internal::gateway::{ApiKey, Problem, Protocol};
use remand::internal::ledger::of_tenant;
use remand::internal::ledger::show::may_be_running;
use remand::ledger::Ledger;
use serde::Serialize;

use crate::access::Caller;
use crate::{App, reply};

/// The part of the ledger that the holder of `key` may see.
pub(crate) fn visible(app: &App, key: Option<&ApiKey>) -> Option<Ledger> {
    let ledger = app.gateway.ledger()?;
    Some(if key.is_some_and(|key| key.is_admin) {
        ledger.clone()
    } else {
        of_tenant(ledger, key.map(|key| &key.tenant))
    })
}

/// Does `work` on that part, off the async threads.
pub(crate) async fn with_ledger<T: Send + 'static>(
    app: &App,
    key: Option<&ApiKey>,
    work: impl FnOnce(&Ledger) -> Result<T, Error> + Send + 'static,
) -> Result<T, Problem> {
    let off = || Problem::new(404, "no_ledger", "this server keeps no ledger; start it with `ledger` on");
    let ledger = visible(app, key).ok_or_else(off)?;
    let unavailable = |cause| Problem::new(503, "ledger_unavailable", format!("the ledger cannot be used: {cause}"));
    match tokio::task::spawn_blocking(move || work(&ledger)).await {
        Ok(Ok(found)) => Ok(found),
        // The file's path is not shown to callers.
        Ok(Err(Error::File { problem, .. })) => Err(unavailable(problem.to_string())),
        Ok(Err(error)) => Err(reply::invalid(error)),
        Err(error) => Err(unavailable(error.to_string())),
    }
}

pub(crate) fn unknown(what: &str, id: &str) -> Problem {
    let message = if may_be_running(id) {
        format!("no {what} has this id yet; its run may still be going, or have come with another key")
    } else {
        format!("no {what} has this id; it may have expired, or have come with another key")
    };
    Problem::new(404, "not_found", message)
}

pub(crate) async fn run(State(app): State<Arc<App>>, Caller(key): Caller, Path(id): Path<String>) -> Response {
    respond(unknown("run", &id), with_ledger(&app, key.as_deref(), move |ledger| ledger.run(&id)).await)
}

pub(crate) async fn review(State(app): State<Arc<App>>, Caller(key): Caller, Path(id): Path<String>) -> Response {
    respond(unknown("review", &id), with_ledger(&app, key.as_deref(), move |ledger| ledger.review(&id)).await)
}

fn respond(unknown: Problem, found: Result<Option<impl Serialize>, Problem>) -> Response {
    let mut response = match found.and_then(|found| found.ok_or(unknown)) {
        Ok(found) => reply::json(StatusCode::OK, &found),
        Err(problem) => reply::refusal(&problem, Protocol::Chat),
    };
    response.headers_mut().insert(http::header::CACHE_CONTROL, http::HeaderValue::from_static("no-store"));
    response
}
