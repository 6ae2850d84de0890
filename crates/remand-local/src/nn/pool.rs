//! The threads that all models share, so that many calls at once do not fight over the cores.

use std::num::NonZero;
use std::sync::{Mutex, PoisonError};
use std::{process, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Error;

/// Beyond this, models of the size that suits a CPU wait for memory and not for cores.
const MAX_THREADS: usize = 8;

/// Runs `work` on the pool, where its parallel iterators find their threads.
pub(crate) fn on_workers<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    pool()?.install(work)
}

/// Rayon's global pool would hang in a forked Python worker, which inherits none of its threads.
/// This one is started again when the process id changes.
fn pool() -> Result<&'static ThreadPool, Error> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);

    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((owner, pool)) = *slot
        && owner == process::id()
    {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new()
        .num_threads(thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS))
        .thread_name(|index| format!("remand-local-{index}"))
        .build()
        .map_err(|cause| Error::Threads(cause.to_string()))?;
    Ok(slot.insert((process::id(), Box::leak(Box::new(pool)))).1)
}
