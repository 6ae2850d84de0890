//! The ways in which things go wrong.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use remand_core::dialect::Head;
use remand_core::{Class, Failure, Outcome, Source, Status};

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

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
        #[source]
        problem: BoxError,
    },
}

impl Error {
    /// For `map_err`: an error about the file at `path`.
    pub fn file<E: Into<BoxError>>(path: &Path) -> impl Fn(E) -> Self + use<'_, E> {
        move |problem| Self::File { path: path.to_owned(), problem: problem.into() }
    }
}

/// A run that gave no accepted answer.
///
/// The `source` of one that failed is the error of the last try, where your own code or a connection raised one.
#[derive(Debug)]
pub enum RunError {
    /// The judge passed no draft.
    Rejected(Box<Outcome>),
    /// No model, time or judge was to be had.
    Failed(Box<Outcome>),
    /// The run could not start.
    Invalid(Error),
}

impl From<Error> for RunError {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(outcome) | Self::Failed(outcome) => {
                f.write_str(outcome.error.as_deref().unwrap_or_default())
            }
            Self::Invalid(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for RunError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Rejected(_) => None,
            Self::Failed(outcome) => outcome.source.0.as_deref().map(|source| source as _),
            Self::Invalid(error) => error.source(),
        }
    }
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

/// The error of a user's function, tool, check or [`Backend`](crate::Backend).
///
/// Any error or string converts into one with `?` or `.into()`, and counts as worth another try.
#[derive(Clone, Debug)]
pub struct Fault {
    pub(crate) message: String,
    pub(crate) kind: FaultKind,
    pub(crate) hint: Option<Duration>,
    /// Whether the tool's server is gone, so that the run cannot go on once its tries are spent.
    pub(crate) ends_run: bool,
    /// How a provider's failure of this kind would be classed, where that is known.
    failure: Option<Box<Failure>>,
    pub(crate) source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    Transient,
    Permanent,
    UnknownOutcome,
}

impl Fault {
    /// A failure of a known `class`. From a backend it is handled as a provider's would be: a spent quota goes to
    /// the fallback, and an overflow trims the history. `Overloaded` counts as `Transient`.
    pub fn new(class: Class, message: impl fmt::Display) -> Self {
        // To `Recovery` it means that Remand's own server is full, which ends the run.
        let class = if class == Class::Overloaded { Class::Transient } else { class };
        Self::classed(Failure::new(class, message.to_string()).into())
    }

    /// An error that another try would meet again.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::of_kind(FaultKind::Permanent, message.to_string())
    }

    /// The work was cut off and may have taken effect, as when a connection drops after a request was sent.
    pub fn unknown_outcome(message: impl fmt::Display) -> Self {
        Self::of_kind(FaultKind::UnknownOutcome, message.to_string())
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
        let failure = Failure::from_reply(&Head { status, headers, received: SystemTime::now() }, body);
        Self::classed(Failure { message: message.to_string(), ..failure }.into())
    }

    /// Asks that the next try wait this long.
    #[must_use]
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { hint: Some(wait), ..self }
    }

    /// Keeps `source` as the error behind this one. `?` does so by itself.
    #[must_use]
    pub fn with_source(self, source: impl Into<BoxError>) -> Self {
        Self { source: Source(Some(source.into().into())), ..self }
    }

    /// The error behind this one.
    pub fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.0.as_deref().map(|source| source as _)
    }

    pub(crate) fn ending_the_run(self) -> Self {
        Self { ends_run: true, ..self }
    }

    /// Marks it as saying nothing of how the model would serve another request.
    pub(crate) fn isolated(self) -> Self {
        let (failure, source) = self.into_failure();
        Self { source, ..Self::classed(Failure { is_isolated: true, ..failure }.into()) }
    }

    /// Keeps only whether another try may help. A function is no provider, so it has no key or quota of its own.
    pub(crate) fn without_class(self) -> Self {
        Self { failure: None, ..self }
    }

    /// This as the failure of a request, and the error behind it.
    pub(crate) fn into_failure(self) -> (Failure, Source) {
        let Self { message, kind, hint, failure, source, .. } = self;
        let class = match (kind, hint) {
            (FaultKind::Permanent, _) => Class::BadRequest,
            (_, Some(_)) => Class::RateLimited,
            (_, None) => Class::Transient,
        };
        let failure = match failure {
            Some(failure) => Failure { hint: hint.or(failure.hint), ..*failure },
            None => Failure { hint, is_final: kind == FaultKind::UnknownOutcome, ..Failure::new(class, message) },
        };
        (failure, source)
    }

    fn of_kind(kind: FaultKind, message: String) -> Self {
        Self { message, kind, hint: None, ends_run: false, failure: None, source: Source::default() }
    }

    fn classed(failure: Box<Failure>) -> Self {
        let may_pass =
            matches!(failure.class, Class::Transient | Class::RateLimited | Class::Timeout) && !failure.is_final;
        let fault =
            Self::of_kind(if may_pass { FaultKind::Transient } else { FaultKind::Permanent }, failure.message.clone());
        Self { hint: failure.hint.filter(|_| may_pass), failure: Some(failure), ..fault }
    }
}

impl<E: Into<BoxError>> From<E> for Fault {
    fn from(error: E) -> Self {
        match error.into().downcast() {
            Ok(failure) => Self::classed(failure),
            Err(error) => Self::of_kind(FaultKind::Transient, with_causes(&*error)).with_source(error),
        }
    }
}

/// Sources cannot be compared, so they do not count.
impl PartialEq for Fault {
    fn eq(&self, other: &Self) -> bool {
        (&self.message, self.kind, self.hint) == (&other.message, other.kind, other.hint)
    }
}

impl Eq for Fault {}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// An error and its sources on one line. The useful one, such as "connection refused", is often last.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |line, cause| if line.contains(&cause) { line } else { format!("{line}: {cause}") })
}
