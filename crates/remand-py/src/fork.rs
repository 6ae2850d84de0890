//! The hooks that Python calls around `os.fork`.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use pyo3::prelude::*;
use remand::internal::fork::{self, Prepared};

thread_local! {
    static PREPARED: Cell<Option<Prepared>> = const { Cell::new(None) };
}

/// Releases the GIL while it waits, because another thread that is forking needs the GIL to finish.
#[pyfunction]
pub(crate) fn before_fork(py: Python<'_>) {
    py.detach(|| PREPARED.set(Some(fork::prepare())));
}

/// Called in both the parent and the child.
#[pyfunction]
pub(crate) fn after_fork() {
    PREPARED.set(None);
}

/// `future`, with no fork in the middle of a poll.
pub(crate) async fn guarded<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|cx| {
        let _guard = fork::guard();
        future.as_mut().poll(cx)
    })
    .await
}
