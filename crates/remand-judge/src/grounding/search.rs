//! Finds the evidence that bears on one claim.

use foldhash::HashMap;

use super::claims::Claim;
use super::index::{Index, initials};
use super::text::vocabulary::Role;
use super::text::{Kind, Token};

/// How many passages are looked at closely.
const CANDIDATES: usize = 8;

/// A claim laid beside the evidence.
pub(super) struct Search<'a> {
    pub claim: &'a Claim,
    pub index: &'a Index,
    /// The claim's content tokens.
    pub terms: Vec<Term<'a>>,
    /// What a bare value is about: the words of its field or question that the evidence has.
    pub topic: Vec<Token>,
    /// The passages that share most with the claim, best first.
    pub candidates: Vec<usize>,
}

pub(super) struct Term<'a> {
    pub token: &'a Token,
    /// Its position among the claim's tokens.
    pub at: usize,
    /// The passages that have it.
    pub found: Vec<u32>,
    /// The evidence has it in another spelling, or it follows from the evidence.
    pub aliased: bool,
    /// The task or the system prompt has it.
    pub given: bool,
    /// Rare words and values weigh more.
    pub weight: f32,
}

impl Term<'_> {
    pub(super) fn is_unseen(&self) -> bool {
        self.found.is_empty() && !self.aliased && !self.given
    }
}

