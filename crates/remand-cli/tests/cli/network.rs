//! HTTPS and proxies, which only a process's environment can set up. Every server is on loopback.

use std::convert::Infallible;
use std::process::Command;
use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use remand_mock::Reply;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::{TlsAcceptor, rustls};

use crate::support::{Finish, Home, KEY, mock};

/// A server that notes a line for each request.
pub(crate) struct Server {
    pub port: u16,
    log: Log,
    _runtime: Runtime,
}

type Log = Arc<Mutex<Vec<String>>>;

impl Server {
    pub(crate) fn start<F>(serve: impl Fn(TcpStream, Log) -> F + Send + 'static) -> Self
    where
        F: Future<Output = std::io::Result<()>> + Send + 'static,
    {
        let (runtime, log) = (Runtime::new().unwrap(), Log::default());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), log.clone());
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, shared.clone()));
            }
        });
        Self { port, log, _runtime: runtime }
    }

    pub(crate) fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Test CA");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate for `localhost`, and its key. Its CA is written to `ca.pem`.
pub(crate) fn certify_localhost(home: &Home) -> (rcgen::Certificate, KeyPair) {
    let (authority, key) = (authority(), KeyPair::generate().unwrap());
    home.write("ca.pem", authority.pem());
    (CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &authority).unwrap(), key)
}

/// TLS for `localhost`, which offers `protocol`. Its CA is written to `ca.pem`.
#[expect(deprecated, reason = "ring is the provider that the product builds")]
pub(crate) fn tls_acceptor(home: &Home, protocol: &str) -> TlsAcceptor {
    let (leaf, key) = certify_localhost(home);
    let mut config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![leaf.into()], key.into())
        .unwrap();
    config.alpn_protocols = vec![protocol.into()];
    TlsAcceptor::from(Arc::new(config))
}

/// A provider that speaks `protocol` over TLS.
pub(crate) fn https_provider(home: &Home, protocol: &'static str) -> Server {
    let acceptor = tls_acceptor(home, protocol);
    Server::start(move |socket, log| {
        let accepting = acceptor.accept(socket);
        async move {
            let (io, service) =
                (TokioIo::new(accepting.await?), service_fn(move |request| answer(request, log.clone())));
            match protocol {
                "h2" => http2::Builder::new(TokioExecutor::new()).serve_connection(io, service).await,
                _ => http1::Builder::new().serve_connection(io, service).await,
            }
            .map_err(std::io::Error::other)
        }
    })
}

async fn answer(request: Request<Incoming>, log: Log) -> Result<Response<Full<Bytes>>, Infallible> {
    log.lock().unwrap().push(format!("{:?} {:?}", request.version(), request.headers()));
    request.into_body().collect().await.unwrap();
    let reply = json!({"choices": [{"message": {"content": "4"}, "finish_reason": "stop"}]});
    let response = Response::builder().header("content-type", "application/json");
    Ok(response.body(reply.to_string().into()).unwrap())
}

/// A proxy that leads only to `port` on loopback, and notes the head of each connection.
fn proxy_to(port: u16) -> Server {
    Server::start(move |socket, log| async move {
        let (mut client, mut head) = (BufReader::new(socket), String::new());
        while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
        log.lock().unwrap().push(head.clone());
        let mut target = TcpStream::connect(("127.0.0.1", port)).await?;
        if head.starts_with("CONNECT") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        } else {
            target.write_all(head.as_bytes()).await?;
        }
        tokio::io::copy_bidirectional(&mut client, &mut target).await.map(drop)
    })
}

fn run_at(home: &Home, base_url: &str) -> Command {
    let mut command = home.remand(&["run", "--retries", "0", "Crew size?"]);
    command.env("OPENAI_BASE_URL", base_url).env("OPENAI_API_KEY", KEY).env("SSL_CERT_FILE", "ca.pem");
    command
}

/// `ana:secret` in base64.
const LOGIN: &str = "Basic YW5hOnNlY3JldA==";

#[test]
fn https_works_in_both_versions_with_the_users_own_authority() {
    for (protocol, version) in [("h2", "HTTP/2"), ("http/1.1", "HTTP/1.1")] {
        let home = Home::new();
        let provider = https_provider(&home, protocol);
        let ended = run_at(&home, &format!("https://localhost:{}/v1", provider.port)).finish();
        assert_eq!(ended.exits(0).stdout, "4\n");
        assert!(provider.log()[0].starts_with(version) && provider.log()[0].contains(KEY));
    }
}

#[test]
fn a_certificate_that_does_not_hold_gets_no_request() {
    let home = Home::new();
    let provider = https_provider(&home, "h2");
    let port = provider.port;
    run_at(&home, &format!("https://127.0.0.1:{port}/v1")).finish().exits(3).says("not valid for name");
    home.write("ca.pem", authority().pem());
    run_at(&home, &format!("https://localhost:{port}/v1")).finish().exits(3).says("SSL_CERT_FILE");
    assert!(provider.log().is_empty());
}

#[test]
fn https_goes_through_a_tunnel_that_sees_no_key() {
    let home = Home::new();
    let provider = https_provider(&home, "h2");
    let proxy = proxy_to(provider.port);
    let mut command = run_at(&home, &format!("https://localhost:{}/v1", provider.port));
    command.env("HTTPS_PROXY", format!("http://ana:secret@127.0.0.1:{}", proxy.port));
    command.finish().exits(0);
    let head = &proxy.log()[0];
    assert!(head.starts_with(&format!("CONNECT localhost:{} ", provider.port)), "{head}");
    assert!(head.contains(LOGIN) && !head.contains(KEY) && !provider.log()[0].contains(LOGIN));

    command.env("NO_PROXY", "example.com, localhost").finish().exits(0);
    assert_eq!((proxy.log().len(), provider.log().len()), (1, 2));
}

#[test]
fn plain_http_is_forwarded_by_the_proxy() {
    let (home, mock) = (Home::new(), mock([Reply::text("4")]));
    let proxy = proxy_to(mock.address().port());
    let mut command = run_at(&home, &mock.openai_url());
    command.env("http_proxy", format!("http://ana:secret@127.0.0.1:{}", proxy.port));
    command.finish().exits(0);
    let head = &proxy.log()[0];
    assert!(head.starts_with(&format!("POST {}", mock.openai_url())) && head.contains(LOGIN), "{head}");

    command.env("no_proxy", "127.0.0.1").finish().exits(0);
    assert_eq!((proxy.log().len(), mock.requests()[1].header("proxy-authorization")), (1, None));
}

#[test]
fn a_dead_proxy_is_named_without_its_password() {
    let (home, mock) = (Home::new(), mock([]));
    let proxy = Server::start(async |_, _| Ok(()));
    let address = format!("127.0.0.1:{}", proxy.port);
    let mut command = run_at(&home, &mock.openai_url().replace("http:", "https:"));
    let ended = command.env("HTTPS_PROXY", format!("http://ana:secret@{address}")).finish();
    assert!(!ended.exits(3).says(&format!("proxy {address}")).stderr.contains("secret"));
}
