//! Takes one request from its arrival to its reply.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{future, io};

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::CONTENT_LENGTH;
use hyper::{HeaderMap, Method, Request, Response};
use serde_json::Value;

use crate::playback::{Gauge, Open, Playback};
use crate::player::Player;
use crate::received::{Entry, Log};
use crate::reply::Kind;
use crate::request::{Dialect, ParsedRequest};
use crate::strict::{self, Refusal};
use crate::wire::Rendered;
use crate::{Reply, Script, cloud, prompt};

const MAX_BODY_BYTES: usize = 128 << 20;

pub(crate) struct Service {
    script: Script,
    player: Mutex<Player>,
    log: Mutex<Log>,
    pub(crate) gauge: Arc<Gauge>,
    pub(crate) connections: AtomicUsize,
}

/// A request that does not reach the script.
struct Rejection {
    why: String,
    reply: Box<Reply>,
}

impl Rejection {
    fn new(why: impl Into<String>, reply: Reply) -> Self {
        Self { why: why.into(), reply: Box::new(reply) }
    }

    fn refusing(request: &ParsedRequest, refusal: Refusal) -> Self {
        let reply = request.refuse(&refusal);
        Self::new(refusal.message, reply)
    }
}

impl Service {
    pub(crate) fn new(script: Script) -> Self {
        let player = Mutex::new(Player::new(&script));
        Self { script, player, log: Mutex::default(), gauge: Arc::default(), connections: AtomicUsize::new(0) }
    }

    pub(crate) fn player(&self) -> MutexGuard<'_, Player> {
        self.player.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An error resets the connection. hyper drops this future when the client hangs up.
    pub(crate) async fn respond(&self, request: Request<Incoming>) -> io::Result<Response<Playback>> {
        let (head, body) = request.into_parts();
        let bytes = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(io::Error::other)?.to_bytes();
        let open = self.gauge.enter();
        let entry = Entry { uri: head.uri, headers: head.headers, body: bytes, at: Instant::now(), refused: None };
        let (reply, rendered) = self.decide(&head.method, entry);

        let wait = self.script.latency + reply.delay;
        if wait > 0.0 {
            tokio::time::sleep(Duration::from_secs_f64(wait)).await;
        }
        match rendered {
            Some(rendered) => response(&reply, rendered, open).map_err(io::Error::other),
            None if reply.kind == Kind::Silence => future::pending().await,
            None => Err(io::ErrorKind::ConnectionReset.into()),
        }
    }

    fn decide(&self, method: &Method, mut entry: Entry) -> (Arc<Reply>, Option<Rendered>) {
        let (mut body, malformed) = match serde_json::from_slice::<Value>(&entry.body) {
            Ok(body) => (body, None),
            Err(error) => (Value::Null, Some(Refusal::invalid(format!("The body is not valid JSON: {error}.")))),
        };
        let unwrapped = malformed
            .map_or_else(|| cloud::unwrap(entry.uri.path(), &entry.headers, &mut body).map_err(Refusal::invalid), Err);
        let dialect = Dialect::at(entry.uri.path()).filter(|_| method == Method::POST);
        let request = ParsedRequest::new(dialect.unwrap_or(Dialect::Chat), &self.script, &body);
        let admitted = match (dialect, unwrapped) {
            (None, _) => Err(Rejection::refusing(&request, Refusal::unknown_url(method, entry.uri.path()))),
            (_, Err(refusal)) => Err(Rejection::refusing(&request, refusal)),
            (_, Ok(headers)) => self.admit(&request, headers.as_ref().unwrap_or(&entry.headers), entry.at),
        };
        let reply = match admitted {
            Ok(()) => self.player().next(&self.script, &entry.body, &body),
            Err(Rejection { why, reply }) => {
                entry.refused = Some(why);
                reply.into()
            }
        };
        self.log().push(entry);
        let rendered = request.render(&reply);
        (reply, rendered)
    }

    fn admit(&self, request: &ParsedRequest, headers: &HeaderMap, at: Instant) -> Result<(), Rejection> {
        if self
            .script
            .key
            .as_deref()
            .is_some_and(|key| !presents_key(headers, key) && !cloud::is_signed_by(headers, key))
        {
            return Err(Rejection::new("the API key is wrong or missing", Reply::auth()));
        }
        if let Some(wait) = self.player().throttle(at) {
            let reply = Reply { retry_after: self.script.rate_limit_hints.then_some(wait), ..Reply::status(429) };
            return Err(Rejection::new("over the rate limit", reply));
        }
        let has_paused = self.player().has_paused;
        strict::check_headers(request, headers)
            .and_then(|()| strict::check(request, has_paused))
            .map_err(|refusal| Rejection::refusing(request, refusal))?;
        if let Some(limit) = self.script.context_limit.filter(|&limit| prompt::tokens(request.body) > limit) {
            return Err(Rejection::new(format!("over the context limit of {limit} tokens"), Reply::overflow()));
        }
        Ok(())
    }
}

fn presents_key(headers: &HeaderMap, key: &str) -> bool {
    [("authorization", "Bearer "), ("x-api-key", ""), ("api-key", "")].into_iter().any(|(name, prefix)| {
        headers.get(name).and_then(|value| value.to_str().ok()?.strip_prefix(prefix)) == Some(key)
    })
}

fn response(reply: &Reply, rendered: Rendered, open: Open) -> hyper::http::Result<Response<Playback>> {
    let mut head = Response::builder().status(rendered.status);
    for (name, value) in &reply.headers {
        head = head.header(name, value);
    }
    let hints = reply.retry_after.into_iter().flat_map(|seconds| {
        let precise = (seconds.fract() > 0.0).then(|| ("retry-after-ms", (seconds * 1000.0).ceil().to_string()));
        [("retry-after", seconds.ceil().to_string())].into_iter().chain(precise)
    });
    let is_set = |head: &hyper::http::response::Builder, name: &str| {
        head.headers_ref().is_some_and(|set| set.contains_key(name))
    };
    for (name, value) in rendered.headers.into_iter().chain(hints) {
        if !is_set(&head, name) {
            head = head.header(name, value);
        }
    }
    // A scripted length may be a lie, and hyper insists that it agrees with a body that knows its own.
    let sized = !rendered.streamed && !is_set(&head, CONTENT_LENGTH.as_str());
    head.body(Playback::new(rendered.events, rendered.tail, sized, reply, open))
}
