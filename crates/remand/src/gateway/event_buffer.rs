//! The events of a stream, on their way from a run to its client.
//!
//! A provider's own events are passed on as they are for as long as that can be done. A [`Writer`] takes over when
//! Remand has something to put in: another reply's text, a sentence that has passed, a keep-alive or an error.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use bytes::Bytes;
use http::HeaderMap;
use memchr::memmem::Finder;
use remand_core::Usage;
use remand_core::dialect::{EventKind, Piece, Protocol, Reply, Wire};
use remand_core::relay::{Problem, Writer};
use serde_json::Value;

use super::delivery::{model_id, writer};
use crate::support::lock;

/// A comment, which every client of server-sent events skips.
const KEEP_ALIVE: &[u8] = b": keep-alive\n\n";

static DATA: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("data:"));

/// Holds the events that a run has released. The task that polls the run takes them after each poll,
/// so a client that reads slowly slows the run instead of filling memory.
#[derive(Clone, Debug)]
pub struct EventBuffer {
    state: Arc<Mutex<State>>,
    pub(super) reply_headers: Arc<Mutex<HeaderMap>>,
}

#[derive(Debug)]
pub(super) struct State {
    protocol: Protocol,
    ready: Vec<u8>,
    id: String,
    calls: u32,
    /// The model that was asked for, and then the one that is writing.
    model: String,
    /// Set by a tool call or a finish reason: from there on, all waits until the reply is known to be whole.
    pub is_holding: bool,
    /// The text that has been released.
    pub sent: String,
    /// Whether any output has been released, be it only reasoning.
    pub has_output: bool,
    pub is_unjoinable: bool,
    /// What a writer needs to take over: the provider's events so far, with only the first of each run of deltas.
    outline: Vec<u8>,
    /// The latest delta, for its sequence number, and its kind.
    last_delta: (Vec<u8>, EventKind),
    writer: Option<Writer>,
    /// With sentences held: the events before the reply's text.
    opening: Vec<Value>,
    /// With sentences held: the bytes of text that were sent, or taken off the wire to be sent.
    taken: usize,
}

impl EventBuffer {
    pub(super) fn new(protocol: Protocol, model: &str) -> Self {
        let state = State {
            protocol,
            ready: Vec::new(),
            id: String::new(),
            calls: 0,
            model: model.to_owned(),
            is_holding: false,
            sent: String::new(),
            has_output: false,
            is_unjoinable: false,
            outline: Vec::new(),
            last_delta: (Vec::new(), EventKind::Idle),
            writer: None,
            opening: Vec::new(),
            taken: 0,
        };
        Self { state: Arc::new(Mutex::new(state)), reply_headers: Arc::default() }
    }

    /// The events released since the last take.
    pub fn take(&self) -> Bytes {
        std::mem::take(&mut self.lock().ready).into()
    }

    /// What shows the client that its request is still being worked on.
    pub fn keep_alive(&self) -> Bytes {
        let mut state = self.lock();
        if state.protocol != Protocol::Responses {
            return KEEP_ALIVE.into();
        }
        let mut events = Vec::new();
        state.writer().0.keep_alive(&mut events);
        events.into()
    }

    /// The events that end the stream with an error.
    pub fn failure(&self, problem: &Problem) -> Bytes {
        let mut events = Vec::new();
        self.lock().writer().0.fail(problem, &mut events);
        events.into()
    }

