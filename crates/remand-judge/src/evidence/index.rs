//! Texts as passages that can be looked up by word or value.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;
use remand_core::Speaker;

use crate::text::layout::{Passage, passages};
use crate::text::words::Language;
use crate::text::{Token, citation, tokenize};

/// A colour or cursor code in a program's output, raw or escaped in JSON. Its digits are no values.
static TERMINAL_CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:\x1b|\\u001[bB])\[[0-?]*[ -/]*[@-~]").expect("the pattern is valid"));

/// Where a text comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    System,
    Evidence,
    Turn(Speaker),
}

impl Origin {
    /// Whether its word is enough. The user's may be repeated, but the evidence outranks it.
    pub(crate) fn is_authority(self) -> bool {
        matches!(self, Self::System | Self::Evidence | Self::Turn(Speaker::Result))
    }
}

#[derive(Debug)]
pub(crate) struct Entry {
    /// Its `parent` is a position in the index.
    pub passage: Passage,
    pub tokens: Vec<Token>,
    pub origin: Origin,
    /// Which of the indexed texts it is from.
    pub text: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Index {
    pub(crate) entries: Vec<Entry>,
    pub(crate) language: Language,
    /// For each key, the entries that have it, in order.
    postings: HashMap<u64, Vec<u32>>,
}

impl Index {
    pub(crate) fn new<'a>(texts: impl IntoIterator<Item = (Origin, &'a str)>) -> Self {
        let mut index = Self::default();
        for (text, (origin, source)) in texts.into_iter().enumerate() {
            let first = index.entries.len();
            for mut passage in passages(&TERMINAL_CODE.replace_all(source, "")) {
                passage.parent = passage.parent.map(|parent| first + parent);
                passage.text = citation::strip(&passage.text).0;
                let (tokens, id) = (tokenize(&passage.text), index.entries.len() as u32);
                for token in tokens.iter().filter(|token| token.is_content()) {
                    let posting = index.postings.entry(token.key).or_default();
                    posting.extend((posting.last() != Some(&id)).then_some(id));
                }
                index.language.count(&passage.text, &tokens);
                index.entries.push(Entry { passage, tokens, origin, text });
            }
        }
        index
    }

    pub(crate) fn having(&self, key: u64) -> &[u32] {
        self.postings.get(&key).map_or(&[], Vec::as_slice)
    }
}
