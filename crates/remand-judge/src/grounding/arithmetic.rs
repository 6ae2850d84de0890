//! Finds how a number or date that the sources do not state follows from those that they do.

use crate::text::{Bound, Date, Kind, Measure, Number, Token};

/// More operands than these would give almost any number by chance: one of many digits, or one of two.
const MAX_OPERANDS: usize = 16;
const MAX_OPERANDS_IF_ROUND: usize = 7;

/// A value with its spelling.
pub(super) type Operand<'a> = (&'a Token, &'a str);

/// The working that gives `result` from `operands`, which come nearest first, or from one of the `columns`.
pub(super) fn derive(result: &Token, operands: &[Operand<'_>], columns: &[Vec<f64>]) -> Option<String> {
    let most =
        if result.number().is_some_and(|number| is_round(&number)) { MAX_OPERANDS_IF_ROUND } else { MAX_OPERANDS };
    let mut distinct: Vec<Operand<'_>> = Vec::new();
    for operand in operands {
        let is_new = !distinct.iter().any(|(known, _)| known.kind == operand.0.kind);
        distinct.extend(Some(*operand).filter(|_| is_new && distinct.len() < most));
    }
    // The nearest operands are tried first, since a chance match is likelier among the far ones.
    let pairs = (1..distinct.len()).flat_map(|far| (0..far).flat_map(move |near| [(near, far), (far, near)]));
    let of_pair = |((a, x), (b, y)): (Operand<'_>, Operand<'_>)| {
        let working = match (&result.kind, &a.kind, &b.kind) {
            (Kind::Number(result), Kind::Number(a), Kind::Number(b)) => of_numbers(result, a, b)?,
            (Kind::Number(span), Kind::Date(from), Kind::Date(to)) => {
                lasts(span, f64::from(from.days_until(to)?) * 86_400.0).then_some("from A to B")?
            }
            (Kind::Number(span), Kind::Time(from), Kind::Time(to)) => {
                lasts(span, (f64::from(to.minutes) - f64::from(from.minutes)) * 60.0).then_some("from A to B")?
            }
            (Kind::Date(end), Kind::Date(start), Kind::Number(span)) => {
                is_after(end, start, span).then_some("A + B")?
            }
            (Kind::Time(end), Kind::Time(start), Kind::Number(span)) => {
                lasts(span, (f64::from(end.minutes) - f64::from(start.minutes)) * 60.0).then_some("A + B")?
            }
            _ => return None,
        };
        Some(working.split('A').map(|part| part.replace('B', y)).collect::<Vec<_>>().join(x))
    };
    let of_column = |column: &Vec<f64>| {
        let (result, sum) = (result.number()?, column.iter().sum::<f64>());
        let ways = [(sum, "the sum"), (sum / column.len() as f64, "the average"), (column.len() as f64, "the count")];
        let (_, way) = ways.into_iter().find(|(value, _)| column.len() > 1 && gives(&result, *value))?;
        let shown: Vec<_> = column.iter().take(4).map(f64::to_string).collect();
        Some(format!("{way} of {}", shown.join(", ")))
    };
    pairs.map(|(a, b)| (distinct[a], distinct[b])).find_map(of_pair).or_else(|| columns.iter().find_map(of_column))
}

fn is_round(number: &Number) -> bool {
    number.value.abs() / f64::from(number.step) < 100.0
}

/// Whether a computed value is `result`. A bound such as "over 100" would admit too many by chance.
fn gives(result: &Number, value: f64) -> bool {
    let is_whole = result.bound == Bound::Exact && result.step == 1.0 && is_round(result) && !result.is_share();
    result.admits(value) && (value / result.value - 1.0).abs() < if is_whole { 1e-9 } else { 0.03 }
}

fn of_numbers(result: &Number, a: &Number, b: &Number) -> Option<&'static str> {
    let (x, y) = (a.value, b.value);
    let agree = |a: &Number, b: &Number| a.unit == b.unit || a.unit.is_none() || b.unit.is_none();
    let alike = a.year == b.year && a.is_share() == b.is_share() && agree(a, b);
    let adds = alike && agree(a, result) && agree(b, result) && !result.year || result.year && a.year;
    let is_ratio = alike && result.is_share() && !a.year;
    let scales =
        !a.year && !b.year && !result.year && !result.is_share() && !a.is_share() && agree(a, result) && y != 1.0;
    let ways = [
        (adds, x + y, "A + B"),
        (adds, x - y, "A - B"),
        (is_ratio, x / y * 100.0, "A out of B"),
        (is_ratio && x > y, (x - y) / y * 100.0, "the rise from B to A"),
        (is_ratio && x < y, (y - x) / y * 100.0, "the fall from B to A"),
        (scales && b.is_share(), x * y / 100.0, "B of A"),
        (scales && b.is_share(), x * (1.0 + y / 100.0), "A + B"),
        (scales && b.is_share(), x * (1.0 - y / 100.0), "A - B"),
        (scales && !b.is_share(), x * y, "A x B"),
        (scales && !b.is_share() && (result.step < 1.0 || x % y == 0.0 || x / y > 50.0), x / y, "A / B"),
    ];
    ways.into_iter().find(|(applies, value, _)| *applies && gives(result, *value)).map(|(.., way)| way)
}

fn lasts(span: &Number, seconds: f64) -> bool {
    span.unit.is_some_and(|unit| unit.measures == Measure::Time && seconds > 0.0 && gives(span, seconds / unit.size))
}

/// A bare number, as in "Net 45", counts days.
fn is_after(end: &Date, start: &Date, span: &Number) -> bool {
    let is_days =
        |days| if span.unit.is_none() { span.value == days && days >= 7.0 } else { lasts(span, days * 86_400.0) };
    start.days_until(end).is_some_and(|days| is_days(f64::from(days)))
}
