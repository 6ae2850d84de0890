//! What differs between the callers of the engine.

use std::future::ready;
use std::sync::MutexGuard;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use remand_core::dialect::{Piece, Reply};
use remand_core::recovery::Need;
use remand_core::{Failure, Stop};

use super::Journal;
use crate::backend::Response;

/// Whoever asked for a run. The defaults are those of a direct call. An error from any wait cancels the run.
pub(crate) trait Frontend: Send + Sync {
    /// Waits at least `wait`. `is_own` says that the run's own failure is the cause.
    fn wait(&self, wait: Duration, _is_own: bool) -> BoxFuture<'_, Result<(), Stop>> {
        tokio::time::sleep(wait).map(Ok).boxed()
    }

    /// Waits until a shared cap has room for a request, and returns the output tokens that it may have.
    fn reserve(&self, _need: Need) -> BoxFuture<'_, Result<u32, Stop>> {
        ready(Ok(u32::MAX)).boxed()
    }

    /// What earlier runs of the same task have done, if this one can be resumed.
    fn journal(&self) -> Option<MutexGuard<'_, Journal>> {
        None
    }

    /// Waits until the journal, as it stands, would survive a kill.
    fn save(&self) -> BoxFuture<'_, Result<(), Stop>> {
        ready(Ok(())).boxed()
    }

    /// The check that stands in for the judge, if `reply` is not an answer to be judged.
    fn check_step(&self, _reply: &Reply) -> Option<StepCheck> {
        None
    }

    /// Takes what the run has to show.
    fn output(&self, _output: Output<'_, '_>) {}

    /// Whether it has passed on a part of an answer, which cannot be withdrawn.
    fn is_committed(&self) -> bool {
        false
    }

    /// What its client has of the reply so far.
    fn sent(&self) -> Sent {
        Sent::Nothing
    }

    /// Whether it passes text on only as [`Output::Passed`] says.
    fn holds_sentences(&self) -> bool {
        false
    }
}

/// What a client has been sent.
#[derive(PartialEq)]
pub(crate) enum Sent {
    Nothing,
    /// This text, which may be none after reasoning. Another reply can go on from it.
    Prose(String),
    /// Something that no other reply may follow.
    Final,
}

/// A program that awaits its run.
pub(crate) struct Direct;

impl Frontend for Direct {}

pub(crate) enum Output<'a, 'p> {
    /// The run's id, and the count of its requests, as one starts.
    Request { id: &'a str, calls: u32 },
    /// A new reply for a draft is about to be asked for.
    Restart,
    /// Part of a reply from `model`.
    Piece { model: &'a str, piece: Piece<'p> },
    /// The next sentences of the reply in flight have passed.
    Passed { model: &'a str, text: &'a str },
    /// A request failed.
    Failed(&'a Failure),
    /// A reply that was to go on from the sent text did not.
    Unjoinable,
    /// A reply that was cut off or refused.
    Incomplete { model: &'a str, response: Response },
    /// The reply that passed.
    Accepted { model: &'a str, response: Response },
}

pub(crate) struct StepCheck {
    /// Says what is wrong with the reply.
    pub faults: Box<dyn FnOnce() -> Vec<String> + Send>,
    /// Whether that is quick enough for an async thread.
    pub is_light: bool,
}
