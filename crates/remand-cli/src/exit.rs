//! Exit codes.

use remand::{Outcome, Status};

use crate::output::{self, Unwritten};

pub(crate) const HELP: &str =
    "Exit codes: 0 accepted, 1 rejected, 2 bad usage or input, 3 no model, time or judge was to be had.";

/// Where a command does several things, the greatest of their codes is its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Success,
    Rejected,
    Failed,
    Usage,
    /// By the signal of this number.
    Interrupted(u8),
}

impl Exit {
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Rejected => 1,
            Self::Usage => 2,
            Self::Failed => 3,
            Self::Interrupted(signal) => 128 + signal,
        }
    }

    pub(crate) fn of(outcome: &Outcome) -> Self {
        match outcome.status {
            Status::Accepted => Self::Success,
            Status::Rejected | Status::Review | Status::Fallback => Self::Rejected,
            Status::Failed => Self::Failed,
        }
    }

    /// Shows the error that ended a command.
    pub(crate) fn report(error: &anyhow::Error) -> Self {
        const SIGPIPE: u8 = 13;
        let unwritten = error.downcast_ref::<Unwritten>();
        if unwritten.is_some_and(Unwritten::is_closed_pipe) {
            return Self::Interrupted(SIGPIPE);
        }
        output::error("error", remand::internal::with_causes(&**error));
        if unwritten.is_some() { Self::Failed } else { Self::Usage }
    }
}
