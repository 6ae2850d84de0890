//! Starts the runs of an agent, a pipeline or a conversation.

use std::sync::Arc;

use pyo3::prelude::*;
use remand::{Conversation, Document, Error, Event, Image, JudgeRequest, Metadata, Outcome, Pipeline, Run, Settings};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::{Mutex, MutexGuard};

use crate::agent::{Agent, with_output_type};
use crate::callback::CheckSpec;
use crate::channel::Slot;
use crate::engine::{Engine, Owned};
use crate::task::Task;
use crate::text::Text;
use crate::{callback, invalid, json, lock, parse};

/// What one run adds to its agent's settings.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Extras {
    terms: JudgeRequest,
    check_functions: Vec<CheckSpec>,
    images: Vec<Image>,
    files: Vec<Document>,
    on_event: Option<Slot>,
    metadata: Metadata,
    settings: Map<String, Value>,
    /// Whether the task is the JSON of OpenAI-format messages.
    is_history: bool,
    is_streamed: bool,
    is_typed: bool,
    keeps_drafts: bool,
}

impl Extras {
    fn parse(json: Option<Text>) -> PyResult<Self> {
        json.as_deref().map(parse).transpose().map(Option::unwrap_or_default)
    }

    async fn finish(self, run: Run<'_>) -> Result<Outcome, Error> {
        let JudgeRequest { evidence, criteria, checks, .. } = self.terms;
        let run = remand::internal::keeping_drafts(run, self.keeps_drafts);
        let mut run = run.criteria(criteria).checks(with_output_type(checks, self.is_typed));
        // Evidence that is given and empty has been read as one blank text.
        if !evidence.is_empty() {
            run = run.evidence(evidence);
        }
        run = self.images.into_iter().fold(run, Run::image);
        run = self.files.into_iter().fold(run, Run::file);
        run = self.metadata.into_iter().fold(run, |run, (name, value)| run.metadata(name, value));
        if !self.settings.is_empty() {
            run = run.settings(Settings::from_map(self.settings)?);
        }
        if self.is_history {
            run = remand::internal::of_messages(run);
        }
        for (name, slot, wants_context) in self.check_functions {
            run = run.check_with_context(name, move |context| callback::check(slot, context, wants_context));
        }
        if let Some(slot) = self.on_event {
            run = run.on_event(move |event| callback::notify(Some(slot), event));
        }
        if !self.is_streamed {
            return run.outcome().await;
        }
        let mut events = run.stream();
        while let Some(event) = events.next().await.transpose()? {
            callback::notify(None, &event);
            if let Event::Outcome(outcome) = event {
                return Ok(*outcome);
            }
        }
        unreachable!("a stream ends with its outcome")
    }
}

/// A run of these agents in a row.
#[pyfunction]
pub(crate) fn run(py: Python<'_>, stages: Vec<Bound<'_, Agent>>, task: Text, extras: Option<Text>) -> PyResult<Task> {
    let (engine, extras) = (Engine::current(py)?, Extras::parse(extras)?);
    Task::start(py, engine, extras.finish(pipeline(&stages, engine)?.run(task.0)))
}

pub(crate) fn pipeline(stages: &[Bound<'_, Agent>], engine: &'static Engine) -> PyResult<Pipeline> {
    let mut agents = stages.iter().map(|stage| stage.get().on(engine));
    let first = agents.next().ok_or_else(|| invalid("a pipeline needs at least one agent"))??;
    agents.try_fold(Pipeline::from(first), |pipeline, next| Ok(pipeline.then(next?)))
}

/// A conversation. Its runs go one at a time, since each must see the one before.
#[pyclass(frozen, module = "remand._native")]
pub(crate) struct Chat {
    agent: Py<Agent>,
    conversation: std::sync::Mutex<Arc<Owned<Mutex<Conversation>>>>,
}

impl Chat {
    /// The conversation, moved to `engine` if it began on another.
    fn on(&self, engine: &'static Engine) -> PyResult<Arc<Owned<Mutex<Conversation>>>> {
        let mut conversation = lock(&self.conversation);
        if !std::ptr::eq(conversation.engine, engine) {
            let mut moved = self.agent.get().on(engine)?.chat();
            moved.extend(idle(&conversation)?.messages().to_vec());
            *conversation = Arc::new(engine.own(Mutex::new(moved)));
        }
        Ok(conversation.clone())
    }

    fn with<T>(&self, act: impl FnOnce(&mut Conversation) -> T) -> PyResult<T> {
        idle(&lock(&self.conversation)).map(|mut conversation| act(&mut conversation))
    }
}

fn idle(conversation: &Mutex<Conversation>) -> PyResult<MutexGuard<'_, Conversation>> {
    conversation.try_lock().map_err(|_| invalid("this chat is in the middle of a run; wait for it or cancel it first"))
}

#[pymethods]
impl Chat {
    #[new]
    fn new(py: Python<'_>, agent: Py<Agent>) -> PyResult<Self> {
        let engine = Engine::current(py)?;
        let conversation = engine.own(Mutex::new(agent.get().on(engine)?.chat()));
        Ok(Self { agent, conversation: Arc::new(conversation).into() })
    }

    fn run(&self, py: Python<'_>, task: Text, extras: Option<Text>) -> PyResult<Task> {
        let (engine, extras) = (Engine::current(py)?, Extras::parse(extras)?);
        let conversation = self.on(engine)?;
        Task::start(py, engine, async move { extras.finish(conversation.lock().await.run(task.0)).await })
    }

    fn messages(&self) -> PyResult<String> {
        self.with(|conversation| json(&conversation.messages()))
    }

    fn save(&self) -> PyResult<String> {
        self.with(|conversation| conversation.save())
    }

    fn load(&self, saved: Text) -> PyResult<()> {
        let saved = remand::internal::json::replace_lone_surrogates(saved.as_bytes());
        self.with(|conversation| conversation.load(&String::from_utf8_lossy(&saved)))?.map_err(invalid)
    }

    fn clear(&self) -> PyResult<()> {
        self.with(Conversation::clear)
    }
}

/// A PDF as JSON, from its name and its bytes, or else from a URL.
#[pyfunction]
pub(crate) fn document(name_or_url: Text, content: Option<&[u8]>) -> PyResult<String> {
    let document =
        content.map_or_else(|| Ok(Document::url(&*name_or_url)), |bytes| Document::pdf(&*name_or_url, bytes));
    Ok(json(&document.map_err(invalid)?))
}
