//! Translates a long request without reading its prose.
//!
//! Every dialect writes a message's text as the same JSON string, so unescaping it and escaping it again is wasted work,
//! and most of the work there is. Each long text is replaced by a mark, the rest is translated, and the texts are put back.

use std::io::Write;
use std::sync::OnceLock;

use memchr::memmem;

use super::Original;
use crate::json::{mentions, replace_lone_surrogates};

/// A mark is this, a text's number and a semicolon. Its escape is doubled if it ends up in JSON within a string.
const MARK: &str = r"\u0001text ";
/// A shorter request is translated as quickly without this.
const MIN_BYTES: usize = 8 << 10;

pub(super) struct Abridged<'a> {
    pub request: Original,
    /// As they were written, without their quotes.
    texts: Vec<&'a [u8]>,
}

impl<'a> Abridged<'a> {
    /// `None` if there is nothing to gain.
    pub(super) fn of(original: &'a Original) -> Option<Self> {
        let body = &original.body[..];
        if body.len() < MIN_BYTES {
            return None;
        }
        let (mut rest, mut texts, mut copied) = (Vec::with_capacity(MIN_BYTES), Vec::new(), 0);
        let mut changes = Vec::new();
        for text in original.spans.long_strings.iter().filter(|text| is_prose(&body[..text.start], body[text.start])) {
            rest.extend_from_slice(&body[copied..text.start]);
            write!(rest, "{MARK}{};", texts.len()).ok()?;
            changes.push((text.end, rest.len()));
            texts.push(&body[text.clone()]);
            copied = text.end;
        }
        rest.extend_from_slice(&body[copied..]);
        // The request's own characters must not be taken for a mark.
        let has_only_our_marks = memmem::find_iter(&rest, br"\u0001").count() == texts.len();
        let (protocol, spans) = (original.protocol, original.spans.shortened(&changes));
        let request = Original { protocol, body: rest.into(), spans, view: OnceLock::new() };
        (!texts.is_empty() && has_only_our_marks).then_some(Self { request, texts })
    }

    /// Puts the texts back into a translation. `None` if one would need more escapes than it has.
    pub(super) fn restore(&self, translated: &[u8]) -> Option<Vec<u8>> {
        let size = translated.len() + self.texts.iter().map(|text| text.len()).sum::<usize>();
        let (mut body, mut copied) = (Vec::with_capacity(size), 0);
        for at in memmem::find_iter(translated, MARK) {
            let number = translated[at + MARK.len()..].split(|byte| *byte == b';').next()?;
            let text = self.texts.get(str::from_utf8(number).ok()?.parse::<usize>().ok()?)?;
            if translated[at - 1] == b'\\' {
                return None;
            }
            body.extend_from_slice(translated.get(copied..at)?);
            body.extend_from_slice(text);
            copied = at + MARK.len() + number.len() + 1;
        }
        body.extend_from_slice(translated.get(copied..)?);
        // Some providers refuse half an emoji. Most bodies have no such escape at all, which one search shows.
        let has_surrogates = mentions(&body, r"\u") && (mentions(&body, r"\ud") || mentions(&body, r"\uD"));
        Some(if has_surrogates { replace_lone_surrogates(&body).into_owned() } else { body })
    }
}

/// Whether the string that follows `before`, and begins with `first`, is a text that is sure not to be blank.
fn is_prose(before: &[u8], first: u8) -> bool {
    let name = before.strip_suffix(b"\"").and_then(|rest| rest.trim_ascii_end().strip_suffix(b":"));
    let is_text = name.is_some_and(|name| name.ends_with(br#""content""#) || name.ends_with(br#""text""#));
    // All spaces beyond ASCII begin with one of these bytes.
    is_text && !b" \\\xc2\xe1\xe2\xe3".contains(&first)
}
