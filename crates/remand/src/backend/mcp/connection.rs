//! One session with a server, from its start to its loss.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, ErrorCode, Implementation, ProtocolVersion, Tool as Listed,
};
use rmcp::service::{ClientLifecycleMode, RunningService, serve_client_with_lifecycle};
use rmcp::{RoleClient, ServiceError};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::address::Address;
use super::child::Child;
use super::server::Server;
use super::trouble::Trouble;
use super::{content, http, stdout};
use crate::{Fault, ToolOutput};

pub(super) struct Connection {
    /// What the server calls itself.
    pub name: String,
    pub tools: Vec<Listed>,
    session: RunningService<RoleClient, ClientConfig>,
    child: Option<Child>,
    is_lost: AtomicBool,
}

impl Connection {
    /// Starts the server and lists its tools, by `due`.
    ///
    /// The `initialize` handshake is tried first. The newer `server/discover` would be a request
    /// before that handshake, which older servers may not survive.
    pub(super) async fn open(server: &Server, due: Instant) -> Result<Self, String> {
        let (trouble, child) = match Self::open_by(ClientLifecycleMode::Initialize, server, due).await {
            Ok(connection) => return Ok(connection),
            Err(failed) => *failed,
        };
        let is_refused = matches!(trouble, Trouble::Refused(_));
        let report = trouble.report(child.as_ref()).await;
        if !is_refused {
            return Err(report);
        }
        let discovery = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        Self::open_by(discovery, server, due).await.map_err(|_| report)
    }

    async fn open_by(
        lifecycle: ClientLifecycleMode,
        server: &Server,
        due: Instant,
    ) -> Result<Self, Box<(Trouble, Option<Child>)>> {
        let us = Implementation::new("remand", env!("CARGO_PKG_VERSION"));
        let us = ClientConfig::new(ClientCapabilities::default(), us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let (child, handshake) = match &server.address {
            Address::Command(line) => {
                let (child, (output, input)) =
                    Child::spawn(line, &server.withheld).map_err(|error| (Trouble::Other(error.to_string()), None))?;
                (Some(child), serve_client_with_lifecycle(us, (stdout::mended(output), input), lifecycle).boxed())
            }
            Address::Url { url, headers } => {
                let transport = http::transport(url, headers, &server.shared);
                (None, serve_client_with_lifecycle(us, transport, lifecycle).boxed())
            }
        };
        let start = async {
            let session = handshake.await?;
            Ok((session.list_all_tools().await?, session))
        };
        let started = match timeout_at(due, unless_exited(child.as_ref(), start)).await {
            Ok(started) => started.unwrap_or_else(|| Err(Trouble::closed())),
            Err(_) => Err(Trouble::Other(server.too_slow())),
        };
        match started {
            Ok((tools, session)) => {
                let name = session.peer_info().and_then(|peer| peer.server_info.clone());
                let name = name.map(|server| server.name).unwrap_or_default();
                Ok(Self { name, tools, session, child, is_lost: false.into() })
            }
            Err(trouble) => Err((trouble, child).into()),
        }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
            || self.session.is_transport_closed()
            || self.child.as_ref().is_some_and(Child::has_exited)
    }

    /// The call's result, or an error if the server was lost first. Dropping the future tells the
    /// server to cancel the call.
    pub(super) async fn call(&self, name: String, arguments: Value) -> Result<Result<ToolOutput, Fault>, String> {
        let mut request = CallToolRequestParams::new(name);
        if let Value::Object(arguments) = arguments {
            request.arguments = Some(arguments);
        }
        let child = self.child.as_ref();
        let ended = unless_exited(child, self.session.call_tool(request)).await;
        match ended.unwrap_or(Err(ServiceError::TransportClosed)) {
            Ok(result) => Ok(content::read(result)),
            Err(error @ (ServiceError::TransportSend(_) | ServiceError::TransportClosed)) => {
                self.is_lost.store(true, Relaxed);
                Err(Trouble::from(error).report(child).await)
            }
            Err(error) => Ok(Err(fault(error))),
        }
    }
}

/// Only a refusal says that nothing was done. An internal error may have come half-way through the work.
fn fault(error: ServiceError) -> Fault {
    match error {
        ServiceError::McpError(error) if error.code == ErrorCode::INTERNAL_ERROR => {
            Fault::unknown_outcome(error.message)
        }
        ServiceError::McpError(error) => Fault::permanent(error.message),
        ServiceError::ResponseTooLarge { max_line_length } => {
            Fault::unknown_outcome(format!("the result is larger than {} MiB", max_line_length >> 20))
        }
        other => Fault::unknown_outcome(other),
    }
}

/// A dead server's own children may keep its stdout open, so its exit is watched too.
async fn unless_exited<T>(child: Option<&Child>, work: impl Future<Output = T>) -> Option<T> {
    let Some(child) = child else { return Some(work.await) };
    tokio::select! {
        biased;
        done = work => Some(done),
        _ = child.wait() => None,
    }
}
