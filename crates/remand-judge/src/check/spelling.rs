//! Different bytes that a reader takes for the same text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_normalization::{UnicodeNormalization, is_nfc};

const INVISIBLE: [char; 4] = ['\u{ad}', '\u{200b}', '\u{2060}', '\u{feff}'];

/// An escaped backslash is matched too, so that what follows it is not taken for an escape.
static ESCAPES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\[\\/]|(?:\\u[0-9a-fA-F]{4})+").expect("the pattern is valid"));

/// `text` without the escapes that JSON does not need, without invisible characters, and with accents composed.
pub(super) fn plain(text: &str) -> Cow<'_, str> {
    let respell = |escapes: &Captures<'_>| {
        let read = serde_json::from_str::<serde_json::Value>(&format!("\"{}\"", &escapes[0]));
        read.map(|text| text.to_string()).map_or_else(|_| escapes[0].to_owned(), |json| json[1..json.len() - 1].into())
    };
    let has_escapes = text.contains(r"\u") || text.contains(r"\/");
    let text = if has_escapes { ESCAPES.replace_all(text, respell) } else { text.into() };
    if text.is_ascii() || (is_nfc(&text) && !text.contains(INVISIBLE)) {
        return text;
    }
    text.chars().filter(|c| !INVISIBLE.contains(c)).nfc().collect()
}

/// Going through upper case makes "ß" equal "SS", and "ς" equal "σ".
pub(super) fn fold_char(c: char) -> impl Iterator<Item = char> {
    c.to_uppercase().flat_map(char::to_lowercase)
}

pub(super) fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_ascii() { folded.push(c.to_ascii_lowercase()) } else { folded.extend(fold_char(c)) }
    }
    folded
}
