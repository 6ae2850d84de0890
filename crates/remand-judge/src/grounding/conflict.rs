//! The faults that exact comparison is sure of, which give the best reasons.

use std::mem::discriminant;

use super::claims::Claim;
use super::sources::{Hits, Sources};
use super::values::{Match, Values};
use crate::text::{Kind, Token};

const RELATIVE: &[&str] = &["by", "under", "over", "than"];

#[derive(Debug)]
pub(super) enum Conflict {
    /// This passage says the same with another value, and the claim's own is nowhere.
    Value { rule: &'static str, passage: usize },
    /// The claim cites a source that does not say it, and this passage of another does.
    Citation { cited: u16, actual: u16, passage: usize },
}

/// The share of the claim's words that passage `id` has, or 0 if it has no words.
pub(super) fn coverage(claim: &Claim, sources: &Sources<'_>, id: usize) -> f32 {
    let words = claim.tokens.iter().filter(|token| token.is_word());
    words.clone().filter(|word| sources.holds(id, word)).count() as f32 / words.count().max(1) as f32
}

/// Whether passage `id` has another value nearer to the claim's words than it has `token`, if it has that at all.
pub(super) fn has_rival(token: &Token, claim: &Claim, sources: &Sources<'_>, id: usize) -> bool {
    let is_like = |fact: &Token| match (token.number(), fact.number()) {
        (Some(ours), Some(theirs)) => ours.year == theirs.year && ours.is_comparable(&theirs) && !theirs.idiom,
        _ => discriminant(&token.kind) == discriminant(&fact.kind),
    };
    let facts = sources.get(id).tokens.iter().enumerate();
    let is_shared = |fact: &Token| fact.is_word() && claim.tokens.iter().any(|own| own.key == fact.key);
    let shared: Vec<_> = facts.clone().filter(|(_, fact)| is_shared(fact)).map(|(at, _)| at).collect();
    // A value tends to follow the words that say what it is.
    let pull =
        |at: usize| shared.iter().map(|word| 1_000 / if *word < at { at - word } else { word - at + 2 }).sum::<usize>();
    let nearest =
        |test: &dyn Fn(&Token) -> bool| facts.clone().filter(|(_, fact)| test(fact)).map(|(at, _)| pull(at)).max();
    nearest(&|fact| is_like(fact) && !claim.tokens.iter().any(|own| own.reports(fact)))
        > nearest(&|fact| token.reports(fact))
}

pub(super) fn find(claim: &Claim, values: &Values<'_>, sources: &Sources<'_>, hits: &Hits) -> Option<Conflict> {
    of_values(claim, values, sources, hits).or_else(|| of_citations(claim, sources, hits))
}

fn of_values(claim: &Claim, values: &Values<'_>, sources: &Sources<'_>, hits: &Hits) -> Option<Conflict> {
    // A denial, a question, a row of figures or a difference may well have a value that the sources lack.
    let is_indirect = |token: &Token| token.kind == Kind::Negator || RELATIVE.contains(&token.text(&claim.text));
    if claim.tokens.iter().any(is_indirect)
        || !claim.lead.is_empty()
        || (claim.field.is_none() && claim.text.contains(": "))
        || claim.text.ends_with('?')
    {
        return None;
    }
    // Prose is held to prose, and a field to a line with one label. The words of a record may be spread over many fields.
    let fields = |id: usize| sources.get(id).passage.text.matches(": ").count();
    let is_plain =
        |id: usize| sources.get(id).origin.is_authority() && fields(id) == usize::from(claim.field.is_some());
    let says_the_same = |id: &usize| is_plain(*id) && coverage(claim, sources, *id) == 1.0;
    let passage = hits.ranked.iter().copied().find(says_the_same)?;
    let mut absent = values.iter().filter(|(_, found)| *found == Match::Absent);
    let rule = match absent.find(|(token, _)| has_rival(token, claim, sources, passage))?.0.kind {
        Kind::Number(number) if !number.year => "number",
        Kind::Id | Kind::Phone(_) => "identifier",
        _ => "date",
    };
    Some(Conflict::Value { rule, passage })
}

fn of_citations(claim: &Claim, sources: &Sources<'_>, hits: &Hits) -> Option<Conflict> {
    let passage = *hits.ranked.first()?;
    let (cited, actual) = (*claim.cited.first()?, sources.number(passage).filter(|it| !claim.cited.contains(it))?);
    let content = claim.tokens.iter().filter(|token| token.is_content());
    let share = |numbers: &[u16]| {
        let is_there = |token: &&Token| {
            sources.having(token.key).take(200).any(|id| sources.number(id).is_some_and(|it| numbers.contains(&it)))
        };
        content.clone().filter(is_there).count() as f32 / content.clone().count() as f32
    };
    (share(&[actual]) >= share(&claim.cited) + 0.5).then_some(Conflict::Citation { cited, actual, passage })
}
