//! Chooses what the entailment model reads. Its time grows with the text, so it gets only what bears on the claim.

use super::claims::Claim;
use super::hearing::Hearing;
use super::index::Index;
use super::search::Search;
use super::text::{Bound, Kind, Token};

const PREMISE_BYTES: usize = 440;
/// A part of a sentence needs this many words of content to be judged alone.
const PART_WORDS: usize = 4;
const MAX_PARTS: usize = 3;

/// A premise and a hypothesis.
pub(super) type Pair = (String, String);

/// The whole claim with the evidence that covers it best. If `closely`, also each of its parts with the one passage
/// nearest to it, since the model overlooks a small conflict in a long text.
pub(super) fn pairs(Hearing { claim, topic, given, .. }: &Hearing, index: &Index, closely: bool) -> Vec<Pair> {
    let nothing = Index::default();
    let whole = Search::new(claim, topic.to_vec(), index, &nothing);
    // The model reads records poorly, so a long answer does not spend its time on them.
    if !closely && whole.record_share(&whole.cover(3)) >= 0.5 {
        return Vec::new();
    }
    let room = if closely { PREMISE_BYTES * 3 / 2 } else { PREMISE_BYTES };
    let mut pairs = vec![(given.to_owned() + &premise(&whole, 4, room), hypothesis(&whole))];
    for part in if closely { parts(claim) } else { Vec::new() } {
        let search = Search::new(&part, topic.to_vec(), index, &nothing);
        let pair = (given.to_owned() + &premise(&search, 1, PREMISE_BYTES), hypothesis(&search));
        pairs.extend((pair != pairs[0]).then_some(pair));
    }
    pairs
}

/// The claim with its values spelt as the evidence spells them, since the model cannot tell that 48 hours is 2 days.
fn hypothesis(search: &Search<'_>) -> String {
    let (claim, passages) = (search.claim, search.cover(4));
    let digits = |text: &str| text.replace(|c: char| !c.is_ascii_digit(), "");
    let mut statement = claim.statement.clone();
    for term in &search.terms {
        let facts = || passages.iter().flat_map(|id| search.index.tokens(*id).iter().map(move |fact| (fact, *id)));
        let is_respelt = |fact: &Token| match (term.token.kind, fact.kind) {
            (Kind::Number(ours), Kind::Number(theirs)) => {
                let is_converted = ours.unit != theirs.unit && matches!(ours.bound, Bound::Exact | Bound::About);
                ours.unit.is_some()
                    && theirs.unit.is_some()
                    && (is_converted || ours.bound == Bound::Exact && !ours.idiom)
            }
            (Kind::Time(_), Kind::Time(_)) | (Kind::Weekday(_), Kind::Date(_)) => true,
            _ => false,
        };
        let ours = term.token.text(&claim.text);
        if let Some((fact, id)) = facts().find(|(fact, _)| term.token.reports(fact))
            && is_respelt(fact)
            && facts().all(|(fact, id)| {
                digits(fact.text(&search.index.passages[id].text)) != digits(ours) || !term.token.reports(fact)
            })
            && statement.matches(ours).count() == 1
        {
            statement = statement.replace(ours, fact.text(&search.index.passages[id].text));
        }
    }
    statement
}

fn premise(search: &Search<'_>, most: usize, room: usize) -> String {
    let mut passages = search.cover(most);
    passages.extend(passages.first().and_then(|best| search.antecedent(*best)));
    if most > 1 && search.coverage(&passages) < 0.6 {
        passages.extend(search.candidates.iter().take(3));
    }
    let (mut quotes, mut size) = (Vec::<(usize, String)>::new(), 0);
    for id in passages {
        let quote = search.quote(id);
        if quotes.iter().all(|(other, _)| *other != id) && (quotes.is_empty() || size + quote.len() <= room) {
            size += quote.len();
            quotes.push((id, quote));
        }
    }
    quotes.sort();
    let end = |quote: String| if quote.ends_with(char::is_alphanumeric) { quote + "." } else { quote };
    quotes.into_iter().map(|(_, quote)| end(quote)).collect::<Vec<_>>().join(" ")
}

/// The claim cut between clauses, or whole if it is too short to cut.
fn parts(claim: &Claim) -> Vec<Claim> {
    let content = |tokens: &[Token]| tokens.iter().filter(|token| token.is_content()).count();
    let least = PART_WORDS.max(content(&claim.tokens) / (MAX_PARTS + 1) + 1);
    let (mut parts, mut rest) = (Vec::new(), claim.tokens.as_slice());
    let breaks = |rest: &[Token], at: usize| {
        rest[at].clause != rest[at - 1].clause
            && !rest[at].is_denied()
            && content(&rest[..at]).min(content(&rest[at..])) >= least
    };
    while let Some(at) = (1..rest.len()).find(|at| breaks(rest, *at)) {
        parts.push(&rest[..at]);
        rest = &rest[at..];
    }
    if parts.is_empty() {
        return vec![claim.clone()];
    }
    let part = |tokens: &[Token]| {
        let first = tokens[usize::from(["and", "but", "while"].iter().any(|word| tokens[0].is(word)))];
        let statement = format!("{}.", &claim.text[first.start as usize..tokens[tokens.len() - 1].end as usize]);
        Claim { statement, tokens: tokens.to_vec(), ..claim.clone() }
    };
    parts.into_iter().chain([rest]).map(part).collect()
}
