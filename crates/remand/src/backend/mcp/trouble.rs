//! Why a server could not be started or was lost, in words for the person who set it up.

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;

use super::child::{Child, Exit};
use super::http;
use crate::support::error::with_causes;

pub(super) enum Trouble {
    /// The server answered the handshake with an error.
    Refused(String),
    /// The pipe or the connection broke.
    Disconnected(String),
    Other(String),
}

impl Trouble {
    pub(super) fn closed() -> Self {
        Self::Disconnected("the connection closed".into())
    }

    /// Ends `child`, and tells this with its last output.
    pub(super) async fn report(self, child: Option<&Child>) -> String {
        let Exit { status, last_output } = match child {
            Some(child) => child.end().await,
            None => Exit::default(),
        };
        // After any other trouble, the server exits because we have closed its stdin.
        let cause = match (self, status.map(|status| status.code())) {
            (Self::Disconnected(_), Some(Some(code))) => format!("it exited with status {code}"),
            (Self::Disconnected(_), Some(None)) => "it was killed by a signal".into(),
            (Self::Refused(cause) | Self::Disconnected(cause) | Self::Other(cause), _) => cause,
        };
        if last_output.is_empty() { cause } else { format!("{cause}. Its last output: {last_output}") }
    }
}

impl From<ClientInitializeError> for Trouble {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => {
                Self::Refused(format!("it refused the handshake: {}", error.message))
            }
            ClientInitializeError::ConnectionClosed(_) => Self::closed(),
            ClientInitializeError::TransportError { error, .. } => Self::Disconnected(http::describe(&*error.error)),
            other => Self::Other(with_causes(&other)),
        }
    }
}

impl From<ServiceError> for Trouble {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::TransportSend(error) => Self::Disconnected(http::describe(&*error.error)),
            ServiceError::TransportClosed => Self::closed(),
            ServiceError::ResponseTooLarge { max_line_length } => Self::Other(format!(
                "its reply is larger than {} MiB; have it offer fewer tools",
                max_line_length >> 20
            )),
            ServiceError::McpError(error) => Self::Other(format!("it answered with an error: {}", error.message)),
            other => Self::Other(with_causes(&other)),
        }
    }
}
