//! Remand over HTTP: the judge API, the gateway and the dashboard.
//!
//! The server decides nothing about a run. It admits a request, reads its body within limits, hands
//! it to a [`Gateway`], and writes out what comes back.

mod access;
mod body;
mod connections;
mod dashboard;
mod judge;
mod metrics;
mod openapi;
mod records;
mod relay;
mod reply;
mod stream;
mod trace;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use access::Access;
use axum::Router;
use axum::body::Body;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use body::Load;
use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{Method, Request, StatusCode, Uri};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::service::TowerToHyperService;
use openapi::operations;
#[doc(hidden)]
pub use relay::respond_in_process;
use remand::internal::gateway::{Gateway, Problem, Protocol, REPORT_EVERY};
use serde_json::json;
use tokio::net::TcpListener;
#[doc(hidden)]
pub use trace::traceparent;

/// Why the server could not start, or could not take new settings.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address cannot be listened on.
    #[error("cannot listen on {address}: {cause}; give a free address such as 127.0.0.1:8787")]
    Listen {
        /// The address as given.
        address: String,
        /// The system's error.
        cause: io::Error,
    },
    /// Other machines could reach the server, and it has no keys.
    #[error(
        "anyone who can reach {0} could spend your provider keys; set REMAND_API_KEYS or [keys.NAME], or listen on 127.0.0.1"
    )]
    Unguarded(SocketAddr),
    /// New settings have no key, and the running ones have.
    #[error("without any key the server would be open to all; keep a [keys.NAME] table, or restart it")]
    LastKey,
    /// A `[keys.NAME]` table cannot be used.
    #[error(transparent)]
    Keys(#[from] remand::Error),
}

/// The server's limits. A request that would exceed one is refused at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in one request to the gateway.
    pub body_bytes: usize,
    /// Bytes in one request to the judge.
    pub judge_body_bytes: usize,
    /// Bytes in the line and the headers of one request.
    pub header_bytes: usize,
    /// Bytes of all requests and replies in flight together. Text that is to be judged counts several times.
    pub buffered_bytes: usize,
    /// Requests in flight.
    pub requests: usize,
    /// Judgements that wait for a core.
    pub judgements: usize,
    /// Open connections. More wait to be accepted.
    pub connections: usize,
    /// How long a client may be silent while it sends, or refuse to read.
    pub client_timeout: Duration,
    /// How long a stream may be silent before a keep-alive.
    pub keep_alive: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 64 << 20,
            judge_body_bytes: 8 << 20,
            header_bytes: 64 << 10,
            buffered_bytes: 512 << 20,
            requests: 20_000,
            judgements: 128 * std::thread::available_parallelism().map_or(1, usize::from),
            connections: 40_000,
            client_timeout: Duration::from_secs(75),
            keep_alive: Duration::from_secs(5),
        }
    }
}

/// What every handler shares.
#[derive(Debug)]
pub(crate) struct App {
    pub gateway: Gateway,
    pub access: Access,
    pub limits: Limits,
    pub load: Arc<Load>,
    pub metrics: Arc<metrics::AllMetrics>,
    pub sessions: Arc<dashboard::Sessions>,
    /// Marks this server's upstream requests, so that it can detect one that loops back to it.
    pub instance: http::HeaderValue,
}

/// A server that is listening, and serves once it is run.
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    current: Reloader,
}

/// Gives a running server new settings.
#[derive(Clone, Debug)]
pub struct Reloader(Arc<RwLock<(Arc<App>, Router)>>);

impl Reloader {
    /// Serves new requests with `gateway`, which must use the same [`Shared`](remand::Shared) as the first one. Running
    /// requests finish as they began. It may block on the ledger.
    ///
    /// # Errors
    /// If its keys cannot be used. Nothing has changed then.
    pub fn reload(&self, mut gateway: Gateway, keys: &[&str]) -> Result<(), Error> {
        let (old, access) = (self.app(), Access::new(&gateway, keys)?);
        if access.is_open() && !old.access.is_open() {
            return Err(Error::LastKey);
        }
        gateway.succeed(&old.gateway);
        let App { limits, load, metrics, sessions, instance, .. } = &*old;
        let (load, metrics, sessions, instance) = (load.clone(), metrics.clone(), sessions.clone(), instance.clone());
        let new = routed(App { gateway, access, limits: *limits, load, metrics, sessions, instance });
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = new;
        Ok(())
    }

