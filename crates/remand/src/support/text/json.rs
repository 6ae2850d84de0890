//! JSON files as Python and JavaScript write them.
//!
//! Python writes `NaN` for a missing value, and `Infinity`, neither of which is JSON. They read as `null` and as a string.
//! JavaScript writes half an emoji when it cuts a string. That reads as U+FFFD.

use std::io::{self, Read};

use serde::de::DeserializeOwned;

const NON_FINITE: [(&[u8], &[u8]); 3] =
    [(b"NaN", b"null"), (b"Infinity", br#""Infinity""#), (b"-Infinity", br#""-Infinity""#)];
const CHUNK_BYTES: u64 = 8 << 10;

/// As [`serde_json::from_str`].
///
/// # Errors
/// If `json` is not a `T`.
pub fn parse<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|_| serde_json::from_slice(&standard(json.as_bytes())))
}

/// `json` in the form that a strict parser takes.
pub(crate) fn standard(json: &[u8]) -> Vec<u8> {
    let (mut scanner, mut standard) = (Scanner::default(), Vec::with_capacity(json.len()));
    scanner.copy(&remand_core::json::replace_lone_surrogates(json), &mut standard);
    scanner.flush(&mut standard);
    standard
}

/// Reads a stream of JSON with its `NaN` and `Infinity` replaced.
#[cfg_attr(not(feature = "batch"), allow(dead_code))]
pub(crate) fn finite(source: impl Read) -> impl Read {
    Finite { source, scanner: Scanner::default(), ready: io::Cursor::default() }
}

struct Finite<R> {
    source: R,
    scanner: Scanner,
    ready: io::Cursor<Vec<u8>>,
}

impl<R: Read> Read for Finite<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.position() == self.ready.get_ref().len() as u64 {
            let (mut chunk, mut ready) = (Vec::new(), Vec::new());
            let length = self.source.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            self.scanner.copy(&chunk, &mut ready);
            if (length as u64) < CHUNK_BYTES {
                self.scanner.flush(&mut ready);
            }
            self.ready = io::Cursor::new(ready);
        }
        self.ready.read(buffer)
    }
}

#[derive(Default)]
struct Scanner {
    is_in_string: bool,
    is_escaped: bool,
    /// What may be the start of a word to replace. It is held back until the next byte shows.
    word: Vec<u8>,
}

impl Scanner {
    fn copy(&mut self, json: &[u8], to: &mut Vec<u8>) {
        for &byte in json {
            let continues =
                |(word, _): &(&[u8], _)| word.starts_with(&self.word) && word.get(self.word.len()) == Some(&byte);
            if !self.is_in_string && NON_FINITE.iter().any(continues) {
                self.word.push(byte);
                continue;
            }
            self.flush(to);
            to.push(byte);
            self.is_in_string ^= byte == b'"' && !self.is_escaped;
            self.is_escaped = byte == b'\\' && !self.is_escaped;
        }
    }

    fn flush(&mut self, to: &mut Vec<u8>) {
        if !self.word.is_empty() {
            let replacement = NON_FINITE.iter().find(|(word, _)| *word == self.word);
            to.extend_from_slice(replacement.map_or(&self.word, |(_, replacement)| replacement));
            self.word.clear();
        }
    }
}
