//! Headers that a user adds to the requests to a provider or an MCP server. Any value may be a key, so no error quotes one.

use http::{HeaderMap, HeaderName, HeaderValue};
use remand_core::Secret;

use crate::Provider;
use crate::support::env::variable_value;
use crate::support::key::KeyWriter;

pub(super) const ANTHROPIC_BETA: HeaderName = HeaderName::from_static("anthropic-beta");

/// The headers in which providers take a key or a token.
const CREDENTIALS: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];
/// These describe the connection and the bytes on it, which only the HTTP client knows.
const RESERVED: [&str; 6] =
    ["host", "connection", "content-length", "transfer-encoding", "content-encoding", "accept-encoding"];
const KEY_WORDS: [&str; 8] = ["auth", "key", "token", "secret", "password", "credential", "cookie", "signature"];

#[derive(Clone, Default)]
pub(super) struct ExtraHeaders(HeaderMap);

impl ExtraHeaders {
    pub(super) fn of_table(table: &Provider) -> Result<Self, String> {
        let mut headers = Self::default();
        table.headers.iter().try_for_each(|(name, value)| headers.insert(name, value.expose()))?;
        table.headers_env.iter().try_for_each(|(name, variable)| headers.insert_variable(name, variable))?;
        Ok(headers)
    }

    pub(super) fn insert(&mut self, name: &str, value: &str) -> Result<(), String> {
        let name = HeaderName::try_from(name.trim())
            .map_err(|_| "a header's name is one word of letters, digits and `-`, such as `x-team`")?;
        if RESERVED.contains(&name.as_str()) {
            return Err(format!("the header `{name}` is set by the HTTP client; leave it out"));
        }
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| format!("the header `{name}` holds a line break or control character; copy it again"))?;
        value.set_sensitive(true);
        match self.0.try_insert(&name, value) {
            Ok(None) => Ok(()),
            Ok(Some(_)) => Err(format!("the header `{name}` is given twice; keep one")),
            Err(_) => Err("there are too many headers".into()),
        }
    }

    pub(super) fn insert_variable(&mut self, name: &str, variable: &str) -> Result<(), String> {
        let value = variable_value(variable.trim());
        // The name is checked first, and the variable is not quoted: either may be a key in the wrong place.
        self.insert(name, value.as_deref().unwrap_or_default())?;
        value.map(drop).ok_or_else(|| format!("the variable named for the header `{}` is empty; set it", name.trim()))
    }

    /// Each replaces a header of its name, but Anthropic's betas add up.
    pub(super) fn add_to(&self, headers: &mut HeaderMap) {
        for (name, value) in &self.0 {
            let earlier = headers.get_all(name).iter().filter(|_| name == ANTHROPIC_BETA);
            let joined = Vec::from_iter(earlier.chain([value]).map(HeaderValue::as_bytes));
            let joined = (joined.len() > 1).then(|| HeaderValue::from_bytes(&joined.join(&b',')).ok()).flatten();
            headers.insert(name, joined.unwrap_or_else(|| value.clone()));
        }
    }

    pub(super) fn has_credential(&self) -> bool {
        has_credential(&self.0)
    }

    /// Masks every value in the error of the server that got them.
    pub(super) fn scrub(&self, message: &mut String) {
        let whole = self.0.values().map(|value| Secret::from(String::from_utf8_lossy(value.as_bytes())));
        whole.chain(self.keys()).for_each(|value| _ = value.scrub(message));
    }

    /// The values to mask wherever they turn up. A label such as a team's name may rightly stand in an answer.
    pub(super) fn keys(&self) -> impl Iterator<Item = Secret> {
        self.0.iter().filter(|(name, value)| is_key(name, value)).filter_map(|(_, value)| without_scheme(value))
    }

    /// What tells this customer from another, for a provider that has no other key.
    pub(super) fn identity(&self) -> Option<Secret> {
        self.keys().map(|key| key.expose().to_owned()).reduce(|one, next| one + " " + &next).map(Secret::from)
    }

    /// Writes them for the cache's key, since a header may choose a beta or a route. A new key changes no answer.
    pub(super) fn identify<'w>(&self, writer: &'w mut KeyWriter) -> &'w mut KeyWriter {
        let others = self.0.iter().filter(|(name, _)| !CREDENTIALS.contains(&name.as_str()));
        others.fold(writer, |writer, (name, value)| writer.text(name.as_str()).bytes(value.as_bytes()))
    }
}

pub(super) fn has_credential(headers: &HeaderMap) -> bool {
    CREDENTIALS.into_iter().any(|name| headers.contains_key(name))
}

/// A value without a scheme such as `Bearer`.
pub(super) fn without_scheme(value: &HeaderValue) -> Option<Secret> {
    value.to_str().ok()?.rsplit(' ').next().map(Secret::from)
}

/// Whether its name says so, or it holds a long run of letters and digits.
fn is_key(name: &HeaderName, value: &HeaderValue) -> bool {
    let mut runs = value.as_bytes().split(|byte| !byte.is_ascii_alphanumeric());
    KEY_WORDS.iter().any(|word| name.as_str().contains(word))
        || runs.any(|run| run.len() >= 12 && run.iter().any(u8::is_ascii_digit))
}
