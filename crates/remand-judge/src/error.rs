//! Why the judge could not start.

/// A fault in what the judge was given. It is never a verdict on a draft.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A check cannot be used as written.
    #[error("the `{check}` check is invalid: {problem}")]
    Check {
        /// The check's type.
        check: &'static str,
        /// The cause and the fix.
        problem: String,
    },
    /// A JSON Schema cannot be used as written.
    #[error("the JSON Schema is invalid: {0}")]
    Schema(String),
    /// One of `ungrounded_fields` is no path.
    #[error("`ungrounded_fields`: {0}")]
    UngroundedField(String),
    /// The scorer reads only English, and what it has not read cannot pass.
    #[error(
        "the local judge reads only English, and the answer or its evidence is in another language; set \
         `judge_model` to a model that can read it, or `grounding` to `lexical` to compare words and values alone"
    )]
    NotEnglish,
    /// The scorer could not do its part.
    #[error("the grounding model failed: {0}")]
    Scorer(String),
    /// The threshold is not a score.
    #[error("`grounding_threshold` is {0}; set it to a number from 0 to 1")]
    Threshold(String),
    /// Nobody waits for the verdict any more.
    #[error("the judgement was cancelled")]
    Cancelled,
    /// The patterns could take too long on this draft.
    #[error("the patterns could take too long on an answer of {0} bytes; lower their repeat counts, or use fewer")]
    SlowPatterns(usize),
    /// An input is past one of the [limits](crate::limits).
    #[error("too many {what}: {size}, and the judge's limit is {limit}; send less at a time")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// The count.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },
}
