//! Keys, in a type that cannot be printed by accident.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};

const MASK: &str = "[redacted]";

/// What a key follows in a header, a variable or a provider's complaint.
const LABELS: [&str; 7] = ["key", "keys", "token", "secret", "password", "bearer", "provided"];

/// A key or token. It prints and serializes as `[redacted]`.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// The key itself, for the one header that carries it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Where this key stands in `text`. A placeholder such as `ollama` or `123456` is ordinary text too,
    /// so it counts only after a label, as in `OPENAI_API_KEY=ollama`.
    pub fn find_in(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let key = self.0.as_str();
        let starts = (key.len() >= 6 && text.contains(key)).then(|| text.match_indices(key)).into_iter().flatten();
        let is_key = move |start: usize| self.is_distinctive() || ends_with_label(&text[..start]);
        starts.filter(move |(start, _)| is_key(*start)).map(|(start, key)| start..start + key.len())
    }

    /// Masks every copy of this key in `text`. Returns whether there was one.
    pub fn scrub(&self, text: &mut String) -> bool {
        let (mut masked, mut end) = (String::new(), 0);
        for copy in self.find_in(text) {
            masked.extend([&text[end..copy.start], MASK]);
            end = copy.end;
        }
        if end > 0 {
            *text = masked + &text[end..];
        }
        end > 0
    }

    fn is_distinctive(&self) -> bool {
        let has = |kind: fn(&u8) -> bool| self.0.as_bytes().iter().any(kind);
        self.0.len() >= 12 || (self.0.len() >= 7 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic))
    }
}

fn ends_with_label(text: &str) -> bool {
    let label = text.trim_end_matches([' ', ':', '=', '"', '\'', '`']).as_bytes();
    let ending = |length: usize| &label[label.len().saturating_sub(length)..];
    LABELS.iter().any(|known| ending(known.len()).eq_ignore_ascii_case(known.as_bytes()))
}

/// Masks the likes of `sk-ab****cd`: some providers echo both ends of a key that they refuse.
pub(crate) fn scrub_echo(word: &str) -> &str {
    if word.contains("***") { MASK } else { word }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(key: T) -> Self {
        Self(key.into().trim().to_owned())
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(MASK)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_is_masked_only_where_it_stands_as_a_key() {
        for (key, text, expected) in [
            ("ollama", "Run ollama serve. OPENAI_API_KEY=ollama", "Run ollama serve. OPENAI_API_KEY=[redacted]"),
            ("lm-studio", "Open lm-studio", "Open lm-studio"),
            ("123456", "Order 123456, Bearer 123456", "Order 123456, Bearer [redacted]"),
            ("x", "key: x", "key: x"),
            ("sk-1234", "sk-1234 and sk-1234.", "[redacted] and [redacted]."),
            ("correct-horse-battery", "é correct-horse-battery", "é [redacted]"),
        ] {
            let mut text = text.to_owned();
            Secret::from(key).scrub(&mut text);
            assert_eq!(text, expected);
        }
    }
}
