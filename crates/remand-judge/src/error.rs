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
    /// The threshold is not a score.
    #[error("`grounding_threshold` is {0}; set it to a number from 0 to 1")]
    Threshold(String),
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

/// Says that `name` is not one of `known`, and suggests the nearest.
pub(crate) fn unknown(what: &str, name: &str, known: &[&str]) -> String {
    let name = crate::fault::excerpt(name, 60);
    let nearest = known
        .iter()
        .map(|k| (strsim::jaro_winkler(&name, k), k))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, nearest)) if likeness > 0.8 => {
            format!("unknown {what} `{name}`; did you mean `{nearest}`?")
        }
        _ => format!("unknown {what} `{name}`; use one of: {}", known.join(", ")),
    }
}
