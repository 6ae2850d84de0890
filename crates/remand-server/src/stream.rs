//! Streams a run to its client. The run lives inside the response's body, so it goes on only as the
//! client reads, and a client that hangs up drops it.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderValue, StatusCode, header};
use hyper::body::Frame;
use remand::internal::gateway::{Delivery, EventBuffer, Payload, Problem};
use tokio::time::{Instant, Sleep, sleep};

use crate::body::Permit;
use crate::reply;

pub(crate) const EVENTS: &str = "text/event-stream";

pub(crate) type Run = BoxFuture<'static, Result<Delivery, Problem>>;

/// How a streamed request begins.
pub(crate) enum Start {
    /// The response streams the rest of the run.
    Streaming(Response),
    /// The run ended before anything was sent, so it can have an ordinary reply with the right status.
    Ended(Box<Delivery>),
}

/// Waits for the first events, the first keep-alive or the end of the run.
pub(crate) async fn start(
    run: Run,
    buffer: EventBuffer,
    permit: Option<Permit>,
    keep_alive: Duration,
) -> Result<Start, Problem> {
    let mut events = Events {
        run: Some(run),
        buffer,
        first: None,
        keep_alive,
        idle_timer: Box::pin(sleep(keep_alive)),
        _permit: permit,
    };
    match poll_fn(|cx| events.poll_next(cx)).await {
        Some(Next::End(released, delivery)) => {
            let mut delivery = (*delivery)?;
            match &mut delivery.payload {
                Payload::Events(rest) if !released.is_empty() => *rest = [&released[..], rest].concat().into(),
                // No text has been sent yet, so an error can still be an ordinary HTTP error.
                Payload::Events(_) | Payload::Json(_) | Payload::Problem(_) => {}
            }
            return Ok(Start::Ended(Box::new(delivery)));
        }
        Some(Next::More(bytes)) => events.first = Some(bytes),
        None => {}
    }
    let (id, calls, provider_headers) = events.buffer.progress();
    let mut response = reply::with_body(StatusCode::OK, EVENTS, Body::new(events));
    let headers = response.headers_mut();
    reply::label(headers, &id, "streaming", calls);
    reply::pass_on(headers, &provider_headers);
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // Asks a reverse proxy not to buffer the events.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    Ok(Start::Streaming(response))
}

struct Events {
    run: Option<Run>,
    buffer: EventBuffer,
    /// Taken from the buffer before the headers were sent.
    first: Option<Bytes>,
    keep_alive: Duration,
    idle_timer: Pin<Box<Sleep>>,
    _permit: Option<Permit>,
}

enum Next {
    More(Bytes),
    /// The last events that the buffer released, and how the run ended.
    End(Bytes, Box<Result<Delivery, Problem>>),
}

impl Events {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Next>> {
        let Some(run) = &mut self.run else { return Poll::Ready(None) };
        let end = run.poll_unpin(cx);
        let mut released = self.buffer.take();
        if let Poll::Ready(end) = end {
            self.run = None;
            return Poll::Ready(Some(Next::End(released, Box::new(end))));
        }
        if released.is_empty() {
            ready!(self.idle_timer.poll_unpin(cx));
            released = self.buffer.keep_alive();
        }
        self.idle_timer.as_mut().reset(Instant::now() + self.keep_alive);
        Poll::Ready(Some(Next::More(released)))
    }
}

impl hyper::body::Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match self.first.take() {
            Some(first) => Some(Next::More(first)),
            None => ready!(self.poll_next(cx)),
        };
        Poll::Ready(next.map(|next| {
            Ok(Frame::data(match next {
                Next::More(bytes) => bytes,
                Next::End(released, end) => match end.map_or_else(Payload::Problem, |delivery| delivery.payload) {
                    Payload::Events(rest) | Payload::Json(rest) => [released, rest].concat().into(),
                    Payload::Problem(problem) => [released, self.buffer.failure(&problem)].concat().into(),
                },
            }))
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.run.is_none() && self.first.is_none()
    }
}
