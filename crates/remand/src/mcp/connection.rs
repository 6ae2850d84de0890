//! One session with a server, from its start to its loss.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, ErrorCode, Implementation,
    ProtocolVersion, Tool as Listed,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
};
use rmcp::{RoleClient, ServiceError};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::address::Address;
use super::child::Child;
use super::server::Server;
use super::{content, http};
use crate::error::with_causes;
use crate::{Fault, ToolOutput};

type Session = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    /// What the server calls itself.
    pub name: String,
    pub tools: Vec<Listed>,
    session: Session,
    child: Option<Child>,
    is_lost: AtomicBool,
}

/// Why a start failed.
enum Miss {
    /// The server answered the handshake with an error.
    Refused(String),
    Broken(String),
}

impl Connection {
    /// Starts the server and lists its tools, by `due`.
    ///
    /// The `initialize` handshake is tried first. The newer `server/discover` would be a request
    /// before that handshake, which older servers may not survive.
    pub(super) async fn open(server: &Server, due: Instant) -> Result<Self, String> {
        match Self::open_by(ClientLifecycleMode::Initialize, server, due).await {
            Ok(connection) => Ok(connection),
            Err(Miss::Broken(problem)) => Err(problem),
            Err(Miss::Refused(problem)) => {
                let preferred_versions = vec![ProtocolVersion::LATEST];
                let discovery = ClientLifecycleMode::Discover { preferred_versions };
                Self::open_by(discovery, server, due).await.map_err(|_| problem)
            }
        }
    }

    async fn open_by(
        lifecycle: ClientLifecycleMode,
        server: &Server,
        due: Instant,
    ) -> Result<Self, Miss> {
        let us = Implementation::new("remand", env!("CARGO_PKG_VERSION"));
        let us = ClientConfig::new(ClientCapabilities::default(), us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let (child, handshake) = match &server.address {
            Address::Command(line) => {
                let (child, pipes) = Child::spawn(line, &server.withheld)
                    .map_err(|error| Miss::Broken(format!("{error}.")))?;
                (Some(child), serve_client_with_lifecycle(us, pipes, lifecycle).boxed())
            }
            Address::Url { url, token } => {
                let transport = http::transport(url, token.as_ref(), &server.shared);
                (None, serve_client_with_lifecycle(us, transport, lifecycle).boxed())
            }
        };
        let is_child = child.is_some();
        let start = async {
            let session = handshake.await.map_err(|error| failed_handshake(error, is_child))?;
            let tools = session.list_all_tools().await.map_err(|error| {
                Miss::Broken(format!("it did not list its tools: {}.", cause(&error, is_child)))
            })?;
            Ok((session, tools))
        };
        let started = timeout_at(due, unless_exited(child.as_ref(), start)).await;
        let problem = match started {
            Ok(Some(Ok((session, tools)))) => {
                let name = session.peer_info().and_then(|peer| peer.server_info.clone());
                let name = name.map(|server| server.name).unwrap_or_default();
                return Ok(Self { name, tools, session, child, is_lost: false.into() });
            }
            Ok(Some(Err(Miss::Refused(problem)))) => return Err(Miss::Refused(problem)),
            Ok(Some(Err(Miss::Broken(problem)))) => problem,
            Ok(None) => format!("{STOPPED}."),
            Err(_) => server.too_slow(),
        };
        Err(Miss::Broken(with_last_words(problem, child.as_ref()).await))
    }

    pub(super) fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
            || self.session.is_transport_closed()
            || self.child.as_ref().is_some_and(Child::has_exited)
    }

    /// The call's result, or an error if the server was lost first. Dropping the future tells the
    /// server to cancel the call.
    pub(super) async fn call(
        &self,
        name: String,
        arguments: Value,
    ) -> Result<Result<ToolOutput, Fault>, String> {
        let mut request = CallToolRequestParams::new(name);
        if let Value::Object(arguments) = arguments {
            request.arguments = Some(arguments);
        }
        let child = self.child.as_ref();
        let problem = match unless_exited(child, self.session.call_tool(request)).await {
            Some(Ok(result)) => return Ok(content::read(result)),
            Some(Err(ServiceError::McpError(error))) => {
                // An internal error may have come half-way through the work. Any other is a refusal.
                return Ok(Err(match error.code {
                    ErrorCode::INTERNAL_ERROR => Fault::unknown_outcome(error.message),
                    _ => Fault::permanent(error.message),
                }));
            }
            Some(Err(error @ (ServiceError::TransportSend(_) | ServiceError::TransportClosed))) => {
                cause(&error, child.is_some())
            }
            Some(Err(error)) => return Ok(Err(Fault::unknown_outcome(error))),
            None => STOPPED.to_owned(),
        };
        self.is_lost.store(true, Relaxed);
        Err(with_last_words(problem + ".", child).await)
    }
}

/// Whether a pipe breaks on our write or on our read is chance, so both read alike.
const STOPPED: &str = "it stopped";

/// A dead server's own children may keep its stdout open, so its exit is watched too.
async fn unless_exited<T>(child: Option<&Child>, work: impl Future<Output = T>) -> Option<T> {
    let Some(child) = child else { return Some(work.await) };
    tokio::select! {
        biased;
        done = work => Some(done),
        () = child.exited() => None,
    }
}

async fn with_last_words(problem: String, child: Option<&Child>) -> String {
    match child {
        Some(child) => problem + &child.last_words().await,
        None => problem,
    }
}

fn failed_handshake(error: ClientInitializeError, is_child: bool) -> Miss {
    use ClientInitializeError::{ConnectionClosed, JsonRpcError, TransportError};
    match error {
        JsonRpcError(error) => Miss::Refused(format!("it refused us: {}", error.message)),
        ConnectionClosed(_) | TransportError { .. } if is_child => {
            Miss::Broken(format!("{STOPPED}."))
        }
        TransportError { error, .. } => Miss::Broken(format!("{}.", http::describe(&*error.error))),
        other => Miss::Broken(format!("{}.", with_causes(&other))),
    }
}

fn cause(error: &ServiceError, is_child: bool) -> String {
    match error {
        ServiceError::TransportSend(_) | ServiceError::TransportClosed if is_child => {
            STOPPED.into()
        }
        ServiceError::TransportSend(error) => http::describe(&*error.error),
        ServiceError::TransportClosed => "the connection closed".into(),
        ServiceError::McpError(error) => error.message.to_string(),
        other => with_causes(other),
    }
}
