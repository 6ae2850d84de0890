//! One request, in no provider's format.

use std::borrow::Cow;

use remand_core::dialect::{Instructions, Shape, ToolSpec};
use remand_core::relay::Changes;
use remand_core::{Effort, Message, Unsupported};

use super::Passthrough;
use crate::Shared;
use crate::support::event::Observers;
use crate::support::process::LineSink;

/// What a [`Backend`](super::Backend) is asked.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(crate) model: &'a str,
    pub(crate) instructions: &'a Instructions,
    pub(crate) messages: &'a [&'a Message],
    pub(crate) shape: Shape,
    /// If there is one, `instructions` and `messages` are changes to it.
    pub(crate) passthrough: Option<&'a Passthrough>,
    /// Whether old exchanges were dropped from `messages`.
    pub(crate) is_trimmed: bool,
    /// Whether this is not the provider that the run asks first.
    pub(crate) is_elsewhere: bool,
    /// What the model has refused.
    pub(crate) unsupported: &'a [Unsupported],
    pub(crate) context: DraftContext<'a>,
    pub(crate) shared: &'a Shared,
    pub(crate) observers: &'a Observers,
}

/// What commands and functions are told, since they have no history.
#[derive(Clone, Copy, Default)]
pub(crate) struct DraftContext<'a> {
    pub task: &'a str,
    pub draft: u32,
    pub reasons: &'a [String],
    pub last_error: Option<&'a str>,
    /// Takes a command's stderr, if anyone is to see it.
    pub stderr: Option<LineSink<'a>>,
}

impl<'a> Request<'a> {
    /// What follows the slash in the model's name, such as `large` in `lab/large`. Without a slash it is empty.
    pub fn model(&self) -> &'a str {
        self.model.split_once('/').map_or("", |(_, model)| model)
    }

    /// The system prompt.
    pub fn system(&self) -> Option<&'a str> {
        self.instructions.system.as_deref()
    }

    /// The history, as user and assistant messages. Each tool call holds its own result. A draft that was sent back
    /// is an assistant message, and its reasons are the user's next.
    pub fn messages(&self) -> impl Iterator<Item = Cow<'a, Message>> + use<'a> {
        self.messages.iter().flat_map(|message| match message {
            Message::Returned { draft, feedback } => {
                vec![Cow::Owned(Message::assistant(draft)), Cow::Owned(Message::user(feedback))]
            }
            _ => vec![Cow::Borrowed(*message)],
        })
    }

    /// The tools that the model may call.
    pub fn tools(&self) -> &'a [ToolSpec] {
        &self.instructions.tools
    }

    /// The JSON Schema that the answer should follow, as JSON, if it describes an object. Remand checks the answer
    /// either way.
    pub fn schema(&self) -> Option<&'a str> {
        self.instructions.schema.as_ref().map(|schema| schema.json())
    }

    /// The output limit.
    pub fn max_tokens(&self) -> Option<u32> {
        self.shape.max_tokens
    }

    /// The sampling temperature.
    pub fn temperature(&self) -> Option<f64> {
        self.instructions.temperature
    }

    /// The share of probability to sample from.
    pub fn top_p(&self) -> Option<f64> {
        self.instructions.top_p
    }

    /// The seed of the sampling.
    pub fn seed(&self) -> Option<i64> {
        self.instructions.seed
    }

    /// How much the model should reason.
    pub fn reasoning_effort(&self) -> Option<Effort> {
        self.instructions.effort
    }

    /// The texts that end the answer. Remand cuts it there either way.
    pub fn stop(&self) -> &'a [String] {
        let own = self.passthrough.map(|passthrough| &passthrough.stop).filter(|stop| !stop.is_empty());
        own.unwrap_or(&self.instructions.stop)
    }

    /// Whether anyone waits for the text as it comes.
    pub fn is_streamed(&self) -> bool {
        self.shape.stream
    }

    pub(super) fn changes(&self, passthrough: &Passthrough) -> Changes<'a> {
        let messages = if self.is_trimmed { self.messages } else { &self.messages[passthrough.decoded..] };
        Changes {
            instructions: self.instructions,
            messages,
            is_trimmed: self.is_trimmed,
            shape: self.shape,
            intended_provider: passthrough.intended_provider,
            is_elsewhere: self.is_elsewhere,
            unsupported: self.unsupported,
        }
    }
}

impl std::fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").field("model", &self.model).field("messages", &self.messages).finish_non_exhaustive()
    }
}
