//! The HTTP client. It never retries and never follows a redirect: the first is [`Recovery`]'s to
//! decide, and the second would carry a key to another host.
//!
//! [`Recovery`]: remand_core::recovery::Recovery

mod connector;
mod fetch;

use std::time::Duration;

use bytes::Bytes;
use connector::Connector;
use http::{HeaderValue, Request, Uri, header};
use http_body_util::Full;
use hyper_util::client::legacy::{self, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};

/// Below the idle limits of common load balancers, so that we seldom write to a closed connection.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(50);
/// Finds out that a quiet HTTP/2 connection has died before requests pile up on it.
const PING_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) struct Client {
    pool: legacy::Client<Connector, Full<Bytes>>,
    connector: Connector,
}

impl Client {
    pub(crate) fn new() -> Self {
        Self::over(Connector::from_env())
    }

    /// A client that uses no proxy, and gives up connecting after `timeout`.
    #[cfg(feature = "cloud")]
    pub(crate) fn direct(&self, timeout: Duration) -> Self {
        Self::over(self.connector.direct().within(timeout))
    }

    fn over(connector: Connector) -> Self {
        let pool = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .build(connector.clone());
        Self { pool, connector }
    }

    /// The header that every request to `uri` needs, if it goes through a proxy without a tunnel.
    pub(crate) fn proxy_header(&self, uri: &Uri) -> Option<(header::HeaderName, HeaderValue)> {
        let proxy = self.connector.proxy_for(uri).filter(|_| uri.scheme_str() == Some("http"))?;
        Some((header::PROXY_AUTHORIZATION, proxy.basic_auth()?.clone()))
    }

    pub(crate) fn send(&self, request: Request<Full<Bytes>>) -> ResponseFuture {
        self.pool.request(request)
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but the alternative needs a long C build")]
pub(crate) fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
