//! Grounding: whether the sources support each claim of an answer.
//!
//! An answer is cut into claims, and their numbers, dates and codes are compared exactly. A scorer then reads each
//! claim with the passages that bear on it. Both go into the odds that the claim is unsupported, and the answer's
//! score comes from the sum of those odds, so one bad claim is enough to sink it.

mod arithmetic;
mod claims;
mod conflict;
mod context;
mod features;
mod reason;
mod sources;
mod values;

use std::ops::Range;

use crate::text::words::Language;
use features::Features;
use sources::Sources;

use crate::fault::Fault;
use crate::{Case, Error, Evidence, Statement, Window, limits};

/// The default threshold: a grounding score below it sends the draft back.
pub const THRESHOLD: f64 = 0.5;

/// The odds of a claim that exact comparison finds wrong, at the least. It is right 19 times in 20.
const CONFLICT_ODDS: f64 = 19.0;
/// The notes on its values that a claim's lead takes.
const MAX_NOTES: usize = 4;

/// The claims of one draft, each with what is known of it so far.
#[derive(Debug, Default)]
pub(crate) struct Assessment {
    pub claims: Vec<Assessed>,
    windows: Vec<Window>,
    is_foreign: bool,
}

#[derive(Debug)]
pub(crate) struct Assessed {
    pub features: Features,
    /// What is reported if it goes back.
    pub fault: Fault,
    pub has_conflict: bool,
    /// The evidence has this very sentence, so no scorer need read it.
    pub is_verbatim: bool,
    /// The scorer's probability that it is unsupported.
    doubt: Option<f32>,
}

impl Assessment {
    /// Compares the draft, or the part of it at `json`, with its sources. The fields at `exempt` are left out.
    pub(crate) fn new(case: &Case, json: Option<Range<usize>>, exempt: &[String]) -> Result<Self, Error> {
        let Some(evidence) = case.evidence.index() else { return Ok(Self::default()) };
        let claims = claims::claims(&case.output, json, exempt);
        limits::enforce("sentences or JSON values in the answer", claims.len(), limits::CLAIMS)?;
        let sources = Sources::new(case, evidence);
        let (mut assessed, mut statements, mut searches) = (Vec::new(), Vec::new(), Vec::new());
        let is_draft = |text: &str| text.trim() == case.output.trim();
        let is_copy =
            case.evidence.texts().iter().any(|text| is_draft(text)) && !case.turns().any(|turn| is_draft(turn.1));
        let mut language = Language::default();
        for (at, claim) in claims.iter().enumerate() {
            language.count(&claim.text, &claim.tokens);
            let hits = sources.search(claim);
            let values = values::compare(claim, &claims[..at], &sources, &hits);
            let conflict = conflict::find(claim, &values, &sources, &hits);
            let mut trusted = hits.ranked.iter().copied().filter(|id| sources.get(*id).origin.is_authority());
            let nearest = trusted.clone().next();
            // Under a heading, such as "Not covered", the same words may mean something else.
            let is_verbatim = is_copy
                || claim.lead.is_empty()
                    && trusted.any(|id| sources.get(id).passage.text == claim.text && sources.parent(id).is_none());
            assessed.push(Assessed {
                features: features::measure(claim, &claims, &values, &sources, &hits),
                fault: reason::fault(claim, conflict.as_ref(), &values, nearest, &sources),
                has_conflict: conflict.is_some() && !is_copy,
                is_verbatim,
                doubt: None,
            });
            if !is_verbatim {
                let notes = values.iter().filter_map(|(_, found)| found.note()).take(MAX_NOTES);
                let lead = notes.chain([&*claim.lead]).collect::<Vec<_>>().join(" ").trim().to_owned();
                statements.push(Statement { lead, text: claim.text.clone() });
                searches.push(hits);
            }
        }
        let runs = context::select(&sources, &searches).into_iter();
        let windows = runs.map(|(run, context)| Window { context, claims: statements[run].to_vec() }).collect();
        Ok(Self { claims: assessed, windows, is_foreign: !language.is_english() || !evidence.language.is_english() })
    }

    /// Whether both the draft and the evidence are in English.
    pub(crate) fn is_english(&self) -> bool {
        !self.is_foreign
    }

    /// What a scorer is to read. There is nothing if the evidence has each sentence word for word.
    pub(crate) fn windows(&self) -> &[Window] {
        &self.windows
    }

    /// Takes a probability for each claim of [`Self::windows`], in order. A claim without one is unsupported.
    pub(crate) fn record(&mut self, doubts: &[f32]) {
        let mut doubts = doubts.iter().copied();
        for claim in self.claims.iter_mut().filter(|claim| !claim.is_verbatim) {
            claim.doubt = Some(doubts.next().filter(|doubt| !doubt.is_nan()).unwrap_or(1.0));
        }
    }

    /// The score, and the faults if the draft must go back.
    pub(crate) fn conclude(&self, threshold: f64) -> (f64, Vec<Fault>) {
        let odds: Vec<_> = self.claims.iter().map(Assessed::odds).collect();
        let mut ranked: Vec<_> = (0..odds.len()).collect();
        ranked.sort_by(|a, b| odds[*a].total_cmp(&odds[*b]));
        // The least doubtful claims stay, as many as would pass together.
        let (mut total, mut blamed) = (0.0, Vec::new());
        for at in ranked {
            total += odds[at];
            blamed.extend((1.0 / (1.0 + total) < threshold).then_some(at));
        }
        blamed.sort_unstable();
        (1.0 / (1.0 + total), blamed.into_iter().map(|at| self.claims[at].fault.clone()).collect())
    }
}

impl Assessed {
    fn odds(&self) -> f64 {
        let fitted = if self.is_verbatim { 0.0 } else { features::odds(&self.features, self.doubt) };
        fitted + if self.has_conflict { CONFLICT_ODDS } else { 0.0 }
    }
}

/// The evidence as a judge model sees it: whole if it is short, and else the passages that bear on `text`.
pub(crate) fn digest(evidence: &Evidence, text: &str, max_bytes: usize) -> String {
    let Some(index) = (evidence.len() > max_bytes).then(|| evidence.index()).flatten() else {
        return evidence.texts().join("\n\n");
    };
    let sources = Sources::new(&Case::default(), index);
    let hits: Vec<_> = claims::claims(text, None, &[]).iter().take(100).map(|claim| sources.search(claim)).collect();
    format!("(Excerpts from a longer text.)\n{}", context::gather(&sources, &hits, max_bytes))
}
