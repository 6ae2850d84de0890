//! A run's text: the task and the evidence, and each draft with its faults marked beside their evidence.

use std::ops::Range;

use maud::{Markup, html};
use remand::Verdict;
use remand::internal::ledger::show::count;
use remand::ledger::{Content, DraftText};

use super::layout::badge;

/// The most that is shown of the task and of each piece of evidence. `remand report ID` shows all.
const MAX_SHOWN_BYTES: usize = 64 << 10;
const MAX_SHOWN_TEXTS: usize = 100;

/// The task, the criteria, and the evidence with the passages that the judge cited.
pub(super) fn brief(content: &Content) -> Markup {
    let findings = content.drafts.iter().flat_map(|draft| &draft.verdict.findings);
    let cited: Vec<_> = findings.filter_map(|finding| finding.evidence.as_deref()).collect();
    html! {
        section.card.halves {
            div {
                h2 { "Task" }
                (long_text(&content.task, &[]))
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
    judged(title, draft.text.as_deref(), &draft.verdict, action)
}

/// A text on the left, and the reasons against it on the right, numbered alike.
pub(super) fn judged(title: Markup, text: Option<&str>, verdict: &Verdict, action: Markup) -> Markup {
    html! {
        section.card.judged {
            header {
                h2 { (title) }
                (badge(verdict.decision.as_str()))
                span.muted { "score " (format!("{:.2}", verdict.score)) }
                div.end { (action) }
            }
            div.halves {
                @match text {
                    None => p.muted { "Not kept, since it held a secret." },
                    Some(text) if text.trim().is_empty() => p.muted { "It is empty." },
                    Some(text) => div.text.draft { (marked(text, faults(text, verdict))) },
                }
                @if verdict.passed() {
                    p.notice.accepted { "It passed" @if !verdict.checked.is_empty() { ": " (verdict.checked.join(", ")) } "." }
                } @else {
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