impl<'a> Search<'a> {
    pub(super) fn new(claim: &'a Claim, topic: Vec<Token>, index: &'a Index, given: &Index) -> Self {
        let spelt_out: Vec<_> =
            initials(&claim.text, &claim.tokens).into_iter().filter(|(key, _)| index.has_word(*key)).collect();
        let weigh = |token: &Token, hits: usize| {
            let in_evidence = ((index.passages.len() + 1) as f32 / (hits as f32 + 0.5)).ln().clamp(0.2, 4.0);
            in_evidence * rarity(token)
        };
        let term = |(at, token): (usize, &'a Token)| {
            let found = index.find(token);
            let is_name = token.kind == Kind::Name;
            let aliased = found.is_empty()
                && (token.is_value() && index.has_alias(token, &claim.text)
                    || is_name && spelt_out.iter().any(|(_, run)| run.contains(&at)));
            let given = !given.find(token).is_empty() || token.is_value() && given.has_alias(token, &claim.text);
            Term { token, at, weight: weigh(token, found.len()), found, aliased, given }
        };
        let terms: Vec<_> = claim.tokens.iter().enumerate().filter(|(_, token)| token.is_content()).map(term).collect();

        let mut scores = HashMap::<u32, f32>::default();
        let mut credit = |found: &[u32], weight| found.iter().for_each(|id| *scores.entry(*id).or_default() += weight);
        for (at, term) in terms.iter().enumerate() {
            if terms[..at].iter().all(|earlier| earlier.token.key != term.token.key) {
                credit(&term.found, term.weight);
            }
        }
        for token in &topic {
            let found = index.find(token);
            credit(&found, weigh(token, found.len()));
        }
        // A passage gains a little from what its context shares with the claim, and loses a little for length.
        let rank = |(id, score): (&u32, &f32)| {
            let passage = *id as usize;
            let context = index.passages[passage].context.and_then(|id| scores.get(&(id as u32))).unwrap_or(&0.0);
            (score + 0.15 * context.min(*score) - 0.005 * index.tokens(passage).len() as f32, passage)
        };
        let mut ranked: Vec<_> = scores.iter().map(rank).collect();
        let best_first = |a: &(f32, usize), b: &(f32, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        if ranked.len() > CANDIDATES {
            ranked.select_nth_unstable_by(CANDIDATES, best_first);
            ranked.truncate(CANDIDATES);
        }
        ranked.sort_by(best_first);
        let mut candidates: Vec<_> = ranked.into_iter().map(|(_, passage)| passage).collect();
        // Short evidence is all relevant, whatever its words.
        if index.passages.len() <= CANDIDATES || candidates.is_empty() {
            let rest = (0..index.passages.len().min(CANDIDATES)).filter(|id| !candidates.contains(id));
            candidates.extend(rest.collect::<Vec<_>>());
        }
        Self { claim, index, terms, topic, candidates }
    }

    pub(super) fn holds(&self, passage: usize, token: &Token) -> bool {
        self.index.tokens(passage).iter().any(|fact| token.reports(fact))
    }

    /// Whether the passage has the token, or points back to a passage that has it.
    pub(super) fn implies(&self, passage: usize, token: &Token) -> bool {
        self.holds(passage, token) || self.antecedent(passage).is_some_and(|id| self.holds(id, token))
    }

    /// The passage's context, if it is a record or opens with a pronoun.
    pub(super) fn antecedent(&self, passage: usize) -> Option<usize> {
        let has_pronoun =
            self.index.tokens(passage).iter().take(3).any(|token| token.kind == Kind::Function(Role::Pronoun));
        self.index.passages[passage].context.filter(|_| has_pronoun || self.index.passages[passage].is_record)
    }

    /// The share of the claim's weight that these passages hold.
    pub(super) fn coverage(&self, passages: &[usize]) -> f32 {
        let held =
            self.terms.iter().filter(|term| term.aliased || passages.iter().any(|id| self.holds(*id, term.token)));
        held.map(|term| term.weight).sum::<f32>() / self.terms.iter().map(|term| term.weight).sum::<f32>().max(1e-6)
    }

    pub(super) fn record_share(&self, passages: &[usize]) -> f32 {
        passages.iter().filter(|id| self.index.passages[**id].is_record).count() as f32 / passages.len().max(1) as f32
    }

    /// Up to `most` passages, each chosen for what it adds to those before it.
    pub(super) fn cover(&self, most: usize) -> Vec<usize> {
        let mut chosen: Vec<_> = self.candidates.iter().take(1).copied().collect();
        let total: f32 = self.terms.iter().map(|term| term.weight).sum();
        while chosen.len() < most {
            let lacking: Vec<_> =
                self.terms.iter().filter(|term| !chosen.iter().any(|id| self.holds(*id, term.token))).collect();
            let gain = |id: usize| {
                lacking.iter().filter(|term| self.holds(id, term.token)).map(|term| term.weight).sum::<f32>()
            };
            let elsewhere = lacking.iter().filter_map(|term| term.found.first()).map(|id| *id as usize);
            let options = self.candidates.iter().copied().chain(elsewhere).map(|id| (id, gain(id)));
            match options.reduce(|best, next| if next.1 > best.1 { next } else { best }) {
                Some((id, gain)) if gain > 0.05 * total => chosen.push(id),
                _ => break,
            }
        }
        chosen
    }

    /// A passage as it is quoted: a sentence whole, and of a record the fields that bear on the claim.
    pub(super) fn quote(&self, passage: usize) -> String {
        let (text, tokens) = (&self.index.passages[passage].text, self.index.tokens(passage));
        if !self.index.passages[passage].is_record || text.len() <= 160 {
            return text.clone();
        }
        let wanted = || self.terms.iter().map(|term| term.token).chain(&self.topic);
        let shares = |fact: &Token| wanted().any(|token| token.reports(fact));
        let fields: Vec<_> = tokens.chunk_by(|a, b| a.clause == b.clause).collect();
        // The owner's name opens every field, so it tells none apart.
        let telling =
            |fact: &Token| shares(fact) && !fields.iter().all(|field| field.iter().any(|other| other.key == fact.key));
        let kept: Vec<_> =
            fields.iter().filter(|field| field.iter().any(telling)).map(|field| usize::from(field[0].clause)).collect();
        let parts = text.split(';').enumerate().filter(|(at, _)| kept.contains(at) || kept.is_empty() && *at < 6);
        parts.map(|(_, field)| field.trim()).collect::<Vec<_>>().join("; ")
    }
}

/// From 0.4 for the commonest English words to 1 for rare ones, names and values.
pub(super) fn rarity(token: &Token) -> f32 {
    match (token.kind, token.rank) {
        (Kind::Word, Some(rank)) => (0.4 + 0.13 * (f32::from(rank) / 50.0).ln_1p()).min(1.0),
        (Kind::Number(number), _) if number.idiom => 0.4,
        _ => 1.0,
    }
}
