//! The one gate between a reply and all that the run does with it.
//!
//! A reply says more than its answer: it reasons, talks beside its tool calls and fills their arguments. Each of
//! those can reach a client, a tool, a store or another provider, so each is held to the checks that forbid something.
//! A part that the run can do without is withheld. For any other the reply goes back, as an answer would.

use remand_core::dialect::{Finish, ToolSpec, Wire};
use remand_core::{Outcome, Verdict};
use remand_judge::Channel;

use super::Job;
use super::caller::Caller;
use crate::backend::Response;
use crate::support::error::with_causes;

impl Caller<'_> {
    /// Reads the reply of a model that was offered `tools`, and then guards it.
    pub(super) fn gate(&mut self, response: &mut Response, tools: &[ToolSpec]) {
        self.interpret(response, tools);
        self.stream_gate.settle(&response.reply.turn.text);
        self.guard(response);
    }

    /// Withholds what may not leave, or sets the reply's `objection`. The text of an answer is left to the judge.
    fn guard(&mut self, response: &mut Response) {
        let job = self.job;
        if response.objection.is_some() || !job.plan.judge.guards(Channel::Speech) {
            return;
        }
        let (reply, complaint) = (&response.reply, &response.complaint);
        let arguments = reply.turn.calls.iter().flat_map(|call| [&call.name, "\n", &call.arguments, "\n"]);
        response.objection = guard(job, Channel::Other, &String::from_iter(arguments)).map(about("A tool call"));
        if response.objection.is_some() {
            return;
        }

        let calls_tools = !reply.turn.calls.is_empty();
        let is_answer = !calls_tools && reply.finish != Finish::Paused && complaint.is_none();
        match guard(job, if is_answer { Channel::Other } else { Channel::Speech }, &reply.turn.text) {
            Some(_) if is_answer => return response.is_forbidden = true,
            // An agent runs its own tools, and nobody needs to hear what it says meanwhile.
            Some(_) if calls_tools && job.owns_conversation() => {
                self.stream_gate.restart();
                response.reply.turn.text.clear();
                return self.withhold(response, "What the model said beside a tool call");
            }
            Some(verdict) => return response.objection = Some(verdict),
            None => {}
        }

        let rest = job.plan.judge.guards(Channel::Other).then(|| reply.all_text(&response.wire));
        let in_rest = || rest.and_then(|rest| guard(job, Channel::Other, &rest));
        match guard(job, Channel::Speech, &reply.commentary).or_else(in_rest) {
            // Withholding a part rebuilds the reply, which would drop other output, or the id that the next request needs.
            Some(verdict) if reply.has_other_output || job.is_history_at_provider() => {
                response.objection = Some(about("The reply")(verdict))
            }
            Some(_) => self.withhold(response, "The model's reasoning, or another part beside its answer,"),
            None => {}
        }
    }

    fn withhold(&mut self, response: &mut Response, part: &str) {
        response.strip();
        self.recovery.outcome_mut().note(format!("{part} held what a check forbids, and was withheld."));
    }
}

fn guard(job: &Job<'_>, channel: Channel, text: &str) -> Option<Verdict> {
    (!text.is_empty()).then(|| job.plan.judge.guard(channel, text, job.plan.agent.keys())).flatten()
}

/// Rewords a verdict for a part that is not the answer, and has no place in it.
fn about(part: &str) -> impl Fn(Verdict) -> Verdict {
    move |mut verdict| {
        for reason in &mut verdict.reasons {
            *reason = reason.strip_prefix("The answer").map_or_else(|| reason.clone(), |rest| format!("{part}{rest}"));
        }
        verdict.findings.iter_mut().for_each(|finding| (finding.start, finding.end) = (None, None));
        verdict
    }
}

/// Masks our own keys, which a program can read from its environment. Under `no_secrets` they are left for it to find.
pub(super) fn mask_keys(job: &Job<'_>, response: &mut Response) {
    if job.plan.judge.guards_secrets() {
        return;
    }
    let turn = &mut response.reply.turn;
    let texts = turn.calls.iter_mut().map(|call| &mut call.arguments).chain([&mut turn.text]);
    if texts.fold(false, |has_held, text| job.plan.agent.scrub(text) | has_held) {
        response.strip();
    }
}

/// Reasons quote drafts, evidence, commands and functions, and go on to a provider.
pub(super) fn redact_verdict(job: &Job<'_>, verdict: &mut Verdict) {
    let quotes = verdict.findings.iter_mut().filter_map(|finding| finding.evidence.as_mut());
    verdict.reasons.iter_mut().chain(quotes).for_each(|text| job.plan.redact(text));
}

/// Notes quote commands, functions and tool servers. An error cannot be masked, so one that holds a key is dropped.
pub(super) fn redact_outcome(job: &Job<'_>, outcome: &mut Outcome) {
    outcome.notes.iter_mut().for_each(|note| job.plan.redact(note));
    outcome.source.0.take_if(|error| {
        let shown = format!("{} {error:?}", with_causes(&**error));
        let mut masked = shown.clone();
        job.plan.redact(&mut masked);
        masked != shown
    });
}

impl Response {
    /// Leaves only its turn's text and calls, from which a client's reply is then written afresh.
    fn strip(&mut self) {
        (self.reply.turn.native, self.wire) = (None, Wire::Dropped);
    }
}
