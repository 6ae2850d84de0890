//! An error in the client's protocol.

use serde_json::{Value, json};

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
}

impl Problem {
    /// An error with no reasons.
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into(), reasons: Vec::new() }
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
        if !self.reasons.is_empty() {
            error["reasons"] = self.reasons.clone().into();
        }
        if protocol == Protocol::Messages { json!({"type": "error", "error": error}) } else { json!({"error": error}) }
    }

    /// The event that ends a stream in error.
    pub fn event(&self, protocol: Protocol) -> String {
        let mut body = self.body(protocol);
        if protocol == Protocol::Responses {
            // The SDKs' type for this event is flat, and they raise only on a nested `error`.
            (body["type"], body["code"], body["message"]) =
                ("error".into(), self.code.as_str().into(), self.message.as_str().into());
        }
        let name = if protocol == Protocol::Chat { "" } else { "event: error\n" };
        format!("{name}data: {body}\n\n")
    }
}