    fn app(&self) -> Arc<App> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    fn router(&self) -> Router {
        self.0.read().unwrap_or_else(PoisonError::into_inner).1.clone()
    }
}

fn routed(app: App) -> (Arc<App>, Router) {
    let app = Arc::new(app);
    (app.clone(), router(app))
}

impl Server {
    /// Listens on `address`. With named keys or unnamed `keys`, only `/health`, `/openapi.json` and the
    /// sign-in page are open to all.
    ///
    /// # Errors
    /// If the address is taken, a named key cannot be used, or the address is not loopback and there are no keys.
    pub async fn bind(address: &str, gateway: Gateway, keys: &[&str], limits: Limits) -> Result<Self, Error> {
        let cannot_listen = |cause| Error::Listen { address: address.to_owned(), cause };
        let mut addresses = tokio::net::lookup_host(address).await.map_err(cannot_listen)?;
        let wanted = addresses.next().ok_or_else(|| cannot_listen(io::ErrorKind::AddrNotAvailable.into()))?;
        let access = Access::new(&gateway, keys)?;
        if access.is_open() && !wanted.ip().is_loopback() {
            return Err(Error::Unguarded(wanted));
        }
        let listener = connections::listen(wanted).map_err(cannot_listen)?;
        let metrics = Arc::new(metrics::AllMetrics::default());
        let counted = metrics.clone();
        gateway.on_record(move |record| counted.count(record));
        gateway.limit_judging(limits.judgements);
        let app = App {
            gateway,
            access,
            limits,
            load: Arc::new(Load::within(limits.buffered_bytes)),
            metrics,
            sessions: Arc::default(),
            instance: fastrand::u64(1 << 60..).into(),
        };
        let current = Reloader(Arc::new(RwLock::new(routed(app))));
        Ok(Self { address: listener.local_addr().map_err(cannot_listen)?, listener, current })
    }

    /// The way to change its settings while it runs.
    pub fn reloader(&self) -> Reloader {
        self.current.clone()
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop`, and then until the requests in flight have finished.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let (limits, current) = (self.current.app().limits, self.reloader());
        let service = service_fn(move |request: Request<Incoming>| match relay::protocol_of(request.uri().path()) {
            // The most frequent requests skip the router, which would add 5% to their time.
            Some(protocol) if request.method() == Method::POST => {
                relay::relay(current.app(), protocol, request.map(Body::new)).map(Ok).left_future()
            }
            _ => TowerToHyperService::new(current.router()).call(request).right_future(),
        });
        let settle = async || _ = join_all(self.current.app().access.keys().map(|key| key.settle())).await;
        let settling = async {
            loop {
                settle().await;
                tokio::time::sleep(REPORT_EVERY).await;
            }
        };
        tokio::select! {
            () = connections::serve(self.listener, service, limits, stop) => settle().await,
            () = settling => {}
        }
    }
}

fn router(app: Arc<App>) -> Router {
    openapi::Api::default()
        .route(operations::judge, judge::judge)
        .route(operations::run, records::run)
        .route(operations::review, records::review)
        .into_router()
        .route("/v1/models", get(relay::models))
        .route("/v1/messages/count_tokens", post(relay::count_tokens))
        .merge(dashboard::router())
        .route("/metrics", get(metrics::metrics))
        .route("/health", get(async || reply::json(StatusCode::OK, &json!({"status": "ok"}))))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(map_response(async |response| reply::without_run(response)))
        .with_state(app)
}

async fn no_route(method: Method, uri: Uri) -> Response {
    if relay::protocol_of(uri.path()).is_some() {
        return wrong_method(method, uri).await;
    }
    let hint = "an OpenAI client's base URL ends in /v1, and an Anthropic client's does not";
    reply::refusal(
        &Problem::new(404, "unknown_route", format!("there is no route {}; {hint}", uri.path())),
        Protocol::Chat,
    )
}

async fn wrong_method(method: Method, uri: Uri) -> Response {
    reply::refusal(&Problem::new(405, "wrong_method", format!("{} does not take {method}", uri.path())), Protocol::Chat)
}
