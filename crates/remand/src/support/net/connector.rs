//! Opens connections: TCP, through the proxy that the environment names, with TLS on system certificates.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use crate::support::error::with_causes;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// For the name lookup, TCP, a tunnel and TLS together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a NAT from forgetting a connection while a model thinks.
const KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(super) struct Connector {
    tcp: HttpConnector,
    /// `None` while connecting to a proxy itself.
    proxies: Option<Arc<Matcher>>,
    /// Reading the certificates takes longer than a whole local run, so it waits for the first `https`.
    tls: Arc<OnceLock<Result<Arc<ClientConfig>, rustls::Error>>>,
}

impl Connector {
    pub(super) fn from_env() -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        Self { tcp, proxies: Some(Arc::new(Matcher::from_env())), tls: Arc::default() }
    }

    pub(super) fn proxy_for(&self, uri: &Uri) -> Option<Intercept> {
        self.proxies.as_ref()?.intercept(uri)
    }

    async fn connect(mut self, uri: Uri) -> Result<Socket, BoxError> {
        let is_secure = uri.scheme_str() == Some("https");
        let link = match self.proxy_for(&uri) {
            None => Socket::new(self.tcp.call(uri.clone()).await?),
            Some(proxy) if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) => {
                let mut socks = SocksV5::new(proxy.uri().clone(), self.tcp.clone());
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.into(), password.into());
                }
                Socket::new(socks.call(uri.clone()).await?)
            }
            Some(proxy) if is_secure => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), self.direct());
                if let Some(auth) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(auth.clone());
                }
                tunnel.call(uri.clone()).await?
            }
            Some(proxy) => Socket { is_forwarded: true, ..self.direct().call(proxy.uri().clone()).await? },
        };
        if is_secure { self.secure(link, &uri).await } else { Ok(link) }
    }

    /// The connector for an address that no proxy leads to, such as a proxy's own.
    pub(super) fn direct(&self) -> Self {
        Self { proxies: None, ..self.clone() }
    }

    #[cfg(feature = "cloud")]
    pub(super) fn within(mut self, timeout: Duration) -> Self {
        self.tcp.set_connect_timeout(Some(timeout));
        self
    }

    async fn secure(&self, link: Socket, uri: &Uri) -> Result<Socket, BoxError> {
        let config = self.tls.get_or_init(|| tls_config().map(Arc::new)).clone()?;
        // A tunnel is opened in HTTP/1.
        let protocols = self.proxies.as_ref().map_or_else(Vec::new, |_| vec![b"h2".into(), b"http/1.1".into()]);
        let host = ServerName::try_from(uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned())?;
        let stream = TlsConnector::from(config)
            .with_alpn(protocols)
            .connect(host, TokioIo::new(link))
            .await
            .map_err(with_advice)?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Socket { is_http2, ..Socket::new(TokioIo::new(stream)) })
    }
}

fn with_advice(error: io::Error) -> BoxError {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature)) => {
            format!("{error}; to trust a private CA, name its file in SSL_CERT_FILE").into()
        }
        _ => error.into(),
    }
}

fn tls_config() -> Result<ClientConfig, rustls::Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(rustls::Error::General(
            "no system certificates; install ca-certificates or set SSL_CERT_FILE".into(),
        ));
    }
    let builder = ClientConfig::builder_with_provider(Arc::new(super::crypto()));
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

impl Service<Uri> for Connector {
    type Response = Socket;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Socket, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let proxy = self.proxy_for(&uri).and_then(|proxy| proxy.uri().authority().cloned());
        let connecting = self.clone().connect(uri);
        Box::pin(async move {
            let too_slow = || format!("no connection within {} s", CONNECT_TIMEOUT.as_secs());
            let link = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
            link.unwrap_or_else(|_| Err(too_slow().into())).map_err(|error| match proxy {
                Some(proxy) => format!("through the proxy {proxy}: {}", with_causes(&*error)).into(),
                None => error,
            })
        })
    }
}

trait Io: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Io for T {}

/// A connection of any of the kinds above.
pub(super) struct Socket {
    io: Box<dyn Io>,
    is_http2: bool,
    /// Whether it leads to a proxy that wants whole URLs.
    is_forwarded: bool,
}

impl Socket {
    fn new(io: impl Io + 'static) -> Self {
        Self { io: Box::new(io), is_http2: false, is_forwarded: false }
    }
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_forwarded);
        if self.is_http2 { connected.negotiated_h2() } else { connected }
    }
}

impl Read for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
