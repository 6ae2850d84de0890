//! All that an answer may rest on, and the search in it for what bears on a claim.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use remand_core::Speaker;

use super::claims::Claim;
use crate::Case;
use crate::evidence::index::{Entry, Index, Origin};
use crate::text::{Token, citation, tokenize};

/// The postings that one search reads, the rarest words' first. This keeps its time apart from the sources' size.
const MAX_POSTINGS: usize = 2_000;
pub(super) const MAX_HITS: usize = 12;
/// How many of the first hits are chosen for the words that the earlier ones lack.
const COVERING_HITS: usize = 4;

/// A user's turn that is longer than this, and is among the evidence, is taken to hold a document.
const QUESTION_BYTES: usize = 400;

/// The system prompt, the evidence and the conversation. A passage's id is its place in that order.
pub(super) struct Sources<'a> {
    system: Index,
    evidence: &'a Index,
    conversation: Index,
    /// The texts of the evidence that the system prompt or the conversation has too. They are read there.
    repeated: HashSet<usize>,
    /// The turns that vouch for no value: the agent's own, and its calls that failed.
    unproven: HashSet<usize>,
    /// Citations count the texts of the evidence, since nothing else gives them numbers.
    cites_by_place: bool,
}

/// The passages that bear on a claim, the best first.
pub(super) struct Hits {
    pub ranked: Vec<usize>,
    /// How many of them it takes to cover the claim's words.
    pub covering: usize,
}

impl<'a> Sources<'a> {
    pub(super) fn new(case: &Case, evidence: &'a Index) -> Self {
        let texts = case.evidence.texts();
        let given: HashSet<_> = texts.iter().map(String::as_str).collect();
        // Of a turn that holds a document, the end is read as the user's question.
        let turns = case.turns().map(|(speaker, text)| match text.len().checked_sub(QUESTION_BYTES) {
            Some(start) if speaker == Speaker::User && given.contains(text) => {
                (speaker, text[text.ceil_char_boundary(start)..].rsplit("\n\n").next().unwrap_or_default())
            }
            _ => (speaker, text),
        });
        let turns: Vec<_> = turns.map(|(speaker, text)| (Origin::Turn(speaker), text)).collect();
        let said: HashSet<_> = turns.iter().map(|(_, text)| *text).chain([&*case.system]).collect();
        let repeated: HashSet<_> = (0..texts.len()).filter(|at| said.contains(&*texts[*at])).collect();
        let is_labelled = evidence.entries.iter().any(|entry| entry.passage.label.is_some());
        let counts_otherwise = case.output.lines().any(|line| citation::label(line).is_some() || line.contains("0]"));
        let cites_by_place = !is_labelled && !counts_otherwise && repeated.is_empty();
        let has_failed = |at: usize| turns.get(at + 1).is_some_and(|(_, result)| result.starts_with("Error"));
        let is_unproven = |at: &usize| {
            turns[*at].0 == Origin::Turn(Speaker::Assistant)
                || turns[*at].0 == Origin::Turn(Speaker::Call) && has_failed(*at)
        };
        let unproven = (0..turns.len()).filter(is_unproven).collect();
        let (system, conversation) = (Index::new([(Origin::System, &*case.system)]), Index::new(turns));
        Self { system, evidence, conversation, repeated, unproven, cites_by_place }
    }

    fn parts(&self) -> [&Index; 3] {
        [&self.system, self.evidence, &self.conversation]
    }

    pub(super) fn len(&self) -> usize {
        self.parts().iter().map(|part| part.entries.len()).sum()
    }

    /// The ids of the conversation's passages.
    pub(super) fn conversation(&self) -> Range<usize> {
        self.len() - self.conversation.entries.len()..self.len()
    }

    /// The part that has passage `id`, and the id of its first passage.
    fn locate(&self, id: usize) -> (usize, usize) {
        let [system, evidence, _] = self.parts().map(|part| part.entries.len());
        [(2, system + evidence), (1, system)].into_iter().find(|(_, first)| id >= *first).unwrap_or((0, 0))
    }

    pub(super) fn get(&self, id: usize) -> &Entry {
        let (part, first) = self.locate(id);
        &self.parts()[part].entries[id - first]
    }

