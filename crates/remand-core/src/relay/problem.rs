//! An error in the client's protocol.

use serde_json::{Map, Value, json};

use crate::dialect::Protocol;

/// An error for a client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The HTTP status.
    pub status: u16,
    /// A fixed name for programs.
    pub code: String,
    /// The cause and the fix, for people.
    pub message: String,
    /// The judge's reasons, for a rejection.
    pub reasons: Vec<String>,
    /// The seconds after which the same request may succeed.
    pub retry_after: Option<u32>,
    /// Fields that go into the error in place of ours: a provider's own `type`, `code` and `param`.
    pub relayed: Box<Map<String, Value>>,
}

impl Problem {
    /// An error with no reasons.
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into(), ..Self::default() }
    }

    /// A refusal for want of money, with the codes by which a client of `protocol` knows not to retry.
    pub fn quota(protocol: Protocol, message: impl Into<String>) -> Self {
        let (name, value) = match protocol {
            Protocol::Messages => ("details", json!({"error_code": "enforced_spend_limit_reached"})),
            _ => ("type", json!("insufficient_quota")),
        };
        let relayed = Box::new(Map::from_iter([(name.to_owned(), value)]));
        Self { relayed, ..Self::new(429, "insufficient_quota", message) }
    }

    /// The body of an error reply.
    pub fn body(&self, protocol: Protocol) -> Value {
        let kind = match self.status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            400..500 => "invalid_request_error",
            _ => "api_error",
        };
        let mut error = json!({"message": self.message, "type": kind, "param": null, "code": self.code});
        self.relayed.iter().for_each(|(name, value)| error[name] = value.clone());
        if !self.reasons.is_empty() {
            error["reasons"] = self.reasons.clone().into();
        }
        if protocol == Protocol::Messages { json!({"type": "error", "error": error}) } else { json!({"error": error}) }
    }
}
