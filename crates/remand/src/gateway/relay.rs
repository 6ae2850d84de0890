//! The gateway as a run's frontend: what its client is sent, and which replies are judged.

use std::sync::OnceLock;

use remand_core::dialect::{Finish, Reply};
use remand_core::relay::Original;
use remand_core::text_calls;

use super::offered::OfferedTools;
use super::{EventBuffer, ItemStore};
use crate::backend::Response;
use crate::engine::{Frontend, Output, StepCheck};

pub(super) struct Relay<'a> {
    pub original: &'a Original,
    pub is_judged: bool,
    /// Whether text goes to the client as it comes.
    pub is_live: bool,
    /// There if the client asked for a stream.
    pub event_buffer: Option<EventBuffer>,
    /// There for a Responses request.
    pub items: Option<ItemStore>,
    /// The reply that the client is to get, and who gave it.
    pub kept: OnceLock<(String, Response)>,
}

impl Frontend for Relay<'_> {
    /// A turn that the client is to continue is held only to the tools that the client offered.
    fn check_step(&self, reply: &Reply) -> Option<StepCheck> {
        let calls = &reply.turn.calls;
        let is_final =
            calls.is_empty() && reply.finish != Finish::Paused && !(reply.has_other_output && reply.turn.is_empty());
        if self.is_judged && is_final {
            return None;
        }
        // A call with no tool on offer would take an answer past its checks.
        let applies = |tools: &Vec<_>| !tools.is_empty() || (self.is_judged && !self.original.may_offer_tools());
        Some(match (!calls.is_empty()).then(|| self.original.tools()).filter(applies) {
            Some(tools) => {
                let (tools, calls) = (OfferedTools(tools), calls.clone());
                StepCheck { is_light: tools.are_light(&calls), faults: Box::new(move || tools.faults(&calls)) }
            }
            None => StepCheck { is_light: true, faults: Box::new(Vec::new) },
        })
    }

    fn output(&self, output: Output<'_, '_>) {
        match (output, &self.event_buffer) {
            (Output::Request { id, calls }, Some(buffer)) => buffer.next_request(id, calls),
            (Output::Piece { model, piece }, Some(buffer)) if self.is_live => {
                // A call that is written as text can be made a real one only while none of it has been sent.
                if text_calls::may_begin(piece.text) && !buffer.has_begun() && self.original.has("tools") {
                    buffer.lock().is_holding = true;
                }
                buffer.offer(model, piece);
            }
            (Output::Request { .. } | Output::Piece { .. }, _) => {}
            (Output::Incomplete { .. }, _) if self.is_judged => {}
            // With nothing to judge, an incomplete reply is handed on, marked as the provider marked it.
            (Output::Incomplete { model, response } | Output::Accepted { model, response }, _) => {
                self.kept.get_or_init(|| (model.to_owned(), response));
            }
        }
    }

    fn is_committed(&self) -> bool {
        self.kept.get().is_some() || self.event_buffer.as_ref().is_some_and(EventBuffer::has_begun)
    }
}
