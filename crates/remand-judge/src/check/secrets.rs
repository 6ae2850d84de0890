//! Recognises credentials by the shapes that their issuers give them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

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
    (
        "a credential",
        r#"(?i:api[_ -]?key|secret|access[_ -]?key|_token|password)\\?["']? ?(?:[:=]|is) ?\\?["']?([\w+/-]{20,}=*)"#,
    ),
];

static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let any = KINDS.iter().map(|(_, pattern)| *pattern).collect::<Vec<_>>().join("|");
    // An escaped line break in JSON leaves no word boundary before a key.
    let any = any.replace(r"\b(", r"(?:\b|\\[nrt])(");
    RegexBuilder::new(&any).unicode(false).build().expect("the built-in patterns are valid")
});

pub(crate) struct Secret {
    pub kind: &'static str,
    pub span: Range<usize>,
}

pub(crate) fn find(text: &str) -> Vec<Secret> {
    let secrets = PATTERN.captures_iter(text.as_bytes()).filter_map(|groups| {
        let (kind, secret) =
            KINDS.iter().zip(groups.iter().skip(1)).find_map(|(kind, group)| Some((kind.0, group?)))?;
        (!is_placeholder(text.get(secret.range())?)).then(|| Secret { kind, span: secret.range() })
    });
    secrets.collect()
}

/// `sk-xxxxxxxx…`, `${PASSWORD}` and `your-api-key-goes-here` are what documentation shows.
fn is_placeholder(secret: &str) -> bool {
    let is_words = |letter: fn(&u8) -> bool| secret.bytes().all(|b| letter(&b) || b"-_*".contains(&b));
    let masked = secret.bytes().filter(|b| b"xX*".contains(b)).count() * 2 > secret.len();
    let spelt_out = secret.split(['-', '_']).all(|word| word.len() < 15)
        && (is_words(u8::is_ascii_lowercase) || is_words(u8::is_ascii_uppercase));
    masked || spelt_out || secret.starts_with(['$', '<', '{'])
}

/// `text` with a `*` for each byte of each secret, so that offsets still hold.
pub(crate) fn mask(text: &str, secrets: &[Secret]) -> String {
    let mut masked = text.to_owned();
    for secret in secrets {
        masked.replace_range(secret.span.clone(), &"*".repeat(secret.span.len()));
    }
    masked
}

pub(crate) fn scrub(text: &mut String) {
    *text = mask(text, &find(text));
}
