//! A `/v1/judge` elsewhere: another Remand's, or a hosted judge with the same API.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Uri, header};
use remand_core::dialect::Head;
use remand_core::recovery::{Route, RouteKind};
use remand_core::{Class, Failure, Message, Part, Secret};

use super::model::Kind;
use super::{Backend, Model, Request, Response, Stream};
use crate::support::env::variable_value;
use crate::{Error, Fault, Settings, Shared};

/// Marks a request that a `judge_url` sent. A server that would refer it further refuses it, so that one whose
/// `judge_url` is its own address does not call itself for ever.
pub const REFERRAL_HEADER: &str = "x-remand-referred";

/// Far more than the longest list of reasons.
const MAX_REPLY_BYTES: usize = 8 << 20;

pub(super) struct RemoteJudge {
    pub url: Uri,
    pub key: Option<Secret>,
    headers: HeaderMap,
}

impl Model {
    /// The judge at `judge_url`, if that is set. It is asked as a model is: its prompt is the
    /// request's JSON, and its reply the verdict's.
    pub(crate) fn remote_judge(settings: &Settings, shared: &Shared) -> Result<Option<Arc<Self>>, Error> {
        let Some(address) = &settings.judge_url else { return Ok(None) };
        let invalid = |problem: &str| Error::Settings(problem.into());
        if settings.judge_model.is_some() {
            return Err(invalid("`judge_url` and `judge_model` both name the judge; set only one of them"));
        }
        // Not quoted, since it may hold a password.
        let url = url(address).ok_or_else(|| {
            invalid("`judge_url` must look like https://host or http://127.0.0.1:8787, with no user name, password or query")
        })?;
        let key = settings.judge_api_key.clone();
        let key = key.or_else(|| variable_value("REMAND_JUDGE_API_KEY").map(Secret::from));

        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(header::USER_AGENT, super::USER_AGENT);
        headers.insert(REFERRAL_HEADER, HeaderValue::from_static("1"));
        if let Some(key) = &key {
            let mut value = HeaderValue::try_from(format!("Bearer {}", key.expose()))
                .map_err(|_| invalid("the judge's key holds a line break or control character; copy it again"))?;
            value.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, value);
        }
        let health = shared.health(&(url.to_string(), key.clone()), "");
        let route = Route::new("judge_url", RouteKind::Remote(health));
        Ok(Some(Self::new(route, Kind::Judge(Box::new(RemoteJudge { url, key, headers })))))
    }
}

/// Takes a server's address, with or without `/v1` or `/v1/judge`.
fn url(address: &str) -> Option<Uri> {
    let base = address.trim().trim_end_matches('/');
    let base = base.strip_suffix("/v1/judge").or(base.strip_suffix("/v1")).unwrap_or(base);
    let url: Uri = format!("{base}/v1/judge").parse().ok()?;
    (matches!(url.scheme_str(), Some("http" | "https")) && !base.contains(['@', '?', '#'])).then_some(url)
}

impl Backend for RemoteJudge {
    async fn send(&self, request: Request<'_>, _: Stream<'_>) -> Result<Response, Fault> {
        let body = match request.messages.first() {
            Some(Message::User { content }) => content.iter().filter_map(Part::text).collect(),
            _ => String::new(),
        };
        let mut outgoing = http::Request::new(Bytes::from(body));
        *outgoing.method_mut() = Method::POST;
        *outgoing.uri_mut() = self.url.clone();
        *outgoing.headers_mut() = self.headers.clone();

        let broken = |cause| Failure::new(Class::Transient, format!("connection error: {}: {cause}", self.url));
        let (incoming, body) =
            request.shared.client().fetch(outgoing, MAX_REPLY_BYTES).await.map_err(broken)?.into_parts();
        if incoming.status.is_success() {
            return Ok(Response::text(String::from_utf8_lossy(&body)));
        }
        let (status, headers) = (incoming.status.as_u16(), incoming.headers);
        Err(Failure::from_reply(&Head { status, headers, received: SystemTime::now() }, &body).into())
    }
}
