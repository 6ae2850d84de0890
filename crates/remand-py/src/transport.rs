//! The gateway behind an httpx transport.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use http_body_util::BodyExt;
use hyper::body::Body;
use pyo3::prelude::*;
use remand::internal::gateway::InProcess;
use remand::{AgentBuilder, AttemptResult, Class, Outcome};

use crate::agent::Spec;
use crate::channel::{Channel, Message};
use crate::engine::{Engine, PerEngine};
use crate::task::Task;
use crate::text::Text;
use crate::{invalid, lock, parse};

#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Transport {
    builder: AgentBuilder,
    gateway: PerEngine<InProcess>,
}

#[pymethods]
impl Transport {
    #[new]
    fn new(spec: Text) -> PyResult<Self> {
        Ok(Self { builder: parse::<Spec>(&spec)?.into_builder().map_err(invalid)?, gateway: PerEngine::default() })
    }

    /// Validates the settings for a client that posts to `url`.
    fn check(&self, py: Python<'_>, url: Text) -> PyResult<()> {
        let _context = Engine::current(py)?.handle.enter();
        InProcess::new(self.builder.clone()).check(&url).map_err(invalid)
    }

    /// Starts the run of a POST for a model. Its messages are a `Reply`, any `Chunk`s and `Done`.
    fn post(
        &self,
        py: Python<'_>,
        url: Text,
        headers: Vec<(Vec<u8>, Vec<u8>)>,
        body: &[u8],
        timeout: Option<f64>,
    ) -> PyResult<Task> {
        let protocol = InProcess::protocol_of(&url).ok_or_else(|| invalid("this request is not for a model"))?;
        let header = |(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?));
        let headers: HeaderMap = (headers.into_iter().map(header).collect::<Option<_>>())
            .ok_or_else(|| invalid("a header holds a line break or control character; copy it again"))?;
        let (body, timeout) =
            (body.to_vec().into(), timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
        let (engine, channel) = (Engine::current(py)?, Arc::<Channel>::default());
        let gateway = self.gateway.on(engine, || Ok(InProcess::new(self.builder.clone().shared(&engine.shared))))?;
        Task::start_with(py, engine, channel.clone(), async move {
            let done = Arc::new(Mutex::new(None));
            let kept = done.clone();
            let exchange = gateway.accept(protocol, &url, &headers, body, timeout);
            let ended = move |outcome: &Outcome| *lock(&kept) = Some(done_with(outcome));
            let (head, mut body) = remand_server::respond_in_process(protocol, exchange, ended).await.into_parts();

            let is_live = head.headers.get("x-remand-status").is_some_and(|status| status == "streaming");
            let headers = head.headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec()));
            channel.queue(Message::Reply { status: head.status.as_u16(), headers: headers.collect(), is_live });
            while let Some(Ok(frame)) = body.frame().await {
                let is_last = body.is_end_stream();
                let chunk = Message::Chunk { data: frame.into_data().unwrap_or_default().into(), is_last };
                if is_last { channel.queue(chunk) } else { channel.send(chunk) }
            }
            let refused =
                || Message::Done { ending: "invalid".into(), output: None, json: "null".into(), messages: None };
            Ok(lock(&done).take().unwrap_or_else(refused))
        })
    }

    /// Whether a POST to `url` asks a model for an answer.
    #[staticmethod]
    fn serves(url: Text) -> bool {
        InProcess::protocol_of(&url).is_some()
    }
}

/// A client has an error of its own for a provider that it cannot reach.
fn done_with(outcome: &Outcome) -> Message {
    let last = outcome.attempts.last().filter(|_| outcome.output.is_none() && !outcome.was_rejected());
    let is_unreachable =
        last.is_some_and(|last| last.result == AttemptResult::Failed(Class::Transient) && last.http_status.is_none());
    let ending = if is_unreachable { "unreachable" } else { crate::channel::ending(outcome) };
    Message::Done { ending: ending.into(), output: None, json: crate::json(outcome), messages: None }
}
