//! One model at one provider, over HTTP.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Incoming};
use remand_core::dialect::{self, Head, MAX_REPLY_BYTES, Protocol, Reader, Rendered, Target};
use remand_core::provider::{KeyHeader, Profile};
use remand_core::relay::{Changes, Original};
use remand_core::{Class, Failure, Secret, Unsupported};
use serde_json::{Map, Value};

use super::cloud::{Credentials, Lease, claude};
use super::headers::{self, ExtraHeaders};
use super::urls::Urls;
use super::{Backend, Request, Response, Stream};
use crate::support::error::with_causes;
use crate::support::key::KeyWriter;
use crate::support::lock;
use crate::support::memory::{MemoryBudget, Reservation};
use crate::support::net::Client;
use crate::{Fault, Shared};

/// How long a body may stay open after its terminator. Reading to the end lets the connection be reused.
const LINGER: Duration = Duration::from_millis(250);

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// A reply up to this size is covered by the limit on requests in hand.
const SMALL_REPLY_BYTES: usize = 16 << 10;

/// Signs a request, or adds to it, just before it is sent.
pub(crate) type RequestHook =
    Arc<dyn Fn(http::Request<Bytes>) -> BoxFuture<'static, Result<http::Request<Bytes>, Fault>> + Send + Sync>;

/// What a provider's requests carry beside their body.
pub(super) struct Access {
    pub key: Option<(Secret, KeyHeader)>,
    pub headers: ExtraHeaders,
    pub hooks: Vec<RequestHook>,
    /// A cloud's, in place of a key.
    pub credentials: Option<Credentials>,
}

pub(super) struct Endpoint {
    target: Target,
    urls: Urls,
    headers: HeaderMap,
    access: Access,
}

