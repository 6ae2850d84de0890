//! Runs in-process models off the async threads.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use remand_core::dialect::{Finish, Instructions, Reply};
use remand_core::{Class, Failure, Message, Part, Usage};
use remand_judge::{NeedsScores, Progress, Scorer};
use remand_local::{ChatMessage, ChatModel, Download, Entailment, GroundingModel, Sampling};
use tokio::sync::{Mutex, mpsc};

use super::{Backend, Request, Response, Stream};
use crate::support::event::Observers;
use crate::support::queue::Slot;
use crate::{Error, Event, Fault};

/// The models that have been loaded, by name.
#[derive(Default)]
pub(crate) struct LocalModels {
    chat: Shelf<ChatModel>,
    scorers: Shelf<Box<dyn Scorer>>,
}

/// Loading holds the lock, so that many runs at once load a model once.
struct Shelf<T>(Arc<Mutex<HashMap<String, Arc<T>>>>);

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

type Load<T> = fn(&str, &dyn Fn(Download)) -> Result<T, remand_local::Error>;

impl<T: Send + Sync + 'static> Shelf<T> {
    async fn get(&self, name: &str, load: Load<T>, observers: &Observers) -> Result<Arc<T>, remand_local::Error> {
        let mut models = self.0.clone().lock_owned().await;
        if let Some(model) = models.get(name) {
            return Ok(model.clone());
        }
        let name = name.to_owned();
        let work = move |report: &dyn Fn(Download) -> ControlFlow<()>| {
            let model = Arc::new(load(&name, &|download| _ = report(download))?);
            models.insert(name, model.clone());
            Ok(model)
        };
        off_thread(work, |Download { file, done, total }| observers.emit(|| Event::Download { file, done, total }))
            .await
    }
}

impl LocalModels {
    /// Loads a chat model ahead of its first request.
    pub(crate) async fn prepare(&self, name: &str, observers: &Observers) -> Result<(), Error> {
        self.chat
            .get(name, ChatModel::load, observers)
            .await
            .map(drop)
            .map_err(|error| Error::Settings(error.to_string()))
    }

    /// Has the built-in grounding model, or the one that is named, read a draft's claims.
    pub(crate) async fn score(
        &self,
        name: Option<&str>,
        need: NeedsScores,
        observers: &Observers,
        slot: Slot,
    ) -> Result<Progress, String> {
        // Said before the download, which would be for nothing.
        if name.is_none() && !need.is_english() {
            return Err(remand_judge::Error::NotEnglish.to_string());
        }
        let way_out = |error| format!("{error}. To judge without a model, set `grounding` to `lexical`");
        let scorer = self.scorers.get(name.unwrap_or_default(), load_scorer, observers).await.map_err(way_out)?;
        let work = move |report: &dyn Fn(()) -> ControlFlow<()>| {
            let _slot = slot;
            Ok(need.score_while(&**scorer, &|| report(()).is_continue()))
        };
        off_thread(work, drop).await.map_err(way_out)?.map_err(|error| error.to_string())
    }
}

/// An empty name stands for the built-in model.
fn load_scorer(name: &str, progress: &dyn Fn(Download)) -> Result<Box<dyn Scorer>, remand_local::Error> {
    let own = if name.is_empty() {
        Some(GroundingModel::load(progress)?)
    } else {
        GroundingModel::load_from(name, progress)?
    };
    Ok(match own {
        Some(model) => Box::new(model),
        None => Box::new(Entailment::load(name, progress)?),
    })
}

/// The weights that `local` or `local/NAME` stands for.
pub(super) fn weights(name: Option<&str>) -> Result<String, Error> {
    Ok(name.unwrap_or(remand_local::DEFAULT_CHAT_MODEL).to_owned())
}

/// A chat model, by its hub name or folder.
pub(super) struct LocalModel(pub String);

impl Backend for LocalModel {
    async fn send(&self, request: Request<'_>, mut stream: Stream<'_>) -> Result<Response, Fault> {
        let messages = chat_messages(request.instructions, request.messages)?;
        let slot = request.shared.queues().drafting.enter().await;
        let model = request
            .shared
            .local_models()
            .chat
            .get(&self.0, ChatModel::load, request.observers)
            .await
            .map_err(classify)?;
        let sampling = Sampling {
            max_tokens: request.shape.max_tokens,
            temperature: request.instructions.temperature,
            seed: fastrand::u64(..),
        };
        let work = move |report: &dyn Fn(String) -> ControlFlow<()>| {
            let _slot = slot;
            model.generate(&messages, &sampling, &mut |text| report(text.to_owned()))
        };
        let show = |text: String| {
            if request.shape.stream {
                stream.text(&text);
            }
        };
        let generation = off_thread(work, show).await.map_err(classify)?;
        let usage = Usage::new(generation.input_tokens, generation.output_tokens);
        let finish = if generation.truncated { Finish::Truncated } else { Finish::Complete };
        Ok(Response::new(Reply { usage, finish, ..Reply::text(generation.text) }))
    }
}

fn chat_messages(instructions: &Instructions, history: &[&Message]) -> Result<Vec<ChatMessage>, Failure> {
    let text_only = || Failure::new(Class::BadRequest, "a local model takes only text: no tools, images or files");
    if !instructions.tools.is_empty() {
        return Err(text_only());
    }
    let said = |role, content: &str| ChatMessage { role, content: content.to_owned() };
    let mut messages: Vec<_> = instructions.system.iter().map(|text| said("system", text)).collect();
    for message in history {
        match message {
            Message::User { content } => {
                let texts: Option<Vec<_>> = content.iter().map(Part::text).collect();
                messages.push(said("user", &texts.ok_or_else(text_only)?.join("\n")));
            }
            Message::Assistant(turn) if turn.calls.is_empty() => {
                messages.push(said("assistant", &turn.text));
            }
            Message::Returned { draft, feedback } => {
                messages.extend([said("assistant", draft), said("user", feedback)])
            }
            _ => return Err(text_only()),
        }
    }
    Ok(messages)
}

fn classify(error: remand_local::Error) -> Failure {
    let class = match error {
        remand_local::Error::ContextOverflow { .. } => Class::ContextOverflow,
        remand_local::Error::Template(_) => Class::BadRequest,
        _ => Class::ModelUnavailable,
    };
    Failure::new(class, error.to_string())
}

/// Runs `work` on a blocking thread and hands its reports to `on_report`. Once this future is
/// dropped, a report tells the work to stop.
async fn off_thread<R: Send + 'static, T: Send + 'static>(
    work: impl FnOnce(&dyn Fn(R) -> ControlFlow<()>) -> Result<T, remand_local::Error> + Send + 'static,
    mut on_report: impl FnMut(R),
) -> Result<T, remand_local::Error> {
    let (sender, mut reports) = mpsc::channel(64);
    let worker = tokio::task::spawn_blocking(move || {
        work(&|report| sender.blocking_send(report).map_or(ControlFlow::Break(()), ControlFlow::Continue))
    });
    while let Some(report) = reports.recv().await {
        on_report(report);
    }
    worker.await.unwrap_or_else(|error| Err(remand_local::Error::Stopped(error.to_string())))
}
