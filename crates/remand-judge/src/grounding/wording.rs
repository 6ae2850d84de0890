//! Compares a claim with evidence that uses its words: the same, denied, reversed, or with its parties swapped.

use super::attachment::is_light;
use super::search::{Search, Term};
use super::text::vocabulary::{Role, Words, is_symmetric, key_of, opposites};
use super::text::{Kind, Polarity, Token, lowercase};

/// A sentence with one of these does not simply assert its parts.
static HEDGES: Words = Words::new(|| {
    Words::keys(
        "if unless whether claim allege rumor rumour myth believe think doubt suppose assume imagine hope \
        wish wrongly falsely mistakenly incorrectly untrue might may could would perhaps possibly either or except",
    )
});

/// A passage that says the opposite of a claim.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clash {
    pub passage: usize,
    /// The passage has every other word of the clause.
    pub exact: bool,
}

/// Whether the evidence asserts the claim word for word.
pub(super) fn is_verbatim(search: &Search<'_>) -> bool {
    let claim = &search.claim.tokens;
    let opening = search.terms.first().map_or(0, |term| term.token.clause);
    let claim = &claim[claim.iter().take_while(|token| token.clause < opening).count()..];
    search.candidates.iter().any(|id| {
        let tokens = search.index.tokens(*id);
        let same = |(ours, theirs): (&Token, &Token)| {
            ours.key == theirs.key && ours.polarity == theirs.polarity && ours.reports(theirs)
        };
        let Some(start) = tokens.windows(claim.len().max(1)).position(|run| claim.iter().zip(run).all(same)) else {
            return false;
        };
        let mut rest = tokens[..start].iter().chain(&tokens[start + claim.len()..]);
        // "The brother of Ann won" does not say that Ann won.
        let opens_clause = start == 0
            || tokens[start].opens
            || tokens[start - 1].clause != tokens[start].clause
            || tokens[start - 1].kind == Kind::Function(Role::Conjunction);
        opens_clause
            && !search.index.passages[*id].text.ends_with('?')
            && !rest.any(|token| HEDGES.has(token.key) || token.kind == Kind::Function(Role::Negator))
    })
}

/// Whether the claim only puts fields of one record into a sentence: "Ticket 4812 is assigned to Mei."
pub(super) fn restates_record(search: &Search<'_>) -> bool {
    let Some(&passage) = search.candidates.first().filter(|id| search.index.passages[**id].is_record) else {
        return false;
    };
    let is_claimed = |fact: &Token| search.terms.iter().any(|term| term.token.reports(fact));
    let fields = search.index.tokens(passage).chunk_by(|a, b| a.clause == b.clause);
    // "no chairs in stock" for `stock: 0`
    let is_denied = |fact: &Token| search.terms.iter().any(|term| term.token.is_denied() && term.token.reports(fact));
    let is_none = |field: &[Token]| field.last().is_some_and(is_zero) && field.iter().any(is_denied);
    let has_none = fields.clone().any(is_none);
    let restated = fields
        .filter(|field| is_none(field) || field.last().is_some_and(|value| value.is_content() && is_claimed(value)));
    let restated: Vec<_> = restated.flatten().collect();
    let is_there = |token: &Token| restated.iter().any(|fact| token.reports(fact) && fact.polarity == Polarity::Stated);
    let is_plain =
        |term: &Term<'_>| (has_none || !term.token.is_denied()) && (is_light(term.token) || is_there(term.token));
    // Two bare numbers could stand either way round.
    let bare = search
        .terms
        .iter()
        .filter(|term| matches!(term.token.kind, Kind::Number(number) if number.unit.is_none() && !number.year));
    let has_value = has_none || search.terms.iter().any(|term| term.token.is_value());
    search.terms.len() > 1 && bare.count() < 2 && has_value && search.terms.iter().all(is_plain)
}

fn is_zero(token: &Token) -> bool {
    matches!(token.kind, Kind::Number(number) if number.value == 0.0)
}

