//! Reads JSON that a model wrote in JavaScript's or Python's spelling, where there is only one reading.
//!
//! Each token is respelt by itself, and the result must then be strict JSON. So no comma, quote or bracket that is
//! missing is ever supplied, and numbers keep their digits.

use std::collections::BTreeSet;

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use serde::de::IgnoredAny;
use serde_json::Value;

/// Each of the others could be read in two ways, or is no JSON value at all.
const SYNTAX: ScannerOptions = ScannerOptions {
    allow_single_quoted_strings: true,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// What had to be changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Repair {
    /// `[1, 2,]`
    TrailingComma,
    /// `'text'`
    SingleQuotes,
    /// `{key: 1}`
    BareKey,
    /// `// text` or `/* text */`
    Comment,
    /// `True`, `False` or `None`
    PythonLiteral,
    /// An object or a list, written as a string that holds its JSON.
    EncodedTwice,
    /// `null` for a tool's arguments.
    NullArguments,
}

impl Repair {
    fn as_str(self) -> &'static str {
        match self {
            Self::TrailingComma => "a trailing comma",
            Self::SingleQuotes => "single quotes",
            Self::BareKey => "a bare key",
            Self::Comment => "a comment",
            Self::PythonLiteral => "a Python literal",
            Self::EncodedTwice => "JSON inside a string",
            Self::NullArguments => "null for no arguments",
        }
    }
}

/// Strict JSON, and what was changed to get it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Repaired {
    /// The value.
    pub json: String,
    /// Empty if it was strict as written.
    pub repairs: BTreeSet<Repair>,
}

/// The outcome's note on `repairs` to `what`.
pub fn note(what: &str, repairs: &BTreeSet<Repair>) -> String {
    format!("Repaired {what}: {}.", Vec::from_iter(repairs.iter().map(|repair| repair.as_str())).join(", "))
}

/// The object or list that begins `text`, and the bytes that it takes there.
pub fn leading(text: &str) -> Option<(Repaired, usize)> {
    let mut scanner = Scanner::new(text, &SYNTAX);
    let Repaired { mut json, mut repairs } = Repaired::default();
    let (mut depth, mut end) = (0_usize, 0);
    // The last two tokens as written, comments aside, and where the later one stands in `json`.
    let (mut before_last, mut last, mut place) = ("", "", 0..0);
    loop {
        let token = scanner.scan().ok()??;
        let written = &text[scanner.token_start()..scanner.token_end()];
        json += if depth > 0 { &text[end..scanner.token_start()] } else { "" };
        end = scanner.token_end();
        if let Token::CommentLine(comment) | Token::CommentBlock(comment) = token {
            // `// ... 40 more` stands for values that were left out.
            if comment.contains("...") || comment.contains('…') {
                return None;
            }
            repairs.insert(Repair::Comment);
            json.extend((depth > 0 && !json.ends_with(' ')).then_some(' '));
            continue;
        }
        depth += usize::from(matches!(written, "{" | "["));
        depth = depth.checked_sub(usize::from(matches!(written, "}" | "]"))).filter(|_| depth > 0)?;

        // What the last token was shows only now.
        let respelt = match written {
            ":" if !last.starts_with(['"', '\'', '{', '}', '[', ']', ',', ':']) => {
                Some((Repair::BareKey, Value::from(last).to_string()))
            }
            "}" | "]" if last == "," && !matches!(before_last, "{" | "[" | ",") => {
                Some((Repair::TrailingComma, String::new()))
            }
            _ => python_literal(last).map(|literal| (Repair::PythonLiteral, literal.to_owned())),
        };
        if let Some((repair, spelling)) = respelt {
            repairs.insert(repair);
            json.replace_range(place, &spelling);
        }

        let start = json.len();
        match token {
            Token::String(text) if written.starts_with('\'') => {
                repairs.insert(Repair::SingleQuotes);
                json += &Value::from(text).to_string();
            }
            _ => json += written,
        }
        (before_last, last, place) = (last, written, start..json.len());
        if depth == 0 {
            return serde_json::from_str::<IgnoredAny>(&json).is_ok().then_some((Repaired { json, repairs }, end));
        }
    }
}

fn python_literal(word: &str) -> Option<&'static str> {
    [("True", "true"), ("False", "false"), ("None", "null")]
        .into_iter()
        .find(|(own, _)| *own == word)
        .map(|(_, json)| json)
}

/// The object, list or truth value that is all of `text`.
pub fn whole(text: &str) -> Option<Repaired> {
    // A lone "None" may be a refusal in English.
    if let Some(json) = python_literal(text.trim()).filter(|json| *json != "null") {
        return Some(Repaired { json: json.into(), repairs: [Repair::PythonLiteral].into() });
    }
    let (repaired, end) = leading(text)?;
    text[end..].trim().is_empty().then_some(repaired)
}

/// A tool call's arguments as an object, if they are not one as written.
pub fn arguments(written: &str) -> Option<Repaired> {
    let written = written.trim();
    if written.starts_with('{') && serde_json::from_str::<IgnoredAny>(written).is_ok() {
        return None;
    }
    let decoded = serde_json::from_str::<String>(written).ok();
    let mut repaired = match decoded.as_deref().map_or(written, str::trim) {
        "null" | "None" => Repaired { json: "{}".into(), repairs: [Repair::NullArguments].into() },
        "" if decoded.is_some() => Repaired { json: "{}".into(), ..Repaired::default() },
        text => whole(text).filter(|repaired| repaired.json.starts_with('{'))?,
    };
    repaired.repairs.extend(decoded.map(|_| Repair::EncodedTwice));
    Some(repaired)
}
