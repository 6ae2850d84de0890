//! The gateway as a run's frontend: what its client is sent, and which replies are judged.

use std::sync::{Mutex, OnceLock};

use remand_core::dialect::{Finish, Piece, Reply, Wire};
use remand_core::relay::History;
use remand_core::{Failure, join, text_calls};
use remand_judge::{Channel, Check};

use super::offered::OfferedTools;
use super::{EventBuffer, ItemStore};
use crate::Hold;
use crate::backend::{Passthrough, Response};
use crate::engine::{Frontend, Output, RunPlan, Sent, StepCheck};
use crate::support::lock;

pub(super) struct Relay<'a> {
    pub plan: &'a RunPlan<'a>,
    pub passthrough: &'a Passthrough,
    pub is_judged: bool,
    /// What a stream waits for.
    pub hold: Hold,
    /// There if the client asked for a stream.
    pub event_buffer: Option<EventBuffer>,
    /// There for a Responses request.
    pub items: Option<ItemStore>,
    /// The reply that the client is to get, and who gave it.
    pub kept: OnceLock<(String, Response)>,
    /// The errors that providers gave, in order.
    pub errors: Mutex<Vec<Failure>>,
}

impl<'a> Relay<'a> {
    pub(super) fn new(
        plan: &'a RunPlan<'a>,
        passthrough: &'a Passthrough,
        is_judged: bool,
        event_buffer: Option<EventBuffer>,
        items: Option<ItemStore>,
    ) -> Self {
        let hold = if event_buffer.is_some() { hold(plan, passthrough, is_judged) } else { Hold::Answer };
        Self {
            plan,
            passthrough,
            is_judged,
            hold,
            event_buffer,
            items,
            kept: OnceLock::new(),
            errors: Mutex::default(),
        }
    }

    fn offer(&self, buffer: &EventBuffer, model: &str, piece: Piece<'_>) {
        let mut state = buffer.lock();
        // A call that is written as text can be made a real one only while none of it has been sent.
        state.is_holding |=
            state.sent.is_empty() && text_calls::may_begin(piece.text) && self.passthrough.original.has("tools");
        match self.hold {
            Hold::Answer => {}
            Hold::Sentence => state.hold(piece, |events| !self.is_forbidden(events)),
            Hold::Nothing => {
                let shows_reasoning = !self.is_judged && (state.has_output || can_go_on(self.passthrough));
                state.offer(model, piece, shows_reasoning);
            }
        }
    }

    /// Whether an SDK's `parse` is all that asks for judging. It has errors of its own for a refusal and a cut.
    fn only_parses(&self) -> bool {
        let RunPlan { agent, own_checks, check_functions, criteria, .. } = self.plan;
        let has_terms = agent.judge.has_checks() || !check_functions.is_empty() || !criteria.is_empty();
        self.passthrough.is_in_process
            && own_checks.iter().all(Check::is_typed)
            && !(has_terms || self.plan.is_grounded() || agent.settings.judge_url.is_some())
    }

    fn is_forbidden(&self, events: &[u8]) -> bool {
        let words = Reply::default().all_text(&Wire::Events { unsent: events.to_vec(), has_terminator: false });
        self.plan.judge.guard(Channel::Speech, &words, self.plan.agent.keys()).is_some()
    }
}

/// As little as the checks allow, unless the settings ask for more.
fn hold(plan: &RunPlan<'_>, passthrough: &Passthrough, is_judged: bool) -> Hold {
    let (original, settings) = (&passthrough.original, &plan.agent.settings);
    let needs_whole = || {
        !plan.judge.judges_by_prefix()
            || !plan.criteria.is_empty()
            || plan.is_grounded()
            || settings.judge_url.is_some()
    };
    // Log probabilities are in the provider's own deltas.
    let takes_sentences = || plan.judge.may_release_sentences() && can_go_on(passthrough) && !original.has("logprobs");
    match settings.hold {
        // Text in place of a forced call may have to go back.
        _ if original.tool_choice().is_some_and(|choice| choice.is_forced()) => Hold::Answer,
        Some(Hold::Answer) => Hold::Answer,
        _ if !is_judged => Hold::Nothing,
        Some(Hold::Nothing) if !plan.judge.must_hold() => Hold::Nothing,
        None if needs_whole() => Hold::Answer,
        _ if takes_sentences() => Hold::Sentence,
        _ => Hold::Answer,
    }
}

