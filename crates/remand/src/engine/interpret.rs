//! Reads what a model meant by a reply, where there is only one reading: reasoning is not the answer, a call that is
//! written as text is a call, and arguments are an object.

use std::borrow::Cow;
use std::cell::LazyCell;

use remand_core::dialect::{Finish, Protocol, ToolSpec, Wire};
use remand_core::text_calls::{self, ARGUMENT_KEYS, Found};
use remand_core::{Turn, reasoning, repair};
use serde_json::Value;

use super::Job;
use super::caller::Caller;
use crate::backend::tool::repair_arguments;
use crate::backend::{Complaint, Response};
use crate::support::id::new_id;

impl Caller<'_> {
    /// Rewrites `response`, and notes each change. `tools` are the agent's own.
    pub(super) fn interpret(&mut self, response: &mut Response, tools: &[ToolSpec]) {
        let (job, outcome) = (self.job, self.recovery.outcome_mut());
        let (is_own, is_sent) = (job.owns_conversation(), job.frontend.is_committed());
        // A client's reply is written afresh from its text and calls, which must then be all that the client needs.
        // A Chat client can do without reasoning, since the gateway has stand-ins for it.
        let is_chat = job.passthrough.is_some_and(|sent| sent.original.protocol() == Protocol::Chat);
        let is_plain =
            response.reply.is_plain() || (is_chat && !response.reply.has_other_output && !response.reply.is_annotated);
        let may_repair = is_own || (is_plain && !job.is_history_at_provider());
        let may_rewrite = may_repair && (is_own || !is_sent);
        let is_finished = response.reply.finish == Finish::Complete;
        let turn = &mut response.reply.turn;
        let mut notes = Vec::new();
        // A client's are parsed only for a reply that needs them.
        let offered = LazyCell::new(|| Offered::of(job, tools));

        let answer_start = turn.text.len() - reasoning::answer(&turn.text).len();
        let answer = &turn.text[answer_start..];
        let may_call = job.passthrough.map_or(!tools.is_empty(), |sent| sent.original.may_offer_tools());
        if may_call
            && is_finished
            && turn.calls.is_empty()
            && text_calls::is_possible(answer)
            && !offered.names().is_empty()
        {
            match text_calls::find(answer, &offered.names(), job.plan.judge.schema().is_some_and(describes_call)) {
                Some(Found::Calls(said, mut calls)) if may_rewrite => {
                    calls.iter_mut().for_each(|call| call.id = new_id("call"));
                    notes.push("A tool call that the model wrote as text was read as a call.".to_owned());
                    *turn = Turn::new(said, calls);
                }
                // With nothing to judge, the end of a live stream is not withdrawn.
                Some(_) if is_sent && !job.plan.is_judged() => {}
                Some(Found::Calls(_, calls)) => response.complaint = calls.first().map(|call| complaint(&call.name)),
                Some(Found::Unreadable(tool)) => response.complaint = Some(complaint(tool)),
                None => {}
            }
        }
        if !may_repair {
            return;
        }
        // With nothing to judge, the gateway leaves reasoning to its client.
        if may_rewrite && answer_start > 0 && notes.is_empty() && (is_own || job.plan.is_judged()) {
            turn.text.drain(..answer_start);
            notes.push(reasoning::NOTE.to_owned());
        }
        for call in &mut turn.calls {
            let repaired = repair_arguments(&call.arguments, || offered.schema(&call.name));
            if let Some(repaired) = repaired.filter(|_| offered.names().contains(&&*call.name)) {
                notes.push(repair::note(&format!("the arguments for `{}`", call.name), &repaired.repairs));
                call.arguments = repaired.json;
            }
        }
        if !notes.is_empty() {
            response.wire = Wire::Dropped;
        }
        notes.into_iter().for_each(|note| outcome.note(note));
    }
}

/// The tools that the model may call.
enum Offered<'t> {
    Own(&'t [ToolSpec]),
    /// Each one's name and schema.
    Clients(Vec<(Value, Value)>),
}

impl<'t> Offered<'t> {
    fn of(job: &Job<'_>, own: &'t [ToolSpec]) -> Self {
        let Some(passthrough) = job.passthrough else { return Self::Own(own) };
        let choice: Value = passthrough.original.get("tool_choice").ok().flatten().unwrap_or_default();
        let is_off = choice == "none" || choice["type"] == "none";
        Self::Clients(if is_off { Vec::new() } else { passthrough.original.tools() })
    }

    fn names(&self) -> Vec<&str> {
        match self {
            Self::Own(tools) => tools.iter().map(|tool| &*tool.name).collect(),
            Self::Clients(tools) => tools.iter().filter_map(|(name, _)| name.as_str()).collect(),
        }
    }

    fn schema(&self, name: &str) -> Option<Cow<'_, Value>> {
        match self {
            Self::Own(tools) => {
                let tool = tools.iter().find(|tool| tool.name == name)?;
                serde_json::from_str(tool.parameters.get()).ok().map(Cow::Owned)
            }
            Self::Clients(tools) => {
                tools.iter().find(|(offered, _)| offered == name).map(|(_, schema)| Cow::Borrowed(schema))
            }
        }
    }
}

/// Whether the answer that the user asked for looks like a tool call itself, as a plan may.
fn describes_call(schema: &Value) -> bool {
    let properties = &schema["properties"];
    let is_call = properties.get("name").is_some() && ARGUMENT_KEYS.iter().any(|key| properties.get(key).is_some());
    is_call
        || match schema {
            Value::Array(items) => items.iter().any(describes_call),
            Value::Object(fields) => fields.values().any(describes_call),
            _ => false,
        }
}

fn complaint(tool: &str) -> Complaint {
    let reason = format!(
        "The answer holds a call of `{tool}` as text, and that does not run. Make it a real tool call, or answer without it."
    );
    Complaint { check: "tool_calls", reason }
}
