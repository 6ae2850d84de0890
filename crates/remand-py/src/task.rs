//! A future that Python waits for, answers and cancels.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use remand::Error;
use tokio::task::AbortHandle;

use crate::callback::{self, Raised};
use crate::doorbell::Doorbell;
use crate::engine::{Engine, Owned};
use crate::mailbox::{Mail, Mailbox};
use crate::text::Text;
use crate::{lock, parse};

/// How soon a blocked thread notices Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Task(Owned<Running>);

struct Running {
    mailbox: Arc<Mailbox>,
    work: Work,
    spawned: Option<AbortHandle>,
}

/// Held by both Python and the runtime, and dropped by whichever lets go first. So when `cancel`
/// returns, the commands are dead and the conversation is free, which an abort alone does not promise.
#[derive(Clone)]
struct Work(Arc<Mutex<Option<BoxFuture<'static, ()>>>>);

impl Work {
    fn cancel(&self) {
        *lock(&self.0) = None;
    }
}

impl Future for Work {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // Before the lock, which `cancel` waits for with the GIL.
        let _guard = remand::internal::fork::guard();
        lock(&self.0).as_mut().map_or(Poll::Ready(()), |future| future.poll_unpin(cx))
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.spawned.iter().for_each(AbortHandle::abort);
    }
}

impl Task {
    /// Works on this thread, without the GIL, up to the first wait. A verdict or a cached answer
    /// then costs no switch of threads at all.
    pub(crate) fn start<T: Into<Mail>>(
        py: Python<'_>,
        engine: &'static Engine,
        future: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Self {
        Self::start_with(py, engine, Arc::default(), future)
    }

    pub(crate) fn start_with<T: Into<Mail>>(
        py: Python<'_>,
        engine: &'static Engine,
        mailbox: Arc<Mailbox>,
        future: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Self {
        let recipient = mailbox.clone();
        let future = AssertUnwindSafe(callback::scope(mailbox.clone(), future)).catch_unwind();
        let future = future.map(move |end| {
            recipient.post(match end {
                Ok(Ok(done)) => done.into(),
                Ok(Err(error)) => Mail::Invalid { message: error.to_string() },
                Err(_) => Mail::Panicked {},
            });
        });
        let mut work = Work(Arc::new(Mutex::new(Some(future.boxed()))));
        let spawned = py.detach(|| {
            let _context = engine.handle.enter();
            let first = work.poll_unpin(&mut Context::from_waker(Waker::noop()));
            first.is_pending().then(|| engine.handle.spawn(work.clone()).abort_handle())
        });
        Self(engine.own(Running { mailbox, work, spawned }))
    }

    fn mailbox(&self) -> PyResult<&Mailbox> {
        if self.0.engine.is_inherited() {
            return Err(PyRuntimeError::new_err(
                "this run began before a fork and belongs to the parent; start a new one",
            ));
        }
        Ok(&self.0.mailbox)
    }
}

#[pymethods]
impl Task {
    /// The next letter, if one has come. If not, `doorbell` rings with `token` when one does.
    #[pyo3(signature = (doorbell = None, token = 0))]
    fn take(&self, doorbell: Option<&Doorbell>, token: usize) -> PyResult<Option<Mail>> {
        Ok(self.mailbox()?.take(doorbell.map(|doorbell| (doorbell.clone(), token))))
    }

    /// Blocks until the next letter, without the GIL.
    fn wait(&self, py: Python<'_>) -> PyResult<Mail> {
        let mailbox = self.mailbox()?;
        let mut mail = mailbox.take(None);
        loop {
            match mail {
                Some(mail) => return Ok(mail),
                None => py.check_signals()?,
            }
            mail = py.detach(|| mailbox.wait(SIGNAL_INTERVAL));
        }
    }

    fn returned(&self, id: u64, json: Text) -> PyResult<()> {
        self.mailbox()?.answer(id, Ok(json.0));
        Ok(())
    }

    fn raised(&self, id: u64, json: Text) -> PyResult<()> {
        self.mailbox()?.answer(id, Err(parse::<Raised>(&json)?));
        Ok(())
    }

    fn cancel(&self) {
        if let Ok(mailbox) = self.mailbox() {
            let _context = self.0.engine.handle.enter();
            self.0.work.cancel();
            mailbox.post(Mail::Cancelled {});
        }
    }
}
