//! The thread and the connections that all agents of a process share.

use std::hash::{BuildHasher, RandomState};
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{mem, process, ptr};

use pyo3::prelude::*;
use remand::Shared;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::{invalid, lock};

/// Enough to drop every run. A model that is still loading is not waited for.
const EXIT_GRACE: Duration = Duration::from_millis(200);

/// Locked only by a thread that holds the GIL, so never across a fork.
static CURRENT: Mutex<Option<&'static Engine>> = Mutex::new(None);

/// Never freed. A forked child must not even drop its parent's, since that would take the parent's
/// sockets out of the poll set that the two share.
pub(crate) struct Engine {
    pub handle: Handle,
    pub shared: Shared,
    runtime: Mutex<Option<Runtime>>,
    process: u32,
}

impl Engine {
    /// This process's engine, started on first use and again after a fork.
    pub(crate) fn current(_: Python<'_>) -> PyResult<&'static Self> {
        let mut current = lock(&CURRENT);
        if let Some(engine) = current.filter(|engine| !engine.is_inherited()) {
            return Ok(engine);
        }
        // Forked workers would otherwise draw the same jitter, and retry in step.
        fastrand::seed(RandomState::new().hash_one(process::id()));
        crate::telemetry::install();
        // One worker thread keeps up with all that Python can submit, and more would only add wake-ups.
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("remand").enable_all().build()?;
        Ok(current.insert(Box::leak(Box::new(Self {
            handle: runtime.handle().clone(),
            shared: Shared::default(),
            runtime: Mutex::new(Some(runtime)),
            process: process::id(),
        }))))
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.process != process::id()
    }

    pub(crate) fn own<T>(&'static self, value: T) -> Owned<T> {
        Owned { engine: self, value: Some(value) }
    }
}

/// A value that may hold an engine's sockets or child processes, and so is dropped only in its process.
pub(crate) struct Owned<T> {
    pub engine: &'static Engine,
    value: Option<T>,
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().unwrap_or_else(|| unreachable!("taken only by drop"))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.engine.is_inherited() {
            mem::forget(self.value.take());
        } else {
            let _context = self.engine.handle.enter();
            self.value = None;
        }
    }
}

/// A value that is built again in a forked child, which cannot use its parent's connections.
pub(crate) struct PerEngine<T>(Mutex<Option<Arc<Owned<T>>>>);

impl<T> Default for PerEngine<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PerEngine<T> {
    pub(crate) fn on(&self, engine: &'static Engine, build: impl FnOnce() -> PyResult<T>) -> PyResult<Arc<Owned<T>>> {
        let mut slot = lock(&self.0);
        if let Some(built) = slot.as_ref().filter(|built| ptr::eq(built.engine, engine)) {
            return Ok(built.clone());
        }
        let _context = engine.handle.enter();
        Ok(slot.insert(Arc::new(engine.own(build()?))).clone())
    }
}

#[pyfunction]
pub(crate) fn clear_cache(py: Python<'_>) -> PyResult<()> {
    let engine = Engine::current(py)?;
    py.detach(|| engine.shared.clear_cache()).map_err(invalid)
}

/// Drops the runs in flight, so that no command outlives the program, and writes what is queued for
/// a ledger. Later use starts a new engine.
#[pyfunction]
pub(crate) fn shut_down(py: Python<'_>) {
    let Some(engine) = lock(&CURRENT).take().filter(|engine| !engine.is_inherited()) else {
        return;
    };
    py.detach(|| {
        if let Some(runtime) = lock(&engine.runtime).take() {
            runtime.block_on(remand::internal::finish_observing());
            runtime.shutdown_timeout(EXIT_GRACE);
        }
        // A failed flush has already logged a warning, and at exit there is no caller to tell.
        _ = engine.shared.flush();
    });
}
