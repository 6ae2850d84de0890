//! An exception from a Python callback, and the fault that it stands for.

use std::time::Duration;

use remand::Fault;
use serde::Deserialize;

/// What Python reports about an exception.
#[derive(Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Raised {
    Transient {
        message: String,
        retry_after: Option<f64>,
    },
    Permanent {
        message: String,
    },
    Unknown {
        message: String,
    },
    Http {
        message: String,
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    /// It was asked to stop, and did.
    Stopped,
}

impl Raised {
    /// Whether it can be handled as a timeout is: it neither asks for a wait nor rules out a retry.
    pub(crate) fn is_like_a_timeout(&self) -> bool {
        match self {
            Self::Stopped | Self::Unknown { .. } => true,
            Self::Transient { retry_after, .. } => retry_after.is_none(),
            Self::Permanent { .. } | Self::Http { .. } => false,
        }
    }
}

impl From<Raised> for Fault {
    fn from(raised: Raised) -> Self {
        match raised {
            Raised::Transient { message, retry_after } => {
                let wait = retry_after.and_then(|wait| Duration::try_from_secs_f64(wait).ok());
                wait.into_iter().fold(message.into(), Self::retry_after)
            }
            Raised::Permanent { message } => Self::permanent(message),
            Raised::Unknown { message } => Self::unknown_outcome(message),
            Raised::Stopped => Self::unknown_outcome("it was cancelled"),
            Raised::Http { message, status, headers, body } => {
                Self::from_reply(message, status, headers, body.as_bytes())
            }
        }
    }
}
