//! Holds each number, date, name and code of a claim to the one that stands in its place in the evidence.

use std::cell::LazyCell;

use super::arithmetic;
use super::attachment::{Attachment, Place};
use super::search::{Search, Term};
use super::text::vocabulary::Role;
use super::text::{Bound, Kind, Token};

/// What the evidence makes of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Found,
    /// It follows from the evidence by counting or arithmetic.
    Derived,
    /// This passage says the same thing with another value, and the evidence nowhere has this one.
    Replaced(usize),
    /// This passage says the same thing with another value, and the evidence has this one for something else.
    Misplaced(usize),
    /// The claim's words are tied more closely to another value in this passage than to this one anywhere.
    Outranked(usize),
    /// The evidence nowhere has it, and this passage on the same subject has another of its kind.
    Rivalled(usize),
    Absent,
}

/// A place in the evidence where the claim's value, or another of its kind, stands.
#[derive(Clone, Copy)]
struct Slot {
    passage: usize,
    at: usize,
    /// How near the claim's neighbouring words are to it.
    fit: u32,
    /// How many of those words are anywhere near it.
    shared: usize,
    /// How many of the claim's other words are.
    remote: usize,
}

/// Where one passage has the words around a claim's value. A list has a slot for every item, and all share this.
struct Echoes {
    /// For each near word: the clauses that have it, in order, or else whether the passage's context has it.
    near: Vec<(Vec<u16>, bool)>,
    /// How many of the far words the passage or its context has.
    far: usize,
}

/// A claim of at most this many words of content says one thing.
const SMALL_CLAIM: usize = 5;

/// A value that stands in more places than this, or among more words, is tied to none of them.
const MAX_PLACES: usize = 6;
const MAX_WORDS: usize = 20;
/// Bounds on the work for one value, where the claim or the evidence is a long run of numbers.
const MAX_RIVALS: usize = 16;
const MAX_REACH: usize = 40;

const SAME_CLAUSE: u32 = 6;
const SAME_SUBJECT: u32 = 5;
const NEARBY: u32 = 3;

pub(super) fn standing(search: &Search<'_>, term: &Term<'_>, computes: bool) -> Standing {
    let value = term.token;
    // "4, not 6" claims no 6.
    let is_ruled_out = term.at > 0 && search.claim.tokens[term.at - 1].kind == Kind::Function(Role::Negator);
    if term.aliased && !matches!(value.kind, Kind::Number(number) if number.year) || is_ruled_out {
        return Standing::Found;
    }
    let context = Context::of(search, term);
    let (mut own, mut rivals) = (Vec::new(), Vec::new());
    let holding = term.found.iter().take(4).map(|id| *id as usize).filter(|id| !search.candidates.contains(id));
    for passage in search.candidates.iter().copied().chain(holding) {
        let echoes = LazyCell::new(|| context.echoes(passage));
        for (at, fact) in search.index.tokens(passage).iter().enumerate() {
            if value.reports(fact) {
                own.push(context.slot(passage, at, &echoes));
            } else if context.is_rival(fact) && context.could_replace(passage, at) {
                rivals.push(context.slot(passage, at, &echoes));
            }
        }
    }
    let best = |slots: &[Slot]| {
        slots.iter().rev().copied().max_by_key(|slot| (slot.fit, slot.remote, context.stands_alike(slot)))
    };
    let attachment = Attachment { search, term, words: &context.near };
    let place = |slot: &Slot| Place { passage: slot.passage, at: slot.at };
    rivals.retain(|rival| {
        attachment.could_mean(place(rival))
            && (own.is_empty() || own.iter().take(MAX_PLACES).any(|own| attachment.are_alike(place(own), place(rival))))
    });
    let exact: Vec<_> = rivals.iter().copied().filter(|slot| context.is_filled_by(slot)).collect();
    let derived = |sure: bool| match value.kind {
        Kind::Number(number) => arithmetic::derives(search, &number, computes, sure),
        _ => false,
    };
    match (best(&own), best(&exact)) {
        (Some(own), Some(rival)) if context.prefers(&rival, &own) && !derived(true) => {
            Standing::Misplaced(rival.passage)
        }
        (Some(slot), _) if own.iter().all(|own| attachment.changes_currency(place(own))) => {
            Standing::Replaced(slot.passage)
        }
        (Some(_), _) if own.len() > MAX_PLACES || context.near.len() > MAX_WORDS => Standing::Found,
        (Some(_), _) => {
            rivals.sort_by_key(|rival| std::cmp::Reverse(rival.fit));
            rivals.truncate(MAX_RIVALS);
            let outranking = |own: &Slot| rivals.iter().find(|rival| attachment.outranks(place(rival), place(own)));
            match own.iter().map(outranking).reduce(|first, next| next.and(first)).flatten() {
                Some(rival) if !derived(true) => Standing::Outranked(rival.passage),
                _ => Standing::Found,
            }
        }
        (None, Some(_)) if derived(true) => Standing::Derived,
        (None, Some(rival)) => Standing::Replaced(rival.passage),
        (None, None) if term.given || term.aliased => Standing::Found,
        (None, None) if derived(false) => Standing::Derived,
        (None, None) => match best(&rivals) {
            Some(rival)
                if value.kind != Kind::Name && rival.shared > 0
                    || value.kind == Kind::Name && context.is_about(&rival) =>
            {
                Standing::Rivalled(rival.passage)
            }
            _ => Standing::Absent,
        },
    }
}

