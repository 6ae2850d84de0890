//! One entry of the setting `mcp`: a command line, or a URL.

use http::Uri;

use crate::backend::headers::ExtraHeaders;
use crate::support::env::variable_value;

const URL_FORM: &str = "write `https://host/mcp`, and after it any of `token_env=VARIABLE` for a bearer token, \
                        `header=NAME:VALUE` and `header_env=NAME:VARIABLE`";

pub(super) enum Address {
    Command(String),
    Url { url: Uri, headers: ExtraHeaders },
}

impl Address {
    /// No error quotes `text`, which may hold a password.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let first = text.split_whitespace().next().ok_or("it is empty; give a command line or a URL")?;
        let is_url =
            first.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphabetic()));
        if !is_url {
            return Ok(Self::Command(text.to_owned()));
        }
        let url = first.parse().ok().filter(|url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.authority().is_some_and(|authority| !authority.as_str().contains('@'))
        });
        let url = url.ok_or_else(|| format!("its URL cannot be used; {URL_FORM}"))?;
        Ok(Self::Url { url, headers: headers(&text.trim_start()[first.len()..])? })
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

/// The words after a URL.
fn headers(options: &str) -> Result<ExtraHeaders, String> {
    let unusable = || format!("its URL cannot be used; {URL_FORM}");
    let mut headers = ExtraHeaders::default();
    for option in shlex::split(options).ok_or_else(unusable)? {
        let (kind, value) = option.split_once('=').ok_or_else(unusable)?;
        match (kind, value.split_once(':')) {
            ("token_env", _) => {
                let token =
                    variable_value(value).ok_or("the variable that `token_env` names holds no token; set it")?;
                headers.insert("authorization", &format!("Bearer {}", token.trim()))?;
            }
            ("header", Some((name, value))) => headers.insert(name, value)?,
            ("header_env", Some((name, variable))) => headers.insert_variable(name, variable)?,
            _ => return Err(unusable()),
        }
    }
    Ok(headers)
}
