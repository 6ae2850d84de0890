//! What a run is made of, and the one driver that carries out what [`Recovery`] decides.
//!
//! An [`AgentSpec`] and a run's [`RunOptions`] give a [`RunPlan`]. With a task, that is a [`Job`]. The engine does not
//! know who asked: a [`Frontend`] gives it what differs, and a [`Subscriber`] hears of the end.
//!
//! [`Recovery`]: remand_core::recovery::Recovery

mod affinity;
mod caller;
mod driver;
pub(crate) mod framework;
mod fresh_start;
mod frontend;
mod gate;
mod history;
mod interpret;
mod job;
mod journal;
mod judging;
mod live;
mod log;
mod observe;
mod plan;
mod prompt;
mod race;
mod remote_judge;
mod run_cache;
mod sentences;
mod sources;
mod spans;
mod spec;
mod stream_gate;
mod subscriber;
mod timeouts;
mod tool_log;
mod tools;

pub(crate) use driver::{judge, run};
pub(crate) use frontend::{Direct, Frontend, Output, Sent, StepCheck};
pub(crate) use job::{Job, RunKind};
pub(crate) use journal::Journal;
pub(crate) use judging::CheckFunction;
pub use judging::{Assessment, CheckContext};
pub use observe::{dropped_observations, finish_observing};
pub(crate) use plan::{Pacing, RunOptions, RunPlan};
pub use prompt::feedback;
pub(crate) use spec::AgentSpec;
pub(crate) use subscriber::{Enqueue, FinishedRun, Subscriber};

/// Stands for the author of a draft that was written elsewhere.
pub(crate) const CALLER: &str = "caller";

/// Tokio's clock, so that tests can pause it.
fn now() -> std::time::Instant {
    tokio::time::Instant::now().into_std()
}
