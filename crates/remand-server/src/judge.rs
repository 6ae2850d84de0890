//! `POST /v1/judge`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use remand::internal;
use remand::internal::gateway::{Problem, Protocol};
use remand::{JudgeRequest, Outcome};

use crate::access::Caller;
use crate::{App, body, reply, trace};

pub(crate) async fn judge(
    State(app): State<Arc<App>>,
    Caller(key): Caller,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let judged = async {
        if headers.contains_key(remand::internal::REFERRAL_HEADER) && internal::judge::is_remote(&app.gateway.judge()) {
            let message = "this server has a `judge_url` too, which may be its own address; \
                           unset it there, or ask that judge directly";
            return Err(Problem::new(508, "judge_loop", message));
        }
        let (body, mut permit) = body::read(&app, body, app.limits.judge_body_bytes).await?;
        permit.add_judging(body.len())?;
        let request: JudgeRequest =
            remand::internal::json::from_slice(&body).map_err(|error| match error.is_data() {
                true => reply::invalid(error),
                false => reply::invalid(format_args!("the body must be one JSON object, in UTF-8: {error}")),
            })?;
        app.gateway.verdict(key.as_deref(), request).await
    };
    let outcome = match trace::within(&headers, judged).await {
        Ok(outcome) => outcome,
        Err(problem) => return reply::refusal(&problem, Protocol::Chat),
    };
    let Some(verdict) = &outcome.verdict else {
        let mut response = reply::failure(&undecided(&outcome), Protocol::Chat, &outcome);
        reply::label_outcome(response.headers_mut(), &outcome);
        return response;
    };
    let mut response = reply::json(StatusCode::OK, verdict);
    reply::label(response.headers_mut(), &outcome.id, outcome.status.as_str(), outcome.calls);
    response
}

pub(crate) fn undecided(outcome: &Outcome) -> Problem {
    Problem::new(503, "judge_unavailable", outcome.error.clone().unwrap_or_default())
}
