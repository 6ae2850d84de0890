//! What the program that fits the built-in weights needs. It is no part of the stable API.

use std::ops::Range;

use super::Inquiry;
pub use super::features::Effect;
use super::hearing::State;
pub use super::network::{Network, Neuron};
use super::text::{Kind, lowercase, tokens_of, vocabulary};
use crate::{Case, Error};

/// The odds that a conflict adds to a claim's.
pub const CONFLICT_ODDS: f64 = super::CONFLICT_ODDS;

/// A claim that is not settled as supported.
#[derive(Clone, Debug)]
pub struct Measured {
    /// Where it is in the draft, in bytes.
    pub span: Range<usize>,
    /// The rule by which the lexical tests are sure that it is wrong.
    pub conflict: Option<&'static str>,
    /// The name, effect and value of each feature.
    pub features: Vec<(&'static str, Effect, f32)>,
    /// The stems of its plain words that the evidence lacks.
    pub new_stems: Vec<String>,
}

/// Measures the claims of `case`. Where the judge would ask the entailment model, `score` is asked; None leaves it out.
///
/// # Errors
/// If the case is past a limit.
pub fn measure(
    case: &Case,
    score: impl FnOnce(&[(String, String)]) -> Option<Vec<[f32; 3]>>,
) -> Result<Vec<Measured>, Error> {
    let mut inquiry = Inquiry::open(case, None)?;
    if let Some(scores) =
        Some(inquiry.pairs(&case.evidence)).filter(|pairs| !pairs.is_empty()).and_then(|pairs| score(&pairs))
    {
        inquiry.hear(&scores);
    }
    let unsettled = inquiry.hearings.into_iter().filter(|hearing| hearing.state != State::Supported);
    let measured = unsettled.map(|hearing| Measured {
        span: hearing.claim.span,
        conflict: if let State::Conflict(rule) = hearing.state { Some(rule) } else { None },
        features: hearing.features,
        new_stems: hearing.new_stems,
    });
    Ok(measured.collect())
}

/// The stem of each word of `text` that does not open a sentence, and whether it has a capital.
pub fn stems(text: &str) -> Vec<(String, bool)> {
    let tokens = text.lines().flat_map(|line| tokens_of(line, false).into_iter().map(move |token| (token, line)));
    let words = tokens.filter(|(token, line)| {
        matches!(token.kind, Kind::Word | Kind::Name)
            && !token.opens
            && token.text(line).bytes().all(|b| b.is_ascii_alphabetic())
    });
    words
        .map(|(token, line)| (vocabulary::stem(&lowercase(token.text(line))).into_owned(), token.kind == Kind::Name))
        .collect()
}
