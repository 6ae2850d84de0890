//! Tells which value of the evidence a word belongs to, so that a right value is not given for the wrong thing.

use super::search::{Search, Term};
use super::text::vocabulary::{Role, Words};
use super::text::{Kind, Token, Unit, lowercase};

/// In a sentence with more words of content than this, a name may play several parts.
const SIMPLE_SENTENCE: usize = 12;

/// Words that go with any value, and so tell none apart.
static LIGHT: Words = Words::new(|| {
    Words::keys(
        "cost take last get come need use give go make run offer provide let try want hold stand list usually typically every up out",
    )
});
static LABELS: Words = Words::new(|| Words::keys("id number code"));
static STARTS: Words = Words::new(|| Words::keys("begin depart leave open"));
static FINISHES: Words = Words::new(|| Words::keys("end arrive close expire land"));

pub(super) fn is_light(token: &Token) -> bool {
    token.kind == Kind::Word && LIGHT.has(token.key)
}

/// A token of the evidence.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub passage: usize,
    pub at: usize,
}

/// How closely a word is tied to a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tie {
    Apart,
    /// It is near, but nearer to another value.
    Loose,
    /// It is in the value's clause or record, or is their subject.
    Close,
    /// It names the value's field.
    Field,
}

/// One of the two ends of "from A to B".
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Start,
    Finish,
}

/// One value of a claim, with the words that say what it is the value of.
pub(super) struct Attachment<'a> {
    pub search: &'a Search<'a>,
    pub term: &'a Term<'a>,
    pub words: &'a [&'a Token],
}