impl Endpoint {
    pub(super) fn new(target: Target, base_url: &str, access: Access, client: &Client) -> Result<Self, &'static str> {
        let urls = Urls::new(&target, base_url)?;
        let url = urls.any();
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
        headers.extend(client.proxy_header(url));
        if let Some((key, kind)) = &access.key {
            let (name, value) = match kind {
                KeyHeader::Bearer => (header::AUTHORIZATION, format!("Bearer {}", key.expose())),
                KeyHeader::Named(name) => (HeaderName::from_static(name), key.expose().to_owned()),
            };
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| "its key holds a line break or control character; copy it again")?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Self { target, urls, headers, access })
    }

    pub(super) fn key(&self) -> Option<&Secret> {
        self.access.key.as_ref().map(|(key, _)| key)
    }

    pub(super) fn profile(&self) -> &'static Profile {
        self.target.profile
    }

    /// Writes all but its name that decides which answers it gives.
    pub(super) fn identify<'w>(&self, writer: &'w mut KeyWriter) -> &'w mut KeyWriter {
        let writer = writer.text(self.profile().name).text(&self.urls.any().to_string()).json(self.extra_body());
        self.access.headers.identify(writer)
    }

    pub(super) fn extra_body(&self) -> &Map<String, Value> {
        &self.target.extra_body
    }

    /// Lets the hooks change a request, and then adds the cloud's credentials, since a signature must come last.
    async fn authorize(&self, mut request: http::Request<Bytes>) -> Result<(http::Request<Bytes>, Added), Fault> {
        let mut added = Added::default();
        if !self.access.hooks.is_empty() {
            let before = request.headers().clone();
            for hook in &self.access.hooks {
                request = hook(request).await.map_err(Fault::isolated)?;
            }
            let new = request.headers().iter().filter(|(name, value)| before.get(*name) != Some(value));
            added.by_hooks.extend(new.filter_map(|(_, value)| headers::without_scheme(value)));
        }
        if let Some(credentials) = &self.access.credentials
            && !headers::has_credential(request.headers())
        {
            added.lease = Some(credentials.authorize(&mut request).await?);
        }
        Ok((request, added))
    }

    /// Masks what the request carried in its failure, and weighs a refusal of that.
    fn review(&self, added: Added, failure: &mut Failure) {
        if let Some(lease) = added.lease {
            lease.review(failure);
        }
        added.by_hooks.iter().for_each(|value| _ = value.scrub(&mut failure.message));
        self.access.headers.scrub(&mut failure.message);
        // The next request may carry another credential.
        failure.is_isolated |= !self.access.hooks.is_empty() && matches!(failure.class, Class::Auth | Class::Quota);
    }

    fn render(&self, request: Request<'_>) -> Result<Rendered, Failure> {
        let Request { instructions, messages, shape, unsupported, .. } = request;
        match request.passthrough {
            Some(passthrough) => passthrough.original.render(&self.target, request.changes(passthrough)),
            None => Ok(dialect::render(&self.target, instructions, messages, shape, unsupported)),
        }
    }

    /// Notes in `failure` what the model does not take, if its error says so.
    fn diagnose(&self, request: Request<'_>, failure: &mut Failure) {
        let without = |more: Option<Unsupported>| {
            let unsupported = &Vec::from_iter(request.unsupported.iter().copied().chain(more));
            self.render(Request { unsupported, ..request }).ok()
        };
        let unsupported = dialect::diagnose(failure, without);
        failure.reply.iter_mut().for_each(|reply| reply.unsupported = unsupported);
    }

    /// Takes the body out of `rendered`.
    fn prepare(&self, request: Request<'_>, rendered: &mut Rendered) -> Result<http::Request<Bytes>, Failure> {
        let mut outgoing = http::Request::new(Bytes::from(std::mem::take(&mut rendered.body)));
        *outgoing.method_mut() = Method::POST;
        *outgoing.headers_mut() = self.headers.clone();
        if let Some(passthrough) = request.passthrough {
            outgoing.headers_mut().extend(passthrough.own_header.clone());
            if let Some(intended_provider) = passthrough.intended_provider.filter(|_| rendered.is_as_written()) {
                let theirs = &passthrough.provider_headers;
                outgoing.headers_mut().extend(claude::client_headers(theirs, intended_provider, &self.target));
            }
        }
        self.access.headers.add_to(outgoing.headers_mut());
        let is_streamed = claude::adapt(&self.target, &mut outgoing)?.unwrap_or(request.shape.stream);
        *outgoing.uri_mut() = self.urls.get(rendered.format, is_streamed).clone();
        Ok(outgoing)
    }

    /// Reads the reply to its end.
    async fn read(
        &self,
        request: Request<'_>,
        incoming: http::Response<Incoming>,
        rendered: Rendered,
        Stream(mut on_piece): Stream<'_>,
    ) -> Result<Response, Failure> {
        let (incoming, mut body) = incoming.into_parts();
        let head = Head { status: incoming.status.as_u16(), headers: incoming.headers, received: SystemTime::now() };
        let mut memory =
            request.passthrough.and_then(|passthrough| passthrough.memory.as_ref()).map(MemoryBudget::reservation);
        let mut reserve = |bytes| memory.as_mut().map_or(Ok(()), |memory| reserve(memory, bytes));
        // All at once where the length is known, or many large replies would each fail half read.
        reserve(body.size_hint().lower().min(MAX_REPLY_BYTES as u64) as usize)?;
        let mut reader = Reader::new(rendered.format, head);
        if rendered.keeps_wire() {
            reader.keep_wire();
        }
        if rendered.hides_usage {
            reader.hide_usage();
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
        let (reply, head, wire) = reader.finish(&self.target.name, rendered.prefix, &mut on_piece)?;
        Ok(Response { head: Some(head), wire, adjusted: rendered.adjusted, memory, ..Response::new(reply) })
    }

    pub(super) async fn delete_item(&self, shared: &Shared, conversation: &str, item: &str) -> Result<(), String> {
        let is_id = |id: &str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_id(conversation) || !is_id(item) {
            return Err("an id is not valid".into());
        }
        let path = format!("/conversations/{conversation}/items/{item}");
        self.fetch(shared, Method::DELETE, &path, HeaderMap::new(), Vec::new()).await.map(drop)
    }

    /// The clouds count tokens at addresses of their own, if at all.
    pub(super) async fn count_tokens(
        &self,
        shared: &Shared,
        original: &Original,
        changes: Changes<'_>,
        headers: &HeaderMap,
    ) -> Option<u64> {
        let can_count = self.profile().serves(Protocol::Messages) && self.profile().cloud.is_none();
        let body = can_count.then(|| original.render(&self.target, changes))?.ok()?.body;
        let reply = self.fetch(shared, Method::POST, "/messages/count_tokens", headers.clone(), body).await.ok()?;
        serde_json::from_slice::<Value>(&reply).ok()?["input_tokens"].as_u64()
    }

    /// Makes one small request that is no part of drafting.
    async fn fetch(
        &self,
        shared: &Shared,
        method: Method,
        path: &str,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Bytes, String> {
        let mut request = http::Request::new(Bytes::from(body));
        *request.method_mut() = method;
        *request.uri_mut() =
            self.target.profile.url(self.urls.base(), path).parse().map_err(|_| "its URL is not valid")?;
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().extend(headers);
        self.access.headers.add_to(request.headers_mut());
        let fetch = async {
            let (request, _) = self.authorize(request).await.map_err(|fault| fault.to_string())?;
            shared.client().fetch(request, 1 << 20).await
        };
        let reply = tokio::time::timeout(FETCH_TIMEOUT, fetch).await.map_err(|_| "no reply came")??;
        if reply.status().is_success() {
            Ok(reply.into_body())
        } else {
            Err(format!("HTTP {}", reply.status().as_u16()))
        }
    }

    fn unreachable(&self, error: hyper_util::client::legacy::Error) -> Fault {
        let cause = with_causes(std::error::Error::source(&error).unwrap_or(&error));
        let host = self.urls.any().authority().map_or("", |authority| authority.as_str());
        let message = format!("connection error: {host}: {cause}");
        Fault::from(Failure { is_unsent: error.is_connect(), ..Failure::new(Class::Transient, message) })
            .with_source(error)
    }
}

impl Backend for Endpoint {
    async fn send(&self, request: Request<'_>, stream: Stream<'_>) -> Result<Response, Fault> {
        let mut rendered = self.render(request)?;
        let mut outgoing = self.prepare(request, &mut rendered)?;
        let mut added = Added::default();
        if !self.access.hooks.is_empty() || self.access.credentials.is_some() {
            (outgoing, added) = Box::pin(self.authorize(outgoing)).await?;
        }
        let incoming =
            request.shared.client().send(outgoing.map(Full::new)).await.map_err(|error| self.unreachable(error))?;
        let is_other_endpoint =
            matches!(rendered.format.protocol(), Protocol::Responses | Protocol::Embeddings | Protocol::Compaction);
        let endpoint = rendered.format.protocol().path();
        if let Some(headers) = request.passthrough.and_then(|passthrough| passthrough.reply_headers.as_ref()) {
            lock(headers).clone_from(incoming.headers());
        }
        let mut result = self.read(request, incoming, rendered, stream).await;
        if let Err(failure) = &mut result {
            self.diagnose(request, failure);
            failure.reply.iter_mut().for_each(|reply| reply.endpoint = endpoint);
            // A model that serves one endpoint need not serve another.
            failure.is_isolated |= is_other_endpoint && matches!(failure.status, Some(403 | 404));
            self.review(added, failure);
        }
        Ok(result?)
    }
}

/// The credentials that one request was given.
#[derive(Default)]
struct Added {
    /// What the hooks put in headers. Any of it may be a key.
    by_hooks: Vec<Secret>,
    lease: Option<Lease>,
}

/// A reply takes twice its size: its pieces are held while they are joined.
fn reserve(memory: &mut Reservation, bytes: usize) -> Result<(), Failure> {
    if bytes <= SMALL_REPLY_BYTES || memory.grow_to(2 * bytes) {
        return Ok(());
    }
    Err(Failure::new(Class::Overloaded, "the server has no memory left for the reply"))
}
