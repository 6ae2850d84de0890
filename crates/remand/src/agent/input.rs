//! What a run is asked: a task, or a history that ends in one.

use remand_core::relay::history;
use remand_core::{Message, Part};
use serde_json::Value;

use crate::Error;

#[derive(Default)]
pub(super) struct Input {
    pub system: Option<String>,
    /// What came before the task.
    pub earlier: Vec<Message>,
    pub task: String,
    pub attachments: Vec<Part>,
    /// The tool calls that follow the task, with their results.
    pub steps: Vec<Message>,
    /// What the caller's history does not hold yet: a task that came as text, and any attachments.
    pub unrecorded: Vec<Part>,
}

impl Input {
    pub(super) fn of_task(task: String, attachments: Vec<Part>) -> Result<Self, Error> {
        let text = (!task.trim().is_empty()).then(|| Part::Text(task.clone()));
        let unrecorded = Vec::from_iter(attachments.iter().cloned().chain(text));
        if unrecorded.is_empty() {
            return Err(Error::Input("the task is empty; say what the agent is to do".into()));
        }
        Ok(Self { task, attachments, unrecorded, ..Self::default() })
    }

    /// The task is the user's last message, and `more` goes with it.
    pub(super) fn of_messages(messages: Vec<Value>, more: Vec<Part>) -> Result<Self, Error> {
        let (system, mut earlier) = history::read(messages).map_err(Error::Input)?;
        let asked = earlier.iter().rposition(|message| matches!(message, Message::User { .. }));
        let steps = earlier.split_off(asked.map_or(0, |at| at + 1));
        let Some(Message::User { content }) = earlier.pop() else {
            return Err(Error::Input("the history has no message of the user's; add one that says what to do".into()));
        };
        if steps.last().is_some_and(|last| last.calls().is_empty()) {
            return Err(Error::Input(
                "the history ends with the assistant's answer; add the user's next message".into(),
            ));
        }
        let texts = Vec::from_iter(content.iter().filter_map(Part::text));
        // Texts between pictures say which is which, so they keep their places.
        let (task, is_interleaved) = (texts.join("\n\n"), texts.len() > 1);
        let parts = content.into_iter().filter(|part| is_interleaved || part.text().is_none());
        let attachments = Vec::from_iter(more.iter().cloned().chain(parts));
        if task.trim().is_empty() && attachments.iter().all(|part| part.text().is_some()) {
            return Err(Error::Input("the user's last message is empty; say what the agent is to do".into()));
        }
        Ok(Self { system, earlier, task, attachments, steps, unrecorded: more })
    }
}
