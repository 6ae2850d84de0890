//! The checks that forbid something. They hold for all that a model says, and not only for its answer.

use remand_core::{Secret, Verdict};

use crate::check::{Compiled, Draft, secrets};
use crate::fault::{self, Fault};
use crate::{Judge, OnFail, Rule};

/// Where in a reply a text stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Said to the user, as beside a tool call. It is held to `no_secrets` and to every `not_contains`.
    Speech,
    /// Reasoning, a tool's arguments or an error. A model may think of a word that it must not use, or search
    /// for it, so of the `not_contains` checks only those that `fail` apply.
    Other,
}

impl Judge {
    /// Whether any check forbids something in `channel`.
    pub fn guards(&self, channel: Channel) -> bool {
        self.checks.iter().any(|check| applies(check, channel))
    }

    /// The verdict against `text`, if it holds what a check forbids. `keys` are secrets whatever their shape.
    pub fn guard(&self, channel: Channel, text: &str, keys: &[Secret]) -> Option<Verdict> {
        let secrets = if self.guards_secrets() { secrets::find(text, keys) } else { Vec::new() };
        let draft = Draft::new(text, &secrets, false);
        let guards = || self.checks.iter().filter(|check| applies(check, channel));
        let faults: Vec<_> = guards().flat_map(|check| check.faults(&draft)).collect();
        (!faults.is_empty()).then(|| {
            let mut verdict = fault::verdict(faults, text);
            verdict.checked = guards().map(|check| check.check.rule.name().into()).collect();
            verdict.checked.sort();
            verdict.checked.dedup();
            verdict.holds_secret = !secrets.is_empty();
            verdict
        })
    }

    /// The faults of the reasoning that a draft begins with. Its secrets have been looked for already.
    pub(crate) fn reasoning_faults(&self, reasoning: &str) -> Vec<Fault> {
        let draft = Draft::new(reasoning, &[], false);
        let guards = self.checks.iter().filter(|check| applies(check, Channel::Other));
        guards.flat_map(|check| check.faults(&draft)).map(|fault| Fault { span: None, ..fault }).collect()
    }

    /// Under `no_secrets`, masks each secret of a known shape.
    pub fn redact(&self, text: &mut String) {
        if self.guards_secrets() {
            secrets::scrub(text);
        }
    }
}

fn applies(compiled: &Compiled, channel: Channel) -> bool {
    match compiled.check.rule {
        Rule::NoSecrets => true,
        Rule::NotContains { .. } => channel == Channel::Speech || compiled.check.on_fail == OnFail::Fail,
        _ => false,
    }
}

/// Masks each secret of a known shape.
pub fn mask_secrets(text: &mut String) {
    secrets::scrub(text);
}
