//! Recognises a number that the evidence does not state but that follows from it.

use foldhash::HashMap;

use super::search::Search;
use super::text::vocabulary::Words;
use super::text::{Bound, Kind, Measure, Number, Token};

/// More operands than this would let almost any number through.
const MAX_OPERANDS: usize = 8;
const MAX_COLUMN: usize = 2_000;

static CUES: Words = Words::new(|| {
    Words::keys(
        "total sum combined together altogether all both average difference more less fewer remain left by change \
         margin gap save discount each per times older younger longer shorter higher lower later earlier apart ago \
         overall share subtotal count extra additional",
    )
});
static CENTURY: Words = Words::new(|| Words::keys("century"));
static CHANGES: Words = Words::new(|| Words::keys("rise fall up down rate"));

static LOSSES: Words = Words::new(|| {
    Words::keys("spend pay charge debit withdraw withdrew withdrawal buy owe overdrawn lose fall down below lower")
});

/// Whether these words speak of a computed value.
pub(super) fn computes(tokens: &[Token]) -> bool {
    tokens.iter().any(|token| CUES.has(token.key))
}

/// `contested` means that the evidence states another value for the same thing, so a chance match must not count.
pub(super) fn derives(search: &Search<'_>, number: &Number, computes: bool, contested: bool) -> bool {
    let is_bound = matches!(number.bound, Bound::Over | Bound::Under);
    let is_change = number.is_share() && search.claim.tokens.iter().any(|token| CHANGES.has(token.key));
    let computes = (computes || is_change) && !is_bound;
    is_loss(search, number, contested)
        || is_span(search, number)
        || !contested && is_century(search, number)
        || !contested && is_count(search, number)
        || computes && (is_result(search, number) || is_column_result(search, number))
}

/// "fell 2%" and "spent 40" say in a word what the evidence says with a minus sign.
fn is_loss(search: &Search<'_>, number: &Number, contested: bool) -> bool {
    let negative = Number { value: -number.value, other: -number.other, ..*number };
    let passages = search.candidates.iter().take(if contested { 1 } else { usize::MAX });
    let mut facts = passages.flat_map(|id| numbers(search.index.tokens(*id)));
    number.value > 0.0
        && search.claim.tokens.iter().any(|token| LOSSES.has(token.key))
        && facts.any(|(_, fact)| negative.reports(&fact))
}

/// The time between two times of day, or two dates, that the evidence gives one after the other.
fn is_span(search: &Search<'_>, number: &Number) -> bool {
    let Some(unit) = number.unit.filter(|unit| unit.measures == Measure::Time) else { return false };
    let seconds = |pair: &[Kind]| match pair {
        [Kind::Time(from), Kind::Time(to)] => Some(f64::from((1440 + to.minutes - from.minutes % 1440) % 1440) * 60.0),
        [Kind::Date(from), Kind::Date(to)] => from.days_until(to).map(|days| f64::from(days) * 86_400.0),
        _ => None,
    };
    search.candidates.iter().take(2).any(|id| {
        let kinds = search.index.tokens(*id).iter().map(|token| token.kind);
        let (times, dates): (Vec<_>, Vec<_>) = kinds
            .filter(|kind| matches!(kind, Kind::Time(_) | Kind::Date(_)))
            .partition(|kind| matches!(kind, Kind::Time(_)));
        times.windows(2).chain(dates.windows(2)).filter_map(seconds).any(|span| number.admits(span / unit.size))
    })
}

/// "the 16th century" for 1567.
fn is_century(search: &Search<'_>, number: &Number) -> bool {
    let mut facts = search.candidates.iter().flat_map(|id| numbers(search.index.tokens(*id)));
    number.ordinal
        && search.claim.tokens.iter().any(|token| CENTURY.has(token.key))
        && facts.any(|(_, fact)| fact.year && (fact.value / 100.0).ceil() == number.value)
}

fn is_count(search: &Search<'_>, number: &Number) -> bool {
    let index = search.index;
    let in_records = |found: &[u32]| found.iter().filter(|id| index.passages[**id as usize].is_record).count();
    let matching = search
        .terms
        .iter()
        .map(|term| in_records(&term.found))
        .chain(search.topic.iter().map(|token| in_records(&index.find(token))));
    // "Ann, Bob and Cy" lists three.
    let texts = search.candidates.iter().take(2).map(|id| &index.passages[*id].text).chain([&search.claim.text]);
    let listed = texts.flat_map(|text| {
        let items =
            |list: &str| list.split(", ").count() + usize::from(list.contains(" and ") && !list.contains(", and "));
        text.split([';', ':']).map(items).collect::<Vec<_>>()
    });
    index.has_count(number)
        || number.unit.is_none() && matching.chain(listed).any(|count| count > 1 && count as f64 == number.value)
}

