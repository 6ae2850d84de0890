//! A response body that takes its time, and may never end.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::time::{Sleep, sleep};

use crate::Reply;

const KEEP_ALIVE_PACE: Duration = Duration::from_millis(50);
/// Time for the client to read what was sent, since a reset may discard unread bytes.
const RESET_GRACE: Duration = Duration::from_millis(20);

/// What follows the last event.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tail {
    End,
    Hang,
    Reset,
    Repeat(&'static str),
}

pub(crate) struct Playback {
    events: VecDeque<Bytes>,
    tail: Tail,
    pace: Duration,
    piece_bytes: Option<usize>,
    sized: bool,
    pause: Pause,
    _open: Open,
}

enum Pause {
    None,
    /// Give way once, so that hyper writes what it holds.
    Flush,
    Timer(Pin<Box<Sleep>>),
}

impl Pause {
    fn lasting(duration: Duration) -> Self {
        Self::Timer(Box::pin(sleep(duration)))
    }

    fn poll(&mut self, context: &mut Context) -> Poll<()> {
        match self {
            Self::None => {}
            Self::Flush => {
                *self = Self::None;
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            Self::Timer(timer) => ready!(timer.as_mut().poll(context)),
        }
        *self = Self::None;
        Poll::Ready(())
    }
}

impl Playback {
    pub(crate) fn new(mut events: Vec<Bytes>, tail: Tail, sized: bool, reply: &Reply, open: Open) -> Self {
        events.retain(|event| !event.is_empty());
        Self {
            pause: if events.is_empty() && tail == Tail::Reset { Pause::lasting(RESET_GRACE) } else { Pause::None },
            events: events.into(),
            tail,
            pace: Duration::from_secs_f64(reply.pace),
            piece_bytes: reply.pieces,
            sized: sized && tail == Tail::End && reply.pieces.is_none(),
            _open: open,
        }
    }

    fn pause_after_event(&self) -> Pause {
        match (self.events.is_empty(), self.tail) {
            (true, Tail::End | Tail::Hang) => Pause::None,
            (true, Tail::Reset) => Pause::lasting(RESET_GRACE),
            _ if !self.pace.is_zero() => Pause::lasting(self.pace),
            (true, Tail::Repeat(_)) => Pause::lasting(KEEP_ALIVE_PACE),
            _ if self.piece_bytes.is_some() => Pause::Flush,
            _ => Pause::None,
        }
    }
}

impl Body for Playback {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        ready!(self.pause.poll(context));
        let mut event = match (self.events.pop_front(), self.tail) {
            (Some(event), _) => event,
            (None, Tail::Repeat(filler)) => Bytes::from(filler),
            (None, Tail::End) => return Poll::Ready(None),
            (None, Tail::Hang) => return Poll::Pending,
            (None, Tail::Reset) => {
                return Poll::Ready(Some(Err(io::ErrorKind::ConnectionReset.into())));
            }
        };
        if let Some(size) = self.piece_bytes.filter(|&size| size < event.len()) {
            self.events.push_front(event.split_off(size));
            self.pause = Pause::Flush;
        } else {
            self.pause = self.pause_after_event();
        }
        Poll::Ready(Some(Ok(Frame::data(event))))
    }

    fn size_hint(&self) -> SizeHint {
        if self.sized {
            SizeHint::with_exact(self.events.iter().map(|event| event.len() as u64).sum())
        } else {
            SizeHint::default()
        }
    }
}

/// Counts the requests being served.
#[derive(Default)]
pub(crate) struct Gauge {
    now: AtomicUsize,
    peak: AtomicUsize,
}

/// One request's place in the [`Gauge`], given up on drop.
pub(crate) struct Open(Arc<Gauge>);

impl Gauge {
    pub(crate) fn enter(self: &Arc<Self>) -> Open {
        self.peak.fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
        Open(Arc::clone(self))
    }

    pub(crate) fn now(&self) -> usize {
        self.now.load(SeqCst)
    }

    pub(crate) fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.now.fetch_sub(1, SeqCst);
    }
}
