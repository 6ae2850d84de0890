//! JSON as other programs write it.

mod object;
mod outline;

use std::borrow::Cow;

pub(crate) use object::{MAX_FIELDS, Object, Spans, inside, list_of};

/// `json` with each escape of half a surrogate pair replaced by that of U+FFFD. Its length is unchanged.
///
/// JavaScript writes `"\ud83d"` when it cuts a string inside an emoji. That is valid JSON, but no Rust string holds it.
pub fn replace_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    const ESCAPE_BYTES: usize = 6;
    let unit_at = |at: usize| {
        let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match unit_at(at) {
            Some(0xD800..0xDC00) if matches!(unit_at(at + ESCAPE_BYTES), Some(0xDC00..0xE000)) => 2 * ESCAPE_BYTES,
            Some(0xD800..0xE000) => {
                mended.to_mut()[at..at + ESCAPE_BYTES].copy_from_slice(br"\ufffd");
                ESCAPE_BYTES
            }
            _ => 2,
        };
    }
    mended
}

/// As [`serde_json::from_slice`], with half a surrogate pair read as U+FFFD.
///
/// # Errors
/// If `json` is not a `T`.
pub fn from_slice<T: serde::de::DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    // Checked at once, UTF-8 takes far less time than string by string.
    let parsed = simdutf8::basic::from_utf8(json).map_or_else(|_| serde_json::from_slice(json), serde_json::from_str);
    parsed.or_else(|error| match replace_lone_surrogates(json) {
        Cow::Owned(mended) => serde_json::from_slice(&mended),
        Cow::Borrowed(_) => Err(error),
    })
}

/// `value` as JSON text, in a buffer that starts with `capacity`.
pub(crate) fn to_vec(value: &(impl serde::Serialize + ?Sized), capacity: usize) -> Vec<u8> {
    let mut json = Vec::with_capacity(capacity);
    serde_json::to_writer(&mut json, value).expect("wire types have string keys, and a Vec takes any write");
    json
}

/// Adds a field to the JSON text of an `object` that has others, and none of this name.
pub(crate) fn append_field(object: &mut Vec<u8>, name: &str, value: &serde_json::Value) {
    object.pop();
    object.extend_from_slice(format!(",\"{name}\":{value}}}").as_bytes());
}

/// The items of a list, and none for anything else.
pub(crate) fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether `mark` occurs in a JSON text. It is far quicker than parsing, and says whether that is needed.
pub(crate) fn mentions(json: &[u8], mark: &str) -> bool {
    memchr::memmem::find(json, mark.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_half_is_replaced() {
        for (json, text) in [
            (r#""a\ud83d""#, "a\u{fffd}"),
            (r#""\uDE00b""#, "\u{fffd}b"),
            (r#""\ud83d\ud83d\ude00""#, "\u{fffd}😀"),
            (r#""\ud83d\n\\ud83d""#, "\u{fffd}\n\\ud83d"),
        ] {
            assert_eq!(from_slice::<String>(json.as_bytes()).unwrap(), text);
        }
        assert!(from_slice::<String>(br#""\ud83d\"#).is_err());
    }
}
