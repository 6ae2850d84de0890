//! Reads request bodies, within a limit for each and a limit for all together.

use std::fmt::Display;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use http::{HeaderMap, header};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use remand::internal::gateway::{MemoryBudget, Problem, Reservation};
use tokio::time::{Instant, timeout, timeout_at};

use crate::{App, reply};

/// Beyond its first `client_timeout`, a client must send at least this many bytes a second.
const SLOWEST_BYTES_PER_SECOND: usize = 16 << 10;

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

/// Text to judge counts this many times its size. Its index really takes about twice that, just as a body in
/// flight takes about twice what is counted for it.
const JUDGING_WEIGHT: usize = 12;

const SMALL_CHUNK_BYTES: usize = 4 << 10;
const INFLATED_STEP_BYTES: u64 = 256 << 10;

/// The requests in flight, and the memory that they hold.
#[derive(Debug)]
pub(crate) struct Load {
    requests: AtomicUsize,
    pub memory: MemoryBudget,
}

impl Load {
    pub(crate) fn within(bytes: usize) -> Self {
        Self { requests: AtomicUsize::new(0), memory: MemoryBudget::new(bytes) }
    }
}

/// One request's part of the load, given back when dropped.
#[derive(Debug)]
pub(crate) struct Permit {
    load: Arc<Load>,
    memory: Reservation,
}

impl Permit {
    fn add(&mut self, bytes: usize) -> Result<(), Problem> {
        if self.memory.grow_to(self.memory.bytes() + bytes) { Ok(()) } else { Err(overloaded()) }
    }

    /// Reserves the memory to judge `bytes` of text, capped so that a single request always fits.
    pub(crate) fn add_judging(&mut self, bytes: usize) -> Result<(), Problem> {
        self.add((bytes * JUDGING_WEIGHT).min(self.memory.largest().saturating_sub(self.memory.bytes())))
    }
}

fn overloaded() -> Problem {
    Problem::new(503, "overloaded", "the server has too much in hand; try again shortly")
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.load.requests.fetch_sub(1, Relaxed);
    }
}

/// The whole body, if it is within `limit` bytes and the server has room for it.
pub(crate) async fn read(app: &App, mut body: Body, limit: usize) -> Result<(Bytes, Permit), Problem> {
    let read = collect(app, &mut body, limit).await;
    if read.as_ref().is_err_and(|problem| matches!(problem.status, 413 | 503)) {
        // Most clients finish sending before they read, and would see a reset in place of the refusal.
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
    read
}

/// As [`read`], for a request to the gateway, which a coding client may have compressed.
pub(crate) async fn read_encoded(app: &App, headers: &HeaderMap, body: Body) -> Result<(Bytes, Permit), Problem> {
    let limit = app.limits.body_bytes;
    let (body, permit) = read(app, body, limit).await?;
    let encoding = headers.get(header::CONTENT_ENCODING).map(|name| name.as_bytes().trim_ascii().to_ascii_lowercase());
    let Some(encoding) = encoding.filter(|name| name != b"identity") else { return Ok((body, permit)) };
    let inflating = tokio::task::spawn_blocking(move || inflate(&encoding, &body, limit, permit));
    inflating.await.map_err(reply::invalid)?
}

/// What comes out counts against the same limits as what came in.
fn inflate(encoding: &[u8], body: &[u8], limit: usize, mut permit: Permit) -> Result<(Bytes, Permit), Problem> {
    let corrupt = |error: &dyn Display| reply::invalid(format_args!("the body cannot be decompressed: {error}"));
    let mut decoder: Box<dyn Read> = match encoding {
        b"gzip" => Box::new(flate2::read::MultiGzDecoder::new(body)),
        b"zstd" => Box::new(ruzstd::decoding::StreamingDecoder::new(body).map_err(|error| corrupt(&error))?),
        _ => {
            return Err(Problem::new(
                415,
                "unsupported_encoding",
                "send the body plain, or compress it with gzip or zstd",
            ));
        }
    };
    let mut plain = Vec::new();
    loop {
        let read =
            decoder.by_ref().take(INFLATED_STEP_BYTES).read_to_end(&mut plain).map_err(|error| corrupt(&error))?;
        permit.add(read)?;
        match read {
            _ if plain.len() > limit => return Err(too_large(limit)),
            0 => return Ok((plain.into(), permit)),
            _ => {}
        }
    }
}

fn too_large(limit: usize) -> Problem {
    let limit = if limit < 1 << 20 { format!("{} KiB", limit >> 10) } else { format!("{} MiB", limit >> 20) };
    Problem::new(413, "request_too_large", format!("the body is larger than the limit of {limit}; send less"))
}

/// Bytes count as they arrive, so a client cannot reserve memory with a `Content-Length` alone.
async fn collect(app: &App, body: &mut Body, limit: usize) -> Result<(Bytes, Permit), Problem> {
    let too_slow = |_| Problem::new(408, "request_timeout", "the body came too slowly");

    let mut permit = Permit { load: app.load.clone(), memory: app.load.memory.reservation() };
    if app.load.requests.fetch_add(1, Relaxed) >= app.limits.requests {
        return Err(overloaded());
    }
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let (mut chunks, mut started) = (Chunks::default(), None);
    while !body.is_end_stream() {
        // Most bodies have arrived with their head, and need no timer.
        let frame = if let Some(frame) = body.frame().now_or_never() {
            frame
        } else {
            let earned = Duration::from_secs((permit.memory.bytes() / SLOWEST_BYTES_PER_SECOND) as u64);
            let now = Instant::now();
            let due = now.min(*started.get_or_insert(now) + earned) + app.limits.client_timeout;
            timeout_at(due, body.frame()).await.map_err(too_slow)?
        };
        let Some(frame) = frame else { break };
        let chunk = frame
            .map_err(|error| reply::invalid(format_args!("the body broke off: {error}")))?
            .into_data()
            .unwrap_or_default();
        permit.add(chunk.len())?;
        if permit.memory.bytes() > limit {
            return Err(too_large(limit));
        }
        chunks.push(chunk);
    }
    Ok((chunks.join(), permit))
}

/// A body's pieces, which are copied only if there are several.
#[derive(Default)]
struct Chunks {
    kept: Vec<Bytes>,
    /// Small chunks after the first are copied here, since keeping each would cost more than its bytes.
    gathered: BytesMut,
}

impl Chunks {
    fn push(&mut self, chunk: Bytes) {
        if chunk.len() < SMALL_CHUNK_BYTES && !self.kept.is_empty() {
            return self.gathered.extend_from_slice(&chunk);
        }
        self.kept.extend((!self.gathered.is_empty()).then(|| self.gathered.split().freeze()));
        self.kept.push(chunk);
    }

    fn join(mut self) -> Bytes {
        self.kept.extend((!self.gathered.is_empty()).then(|| self.gathered.freeze()));
        if self.kept.len() == 1 { self.kept.remove(0) } else { self.kept.concat().into() }
    }
}
