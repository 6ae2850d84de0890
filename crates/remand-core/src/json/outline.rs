//! A JSON text without the insides of its long strings.
//!
//! Most of a request is prose, and a parser that stops at each escape in it takes longer than all
//! else that the gateway does. So the parser reads the outline. It still checks the whole structure;
//! only a bad escape inside a long string is left for the provider to refuse.

use std::ops::Range;

/// Shorter strings cost more to cut than to parse.
const LONG_STRING_BYTES: usize = 256;

pub(super) struct Outline {
    pub text: String,
    /// For each cut, its place in `text` and how many bytes are missing up to there.
    cuts: Vec<(usize, usize)>,
}

impl Outline {
    pub(super) fn of(json: &str) -> Self {
        let bytes = json.as_bytes();
        let is_escaped = |at: usize| bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        let mut quotes = memchr::memchr_iter(b'"', bytes).filter(|at| !is_escaped(*at));
        let (mut text, mut cuts, mut copied) = (String::with_capacity(256), Vec::new(), 0);
        while let (Some(open), Some(close)) = (quotes.next(), quotes.next()) {
            if close - open > LONG_STRING_BYTES {
                // The letter keeps the string's start and its end apart.
                text.extend([&json[copied..=open], "x"]);
                cuts.push((text.len(), close - text.len()));
                copied = close;
            }
        }
        text.push_str(&json[copied..]);
        Self { text, cuts }
    }

    /// Counts commas and opening brackets, so one inside a short string counts too.
    pub(super) fn has_more_values_than(&self, limit: usize) -> bool {
        self.text.len() > limit && memchr::memchr3_iter(b',', b'[', b'{', self.text.as_bytes()).nth(limit).is_some()
    }

    /// The inside of each long string, in the whole text.
    pub(super) fn long_strings(&self) -> Vec<Range<usize>> {
        self.cuts.iter().map(|(cut, missing)| self.place(cut - 2) + 1..cut + missing).collect()
    }

    /// Where a place in the outline is in the whole text.
    pub(super) fn place(&self, at: usize) -> usize {
        at + self.cuts[..self.cuts.partition_point(|(cut, _)| *cut <= at)].last().map_or(0, |(_, missing)| *missing)
    }
}
