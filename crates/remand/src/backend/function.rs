//! Any async function as the agent, and what it is told in place of a conversation.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use remand_core::{Message, Part};

use super::{Backend, Request, Response, Stream};
use crate::Fault;

type Draft = dyn Fn(Brief) -> BoxFuture<'static, Result<String, Fault>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Function(pub Arc<Draft>);

/// The request for one draft from a function.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Brief {
    /// The task as it was given.
    pub task: String,
    /// All of this as one prompt, with the evidence, for a function that calls a model.
    pub prompt: String,
    /// The number of this draft, from 1.
    pub draft: u32,
    /// The draft that was sent back, unless this one is to start afresh.
    pub previous: Option<String>,
    /// The reasons why the last draft was sent back.
    pub feedback: Vec<String>,
    /// The error of the last try, if this one repeats it.
    pub last_error: Option<String>,
}

impl Brief {
    pub(super) fn of(request: Request<'_>) -> Self {
        let returned = request.messages.iter().rev().find_map(|message| match message {
            Message::Returned { draft, feedback } => Some((draft, feedback)),
            _ => None,
        });
        let mut sections: Vec<String> = request.instructions.system.iter().cloned().collect();
        for message in request.messages {
            match message {
                Message::User { content } => sections.extend(content.iter().filter_map(Part::text).map(str::to_owned)),
                Message::Assistant(turn) => sections.push(format!("You answered:\n{}", turn.text)),
                _ => {}
            }
        }
        if let Some((draft, feedback)) = returned {
            sections.extend((!draft.trim().is_empty()).then(|| format!("Your previous answer:\n{draft}")));
            sections.push(feedback.clone());
        }
        let context = request.context;
        sections.extend(context.last_error.map(|error| format!("The last try failed: {error}")));
        Self {
            task: context.task.to_owned(),
            prompt: sections.join("\n\n"),
            draft: context.draft,
            previous: returned.map(|(draft, _)| draft.clone()),
            feedback: context.reasons.to_vec(),
            last_error: context.last_error.map(str::to_owned),
        }
    }
}

impl Backend for Function {
    async fn send(&self, request: Request<'_>, _: Stream<'_>) -> Result<Response, Fault> {
        (self.0)(Brief::of(request)).await.map(Response::text).map_err(Fault::without_class)
    }
}
