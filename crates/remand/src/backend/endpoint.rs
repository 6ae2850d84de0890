//! One model at one provider, over HTTP.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Incoming};
use remand_core::dialect::{self, Head, MAX_REPLY_BYTES, Protocol, Reader, Rendered, Target, WireFormat};
use remand_core::provider::{KeyHeader, Profile};
use remand_core::{Class, Failure, Secret};
use serde_json::{Map, Value};

use super::{Backend, Request, Response, Stream};
use crate::support::error::with_causes;
use crate::support::memory::{MemoryBudget, Reservation};
use crate::support::net::Client;
use crate::{Fault, Shared};

/// How long a body may stay open after its terminator. Reading to the end lets the connection be reused.
const LINGER: Duration = Duration::from_millis(250);

const DELETE_TIMEOUT: Duration = Duration::from_secs(10);

/// A reply up to this size is covered by the limit on requests in hand.
const SMALL_REPLY_BYTES: usize = 16 << 10;

/// Signs a request, or adds to it, just before it is sent.
pub(crate) type RequestHook =
    Arc<dyn Fn(http::Request<Bytes>) -> BoxFuture<'static, Result<http::Request<Bytes>, Fault>> + Send + Sync>;

pub(super) struct Endpoint {
    target: Target,
    /// Where requests in the provider's own API go.
    url: Uri,
    /// Where a gateway client's requests go when they are passed on, by [`Protocol`].
    relay_urls: Vec<Uri>,
    base_url: String,
    headers: HeaderMap,
    key: Option<Secret>,
    hooks: Vec<RequestHook>,
}

impl Endpoint {
    pub(super) fn new(
        target: Target,
        base_url: &str,
        key: Option<(Secret, KeyHeader)>,
        hooks: Vec<RequestHook>,
        client: &Client,
    ) -> Result<Self, &'static str> {
        let url_of = |path: &str| {
            let url: Uri = target.profile.url(base_url, path).parse().ok()?;
            (matches!(url.scheme_str(), Some("http" | "https")) && !url.authority()?.as_str().contains('@'))
                .then_some(url)
        };
        // The URL is not quoted, since it may hold a password.
        let invalid =
            "its base URL must look like https://host/v1 or http://127.0.0.1:8000/v1, with no user name or password";
        let url = url_of(target.profile.api.path()).ok_or(invalid)?;
        let relay_urls = Protocol::ALL
            .into_iter()
            .map(|protocol| url_of(protocol.path()).ok_or(invalid))
            .collect::<Result<_, _>>()?;