/// The other words of the name that `term` is part of, if the evidence has that name whole or none of it.
fn rest_of_name<'a>(search: &Search<'a>, term: &Term<'a>) -> Vec<&'a Token> {
    // The first word of a sentence may be a name, like "Buzz", though it is a common word too.
    let may_name = |token: &Token| {
        token.kind == Kind::Name || token.kind == Kind::Word && token.opens && term.token.kind == Kind::Name
    };
    let joined = |a: &Term<'_>, b: &Term<'_>| {
        may_name(a.token) && b.token.kind == Kind::Name && b.token.start == a.token.end + 1
    };
    let run = search.terms.chunk_by(joined).find(|run| run.iter().any(|part| part.at == term.at)).unwrap_or_default();
    let is_whole = run.windows(2).all(|pair| search.index.has_run(&[pair[0].token.key, pair[1].token.key]))
        || run.iter().all(|part| part.found.is_empty());
    run.iter().filter(|part| is_whole && part.at != term.at).map(|part| part.token).collect()
}

/// What a claim says around one of its values.
struct Context<'a> {
    search: &'a Search<'a>,
    term: &'a Term<'a>,
    /// The other content of the value's clause or, if that has none, of the claim.
    near: Vec<&'a Token>,
    far: Vec<&'a Token>,
    /// The other words of a name that stands or falls whole, as "Buzz" for "Aldrin".
    name: Vec<&'a Token>,
}

