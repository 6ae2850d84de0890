//! Finds where a brief claim says of one thing what the evidence says of another: "The warranty is 30 days", on
//! evidence that gives 30 days for returns. Words alone cannot tell that from a rewording, so these are only signs.

use super::attachment::is_light;
use super::premises::Pair;
use super::search::{Search, Term};
use super::text::vocabulary::{Role, Words};
use super::text::{Kind, Token};

const MAX_SUBJECTS: usize = 2;

/// Words for a sort of thing or of measure, which a rewording brings in without changing the subject.
static GENERIC: Words = Words::new(|| {
    Words::keys(
        "book film company business startup product item device event programme program project service building house flat \
        place vehicle study people period term time duration length height width size weight distance age price total \
        amount value number limit minimum deadline date capacity speed range level",
    )
});

/// What a claim is about, or what it counts, where the passage that it rests on does not name that.
pub(super) struct Subject<'a> {
    pub text: &'a str,
    /// Its one new word, if it has others, whose match could hide that one.
    new_part: Option<&'a str>,
    passage: usize,
    /// The evidence nowhere names it.
    pub is_absent: bool,
    /// The passage has a value of the claim, and none of its words.
    pub shares_only_value: bool,
    /// The passage has another word in the same place.
    pub replaces: bool,
}

impl Subject<'_> {
    /// The entailment model overlooks a changed subject in a whole claim, but can tell what a passage is about.
    pub(super) fn probes(&self, search: &Search<'_>) -> Vec<Pair> {
        let passages = search.antecedent(self.passage).into_iter().chain([self.passage]);
        let premise = passages.map(|id| search.quote(id)).collect::<Vec<_>>().join(" ");
        [self.text]
            .into_iter()
            .chain(self.new_part)
            .map(|text| (premise.clone(), format!("This is about {text}.")))
            .collect()
    }
}

pub(super) fn new_subjects<'a>(search: &Search<'a>) -> Vec<Subject<'a>> {
    let claim = search.claim;
    let mut subjects = Vec::new();
    for clause in claim.tokens.chunk_by(|a, b| a.clause == b.clause) {
        let is_amount = |token: &&Token| token.is_value() && token.kind != Kind::Name;
        // A count or a total is of something that the evidence need not name.
        let is_count = |token: &Token| matches!(token.kind, Kind::Number(number) if search.index.has_count(&number));
        let is_computed = |term: &Term<'_>| term.aliased && matches!(term.token.kind, Kind::Number(_));
        let counts_records = search.record_share(&search.candidates) > 0.0 && clause.iter().any(is_count);
        if counts_records || search.terms.iter().any(is_computed) {
            continue;
        }
        let holder = |token: &Token| search.candidates.iter().copied().find(|id| search.holds(*id, token));
        let holders: Vec<_> = clause.iter().filter(is_amount).filter_map(holder).collect();
        let valued = holders.first().copied();
        let Some(passage) = valued.or(search.candidates.first().copied()) else { continue };
        let facts = search.index.tokens(passage);
        let is_named = |token: &Token| {
            holders.iter().chain([&passage]).any(|id| search.implies(*id, token))
                || facts.iter().any(|fact| fact.root == token.root)
        };
        let counted = clause.iter().enumerate().filter(|(_, token)| matches!(token.kind, Kind::Number(_)));
        let counted = counted.map(|(at, _)| at + 1 + usize::from(clause.get(at + 1).is_some_and(|next| next.is("of"))));
        for start in opening(clause).into_iter().chain(counted) {
            let phrase = phrase(&claim.text, &clause[start..]);
            let Some(new) = phrase.iter().position(|token| !is_named(token)) else { continue };
            let mut words = clause.iter().filter(|token| token.is_content() && !is_amount(token) && !is_light(token));
            subjects.push(Subject {
                text: &claim.text[phrase[0].start as usize..phrase[phrase.len() - 1].end as usize],
                passage,
                is_absent: search
                    .terms
                    .iter()
                    .any(|term| term.token.start == phrase[new].start && term.found.is_empty() && !term.aliased),
                shares_only_value: valued.is_some()
                    && !words.any(is_named)
                    && !phrase.iter().all(|token| GENERIC.has(token.key)),
                new_part: Some(phrase[new].text(&claim.text)).filter(|_| {
                    phrase.iter().filter(|token| is_named(token)).count() + 1 == phrase.len() && phrase.len() > 1
                }),
                replaces: replaces(search, clause, start + new, facts),
            });
        }
    }
    subjects.truncate(MAX_SUBJECTS);
    subjects
}

