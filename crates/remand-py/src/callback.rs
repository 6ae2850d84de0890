//! Python's callables, as the tools, checks and functions of an agent.

use std::time::Duration;

use remand::{Approval, Assessment, Decision, Event, Fault, Image, Tool, ToolOutput, ToolRequest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json;
use crate::mailbox::{MAILBOX, Mail, Slot};

pub(crate) async fn call<T: DeserializeOwned>(slot: Slot, argument: impl Serialize) -> Result<T, Fault> {
    let mailbox = MAILBOX.try_with(Clone::clone).map_err(Fault::permanent)?;
    serde_json::from_str(&mailbox.call(slot, json(&argument)).await?).map_err(Fault::permanent)
}

/// Passes events to the hook in `slot` or, with none, to the reader of a stream.
pub(crate) fn notify(slot: Option<Slot>, event: &Event) {
    _ = MAILBOX.try_with(|mailbox| mailbox.post(Mail::event(slot, event)));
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
    timeout: Option<f64>,
    idempotent: bool,
}

impl From<ToolSpec> for Tool {
    fn from(ToolSpec { slot, name, description, parameters, timeout, idempotent }: ToolSpec) -> Self {
        let run = move |arguments, context| async move {
            let (text, images): (String, Vec<Image>) = call(slot, (arguments, context)).await?;
            Ok(images.into_iter().fold(ToolOutput::new(text), ToolOutput::image))
        };
        let tool = Self::from_schema(name, description, parameters, run);
        let tool = timeout.into_iter().fold(tool, Self::timeout);
        if idempotent { tool.idempotent() } else { tool }
    }
}

/// What Python can tell of an exception.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Raised {
    Passing { message: String, retry_after: Option<f64> },
    Permanent { message: String },
    Unknown { message: String },
    Http { message: String, status: u16, headers: Vec<(String, String)>, body: String },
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
            Raised::Http { message, status, headers, body } => {
                Self::from_reply(message, status, headers, body.as_bytes())
            }
        }
    }
}
