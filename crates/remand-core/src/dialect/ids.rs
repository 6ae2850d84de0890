//! Tool names and call ids that the next provider accepts, whoever made them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

const SHORT: usize = 9;
/// OpenAI's limit, and the lowest.
const LONGEST: usize = 40;
/// The longest name of a tool that every provider takes.
const MAX_NAME_BYTES: usize = 64;

/// Hands out an id for each call of one request. The same history gets the same ids, so prompt
/// caches keep working.
pub(crate) struct Ids<'a> {
    must_be_short: bool,
    used: HashSet<Cow<'a, str>>,
    rng: fastrand::Rng,
}

impl<'a> Ids<'a> {
    pub(crate) fn new(must_be_short: bool) -> Self {
        Self { must_be_short, used: HashSet::new(), rng: fastrand::Rng::with_seed(0) }
    }

    /// `id` itself if it is valid and new, else nine letters and digits, which suit every provider.
    pub(crate) fn take(&mut self, id: &'a str) -> Cow<'a, str> {
        let is_valid = if self.must_be_short {
            id.len() == SHORT && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        } else {
            (1..=LONGEST).contains(&id.len())
                && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        let mut id = if is_valid { Cow::Borrowed(id) } else { self.invent() };
        while !self.used.insert(id.clone()) {
            id = self.invent();
        }
        id
    }

    fn invent(&mut self) -> Cow<'a, str> {
        (0..SHORT).map(|_| self.rng.alphanumeric()).collect()
    }
}

/// The one name of a tool that may be in a namespace. No other API has those.
pub(crate) fn flat_name(namespace: Option<&str>, name: &str) -> String {
    let Some(namespace) = namespace else { return name.to_owned() };
    let flat = format!("{}__{name}", namespace.trim_end_matches('_'));
    let flat = flat.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if flat.len() <= MAX_NAME_BYTES {
        return flat;
    }
    let mut hasher = DefaultHasher::new();
    flat.hash(&mut hasher);
    let start = format!("{:08x}_", hasher.finish() as u32);
    [&start, &flat[flat.len() + start.len() - MAX_NAME_BYTES..]].concat()
}
