//! The events of a live stream, on their way from a run to its client.

use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use remand_core::dialect::{EventKind, Piece, Protocol};
use remand_core::relay::Writer;

use super::delivery::writer;
use crate::support::lock;

/// Holds the events that a run has released. The task that polls the run takes them after each poll,
/// so a client that reads slowly slows the run instead of filling memory.
#[derive(Clone, Debug)]
pub struct EventBuffer(Arc<Mutex<State>>);

#[derive(Debug)]
pub(super) struct State {
    protocol: Protocol,
    ready: Vec<u8>,
    id: String,
    calls: u32,
    /// Set by a tool call or a finish reason: from there on, all waits until the reply is known to be whole.
    pub is_holding: bool,
    pub has_begun: bool,
    /// There if the text is being translated.
    pub writer: Option<Writer>,
}

impl EventBuffer {
    pub(super) fn new(protocol: Protocol) -> Self {
        let state = State {
            protocol,
            ready: Vec::new(),
            id: String::new(),
            calls: 0,
            is_holding: false,
            has_begun: false,
            writer: None,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    /// The events released since the last take.
    pub fn take(&self) -> Bytes {
        std::mem::take(&mut self.lock().ready).into()
    }

    /// The run's id, and how many requests it has made so far.
    pub fn progress(&self) -> (String, u32) {
        let state = self.lock();
        (state.id.clone(), state.calls)
    }

    /// Whether the client has part of an answer, so that no other may follow.
    pub(super) fn has_begun(&self) -> bool {
        self.lock().has_begun
    }

    pub(super) fn next_request(&self, id: &str, calls: u32) {
        let mut state = self.lock();
        id.clone_into(&mut state.id);
        (state.calls, state.is_holding) = (calls, false);
    }

    /// Releases what may go now. Before the first text nothing does, so a break until then is never seen.
    pub(super) fn offer(&self, model: &str, piece: Piece<'_>) {
        let state = &mut *self.lock();
        state.is_holding |= piece.event_kind > EventKind::Text;
        if state.is_holding || !(state.has_begun || piece.event_kind == EventKind::Text) {
            return;
        }
        state.has_begun = true;
        match piece.unsent {
            Some(events) => state.ready.append(events),
            None => state
                .writer
                .get_or_insert_with(|| writer(state.protocol, &state.id, model))
                .text(piece.text, &mut state.ready),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}
