//! Compares a claim's numbers, dates and codes with the sources, exactly.

use foldhash::HashMap;

use super::arithmetic::{self, Operand};
use super::claims::Claim;
use super::sources::{Hits, Sources};
use crate::evidence::index::Origin;
use crate::text::{Bound, Kind, Token};

/// Sources of up to this many passages are searched whole for a rounded or converted value.
const FEW_PASSAGES: usize = 60;
/// How many records on each side of a hit count towards a column's sum.
const COLUMN_REACH: usize = 100;
/// The values of one claim that are compared. The scorer reads all.
const MAX_COMPARED: usize = 32;
/// The values of one claim that are worked out. Each may try some thousand operations.
const MAX_DERIVED: usize = 8;

#[derive(Debug, PartialEq)]
pub(super) enum Match {
    /// A passage has the value. The note says how, if that one spells it otherwise.
    Stated(Option<String>),
    /// It follows from other values, as the note shows.
    Derived(String),
    Absent,
}

/// Each value of a claim, and how the sources have it.
pub(super) type Values<'a> = Vec<(&'a Token, Match)>;

impl Match {
    pub(super) fn note(&self) -> Option<&str> {
        match self {
            Self::Stated(note) => note.as_deref(),
            Self::Derived(note) => Some(note),
            Self::Absent => None,
        }
    }
}

/// The `earlier` claims may give operands: each is judged itself.
pub(super) fn compare<'a>(claim: &'a Claim, earlier: &[Claim], sources: &Sources<'_>, hits: &Hits) -> Values<'a> {
    let values = claim.tokens.iter().filter(|token| token.is_value()).take(MAX_COMPARED);
    let mut matches: Vec<_> = values.map(|token| (token, find(token, claim, sources, hits))).collect();
    for (token, found) in matches.iter_mut().filter(|(_, found)| *found == Match::Absent).take(MAX_DERIVED) {
        let own = operands(&claim.tokens, &claim.text).filter(|(other, _)| other.key != token.key);
        let before = earlier.iter().rev().take(6).flat_map(|claim| operands(&claim.tokens, &claim.text));
        let of = |id: usize| operands(&sources.get(id).tokens, &sources.get(id).passage.text);
        let (best, others) = hits.ranked.split_at(hits.ranked.len().min(2));
        let latest = (0..sources.len()).rev().take(FEW_PASSAGES);
        let far = others.iter().copied().chain(latest).flat_map(of);
        let near = own.chain(best.iter().copied().flat_map(of)).chain(before.clone());
        let mut columns = columns(sources, best.first().copied().unwrap_or(0));
        // A total tends to follow its parts.
        let alike =
            |(other, _): Operand<'_>| other.number().filter(|it| Some(it.unit) == token.number().map(|own| own.unit));
        let parts: Vec<_> = before.filter_map(alike).map(|number| number.value).take(8).collect();
        columns.extend((3..=parts.len()).map(|count| parts[..count].to_vec()));
        if let Some(working) = arithmetic::derive(token, &near.chain(far).collect::<Vec<_>>(), &columns) {
            *found = Match::Derived(format!("{working} = {}.", token.text(&claim.text)));
        }
    }
    matches
}

fn operands<'a>(tokens: &'a [Token], text: &'a str) -> impl Iterator<Item = Operand<'a>> + Clone {
    let is_operand = |it: &&Token| it.is_value() && matches!(it.kind, Kind::Number(_) | Kind::Date(_) | Kind::Time(_));
    tokens.iter().filter(is_operand).map(|token| (token, token.text(text)))
}

fn find(token: &Token, claim: &Claim, sources: &Sources<'_>, hits: &Hits) -> Match {
    let ours = token.text(&claim.text);
    let latest = (0..sources.len()).rev().take(FEW_PASSAGES);
    let passages =
        || hits.ranked.iter().copied().chain(sources.having(token.key).take(FEW_PASSAGES)).chain(latest.clone());
    let tokens = |id: usize| sources.get(id).tokens.iter().map(move |fact| (id, fact));
    let facts = || passages().filter(|id| sources.vouches(*id)).flat_map(tokens);
    let theirs = |(id, fact): (usize, &Token)| fact.text(&sources.get(id).passage.text);
    // "order 1042" is in "ORD-1042", and "2.4" in "v2.4.1".
    let is_part = |fact: &(usize, &Token)| {
        let is_code = matches!(fact.1.kind, Kind::Id | Kind::Phone(_)) || token.kind == Kind::Id && fact.1.is_word();
        is_code && ours.len() >= 3 && theirs(*fact).to_lowercase().contains(&ours.to_lowercase())
    };
    let equal = facts().find(|(_, fact)| fact.key == token.key && token.reports(fact));
    let loose = || facts().find(|(_, fact)| token.reports(fact)).or_else(|| facts().find(is_part));
    let Some(fact) = equal.or_else(loose) else { return Match::Absent };
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    let is_plain = match token.kind {
        Kind::Number(number) => number.year || equal.is_some() || fact.1.number().is_none(),
        Kind::Date(_) | Kind::Time(_) | Kind::Phone(_) => digits(ours) == digits(theirs(fact)),
        Kind::Weekday(_) => equal.is_some(),
        _ => true,
    };
    let relation = match token.number().map(|number| number.bound) {
        Some(Bound::Over) => "is over",
        Some(Bound::Under) => "is under",
        Some(Bound::About) => "is about",
        Some(Bound::Exact) | None => "=",
    };
    Match::Stated((!is_plain).then(|| format!("{} {relation} {ours}.", theirs(fact))))
}

/// The numbers in the passages around `id`, gathered by the word before each, which in a record names its field.
fn columns(sources: &Sources<'_>, id: usize) -> Vec<Vec<f64>> {
    let (mut columns, mut places) = (Vec::<Vec<f64>>::new(), HashMap::default());
    let around = id.saturating_sub(COLUMN_REACH)..sources.len().min(id + COLUMN_REACH);
    for id in around.filter(|id| !sources.is_repeated(*id)) {
        let entry = sources.get(id);
        let pairs = entry.tokens.windows(2).filter(|_| entry.passage.text.contains(": "));
        for (name, number) in pairs.filter_map(|pair| Some((pair[0].key, pair[1].number()?))) {
            let place = *places.entry((entry.origin == Origin::Evidence, entry.text, name)).or_insert(columns.len());
            columns.resize_with(columns.len().max(place + 1), Vec::new);
            columns[place].push(number.value);
        }
    }
    columns
}