/// The content of each clause of the claim that has enough to compare.
fn clauses<'a>(search: &Search<'a>) -> Vec<Vec<&'a Token>> {
    let clauses = search.terms.chunk_by(|a, b| a.token.clause == b.token.clause);
    let subject = search.terms.first().map(|term| term.token);
    let content = clauses.map(|terms| terms.iter().map(|term| term.token).collect::<Vec<_>>());
    content
        .map(|mut tokens| {
            tokens.extend(
                subject
                    .filter(|subject| tokens.len() == 1 && tokens[0].start != subject.start && tokens[0].is_denied()),
            );
            tokens
        })
        .filter(|tokens| tokens.len() > 1 || search.terms.len() == 1)
        .collect()
}

/// A clause that the evidence denies, or a denial of what the evidence states.
pub(super) fn denial(search: &Search<'_>) -> Option<Clash> {
    let clashes = clauses(search).into_iter().filter_map(|clause| {
        let held = |passage: usize| clause.iter().filter(|token| search.implies(passage, token)).count();
        let itself = |passage: usize| clause.iter().any(|token| search.holds(passage, token));
        let compare = |passage: &usize| (held(*passage), disputed(&clause, search.index.tokens(*passage)), *passage);
        let best = search
            .candidates
            .iter()
            .rev()
            .map(compare)
            .max_by_key(|found| (found.0, itself(found.2), found.1.is_none()));
        let (held, Some(fact), passage) = best? else { return None };
        // In a long clause the negator may belong to something that the claim leaves out.
        let facts =
            search.index.tokens(passage).iter().filter(|other| other.clause == fact.clause && other.is_content());
        let shared = facts.clone().filter(|fact| clause.iter().any(|token| token.reports(fact))).count();
        let is_close = search.index.passages[passage].is_record || shared * 2 >= held;
        let exact = held == clause.len() && held > 1 && is_close && facts.count() <= held + 4;
        (held * 2 > clause.len()).then_some(Clash { passage, exact })
    });
    clashes.max_by_key(|clash| clash.exact)
}

/// The fact that one side denies and the other does not.
fn disputed<'a>(clause: &[&Token], facts: &'a [Token]) -> Option<&'a Token> {
    let same = |token: &Token| facts.iter().filter(|fact| token.reports(fact)).collect::<Vec<_>>();
    match clause.iter().find(|token| token.is_denied()) {
        Some(denied) => {
            // "stock: 0" denies it too.

            let denies = |fact: &Token| {
                fact.is_denied() || facts.iter().any(|other| other.clause == fact.clause && is_zero(other))
            };
            let agrees = clause.iter().flat_map(|token| same(token)).any(denies);
            same(denied).first().copied().filter(|_| !agrees)
        }
        None => {
            let first_denied =
                |fact: &Token| facts.iter().find(|other| other.clause == fact.clause && other.is_denied());
            let is_head =
                |fact: &&Token| first_denied(fact).is_some_and(|head| clause.iter().any(|token| token.reports(head)));
            let always_denied =
                clause.iter().map(|token| same(token)).filter(|same| same.iter().all(|fact| fact.is_denied()));
            always_denied.flatten().find(is_head)
        }
    }
}

/// A word whose opposite stands in the evidence: "rose" for "fell".
pub(super) fn reversal(search: &Search<'_>) -> Option<Clash> {
    let clashes = clauses(search).into_iter().filter_map(|clause| {
        let reversed = |token: &Token, passage: usize| {
            let facts = search.index.tokens(passage);
            let in_claim = |key| clause.iter().any(|other| other.key == key);
            let opposed =
                |key| !in_claim(key) && facts.iter().any(|fact| fact.key == key && fact.polarity == token.polarity);
            !search.holds(passage, token) && opposites(token.key).any(opposed)
        };
        let compare = |passage: &usize| {
            let opposed = clause.iter().filter(|token| reversed(token, *passage)).count();
            let held = clause.iter().filter(|token| search.implies(*passage, token) && !reversed(token, *passage));
            (held.count(), opposed, *passage)
        };
        let (held, opposed, passage) =
            search.candidates.iter().rev().map(compare).max_by_key(|found| (found.0 + found.1, found.0))?;
        let is_mirrored = crosses(search, passage);
        (opposed == 1 && held * 2 >= clause.len() && !is_mirrored)
            .then_some(Clash { passage, exact: held + 1 == clause.len() })
    });
    clashes.max_by_key(|clash| clash.exact)
}

