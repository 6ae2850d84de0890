//! Each provider's error bodies, with the status and wording by which clients tell them apart.

use hyper::StatusCode;
use serde_json::{Value, json};

use super::{Dialect, ParsedRequest, id};
use crate::Strict::{self, Anthropic, DeepSeek, Gemini, Groq, Mistral, OpenAI};
use crate::prompt;
use crate::reply::Failure;
use crate::strict::{Refusal, UNKNOWN_FIELD};

const INVALID: &str = "invalid_request_error";

type Error = (u16, Value);

pub(super) fn failure(request: &ParsedRequest, failure: Failure) -> Error {
    match failure {
        Failure::Status(code) => status(request.provider, code),
        Failure::Quota => quota(request.provider),
        Failure::Auth => auth(request.provider),
        Failure::Overflow => overflow(request),
        Failure::ModelGone => model_gone(request),
    }
}

/// The error of a provider that has already sent status 200.
pub(super) fn midway(request: &ParsedRequest) -> Value {
    match request.provider {
        Anthropic => status(Anthropic, 529).1,
        _ => status(OpenAI, 500).1,
    }
}

pub(super) fn refusal(provider: Strict, Refusal { status, kind, code, param, message }: &Refusal) -> Error {
    if provider == Mistral && *code == Some(UNKNOWN_FIELD) {
        let (_, mut body) = shaped(Mistral, 422, INVALID, None, "");
        body["message"] = json!({"detail": [{"type": "extra_forbidden", "msg": message}]});
        return (422, body);
    }
    let (status, mut body) = shaped(provider, *status, kind, *code, message);
    body.pointer_mut("/error/param").into_iter().for_each(|field| *field = json!(param));
    (status, body)
}

fn shaped(provider: Strict, status: u16, kind: &str, code: Option<&str>, message: &str) -> Error {
    let body = match provider {
        OpenAI | Groq => {
            json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
        }
        DeepSeek => {
            json!({"error": {"message": message, "type": kind, "param": null, "code": INVALID}})
        }
        Anthropic => {
            json!({"type": "error", "error": {"type": kind, "message": message}, "request_id": id("req_", 24)})
        }
        Mistral => {
            json!({"object": "error", "message": message, "type": kind, "param": null, "code": code})
        }
        Gemini => {
            json!([{"error": {"code": status, "message": message, "status": google_status(status)}}])
        }
    };
    (status, body)
}

fn google_status(status: u16) -> &'static str {
    match status {
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        429 => "RESOURCE_EXHAUSTED",
        503 => "UNAVAILABLE",
        504 => "DEADLINE_EXCEEDED",
        500.. => "INTERNAL",
        _ => "INVALID_ARGUMENT",
    }
}

fn google_detailed(status: u16, message: &str, detail: Value) -> Error {
    let (status, mut body) = shaped(Gemini, status, INVALID, None, message);
    body[0]["error"]["details"] = json!([detail]);
    (status, body)
}

fn status(provider: Strict, status: u16) -> Error {
    let (kind, code) = match (provider, status) {
        (Anthropic, 402) => ("billing_error", None),
        (Anthropic, 404) => ("not_found_error", None),
        (Anthropic, 413) => ("request_too_large", None),
        (Anthropic, 429) => ("rate_limit_error", None),
        (Anthropic, 504) => ("timeout_error", None),
        (Anthropic, 529) => ("overloaded_error", None),
        (Anthropic, 500..) => ("api_error", None),
        (Mistral, 429) => ("rate_limited", Some("1300")),
        (_, 401) => ("authentication_error", None),
        (_, 403) => ("permission_error", None),
        (_, 429) => ("requests", Some("rate_limit_exceeded")),
        (_, 408 | 409 | 498..) => ("server_error", None),
        _ => (INVALID, None),
    };
    let message = match status {
        429 => "Rate limit exceeded",
        529 => "Overloaded",
        _ => StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()).unwrap_or("Error"),
    };
    shaped(provider, status, kind, code, message)
}

fn quota(provider: Strict) -> Error {
    const EXCEEDED: &str = "You exceeded your current quota, please check your plan and billing details.";
    match provider {
        OpenAI => shaped(provider, 429, "insufficient_quota", Some("insufficient_quota"), EXCEEDED),
        Anthropic => shaped(provider, 400, INVALID, None, "Your credit balance is too low to access the API."),
        Mistral => shaped(provider, 402, "payment_required", None, "Payment required."),
        DeepSeek => shaped(provider, 402, "unknown_error", None, "Insufficient Balance"),
        Groq => {
            let message = "Rate limit reached on tokens per day (TPD). Please try again in 9m38.016s.";
            shaped(provider, 429, "tokens", Some("rate_limit_exceeded"), message)
        }
        Gemini => {
            let violations = [json!({"quotaId": "GenerateRequestsPerDayPerProjectPerModel"})];
            let detail = json!({"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": violations});
            google_detailed(429, EXCEEDED, detail)
        }
    }
}

fn auth(provider: Strict) -> Error {
    match provider {
        OpenAI | Groq => shaped(provider, 401, INVALID, Some("invalid_api_key"), "Incorrect API key provided."),
        Anthropic | DeepSeek => shaped(provider, 401, "authentication_error", None, "API key is invalid."),
        Mistral => (401, json!({"detail": "Invalid API Key"})),
        Gemini => {
            let detail = json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"});
            google_detailed(400, "API key not valid.", detail)
        }
    }
}

fn overflow(request: &ParsedRequest) -> Error {
    let tokens = prompt::tokens(request.body);
    // A scripted overflow claims a window that this prompt just misses.
    let limit = request.context_limit.filter(|&limit| limit < tokens).unwrap_or(tokens * 3 / 4);
    let message = match request.provider {
        OpenAI | DeepSeek => format!(
            "This model's maximum context length is {limit} tokens. However, your messages resulted in {tokens} tokens."
        ),
        Anthropic => format!("prompt is too long: {tokens} tokens > {limit} maximum"),
        Mistral => format!("Prompt contains {tokens} tokens, too large for model with {limit} maximum context length"),
        Gemini => format!("The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit})."),
        Groq => "Please reduce the length of the messages or completion.".to_owned(),
    };
    shaped(request.provider, 400, INVALID, (request.provider == OpenAI).then_some("context_length_exceeded"), &message)
}

fn model_gone(request: &ParsedRequest) -> Error {
    let (provider, model) = (request.provider, request.model());
    match provider {
        OpenAI | Groq => {
            let status = if request.dialect == Dialect::Responses { 400 } else { 404 };
            shaped(provider, status, INVALID, Some("model_not_found"), &format!("The model `{model}` does not exist."))
        }
        Anthropic => shaped(provider, 404, "not_found_error", None, &format!("model: {model}")),
        Mistral => shaped(provider, 400, "invalid_model", Some("1500"), &format!("Invalid model: {model}")),
        Gemini => shaped(provider, 404, INVALID, None, &format!("models/{model} is not found.")),
        DeepSeek => {
            shaped(provider, 400, INVALID, None, &format!("The supported API model names do not include {model}."))
        }
    }
}
