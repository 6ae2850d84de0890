//! What is put to the judge.

use std::sync::Arc;

use remand_core::{Secret, Speaker};

use crate::Evidence;

/// One draft, and what it is held to besides the checks.
#[derive(Clone, Debug, Default)]
pub struct Case {
    /// What the agent was asked.
    pub task: String,
    /// The agent's system prompt, which an answer may repeat.
    pub system: String,
    /// All that came before the draft, the task included. If this is empty, the task was all.
    pub conversation: Vec<(Speaker, String)>,
    /// The draft.
    pub output: String,
    /// What the draft's claims must rest on.
    pub evidence: Evidence,
    /// Requirements in plain words, each put to a judge model.
    pub criteria: Vec<String>,
    /// Secrets that `no_secrets` is to find whatever their shape.
    pub keys: Arc<[Secret]>,
}

impl Case {
    /// The turns before the draft.
    pub(crate) fn turns(&self) -> impl DoubleEndedIterator<Item = (Speaker, &str)> {
        let task = Some((Speaker::User, &*self.task)).filter(|_| self.conversation.is_empty() && !self.task.is_empty());
        self.conversation.iter().map(|(speaker, text)| (*speaker, text.as_str())).chain(task)
    }

    /// The bytes that grounding reads beside the draft and the evidence.
    pub(crate) fn prompt_bytes(&self) -> usize {
        self.system.len() + self.turns().map(|(_, text)| text.len()).sum::<usize>()
    }
}