/// Whether the claim's first two names come in the other order: "A lost to B" for "B beat A".
fn crosses(search: &Search<'_>, passage: usize) -> bool {
    let names = search.terms.iter().filter(|term| term.token.kind == Kind::Name || term.token.opens);
    let places: Vec<_> = names
        .filter_map(|term| search.index.tokens(passage).iter().position(|fact| term.token.reports(fact)))
        .collect();
    !places.is_sorted()
}

/// The claim's parties stand the other way round in the evidence.
pub(super) fn swap(search: &Search<'_>) -> Option<Clash> {
    let best = search.coverage(search.candidates.get(..1)?);
    let mut matching = search.candidates.iter().take(3).filter(|id| search.coverage(&[**id]) >= best);
    let swapped =
        |id: &usize| !search.index.passages[*id].is_record && swaps_sides(search, *id) || swaps_ends(search, *id);
    let (passage, reverses) = (search.candidates[0], swaps_ends(search, search.candidates[0]));
    ((best > 0.6 || reverses) && matching.all(swapped)).then_some(Clash { passage, exact: best > 0.99 || reverses })
}

/// "Bob paid Ann" for "Ann paid Bob", or for "Bob was paid by Ann".
fn swaps_sides(search: &Search<'_>, passage: usize) -> bool {
    let (claim, facts) = (&search.claim.tokens, search.index.tokens(passage));
    let only_place = |token: &Token| {
        let mut places = facts.iter().enumerate().filter(|(_, fact)| token.reports(fact));
        places.next().filter(|_| places.next().is_none()).map(|(at, _)| at)
    };
    // The function word that follows, such as "by" or "than", and 0 for a direct object.
    let link = |tokens: &[Token], at: usize| {
        let next = tokens
            .get(at + 1)
            .filter(|next| !next.is_content() && !["the", "a", "an"].iter().any(|word| next.is(word)));
        next.map_or(0, |next| next.key)
    };
    let by = key_of("by");
    search.terms.iter().enumerate().any(|(at, pivot)| {
        let Some(middle) =
            only_place(pivot.token).filter(|_| pivot.token.kind == Kind::Word && !is_symmetric(pivot.token.key))
        else {
            return false;
        };
        // The nearest name on a side, or failing that the nearest word.
        let party = |side: &mut dyn Iterator<Item = &Term<'_>>| {
            let side: Vec<_> =
                side.take(3).map(|term| term.token).filter(|token| token.clause == pivot.token.clause).collect();
            let party = side.iter().find(|token| token.kind == Kind::Name).or(side.first())?;
            let place = only_place(party).filter(|place| facts[*place].clause == facts[middle].clause)?;
            matches!(party.kind, Kind::Name | Kind::Word | Kind::Id).then_some((place, party.kind == Kind::Name))
        };
        let (Some((left, named_left)), Some((right, named_right))) =
            (party(&mut search.terms[..at].iter().rev()), party(&mut search.terms[at + 1..].iter()))
        else {
            return false;
        };
        let (ours, theirs) = (link(claim, pivot.at), link(facts, middle));
        let same_form = lowercase(pivot.token.text(&search.claim.text))
            == lowercase(facts[middle].text(&search.index.passages[passage].text));
        let is_passive = |tokens: &[Token], at: usize| {
            at > 0 && ["was", "were", "is", "are", "been"].iter().any(|word| tokens[at - 1].is(word))
        };
        let crossed = right < middle && middle < left;
        let turned = ours == by && theirs == 0 && is_passive(claim, pivot.at)
            || ours == 0 && theirs == by && is_passive(facts, middle);
        let named = named_left && named_right;
        crossed
            && ours == theirs
            && (same_form || named)
            && is_passive(claim, pivot.at) == is_passive(facts, middle)
            && (named || search.terms.len() <= 5)
            || turned && left < middle && middle < right
    })
}

