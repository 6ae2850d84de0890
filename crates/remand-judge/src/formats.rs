//! String formats that the validator lacks, and looser ones for a schema that was generated from a type.
//!
//! JSON Schema's `date-time` demands an offset, yet pydantic gives that format to every `datetime`, even to one that
//! refuses an offset. Such a type has a parser of its own, so only what none would take is rejected here.

use std::sync::LazyLock;

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp};
use jsonschema::Validator;
use serde_json::json;

/// A format's name, and whether a text may be of it.
pub(crate) type Format = (&'static str, fn(&str) -> bool);

/// The validator's own need Unicode tables that a build may lack, and then reject every such name.
pub(crate) const INTERNATIONAL: [Format; 2] = [
    ("idn-email", |text| {
        static EMAIL: LazyLock<Option<Validator>> = LazyLock::new(|| built_in("email"));
        is_valid_in_any_script(EMAIL.as_ref(), text)
    }),
    ("idn-hostname", |text| {
        static HOSTNAME: LazyLock<Option<Validator>> = LazyLock::new(|| built_in("hostname"));
        is_valid_in_any_script(HOSTNAME.as_ref(), text)
    }),
];

pub(crate) const LENIENT: [Format; 6] = [
    ("date-time", |text| text.parse::<DateTime>().is_ok() || text.parse::<Timestamp>().is_ok()),
    ("time", |text| text.trim_end_matches(['Z', 'z']).parse::<Time>().is_ok()),
    ("duration", |text| text.parse::<Span>().is_ok()),
    ("uuid", is_uuid),
    ("email", is_email),
    ("uri", is_uri),
];

fn built_in(format: &str) -> Option<Validator> {
    jsonschema::options().offline().should_validate_formats(true).build(&json!({"format": format})).ok()
}

/// Whether `text` fits an ASCII format, with each visible character beyond ASCII taken for a letter.
fn is_valid_in_any_script(format: Option<&Validator>, text: &str) -> bool {
    let as_ascii = text.replace(|c: char| !(c.is_ascii() || c.is_whitespace() || c.is_control()), "a");
    format.is_some_and(|format| format.is_valid(&as_ascii.into()))
}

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
