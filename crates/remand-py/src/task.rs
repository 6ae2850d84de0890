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

use crate::callback;
use crate::channel::{Channel, Message};
use crate::engine::{Engine, Owned};
use crate::exception::Raised;
use crate::text::Text;
use crate::waker::LoopWaker;
use crate::{lock, parse, telemetry};

/// How soon a blocked thread notices Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Task {
    running: Owned<Running>,
    /// OpenTelemetry's, if the caller traces.
    #[pyo3(get)]
    span: Option<Py<PyAny>>,
}

struct Running {
    channel: Arc<Channel>,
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
        // Taken before the lock, because `cancel` waits for that lock while it holds the GIL.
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
    pub(crate) fn start<T: Into<Message>>(
        py: Python<'_>,
        engine: &'static Engine,
        future: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> PyResult<Self> {
        Self::start_with(py, engine, Arc::default(), future)
    }

    pub(crate) fn start_with<T: Into<Message>>(
        py: Python<'_>,
        engine: &'static Engine,
        channel: Arc<Channel>,
        future: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> PyResult<Self> {
        let (listening, span) = telemetry::begin(py)?;
        channel.listening.get_or_init(|| listening);
        let sender = channel.clone();
        let future = AssertUnwindSafe(callback::scope(channel.clone(), future)).catch_unwind();
        let future = future.map(move |end| {
            sender.send(match end {
                Ok(Ok(done)) => done.into(),
                Ok(Err(error)) => Message::Invalid { message: error.to_string() },
                Err(_) => Message::Panicked {},
            });
        });
        let mut work = Work(Arc::new(Mutex::new(Some(future.boxed()))));
        let spawned = py.detach(|| {
            let _context = engine.handle.enter();
            let first = work.poll_unpin(&mut Context::from_waker(Waker::noop()));
            first.is_pending().then(|| engine.handle.spawn(work.clone()).abort_handle())
        });
        Ok(Self { running: engine.own(Running { channel, work, spawned }), span })
    }

    fn channel(&self) -> PyResult<&Channel> {
        if self.running.engine.is_inherited() {
            return Err(PyRuntimeError::new_err(
                "this run began before a fork and belongs to the parent; start a new one",
            ));
        }
        Ok(&self.running.channel)
    }
}

#[pymethods]
impl Task {
    /// The next message, if one has come. If not, `waker` wakes its loop with `token` when one does.
    #[pyo3(signature = (waker = None, token = 0))]
    fn take(&self, waker: Option<&LoopWaker>, token: usize) -> PyResult<Option<Message>> {
        Ok(self.channel()?.take(waker.map(|waker| (waker.clone(), token))))
    }

    /// Blocks until the next message, without the GIL.
    fn wait(&self, py: Python<'_>) -> PyResult<Message> {
        let channel = self.channel()?;
        let mut message = channel.take(None);
        loop {
            match message {
                Some(message) => return Ok(message),
                None => py.check_signals()?,
            }
            message = py.detach(|| channel.wait(SIGNAL_INTERVAL));
        }
    }

    fn returned(&self, id: u64, json: Text) -> PyResult<()> {
        self.channel()?.answer(id, Ok(json.0));
        Ok(())
    }

    fn raised(&self, id: u64, json: Text) -> PyResult<()> {
        self.channel()?.answer(id, Err(parse::<Raised>(&json)?));
        Ok(())
    }

    fn cancel(&self) {
        if let Ok(channel) = self.channel() {
            let _context = self.running.engine.handle.enter();
            self.running.work.cancel();
            channel.send(Message::Cancelled {});
        }
    }
}
