//! Numbers as people write them, compared by value.

use super::piece::{Ahead, Piece, Shape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Number {
    pub value: f64,
    /// A second reading, as 0.15 for "15%" or 1200 for "1.200"; else the value again.
    pub other: f64,
    /// The place of the last digit written: 0.1 for "3.5", and 100 for "1.2k".
    pub step: f32,
    pub unit: Option<&'static Unit>,
    pub bound: Bound,
    /// Four bare digits that could be a year.
    pub year: bool,
    /// "one", "first" and the like, which often count nothing.
    pub idiom: bool,
    /// "3rd"
    pub ordinal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    Exact,
    About,
    Over,
    Under,
    /// "the 1990s"
    Decade,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Unit {
    names: &'static [&'static str],
    measures: &'static str,
    size: f64,
}

const fn unit(measures: &'static str, size: f64, names: &'static [&'static str]) -> Unit {
    Unit { names, measures, size }
}

/// A size of 0 marks a unit that converts to no other.
static UNITS: &[Unit] = &[
    unit("share", 1.0, &["%", "percent", "pct", "percentage", "prozent"]),
    unit("money", 1.0, &["$", "usd", "dollar", "dollars"]),
    unit("money", 0.01, &["cent", "cents"]),
    unit("money", 0.0, &["€", "eur", "euro", "euros"]),
    unit("money", 0.0, &["£", "gbp"]),
    unit("money", 0.0, &["¥", "jpy", "yen", "yuan"]),
    unit("money", 0.0, &["₹", "inr", "rupees"]),
    unit("time", 0.001, &["ms", "millisecond", "milliseconds"]),
    unit("time", 1.0, &["sec", "secs", "second", "seconds"]),
    unit("time", 60.0, &["min", "mins", "minute", "minutes"]),
    unit("time", 3_600.0, &["h", "hr", "hrs", "hour", "hours"]),
    unit("time", 86_400.0, &["day", "days"]),
    unit("time", 604_800.0, &["week", "weeks"]),
    unit("time", 2_629_800.0, &["month", "months"]),
    unit("time", 31_557_600.0, &["yr", "yrs", "year", "years"]),
    unit("time", 315_576_000.0, &["decade", "decades"]),
    unit("length", 0.001, &["mm", "millimeters", "millimetres"]),
    unit("length", 0.01, &["cm", "centimeters", "centimetres"]),
    unit("length", 1.0, &["m", "meter", "meters", "metre", "metres"]),
    unit("length", 1_000.0, &["km", "kph", "kilometer", "kilometers", "kilometre", "kilometres"]),
    unit("length", 0.0254, &["inch", "inches"]),
    unit("length", 0.3048, &["ft", "foot", "feet"]),
    unit("length", 1_609.344, &["mi", "mph", "mile", "miles"]),
    unit("mass", 0.000_001, &["mcg", "µg", "micrograms"]),
    unit("mass", 0.001, &["mg", "milligram", "milligrams"]),
    unit("mass", 1.0, &["g", "gram", "grams"]),
    unit("mass", 1_000.0, &["kg", "kilos", "kilogram", "kilograms"]),
    unit("mass", 28.349_5, &["oz", "ounce", "ounces"]),
    unit("mass", 453.592, &["lb", "lbs", "pound", "pounds"]),
    unit("volume", 0.001, &["ml", "milliliters", "millilitres"]),
    unit("volume", 1.0, &["l", "liter", "liters", "litre", "litres"]),
    unit("data", 1.0, &["byte", "bytes"]),
    unit("data", 1e3, &["kb", "kilobytes"]),
    unit("data", 1e6, &["mb", "megabytes"]),
    unit("data", 1e9, &["gb", "gigabyte", "gigabytes"]),
    unit("data", 1e12, &["tb", "terabyte", "terabytes"]),
    unit("heat", 0.0, &["c", "celsius"]),
    unit("heat", 0.0, &["f", "fahrenheit"]),
];

impl Unit {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        UNITS.iter().find(|unit| unit.names.contains(&name))
    }
}

impl Number {
    pub(crate) fn exactly(value: f64) -> Self {
        Self {
            value,
            other: value,
            step: 1.0,
            unit: None,
            bound: Bound::Exact,
            year: false,
            idiom: false,
            ordinal: false,
        }
    }

    /// The value in the base unit of what it measures.
    pub(crate) fn in_base_unit(&self) -> f64 {
        self.value * self.unit.map(|unit| unit.size).filter(|size| *size > 0.0).unwrap_or(1.0)
    }

    pub(crate) fn is_heat(&self) -> bool {
        self.unit.is_some_and(|unit| unit.measures == "heat")
    }

    pub(crate) fn is_share(&self) -> bool {
        self.unit.is_some_and(|unit| unit.measures == "share")
    }

    /// Whether the two could be values of one quantity.
    pub(crate) fn is_comparable(&self, other: &Self) -> bool {
        self.unit.zip(other.unit).is_none_or(|(a, b)| a.measures == b.measures)
    }

    /// Whether this, in a claim, is a fair way to report `fact`.
    pub(crate) fn reports(&self, fact: &Self) -> bool {
        if matches!((self.bound, fact.bound), (Bound::Over, Bound::Under) | (Bound::Under, Bound::Over)) {
            return false;
        }
        match (self.unit, fact.unit) {
            (Some(ours), Some(theirs)) if ours.measures == theirs.measures && ours != theirs => {
                let converted = match (ours.names[0], theirs.names[0]) {
                    ("f", _) => fact.value * 1.8 + 32.0,
                    ("c", _) => (fact.value - 32.0) / 1.8,
                    _ if ours.size == 0.0 || theirs.size == 0.0 => return false,
                    _ => fact.value * theirs.size / ours.size,
                };
                self.admits(converted) || (converted / self.value - 1.0).abs() < 0.025
            }
            (Some(ours), Some(theirs)) if ours == theirs => self.admits(fact.value) || self.same_reading(fact),
            // "$5" is not "5%", but "5 pounds" may be "£5".
            (Some(ours), Some(theirs)) if ours.measures == "share" || theirs.measures == "share" => false,
            (Some(ours), None) if ours.measures == "share" && self.admits(fact.value * 100.0) => true,
            _ => self.admits(fact.value) || self.same_reading(fact),
        }
    }

    fn same_reading(&self, fact: &Self) -> bool {
        let close = |a: f64, b: f64| (a - b).abs() <= a.abs() * 1e-12;
        !(self.is_share() && fact.is_share()) && (close(self.other, fact.value) || close(self.value, fact.other))
    }

    /// Whether `value` rounds to this, or lies within its bound.
    pub(crate) fn admits(&self, value: f64) -> bool {
        let (low, high) = self.range();
        (low..=high).contains(&value)
    }

    pub(crate) fn range(&self) -> (f64, f64) {
        let (value, size) = (self.value, self.value.abs());
        let rounding = (f64::from(self.step) * 0.499_9).min(size * 0.1) + size * 1e-15;
        match self.bound {
            Bound::Decade => (value, value + 9.0),
            _ if self.year => (value, value),
            Bound::Exact => (value - rounding, value + rounding),
            Bound::About => {
                let slack = (f64::from(self.step) / 2.0).max(size * 0.1);
                (value - slack, value + slack)
            }
            Bound::Over => (value, value + size * 0.5),
            Bound::Under => (value - size * 0.35, value),
        }
    }
}

/// Reads a number, and says how many pieces it took.
pub(super) fn read(before: &[Piece<'_>], ahead: Ahead<'_>) -> Option<(Number, usize)> {
    let (mut number, mut used) = if ahead.at(0).shape == Shape::Digits { in_digits(ahead)? } else { in_words(ahead)? };
    let back = |steps: usize| before.len().checked_sub(steps).map(|at| before[at]);
    let currency = back(1).and_then(|piece| Unit::named(piece.text)).filter(|unit| unit.measures == "money");
    let lead = usize::from(currency.is_some());

    let next = ahead.at(used);
    let scale = match next.text {
        "k" if next.glued || currency.is_some() => Some(1e3),
        "m" if currency.is_some() || next.glued && next.capital => Some(1e6),
        "b" if currency.is_some() || next.glued && next.capital => Some(1e9),
        word => scale(word),
    };
    if let Some(scale) = scale {
        number = Number { step: number.step * scale as f32, ..Number::exactly(number.value * scale) };
        used += 1;
    }
    match (ahead.at(used).text, ahead.at(used).glued) {
        ("st" | "nd" | "rd" | "th", true) => (number.ordinal, used) = (true, used + 1),
        ("s", true) if number.year => (number.bound, used) = (Bound::Decade, used + 1),
        ("m", true) => number.other = number.value * 1e6,
        _ => {}
    }

    let gap = match (ahead.at(used).text, ahead.at(used + 1).text) {
        ("-" | "°" | "º" | "degrees", _) | ("per", "cent") => 1,
        _ => 0,
    };
    let name = if ahead.at(used).text == "per" { "%" } else { ahead.at(used + gap).text };
    let named = Unit::named(name).filter(|_| ahead.at(used).text != "per" || gap == 1);
    if named.is_some() && (currency.is_none() || named == currency) {
        used += gap + 1;
    }
    // A field's name may give the unit, as in "duration ms: 1500".
    let field = back(1).filter(|piece| piece.text == ":").and(back(2)).and_then(|piece| Unit::named(piece.text));
    number.unit =
        currency.or(named).or(number.unit).or(field.filter(|unit| !number.year && !unit.names.contains(&"min")));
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
    if number.bound == Bound::Exact && !number.year {
        number.bound = bound(word(3 + sign), word(2 + sign), word(1 + sign), ahead.at(used));
    }
    Some((number, used))
}

fn bound(third: &str, second: &str, last: &str, next: Piece<'_>) -> Bound {
    let denied = matches!(third, "no" | "not");
    match (second, last) {
        ("more" | "greater" | "higher" | "longer", "than") if denied => Bound::Under,
        ("less" | "fewer" | "lower", "than") if denied => Bound::Over,
        ("more" | "greater" | "higher" | "longer", "than") | ("at", "least") => Bound::Over,
        ("less" | "fewer" | "lower", "than") | ("at", "most") => Bound::Under,
        (_, "over" | "above" | "exceeding" | "exceeds" | "exceeded" | ">") => Bound::Over,
        (_, "under" | "below" | "<") => Bound::Under,
        (
            _,
            "about" | "around" | "approximately" | "roughly" | "nearly" | "almost" | "some" | "~" | "≈" | "estimated",
        )
        | ("close", "to")
        | ("approx", ".") => Bound::About,
        _ if next.text == "+" && next.glued => Bound::Over,
        _ => Bound::Exact,
    }
}

fn in_digits(ahead: Ahead<'_>) -> Option<(Number, usize)> {
    let mut whole = ahead.at(0).text.to_owned();
    let mut used = 1;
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
    let is_decimal = ahead.at(used + 1).shape == Shape::Digits
        && (ahead.joins(used, &["."])
            || ahead.joins(used, &[","]) && ahead.at(used + 1).text.len() <= 2 && !ahead.joins(used + 2, &[","]));
    let fraction = if is_decimal { ahead.at(used + 1).text } else { "" };
    let value: f64 = format!("{whole}.{fraction}").parse().ok().filter(|value: &f64| value.is_finite())?;
    let mut number = Number { step: 0.1_f32.powi(fraction.len().min(30) as i32), ..Number::exactly(value) };
    if is_decimal {
        number.other = if used == 1 && can_group && fraction.len() == 3 { (value * 1e3).round() } else { value };
        used += 2;
    } else if used == 1 {
        number.year = whole.len() == 4 && (1500.0..=2100.0).contains(&value);
        // "1 200 000"
        while can_group && !ahead.at(used).glued && ahead.at(used).digits(3..=3).is_some() {
            number = Number::exactly(number.value * 1e3 + ahead.at(used).text.parse::<f64>().ok()?);
            used += 1;
        }
    }
    Some((number, used))
}

fn scale(word: &str) -> Option<f64> {
    Some(match word {
        "dozen" => 12.0,
        "hundred" => 100.0,
        "thousand" => 1e3,
        "万" => 1e4,
        "lakh" => 1e5,
        "million" | "millions" | "mn" | "mio" | "millionen" | "millones" | "milioni" | "milhões" => 1e6,
        "crore" => 1e7,
        "亿" | "億" => 1e8,
        "billion" | "bn" | "milliard" | "milliards" | "milliarden" | "miliardi" => 1e9,
        "trillion" | "tn" => 1e12,
        _ => return None,
    })
}

/// The value of a word below a hundred, and whether it is an ordinal.
pub(super) fn small(word: &str) -> Option<(u8, bool)> {
    let cardinal = match word {
        "zero" => 0,
        "one" => 1,
        "two" | "twice" | "deux" | "zwei" => 2,
        "three" | "trois" | "drei" | "tres" => 3,
        "four" | "quatre" | "vier" | "cuatro" | "quattro" | "quatro" => 4,
        "five" | "cinq" | "fünf" | "cinco" | "cinque" => 5,
        "six" | "sechs" | "seis" => 6,
        "seven" | "sieben" | "siete" | "sette" => 7,
        "eight" | "huit" | "acht" | "ocho" | "oito" => 8,
        "nine" | "neuf" | "neun" | "nueve" => 9,
        "ten" | "dix" | "zehn" | "diez" | "dieci" => 10,
        "eleven" => 11,
        "twelve" => 12,
        "thirteen" => 13,
        "fourteen" => 14,
        "fifteen" => 15,
        "sixteen" => 16,
        "seventeen" => 17,
        "eighteen" => 18,
        "nineteen" => 19,
        "twenty" => 20,
        "thirty" => 30,
        "forty" => 40,
        "fifty" => 50,
        "sixty" => 60,
        "seventy" => 70,
        "eighty" => 80,
        "ninety" => 90,
        _ => {
            const ORDINALS: [&str; 20] = [
                "first",
                "second",
                "third",
                "fourth",
                "fifth",
                "sixth",
                "seventh",
                "eighth",
                "ninth",
                "tenth",
                "eleventh",
                "twelfth",
                "thirteenth",
                "fourteenth",
                "fifteenth",
                "sixteenth",
                "seventeenth",
                "eighteenth",
                "nineteenth",
                "twentieth",
            ];
            return ORDINALS.iter().zip(1..).find(|(ordinal, _)| **ordinal == word).map(|(_, value)| (value, true));
        }
    };
    Some((cardinal, false))
}

fn in_words(ahead: Ahead<'_>) -> Option<(Number, usize)> {
    let idiom = |value| Number { idiom: true, ..Number::exactly(value) };
    let (mut group, mut used) = match (ahead.at(0).text, ahead.at(1).text) {
        ("half", "a") if scale(ahead.at(2).text).is_some() => {
            return Some((Number::exactly(0.5), 2));
        }
        ("half", "an" | "a") => return Some((Number { step: 0.1, ..idiom(0.5) }, 2)),
        ("half", _) => {
            return Some((Number { unit: Unit::named("%"), other: 0.5, step: 10.0, ..idiom(50.0) }, 1));
        }
        ("a" | "an", next) if scale(next).is_some() => (1.0, 1),
        ("a" | "an", "hour" | "week" | "decade") => return Some((idiom(1.0), 1)),
        (word, _) => match small(word)? {
            (value, true) => return Some((Number { ordinal: true, ..idiom(value.into()) }, 1)),
            (value, false) => (f64::from(value), 1),
        },
    };
    let (mut total, mut step, mut largest) = (0.0, 1.0, f64::INFINITY);
    loop {
        let after_scale = scale(ahead.at(used - 1).text).is_some();
        let link = usize::from(ahead.joins(used, &["-"]) || ahead.at(used).text == "and" && after_scale);
        let word = ahead.at(used + link).text;
        match (small(word), scale(word)) {
            (Some((more, _)), _) if after_scale || group % 10.0 == 0.0 && group % 100.0 >= 20.0 && more < 10 => {
                (group, step) = (group + f64::from(more), 1.0);
            }
            (_, Some(scale)) if scale <= 100.0 && (1.0..100.0).contains(&group) => group *= scale,
            (_, Some(scale)) if scale > 100.0 && scale < largest && group > 0.0 => {
                (total, group, step, largest) = (total + group * scale, 0.0, scale, scale);
            }
            _ => break,
        }
        used += link + 1;
    }
    if [ahead.at(used).text, ahead.at(used + 1).text, ahead.at(used + 2).text] == ["and", "a", "half"] {
        (group, step, used) = (group + 0.5, 0.1, used + 3);
    }
    let number = Number { step: step as f32, ..Number::exactly(total + group) };
    Some((Number { idiom: number.value == 1.0, ..number }, used))
}
