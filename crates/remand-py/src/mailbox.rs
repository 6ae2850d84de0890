//! What a run has to tell Python, and the answers that it waits for.

use std::collections::{HashMap, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use remand::{Event, Outcome, Status};
use tokio::sync::oneshot;

use crate::callback::Raised;
use crate::doorbell::Doorbell;
use crate::{json, lock};

/// Python's number for one of its callables.
pub(crate) type Slot = u64;

/// How a call ended: the JSON of what it returned, or what it raised.
pub(crate) type Answer = Result<String, Raised>;

/// One letter to Python. Each of the last four ends its task.
#[pyclass(frozen, module = "remand._native")]
pub(crate) enum Mail {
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
    /// The commonest event, spared the way through JSON.
    Text {
        slot: Option<Slot>,
        text: String,
        unjudged: bool,
    },
    /// `ending` picks the exception, so that an outcome need not be parsed until it is read.
    Done {
        ending: String,
        output: Option<String>,
        json: String,
    },
    /// The work could not start.
    Invalid {
        message: String,
    },
    Cancelled {},
    Panicked {},
}

impl Mail {
    pub(crate) fn event(slot: Option<Slot>, event: &Event) -> Self {
        match event {
            Event::Text { text, unjudged, .. } => Self::Text { slot, text: text.clone(), unjudged: *unjudged },
            _ => Self::Event { slot, json: json(event), line: event.to_string() },
        }
    }
}

impl From<Outcome> for Mail {
    fn from(outcome: Outcome) -> Self {
        let ending = match outcome.status {
            Status::Accepted => "accepted",
            Status::Fallback => "fallback",
            _ if outcome.was_rejected() => "rejected",
            _ if outcome.timed_out() => "timeout",
            _ => "failed",
        };
        Self::Done { ending: ending.into(), json: json(&outcome), output: outcome.output }
    }
}

#[derive(Default)]
pub(crate) struct Mailbox {
    state: Mutex<State>,
    arrival: Condvar,
}

#[derive(Default)]
struct State {
    letters: VecDeque<Mail>,
    /// Rung once, by the next letter.
    doorbell: Option<(Doorbell, usize)>,
    is_watched: bool,
    calls: HashMap<u64, oneshot::Sender<Answer>>,
    last_id: u64,
}

impl Mailbox {
    pub(crate) fn post(&self, mail: Mail) {
        let (doorbell, is_watched) = {
            let mut state = lock(&self.state);
            state.letters.push_back(mail);
            (state.doorbell.take(), std::mem::take(&mut state.is_watched))
        };
        if let Some((doorbell, token)) = doorbell {
            doorbell.ring(token);
        }
        if is_watched {
            self.arrival.notify_all();
        }
    }

    /// The next letter. If there is none, `doorbell` is rung when one comes.
    pub(crate) fn take(&self, doorbell: Option<(Doorbell, usize)>) -> Option<Mail> {
        let mut state = lock(&self.state);
        let mail = state.letters.pop_front();
        state.doorbell = doorbell.filter(|_| mail.is_none());
        mail
    }

    pub(crate) fn wait(&self, timeout: Duration) -> Option<Mail> {
        let is_empty = |state: &mut State| {
            state.is_watched = state.letters.is_empty();
            state.is_watched
        };
        let waited = self.arrival.wait_timeout_while(lock(&self.state), timeout, is_empty);
        waited.unwrap_or_else(PoisonError::into_inner).0.letters.pop_front()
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
        self.post(Mail::Call { id, slot, json });
        (OpenCall { mailbox: self, id }, async { answer.await.unwrap_or(Err(Raised::Stopped)) })
    }

    pub(crate) fn answer(&self, id: u64, answer: Answer) {
        let call = lock(&self.state).calls.remove(&id);
        _ = call.map(|call| call.send(answer));
    }
}

pub(crate) struct OpenCall<'a> {
    mailbox: &'a Mailbox,
    id: u64,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        let is_unanswered = lock(&self.mailbox.state).calls.contains_key(&self.id);
        if is_unanswered {
            self.mailbox.post(Mail::Cancel { id: self.id });
        }
    }
}