    pub(super) fn parent(&self, id: usize) -> Option<usize> {
        self.get(id).passage.parent.map(|parent| self.locate(id).1 + parent)
    }

    /// The number that cites a passage, if it has one.
    pub(super) fn number(&self, id: usize) -> Option<u16> {
        let entry = Some(self.get(id)).filter(|entry| entry.origin.is_authority())?;
        let place =
            u16::try_from(entry.text + 1).ok().filter(|_| self.cites_by_place && entry.origin == Origin::Evidence);
        entry.passage.label.or(place)
    }

    pub(super) fn is_repeated(&self, id: usize) -> bool {
        self.locate(id).0 == 1 && self.repeated.contains(&self.get(id).text)
    }

    pub(super) fn vouches(&self, id: usize) -> bool {
        self.locate(id).0 != 2 || !self.unproven.contains(&self.get(id).text)
    }

    pub(super) fn count(&self, key: u64) -> usize {
        self.parts().iter().map(|part| part.having(key).len()).sum()
    }

    /// The passages that have a word or value, the latest first.
    pub(super) fn having(&self, key: u64) -> impl Iterator<Item = usize> {
        let firsts = [0, self.system.entries.len(), self.conversation().start];
        let parts = self.parts().into_iter().zip(firsts).rev();
        let ids =
            parts.flat_map(move |(part, first)| part.having(key).iter().rev().map(move |id| first + *id as usize));
        ids.take(MAX_POSTINGS).filter(|id| !self.is_repeated(*id))
    }

    /// Whether a passage has `token`, or the one that it stands under does.
    pub(super) fn holds(&self, id: usize, token: &Token) -> bool {
        let has = |id| self.get(id).tokens.iter().any(|fact| token.reports(fact));
        has(id) || self.parent(id).is_some_and(has)
    }

    /// Ranks passages by the rarity of the words that they share with the claim, and at half weight with its lead.
    pub(super) fn search(&self, claim: &Claim) -> Hits {
        let lead = tokenize(&claim.lead);
        let terms = claim.tokens.iter().map(|token| (token, 1.0)).chain(lead.iter().map(|token| (token, 0.5)));
        let mut terms: Vec<_> = terms.filter(|(token, _)| token.is_content() && self.count(token.key) > 0).collect();
        terms.sort_by_key(|(token, _)| (self.count(token.key), token.key));
        terms.dedup_by_key(|(token, _)| token.key);
        for (token, weight) in &mut terms {
            *weight *= (1.0 + self.len() as f32 / self.count(token.key) as f32).ln();
        }
        let mut scores = HashMap::<usize, f32>::default();
        let postings = terms.iter().flat_map(|(token, weight)| self.having(token.key).map(move |id| (id, weight)));
        postings.take(MAX_POSTINGS).for_each(|(id, weight)| *scores.entry(id).or_default() += weight);
        let mut scored: Vec<_> = scores.into_iter().collect();
        // What was only said in the conversation must not crowd out what the evidence says of it.
        let trust = |id: usize| if self.get(id).origin.is_authority() { 1.0 } else { 0.6 };
        scored.sort_unstable_by(|a, b| (b.1 * trust(b.0)).total_cmp(&(a.1 * trust(a.0))).then(b.0.cmp(&a.0)));
        let mut rest: Vec<_> = scored.into_iter().map(|(id, _)| id).take(4 * MAX_HITS).collect();

        let mut ranked = Vec::new();
        while ranked.len() < COVERING_HITS {
            let has = |id: usize, token: &Token| self.get(id).tokens.iter().any(|fact| fact.key == token.key);
            let gain =
                |id| trust(id) * terms.iter().filter(|(token, _)| has(id, token)).map(|term| term.1).sum::<f32>();
            let gains = rest.iter().map(|id| gain(*id)).enumerate().rev().filter(|(_, gain)| *gain > 0.0);
            let Some((best, _)) = gains.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let id = rest.remove(best);
            terms.retain(|(token, _)| !has(id, token));
            ranked.push(id);
        }
        let covering = ranked.len();
        ranked.extend(rest.into_iter().take(MAX_HITS - covering));
        Hits { ranked, covering }
    }
}
