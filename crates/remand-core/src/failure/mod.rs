//! A failure is data, classified once where it enters.

mod body;
mod head;
mod hint;
mod rules;

use std::fmt;
use std::time::Duration;

use crate::{Unsupported, Usage};
use body::ErrorBody;
pub(crate) use body::MAX_ERROR_BYTES;
pub(crate) use body::one_line;
pub use head::Head;

const REQUEST_ID_HEADERS: [&str; 3] = ["x-request-id", "request-id", "x-amzn-requestid"];

crate::named! {
    /// The kinds of failure that need different handling.
    #[non_exhaustive]
    pub enum Class {
        /// A 5xx, a reset, a cut stream or an empty reply: the same request may pass later.
        Transient = "transient",
        /// Too many requests for now.
        RateLimited = "rate_limited",
        /// No reply, or no more of it, came in time.
        Timeout = "timeout",
        /// No credit, or a daily limit: waiting a moment does not help.
        Quota = "quota",
        /// The key was refused.
        Auth = "auth",
        /// The model does not exist, or no longer does.
        ModelUnavailable = "model_unavailable",
        /// The request is too large, and a smaller one may pass.
        ContextOverflow = "context_overflow",
        /// This provider will never take this request.
        BadRequest = "bad_request",
        /// The provider or the model refused the content.
        ContentFilter = "content_filter",
        /// The reply stopped at an output limit.
        Truncated = "truncated",
        /// Remand's own server has no room for the work.
        Overloaded = "overloaded",
    }
}

/// Why a request gave no usable reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// The kind.
    pub class: Class,
    /// What went wrong, on one short line.
    pub message: String,
    /// The HTTP status, if a reply came.
    pub status: Option<u16>,
    /// How long the provider asked us to wait.
    pub hint: Option<Duration>,
    /// Whether asking this model again is known to be useless, whatever the class suggests.
    pub is_final: bool,
    /// Whether the cause may lie in this request, so that it says nothing of how the model would serve another.
    pub is_isolated: bool,
    /// Whether the request is known never to have reached the provider.
    pub is_unsent: bool,
    /// The provider's id for the request.
    pub request_id: Option<String>,
    /// Tokens that were paid for all the same.
    pub usage: Usage,
    /// What more the provider's error said.
    pub reply: Option<Box<ErrorReply>>,
}

/// The details of a provider's error.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ErrorReply {
    /// The parameter that it names.
    pub param: Option<String>,
    /// What the model does not take, if the request can be sent without that.
    pub unsupported: Option<Unsupported>,
    /// Its `type`, `code` and `param`, if it has the usual shape.
    pub fields: Option<serde_json::Map<String, serde_json::Value>>,
    /// Its headers.
    pub headers: http::HeaderMap,
    /// The path of the endpoint that gave it, after `/v1`.
    pub endpoint: &'static str,
}

impl Failure {
    /// A failure that no provider's reply describes.
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            status: None,
            hint: None,
            is_final: false,
            is_isolated: false,
            is_unsent: false,
            request_id: None,
            usage: Usage::default(),
            reply: None,
        }
    }

    /// What the model does not take, if the request can be sent without that.
    pub fn unsupported(&self) -> Option<Unsupported> {
        self.reply.as_ref()?.unsupported
    }

    /// Whether the provider began to answer, or may have answered after the timeout. It bills for the prompt then.
    pub(crate) fn was_read(&self) -> bool {
        self.class == Class::Timeout || self.status.is_some_and(|status| (200..300).contains(&status))
    }

    /// Whether the provider is known to have done nothing.
    pub(crate) fn had_no_effect(&self) -> bool {
        self.is_unsent || (self.status.is_some() && !self.was_read())
    }

    /// Classifies an error body, whether it came with an error status or inside a 200.
    pub fn from_reply(head: &Head, body: &[u8]) -> Self {
        let error = ErrorBody::read(head, body);
        let rule = rules::first_match(&error, head);
        let may_wait = matches!(rule.class, Class::Transient | Class::RateLimited | Class::Quota);
        Self {
            status: Some(head.status),
            hint: if may_wait && rule.trusts_hint { hint::find(head, &error) } else { None },
            is_final: head.header("x-should-retry") == Some("false"),
            is_isolated: rules::is_isolated(rule.class, &error, head),
            request_id: REQUEST_ID_HEADERS.into_iter().find_map(|name| head.header(name)).map(str::to_owned),
            reply: Some(Box::new(ErrorReply {
                param: error.param.clone(),
                fields: error.fields.clone(),
                headers: head.headers.clone(),
                ..ErrorReply::default()
            })),
            ..Self::new(rule.class, error.summary(head))
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.class, self.message)
    }
}

impl std::error::Error for Failure {}
