//! Judges the start of an answer while the rest is still being written.

use remand_core::{Secret, Verdict};

use crate::check::{Compiled, Draft};
use crate::{Channel, Judge, OnFail, Rule, fault};

/// How much of what has passed is read again, for a secret or a phrase that began there.
const OVERLAP_BYTES: usize = 2048;

impl Judge {
    /// Whether every check is one that the start of an answer can break.
    pub fn judges_by_prefix(&self) -> bool {
        !self.options.functions && self.checks.iter().all(|check| is_of_prefix(check))
    }

    /// Whether sentences may be shown before the whole answer is judged. They may not if it is data, or if a check
    /// of the whole can `fail`, which says that nobody must see such an answer.
    pub fn may_release_sentences(&self) -> bool {
        let forbids = |compiled: &Compiled| match compiled.check.rule {
            Rule::Json | Rule::JsonSchema { .. } | Rule::RequiredFields { .. } | Rule::Sum { .. } => true,
            _ => compiled.check.on_fail == OnFail::Fail && !is_of_prefix(compiled),
        };
        !self.checks.iter().any(|check| forbids(check))
    }

    /// The verdict against `text`, if no answer that begins so can pass. Its first `passed` bytes have had this
    /// test, and `keys` are secrets whatever their shape.
    pub fn prefix_verdict(&self, text: &str, passed: usize, keys: &[Secret]) -> Option<Verdict> {
        let recent = &text[text.floor_char_boundary(passed.saturating_sub(OVERLAP_BYTES))..];
        // A word that the overlap cuts in two could look like a forbidden one.
        let recent = if recent.len() < text.len() { recent.trim_start_matches(char::is_alphanumeric) } else { recent };
        self.guard(Channel::Speech, recent, keys).or_else(|| {
            let limits =
                self.checks.iter().filter(|compiled| matches!(compiled.check.rule, Rule::Length { min: None, .. }));
            let faults = Vec::from_iter(limits.flat_map(|check| check.faults(&Draft::new(text, &[], false))));
            (!faults.is_empty()).then(|| fault::verdict(faults, text))
        })
    }
}

fn is_of_prefix(compiled: &Compiled) -> bool {
    matches!(compiled.check.rule, Rule::NoSecrets | Rule::NotContains { .. } | Rule::Length { min: None, .. })
}

/// How many bytes of `text` are whole sentences, with the white space after them. Only what follows a sentence shows
/// that it has ended.
pub fn whole_sentences(text: &str) -> usize {
    let (lines, line) = text.split_at(text.rfind('\n').map_or(0, |at| at + 1));
    let start_of = |sentence: &&str| sentence.as_ptr().addr() - line.as_ptr().addr();
    // A long run of text is cut anywhere, which could be inside a secret.
    let is_safe =
        |at: &usize| line[..*at].ends_with(|c: char| c.is_whitespace() || !c.is_ascii() && !c.is_alphanumeric());
    lines.len()
        + crate::text::sentences(line)
            .iter()
            .rev()
            .map(start_of)
            .find(is_safe)
            .filter(|at| !line[..*at].trim().is_empty())
            .unwrap_or(0)
}
