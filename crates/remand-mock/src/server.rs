//! The listening socket, its thread, and the handle that a test holds.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io, process};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::sync::oneshot;

use crate::service::Service;
use crate::{Received, Reply, Script};

/// Deep enough for a load test that opens all its connections at once.
const BACKLOG: u32 = 8192;
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// A running provider.
///
/// It has its own thread and runtime, so it works the same from sync and async code, even with tokio's clock paused.
/// Dropping it closes the port and every open connection.
pub struct Mock {
    address: SocketAddr,
    service: Arc<Service>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    process: u32,
}

impl Mock {
    /// Plays `replies` in order on a free loopback port. The last one repeats.
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> io::Result<Self> {
        Self::play(Script { replies: replies.into_iter().collect(), ..Script::default() })
    }

    /// Plays `script` on a free loopback port.
    pub fn play(script: Script) -> io::Result<Self> {
        Self::serve(script, (Ipv4Addr::LOCALHOST, 0))
    }

    /// Plays `script` on `address`.
    ///
    /// # Errors
    /// If the address cannot be bound, or with [`io::ErrorKind::InvalidInput`] if a value in the script is out of range.
    pub fn serve(script: Script, address: impl ToSocketAddrs) -> io::Result<Self> {
        script.check().map_err(|why| io::Error::new(io::ErrorKind::InvalidInput, why))?;
        let address = address.to_socket_addrs()?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let service = Arc::new(Service::new(script));
        let (report, bound) = mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let serving = Arc::clone(&service);
        // The runtime lives and dies on this thread: tokio panics if one is dropped inside another.
        let thread = thread::Builder::new().name("remand-mock".into()).spawn(move || match listen(address) {
            Ok((runtime, listener)) => {
                _ = report.send(listener.local_addr());
                runtime.spawn(accept(listener, serving));
                _ = runtime.block_on(stopped);
            }
            Err(error) => _ = report.send(Err(error)),
        })?;
        let address = bound
            .recv()
            .map_err(io::Error::other)?
            .map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}")))?;
        Ok(Self { address, service, running: Some((stop, thread)), process: process::id() })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http://127.0.0.1:PORT`, the base URL for an Anthropic client.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// `http://127.0.0.1:PORT/v1`, the base URL for an OpenAI client.
    pub fn openai_url(&self) -> String {
        format!("{}/v1", self.url())
    }

    /// How many requests have arrived, refused ones included.
    pub fn count(&self) -> usize {
        self.service.log().count
    }

    /// The latest requests, oldest first: at most 10,000, and 64 MiB of bodies.
    pub fn requests(&self) -> Vec<Received> {
        let entries = self.service.log().entries.clone();
        entries.into_iter().map(Received::from).collect()
    }

    /// How many requests are being served now. It falls when a client hangs up.
    pub fn open(&self) -> usize {
        self.service.gauge.now()
    }

    /// The most requests that were ever open at once.
    pub fn peak_open(&self) -> usize {
        self.service.gauge.peak()
    }

    /// How many connections have been accepted.
    pub fn connections(&self) -> usize {
        self.service.connections.load(Relaxed)
    }

    /// Plays these replies from now on, in place of the sequence and the rules. The count and the log carry on.
    ///
    /// A reply with a value out of range is played as a 400 that names the value.
    pub fn replace(&self, replies: impl IntoIterator<Item = Reply>) {
        let playable = |reply: Reply| match reply.check() {
            Ok(()) => reply,
            Err(why) => Reply::raw(400, [("content-type", "text/plain")], format!("the mock's script is wrong: {why}")),
        };
        let replies: Vec<Reply> = replies.into_iter().map(playable).collect();
        self.service.player().load(replies);
    }
}

impl fmt::Debug for Mock {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Mock").field("address", &self.address).field("count", &self.count()).finish()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        match self.running.take() {
            Some((stop, thread)) if self.process == process::id() => {
                drop(stop);
                _ = thread.join();
            }
            // A forked child has no such thread, and would wait for it for ever.
            inherited => std::mem::forget(inherited),
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<(Runtime, TcpListener)> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Lets a provider that "went down" come back on the same port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let listener = runtime.block_on(async { socket.listen(BACKLOG) })?;
    Ok((runtime, listener))
}

async fn accept(listener: TcpListener, service: Arc<Service>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(converse(stream, Arc::clone(&service)))),
            // Out of file descriptors, most likely; some will come free.
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

async fn converse(mut stream: TcpStream, service: Arc<Service>) {
    service.connections.fetch_add(1, Relaxed);
    _ = stream.set_nodelay(true);
    let respond = service_fn(|request| service.respond(request));
    let ended = http1::Builder::new().serve_connection(TokioIo::new(&mut stream), respond).await;
    if ended.is_err_and(|error| error.is_user() && !error.is_body_write_aborted()) {
        // Closing with no linger sends RST instead of FIN.
        _ = stream.set_zero_linger();
    }
}
