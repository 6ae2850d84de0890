//! Where one model's requests go.

use http::Uri;
use remand_core::dialect::{Protocol, Target, WireFormat};

use super::cloud::claude;

/// Parsed once, for every format that a request may be in.
pub(super) struct Urls {
    base: String,
    /// In the order of [`Protocol::ALL`]: for a whole reply, and for a stream.
    by_protocol: Vec<[Uri; 2]>,
}

impl Urls {
    pub(super) fn new(target: &Target, base: &str) -> Result<Self, &'static str> {
        let url = |protocol: Protocol, is_streamed| {
            let path = claude::vertex_path(target, is_streamed)?;
            let url = target.profile.url(base, path.as_deref().unwrap_or(protocol.path())).parse().ok();
            let is_usable = |url: &Uri| {
                matches!(url.scheme_str(), Some("http" | "https"))
                    && url.authority().is_some_and(|authority| !authority.as_str().contains('@'))
            };
            // The URL is not quoted, since it may hold a password.
            url.filter(is_usable).ok_or(
                "its base URL must look like https://host/v1 or http://127.0.0.1:8000/v1, with no user name or password",
            )
        };
        let both = |protocol| Ok([url(protocol, false)?, url(protocol, true)?]);
        let by_protocol = Protocol::ALL.into_iter().map(both).collect::<Result<_, &'static str>>()?;
        Ok(Self { base: base.to_owned(), by_protocol })
    }

    pub(super) fn get(&self, format: WireFormat, is_streamed: bool) -> &Uri {
        &self.by_protocol[format.protocol() as usize][usize::from(is_streamed)]
    }

    /// One that stands for all. Stored cache keys hold it.
    pub(super) fn any(&self) -> &Uri {
        self.get(Protocol::Chat.into(), false)
    }

    pub(super) fn base(&self) -> &str {
        &self.base
    }
}
