//! Streamable HTTP on our own client, so that proxies and certificates work as they do for providers.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use remand_core::json;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::NeverRetry;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse as Posted,
};
use sse_stream::{Sse, SseStream};

use super::MAX_REPLY_BYTES;
use crate::Shared;
use crate::backend::headers::ExtraHeaders;
use crate::support::error::with_causes;

/// One agent may serve many runs at once, and the SDK would queue all but 16 of their calls.
const MAX_CALLS_AT_ONCE: usize = 1024;
const EXCERPT_CHARS: usize = 200;
const SESSION_ID: &str = "mcp-session-id";

type Error = StreamableHttpError<io::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

pub(super) fn transport(url: &Uri, headers: &ExtraHeaders, shared: &Shared) -> StreamableHttpClientTransport<Http> {
    let mut config =
        StreamableHttpClientTransportConfig::with_uri(url.to_string()).max_concurrent_requests(MAX_CALLS_AT_ONCE);
    // By default the SDK keeps reconnecting while a call that is lost waits for its answer.
    config.retry_config = Arc::new(NeverRetry::default());
    let http = Http { url: url.clone(), headers: headers.clone(), shared: shared.clone() };
    StreamableHttpClientTransport::with_client(http, config)
}

/// A transport's error, without the SDK's wrapping.
pub(super) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    match error.downcast_ref() {
        Some(Error::Client(error)) => error.to_string(),
        _ => with_causes(error),
    }
}

#[derive(Clone)]
pub(super) struct Http {
    url: Uri,
    headers: ExtraHeaders,
    shared: Shared,
}

impl Http {
    async fn send(
        &self,
        method: Method,
        session: Option<Arc<str>>,
        headers: Headers,
        body: Vec<u8>,
    ) -> Result<Response<Limited<Incoming>>, Error> {
        let client = self.shared.client();
        let mut request = Request::builder()
            .method(method)
            .uri(&self.url)
            .header(header::ACCEPT, "application/json, text/event-stream")
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::USER_AGENT, concat!("remand/", env!("CARGO_PKG_VERSION")));
        if let Some(session) = &session {
            request = request.header(SESSION_ID, &**session);
        }
        let mut request = request.body(Full::new(Bytes::from(body))).map_err(|e| broken(&e))?;
        self.headers.add_to(request.headers_mut());
        request.headers_mut().extend(headers.into_iter().chain(client.proxy_header(&self.url)));

        let response =
            client.send(request).await.map_err(|error| broken(std::error::Error::source(&error).unwrap_or(&error)))?;
        // The server has not acted on the request, so the SDK may send it again in a new session.
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(Error::SessionExpired);
        }
        Ok(response.map(|body| Limited::new(body, MAX_REPLY_BYTES)))
    }
}

impl StreamableHttpClient for Http {
    type Error = io::Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Posted, Error> {
        let sent = serde_json::to_vec(&message)?;
        let (head, body) = self.send(Method::POST, session, headers, sent).await?.into_parts();
        let text_of = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let session = text_of(SESSION_ID).map(str::to_owned);
        let is_stream = text_of("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"));
        let request = match &message {
            ClientJsonRpcMessage::Request(request) => Some(request),
            _ if head.status.is_success() => return Ok(Posted::Accepted),
            _ => None,
        };
        if is_stream && head.status.is_success() {
            return Ok(Posted::Sse(events(body), session));
        }
        let body = body.collect().await.map_err(|error| broken(&*error))?.to_bytes();
        match (json::from_slice(&body), request) {
            // A server that turns a request away unread cannot name its id, but a POST has only one.
            (Ok(ServerJsonRpcMessage::Error(refusal)), Some(request)) => {
                let refusal = ServerJsonRpcMessage::error(refusal.error, Some(request.id.clone()));
                Ok(Posted::Json(refusal, session))
            }
            (Ok(reply), _) if head.status.is_success() => Ok(Posted::Json(reply, session)),
            _ => Err(unexpected(head.status, &body)),
        }
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.send(Method::DELETE, Some(session), headers, Vec::new()).await.map(drop)
    }

    /// Only resumes a call's stream. We need nothing that a server sends unasked.
    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<Events, Error> {
        let last_event = last_event.and_then(|id| HeaderValue::try_from(id).ok());
        let last_event = last_event.ok_or(Error::ServerDoesNotSupportSse)?;
        headers.insert(HeaderName::from_static("last-event-id"), last_event);
        let response = self.send(Method::GET, session, headers, Vec::new()).await?;
        if !response.status().is_success() {
            return Err(unexpected(response.status(), b""));
        }
        Ok(events(response.into_body()))
    }
}

fn events(body: Limited<Incoming>) -> Events {
    // The SDK drops an event that it cannot parse, and leaves its call waiting.
    let mend = |data: String| String::from_utf8_lossy(&json::replace_lone_surrogates(data.as_bytes())).into_owned();
    let events = SseStream::from_bytes_stream(body.into_data_stream().map_err(io::Error::other));
    events.map_ok(move |event| Sse { data: event.data.map(mend), ..event }).boxed()
}

fn broken(error: &(dyn std::error::Error + 'static)) -> Error {
    Error::Client(io::Error::other(with_causes(error)))
}

fn unexpected(status: StatusCode, body: &[u8]) -> Error {
    let advice = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "to send a bearer token, put `token_env=NAME` after the URL, and for another header `header_env=HEADER:NAME`".to_owned()
        }
        _ if status.is_server_error() => String::from_utf8_lossy(body).trim().chars().take(EXCERPT_CHARS).collect(),
        _ => "check that the URL is its streamable HTTP endpoint, which often ends in /mcp".into(),
    };
    Error::Client(io::Error::other(format!("it answered HTTP {status}; {advice}")))
}
