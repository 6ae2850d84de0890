//! What the reader of a stream has been shown, and when they must be told to forget it.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use remand_core::dialect::Piece;
use remand_core::{Outcome, Turn, Verdict, reasoning};
use remand_judge::Channel;

use super::Job;
use super::Output;
use crate::Event;
use crate::support::lock;

/// How much of a program's stderr is kept back for the checks that forbid something. The rest is not shown.
const HELD_STDERR_BYTES: usize = 1 << 20;

pub(super) struct StreamGate<'a> {
    job: &'a Job<'a>,
    /// Whether a check guards against text that must not be seen at all.
    is_held: bool,
    /// Whether the latest request has shown text. Atomic only because requests in flight share it.
    is_dirty: AtomicBool,
    /// The text of paused turns, which the next reply continues.
    carried: String,
    /// Of the reply in flight: the filter of its reasoning, and the text that has come through.
    live: Mutex<(reasoning::Filter, String)>,
    held_stderr: Mutex<String>,
}

impl<'a> StreamGate<'a> {
    pub(super) fn new(job: &'a Job<'a>) -> Self {
        let (is_dirty, carried, live, held_stderr) = Default::default();
        Self { job, is_held: job.plan.judge.must_hold(), is_dirty, carried, live, held_stderr }
    }

    /// Shows part of a reply as it streams in from `model`.
    pub(super) fn stream(&self, model: &str, piece: Piece<'_>) {
        if self.is_live() {
            let text = {
                let (filter, shown) = &mut *lock(&self.live);
                let text = filter.push(piece.text);
                *shown += &text;
                text
            };
            self.show(&text);
        }
        self.job.frontend.output(Output::Piece { model, piece });
    }

    /// Tells the frontend how many requests there have been.
    pub(super) fn count(&self, outcome: &Outcome) {
        self.job.frontend.output(Output::Request { id: &outcome.id, calls: outcome.calls });
    }

    fn is_live(&self) -> bool {
        self.job.plan.is_streamed && !self.is_held
    }

    fn show(&self, text: &str) {
        if self.is_live() && !text.is_empty() {
            self.is_dirty.store(true, Relaxed);
            self.job.plan.observers.emit(|| Event::Text { text: text.to_owned(), unjudged: self.job.plan.is_judged() });
        }
    }

    /// Brings what was shown of a reply in line with its `text`, as that was read in the end. It may have come whole,
    /// or have begun with reasoning or a call that nothing marked as such.
    pub(super) fn settle(&self, text: &str) {
        let (_, shown) = std::mem::take(&mut *lock(&self.live));
        match text.strip_prefix(&shown) {
            Some(rest) => self.show(rest),
            None if shown.trim_end() == text => {}
            None => {
                self.restart();
                self.show(text);
            }
        }
    }

    /// Whether anyone follows the run closely enough to want a program's stderr.
    pub(super) fn wants_stderr(&self) -> bool {
        self.job.plan.is_streamed || self.job.plan.agent.settings.debug == Some(true)
    }

    /// Shows whole `lines` of it. A secret may span lines, so under a guard they wait for the program's end.
    pub(super) fn show_stderr(&self, lines: &str) {
        if !self.is_held {
            return self.emit_stderr(lines.to_owned());
        }
        let mut held = lock(&self.held_stderr);
        if held.len() < HELD_STDERR_BYTES {
            *held += lines;
        }
    }

    pub(super) fn release_stderr(&self) {
        let held = std::mem::take(&mut *lock(&self.held_stderr));
        if !held.is_empty() {
            self.emit_stderr(held);
        }
    }

    fn emit_stderr(&self, mut text: String) {
        let plan = self.job.plan;
        plan.redact(&mut text);
        let is_forbidden = |verdict: Verdict| !verdict.findings.iter().all(|finding| finding.check == "no_secrets");
        if plan.judge.guard(Channel::Other, &text, &[]).is_some_and(is_forbidden) {
            text = "(withheld, since it holds what a check forbids)".into();
        }
        for line in text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()) {
            plan.observers.emit(|| Event::Stderr { text: line.to_owned() });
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
        *self.is_dirty.get_mut() |= self.is_live() && !self.carried.is_empty();
        self.carried.clear();
    }

    /// Withdraws what the last request showed, before another starts.
    pub(super) fn restart(&self) {
        *lock(&self.live) = Default::default();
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
