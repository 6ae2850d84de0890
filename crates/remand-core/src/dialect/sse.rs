//! Splits server-sent events.
//!
//! A conforming parser drops fields that it does not know, and llama.cpp has reported errors in one.
//! The gateway also needs each event's bytes as they came. Hence a parser of our own.

use std::borrow::Cow;

use bytes::{Bytes, BytesMut};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Collects bytes until they make whole events.
#[derive(Debug, Default)]
pub(super) struct Splitter {
    buffer: BytesMut,
    /// Where the search for a line end resumes, so that tiny pieces cost linear time.
    scanned: usize,
    line_start: usize,
}

impl Splitter {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub(super) fn len(&self) -> usize {
        self.buffer.len()
    }

    /// The next whole event, with the blank line that ends it.
    pub(super) fn next(&mut self) -> Option<Bytes> {
        while let Some(found) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.scanned..]) {
            let at = self.scanned + found;
            let end = match self.buffer[at..] {
                [b'\r'] => {
                    self.scanned = at;
                    return None;
                }
                [b'\r', b'\n', ..] => at + 2,
                _ => at + 1,
            };
            if at == self.line_start {
                (self.scanned, self.line_start) = (0, 0);
                return Some(self.buffer.split_to(end).freeze());
            }
            (self.scanned, self.line_start) = (end, end);
        }
        self.scanned = self.buffer.len();
        None
    }

    /// What is left when the body ends: a last event without its blank line, or a cut one.
    pub(super) fn rest(&mut self) -> Bytes {
        std::mem::take(self).buffer.freeze()
    }
}

/// The fields of one event.
#[derive(Debug, Default)]
pub(super) struct Event<'a> {
    pub data: Cow<'a, [u8]>,
    pub is_error: bool,
    /// Whether a line was neither a field nor a comment, and so may have been text that is now lost.
    pub is_garbled: bool,
}

impl<'a> Event<'a> {
    pub(super) fn parse(raw: &'a [u8]) -> Self {
        let mut event = Self::default();
        let mut rest = raw.strip_prefix(BYTE_ORDER_MARK).unwrap_or(raw);
        while !rest.is_empty() {
            let (line, tail) = rest.split_at(memchr::memchr2(b'\n', b'\r', rest).map_or(rest.len(), |at| at + 1));
            rest = tail;
            let (name, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
            let value = value.get(1..).unwrap_or_default().trim_ascii();
            match name.trim_ascii() {
                b"data" => event.append(value),
                b"event" => event.is_error |= value == b"error",
                b"error" => {
                    event.is_error = true;
                    event.append(value);
                }
                b"" | b"id" | b"retry" => {}
                _ => event.is_garbled = true,
            }
        }
        event
    }

    fn append(&mut self, line: &'a [u8]) {
        if self.data.is_empty() {
            self.data = Cow::Borrowed(line);
        } else {
            self.data.to_mut().extend(b"\n".iter().chain(line));
        }
    }
}