impl Attachment<'_> {
    fn token(&self, place: Place) -> &Token {
        &self.search.index.tokens(place.passage)[place.at]
    }

    fn is_name(&self) -> bool {
        matches!(self.term.token.kind, Kind::Name | Kind::Id)
    }

    /// The word after the value: "books" in "15 books".
    fn counted(&self) -> Option<&Token> {
        self.search.claim.tokens.get(self.term.at + 1).filter(|next| next.kind == Kind::Word)
    }

    fn is_record(&self, place: Place) -> bool {
        self.search.index.passages[place.passage].is_record
    }

    /// The words of the name of the field that `place` is in.
    fn field(&self, place: Place) -> impl Iterator<Item = &Token> {
        let (text, clause) = (&self.search.index.passages[place.passage].text, self.token(place).clause);
        let before = self.search.index.tokens(place.passage)[..place.at].iter();
        before.filter(move |token| {
            token.clause == clause && token.kind == Kind::Word && Unit::named(&lowercase(token.text(text))).is_none()
        })
    }

    /// False for an amount or a count against a number that only names its record: "two tickets" and `ticket: 4812`.
    pub(super) fn could_mean(&self, rival: Place) -> bool {
        let (Kind::Number(ours), Kind::Number(theirs)) = (self.term.token.kind, self.token(rival).kind) else {
            return true;
        };
        let leads = self.token(rival).clause == 0 && theirs.value >= 100.0 && theirs.step == 1.0;
        let is_label = || self.field(rival).last().is_some_and(|word| LABELS.has(word.key));
        let counted = self.counted();
        let names_record = (ours.unit.is_some() || counted.is_some()) && (is_label() || leads && ours.value < 10.0);
        let counts_records = self.search.index.has_count(&ours)
            && counted.is_some_and(|word| self.field(rival).all(|name| name.key != word.key));
        !(self.is_record(rival) && (names_record && theirs.unit.is_none() || counts_records))
    }

    /// Whether a rival could be mixed up with the claim's own value: a price with a price, not with a count.
    pub(super) fn are_alike(&self, own: Place, rival: Place) -> bool {
        match [self.term.token, self.token(own), self.token(rival)].map(|token| token.kind) {
            [Kind::Number(ours), Kind::Number(own), Kind::Number(rival)] => {
                own.unit.or(ours.unit).is_none() && self.counted().is_none()
                    || [own, ours].iter().any(|number| number.measure() == rival.measure())
            }
            _ => true,
        }
    }

    /// Whether the claim gives a bare amount of the evidence a currency other than those that the evidence names.
    pub(super) fn changes_currency(&self, own: Place) -> bool {
        let (Kind::Number(ours), Kind::Number(theirs)) = (self.term.token.kind, self.token(own).kind) else {
            return false;
        };
        let named = &self.search.index.currencies;
        ours.unit.is_some_and(|unit| unit.is_currency() && !named.is_empty() && !named.contains(&unit))
            && theirs.unit.is_none_or(|unit| !unit.is_currency())
    }

    /// Whether none of the claim's words is tied more closely to its own value than to the rival, and one is less.
    pub(super) fn outranks(&self, rival: Place, own: Place) -> bool {
        if !self.token(rival).is_value() || !self.are_alike(own, rival) {
            return false;
        }
        if self.is_other_end(rival, own) {
            return true;
        }
        if !self.can_compete(rival, own) || self.search.claim.text.contains("respectively") {
            return false;
        }
        let tells = |word: &&&Token| {
            !self.is_peer(word)
                && (self.is_record(own) || !(is_light(word) || self.is_name() && word.kind == Kind::Name))
        };
        let words = self.words.iter().filter(tells);
        let ties: Vec<_> = words.map(|word| (*word, self.tie(word, rival, own), self.tie(word, own, rival))).collect();
        // A word that the evidence lacks may be another way to say what the claim's own value is for.
        let is_reworded = ties.iter().any(|(word, ..)| !is_light(word) && self.search.index.find(word).is_empty());
        let wins = |(_, theirs, ours): &(&Token, Tie, Tie)| {
            *theirs >= Tie::Close && theirs > ours && (*ours == Tie::Apart || !is_reworded)
        };
        // "If you work part-time, you get 12 days": a clause with no such value of its own may say whose this one is.
        let clauses = self.search.claim.tokens.chunk_by(|a, b| a.clause == b.clause);
        let mut asides = clauses
            .filter(|clause| !clause.iter().any(|token| self.is_peer(token) || token.start == self.term.token.start))
            .flatten();
        ties.iter().all(|(_, theirs, ours)| theirs >= ours)
            && ties.iter().any(wins)
            && !asides.any(|word| {
                word.is_content() && !self.is_name() && self.tie(word, own, rival) > self.tie(word, rival, own)
            })
    }

    /// Records compare within a row or a column. A name in prose is often the subject of all around it, so it competes
    /// only with one in a clause beside its own.
    fn can_compete(&self, rival: Place, own: Place) -> bool {
        let tokens = self.search.index.tokens(own.passage);
        match (self.is_record(own), self.is_record(rival)) {
            (true, true) => {
                own.passage == rival.passage
                    || self.is_name() && self.search.antecedent(own.passage) == Some(rival.passage)
                    || self.field(own).map(|word| word.key).eq(self.field(rival).map(|word| word.key))
            }
            (false, false) if self.is_name() => {
                let later = self.token(own).clause.max(self.token(rival).clause);
                let opening = tokens.iter().find(|token| token.clause == later);
                own.passage == rival.passage
                    && self.search.index.content(own.passage) <= SIMPLE_SENTENCE
                    && self.token(own).clause != self.token(rival).clause
                    && opening.is_some_and(|token| token.kind == Kind::Function(Role::Conjunction))
                    && self.has_subject(tokens, later)
            }
            (ours, theirs) => ours == theirs,
        }
    }

    /// Whether `token` is a value of the claim's sort.
    fn is_peer(&self, token: &Token) -> bool {
        match (self.term.token.kind, token.kind) {
            (Kind::Number(ours), Kind::Number(theirs)) => {
                !theirs.idiom && ours.year == theirs.year && ours.is_comparable(&theirs)
            }
            (Kind::Name, Kind::Name) => false,
            (ours, theirs) => std::mem::discriminant(&ours) == std::mem::discriminant(&theirs),
        }
    }

    /// The tie of `word` to the value at `place`, which competes with the one at `other`.
    fn tie(&self, word: &Token, place: Place, other: Place) -> Tie {
        let index = self.search.index;
        let tokens = index.tokens(place.passage);
        let mentions = (0..tokens.len()).filter(|at| *at != place.at && word.reports(&tokens[*at]));
        let here = mentions.map(|at| match self.is_record(place) {
            true if tokens[at].clause == tokens[place.at].clause && self.is_field_meant(place, other) => Tie::Field,
            true => Tie::Close,
            false => self.tie_in_sentence(at, place, other),
        });
        let around = index.passages[place.passage].context.filter(|id| self.search.holds(*id, word)).map(|id| {
            let is_heading = !index.passages[id].text.ends_with(['.', '!', '。']);
            let has_peer = index.tokens(id).iter().any(|token| self.is_peer(token));
            match self.search.antecedent(place.passage) {
                Some(_) => Tie::Close,
                None if has_peer || id == other.passage => Tie::Apart,
                None if is_heading => Tie::Close,
                None => Tie::Loose,
            }
        });
        here.chain(around).max().unwrap_or(Tie::Apart)
    }

    /// Half of a field's name is enough for the claim's own value. A rival's needs all that sets it apart.
    fn is_field_meant(&self, place: Place, other: Place) -> bool {
        let is_known =
            |word: &Token| self.words.iter().copied().chain(self.field(other)).any(|known| known.key == word.key);
        // The name of the object opens each of its fields.
        let is_owner = |word: &Token| word.clause > 0 && word.key == self.search.index.tokens(place.passage)[0].key;
        self.term.token.reports(self.token(place)) || self.field(place).all(|word| is_known(word) || is_owner(word))
    }

    fn tie_in_sentence(&self, word: usize, Place { passage, at }: Place, other: Place) -> Tie {
        let tokens = self.search.index.tokens(passage);
        let clause = |at: usize| tokens[at].clause;
        // The other end of a range is no other value.
        let is_other = |peer: &usize| {
            let is_range = peer.abs_diff(at) == 1 || peer.abs_diff(at) == 2 && !tokens[(peer + at) / 2].is_content();
            *peer != at && !is_range && (self.is_peer(&tokens[*peer]) || other.passage == passage && other.at == *peer)
        };
        let peers: Vec<_> = (0..tokens.len()).filter(is_other).collect();
        let is_passed = peers.iter().any(|peer| (word.min(at)..word.max(at)).contains(peer));
        let beside_word = || peers.iter().filter(|peer| clause(**peer) == clause(word));
        if word > at {
            return match (is_passed, clause(word) == clause(at)) {
                (false, true) => Tie::Close,
                (false, false) if beside_word().next().is_none() => Tie::Loose,
                _ => Tie::Apart,
            };
        }
        let last_taken =
            peers.iter().filter(|peer| **peer < at && clause(**peer) >= clause(word)).map(|peer| clause(*peer)).min();
        let Some(taken) = last_taken else { return Tie::Close };
        // "250 g of flour"
        let is_counted = beside_word().any(|peer| {
            *peer < word && tokens[peer + 1..word].iter().all(|token| token.kind == Kind::Word || token.is("of"))
        });
        if (taken..clause(at)).any(|before| self.has_subject(tokens, before + 1)) {
            Tie::Apart
        } else if peers.iter().all(|peer| word < *peer) || !is_passed && !is_counted && clause(word) == clause(at) {
            Tie::Close
        } else {
            Tie::Loose
        }
    }

    /// Whether a clause names what it is about, as "and the deposit is 50" does and "and costs 50" does not.
    fn has_subject(&self, tokens: &[Token], clause: u16) -> bool {
        let words =
            tokens.iter().filter(|token| token.clause == clause && token.kind != Kind::Function(Role::Conjunction));
        let words: Vec<_> = words.take_while(|token| !self.is_peer(token)).collect();
        let is_any = |token: &Token, list: &[&str]| list.iter().any(|word| token.is(word));
        match words.as_slice() {
            [first, rest @ ..] if first.kind == Kind::Word => {
                rest.iter().any(|token| is_light(token) || is_any(token, &["is", "are", "was", "were", "has", "have"]))
            }
            [first, _, ..] => matches!(first.kind, Kind::Name | Kind::Id) || is_any(first, &["the", "our", "your"]),
            _ => false,
        }
    }

    /// "It ends on 1 July", where the evidence has "from 1 July to 30 June".
    fn is_other_end(&self, rival: Place, own: Place) -> bool {
        let is_name = self.term.token.kind == Kind::Name;
        // "It closes on the 6th" is right for "closed from the 6th".
        let is_cue = |cues: &Words, word: &Token| cues.has(word.key) && !self.search.holds(own.passage, word);
        let said = |cues: &Words, end| self.words.iter().any(|word| is_cue(cues, word)).then_some(end);
        let marked = marked_end(&self.search.claim.tokens, self.term.at);
        let mut ends = [marked, said(&STARTS, End::Start), said(&FINISHES, End::Finish)].into_iter().flatten();
        let Some(end) = ends.next().filter(|end| ends.all(|other| other == *end) && (marked.is_some() || !is_name))
        else {
            return false;
        };
        let tokens = self.search.index.tokens(own.passage);
        own.passage == rival.passage
            && own.at.abs_diff(rival.at) <= 4
            && marked_end(tokens, rival.at) == Some(end)
            && marked_end(tokens, own.at).is_some_and(|other| other != end)
    }
}

fn marked_end(tokens: &[Token], at: usize) -> Option<End> {
    let marker = tokens[..at].iter().rfind(|token| !token.is_value() && !token.is("the"))?;
    let is_any = |list: &[&str]| list.iter().any(|word| marker.is(word));
    is_any(&["from", "von"])
        .then_some(End::Start)
        .or(is_any(&["to", "until", "through", "now", "bis"]).then_some(End::Finish))
}
