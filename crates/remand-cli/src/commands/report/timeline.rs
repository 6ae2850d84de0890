//! One run as text.

use console::style;
use remand::internal::ledger::show::{counted, duration, excerpt, money, time};
use remand::internal::metadata;
use remand::ledger::{Content, Request, Step, StoredRun, VerdictRecord};
use remand::{PassedOver, Wait};

use crate::output::inert;
use crate::table::table;

pub(super) fn text(StoredRun { record, content, .. }: &StoredRun) -> String {
    let mut facts = vec![format!("{} UTC", time(record.started_at(), "%F %T"))];
    facts.extend(record.agent.iter().map(|agent| format!("agent {agent}")));
    facts.extend(record.key.iter().map(|key| format!("key {key}")));
    facts.extend(record.metadata.iter().map(|(name, value)| format!("{name}={}", metadata::text(value))));
    facts.extend([duration(record.duration_ms), counted(record.usage.total(), "token")]);
    facts.extend(record.cost.map(|cost| format!("cost {}", money(cost))));
    facts.extend(record.cached.then(|| "from the cache".into()));
    facts.extend(record.queued.then(|| "queued for review".into()));
    let mut text = format!(
        "{} {}\n{}\n{}\n\n",
        style(&record.id).bold(),
        record.status,
        record.explain(),
        inert(&facts.join(", "))
    );

    let rows = record.timeline().into_iter().map(|step| match step {
        Step::Request(place, request) => {
            request_row(request, content.as_ref().and_then(|content| content.errors.get(place)?.as_deref()))
        }
        Step::Wait(Wait { model, cause, start_ms, duration_ms, .. }) => {
            let (start, took) = (duration(*start_ms), duration(*duration_ms));
            [&start, "", "wait", model, cause.as_str(), &took, cause.explain()].map(Into::into)
        }
        Step::PassedOver(PassedOver { model, cause, .. }) => {
            ["", "", "passed over", model, cause.as_str(), "", ""].map(Into::into)
        }
        Step::Verdict(verdict) => verdict_row(verdict),
    });
    text += &table([">At", ">Draft", "Step", "Model", "Result", ">Took", ""], rows);
    if !record.tools.is_empty() {
        let rows = record.tools.iter().map(|tool| {
            let replayed = if tool.replayed { " (replayed)" } else { "" };
            [
                duration(tool.asked_ms),
                tool.name.clone(),
                format!("{}{replayed}", tool.outcome),
                duration(tool.duration_ms),
            ]
        });
        text += &format!("\n{}", table([">At", "Tool", "Outcome", ">Took"], rows));
    }
    let unkept = || "\nIts text is not kept. With `retain` it is, for 24 hours.\n".into();
    text + &content.as_ref().map_or_else(unkept, content_text)
}

fn request_row(request: &Request, error: Option<&str>) -> [String; 7] {
    let details: Vec<_> = request.details().chain(error.map(|error| excerpt(error, 200))).collect();
    [
        duration(request.start_ms),
        request.draft.to_string(),
        request.role.to_string(),
        request.model.clone(),
        request.result.as_str().into(),
        duration(request.duration_ms),
        details.join(", "),
    ]
}

fn verdict_row(verdict: &VerdictRecord) -> [String; 7] {
    let flaws = verdict.findings.iter().map(|flaw| format!("{}/{}", flaw.check, flaw.rule));
    let details = std::iter::once(format!("score {:.2}", verdict.score)).chain(flaws);
    let (draft, decision) = (verdict.draft.to_string(), verdict.decision.as_str().into());
    let none = String::new;
    [none(), draft, "verdict".into(), none(), decision, none(), details.collect::<Vec<_>>().join(", ")]
}

/// The task, the evidence, and each draft with its reasons.
pub(crate) fn content_text(content: &Content) -> String {
    let omitted =
        (content.omitted_turns > 0).then(|| format!("({} not kept)", counted(content.omitted_turns, "earlier turn")));
    let turns = content.conversation.iter().map(|turn| format!("{}: {}", turn.speaker, turn.text));
    let mut text = section("Conversation", &Vec::from_iter(omitted.into_iter().chain(turns)).join("\n"));
    text += &section("Task", &content.task);
    text.extend(content.evidence.iter().map(|evidence| section("Evidence", evidence)));
    text += &section("Criteria", &content.criteria.join("\n"));
    for draft in &content.drafts {
        let title = format!("Draft {} by {}: {}", draft.draft, draft.model, draft.verdict.decision.as_str());
        let written = draft.text.as_deref().unwrap_or("(not kept, since it held a secret)");
        let calls = draft.calls.iter().map(|call| format!("Calls {} {}", call.name, call.arguments));
        let lines = Vec::from_iter((!written.trim().is_empty()).then(|| written.to_owned()).into_iter().chain(calls));
        text += &section(&title, &if lines.is_empty() { "(empty)".into() } else { lines.join("\n") });
        let reasons = draft.verdict.reasons.iter().map(|reason| inert(reason).replace('\n', "\n    "));
        text.extend(reasons.map(|reason| format!("  {} {reason}\n", style("✗").yellow())));
    }
    text + &section("Notes", &content.notes.join("\n"))
}

pub(crate) fn section(title: &str, body: &str) -> String {
    if body.is_empty() {
        return String::new();
    }
    format!("\n{}\n  {}\n", style(inert(title)).bold(), inert(body.trim_end()).replace('\n', "\n  "))
}
