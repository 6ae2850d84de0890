//! What a function or a command is told in place of a conversation.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use remand_core::dialect::Reply;
use remand_core::{Class, Failure, Message, Part};

use super::{Request, Response};
use crate::Fault;
use crate::error::FaultKind;

pub(crate) type Function = Arc<dyn Fn(Brief) -> BoxFuture<'static, Result<String, Fault>> + Send + Sync>;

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
    /// The draft that was sent back.
    pub previous: Option<String>,
    /// The reasons why it was.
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
        let briefing = request.briefing;
        sections.extend(briefing.last_error.map(|error| format!("The last try failed: {error}")));
        Self {
            task: briefing.task.to_owned(),
            prompt: sections.join("\n\n"),
            draft: briefing.draft,
            previous: returned.map(|(draft, _)| draft.clone()),
            feedback: briefing.reasons.to_vec(),
            last_error: briefing.last_error.map(str::to_owned),
        }
    }
}

pub(super) async fn draft(function: &Function, request: Request<'_>) -> Result<Response, Failure> {
    match function(Brief::of(request)).await {
        Ok(text) => Ok(Reply::text(text).into()),
        Err(Fault { message, kind, hint, .. }) => {
            let class = match (kind, hint) {
                (FaultKind::Permanent, _) => Class::BadRequest,
                (_, Some(_)) => Class::RateLimited,
                (_, None) => Class::Transient,
            };
            Err(Failure { hint, is_final: kind == FaultKind::UnknownOutcome, ..Failure::new(class, message) })
        }
    }
}