/// Whether another request could go on with the reply to this one.
fn can_go_on(passthrough: &Passthrough) -> bool {
    let original = &passthrough.original;
    let has_one_text = original.get::<u32>("n").is_ok_and(|n| n.is_none_or(|n| n == 1)) && !original.has("audio");
    passthrough.history == History::Own && !passthrough.has_effects && has_one_text
}

impl Frontend for Relay<'_> {
    /// A turn that the client is to continue is held only to the tools that the client offered.
    fn check_step(&self, reply: &Reply) -> Option<StepCheck> {
        let (original, calls) = (&self.passthrough.original, &reply.turn.calls);
        let is_final =
            calls.is_empty() && reply.finish != Finish::Paused && !(reply.has_other_output && reply.turn.is_empty());
        if self.is_judged && is_final {
            return None;
        }
        // A call with no tool on offer would take an answer past its checks. Once text has gone, a bad call goes too:
        // the client can tell its model what is wrong, which is better than an error.
        let applies = |tools: &Vec<_>| {
            if tools.is_empty() { self.is_judged && !original.may_offer_tools() } else { !self.is_committed() }
        };
        Some(match (!calls.is_empty()).then(|| original.tools()).filter(applies) {
            Some(tools) => {
                let (tools, calls) = (OfferedTools(tools), calls.clone());
                StepCheck { is_light: tools.are_light(&calls), faults: Box::new(move || tools.faults(&calls)) }
            }
            None => StepCheck { is_light: true, faults: Box::new(Vec::new) },
        })
    }

    fn output(&self, output: Output<'_, '_>) {
        match (output, &self.event_buffer) {
            (Output::Request { id, calls }, Some(buffer)) => buffer.lock().next_request(id, calls),
            (Output::Restart, Some(buffer)) => buffer.lock().next_reply(),
            (Output::Piece { model, piece }, Some(buffer)) => self.offer(buffer, model, piece),
            (Output::Passed { model, text }, Some(buffer)) => buffer.lock().release(model, text),
            (Output::Unjoinable, Some(buffer)) => buffer.lock().is_unjoinable = true,
            (
                Output::Request { .. }
                | Output::Restart
                | Output::Piece { .. }
                | Output::Passed { .. }
                | Output::Unjoinable,
                None,
            ) => {}
            (Output::Failed(failure), _) => lock(&self.errors).push(failure.clone()),
            (Output::Incomplete { .. }, _) if self.is_judged && !self.only_parses() => {}
            // With nothing to judge, an incomplete reply is handed on, marked as the provider marked it.
            (Output::Incomplete { model, response } | Output::Accepted { model, response }, _) => {
                self.kept.get_or_init(|| (model.to_owned(), response));
            }
        }
    }

    fn is_committed(&self) -> bool {
        self.kept.get().is_some() || self.event_buffer.as_ref().is_some_and(|buffer| !buffer.lock().sent.is_empty())
    }

    fn sent(&self) -> Sent {
        let state = self.event_buffer.as_ref().map(EventBuffer::lock).filter(|state| state.has_output);
        match state {
            _ if self.kept.get().is_some() => Sent::Final,
            None => Sent::Nothing,
            Some(state) if state.is_unjoinable || !join::is_prose(&state.sent) || !can_go_on(self.passthrough) => {
                Sent::Final
            }
            Some(state) => Sent::Prose(state.sent.clone()),
        }
    }

    fn holds_sentences(&self) -> bool {
        self.hold == Hold::Sentence
    }
}