fn numbers(tokens: &[Token]) -> impl Iterator<Item = (usize, Number)> {
    tokens.iter().enumerate().filter_map(|(at, token)| match token.kind {
        Kind::Number(number) if !number.idiom => Some((at, number)),
        _ => None,
    })
}

/// A sum, difference, product, ratio or change of the numbers nearest to the claim.
fn is_result(search: &Search<'_>, result: &Number) -> bool {
    let stated =
        search.terms.iter().filter(|term| !term.is_unseen()).flat_map(|term| numbers(std::slice::from_ref(term.token)));
    let nearby = search.candidates.iter().take(4).flat_map(|id| numbers(search.index.tokens(*id)));
    let mut operands: Vec<_> = nearby.map(|(_, number)| number).take(MAX_OPERANDS).collect();
    let stated: Vec<_> = stated
        .map(|(_, number)| number)
        .filter(|n| n != result && operands.iter().all(|o| o.value != n.value))
        .take(3)
        .collect();
    operands.extend(stated);
    let is_share = result.is_share();
    let like: Vec<_> = operands
        .iter()
        .filter(|number| !number.year && number.unit == result.unit)
        .map(|number| number.value)
        .collect();
    let total: f64 = like.iter().sum();
    let of_pair = |a: &Number, b: &Number| {
        let (x, y) = (a.value, b.value);
        let alike = a.unit == b.unit && a.year == b.year;
        let adds = alike && (a.is_comparable(result) && (a.unit.is_some() || !is_share)) || result.year && a.year;
        let shares = [x / y * 100.0, (x - y).abs() / y * 100.0, x / (x + y) * 100.0];
        let scaled = if b.is_share() {
            [x * y / 100.0, x * (1.0 - y / 100.0), x * (1.0 + y / 100.0)]
        } else {
            [x * y, x / y, f64::NAN]
        };
        adds && [x + y, x - y].iter().any(|value| result.admits(*value))
            || alike && is_share && shares.iter().any(|value| result.admits(*value))
            || !a.year
                && !b.year
                && !is_share
                && scaled
                    .iter()
                    .any(|value| result.admits(*value) && (result.step < 1.0 || value.fract() == 0.0 || *value > 50.0))
    };
    let pairs = || {
        operands
            .iter()
            .enumerate()
            .flat_map(|(i, a)| operands.iter().enumerate().filter(move |(j, _)| i != *j).map(move |(_, b)| (a, b)))
    };
    like.len() > 1 && (result.admits(total) || result.admits(total / like.len() as f64))
        || pairs().any(|(a, b)| of_pair(a, b))
}

/// The sum or mean of a field over the records near the claim's, or over those that share one of its words.
fn is_column_result(search: &Search<'_>, result: &Number) -> bool {
    let index = search.index;
    let best = search.candidates.first().copied().unwrap_or(0);
    let around = (best.saturating_sub(MAX_COLUMN)..index.passages.len().min(best + MAX_COLUMN)).collect();
    let sharing = search.terms.iter().take(8).map(|term| term.found.iter().map(|id| *id as usize).collect());
    std::iter::once(around).chain(sharing).any(|rows: Vec<usize>| {
        let mut columns = HashMap::<u64, (f64, f64)>::default();
        for tokens in rows.into_iter().filter(|id| index.passages[*id].is_record).map(|id| index.tokens(id)) {
            let cells: Vec<_> = numbers(tokens)
                .filter(|(at, _)| *at > 0)
                .map(|(at, number)| (tokens[at - 1].key, number.value))
                .take(20)
                .collect();
            // Quantity times price
            let products = cells.windows(2).map(|pair| (pair[0].0 ^ pair[1].0, pair[0].1 * pair[1].1));
            for (name, value) in cells.iter().copied().chain(products) {
                let (sum, count) = columns.entry(name).or_default();
                (*sum, *count) = (*sum + value, *count + 1.0);
            }
        }
        columns.values().any(|(sum, count)| *count > 1.0 && (result.admits(*sum) || result.admits(sum / count)))
    })
}
