//! Numbered lines, however they end. One that is too long spoils no other.

use std::io::{self, BufRead};

use super::{MAX_ROW_BYTES, wrong_encoding};
use crate::support::text::not_utf8;

pub(super) struct Line {
    pub number: usize,
    pub text: String,
    pub problem: Option<&'static str>,
}

pub(super) const TOO_LONG: &str = "it is larger than 16 MiB; split it";

pub(super) struct Lines<R> {
    source: R,
    number: usize,
    follows_return: bool,
    /// Lines to read again, the next one last.
    put_back: Vec<Line>,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source, number: 0, follows_return: false, put_back: Vec::new() }
    }

    /// Whether the next line has been read before.
    pub(super) fn is_rereading(&self) -> bool {
        !self.put_back.is_empty()
    }

    pub(super) fn put_back(&mut self, lines: Vec<Line>) {
        self.put_back.extend(lines.into_iter().rev());
    }

    pub(super) fn next_filled(&mut self) -> io::Result<Option<Line>> {
        loop {
            match self.next()? {
                Some(line) if line.problem.is_none() && line.text.trim().is_empty() => {}
                line => return Ok(line),
            }
        }
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Line>> {
        if let Some(line) = self.put_back.pop() {
            return Ok(Some(line));
        }
        if std::mem::take(&mut self.follows_return) && self.source.fill_buf()?.starts_with(b"\n") {
            self.source.consume(1);
        }
        let mut bytes = Vec::new();
        loop {
            let buffer = self.source.fill_buf()?;
            if buffer.is_empty() && bytes.is_empty() {
                return Ok(None);
            }
            let (end, length) = (memchr::memchr2(b'\n', b'\r', buffer), buffer.len());
            if bytes.len() <= MAX_ROW_BYTES {
                bytes.extend_from_slice(&buffer[..end.unwrap_or(length)]);
            }
            self.follows_return = end.is_some_and(|end| buffer[end] == b'\r');
            self.source.consume(end.map_or(length, |end| end + 1));
            if end.is_some() || length == 0 {
                break;
            }
        }
        self.number += 1;
        let (text, problem) = match String::from_utf8(bytes) {
            Ok(text) if text.len() <= MAX_ROW_BYTES => (text, None),
            Err(error) if error.as_bytes().len() <= MAX_ROW_BYTES => {
                return Err(wrong_encoding(format_args!("line {}: {}", self.number, not_utf8(&error))));
            }
            _ => (String::new(), Some(TOO_LONG)),
        };
        Ok(Some(Line { number: self.number, text, problem }))
    }
}
