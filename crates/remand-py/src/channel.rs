//! The two-way channel between a run and Python: messages go out, and the results of callbacks come back.

use std::collections::{HashMap, VecDeque};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use remand::{Event, Outcome, Status};
use tokio::sync::oneshot;

use crate::exception::Raised;
use crate::waker::LoopWaker;
use crate::{json, lock};

/// The id under which Python keeps one of its callables.
pub(crate) type Slot = u64;

/// How a call ended: the JSON of what it returned, or what it raised.
pub(crate) type Answer = Result<String, Raised>;

/// One message to Python. Each of the last four ends its task.
#[pyclass(frozen, module = "remand._native")]
pub(crate) enum Message {
    /// Call this slot with this JSON, and answer under `id`.
    Call {
        id: u64,
        slot: Slot,
        json: String,
    },
    /// Stop that call if it can be stopped, and answer once it has ended.
    Cancel {
        id: u64,
    },
    /// For the hook in this slot or, with none, for the reader of a stream.
    Event {
        slot: Option<Slot>,
        json: String,
        line: String,
    },
    /// A text event. It is the most frequent, so it skips JSON.
    Text {
        slot: Option<Slot>,
        text: String,
        unjudged: bool,
    },
    /// The fields of a log line.
    Log {
        level: u32,
        json: String,
    },
    /// A run's span, which has ended, with all that are within it.
    Span {
        json: String,
    },
    /// The head of an HTTP reply. If it `is_live`, its run goes on while its chunks come.
    Reply {
        status: u16,
        headers: Vec<(String, Vec<u8>)>,
        is_live: bool,
    },
    Chunk {
        data: Vec<u8>,
        /// Whether `Done` follows at once.
        is_last: bool,
    },
    /// `ending` picks the exception, so that an outcome need not be parsed until it is read.
    Done {
        ending: String,
        output: Option<String>,
        json: String,
        /// What the run adds to a history, as JSON.
        messages: Option<String>,
    },
    /// The work could not start.
    Invalid {
        message: String,
    },
    Cancelled {},
    Panicked {},
}

impl Message {
    pub(crate) fn event(slot: Option<Slot>, event: &Event) -> Self {
        match event {
            Event::Text { text, unjudged, .. } => Self::Text { slot, text: text.clone(), unjudged: *unjudged },
            _ => Self::Event { slot, json: json(event), line: event.to_string() },
        }
    }
}

impl From<Outcome> for Message {
    fn from(outcome: Outcome) -> Self {
        let messages = (!outcome.turns.is_empty()).then(|| json(&outcome.new_messages()));
        Self::Done { ending: ending(&outcome).into(), json: json(&outcome), output: outcome.output, messages }
    }
}

pub(crate) fn ending(outcome: &Outcome) -> &'static str {
    match outcome.status {
        Status::Accepted => "accepted",
        Status::Fallback => "fallback",
        _ if outcome.was_rejected() => "rejected",
        _ if outcome.timed_out() => "timeout",
        _ => "failed",
    }
}

/// What the caller of one run listens for.
#[derive(Clone, Copy)]
pub(crate) struct Listening {
    /// The lowest level that is logged, as Python numbers them.
    pub log_level: u32,
    pub is_traced: bool,
}

#[derive(Default)]
pub(crate) struct Channel {
    state: Mutex<State>,
    arrival: Condvar,
    /// Set as its task starts.
    pub listening: OnceLock<Listening>,
}

#[derive(Default)]
struct State {
    messages: VecDeque<Message>,
    /// The next message wakes this loop, once, with this token.
    waker: Option<(LoopWaker, usize)>,
    /// Whether a thread is blocked in [`Channel::wait`].
    has_waiter: bool,
    calls: HashMap<u64, oneshot::Sender<Answer>>,
    last_id: u64,
}

impl Channel {
    pub(crate) fn send(&self, message: Message) {
        let (waker, has_waiter) = {
            let mut state = lock(&self.state);
            state.messages.push_back(message);
            (state.waker.take(), std::mem::take(&mut state.has_waiter))
        };
        if let Some((waker, token)) = waker {
            waker.wake(token);
        }
        if has_waiter {
            self.arrival.notify_all();
        }
    }

    /// As [`send`](Self::send), for a message that another will follow at once. It spares Python a wake-up.
    pub(crate) fn queue(&self, message: Message) {
        lock(&self.state).messages.push_back(message);
    }

    /// The next message. If there is none, `waker` wakes its loop when one arrives.
    pub(crate) fn take(&self, waker: Option<(LoopWaker, usize)>) -> Option<Message> {
        let mut state = lock(&self.state);
        let message = state.messages.pop_front();
        state.waker = waker.filter(|_| message.is_none());
        message
    }

    pub(crate) fn wait(&self, timeout: Duration) -> Option<Message> {
        let is_empty = |state: &mut State| {
            state.has_waiter = state.messages.is_empty();
            state.has_waiter
        };
        let waited = self.arrival.wait_timeout_while(lock(&self.state), timeout, is_empty);
        waited.unwrap_or_else(PoisonError::into_inner).0.messages.pop_front()
    }

    /// Has Python call `slot`. Dropping the [`OpenCall`] asks Python to stop, and the answer still comes.
    pub(crate) fn call(&self, slot: Slot, json: String) -> (OpenCall<'_>, impl Future<Output = Answer> + use<>) {
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut state = lock(&self.state);
            state.last_id += 1;
            let id = state.last_id;
            state.calls.insert(id, sender);
            id
        };
        self.send(Message::Call { id, slot, json });
        (OpenCall { channel: self, id }, async { answer.await.unwrap_or(Err(Raised::Stopped)) })
    }

    pub(crate) fn answer(&self, id: u64, answer: Answer) {
        let call = lock(&self.state).calls.remove(&id);
        _ = call.map(|call| call.send(answer));
    }
}

pub(crate) struct OpenCall<'a> {
    channel: &'a Channel,
    id: u64,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        let is_unanswered = lock(&self.channel.state).calls.contains_key(&self.id);
        if is_unanswered {
            self.channel.send(Message::Cancel { id: self.id });
        }
    }
}
