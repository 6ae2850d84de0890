//! Numbers as people write them, compared by value.

use super::numeral::{in_characters, in_words, scale};
use super::piece::{Ahead, Piece, Shape};
use super::unit::{Measure, Unit};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Number {
    pub value: f64,
    /// A second reading, as 0.15 for "15%" or 1200 for "1.200"; else the value again.
    pub other: f64,
    /// The place of the last digit written: 0.1 for "3.5", and 100 for "1.2k".
    pub step: f32,
    pub unit: Option<&'static Unit>,
    /// The period of a rate, as in "$10 a month".
    pub per: Option<&'static Unit>,
    pub bound: Bound,
    /// Four bare digits that could be a year.
    pub year: bool,
    /// "one", "3rd" and the like, which often count nothing.
    pub idiom: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    Exact,
    About,
    Over,
    Under,
}

impl Number {
    pub(crate) fn exactly(value: f64) -> Self {
        let (unit, per, bound) = (None, None, Bound::Exact);
        Self { value, other: value, step: 1.0, unit, per, bound, year: false, idiom: false }
    }

    pub(crate) fn is_share(&self) -> bool {
        self.unit.is_some_and(|unit| unit.measures == Measure::Share)
    }

    /// Whether the two could be values of one quantity.
    pub(crate) fn is_comparable(&self, other: &Self) -> bool {
        self.unit.zip(other.unit).is_none_or(|(a, b)| a.measures == b.measures)
    }

    /// Whether this, in a claim, is a fair way to report `fact`.
    pub(crate) fn reports(&self, fact: &Self) -> bool {
        if matches!((self.bound, fact.bound), (Bound::Over, Bound::Under) | (Bound::Under, Bound::Over))
            || self.per.zip(fact.per).is_some_and(|(ours, theirs)| ours != theirs)
        {
            return false;
        }
        match (self.unit, fact.unit) {
            (Some(ours), Some(theirs)) if ours.measures == theirs.measures && ours != theirs => ours
                .convert(fact.value, theirs)
                .is_some_and(|value| self.admits(value) || (value / self.value - 1.0).abs() < 0.025),
            (Some(ours), Some(theirs)) if ours != theirs && !ours.is_ambiguous() && !theirs.is_ambiguous() => false,
            (Some(_), None) if self.is_share() && self.admits(fact.value * 100.0) => true,
            _ => self.admits(fact.value) || self.same_reading(fact),
        }
    }

    fn same_reading(&self, fact: &Self) -> bool {
        let close = |a: f64, b: f64| (a - b).abs() <= a.abs() * 1e-12;
        !(self.is_share() && fact.is_share()) && (close(self.other, fact.value) || close(self.value, fact.other))
    }

    /// Whether `value` rounds to this, or lies within its bound.
    pub(crate) fn admits(&self, value: f64) -> bool {
        let size = self.value.abs();
        let rounding = (f64::from(self.step) * 0.499_9).min(size * 0.05) + size * 1e-15;
        let slack = (f64::from(self.step) / 2.0).max(size * 0.1);
        let (below, above) = match self.bound {
            _ if self.year => (0.0, f64::from(self.step) - 1.0),
            Bound::Exact => (rounding, rounding),
            Bound::About => (slack, slack),
            Bound::Over => (0.0, size * 0.5),
            Bound::Under => (size * 0.35, 0.0),
        };
        (self.value - below..=self.value + above).contains(&value)
    }
}

