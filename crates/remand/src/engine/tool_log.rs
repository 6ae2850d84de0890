//! Remembers a run's tool calls, so that an effect is neither repeated by accident nor skipped in silence.
//!
//! A new draft or another model often repeats a call that has run. Running it could pay twice, and passing off its
//! result as fresh could hide a write that was needed. Only the model can tell which, so it is told.

use std::collections::HashMap;

use remand_core::{Message, ToolOutcome, ToolResult};

use super::Journal;
use crate::backend::tool::{Signature, Toolbox};

/// The calls of a run. Unlike the prompt, it is never trimmed.
#[derive(Default)]
pub(super) struct ToolLog {
    /// The latest call of each signature that was started.
    started: HashMap<Signature, Started>,
    failures_in_a_row: HashMap<Signature, u32>,
}

struct Started {
    result: ToolResult,
    /// Who was last told of it.
    origin: Origin,
}

/// Who made a call, and where it stands in the history.
#[derive(Clone, Default)]
pub(super) struct Origin {
    pub draft: u32,
    pub model: String,
    pub place: usize,
}

impl ToolLog {
    /// A call of an earlier run whose outcome is unknown must not run again either, nor any in the `journal`.
    pub(super) fn after(history: &[Message], journal: Option<&Journal>, toolbox: &Toolbox) -> Self {
        let unknown = history.iter().flat_map(Message::calls).filter(|call| call.outcome() == ToolOutcome::Unknown);
        let started = unknown.chain(journal.into_iter().flat_map(Journal::tools)).map(|call| {
            let result =
                call.result.clone().unwrap_or_else(|| ToolResult::new(ToolOutcome::Unknown, call.result_text()));
            (toolbox.signature(call), Started { result, origin: Origin::default() })
        });
        Self { started: started.collect(), ..Self::default() }
    }

    /// The result of the latest such call.
    pub(super) fn result(&self, signature: &Signature) -> Option<&ToolResult> {
        self.started.get(signature).map(|started| &started.result)
    }

    /// What to tell the model in place of running a call again. There is no notice, and the call runs, if the
    /// repeat is deliberate: by the same model in the same draft, with the earlier call or notice still in its context.
    /// A call whose outcome is unknown is never repeated.
    pub(super) fn notice(&self, signature: &Signature, now: &Origin, cut: usize) -> Option<ToolResult> {
        let Started { result, origin } = self.started.get(signature)?;
        let is_in_view = origin.place >= cut || origin.place + 1 == now.place;
        let is_deliberate = origin.draft == now.draft && origin.model == now.model && is_in_view;
        let advice = match result.outcome {
            ToolOutcome::Unknown => "It will not be run again.",
            _ if is_deliberate => return None,
            ToolOutcome::Ran | ToolOutcome::Failed => {
                "If it must run again now, as after a later change or for a fresh result, make the same call once more."
            }
        };
        let mut notice = result.clone();
        notice.text =
            format!("This call ran earlier and was not repeated. {advice} Its earlier result:\n{}", result.text);
        Some(notice)
    }

    pub(super) fn started(&mut self, signature: Signature, result: ToolResult, origin: Origin) {
        self.started.insert(signature, Started { result, origin });
    }

    /// The model of `origin` has been given the [`notice`](Self::notice).
    pub(super) fn told(&mut self, signature: &Signature, origin: Origin) {
        if let Some(started) = self.started.get_mut(signature) {
            started.origin = origin;
        }
    }

    /// How often in a row this call has now failed.
    pub(super) fn count_failures(&mut self, signature: Signature, has_failed: bool) -> u32 {
        let in_a_row = self.failures_in_a_row.entry(signature).or_default();
        *in_a_row = if has_failed { *in_a_row + 1 } else { 0 };
        *in_a_row
    }
}
