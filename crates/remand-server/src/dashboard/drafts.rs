//! A run's text: the task and the evidence, and each draft with its faults marked beside their evidence.

use std::ops::Range;

use maud::{Markup, html};
use remand::Verdict;
use remand::internal::ledger::show::{count, counted};
use remand::ledger::{CallText, Content, DraftText};

use super::coverage;
use super::layout::{badge, with_code};

/// The most that is shown of the task and of each piece of evidence. `remand report ID` shows all.
const MAX_SHOWN_BYTES: usize = 64 << 10;
const MAX_SHOWN_TEXTS: usize = 100;

/// The task or its conversation, the criteria, and the evidence with the passages that the judge cited.
pub(super) fn brief(content: &Content) -> Markup {
    let findings = content.drafts.iter().flat_map(|draft| &draft.verdict.findings);
    let cited: Vec<_> = findings.filter_map(|finding| finding.evidence.as_deref()).collect();
    html! {
        section.card.halves {
            div {
                @if !content.conversation.is_empty() { (conversation(content)) }
                @if !content.conversation.iter().any(|turn| turn.text == content.task) {
                    h2 { "Task" }
                    (long_text(&content.task, &[]))
                }
                @if !content.criteria.is_empty() {
                    h2 { "Criteria" }
                    ul { @for criterion in &content.criteria { li.text { (criterion) } } }
                }
                @for note in &content.notes { p.notice.review.text { (note) } }
            }
            div {
                h2 { "Evidence" }
                @if content.evidence.is_empty() { p.muted { "None was given." } }
                @for text in content.evidence.iter().take(MAX_SHOWN_TEXTS) { (long_text(text, &cited)) }
                @if content.evidence.len() > MAX_SHOWN_TEXTS { p.muted { "and " (content.evidence.len() - MAX_SHOWN_TEXTS) " more" } }
            }
        }
    }
}

fn conversation(content: &Content) -> Markup {
    html! {
        h2 { "Conversation" }
        // The box starts at its end, where the turn that was answered is.
        div.conversation tabindex="0" role="region" aria-label="Conversation" {
            ol {
                @if content.omitted_turns > 0 { li.muted { (counted(content.omitted_turns, "earlier turn")) " not kept" } }
                @for turn in &content.conversation {
                    li.user[turn.speaker == "user"] {
                        small { @if matches!(&*turn.speaker, "call" | "result") { "tool " } (turn.speaker) }
                        div.text { (turn.text) }
                    }
                }
            }
        }
    }
}

fn long_text(whole: &str, cited: &[&str]) -> Markup {
    let text = &whole[..whole.floor_char_boundary(MAX_SHOWN_BYTES)];
    let marks = cited.iter().filter_map(|passage| text.find(passage).map(|start| (start..start + passage.len(), None)));
    html! {
        div.text.long.cited { (marked(text, marks.collect())) }
        @if text.len() < whole.len() { p.muted { "and " (count((whole.len() - text.len()) as u64)) " more bytes" } }
    }
}

pub(super) fn draft(draft: &DraftText, action: Markup) -> Markup {
    let title = html! { "Draft " (draft.draft) " " span.muted { "by " (draft.model) } };
    judged(title, written(draft.text.as_deref(), &draft.calls, &draft.verdict), &draft.verdict, &[], action)
}

/// An answer that someone tried on the judge, with what was `unchecked` in it.
pub(super) fn trial(answer: &str, verdict: &Verdict, unchecked: &[&str], aside: Markup) -> Markup {
    judged(html! { "Verdict" }, written(Some(answer), &[], verdict), verdict, unchecked, aside)
}

fn written(text: Option<&str>, calls: &[CallText], verdict: &Verdict) -> Markup {
    html! {
        @match text {
            None => p.muted { "Not kept, since it held a secret." },
            Some(text) if !text.trim().is_empty() => div.text.draft { (marked(text, faults(text, verdict))) },
            Some(_) => @if calls.is_empty() { p.muted { "It is empty." } },
        }
        @for call in calls {
            div.draft.call { div { "Calls " b { code { (call.name) } } } (long_text(&call.arguments, &[])) }
        }
    }
}

/// A text on the left, and the reasons against it on the right, numbered alike.
fn judged(title: Markup, written: Markup, verdict: &Verdict, unchecked: &[&str], action: Markup) -> Markup {
    let is_partial = verdict.passed() && !unchecked.is_empty();
    html! {
        section.card.judged {
            header {
                h2 { (title) }
                @if is_partial { span.badge.review { "partly checked" } } @else { (badge(verdict.decision.as_str())) }
                span.muted { "score " (format!("{:.2}", verdict.score)) }
                div.end { (action) }
            }
            div.halves {
                div { (written) }
                div {
                    @if is_partial { p.notice.review { "It passed what was checked, and may still be wrong." } }
                    @else if verdict.passed() { p.notice.accepted { "It passed." } }
                    @else { (reasons(verdict)) }
                    (listed("Not checked", unchecked.iter()))
                    @if verdict.passed() { (listed("Checked", coverage::checked(verdict))) }
                }
            }
        }
    }
}

fn reasons(verdict: &Verdict) -> Markup {
    html! {
        ol.reasons {
            @for (place, reason) in verdict.reasons.iter().enumerate() {
                @let finding = verdict.findings.get(place);
                li {
                    @if let Some(finding) = finding { h3 { (finding.check) " " span.muted { (finding.rule.replace('_', " ")) } } }
                    p.text { (reason) }
                    @if let Some(evidence) = finding.and_then(|finding| finding.evidence.as_ref()) {
                        blockquote.text { small { "Nearest evidence" } (evidence) }
                    }
                }
            }
        }
    }
}

fn listed(title: &str, items: impl Iterator<Item = impl AsRef<str>>) -> Markup {
    let items = Vec::from_iter(items);
    html! {
        @if !items.is_empty() {
            div.coverage { h3 { (title) } ul aria-label=(title) { @for item in items { li { (with_code(item.as_ref())) } } } }
        }
    }
}

/// A stretch of bytes, and the number of its reason.
type Mark = (Range<usize>, Option<usize>);

fn faults(text: &str, verdict: &Verdict) -> Vec<Mark> {
    // Findings count code points.
    let bytes: Vec<_> = text.char_indices().map(|(at, _)| at).collect();
    let byte = |point: usize| bytes.get(point).copied().unwrap_or(text.len());
    let findings = verdict.findings.iter().zip(1..);
    findings.filter_map(|(finding, number)| Some((byte(finding.start?)..byte(finding.end?), Some(number)))).collect()
}

/// Where marks overlap, the later one begins where the earlier ends.
fn marked(text: &str, mut marks: Vec<Mark>) -> Markup {
    marks.sort_by_key(|(range, _)| range.start);
    let (mut parts, mut done) = (Vec::new(), 0);
    for (range, number) in marks {
        let start = range.start.max(done);
        let end = range.end.max(start);
        parts.push((&text[done..start], &text[start..end], number));
        done = end;
    }
    html! {
        @for (before, inside, number) in parts {
            (before)
            @if !inside.is_empty() { mark { (inside) } }
            @if let Some(number) = number { sup { (number) } }
        }
        (&text[done..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_marks_keep_every_letter_once_and_escaped() {
        let marks = vec![(4..7, Some(2)), (1..5, Some(1)), (2..3, Some(3))];
        let expected = "a<mark>&lt;b&gt;c</mark><sup>1</sup><sup>3</sup><mark>de</mark><sup>2</sup>f";
        assert_eq!(marked("a<b>cdef", marks).into_string(), expected);
    }
}