    /// The run's id, how many requests it has made so far, and the headers of the latest reply.
    pub fn progress(&self) -> (String, u32, HeaderMap) {
        let state = self.lock();
        (state.id.clone(), state.calls, std::mem::take(&mut lock(&self.reply_headers)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    pub(super) fn next_request(&mut self, id: &str, calls: u32) {
        id.clone_into(&mut self.id);
        self.calls = calls;
    }

    /// Forgets what was held of the last reply.
    pub(super) fn next_reply(&mut self) {
        (self.is_holding, self.taken) = (false, self.sent.len());
        self.opening.clear();
    }

    /// Releases `piece`, unless it must wait. Until output begins nothing is released, so a break is never seen.
    pub(super) fn offer(&mut self, model: &str, piece: Piece<'_>, shows_reasoning: bool) {
        self.is_holding |= piece.event_kind > EventKind::Text;
        let is_due =
            piece.event_kind == EventKind::Text || (piece.unsent.is_some() && (shows_reasoning || self.has_output));
        if self.is_holding || !is_due {
            return;
        }
        self.begin_output(model);
        match (piece.unsent, &mut self.writer) {
            (Some(events), None) => {
                let is_lone = DATA.find_iter(events).nth(1).is_none();
                let (delta, kind) = &mut self.last_delta;
                delta.clear();
                let is_delta = is_lone && std::mem::replace(kind, piece.event_kind) == piece.event_kind;
                (if is_delta { delta } else { &mut self.outline }).extend_from_slice(events);
                self.ready.append(events);
            }
            (Some(events), Some(writer)) => {
                writer.pass_on(Wire::events(&std::mem::take(events)), piece.text.len(), None, &mut self.ready);
            }
            (None, _) => {
                let (writer, ready) = self.writer();
                writer.text(piece.text, ready);
            }
        }
        self.sent += piece.text;
    }

    /// Takes the text of `piece` off the wire, to be released by the sentence. Text after anything else waits for the
    /// whole reply, and so does all of it unless the events that open it `may_show`.
    pub(super) fn hold(&mut self, piece: Piece<'_>, may_show: impl FnOnce(&[u8]) -> bool) {
        self.is_holding |= piece.event_kind > EventKind::Text;
        if self.is_holding || piece.event_kind != EventKind::Text {
            return;
        }
        if let Some(unsent) = piece.unsent {
            let mut events = Vec::from_iter(Wire::events(unsent));
            let is_plain_delta = events.pop().is_some_and(|delta| delta["content_block"].is_null());
            self.is_holding = !is_plain_delta || (!events.is_empty() && (self.taken > 0 || !may_show(unsent)));
            if self.is_holding {
                return;
            }
            self.opening.append(&mut events);
            unsent.clear();
        }
        self.taken += piece.text.len();
    }

    /// Releases text that was held and has passed.
    pub(super) fn release(&mut self, model: &str, text: &str) {
        self.is_holding |= self.sent.len() + text.len() > self.taken;
        if !self.is_holding {
            self.write_held(model, text);
        }
    }

    fn write_held(&mut self, model: &str, text: &str) {
        self.begin_output(model);
        let opening = std::mem::take(&mut self.opening);
        let (writer, ready) = self.writer();
        writer.pass_on(opening.into_iter(), 0, None, ready);
        writer.text(text, ready);
        self.sent += text;
    }

    /// Ends the stream with the rest of the provider's own events, which `usage` corrects.
    pub(super) fn end_as_written(
        &mut self,
        model: &str,
        reply: &Reply,
        mut unsent: Vec<u8>,
        has_terminator: bool,
        usage: Option<Usage>,
    ) -> Vec<u8> {
        if let Some(held) = reply.turn.text.get(self.sent.len()..self.taken).filter(|held| !held.is_empty()) {
            self.write_held(model, held);
        }
        let is_untouched = self.writer.is_none() && usage.is_none();
        // That of Chat Completions is no event, so it is lost when events are rewritten.
        let keeps_terminator = has_terminator && (is_untouched || self.protocol != Protocol::Chat);
        if !is_untouched {
            let (writer, ready) = self.writer();
            writer.pass_on(Wire::events(&unsent), 0, usage, ready);
            unsent.clear();
        }
        unsent.extend_from_slice(if keeps_terminator { b"" } else { Writer::terminator(self.protocol).as_bytes() });
        unsent
    }

    /// The id under which Remand began the response, if it did.
    pub(super) fn own_response_id(&self) -> Option<String> {
        self.writer.as_ref().map(Writer::response_id)
    }

    pub(super) fn begin_output(&mut self, model: &str) {
        self.has_output = true;
        if self.model != model {
            model.clone_into(&mut self.model);
            self.writer.iter_mut().for_each(|writer| writer.set_model(model_id(model)));
        }
    }

    /// The writer, which takes over where the stream stands, and where its events go.
    pub(super) fn writer(&mut self) -> (&mut Writer, &mut Vec<u8>) {
        let writer = self.writer.get_or_insert_with(|| {
            let mut writer = writer(self.protocol, &self.id, &self.model);
            let events = [std::mem::take(&mut self.outline), std::mem::take(&mut self.last_delta.0)].concat();
            writer.resume(Wire::events(&events), self.sent.len());
            writer
        });
        (writer, &mut self.ready)
    }
}