        let mut headers = HeaderMap::new();
        // Set here, the client need not format it for every request.
        headers.extend(
            url.authority()
                .filter(|_| url.scheme_str() == Some("http"))
                .and_then(|host| Some((header::HOST, host.as_str().parse().ok()?))),
        );
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(header::USER_AGENT, super::USER_AGENT);
        for &(name, value) in target.profile.api.headers() {
            headers.insert(name, HeaderValue::from_static(value));
        }
        headers.extend(client.proxy_header(&url));
        if let Some((key, kind)) = &key {
            let (name, value) = match kind {
                KeyHeader::Bearer => (header::AUTHORIZATION, format!("Bearer {}", key.expose())),
                KeyHeader::Named(name) => (HeaderName::from_static(name), key.expose().to_owned()),
            };
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| "its key holds a line break or control character; copy it again")?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Self {
            target,
            url,
            relay_urls,
            base_url: base_url.to_owned(),
            headers,
            key: key.map(|(key, _)| key),
            hooks,
        })
    }

    pub(super) fn key(&self) -> Option<&Secret> {
        self.key.as_ref()
    }

    pub(super) fn profile(&self) -> &'static Profile {
        self.target.profile
    }

    pub(super) fn address(&self) -> String {
        self.relay_urls[Protocol::Chat as usize].to_string()
    }

    pub(super) fn extra_body(&self) -> &Map<String, Value> {
        &self.target.extra_body
    }

    async fn apply_hooks(&self, mut request: http::Request<Bytes>) -> Result<http::Request<Bytes>, Fault> {
        for hook in &self.hooks {
            request = hook(request).await.map_err(Fault::isolated)?;
        }
        Ok(request)
    }

    /// What the hooks put in headers, without a scheme such as `Bearer`. Any of it may be a key.
    fn added_values(&self, headers: &HeaderMap) -> Vec<Secret> {
        let added = headers.iter().filter(|(name, value)| self.headers.get(*name) != Some(value));
        added.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next()).map(Secret::from).collect()
    }

    fn render(&self, request: Request<'_>) -> Result<(http::Request<Bytes>, Rendered, bool), Failure> {
        let (mut rendered, is_as_written) = match request.passthrough {
            Some(passthrough) => passthrough.original.render(&self.target, request.changes(passthrough))?,
            None => (dialect::render(&self.target, request.instructions, request.messages, request.shape), false),
        };
        let mut outgoing = http::Request::new(Bytes::from(std::mem::take(&mut rendered.body)));
        *outgoing.method_mut() = Method::POST;
        *outgoing.uri_mut() = match rendered.format {
            WireFormat::Api(_) => self.url.clone(),
            WireFormat::Relayed(protocol) => self.relay_urls[protocol as usize].clone(),
        };
        *outgoing.headers_mut() = self.headers.clone();
        if let Some(passthrough) = request.passthrough {
            outgoing.headers_mut().extend(passthrough.own_header.clone());
            if is_as_written
                && passthrough
                    .intended_provider
                    .is_some_and(|intended_provider| intended_provider.name == self.profile().name)
            {
                outgoing.headers_mut().extend(passthrough.provider_headers.clone());
            }
        }
        Ok((outgoing, rendered, is_as_written))
    }

    /// Reads the reply to its end.
    async fn read(
        &self,
        request: Request<'_>,
        incoming: http::Response<Incoming>,
        Rendered { format, prefix, .. }: Rendered,
        is_as_written: bool,
        Stream(mut on_piece): Stream<'_>,
    ) -> Result<Response, Failure> {
        let (incoming, mut body) = incoming.into_parts();
        let head = Head { status: incoming.status.as_u16(), headers: incoming.headers, received: SystemTime::now() };
        let mut memory =
            request.passthrough.and_then(|passthrough| passthrough.memory.as_ref()).map(MemoryBudget::reservation);
        let mut reserve = |bytes| memory.as_mut().map_or(Ok(()), |memory| reserve(memory, bytes));
        // All at once where the length is known, or many large replies would each fail half read.
        reserve(body.size_hint().lower().min(MAX_REPLY_BYTES as u64) as usize)?;
        let mut reader = Reader::new(format, head);
        if is_as_written {
            reader.keep_wire();
        }
        loop {
            let is_done = reader.is_done();
            let frame = if is_done {
                tokio::time::timeout(LINGER, body.frame()).await.unwrap_or(None)
            } else {
                body.frame().await
            };
            match frame {
                Some(Ok(frame)) => {
                    reader.push(frame.into_data().unwrap_or_default(), &mut on_piece)?;
                    reserve(reader.held_bytes()).map_err(|failure| Failure { usage: reader.spent(), ..failure })?;
                }
                Some(Err(error)) if !is_done => {
                    return Err(reader.broken(&format!("the reply broke off: {}", with_causes(&error))));
                }
                _ => break,
            }
        }
        let (reply, head, wire) = reader.finish(&self.target.name, prefix, &mut on_piece)?;
        Ok(Response { head: Some(head), wire, memory, ..Response::new(reply) })
    }

    pub(super) async fn delete_item(&self, shared: &Shared, conversation: &str, item: &str) -> Result<(), String> {
        let is_id = |id: &str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let url = self.target.profile.url(&self.base_url, &format!("/conversations/{conversation}/items/{item}"));
        let mut request = http::Request::new(Bytes::new());
        *request.method_mut() = Method::DELETE;
        *request.uri_mut() =
            url.parse().ok().filter(|_| is_id(conversation) && is_id(item)).ok_or("an id is not valid")?;
        *request.headers_mut() = self.headers.clone();
        let fetch = async {
            let request = self.apply_hooks(request).await.map_err(|fault| fault.to_string())?;
            shared.client().fetch(request, 1 << 20).await
        };
        let reply = tokio::time::timeout(DELETE_TIMEOUT, fetch).await;
        let status = reply.map_err(|_| "no reply came")??.status();
        if status.is_success() { Ok(()) } else { Err(format!("HTTP {}", status.as_u16())) }
    }

    fn unreachable(&self, error: hyper_util::client::legacy::Error) -> Fault {
        let cause = with_causes(std::error::Error::source(&error).unwrap_or(&error));
        let host = self.url.authority().map_or("", |authority| authority.as_str());
        let message = format!("connection error: {host}: {cause}");
        Fault::from(Failure { is_unsent: error.is_connect(), ..Failure::new(Class::Transient, message) })
            .with_source(error)
    }
}

impl Backend for Endpoint {
    async fn send(&self, request: Request<'_>, stream: Stream<'_>) -> Result<Response, Fault> {
        let (mut outgoing, rendered, is_as_written) = self.render(request)?;
        let mut credentials = Vec::new();
        if !self.hooks.is_empty() {
            outgoing = Box::pin(self.apply_hooks(outgoing)).await?;
            credentials = self.added_values(outgoing.headers());
        }
        let incoming =
            request.shared.client().send(outgoing.map(Full::new)).await.map_err(|error| self.unreachable(error))?;
        let mut result = self.read(request, incoming, rendered, is_as_written, stream).await;
        // A model that serves one endpoint need not serve another.
        if let (Err(failure), Some(passthrough)) = (&mut result, request.passthrough) {
            let is_other_endpoint =
                matches!(passthrough.original.protocol(), Protocol::Responses | Protocol::Embeddings);
            failure.is_isolated |= is_other_endpoint && matches!(failure.status, Some(403 | 404));
        }
        if let Some(failure) = result.as_mut().err().filter(|_| !self.hooks.is_empty()) {
            credentials.iter().for_each(|credential| _ = credential.scrub(&mut failure.message));
            // The next request may carry another credential.
            failure.is_isolated |= matches!(failure.class, Class::Auth | Class::Quota);
        }
        Ok(result?)
    }
}

/// A reply takes twice its size: its pieces are held while they are joined.
fn reserve(memory: &mut Reservation, bytes: usize) -> Result<(), Failure> {
    if bytes <= SMALL_REPLY_BYTES || memory.grow_to(2 * bytes) {
        return Ok(());
    }
    Err(Failure::new(Class::Overloaded, "the server has no memory left for the reply"))
}
