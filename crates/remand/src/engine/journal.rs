//! What the runs of one task have done so far. A run that a kill, a pause or an outage cut off begins again from the
//! top, and takes from here the replies that were paid for. Every draft is judged again.
//!
//! It is stored as JSON in the batch's state, so a field is only ever added.

// Without batches, no journal is ever stored or ended.
#![cfg_attr(not(feature = "batch"), allow(dead_code))]

use remand_core::dialect::{Finish, Instructions, Reply};
use remand_core::{Attempt, AttemptResult, Class, Message, Role, ToolCall, ToolOutcome, ToolResult, Turn};
use serde::{Deserialize, Serialize};

use super::{Job, prompt};
use crate::support::key::KeyWriter;

/// Names one request within a stage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RequestKey(u64);

impl RequestKey {
    /// `None` if the run keeps no journal.
    pub(super) fn of(
        job: &Job<'_>,
        role: Role,
        draft: u32,
        instructions: &Instructions,
        history: &[Message],
    ) -> Option<Self> {
        job.frontend.journal().map(drop)?;
        let mut writer = KeyWriter::default();
        writer.text(role.as_str()).bytes(&draft.to_le_bytes()).text(instructions.system.as_deref().unwrap_or_default());
        prompt::write_key(&mut writer, job.plan, history);
        let key = writer.key();
        Some(Self(u64::from_le_bytes(std::array::from_fn(|at| key[at]))))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Journal {
    /// The accepted answer of each stage before the one in hand.
    finished: Vec<String>,
    /// The replies that the current stage has got.
    replies: Vec<SavedReply>,
    /// The request that waits for a resend, and the model of each try that failed.
    failures: Option<(RequestKey, Vec<String>)>,
    /// By stage, the latest of each call to a tool that is not idempotent. One with no result may have run.
    tools: Vec<(usize, ToolCall)>,
    /// A stage's index, and the error of its last try, which its next try is shown.
    error: Option<(usize, String)>,
    #[serde(skip)]
    is_unsaved: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedReply {
    #[serde(rename = "place")]
    request_key: RequestKey,
    model: String,
    turn: Turn,
    is_paused: bool,
}

impl Journal {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self { is_unsaved: self.is_unsaved, ..Self::default() }
    }

    /// A copy to store, if anything has changed since the last.
    pub(crate) fn changes(&mut self) -> Option<Self> {
        std::mem::take(&mut self.is_unsaved).then(|| self.clone())
    }

    /// The place of the current stage, from 0.
    pub(crate) fn stage(&self) -> usize {
        self.finished.len()
    }

    /// The task of the current stage, unless it is the first.
    pub(crate) fn handover(&self) -> Option<&str> {
        self.finished.last().map(String::as_str)
    }

    pub(crate) fn finish_stage(&mut self, answer: &str) {
        self.finished.push(answer.to_owned());
        self.replies.clear();
        self.is_unsaved = true;
    }

    /// Only the stage that failed is told.
    pub(crate) fn error(&self) -> Option<&str> {
        self.error.as_ref().filter(|(stage, _)| *stage == self.stage()).map(|(_, error)| error.as_str())
    }

    pub(crate) fn set_error(&mut self, error: String) {
        (self.error, self.is_unsaved) = (Some((self.stage(), error)), true);
    }

    /// The reply that an earlier run got to this request, and who gave it.
    pub(super) fn reply(&self, request_key: RequestKey) -> Option<(String, Reply)> {
        let SavedReply { model, turn, is_paused, .. } =
            self.replies.iter().rfind(|saved| saved.request_key == request_key)?.clone();
        Some((
            model,
            Reply { turn, finish: if is_paused { Finish::Paused } else { Finish::Complete }, ..Reply::default() },
        ))
    }

    pub(super) fn add_reply(&mut self, request_key: RequestKey, model: &str, reply: &Reply) {
        let (turn, is_paused) = (reply.turn.clone(), reply.finish == Finish::Paused);
        self.replies.push(SavedReply { request_key, model: model.to_owned(), turn, is_paused });
        self.is_unsaved = true;
    }

    /// Notes what the model was told of `call`, which stands `at` this place in the latest reply.
    pub(super) fn add_result(&mut self, at: usize, call: &ToolCall, result: &ToolResult) {
        let latest = self.replies.last_mut().and_then(|saved| saved.turn.calls.get_mut(at));
        if let Some(latest) = latest.filter(|latest| latest.result.is_none() && is_same(latest, call)) {
            (latest.result, self.is_unsaved) = (Some(result.clone()), true);
        }
    }

    /// The model of each try at this request that has used up a resend.
    pub(super) fn failures(&self, request_key: RequestKey) -> &[String] {
        self.failures.as_ref().filter(|(at, _)| *at == request_key).map_or(&[], |(_, models)| models)
    }

    pub(super) fn add_failure(&mut self, request_key: RequestKey, attempt: &Attempt) {
        if let AttemptResult::Failed(Class::Transient | Class::RateLimited | Class::Timeout) = attempt.result {
            self.failures.take_if(|(at, _)| *at != request_key);
            self.failures.get_or_insert((request_key, Vec::new())).1.push(attempt.model.clone());
            self.is_unsaved = true;
        }
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &ToolCall> {
        self.tools.iter().filter(|(stage, _)| *stage == self.stage()).map(|(_, call)| call)
    }

    pub(super) fn set_tool(&mut self, call: &ToolCall) {
        self.forget_tool(call);
        self.tools.push((self.stage(), call.clone()));
    }

    pub(super) fn forget_tool(&mut self, call: &ToolCall) {
        let stage = self.stage();
        self.tools.retain(|(at, other)| *at != stage || !is_same(other, call));
        self.is_unsaved = true;
    }

    /// The next run has all its resends.
    pub(crate) fn forget_failures(&mut self) {
        self.failures = None;
    }

    /// Makes it small enough to send to another machine.
    pub(crate) fn forget_replies(&mut self) {
        self.replies.clear();
    }

    /// Whether a tool that is not idempotent may have run.
    pub(crate) fn has_tools(&self) -> bool {
        !self.tools.is_empty()
    }

    /// Each call then reads as one whose outcome is unknown.
    pub(crate) fn forget_results(&mut self) {
        self.tools.iter_mut().for_each(|(_, call)| call.result = None);
    }

    /// What is left once a rejection or a failure stands. Another run would draft afresh from the first
    /// stage, but still not repeat what a tool did.
    pub(crate) fn concluded(mut self) -> Self {
        self.tools.retain(|(_, call)| call.outcome() != ToolOutcome::Failed);
        Self { tools: self.tools, error: self.error, ..Self::default() }
    }
}

fn is_same(one: &ToolCall, other: &ToolCall) -> bool {
    one.name == other.name && one.arguments == other.arguments
}