/// Reads a number, and says how many pieces it took.
pub(super) fn read(before: &[Piece<'_>], ahead: Ahead<'_>) -> Option<(Number, usize)> {
    let (mut number, mut used) = in_digits(ahead).or_else(|| in_words(ahead)).or_else(|| in_characters(ahead))?;
    let back = |steps: usize| before.len().checked_sub(steps).map(|at| before[at]);
    // "2007–08"
    if let [.., first, dash] = before
        && let (Some(year @ 1500..=2100), Some(short)) = (first.digits(4..=4), ahead.at(0).digits(2..=2))
        && (matches!(dash.text, "-" | "–" | "/") && ahead.at(0).glued && short > year % 100)
    {
        return Some((Number { year: true, ..Number::exactly((year / 100 * 100 + short).into()) }, 1));
    }
    let currency = back(1).and_then(|piece| Unit::named(piece.text)).filter(|unit| unit.is_currency());
    let lead = usize::from(currency.is_some());

    let next = ahead.at(used);
    let is_short_scale = currency.is_some() || next.glued && (next.capital || next.text == "k");
    let short =
        [("k", 1e3), ("m", 1e6), ("b", 1e9)].into_iter().find(|(letter, _)| is_short_scale && next.text == *letter);
    let scale = short.map(|(_, scale)| scale).or(scale(next.text));
    if let Some(scale) = scale {
        number = Number { step: number.step * scale as f32, ..Number::exactly(number.value * scale) };
        used += 1;
    }
    match (ahead.at(used).text, ahead.at(used).glued) {
        ("st" | "nd" | "rd" | "th", true) => (number.idiom, used) = (true, used + 1),
        ("s", true) if number.year => (number.step, used) = (10.0, used + 1),
        ("s", true) if number.value < 20.0 || number.value % 10.0 != 0.0 || number.step < 1.0 => {
            (number.unit, used) = (Unit::named("sec"), used + 1)
        }
        ("m", true) => number.other = number.value * 1e6,
        _ => {}
    }

    let named = unit_after(ahead.skip(used));
    if let Some((_, length)) = named.filter(|(unit, _)| currency.is_none_or(|currency| currency == *unit)) {
        used += length;
    }

    number.per = period(ahead.skip(used));
    // A field's name may give the unit, as in "duration ms: 1500".
    let field =
        back(1).filter(|piece| piece.text == ":").and(back(2)).filter(|name| !matches!(name.text, "min" | "tag"));
    let field = field.and_then(|name| Unit::named(name.text));
    number.unit = currency.or(named.map(|(unit, _)| unit)).or(number.unit).or(field.filter(|_| !number.year));
    number.year &= number.unit.is_none();
    if number.is_share() {
        number.other = number.value / 100.0;
    }

    let word = |steps: usize| back(steps + lead).map_or("", |piece| piece.text);
    let signed = back(1 + lead).is_some_and(|sign| {
        let attached = currency.and(back(1)).unwrap_or(ahead.at(0)).glued;
        matches!(sign.text, "-" | "−") && attached && (!sign.glued || matches!(word(2), "(" | ":" | "=" | ","))
    });
    let sign = usize::from(signed || matches!(word(1), "minus" | "negative"));
    if sign == 1 {
        (number.value, number.other) = (-number.value, -number.other);
    }
    // The top of a scale, as in "4.5 out of 5"
    number.idiom |= (word(2), word(1)) == ("out", "of") && [5.0, 10.0, 100.0].contains(&number.value);
    if !number.year {
        number.bound = bound(word(3 + sign), word(2 + sign), word(1 + sign), ahead.at(used));
    }
    Some((number, used))
}

/// The unit that follows a number, and how many pieces it takes.
fn unit_after(ahead: Ahead<'_>) -> Option<(&'static Unit, usize)> {
    let gap = match (ahead.at(0).text, ahead.at(1).text) {
        ("per" | "pour" | "por", "cent" | "ciento") => return Unit::named("%").map(|unit| (unit, 2)),
        ("个" | "か" | "ヶ", "月") => return Unit::named("months").map(|unit| (unit, 2)),
        ("小", "时") | ("時", "間") => return Unit::named("hours").map(|unit| (unit, 2)),
        ("-" | "°" | "º" | "degrees" | "business" | "working" | "calendar" | "swiss" | "us" | "canadian", _) => 1,
        _ => 0,
    };
    Unit::named(ahead.at(gap).text).map(|unit| (unit, gap + 1))
}

/// The period that follows an amount, or the one word that says what is counted: "600 requests per minute".
fn period(ahead: Ahead<'_>) -> Option<&'static Unit> {
    let at = |ahead: Ahead<'_>| match ahead.at(0).text {
        "par" if ahead.at(1).text == "an" => Unit::named("year"),
        "per" | "a" | "an" | "/" | "each" | "every" | "pro" | "par" | "al" | "por" => Unit::named(ahead.at(1).text),
        "daily" => Unit::named("day"),
        "annually" => Unit::named("year"),
        word => Unit::named(word.strip_suffix("ly")?),
    };
    let later = || at(ahead.skip(1)).filter(|_| ahead.at(0).shape == Shape::Letters);
    at(ahead).or_else(later).filter(|unit| unit.measures == Measure::Time)
}

fn bound(third: &str, second: &str, last: &str, next: Piece<'_>) -> Bound {
    const ABOUT: &[&str] = &["about", "around", "approximately", "roughly", "nearly", "almost", "some", "~", "≈"];
    let (over, under) =
        if matches!(third, "no" | "not") { (Bound::Under, Bound::Over) } else { (Bound::Over, Bound::Under) };
    match (second, last) {
        ("more" | "greater" | "higher" | "longer", "than") => over,
        ("less" | "fewer" | "lower", "than") => under,
        ("at", "least") | (_, "over" | "above" | "exceeding" | "exceeds" | "exceeded" | ">") => Bound::Over,
        ("at", "most") | (_, "under" | "below" | "<") => Bound::Under,
        _ if ABOUT.contains(&last) || (second, last) == ("close", "to") => Bound::About,
        _ if next.text == "+" && next.glued => Bound::Over,
        _ => Bound::Exact,
    }
}

fn in_digits(ahead: Ahead<'_>) -> Option<(Number, usize)> {
    let (mut whole, mut used) = ((ahead.at(0).shape == Shape::Digits).then(|| ahead.at(0).text.to_owned())?, 1);
    let groups = |at: usize, mark: &str| ahead.joins(at, &[mark]) && ahead.at(at + 1).digits(3..=3).is_some();
    let can_group = whole.len() <= 3 && !whole.starts_with('0');
    // A dot groups thousands only where it cannot be a decimal point: "1.200.000" or "1.200,50".
    let dots_group = groups(1, ".") && ahead.joins(3, &[".", ","]) && ahead.at(4).shape == Shape::Digits;
    let mark = if dots_group { "." } else { ["'", ","][usize::from(!groups(1, "'"))] };
    let lakh = |at: usize| ahead.joins(at, &[","]) && ahead.at(at + 1).digits(2..=2).is_some() && groups(at + 2, ",");
    while can_group && (groups(used, mark) || lakh(used)) {
        whole += ahead.at(used + 1).text;
        used += 2;
    }
    // "1 410,50"
    let is_spaced = |at: usize| !ahead.at(at).glued && ahead.at(at).digits(3..=3).is_some();
    while can_group && ahead.at(1).shape == Shape::Digits && is_spaced(used) {
        whole += ahead.at(used).text;
        used += 1;
    }
    let is_short = ahead.at(used + 1).text.len() <= 2 || whole == "0";
    let is_decimal = ahead.at(used + 1).shape == Shape::Digits
        && (ahead.joins(used, &["."]) || ahead.joins(used, &[","]) && is_short && !ahead.joins(used + 2, &[","]));
    let fraction = if is_decimal { ahead.at(used + 1).text } else { "" };
    let value: f64 = format!("{whole}.{fraction}").parse().ok().filter(|value: &f64| value.is_finite())?;
    let mut number = Number { step: 0.1_f32.powi(fraction.len().min(30) as i32), ..Number::exactly(value) };
    if is_decimal {
        number.other = if used == 1 && can_group && fraction.len() == 3 { (value * 1e3).round() } else { value };
        used += 2;
    } else if used == 1 {
        number.year = whole.len() == 4 && (1500.0..=2100.0).contains(&value);
    }
    Some((number, used))
}
