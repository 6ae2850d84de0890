//! The sizes past which the judge refuses at once, so that its time and memory stay bounded.

use crate::Error;

/// Bytes in a draft that is held to checks, evidence or criteria.
pub const OUTPUT_BYTES: usize = 8 << 20;
/// Bytes of evidence, all texts together. The task and the system prompt beside it may take as much again.
pub const EVIDENCE_BYTES: usize = 16 << 20;
/// Sentences or JSON values in a draft that is held to evidence.
pub const CLAIMS: usize = 10_000;
/// Checks in one judge.
pub const CHECKS: usize = 1_000;
/// Criteria in one case. Each costs a request.
pub const CRITERIA: usize = 100;
/// Reasons in one verdict. More would crowd the task out of the next prompt.
pub const REASONS: usize = 50;
/// Steps in a path. JSON is never nested deeper.
pub const PATH_STEPS: usize = 128;
/// Bytes in the text of a regular expression.
pub const PATTERN_BYTES: usize = 64 << 10;
/// Bytes in a compiled regular expression.
pub const COMPILED_PATTERN_BYTES: usize = 10 << 20;
/// Bytes in all of a judge's compiled patterns, which each get an equal share.
pub const ALL_COMPILED_PATTERN_BYTES: usize = 100 << 20;
/// Bytes in a draft, times the characters in its patterns with their repeats written out: a few seconds at worst.
pub const PATTERN_STEPS: u64 = 2_000_000_000;
/// Levels of nesting in a JSON Schema.
pub const SCHEMA_DEPTH: usize = 100;
/// JSON values in a JSON Schema.
pub const SCHEMA_VALUES: usize = 100_000;
/// References and combinators, such as `anyOf`, that lead one to the next for the same value.
pub const SCHEMA_CHAIN: usize = 32;

/// The most that each of so many patterns may take once compiled.
pub(crate) fn pattern_share(patterns: usize) -> usize {
    COMPILED_PATTERN_BYTES.min(ALL_COMPILED_PATTERN_BYTES / patterns.max(1))
}

pub(crate) fn enforce(what: &'static str, size: usize, limit: usize) -> Result<(), Error> {
    if size > limit { Err(Error::TooLarge { what, size, limit }) } else { Ok(()) }
}
