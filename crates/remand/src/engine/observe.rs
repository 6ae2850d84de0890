//! Judges an answer after its caller has it, to show what enforcing would do.
//!
//! An agent with `observe` runs as a twin that has nothing to judge. The agent itself then judges the twin's answer, as
//! one that was written elsewhere.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use remand_core::{Message, Transcript};
use remand_judge::Check;
use tokio::sync::Semaphore;

use super::{AgentSpec, Job, RunKind, RunOptions, RunPlan, driver, sources};
use crate::Error;

/// The queue has room for this many answers. A large one, with its conversation, takes several places.
const PLACES: u32 = 1024;
const PLACE_BYTES: usize = 256 << 10;
/// So many places are judged at once. More could fill the judge's own queues, and get other requests refused.
const RUNNING_PLACES: u32 = 32;
/// How long a process that is ending waits for the queue.
const LAST_WAIT: Duration = Duration::from_secs(30);

static QUEUE: Semaphore = Semaphore::const_new(PLACES as usize);
static RUNNING: Semaphore = Semaphore::const_new(RUNNING_PLACES as usize);
static DROPPED: AtomicU64 = AtomicU64::new(0);

/// How many answers this process was to observe and could not.
pub fn dropped_observations() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

/// Waits a while for the answers that are still to be judged.
pub async fn finish_observing() {
    _ = tokio::time::timeout(LAST_WAIT, QUEUE.acquire_many(PLACES)).await;
}

/// The terms that a run's answer will be held to.
#[derive(Clone)]
pub(crate) struct Observation {
    agent: Arc<AgentSpec>,
    options: RunOptions,
}

impl<'a> RunPlan<'a> {
    /// As [`new`](Self::new), but for the twin of an agent that only observes.
    pub(crate) fn for_drafting(agent: &'a Arc<AgentSpec>, options: RunOptions) -> Result<Self, Error> {
        let Some(twin) = &agent.unjudged else { return Self::new(agent, options) };
        let is_sampled = fastrand::f64() < agent.settings.observe_sample.unwrap_or(1.0);
        let observation = is_sampled.then(|| {
            let options =
                RunOptions { observers: Default::default(), system: None, is_observation: true, ..options.clone() };
            Box::new(Observation { agent: agent.clone(), options })
        });
        // The format that the caller asked for is no check of its answer, but a part of its request.
        let checks = options.checks.into_iter().filter(Check::is_typed).collect();
        let (criteria, check_functions) = Default::default();
        let options = RunOptions { checks, criteria, check_functions, compiled: None, ..options };
        let mut plan = Self::new(twin, options)?;
        (plan.observation, plan.is_twin) = (observation, true);
        Ok(plan)
    }
}

impl Observation {
    /// Whether the judge will read the conversation.
    pub(crate) fn is_grounded(&self) -> bool {
        self.options.grounds(&self.agent)
    }

    /// Queues the `answer` that `author` gave after `history`, in which the task stands at `task`. It never waits.
    pub(super) fn queue(&self, job: &Job<'_>, history: &[Message], task: usize, author: &str, answer: &str) {
        let mut transcript = if self.is_grounded() {
            sources::conversation(job, history, task)
        } else if job.plan.may_keep_text() {
            sources::whole_conversation(job, history, task)
        } else {
            Transcript::default()
        };
        // The agent's own is added again when it is judged.
        transcript.system.clone_from(&job.transcript.system);
        let texts = transcript.turns.iter().map(|(_, text)| text).chain(&self.options.evidence);
        let bytes = texts.chain([&transcript.system, &job.task]).map(String::len).sum::<usize>() + answer.len();
        let places = u32::try_from(bytes / PLACE_BYTES + 1).unwrap_or(PLACES);
        let Ok(place) = QUEUE.try_acquire_many(places) else {
            DROPPED.fetch_add(1, Ordering::Relaxed);
            return;
        };
        let Self { agent, mut options } = self.clone();
        let (task, author, answer) = (job.task.clone(), author.to_owned(), answer.to_owned());
        let judging = async move {
            let _turn = RUNNING.acquire_many(places.min(RUNNING_PLACES)).await;
            options.compile(&agent).await?;
            let plan = RunPlan::new(&agent, options)?;
            driver::judge(&Job { kind: RunKind::Judging, transcript, ..Job::new(&plan, task) }, &author, answer).await
        };
        tokio::spawn(async move {
            DROPPED.fetch_add(judging.await.is_err().into(), Ordering::Relaxed);
            drop(place);
        });
    }
}
