//! What the reader of a stream has been shown, and when they must be told to forget it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use remand_core::dialect::Piece;
use remand_core::{Outcome, Turn};

use crate::Event;
use crate::agent::Job;
use crate::gateway::Outlet;

pub(super) struct Screen<'a> {
    job: &'a Job<'a>,
    /// Whether a check guards against text that must not be seen at all.
    is_held: bool,
    /// Whether the latest request has shown text. Atomic only because requests in flight share it.
    is_dirty: AtomicBool,
    /// The text of paused turns, which the next reply continues.
    carried: String,
    /// A gateway client's live stream, which has no way to forget.
    outlet: Option<&'a Outlet>,
}

impl<'a> Screen<'a> {
    pub(super) fn new(job: &'a Job<'a>) -> Self {
        let outlet = job.relay.filter(|relay| relay.is_live).and_then(|relay| relay.outlet.as_ref());
        Self { job, is_held: job.judge.must_hold(), is_dirty: AtomicBool::new(false), carried: String::new(), outlet }
    }

    /// Shows part of a reply as it streams in from `model`.
    pub(super) fn stream(&self, model: &str, piece: Piece<'_>) {
        self.show(piece.text);
        if let Some(outlet) = self.outlet {
            outlet.offer(model, piece);
        }
    }

    /// Whether the reader has text that cannot be withdrawn.
    pub(super) fn is_committed(&self) -> bool {
        self.outlet.is_some_and(Outlet::has_begun)
    }

    /// Tells a gateway client's stream how many requests there have been.
    pub(super) fn count(&self, outcome: &Outcome) {
        if let Some(outlet) = self.job.relay.and_then(|relay| relay.outlet.as_ref()) {
            outlet.next_request(&outcome.id, outcome.calls);
        }
    }

    pub(super) fn show(&self, text: &str) {
        if self.job.is_streamed && !self.is_held && !text.is_empty() {
            self.is_dirty.store(true, Relaxed);
            self.job.observers.emit(|| Event::Text { text: text.to_owned(), unjudged: self.job.is_judged() });
        }
    }

    /// Shows a reply that came whole although a stream was asked for.
    pub(super) fn show_unless_streamed(&self, text: &str) {
        if !self.is_dirty.load(Relaxed) {
            self.show(text);
        }
    }

    /// Lets the text of a turn that is not the last stand.
    pub(super) fn keep(&mut self, turn: &Turn) {
        self.is_dirty = false.into();
        if turn.calls.is_empty() {
            self.carried += &turn.text;
        } else {
            self.carried.clear();
        }
    }

    /// A draft is over, so nothing of it is carried into the next.
    pub(super) fn end_draft(&mut self) {
        *self.is_dirty.get_mut() |= self.job.is_streamed && !self.is_held && !self.carried.is_empty();
        self.carried.clear();
    }

    /// Withdraws what the last request showed, before another starts.
    pub(super) fn restart(&self) {
        if self.is_dirty.load(Relaxed) {
            self.job.observers.emit(|| Event::Restart);
            self.show(&self.carried);
            self.is_dirty.store(false, Relaxed);
        }
    }

    /// Shows a held answer, now that it has passed.
    pub(super) fn release(&self, text: &str) {
        if self.job.is_streamed && self.is_held {
            self.job.observers.emit(|| Event::Text { text: text.to_owned(), unjudged: false });
        }
    }
}
