//! What real providers refuse. A lenient server passes a history that breaks on the day of the fallback.

mod chat;
mod fields;
mod messages;
mod models;
mod responses;

use std::ops::RangeInclusive;

use hyper::{HeaderMap, Method};
use serde_json::Value;

use crate::Strict;
use crate::request::{Dialect, ParsedRequest};

pub(crate) const UNKNOWN_FIELD: &str = "unknown_parameter";

/// Why this provider would refuse the request `body`, or `None` if it would take it.
///
/// For OpenAI, a body with `input` is read as a Responses request.
///
/// ```
/// use remand_mock::{Strict, refusal};
///
/// let body = serde_json::json!({"model": "m", "messages": [{"role": "user", "content": "Hi"}], "store": false});
/// assert_eq!(refusal(Strict::OpenAI, &body), None);
/// assert!(refusal(Strict::Mistral, &body).is_some_and(|why| why.contains("store")));
/// ```
pub fn refusal(strict: Strict, body: &Value) -> Option<String> {
    let dialect = match strict {
        Strict::Anthropic => Dialect::Messages,
        Strict::OpenAI if body.get("input").is_some() => Dialect::Responses,
        _ => Dialect::Chat,
    };
    let request = ParsedRequest { dialect, provider: strict, strict: true, body, context_limit: None };
    check(&request, false).err().map(|refusal| refusal.message)
}

/// A broken rule, before it is put in the provider's error shape.
pub(crate) struct Refusal {
    pub(crate) status: u16,
    pub(crate) kind: &'static str,
    pub(crate) code: Option<&'static str>,
    pub(crate) param: Option<&'static str>,
    pub(crate) message: String,
}

impl Refusal {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self { status: 400, kind: "invalid_request_error", code: None, param: None, message: message.into() }
    }

    pub(crate) fn unknown_url(method: &Method, path: &str) -> Self {
        let served = "POST to /v1/chat/completions, /v1/messages, /v1/responses or /v1/embeddings";
        Self { status: 404, ..Self::coded("unknown_url", format!("Unknown request URL: {method} {path}. {served}.")) }
    }

    fn about(self, param: &'static str) -> Self {
        Self { param: Some(param), ..self }
    }

    fn coded(code: &'static str, message: impl Into<String>) -> Self {
        Self { code: Some(code), ..Self::invalid(message) }
    }
}

type Checked = Result<(), Refusal>;

/// Returns a refusal unless the condition holds: a [`Refusal`], or a message in the manner of `format!`.
macro_rules! require {
    ($condition:expr, $message:literal) => {
        require!($condition, Refusal::invalid(format!($message)))
    };
    ($condition:expr, $refusal:expr) => {
        let holds: bool = $condition;
        if !holds {
            return Err($refusal);
        }
    };
}
use require;

pub(crate) fn check(request: &ParsedRequest, has_paused: bool) -> Checked {
    require!(request.body.is_object(), "The body must be a JSON object.");
    require!(!request.strict || request.body["model"].is_string(), "model: Field required");
    if request.strict && request.dialect != Dialect::Embeddings {
        models::check(request)?;
    }
    match request.dialect {
        Dialect::Chat => chat::check(request),
        Dialect::Messages => messages::check(request, has_paused),
        Dialect::Responses => responses::check(request),
        Dialect::Embeddings => {
            require!(!request.body["input"].is_null(), "input: Field required");
            Ok(())
        }
    }
}

pub(crate) fn check_headers(request: &ParsedRequest, headers: &HeaderMap) -> Checked {
    if request.strict && request.dialect == Dialect::Messages {
        messages::check_version(request.body, headers.get("anthropic-version").and_then(|value| value.to_str().ok()))?;
    }
    Ok(())
}

/// Whether `text` is made of `[a-zA-Z0-9_-]`, with a length in this range.
fn is_identifier(text: &str, length: RangeInclusive<usize>) -> bool {
    length.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn check_tool_name(name: &Value) -> Checked {
    require!(
        name.as_str().is_some_and(|name| is_identifier(name, 1..=64)),
        "Invalid tool name {name}: it must match the pattern '^[a-zA-Z0-9_-]{{1,64}}$'."
    );
    Ok(())
}

/// The rules for the schema of one of OpenAI's function tools.
fn check_parameters(function: &Value) -> Checked {
    let (name, schema) = (&function["name"], &function["parameters"]);
    require!(
        schema.get("type").is_none_or(|kind| kind == "object") && !has_root_combinator(schema),
        "Invalid schema for function {name}: schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf' at \
         the top level."
    );
    Ok(())
}

fn has_root_combinator(schema: &Value) -> bool {
    ["oneOf", "anyOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some())
}