/// Where the clause's subject starts, unless that is a pronoun or the clause is an order such as "Set the oven".
fn opening(clause: &[Token]) -> Option<usize> {
    let start = clause.iter().position(Token::is_content)?;
    let is_any = |token: &Token, list: &[&str]| list.iter().any(|word| token.is(word));
    let is_order = clause.get(start + 1).is_some_and(|next| is_any(next, &["the", "a", "an", "it", "your"]));
    let follows_verb = start == 1 && clause[0].kind == Kind::Function(Role::Conjunction);
    let may_lead = |token: &Token| {
        token.kind == Kind::Function(Role::Conjunction)
            || is_any(token, &["the", "a", "an", "your", "our", "its", "their", "all"])
    };
    (!is_order && !follows_verb && clause[..start].iter().all(may_lead)).then_some(start)
}

/// The words that `tokens` begin with, up to a verb.
fn phrase<'t>(text: &str, tokens: &'t [Token]) -> &'t [Token] {
    let is_noun = |(at, token): &(usize, &Token)| {
        let ends = |token: &Token, ending| token.kind == Kind::Word && token.text(text).ends_with(ending);
        // "tokens expire" and "the server listens on", but not "audit logs are"
        let takes_object = tokens.get(at + 1).is_some_and(|next| {
            next.is_value() || ["on", "at", "in", "to", "with", "from", "the", "a"].iter().any(|word| next.is(word))
        });
        let follows_plural = || ends(&tokens[at - 1], "s") && !ends(&tokens[at - 1], "ss");
        let is_verb =
            is_light(token) || *at > 0 && (ends(token, "ed") || ends(token, "s") && takes_object || follows_plural());
        matches!(token.kind, Kind::Word | Kind::Name) && !is_verb
    };
    &tokens[..tokens.iter().enumerate().take(3).take_while(is_noun).count()]
}

/// Whether the passage has a word that the claim lacks between the same neighbours as the claim's word at `at`.
fn replaces(search: &Search<'_>, clause: &[Token], at: usize, facts: &[Token]) -> bool {
    let is_other = |fact: &Token| fact.is_content() && search.terms.iter().all(|term| !term.token.reports(fact));
    (0..facts.len()).filter(|place| is_other(&facts[*place])).any(|place| {
        let same = |ours: Option<&Token>, theirs: Option<&Token>| {
            ours.zip(theirs).is_some_and(|(ours, theirs)| ours.reports(theirs))
        };
        let after = (1..=2).all(|step| same(clause.get(at + step), facts.get(place + step)));
        let before = (1..=2).all(|step| step <= at.min(place) && same(clause.get(at - step), facts.get(place - step)));
        after || before
    })
}

/// The passage that says of one name what the claim says of another, which opens it and so may look like a plain word.
pub(super) fn usurped_name(search: &Search<'_>) -> Option<usize> {
    const NOUN_ENDINGS: &[&str] =
        &["s", "ing", "ion", "ment", "ity", "ance", "ence", "age", "ure", "ly", "one", "body"];
    let [first, verb, ..] = search.terms.as_slice() else { return None };
    let text = |token: &Token| token.text(&search.claim.text);
    let is_noun = || NOUN_ENDINGS.iter().any(|ending| text(first.token).ends_with(ending));
    let passage = *search.candidates.first().filter(|_| first.at == 0 && first.is_unseen() && !is_noun())?;
    let facts = search.index.tokens(passage);
    let is_claimed = |fact: &Token| search.terms.iter().any(|term| term.token.reports(fact));
    let is_usurped = match first.token.kind {
        // "Shell announced" for "Microsoft announced"
        Kind::Word if verb.at == 1 && text(verb.token).ends_with("ed") => facts
            .windows(2)
            .any(|pair| pair[0].kind == Kind::Name && !is_claimed(&pair[0]) && pair[1].key == verb.token.key),
        // "Hansen pointed to demand" for "Solberg blamed demand"
        Kind::Name if search.index.is_english && verb.token.kind == Kind::Word => {
            let shared = facts.iter().position(is_claimed).unwrap_or(0);
            let is_proper = |fact: &Token| fact.kind == Kind::Name && fact.rank.is_none();
            facts[..shared].iter().any(is_proper)
                && facts[shared..].iter().any(|fact| fact.kind == Kind::Word && is_claimed(fact))
        }
        _ => false,
    };
    is_usurped.then_some(passage)
}
