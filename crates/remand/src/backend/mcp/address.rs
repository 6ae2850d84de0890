//! One entry of the setting `mcp`: a command line, or a URL.

use http::{HeaderValue, Uri};
use remand_core::Secret;

use crate::support::env::variable_value;

const URL_FORM: &str = "write `https://host/mcp`, or `https://host/mcp token_env=NAME` to send the \
                        variable NAME as a bearer token";

pub(super) enum Address {
    Command(String),
    Url { url: Uri, token: Option<Secret> },
}

impl Address {
    /// No error quotes `text`, which may hold a password.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut words = text.split_whitespace();
        let first = words.next().ok_or("it is empty; give a command line or a URL")?;
        let is_url =
            first.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphabetic()));
        if !is_url {
            return Ok(Self::Command(text.to_owned()));
        }
        let url = first.parse().ok().filter(|url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.authority().is_some_and(|authority| !authority.as_str().contains('@'))
        });
        let variable = words.next().map(|word| word.strip_prefix("token_env="));
        match (url, variable, words.next()) {
            (Some(url), None, _) => Ok(Self::Url { url, token: None }),
            (Some(url), Some(Some(variable)), None) => Ok(Self::Url { url, token: Some(token(variable)?) }),
            _ => Err(format!("its URL cannot be used; {URL_FORM}")),
        }
    }

    /// The program or the host: enough to tell servers apart, without the arguments and paths that hold keys.
    pub(super) fn short_name(&self) -> &str {
        match self {
            Self::Command(line) => {
                let program = line.split_whitespace().next().filter(|word| !word.contains('='));
                program.map_or("a command", |program| program.trim_matches(['"', '\'']))
            }
            Self::Url { url, .. } => url.authority().map_or("", |authority| authority.as_str()),
        }
    }
}

fn token(variable: &str) -> Result<Secret, String> {
    variable_value(variable)
        .map(Secret::from)
        .filter(|token| HeaderValue::try_from(token.expose()).is_ok())
        .ok_or_else(|| "the variable that `token_env` names holds no token; set it".into())
}
