//! `POST /v1/judge`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use http::{HeaderMap, Method, StatusCode};
use remand::gateway::{Dialect, Problem};
use remand::{Judge, JudgeRequest};
use serde_json::{Value, json};

use crate::access::Caller;
use crate::api::Operation;
use crate::{App, body, reply, trace};

pub(crate) async fn judge(
    State(app): State<Arc<App>>,
    Caller(tenant): Caller,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let invalid = |message: String| Problem::new(400, "invalid_request", message);
    let judged = async {
        if headers.contains_key(Judge::REFERRAL_HEADER) && app.gateway.judge().is_remote() {
            let message = "this server has a `judge_url` too, which may be its own address; \
                           unset it there, or ask that judge directly";
            return Err(Problem::new(508, "judge_loop", message));
        }
        let (body, _share) = body::read(&app, body, app.limits.judge_body_bytes).await?;
        let request: JudgeRequest = serde_json::from_slice(&body).map_err(|error| invalid(error.to_string()))?;
        app.gateway.judge().outcome_for(tenant, request).await.map_err(|error| invalid(error.to_string()))
    };
    let outcome = match trace::within(&headers, judged).await {
        Ok(outcome) => outcome,
        Err(problem) => return reply::refusal(&problem, Dialect::Chat),
    };
    let Some(verdict) = &outcome.verdict else {
        let problem = Problem::new(503, "judge_unavailable", outcome.error.clone().unwrap_or_default());
        return reply::failure(&problem, Dialect::Chat, &outcome);
    };
    let mut response = reply::json(StatusCode::OK, verdict);
    reply::label(response.headers_mut(), &outcome.id, outcome.status.as_str(), outcome.calls);
    response
}

pub(crate) fn operation() -> Operation {
    let texts = |description: &str| json!({"description": description, "type": ["string", "array", "null"], "items": {"type": "string"}});
    let check = json!({"type": "object", "required": ["type"], "properties": {"type": {"type": "string"}, "message": {"type": "string"}, "on_fail": {"enum": ["retry", "fail"]}}});
    let request = json!({
        "type": "object", "required": ["agent_output"], "additionalProperties": false,
        "properties": {
            "task": {"description": "What the agent was asked.", "type": ["string", "null"]},
            "agent_output": {"description": "What it answered.", "type": "string"},
            "evidence": texts("What its claims must rest on."),
            "criteria": texts("Requirements in plain words, each judged by a model."),
            "checks": {"description": "Exact checks of any type but `command`.", "type": ["array", "null"], "items": check},
            "retain": {"description": "Keep the content for 24 hours.", "type": ["boolean", "null"]},
        },
        "examples": [{"task": "State the crew size.", "agent_output": "The crew size was 6.", "evidence": ["The crew size was 4."]}],
    });
    Operation {
        method: Method::POST,
        path: "/v1/judge",
        id: "judge",
        summary: "Judge one answer",
        request: Some(request),
        response: verdict_schema(),
        errors: &[
            (400, "The request is invalid"),
            (408, "The body came too slowly"),
            (413, "The body is too large"),
            (503, "The judge could not decide, or the server is overloaded. This is no verdict."),
        ],
    }
}

pub(crate) fn verdict_schema() -> Value {
    let (text, offset) =
        (json!({"type": "string"}), json!({"description": "In Unicode code points.", "type": "integer"}));
    let finding = json!({
        "type": "object", "required": ["check"], "additionalProperties": false,
        "properties": {"check": text, "rule": text, "start": offset, "end": offset, "evidence": text},
    });
    json!({
        "type": "object", "additionalProperties": false,
        "required": ["verdict", "score", "engine", "request_id", "reasons", "findings", "checked"],
        "properties": {
            "verdict": {"enum": ["pass", "retry", "fail"]},
            "score": {"description": "Higher is better.", "type": "number", "minimum": 0, "maximum": 1},
            "engine": {"description": "`llm` if a judge model was asked, else `deterministic`.", "type": "string"},
            "request_id": text,
            "reasons": {"description": "Each gives the place, the fault and the fix. Send them back to the agent.", "type": "array", "items": text},
            "findings": {"description": "Where each reason comes from.", "type": "array", "items": finding},
            "checked": {"description": "What the answer was held to.", "type": "array", "items": text},
        },
    })
}
