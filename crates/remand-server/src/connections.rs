//! Accepts connections, drops those of slow clients, and lets running requests finish at the end.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::response::Response;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::Service;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::Limits;

/// Thousands of clients may connect in the same moment.
const BACKLOG: u32 = 8192;
/// The pause before accepting again, when connections or file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(crate) async fn serve(
    listener: TcpListener,
    service: impl Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send + 'static>
    + Clone
    + Send
    + 'static,
    limits: Limits,
    stop: impl Future<Output = ()>,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.client_timeout).max_header_size(limits.header_bytes);
    let (connections, mut stop) = (GracefulShutdown::new(), pin!(stop));
    loop {
        let accept = async {
            loop {
                if connections.count() < limits.connections
                    && let Ok((stream, _)) = listener.accept().await
                {
                    return stream;
                }
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        };
        let stream = tokio::select! {
            stream = accept => stream,
            () = &mut stop => break,
        };
        if tune(&stream, limits.client_timeout).is_ok() {
            // When a client hangs up, hyper drops its handler, and that cancels the upstream request.
            let connection = http.serve_connection(TokioIo::new(stream), service.clone());
            tokio::spawn(connections.watch(connection));
        }
    }
    drop(listener);
    connections.shutdown().await;
}

fn tune(stream: &TcpStream, client_timeout: Duration) -> io::Result<()> {
    // A client that stops reading would otherwise hold its run, which is polled only as it reads, for ever.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(stream).set_tcp_user_timeout(Some(client_timeout))?;
    #[cfg(not(target_os = "linux"))]
    socket2::SockRef::from(stream).set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(client_timeout))?;
    stream.set_nodelay(true)
}
