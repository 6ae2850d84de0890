//! Keys, in a type that cannot be printed by accident.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

const MASK: &str = "[redacted]";

/// Placeholder keys such as `x` or `none` would mask ordinary words.
const SHORTEST_REAL_KEY: usize = 6;

/// A key or token. It prints and serializes as `[redacted]`.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// The key itself, for the one header that carries it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Masks every copy of this key in `text`.
    pub fn scrub(&self, text: &mut String) {
        if self.0.len() >= SHORTEST_REAL_KEY && text.contains(&self.0) {
            *text = text.replace(&self.0, MASK);
        }
    }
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
