//! Who may use the server.
//!
//! Without keys it listens on loopback only, but a web page can reach loopback too: by a plain
//! cross-site request, which shows in `Origin`, or by pointing its own name at 127.0.0.1, which
//! shows in `Host`.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::response::Response;
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, header};
use remand::internal::KeyHash;
use remand::internal::gateway::{ApiKey, Gateway, Problem, Protocol};

use crate::{App, reply};

#[derive(Debug)]
pub(crate) struct Access(HashMap<KeyHash, Arc<ApiKey>>);

impl Access {
    /// The gateway's named keys, and these without a name. A key that is among both has its name and its limits.
    pub(crate) fn new(gateway: &Gateway, unnamed: &[&str]) -> Result<Self, remand::Error> {
        let unnamed = unnamed.iter().map(|key| key.trim()).filter(|key| !key.is_empty()).map(ApiKey::unnamed);
        Ok(Self(unnamed.chain(gateway.named_keys()?).map(|key| (key.tenant.key_hash(), Arc::new(key))).collect()))
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Arc<ApiKey>> {
        self.0.values()
    }

    pub(crate) fn find(&self, hash: KeyHash) -> Option<Arc<ApiKey>> {
        self.0.get(&hash).cloned()
    }

    /// The key that came with a request, or `None` on a server without keys.
    pub(crate) fn admit(&self, headers: &HeaderMap) -> Result<Option<Arc<ApiKey>>, Problem> {
        if self.is_open() {
            return check_host(headers).and_then(|()| check_origin(headers)).map(|()| None);
        }
        let text = |name| headers.get(name).and_then(|value: &http::HeaderValue| value.to_str().ok());
        let bearer = text("authorization")
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let mut sent = bearer.map(|(_, key)| key).into_iter().chain(text("x-api-key"));
        let key = sent.find_map(|key| self.find(KeyHash::of(key.trim())));
        let refusal = || {
            Problem::new(
                401,
                "invalid_api_key",
                "send one of the server's keys, as `Authorization: Bearer KEY` or `x-api-key: KEY`",
            )
        };
        key.map(Some).ok_or_else(refusal)
    }
}

fn check_host(headers: &HeaderMap) -> Result<(), Problem> {
    let is_loopback = |host: &[u8]| {
        let authority = Authority::try_from(host).ok()?;
        let host = authority.host().trim_matches(['[', ']']);
        Some(host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()))
    };
    match headers.get(header::HOST) {
        Some(host) if is_loopback(host.as_bytes()) != Some(true) => Err(Problem::new(
            403,
            "foreign_host",
            "without keys this server answers only as localhost; set REMAND_API_KEYS to use another name",
        )),
        _ => Ok(()),
    }
}

/// Refuses a request that a page of another site made.
pub(crate) fn check_origin(headers: &HeaderMap) -> Result<(), Problem> {
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
    let site = origin.to_str().ok().and_then(|origin| origin.split_once("://")).map(|(_, site)| site);
    match (site, headers.get(header::HOST)) {
        (Some(site), Some(host)) if host == site => Ok(()),
        _ => Err(Problem::new(403, "foreign_origin", "a page of another site may not use this server")),
    }
}

/// The caller of a handler, once admitted.
pub(crate) struct Caller(pub Option<Arc<ApiKey>>);

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        app.access.admit(&parts.headers).map(Self).map_err(|problem| reply::refusal(&problem, Protocol::Chat))
    }
}
