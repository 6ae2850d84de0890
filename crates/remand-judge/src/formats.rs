//! String formats as programs read them, for a schema that was generated from a type.
//!
//! JSON Schema's `date-time` demands an offset, yet pydantic gives that format to every `datetime`, even to one that
//! refuses an offset. Such a type has a parser of its own, so only what none would take is rejected here.

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp};

/// A format's name, and whether a text may be of it.
pub(crate) type Format = (&'static str, fn(&str) -> bool);

pub(crate) const LENIENT: [Format; 6] = [
    ("date-time", |text| text.parse::<DateTime>().is_ok() || text.parse::<Timestamp>().is_ok()),
    ("time", |text| text.trim_end_matches(['Z', 'z']).parse::<Time>().is_ok()),
    ("duration", |text| text.parse::<Span>().is_ok()),
    ("uuid", is_uuid),
    ("email", is_email),
    ("uri", is_uri),
];

fn is_uuid(text: &str) -> bool {
    let digits = text.trim_start_matches("urn:uuid:").trim_matches(['{', '}']).replace('-', "");
    digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// In any script.
fn is_email(text: &str) -> bool {
    text.rsplit_once('@').is_some_and(|(name, host)| !name.is_empty() && !host.is_empty() && !host.contains(' '))
}

/// URL parsers escape spaces and letters of other scripts themselves.
fn is_uri(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme))
}
