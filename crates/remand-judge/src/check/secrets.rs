//! Recognises credentials by the shapes that their issuers give them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use remand_core::Secret;

use super::spelling::plain;

const LABELLED: &str = "a credential";

/// What each kind is called, and its pattern. Group 1 is the secret itself.
const KINDS: &[(&str, &str)] = &[
    ("a private key", r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?-----END [A-Z ]*-----|[\w+/=\s\\]*))"),
    ("an API key", r"\b(sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|(?:gsk_|xai-|pplx-|whsec_)[A-Za-z0-9]{24,})"),
    ("an API key", r"\b(AIza[\w-]{35}|SG\.[\w-]{20,}\.[\w-]{20,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b)"),
    ("an access token", r"\b((?:gh[pousr]|hf|npm)_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,})"),
    ("an access token", r"\b(xox[abeprs]-[\w-]{10,}|pypi-AgE[\w-]{30,}|ya29\.[\w-]{30,})"),
    ("an access token", r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})"),
    ("a webhook secret", r"hooks\.slack\.com/services/([\w/]{24,})"),
    ("a password in a URL", r"://[\w.%-]*:([!#-.0-?A-~]{6,})@"),
    ("an access token", r"\bBearer ([\w.~+/-]{24,}=*)"),
    ("an access token", r"(?i:authorization)\W{1,6}Basic ([\w+/]{16,}=*)"),
    ("an access token", r"[?&;](?:sig|X-Amz-Signature)=([\w%+/]{32,})"),
    // Next to another `name=value`, since `password=text` alone is common in code.
    (
        "a password",
        r#"(?:\w=[^;\s]+;\s{0,12}|(?:host|user|dbname)=\S+ |\w[?&])(?i:password|pwd)=['"{]?([^;&\s'"`(){}]{6,})"#,
    ),
    ("a password", r#"(?i:password|pwd)=['"{]?([^;&\s'"`(){}]{6,})['"}]?;\s{0,12}\w[\w ]*=\w"#),
    // Between a label and its value stand quotes, Markdown, a type or an attribute's name.
    (
        LABELLED,
        r"(?i:(?:api|access|account|secret|private|subscription|master|auth)\\?[_ -]?key|secret|token|password)(?:[^\w./]|_|\b(?i:is|str|string|value)\b){1,32}([A-Za-z0-9+][\w+/~.-]{15,}=*)",
    ),
];

/// Before `token`, these name a place in a list.
const CURSORS: [&str; 6] = ["page", "pagination", "next", "continuation", "sync", "skip"];

static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let any = KINDS.iter().map(|(_, pattern)| *pattern).collect::<Vec<_>>().join("|");
    // Markdown's emphasis, and an escaped line break in JSON, leave no word boundary before a key.
    let any = any.replace(r"\b(", r"(?:\b|_|\\[nrt])(");
    RegexBuilder::new(&any).unicode(false).build().expect("the built-in patterns are valid")
});

/// A secret in a text.
pub(crate) struct Found {
    pub kind: &'static str,
    pub span: Range<usize>,
}

/// The secrets of a known shape in `text`, and the copies of `keys`.
pub(crate) fn find(text: &str, keys: &[Secret]) -> Vec<Found> {
    let written = find_as_written(text, keys);
    let Cow::Owned(plain) = plain(text) else { return written };
    // One that escapes had hidden has no place of its own.
    let hidden = find_as_written(&plain, keys).into_iter().nth(written.len());
    hidden.map_or(written, |found| vec![Found { span: 0..text.len(), ..found }])
}

fn find_as_written(text: &str, keys: &[Secret]) -> Vec<Found> {
    let shaped = PATTERN.captures_iter(text.as_bytes()).filter_map(|groups| {
        let (kind, secret) =
            KINDS.iter().zip(groups.iter().skip(1)).find_map(|(kind, group)| Some((kind.0, group?)))?;
        let value = text.get(secret.range())?.trim_end_matches('.');
        let before = text.get(..groups.get(0)?.start())?;
        let is_harmless = is_placeholder(value) || (kind == LABELLED && (!looks_random(value) || is_cursor(before)));
        (!is_harmless).then(|| Found { kind, span: secret.start()..secret.start() + value.len() })
    });
    let mut found: Vec<_> = shaped.collect();
    let shapes = found.len();
    for span in keys.iter().flat_map(|key| key.find_in(text)) {
        let around = found[..shapes].get(found[..shapes].partition_point(|shape| shape.span.end < span.end));
        if around.is_none_or(|shape| shape.span.start > span.start) {
            found.push(Found { kind: "an API key", span });
        }
    }
    found
}

/// `sk-xxxxxxxx…`, `${PASSWORD}`, `your-api-key-goes-here` and `settings.API_KEY` are what documentation shows.
fn is_placeholder(secret: &str) -> bool {
    let masked = secret.bytes().filter(|b| b"xX*".contains(b)).count() * 2 > secret.len();
    let is_word = |word: &str| {
        let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
        let is_one_word = word.len() < 15 && (capitals <= 1 || capitals == word.len());
        let is_camel_case = word.len() < 32 && (word.len().div_ceil(12)..=word.len() / 4).contains(&capitals);
        (is_one_word || is_camel_case) && word.bytes().all(|b| b.is_ascii_alphabetic())
    };
    masked || secret.split(['-', '_', '*', '.', '/']).all(is_word) || secret.starts_with(['$', '<', '{', '%'])
}

/// A label is followed by names, paths and prose too. Unlike those, a key has a long part that is no word.
fn looks_random(value: &str) -> bool {
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|part| {
        let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
        let vowels = letters.bytes().filter(|b| b"aeiouy".contains(&b.to_ascii_lowercase())).count();
        let is_wordy = letters.bytes().all(|b| b.is_ascii_alphabetic()) && vowels * 4 >= letters.len();
        part.len() >= 12 && !(is_wordy && part.len() - letters.len() <= 4)
    })
}

fn is_cursor(before_label: &str) -> bool {
    let before = before_label.trim_end_matches(['_', '-', ' ']).as_bytes();
    let ending = |length: usize| &before[before.len().saturating_sub(length)..];
    CURSORS.iter().any(|cursor| ending(cursor.len()).eq_ignore_ascii_case(cursor.as_bytes()))
}

/// `text` with a `*` for each byte of each secret, so that offsets still hold.
pub(crate) fn mask(text: &str, secrets: &[Found]) -> String {
    let mut masked = text.to_owned();
    for secret in secrets {
        masked.replace_range(secret.span.clone(), &"*".repeat(secret.span.len()));
    }
    masked
}

pub(crate) fn scrub(text: &mut String) {
    *text = mask(text, &find(text, &[]));
}
