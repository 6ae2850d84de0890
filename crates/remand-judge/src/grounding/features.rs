//! Measures a claim by its words, and turns that into odds, with the scorer's verdict if there is one.
//!
//! The weights are those of a logistic regression, which `training/calibrate.py` fits.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::claims::Claim;
use super::conflict::{coverage, has_rival};
use super::sources::{Hits, Sources};
use super::values::{Match, Values};
use crate::text::{Kind, Token, tokenize};

pub(crate) type Features = Vec<(&'static str, f32)>;

#[derive(Deserialize)]
struct Calibration {
    lexical: BTreeMap<String, f32>,
    model: BTreeMap<String, f32>,
}

static CALIBRATION: LazyLock<Calibration> =
    LazyLock::new(|| serde_json::from_str(include_str!("calibration.json")).expect("the built-in weights are valid"));

/// The odds that a claim is unsupported. `doubt` is the scorer's probability of that.
pub(super) fn odds(features: &Features, doubt: Option<f32>) -> f64 {
    let weights = if doubt.is_some() { &CALIBRATION.model } else { &CALIBRATION.lexical };
    let scorer = doubt.map(|doubt| doubt.clamp(1e-5, 1.0 - 1e-5)).map(|doubt| ("scorer", (doubt / (1.0 - doubt)).ln()));
    let terms = features.iter().chain(&scorer).map(|(name, value)| weights.get(*name).unwrap_or(&0.0) * value);
    f64::from(terms.sum::<f32>()).exp()
}

/// The features of `claim`, which is one of `all`.
pub(super) fn measure(
    claim: &Claim,
    all: &[Claim],
    values: &Values<'_>,
    sources: &Sources<'_>,
    hits: &Hits,
) -> Features {
    let tokens = &claim.tokens;
    let (flag, log) = (|is: bool| f32::from(u8::from(is)), |count: usize| (count as f32).ln_1p());
    let trusted = hits.ranked.iter().filter(|id| sources.get(**id).origin.is_authority()).take(4);
    let best = trusted.map(|id| (*id, coverage(claim, sources, *id))).reduce(|a, b| if b.1 > a.1 { b } else { a });
    let covered = best.map_or(0.0, |(_, share)| share);
    let is_displaced = |token: &Token| best.is_some_and(|(id, _)| has_rival(token, claim, sources, id));
    let is_new = |token: &Token| token.is_word() && sources.count(token.key) == 0;
    let new = |kind| tokens.iter().filter(|token| token.kind == kind && is_new(token)).count();
    let denies = |tokens: &[Token]| tokens.iter().any(|token| token.kind == Kind::Negator);
    let speaks = tokens.iter().any(|token| matches!(token.text(&claim.text), "I" | "me" | "my"));

    let is_chat = speaks || claim.text.ends_with(['?', '!', ':']);
    let absent = flag(values.iter().any(|(_, found)| *found == Match::Absent));
    let displaced = covered * flag(values.iter().any(|(token, found)| found.note().is_none() && is_displaced(token)));
    let is_denial = |facts: &[Token]| denies(tokens) != denies(facts) && facts.len() <= tokens.len() + 4;
    // A brief answer has no room for a harmless aside, and a field has none for rewording.
    let brief = flag(all.len() <= 3 && all.iter().map(|claim| claim.tokens.len()).sum::<usize>() <= 20);
    let (field, value) = claim.field.as_ref().map_or((0.0, Vec::new()), |(_, value)| (1.0, tokenize(value)));
    vec![
        ("bias", 1.0),
        // Keeps a long answer's small doubts from adding up to a rejection.
        ("claims", (all.len() as f32).ln()),
        ("chat", flag(is_chat)),
        ("field", field),
        ("coverage", covered),
        ("new_words", log(new(Kind::Word)) * flag(!is_chat) * (1.0 - field)),
        ("off_topic", flag(!is_chat && covered < 0.2 && new(Kind::Word) >= 3)),
        ("new_word_in_field", flag(value.iter().any(is_new))),
        ("new_names", log(new(Kind::Name))),
        ("new_names_in_brief", log(new(Kind::Name)) * brief),
        ("absent", absent),
        ("absent_in_brief", absent * brief),
        ("absent_in_field", absent * field),
        ("derived", flag(values.iter().any(|(_, found)| matches!(found, Match::Derived(_))))),
        ("displaced", displaced),
        ("displaced_in_brief", displaced * brief),
        ("displaced_name", covered * flag(tokens.iter().any(|token| token.kind == Kind::Name && is_displaced(token)))),
        ("negated", flag(covered == 1.0 && best.is_some_and(|(id, _)| is_denial(&sources.get(id).tokens)))),
    ]
}
