//! What a verdict covers and what it does not, in words.

use remand::internal::judge::{grounds_by_llm, grounds_lexically, is_remote, seems_english};
use remand::{Judge, Verdict};

use super::fields::Fields;

/// What the draft was held to.
pub(super) fn checked(verdict: &Verdict) -> impl Iterator<Item = String> {
    verdict.checked.iter().map(|name| match name.as_str() {
        "basics" => "That it is not empty, and does not repeat itself.".into(),
        "grounding" => "Its claims, against the evidence.".into(),
        "criteria" => "The criteria.".into(),
        "functions" => "The program's own check functions.".into(),
        "remote" => "Whatever the remote judge checks.".into(),
        check => format!("The `{check}` check."),
    })
}

/// What someone who tried `judge` with this `form` might wrongly take as checked.
pub(super) fn unchecked(judge: &Judge, form: &Fields, verdict: &Verdict) -> Vec<&'static str> {
    let has = |name| !form.text(name).trim().is_empty();
    let lacks = |tier| !verdict.checked.iter().any(|name| name == tier);
    let is_local = !is_remote(judge) && !grounds_by_llm(judge);
    let mut gaps = Vec::new();
    if !lacks("grounding") {
        if is_local && grounds_lexically(judge) {
            gaps.push("What its claims mean. With `grounding = \"lexical\"`, only words, numbers, dates and codes are compared.");
        }
        if is_local && !(seems_english(form.text("answer")) && seems_english(form.text("evidence"))) {
            gaps.push(
                "The text that is not in English. This judge cannot read or translate it, so name a `judge_model`.",
            );
        }
    } else if !has("evidence") {
        gaps.push("Whether its claims are true. There was no evidence to hold them to.");
    } else if !verdict.passed() {
        gaps.push("Its claims. They are held to the evidence only once the other checks pass.");
    }
    if has("criteria") && lacks("criteria") && !verdict.passed() {
        gaps.push("The criteria. They are judged only once everything else passes.");
    }
    gaps
}
