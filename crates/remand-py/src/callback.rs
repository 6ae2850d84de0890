//! Python's callables, as the tools, checks and functions of an agent.

use std::sync::Arc;
use std::time::Duration;

use remand::{Approval, Assessment, Brief, Decision, Event, Fault, Image, Tool, ToolContext, ToolOutput, ToolRequest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json;
use crate::mailbox::{Answer, Mail, Mailbox, Slot};
use crate::tries::{Abandoned, Work};

tokio::task_local! {
    /// The run that is being polled. An agent's callbacks serve all its runs, and find the right caller by this.
    static CALLER: Arc<Caller>;
}

struct Caller {
    mailbox: Arc<Mailbox>,
    abandoned: Abandoned,
}

/// Sends the callbacks of one `run` to `mailbox`.
pub(crate) fn scope<F: Future>(mailbox: Arc<Mailbox>, run: F) -> impl Future<Output = F::Output> {
    CALLER.scope(Arc::new(Caller { mailbox, abandoned: Abandoned::default() }), run)
}

fn caller() -> Result<Arc<Caller>, Fault> {
    CALLER.try_with(Clone::clone).map_err(Fault::permanent)
}

fn read<T: DeserializeOwned>(answer: Answer) -> Result<T, Fault> {
    serde_json::from_str(&answer?).map_err(Fault::permanent)
}

/// Calls what is never tried twice.
async fn call<T: DeserializeOwned>(slot: Slot, argument: impl Serialize) -> Result<T, Fault> {
    let caller = caller()?;
    let (_open, answer) = caller.mailbox.call(slot, json(&argument));
    read(answer.await)
}

/// Makes one try at what may time out and be tried again.
async fn try_at<T: DeserializeOwned>(work: Work, argument: impl Serialize) -> Result<T, Fault> {
    let caller = caller()?;
    read(caller.abandoned.call(&caller.mailbox, work, json(&argument)).await)
}

pub(crate) async fn draft(slot: Slot, brief: Brief) -> Result<String, Fault> {
    try_at(Work { slot, input: brief.task.clone(), call: brief.draft.to_string() }, brief).await
}

/// Passes events to the hook in `slot` or, with none, to the reader of a stream.
pub(crate) fn notify(slot: Option<Slot>, event: &Event) {
    _ = CALLER.try_with(|caller| caller.mailbox.post(Mail::event(slot, event)));
}

pub(crate) async fn check(slot: Slot, draft: String) -> Result<Assessment, Fault> {
    let (decision, reasons) = call(slot, draft).await?;
    Ok(match decision {
        Decision::Pass => Assessment::Pass,
        Decision::Retry => Assessment::Retry(reasons),
        Decision::Fail => Assessment::Fail(reasons),
    })
}

/// An approver that breaks has not approved.
pub(crate) async fn approve(slot: Slot, request: ToolRequest) -> Approval {
    match call::<Option<String>>(slot, request).await {
        Ok(refusal) => refusal.map_or(Approval::Allow, Approval::Refuse),
        Err(fault) => Approval::Refuse(fault.to_string()),
    }
}

#[derive(Deserialize)]
pub(crate) struct ToolSpec {
    slot: Slot,
    name: String,
    description: String,
    parameters: Value,
    defaults: Value,
    timeout: Option<f64>,
    idempotent: bool,
}

impl From<ToolSpec> for Tool {
    fn from(ToolSpec { slot, name, description, parameters, defaults, timeout, idempotent }: ToolSpec) -> Self {
        let run = move |arguments: Value, context: ToolContext| async move {
            let work = Work { slot, input: arguments.to_string(), call: context.key.clone() };
            let (text, images): (String, Vec<Image>) = try_at(work, (arguments, context)).await?;
            Ok(images.into_iter().fold(ToolOutput::new(text), ToolOutput::image))
        };
        let tool = Self::from_schema(name, description, parameters, run).defaults(defaults);
        let tool = timeout.into_iter().fold(tool, Self::timeout);
        if idempotent { tool.idempotent() } else { tool }
    }
}

/// What Python can tell of an exception.
#[derive(Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Raised {
    Passing {
        message: String,
        retry_after: Option<f64>,
    },
    Permanent {
        message: String,
    },
    Unknown {
        message: String,
    },
    Http {
        message: String,
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    /// It was asked to stop, and did.
    Stopped,
}

impl Raised {
    /// Whether it asks for nothing that a timeout does not: no wait of its own, and no end to the tries.
    pub(crate) fn is_like_a_timeout(&self) -> bool {
        match self {
            Self::Stopped | Self::Unknown { .. } => true,
            Self::Passing { retry_after, .. } => retry_after.is_none(),
            Self::Permanent { .. } | Self::Http { .. } => false,
        }
    }
}

impl From<Raised> for Fault {
    fn from(raised: Raised) -> Self {
        match raised {
            Raised::Passing { message, retry_after } => {
                let wait = retry_after.and_then(|wait| Duration::try_from_secs_f64(wait).ok());
                wait.into_iter().fold(message.into(), Self::retry_after)
            }
            Raised::Permanent { message } => Self::permanent(message),
            Raised::Unknown { message } => Self::unknown_outcome(message),
            Raised::Stopped => Self::unknown_outcome("it was cancelled"),
            Raised::Http { message, status, headers, body } => {
                Self::from_reply(message, status, headers, body.as_bytes())
            }
        }
    }
}
