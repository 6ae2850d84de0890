//! Python's callables, as the tools, checks and functions of an agent.

use std::sync::Arc;

use remand::{
    Approval, Assessment, Brief, CheckContext, Decision, Event, Fault, Image, Tool, ToolContext, ToolOutput,
    ToolRequest,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::channel::{Answer, Channel, Listening, Message, Slot};
use crate::json;
use crate::tries::{CallKey, TimedOutTries};

tokio::task_local! {
    /// The run that is being polled. An agent's callbacks serve all its runs, and find the right caller by this.
    static CALLER: Arc<Caller>;
}

struct Caller {
    channel: Arc<Channel>,
    timed_out: TimedOutTries,
}

/// Sends the callbacks of one `run` to `channel`.
pub(crate) fn scope<F: Future>(channel: Arc<Channel>, run: F) -> impl Future<Output = F::Output> {
    CALLER.scope(Arc::new(Caller { channel, timed_out: TimedOutTries::default() }), run)
}

pub(crate) fn channel() -> Option<Arc<Channel>> {
    CALLER.try_with(|caller| caller.channel.clone()).ok()
}

pub(crate) fn listening() -> Option<Listening> {
    CALLER.try_with(|caller| caller.channel.listening.get().copied()).ok()?
}

fn caller() -> Result<Arc<Caller>, Fault> {
    CALLER.try_with(Clone::clone).map_err(Fault::permanent)
}

fn read<T: DeserializeOwned>(answer: Answer) -> Result<T, Fault> {
    serde_json::from_str(&answer?).map_err(Fault::permanent)
}

/// Calls a callback that is never retried.
async fn call<T: DeserializeOwned>(slot: Slot, argument: impl Serialize) -> Result<T, Fault> {
    let caller = caller()?;
    let (_open, answer) = caller.channel.call(slot, json(&argument));
    read(answer.await)
}

/// Makes one try of a callback that may time out and be retried.
async fn call_retryable<T: DeserializeOwned>(key: CallKey, argument: impl Serialize) -> Result<T, Fault> {
    let caller = caller()?;
    read(caller.timed_out.call(&caller.channel, key, json(&argument)).await)
}

pub(crate) async fn draft(slot: Slot, brief: Brief) -> Result<String, Fault> {
    call_retryable(CallKey { slot, input: brief.task.clone(), call: brief.draft.to_string() }, brief).await
}

/// Passes events to the hook in `slot` or, with none, to the reader of a stream.
pub(crate) fn notify(slot: Option<Slot>, event: &Event) {
    _ = CALLER.try_with(|caller| caller.channel.send(Message::event(slot, event)));
}

/// A check's name, its slot, and whether it takes a context beside the draft.
pub(crate) type CheckSpec = (String, Slot, bool);

pub(crate) async fn check(slot: Slot, context: CheckContext, wants_context: bool) -> Result<Assessment, Fault> {
    let argument = match wants_context {
        true => serde_json::json!({"draft": context.draft, "task": context.task, "evidence": context.evidence()}),
        false => context.draft.into(),
    };
    let (decision, reasons) = call(slot, argument).await?;
    Ok(match decision {
        Decision::Pass => Assessment::Pass,
        Decision::Retry => Assessment::Retry(reasons),
        Decision::Fail => Assessment::Fail(reasons),
    })
}

/// An approver that raises an exception refuses the call.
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
            let key = CallKey { slot, input: arguments.to_string(), call: context.key.clone() };
            let (text, images): (String, Vec<Image>) = call_retryable(key, (arguments, context)).await?;
            Ok(images.into_iter().fold(ToolOutput::new(text), ToolOutput::image))
        };
        let tool = Self::from_schema(name, description, parameters, run).defaults(defaults);
        let tool = timeout.into_iter().fold(tool, Self::timeout);
        if idempotent { tool.idempotent() } else { tool }
    }
}
