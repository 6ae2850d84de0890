//! The ways in which things go wrong.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use remand_core::dialect::Head;
use remand_core::{Class, Failure, Outcome, Status};

/// Bad settings or input, found before any request. Each message names the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, or a combination of them, cannot be used.
    #[error("{0}")]
    Settings(String),
    /// A task, a conversation or other input cannot be used.
    #[error("{0}")]
    Input(String),
    /// A check or evidence cannot be used.
    #[error(transparent)]
    Judge(#[from] remand_judge::Error),
    /// A server has too much to judge.
    #[error("the server has too much to judge; try again shortly")]
    Overloaded,
    /// A file cannot be read, written or understood.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong, and what to do.
        problem: String,
    },
}

impl Error {
    /// For `map_err`: blames the file at `path`.
    #[doc(hidden)]
    pub fn file<E: fmt::Display>(path: &Path) -> impl Fn(E) -> Self + use<'_, E> {
        move |problem| Self::File { path: path.to_owned(), problem: problem.to_string() }
    }
}

/// A run that gave no accepted answer.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// The judge passed no draft.
    #[error("{}", .0.error.as_deref().unwrap_or_default())]
    Rejected(Box<Outcome>),
    /// No model, time or judge was to be had.
    #[error("{}", .0.error.as_deref().unwrap_or_default())]
    Failed(Box<Outcome>),
    /// The run could not start.
    #[error(transparent)]
    Invalid(#[from] Error),
}

impl RunError {
    pub(crate) fn ended(outcome: Outcome) -> Self {
        if outcome.was_rejected() { Self::Rejected(outcome.into()) } else { Self::Failed(outcome.into()) }
    }

    /// The account of the run, if it started.
    pub fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Rejected(outcome) | Self::Failed(outcome) => Some(outcome),
            Self::Invalid(_) => None,
        }
    }

    /// The `fallback_answer`, if one is set: safe to show, and no answer to the task.
    pub fn fallback_answer(&self) -> Option<&str> {
        self.outcome().filter(|outcome| outcome.status == Status::Fallback)?.output.as_deref()
    }
}

/// The error of a user's function, tool or check.
///
/// Any error or string converts into one with `?` or `.into()`, and counts as worth another try.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub(crate) message: String,
    pub(crate) kind: FaultKind,
    pub(crate) hint: Option<Duration>,
    /// Whether the tool's server is gone, so that the run cannot go on once its tries are spent.
    pub(crate) ends_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    Passing,
    Permanent,
    UnknownOutcome,
}

impl Fault {
    /// An error that another try would meet again.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self { kind: FaultKind::Permanent, ..message.to_string().into() }
    }

    /// The work was cut off and may have taken effect, as when a connection drops after a request was sent.
    pub fn unknown_outcome(message: impl fmt::Display) -> Self {
        Self { kind: FaultKind::UnknownOutcome, ..message.to_string().into() }
    }

    /// An HTTP error that another client met, read as Remand reads a provider's: a rate limit keeps
    /// its wait, and a spent quota or a refused key is permanent.
    pub fn from_reply(
        message: impl fmt::Display,
        status: u16,
        headers: impl IntoIterator<Item = (String, String)>,
        body: &[u8],
    ) -> Self {
        let headers = headers
            .into_iter()
            .filter_map(|(name, value)| Some((http::HeaderName::try_from(name).ok()?, value.try_into().ok()?)))
            .collect();
        let Failure { class, hint, is_final, .. } =
            Failure::from_reply(&Head { status, headers, received: SystemTime::now() }, body);
        match class {
            Class::Transient | Class::RateLimited | Class::Timeout if !is_final => {
                Self { hint, ..message.to_string().into() }
            }
            _ => Self::permanent(message),
        }
    }

    /// Asks that the next try wait this long.
    #[must_use]
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { hint: Some(wait), ..self }
    }

    pub(crate) fn ending_the_run(self) -> Self {
        Self { ends_run: true, ..self }
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self { message: with_causes(&*error.into()), kind: FaultKind::Passing, hint: None, ends_run: false }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// An error and its sources on one line. The useful one, such as "connection refused", is often last.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |line, cause| if line.contains(&cause) { line } else { format!("{line}: {cause}") })
}
