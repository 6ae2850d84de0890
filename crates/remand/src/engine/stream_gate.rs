//! What the reader of a stream has been shown, and when they must be told to forget it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use remand_core::dialect::Piece;
use remand_core::{Outcome, Turn};

use super::Job;
use super::Output;
use crate::Event;

pub(super) struct StreamGate<'a> {
    job: &'a Job<'a>,
    /// Whether a check guards against text that must not be seen at all.
    is_held: bool,
    /// Whether the latest request has shown text. Atomic only because requests in flight share it.
    is_dirty: AtomicBool,
    /// The text of paused turns, which the next reply continues.
    carried: String,
}

impl<'a> StreamGate<'a> {
    pub(super) fn new(job: &'a Job<'a>) -> Self {
        Self { job, is_held: job.plan.judge.must_hold(), is_dirty: AtomicBool::new(false), carried: String::new() }
    }

    /// Shows part of a reply as it streams in from `model`.
    pub(super) fn stream(&self, model: &str, piece: Piece<'_>) {
        self.show(piece.text);
        self.job.frontend.output(Output::Piece { model, piece });
    }

    /// Tells the frontend how many requests there have been.
    pub(super) fn count(&self, outcome: &Outcome) {
        self.job.frontend.output(Output::Request { id: &outcome.id, calls: outcome.calls });
    }

    pub(super) fn show(&self, text: &str) {
        if self.job.plan.is_streamed && !self.is_held && !text.is_empty() {
            self.is_dirty.store(true, Relaxed);
            self.job.plan.observers.emit(|| Event::Text { text: text.to_owned(), unjudged: self.job.plan.is_judged() });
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
        *self.is_dirty.get_mut() |= self.job.plan.is_streamed && !self.is_held && !self.carried.is_empty();
        self.carried.clear();
    }

    /// Withdraws what the last request showed, before another starts.
    pub(super) fn restart(&self) {
        if self.is_dirty.load(Relaxed) {
            self.job.plan.observers.emit(|| Event::Restart);
            self.show(&self.carried);
            self.is_dirty.store(false, Relaxed);
        }
    }

    /// Shows a held answer, now that it has passed.
    pub(super) fn release(&self, text: &str) {
        if self.job.plan.is_streamed && self.is_held {
            self.job.plan.observers.emit(|| Event::Text { text: text.to_owned(), unjudged: false });
        }
    }
}