impl<'a> Context<'a> {
    fn of(search: &'a Search<'a>, term: &'a Term<'a>) -> Self {
        let name = rest_of_name(search, term);
        let is_other = |other: &&Term<'_>| {
            (1..=MAX_REACH).contains(&other.at.abs_diff(term.at))
                && !other.aliased
                && name.iter().all(|part| part.start != other.token.start)
        };
        let others = search.terms.iter().filter(is_other).map(|other| other.token);
        let (mut near, mut far): (Vec<&Token>, Vec<&Token>) =
            others.partition(|other| other.clause == term.token.clause);
        near.extend(&search.topic);
        // A row's first field says whose the others are, and a date's year says nothing of what happened on it.
        if search.claim.is_record
            || near.iter().all(|other| other.start == term.token.start || other.kind == term.token.kind)
        {
            let first = far.first().map(|token| token.clause);
            near.extend(far.extract_if(.., |token| !search.claim.is_record || Some(token.clause) == first));
        }
        Self { search, term, near, far, name }
    }

    /// Whether `fact` is another value of the same kind, which the claim does not use beside this one.
    fn is_rival(&self, fact: &Token) -> bool {
        let same_kind = match (&self.term.token.kind, &fact.kind) {
            (Kind::Number(ours), Kind::Number(theirs)) => {
                let within = ours.bound == Bound::Over && theirs.in_base_unit() > ours.in_base_unit()
                    || ours.bound == Bound::Under && theirs.in_base_unit() < ours.in_base_unit();
                let within = within && theirs.bound == Bound::Exact;
                ours.is_comparable(theirs) && ours.year == theirs.year && ours.ordinal == theirs.ordinal && !within
            }
            (ours, theirs) => std::mem::discriminant(ours) == std::mem::discriminant(theirs),
        };
        same_kind && !fact.is_denied() && !self.near.iter().chain(&self.name).any(|other| other.reports(fact))
    }

    /// Part of a name is at odds only with another part in its place: "Pierre Curie" with "Marie Curie", not with "Curie".
    fn could_replace(&self, passage: usize, at: usize) -> bool {
        let (claim, value) = (self.search.claim, self.term.token);
        let is_known_part = |offset: &isize| {
            let part =
                self.search.terms.iter().find(|other| Some(other.at) == self.term.at.checked_add_signed(*offset));
            part.is_some_and(|part| {
                let gap =
                    claim.text.get(part.token.end.min(value.end) as usize..part.token.start.max(value.start) as usize);
                part.token.kind == Kind::Name && !part.found.is_empty() && matches!(gap, Some(" " | "-" | ". "))
            })
        };
        let parts: Vec<_> =
            [-1, 1].into_iter().filter(|offset| value.kind == Kind::Name && is_known_part(offset)).collect();
        let beside = |offset: &isize| {
            self.neighbours(self.search.index.tokens(passage), at, *offset).is_some_and(|(a, b)| a.key == b.key)
        };
        parts.is_empty() || !self.name.is_empty() || parts.iter().any(beside)
    }

    fn echoes(&self, passage: usize) -> Echoes {
        let Search { index, .. } = self.search;
        let is_around = |token: &Token| index.passages[passage].context.is_some_and(|id| self.search.holds(id, token));
        let echo = |token: &&Token| {
            let facts = index.tokens(passage).iter().filter(|fact| token.reports(fact));
            let clauses: Vec<_> = facts.map(|fact| fact.clause).collect();
            let is_around = clauses.is_empty() && is_around(token);
            (clauses, is_around)
        };
        Echoes {
            near: self.near.iter().map(echo).collect(),
            far: self.far.iter().filter(|token| self.search.holds(passage, token) || is_around(token)).count(),
        }
    }

    fn slot(&self, passage: usize, at: usize, echoes: &Echoes) -> Slot {
        let index = self.search.index;
        let tokens = index.tokens(passage);
        let (clause, is_record) = (tokens[at].clause, index.passages[passage].is_record);
        let before = || tokens[..at].iter().filter(|token| token.clause == clause);
        let refers_back = before().any(|token| token.kind == Kind::Function(Role::Pronoun));
        let nearness = |(clauses, is_around): &(Vec<u16>, bool)| match clauses.first() {
            Some(first) if clauses.binary_search(&clause).is_ok() || *first < clause && refers_back => SAME_CLAUSE,
            Some(first) if *first < clause || is_record => SAME_SUBJECT,
            None if !is_around => 0,
            None if refers_back || is_record => SAME_SUBJECT,
            _ => NEARBY,
        };
        let levels: Vec<_> = echoes.near.iter().map(nearness).collect();
        let counts_the_same = matches!(self.term.token.kind, Kind::Number(_))
            && self
                .neighbours(tokens, at, 1)
                .is_some_and(|(ours, theirs)| ours.kind == Kind::Word && ours.key == theirs.key);
        Slot {
            passage,
            at,
            fit: levels.iter().sum::<u32>() + 2 * u32::from(counts_the_same),
            shared: levels.iter().filter(|level| **level > 0).count(),
            remote: echoes.far,
        }
    }

    /// The tokens at the same distance from the claim's value and from a slot.
    fn neighbours<'t>(&self, tokens: &'t [Token], at: usize, offset: isize) -> Option<(&'a Token, &'t Token)> {
        let ours = self.search.claim.tokens.get(self.term.at.checked_add_signed(offset)?)?;
        Some((ours, tokens.get(at.checked_add_signed(offset)?)?))
    }

    /// Whether both the claim and the slot's passage are so short that a name in them can have only one role.
    fn is_simple(&self, slot: &Slot) -> bool {
        let index = self.search.index;
        let facts = index.content(slot.passage);
        self.search.terms.len() <= SMALL_CLAIM
            && (facts <= 2 * SMALL_CLAIM || index.passages.len() <= 2 && facts <= 3 * SMALL_CLAIM)
    }

    fn stands_alike(&self, slot: &Slot) -> bool {
        let tokens = self.search.index.tokens(slot.passage);
        [-1, 1].into_iter().filter_map(|offset| self.neighbours(tokens, slot.at, offset)).any(|(a, b)| a.key == b.key)
    }

    /// Whether the evidence says of this slot all that the claim says of its value.
    fn is_filled_by(&self, slot: &Slot) -> bool {
        let (value, index) = (self.term.token, self.search.index);
        let is_record = index.passages[slot.passage].is_record;
        // A table has no verbs, so words that it nowhere has cannot count against a row.
        let is_lacking = |token: &&&Token| is_record && token.kind == Kind::Word && !index.has_word(token.key);
        let wanted = self.near.len() - self.near.iter().filter(is_lacking).count();
        let is_close =
            slot.fit > NEARBY * wanted as u32 && self.near.iter().any(|token| self.search.holds(slot.passage, token));
        // A capital alone is weak proof of a name, and a sentence may name many things, so the wording must match too.
        let is_plain = value.rank.is_none() && index.is_english && self.is_simple(slot);
        let is_in_place = match value.kind {
            Kind::Name => is_plain || is_record && !value.opens,
            _ => value.is_value(),
        } || self.stands_alike(slot);
        wanted > 0 && slot.shared == wanted && is_close && is_in_place
    }

    /// Whether a rival name is on the claim's subject.
    fn is_about(&self, rival: &Slot) -> bool {
        let (value, index) = (self.term.token, self.search.index);
        let is_bare = self.search.terms.iter().all(|term| term.token.kind == Kind::Name);
        let is_proper = value.rank.is_none() && index.is_english;
        let is_small = self.is_simple(rival);
        let most_shared = rival.shared > 0 && rival.fit * 2 >= SAME_SUBJECT * self.near.len() as u32;
        match self.stands_alike(rival) {
            _ if is_bare => value.rank.is_none(),
            true if is_proper => most_shared || is_small && rival.shared > 0,
            true => !value.opens && rival.shared > 0 && rival.shared + 1 >= self.near.len(),
            false => is_proper && is_small && most_shared && !value.opens,
        }
    }

    /// Whether the claim fits the rival's slot, while its own value stands there for something else.
    fn prefers(&self, rival: &Slot, own: &Slot) -> bool {
        let index = self.search.index;
        let (ours, theirs) = (index.tokens(own.passage), index.tokens(rival.passage));
        if rival.remote < own.remote || rival.remote * 2 < self.far.len() {
            return false;
        }
        let is_record = |slot: &Slot| index.passages[slot.passage].is_record;
        if is_record(own) && is_record(rival) && own.passage != rival.passage && own.shared < rival.shared {
            return true;
        }
        // A name that the evidence has may be meant by a pronoun, or stand elsewhere in the sentence.
        if self.term.token.kind == Kind::Name {
            let is_meant = index.passages[rival.passage].context == Some(own.passage)
                && rival.fit < SAME_CLAUSE * self.near.len() as u32
                || theirs
                    .iter()
                    .any(|fact| fact.kind == Kind::Function(Role::Pronoun) || self.term.token.reports(fact));
            // In a long sentence a name plays many parts.
            let is_tangled = |slot: &Slot| !is_record(slot) && index.content(slot.passage) > 2 * SMALL_CLAIM;
            if !index.is_english
                || is_meant && !self.stands_alike(rival)
                || self.search.terms.len() > 2 * SMALL_CLAIM
                || is_tangled(own)
                || is_tangled(rival)
            {
                return false;
            }
        }
        if rival.fit == own.fit {
            return rival.passage != own.passage
                && rival.remote == self.far.len()
                && own.remote == 0
                && rival.remote > 0;
        }
        let in_claim = |fact: &Token| self.search.terms.iter().any(|term| term.token.reports(fact));
        let clause = ours.iter().enumerate().filter(|(at, fact)| fact.clause == ours[own.at].clause && *at != own.at);
        // The rest of a name, or of a list of names, is nothing else.
        let apart = |(at, fact): &(usize, &Token)| {
            fact.kind != Kind::Name
                || ours[*at.min(&own.at)..*at.max(&own.at)].iter().any(|t| t.kind != Kind::Name)
                || ours[own.at].kind != Kind::Name
        };
        let foreign: Vec<_> =
            clause.filter(apart).map(|(_, fact)| fact).filter(|fact| fact.is_content() && !in_claim(fact)).collect();
        let before = |tokens: &[Token], at: usize| at.checked_sub(1).map(|at| tokens[at].key);
        let after = |tokens: &[Token], at: usize| tokens.get(at + 1).map(|token| token.key);
        let parallel = after(ours, own.at).is_some_and(|key| Some(key) == after(theirs, rival.at))
            || before(ours, own.at) == before(theirs, rival.at)
            || index.passages[own.passage].is_record;
        // "It cost $20 but dropped to $15" keeps its subject, unless another is named.
        let decisive = rival.fit > own.fit + 1 || parallel || foreign.iter().any(|fact| fact.is_value());
        let counted_otherwise = own.shared == self.near.len()
            && rival.fit >= own.fit + 2
            && matches!(self.term.token.kind, Kind::Number(_));
        rival.fit > own.fit && decisive && (!foreign.is_empty() || counted_otherwise || own.shared == 0)
    }
}
