//! One objection to a draft, on its way to becoming a reason and a finding.

use std::borrow::Cow;
use std::ops::Range;

use remand_core::{Decision, Finding, Verdict};

use crate::limits;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub check: Cow<'static, str>,
    pub rule: &'static str,
    pub decision: Decision,
    pub reason: String,
    /// In bytes of the draft.
    pub span: Option<Range<usize>>,
    pub evidence: Option<String>,
}

impl Fault {
    pub(crate) fn new(check: impl Into<Cow<'static, str>>, rule: &'static str, reason: impl Into<String>) -> Self {
        let (check, reason) = (check.into(), reason.into());
        Self { check, rule, decision: Decision::Retry, reason, span: None, evidence: None }
    }

    pub(crate) fn at(self, span: Range<usize>) -> Self {
        Self { span: Some(span), ..self }
    }

    fn publish(self, draft: &str) -> (String, Finding) {
        let code_points = |end: usize| draft.get(..end).map(|before| before.chars().count());
        let mut finding = Finding::new(self.check, self.rule);
        finding.start = self.span.as_ref().and_then(|span| code_points(span.start));
        finding.end = self.span.as_ref().and_then(|span| code_points(span.end));
        finding.evidence = self.evidence;
        (self.reason, finding)
    }
}

/// The verdict that `faults` make on `draft`, with the gravest first.
pub(crate) fn verdict(mut faults: Vec<Fault>, draft: &str) -> Verdict {
    faults.sort_by_key(|fault| std::cmp::Reverse(fault.decision));
    let decision = faults.first().map_or(Decision::Pass, |fault| fault.decision);
    // Every check that needs JSON says the same when there is none.
    let mut distinct: Vec<Fault> = Vec::new();
    for fault in faults {
        let repeats = |kept: &Fault| kept.reason == fault.reason && kept.span == fault.span;
        if distinct.len() < limits::REASONS && !distinct.iter().any(repeats) {
            distinct.push(fault);
        }
    }
    let mut verdict = Verdict::new(decision, f64::from(decision == Decision::Pass), "deterministic");
    (verdict.reasons, verdict.findings) = distinct.into_iter().map(|fault| fault.publish(draft)).unzip();
    verdict
}

/// The first `max` characters of `text`, with an ellipsis if there were more.
pub(crate) fn excerpt(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        Some((cut, _)) => format!("{}…", &text[..cut]).into(),
        None => text.into(),
    }
}

/// Where `part`, a slice of `whole`, lies in it.
pub(crate) fn span_of(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
