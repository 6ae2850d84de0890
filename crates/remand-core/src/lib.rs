//! Remand's recovery rules, provider dialects and failure classes, free of I/O.

mod verdict;

pub use verdict::{Decision, Finding, Verdict};
