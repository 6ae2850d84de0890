//! Work that keeps a core busy. It runs off the async threads, on no more threads than there are cores.

use std::num::NonZero;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinError;

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

/// A queue for each kind of work, so that slow patterns hold up no other judging.
#[derive(Default)]
pub(crate) struct Queues {
    pub patterns: Queue,
    pub checks: Queue,
    pub grounding: Queue,
    pub drafting: Queue,
    /// How many judgements may wait, or 0 for any number: a program's own calls are not refused.
    limit: AtomicUsize,
}

impl Queues {
    pub(crate) fn limit_to(&self, judgements: usize) {
        self.limit.store(judgements, Relaxed);
    }

    /// Whether a new judgement that needs `queue` must be refused.
    pub(crate) fn is_full(&self, queue: &Queue) -> bool {
        (1..=queue.waiting.load(Relaxed)).contains(&self.limit.load(Relaxed))
    }
}

/// First come, first served. Work that nobody waits for any more leaves the queue.
pub(crate) struct Queue {
    slots: Arc<Semaphore>,
    waiting: AtomicUsize,
}

/// A permit to use a core. It belongs with the work, which may outlive its caller.
pub(crate) type Slot = OwnedSemaphorePermit;

impl Default for Queue {
    fn default() -> Self {
        Self { slots: Arc::new(Semaphore::new(*CORES)), waiting: AtomicUsize::new(0) }
    }
}

impl Queue {
    pub(crate) async fn enter(&self) -> Slot {
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.waiting);
        self.slots.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Runs `work` in its turn. It can ask whether its result is still wanted.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Fn() -> bool) -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let slot = self.enter().await;
        let (worker, _caller) = oneshot::channel::<()>();
        let work = move || {
            let (_slot, _no_fork) = (slot, crate::support::fork::guard());
            work(&|| !worker.is_closed())
        };
        tokio::task::spawn_blocking(work).await
    }
}
