//! The request for a draft that starts afresh: the task and the tools' results, without the drafts that were sent back.

use remand_core::dialect::Instructions;
use remand_core::{Message, Part};

/// Where a run started afresh, and what the model is told in place of its drafts.
pub(super) struct FreshStart {
    /// The drafts before this place in the history are left out.
    pub place: usize,
    pub advice: String,
}

impl FreshStart {
    /// What to send of `history`. The advice goes with the run's own `task`, if it has one.
    pub(super) fn messages(&self, history: &[Message], task: Option<usize>) -> Vec<Message> {
        let kept = self.kept(history).map(|at| {
            let mut message = history[at].clone();
            if let Message::User { content } = &mut message
                && Some(at) == task
            {
                match content.last_mut() {
                    Some(Part::Text(text)) => text.extend(["\n\n", &self.advice]),
                    _ => content.push(Part::Text(self.advice.clone())),
                }
            }
            message
        });
        kept.collect()
    }

    /// A client's messages are sent as it wrote them, so there the advice goes in the system prompt.
    pub(super) fn instructions(&self, instructions: &Instructions) -> Instructions {
        let system = instructions.system.as_ref().map_or(String::new(), |system| format!("{system}\n\n"));
        Instructions { system: Some(system + &self.advice), ..instructions.clone() }
    }

    /// The place in `history` of the message that was sent `at` this place.
    pub(super) fn place_of(&self, history: &[Message], at: usize) -> usize {
        self.kept(history).nth(at).unwrap_or(history.len())
    }

    fn kept(&self, history: &[Message]) -> impl Iterator<Item = usize> {
        (0..history.len()).filter(move |&at| at >= self.place || !matches!(history[at], Message::Returned { .. }))
    }
}
