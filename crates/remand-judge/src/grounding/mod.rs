//! Grounding: whether the evidence supports each claim of an answer.
//!
//! Lexical tests settle a claim only when they are sure. Any other claim is measured, by its words and by the
//! entailment model, and a fitted network gives the odds that it is unsupported. The answer's score comes from the sum
//! of those odds, so one bad claim is enough to sink it.

mod arithmetic;
mod attachment;
mod claims;
mod features;
pub mod fitting;
mod hearing;
mod index;
mod network;
mod premises;
mod search;
mod small_talk;
mod subject;
mod text;
mod values;
mod wording;

use std::ops::Range;

use hearing::{Hearing, Setting, State};
pub(crate) use index::Index;
use index::Language;
use premises::Pair;
use search::Search;

use crate::fault::{Fault, excerpt};
use crate::{Case, Error, Evidence, limits};

/// The entailment model that the built-in weights were fitted with.
pub const ENTAILMENT_MODEL: &str = "cross-encoder/nli-MiniLM2-L6-H768";
/// The default threshold: a grounding score below it sends the draft back.
pub const THRESHOLD: f64 = 0.5;

/// An answer of at most this many words is short.
const SHORT_ANSWER: usize = 30;
/// An answer with at most this many open claims has time for a closer look at each.
const FEW_CLAIMS: usize = 3;
/// The odds of a claim that the lexical tests are sure of, at the least.
const CONFLICT_ODDS: f64 = 4.0;
/// Evidence up to this size is shown whole to a judge model.
const DIGEST_BYTES: usize = 16_000;

/// The claims of one draft, each with what is known of it so far.
#[derive(Debug, Default)]
pub(crate) struct Inquiry {
    hearings: Vec<Hearing>,
    is_foreign: bool,
    has_heard_model: bool,
}

impl Inquiry {
    /// Runs the lexical tests on the draft, or on the part of it at `json`.
    pub(crate) fn open(case: &Case, json: Option<Range<usize>>) -> Result<Self, Error> {
        let Some(evidence) = case.evidence.index() else { return Ok(Self::default()) };
        let claims = claims::claims(&case.output, json);
        limits::enforce("sentences or JSON values in the answer", claims.len(), limits::CLAIMS)?;
        let mut language = Language::default();
        claims
            .iter()
            .filter(|claim| claim.field.is_none())
            .for_each(|claim| language.count(&claim.text, &claim.tokens));
        let has_prose = claims.iter().any(|claim| claim.tokens.iter().filter(|token| !token.is_value()).count() > 1);

        let given = Index::new(&[&case.system, &case.task]);
        let last = (0..given.passages.len())
            .rfind(|id| given.passages[*id].text.ends_with('?'))
            .or(given.passages.len().checked_sub(1));
        let question = last.map_or(&[][..], |id| given.tokens(id));
        let stated = claims.iter().filter(|claim| claim.field.is_none()).map(|claim| claim.tokens.len());
        let setting = Setting {
            evidence,
            computes: question.len() < 30 && arithmetic::computes(question),
            question: question.iter().filter(|token| token.is_content() && !token.opens).copied().collect(),
            claims: claims.len(),
            is_short: stated.sum::<usize>() <= SHORT_ANSWER,
            is_translated: has_prose
                && language.is_english() != evidence.is_english
                && is_translated(&claims, evidence),
            given,
        };
        let mut hearings: Vec<_> = claims.into_iter().map(|claim| hearing::hear(claim, &setting)).collect();
        features::add_means(&mut hearings, features::LEXICAL_MEANS, |_| true);
        Ok(Self { hearings, is_foreign: !language.is_english() || !evidence.is_english, has_heard_model: false })
    }

    /// Whether the entailment model can read both the draft and the evidence.
    pub(crate) fn is_english(&self) -> bool {
        !self.is_foreign
    }

    fn has_conflict(&self) -> bool {
        self.hearings.iter().any(|hearing| matches!(hearing.state, State::Conflict(_)))
    }

    /// The premises and hypotheses to score. There are none if a conflict has already decided the verdict.
    pub(crate) fn pairs(&mut self, evidence: &Evidence) -> Vec<Pair> {
        let Some(index) = evidence.index().filter(|_| !self.is_foreign && !self.has_conflict()) else {
            return Vec::new();
        };
        let open: Vec<_> = self.hearings.iter_mut().filter(|hearing| hearing.state == State::Open).collect();
        // The model cannot add, and would call a right total unsupported.
        if matches!(open.as_slice(), [only] if only.is_computed && only.claim.tokens.len() <= SHORT_ANSWER / 2) {
            return Vec::new();
        }
        let closely = open.len() <= FEW_CLAIMS;
        let pairs = open.into_iter().flat_map(|hearing| {
            let pairs = premises::pairs(hearing, index, closely);
            hearing.pairs = pairs.len();
            let probes = if pairs.is_empty() { Vec::new() } else { hearing.probes.clone() };
            pairs.into_iter().chain(probes)
        });
        pairs.collect()
    }

    /// Takes the scores of [`Self::pairs`].
    pub(crate) fn hear(&mut self, scores: &[[f32; 3]]) {
        const NEUTRAL: [f32; 3] = [0.0, 1.0, 0.0];
        let mut scores = scores.iter().map(|score| if score.iter().all(|p| p.is_finite()) { *score } else { NEUTRAL });
        for hearing in &mut self.hearings {
            let mut take = |count| (0..count).map(|_| scores.next().unwrap_or(NEUTRAL)).collect::<Vec<_>>();
            let (own, probes) = (take(hearing.pairs), take(if hearing.pairs > 0 { hearing.probes.len() } else { 0 }));
            hearing.contradicted |= own.first().is_some_and(|score| score[2] > 0.8);
            let heard = features::entailment(hearing, &own, &probes);
            hearing.features.extend(heard);
        }
        features::add_means(&mut self.hearings, features::ENTAILMENT_MEANS, |hearing| !hearing.is_unheard());
        self.has_heard_model = true;
    }

