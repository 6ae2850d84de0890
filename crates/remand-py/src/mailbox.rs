//! What a run has to tell Python, and the answers that it waits for.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use remand::{Event, Fault, Outcome, Status};
use tokio::sync::oneshot;

use crate::doorbell::Doorbell;
use crate::{json, lock};

tokio::task_local! {
    /// The mailbox of the run that is being polled. An agent's callbacks serve all its runs, and
    /// find the right caller by this.
    pub(crate) static MAILBOX: Arc<Mailbox>;
}

/// Python's number for one of its callables.
pub(crate) type Slot = u64;

/// One letter to Python. Each of the last four ends its task.
#[pyclass(frozen, module = "remand._native")]
pub(crate) enum Mail {
    /// Call this slot with this JSON, and answer under `id`.
    Call {
        id: u64,
        slot: Slot,
        json: String,
    },
    /// Nobody waits for that call any longer.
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
    calls: HashMap<u64, oneshot::Sender<Result<String, Fault>>>,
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

    /// Has Python call `slot`. Dropping this future cancels the call.
    pub(crate) async fn call(&self, slot: Slot, json: String) -> Result<String, Fault> {
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut state = lock(&self.state);
            state.last_id += 1;
            let id = state.last_id;
            state.calls.insert(id, sender);
            id
        };
        let _open = OpenCall { mailbox: self, id };
        self.post(Mail::Call { id, slot, json });
        answer.await?
    }

    /// An answer that comes too late is dropped.
    pub(crate) fn answer(&self, id: u64, answer: Result<String, Fault>) {
        let call = lock(&self.state).calls.remove(&id);
        _ = call.map(|call| call.send(answer));
    }
}

struct OpenCall<'a> {
    mailbox: &'a Mailbox,
    id: u64,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        let unanswered = lock(&self.mailbox.state).calls.remove(&self.id);
        if unanswered.is_some() {
            self.mailbox.post(Mail::Cancel { id: self.id });
        }
    }
}