/// "from Rome to Paris" for "from Paris to Rome".
fn swaps_ends(search: &Search<'_>, passage: usize) -> bool {
    let after = |tokens: &'_ [Token], word: &str| -> Vec<Token> {
        let marked = tokens.iter().enumerate().filter(|(_, token)| token.is(word));
        marked.filter_map(|(at, _)| tokens[at + 1..].iter().take(2).find(|token| token.is_content()).copied()).collect()
    };
    let (claim, facts) = (&search.claim.tokens, search.index.tokens(passage));
    let moved = |from: &str, to: &str| {
        let among = |token: &Token, word| after(facts, word).iter().any(|fact| token.reports(fact));
        after(claim, from).iter().any(|token| among(token, to) && !among(token, from))
    };
    moved("from", "to") && moved("to", "from")
}

/// How many of the claim's words name a field that is null, one that is false though the claim asserts it, and one
/// that is true though the claim denies it.
pub(super) fn flag_mismatches(search: &Search<'_>) -> [usize; 3] {
    let mut counts = [0; 3];
    // In "garage and valet parking are not available" the negator comes last, so it counts for all up to a "but".
    let turns = |token: &Token| ["but", "while", "although", "though", "however"].iter().any(|word| token.is(word));
    for term in search.terms.iter().filter(|term| (1..=6).contains(&term.found.len())) {
        let (before, after) = search.claim.tokens.split_at(term.at);
        let around =
            before.iter().rev().take_while(|token| !turns(token)).chain(after.iter().take_while(|token| !turns(token)));
        let is_doubted =
            around.into_iter().any(|token| token.is_denied() || token.kind == Kind::Function(Role::Negator));
        let records = term.found.iter().map(|id| *id as usize).filter(|id| search.index.passages[*id].is_record);
        let facts: Vec<_> =
            records.flat_map(|id| search.index.tokens(id)).filter(|fact| term.token.reports(fact)).collect();
        let all_are = |polarity| !facts.is_empty() && facts.iter().all(|fact| fact.polarity == polarity);
        counts[0] += usize::from(all_are(Polarity::Unknown));
        counts[1] += usize::from(all_are(Polarity::Denied) && !is_doubted);
        counts[2] += usize::from(all_are(Polarity::Stated) && term.token.is_denied());
    }
    counts
}

/// A quotation of several words that the evidence does not have.
pub(super) fn misquotation<'a>(search: &Search<'a>) -> Option<&'a str> {
    let claim = search.claim;
    let parts: Vec<_> = claim.text.split(['"', '“', '”']).collect();
    parts[..parts.len() - 1].iter().skip(1).step_by(2).copied().find(|quoted| {
        let span = crate::fault::span_of(quoted, &claim.text);
        let words: Vec<_> =
            claim.tokens.iter().filter(|token| span.contains(&(token.start as usize))).map(|token| token.key).collect();
        let is_given =
            search.terms.iter().filter(|term| span.contains(&(term.token.start as usize))).all(|term| term.given);
        let is_whole = !quoted.contains("...") && !quoted.contains(['…', '[']);
        let is_title = claim
            .tokens
            .iter()
            .filter(|token| span.contains(&(token.start as usize)) && !token.opens)
            .all(|token| token.kind != Kind::Word);
        is_whole && !is_given && !is_title && words.len() >= 3 && words.windows(2).any(|run| !search.index.has_run(run))
    })
}