    fn odds(&self, hearing: &Hearing) -> f64 {
        let network = if self.has_heard_model { &network::WITH_MODEL } else { &network::LEXICAL };
        let fitted = || {
            let features: Vec<_> = hearing.features.iter().map(|feature| feature.2).collect();
            f64::from(network.log_odds(&features, &hearing.new_stems)).exp()
        };
        match hearing.state {
            State::Supported => 0.0,
            State::Open => fitted(),
            State::Conflict(_) => CONFLICT_ODDS + fitted(),
        }
    }

    /// The open claims with their odds, the most doubtful first.
    fn doubts(&self) -> Vec<(usize, f64)> {
        let open = self.hearings.iter().enumerate().filter(|(_, hearing)| hearing.state == State::Open);
        let mut doubts: Vec<_> = open.map(|(at, hearing)| (at, self.odds(hearing))).collect();
        doubts.sort_by(|a, b| b.1.total_cmp(&a.1));
        doubts
    }

    /// The fewest open claims without which the odds would be at most `allowed`.
    fn to_remove(&self, allowed: f64) -> Vec<usize> {
        let doubts = self.doubts();
        let mut rest: f64 = doubts.iter().map(|(_, odds)| odds).sum();
        let needed = doubts.into_iter().take_while(|(_, odds)| {
            rest -= odds;
            rest + odds > allowed
        });
        needed.map(|(at, _)| at).collect()
    }

    /// The score, and the faults if the draft must go back.
    pub(crate) fn conclude(&self, threshold: f64) -> (f64, Vec<Fault>) {
        let odds: f64 = self.hearings.iter().map(|hearing| self.odds(hearing)).sum();
        let doubted = self.to_remove(allowed_odds(threshold));
        let faults = self.hearings.iter().enumerate().filter_map(|(at, hearing)| match &hearing.state {
            State::Conflict(rule) => Some(fault(hearing, rule, None)),
            State::Open if doubted.contains(&at) => Some(fault(hearing, "unsupported", None)),
            _ => None,
        });
        (1.0 / (1.0 + odds), faults.collect())
    }
}

fn allowed_odds(threshold: f64) -> f64 {
    (1.0 - threshold) / threshold * (1.0 + 1e-12)
}

/// Whether the claims share so few words with the evidence that they must be in another language.
fn is_translated(claims: &[claims::Claim], evidence: &Index) -> bool {
    let words: Vec<_> =
        claims.iter().flat_map(|claim| &claim.tokens).filter(|token| token.kind == text::Kind::Word).collect();
    words.iter().filter(|word| evidence.has_word(word.key)).count() * 2 < words.len()
}

fn fault(hearing: &Hearing, rule: &'static str, objection: Option<&str>) -> Fault {
    let quote = |text: &str| {
        let text = excerpt(text, 400);
        if text.ends_with(['.', '!', '?', '。']) { format!("\"{text}\"") } else { format!("\"{text}\".") }
    };
    let claim = &hearing.claim;
    let subject = match &claim.field {
        Some(field) => {
            let value = field.flag.map_or_else(|| format!("\"{}\"", claim.value()), |flag| flag.to_string());
            format!("The value {value} at `{}`", field.path)
        }
        None => format!("\"{}\"", excerpt(&claim.text, 400)),
    };
    let missing = hearing
        .missing
        .iter()
        .take(5)
        .map(|text| format!("\"{}\"", excerpt(text, 100)))
        .collect::<Vec<_>>()
        .join(" or ");
    let nearest =
        hearing.nearest.as_deref().map(|text| format!(" The nearest evidence is {}", quote(text))).unwrap_or_default();
    let why = match (objection, &hearing.nearest) {
        (Some(objection), _) => format!("{}.{nearest}", objection.trim_end_matches('.')),
        (_, Some(evidence)) if hearing.contradicted => {
            format!("the evidence says {}", quote(evidence))
        }
        _ if missing.is_empty() => format!("the evidence does not say so.{nearest}"),
        _ => format!("the evidence does not have {missing}.{nearest}"),
    };
    let reason = format!("{subject} is not supported: {why} Correct it or remove it.");
    Fault { evidence: hearing.nearest.clone(), ..Fault::new("grounding", rule, reason).at(claim.span.clone()) }
}

/// The evidence as a judge model sees it: whole if it is short, and else the passages that bear on `text`.
pub(crate) fn digest(evidence: &Evidence, text: &str) -> String {
    let Some(index) = (evidence.len() > DIGEST_BYTES).then(|| evidence.index()).flatten() else {
        return evidence.texts().join("\n\n");
    };
    let (claims, nothing) = (claims::claims(text, None), Index::default());
    let found = claims.iter().take(100).map(|claim| Search::new(claim, Vec::new(), index, &nothing).candidates);
    let mut ranked: Vec<_> = found.flat_map(|candidates| candidates.into_iter().enumerate()).collect();
    ranked.sort_unstable();
    let (mut chosen, mut size) = (std::collections::BTreeSet::new(), 0);
    for id in ranked.into_iter().flat_map(|(_, id)| [Some(id), index.passages[id].context]).flatten() {
        if size < DIGEST_BYTES && chosen.insert(id) {
            size += index.passages[id].text.len();
        }
    }
    let passages = chosen.into_iter().map(|id| index.passages[id].text.as_str());
    ["(Excerpts from a longer text.)"].into_iter().chain(passages).collect::<Vec<_>>().join("\n")
}
