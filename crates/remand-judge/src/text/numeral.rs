//! Numbers written in words.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::number::Number;
use super::piece::Ahead;

pub(super) fn scale(word: &str) -> Option<f64> {
    Some(match word {
        "dozen" => 12.0,
        "hundred" => 100.0,
        "thousand" => 1e3,
        "万" => 1e4,
        "million" | "millions" | "mn" | "mio" | "millionen" | "millones" | "milioni" | "milhões" => 1e6,
        "亿" | "億" => 1e8,
        "billion" | "bn" | "milliard" | "milliards" | "milliarden" | "miliardi" => 1e9,
        "trillion" | "tn" => 1e12,
        _ => return None,
    })
}

/// The words from 1 upwards, in each language.
const CARDINALS: &[&str] = &[
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen \
     eighteen nineteen",
    "- twice",
    "- zwei drei vier fünf sechs sieben acht neun zehn",
    "- deux trois quatre cinq - - huit neuf dix",
    "- - tres cuatro cinco seis siete ocho nueve diez",
];
const TENS: &str = "ten twenty thirty forty fifty sixty seventy eighty ninety";
const ORDINALS: &str = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth";

static SMALL: LazyLock<HashMap<&str, (u8, bool)>> = LazyLock::new(|| {
    let numbered = |words: &'static str, step: u8, ordinal| {
        words.split(' ').zip(1..).map(move |(word, n)| (word, (n * step, ordinal)))
    };
    let all = CARDINALS.iter().flat_map(|words| numbered(words, 1, false)).chain(numbered(TENS, 10, false));
    all.chain(numbered(ORDINALS, 1, true)).chain([("zero", (0, false))]).filter(|(word, _)| *word != "-").collect()
});

/// The value of a word below a hundred, and whether it is an ordinal.
pub(super) fn small(word: &str) -> Option<(u8, bool)> {
    SMALL.get(word).copied()
}

/// A Chinese or Japanese numeral below ten thousand, such as 三十.
pub(super) fn in_characters(ahead: Ahead<'_>) -> Option<(Number, usize)> {
    let (mut total, mut digit, mut used) = (0.0, None, 0);
    for piece in ahead.0.iter().take(8) {
        let among = |all: &str| all.chars().position(|c| piece.text.starts_with(c));
        match (among("零一二三四五六七八九").or(among("〇两").map(|at| 2 * at)), among("十百千")) {
            (Some(value), _) => digit = Some(value as f64),
            (_, Some(power)) => total += digit.take().unwrap_or(1.0) * 10_f64.powi(power as i32 + 1),
            _ => break,
        }
        used += 1;
    }
    let value = total + digit.unwrap_or(0.0);
    (used > 0).then_some((Number { idiom: value == 1.0, ..Number::exactly(value) }, used))
}

pub(super) fn in_words(ahead: Ahead<'_>) -> Option<(Number, usize)> {
    let idiom = |value| Number { idiom: true, ..Number::exactly(value) };
    let (mut group, mut used) = match (ahead.at(0).text, ahead.at(1).text) {
        ("half", "a") if scale(ahead.at(2).text).is_some() => return Some((Number::exactly(0.5), 2)),
        ("half", "an" | "a") => return Some((Number { step: 0.1, ..idiom(0.5) }, 2)),
        ("a" | "an", next) if scale(next).is_some() => (1.0, 1),
        ("a" | "an", "hour" | "week" | "month" | "year" | "decade") => return Some((idiom(1.0), 1)),
        (word, _) => match small(word)? {
            (value, true) => return Some((idiom(value.into()), 1)),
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
