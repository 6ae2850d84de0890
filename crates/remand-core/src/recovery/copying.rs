//! Whether a model copies a draft that is sent back to it, which wastes the request.

use std::sync::{Mutex, PoisonError};

use crate::{Draft, Verdict};

/// A model is taken to copy once it has made this many copies, and they are two thirds of its last eight redrafts.
/// One that copies less often gains more from seeing its draft than it loses.
const MIN_COPIES: u32 = 3;
/// Such a model is still shown every so many drafts, so that the record can change.
const PROBE_EVERY: u32 = 8;

/// What all runs know of one model's redrafts.
#[derive(Debug, Default)]
pub struct CopyRecord(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// The latest redrafts, newest in the lowest bit, set for a copy.
    copies: u8,
    /// How many of those bits are in use.
    redrafts: u32,
    /// The drafts that it has not been shown since the last that it was.
    withheld: u32,
}

impl CopyRecord {
    /// Counts a redraft for which the model was shown its draft.
    pub(super) fn record(&self, is_copy: bool) {
        let state = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        state.copies = state.copies << 1 | u8::from(is_copy);
        state.redrafts = (state.redrafts + 1).min(u8::BITS);
    }

    /// Whether to keep its draft from it this time.
    pub(super) fn withholds(&self) -> bool {
        let state = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let copies = state.copies.count_ones();
        let is_copier = copies >= MIN_COPIES && 3 * copies >= 2 * state.redrafts;
        state.withheld = if is_copier { (state.withheld + 1) % PROBE_EVERY } else { 0 };
        state.withheld > 0
    }
}

/// Whether `text` is the `earlier` draft again, white space aside. One that held a secret was not kept.
pub(super) fn is_copy(text: &str, earlier: &Draft) -> bool {
    earlier.rejected_text.as_ref().is_some_and(|earlier| earlier.split_whitespace().eq(text.split_whitespace()))
}

/// Whether two drafts failed for the same reasons. Numbers do not count: 22 words for 24 is the same fault.
pub(super) fn fail_alike(one: &Verdict, other: &Verdict) -> bool {
    fn words(verdict: &Verdict) -> impl Iterator<Item = char> {
        verdict.reasons.iter().flat_map(|reason| reason.chars().filter(|c| !c.is_ascii_digit()))
    }
    words(one).eq(words(other))
}
