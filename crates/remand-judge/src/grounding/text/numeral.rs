//! Numbers written in words.

use super::number::Number;
use super::piece::Ahead;
use super::unit::Unit;

pub(super) fn scale(word: &str) -> Option<f64> {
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

pub(super) fn in_words(ahead: Ahead<'_>) -> Option<(Number, usize)> {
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
        ("once", "a" | "an" | "per" | "every" | "each" | "daily" | "weekly") => return Some((Number::exactly(1.0), 1)),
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
