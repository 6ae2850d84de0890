//! How a Messages request differs from one of Claude's hosts to the next.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request};
use remand_core::dialect::Target;
use remand_core::model_id::claude_version;
use remand_core::provider::{Cloud, Profile, ProviderApi};
use remand_core::{Class, Failure};
use serde_json::value::{RawValue, to_raw_value};

use crate::backend::headers::ANTHROPIC_BETA;

const VERSION: &str = "anthropic-version";
const FIRST_VERSION: &str = "2023-06-01";

/// The starts of the betas that only Anthropic's own API has. A cloud refuses a whole request for naming one, and
/// clients such as Claude Code name them whether they use them or not.
const NOT_IN_CLOUDS: &[&str] = &[
    "advisor-tool-",
    "code-execution-",
    "extended-cache-ttl-",
    "fast-mode-",
    "files-api-",
    "mcp-client-",
    "message-threads-",
    "oauth-",
    "prompt-caching-",
    "redact-thinking-",
    "server-side-fallback-",
    "skills-",
    "web-fetch-",
];

/// The headers of a gateway's client that `target` gets. The client wrote them for the provider `intended`.
pub(in crate::backend) fn client_headers(theirs: &HeaderMap, intended: &Profile, target: &Target) -> HeaderMap {
    let profile = target.profile;
    let mut headers = if intended.name == profile.name { theirs.clone() } else { HeaderMap::new() };
    if profile.api != ProviderApi::Messages || (intended.name == profile.name && profile.cloud.is_none()) {
        return headers;
    }
    // The version and the betas say how to read the body, so they go wherever the body goes.
    headers.remove(VERSION);
    // Bedrock has later versions only for later models.
    let is_early = profile.cloud == Some(Cloud::Aws) && claude_version(&target.model).is_some_and(|v| v < (4, 7));
    if let Some(version) = theirs.get(VERSION).filter(|_| !is_early) {
        headers.insert(VERSION, version.clone());
    }
    let lists = theirs.get_all(ANTHROPIC_BETA).iter().filter_map(|list| list.to_str().ok());
    let betas = lists.flat_map(|list| list.split(',')).map(str::trim).filter(|beta| !beta.is_empty());
    let betas =
        Vec::from_iter(betas.filter_map(|beta| if profile.cloud.is_some() { in_cloud(beta) } else { Some(beta) }));
    headers.remove(ANTHROPIC_BETA);
    if let Some(list) = HeaderValue::try_from(betas.join(",")).ok().filter(|list| !list.is_empty()) {
        headers.insert(ANTHROPIC_BETA, list);
    }
    headers
}

/// A beta's name in the clouds, if they have it.
fn in_cloud(beta: &str) -> Option<&str> {
    match beta {
        "advanced-tool-use-2025-11-20" => Some("tool-search-tool-2025-10-19"),
        _ => Some(beta).filter(|_| !NOT_IN_CLOUDS.iter().any(|start| beta.starts_with(start))),
    }
}

fn is_on_vertex(target: &Target) -> bool {
    target.profile.cloud == Some(Cloud::Google) && target.profile.api == ProviderApi::Messages
}

/// The path after the profile's prefix, if this is Claude on Vertex.
pub(in crate::backend) fn vertex_path(target: &Target, is_streamed: bool) -> Result<Option<String>, &'static str> {
    if !is_on_vertex(target) {
        return Ok(None);
    }
    // A gateway's client chooses the name, and must not steer our token to another path with it.
    if !target.model.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte)) {
        return Err("Claude's name there has only letters, digits and `-_.@`, as in `claude-haiku-4-5@20251001`");
    }
    Ok(Some(format!("/{}:{}", target.model, if is_streamed { "streamRawPredict" } else { "rawPredict" })))
}

/// Vertex takes the model in the URL and the version in the body. If this changes a request, it returns whether that
/// asks for a stream.
pub(in crate::backend) fn adapt(target: &Target, request: &mut Request<Bytes>) -> Result<Option<bool>, Failure> {
    if !is_on_vertex(target) {
        return Ok(None);
    }
    let version = request.headers_mut().remove(VERSION);
    let version = version.as_ref().and_then(|version| version.to_str().ok());
    let version = version.filter(|version| *version != FIRST_VERSION).unwrap_or("vertex-2023-10-16");
    let rewrite = || {
        let version = to_raw_value(version)?;
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(request.body())?;
        fields.remove("model");
        fields.entry("anthropic_version".into()).or_insert(&version);
        let is_streamed = fields.get("stream").is_some_and(|stream| stream.get() == "true");
        serde_json::to_vec(&fields).map(|body| (body, is_streamed))
    };
    let (body, is_streamed) = rewrite().map_err(|error| Failure {
        is_unsent: true,
        ..Failure::new(Class::BadRequest, format!("the request was not sent: it is not a JSON object: {error}"))
    })?;
    *request.body_mut() = body.into();
    Ok(Some(is_streamed))
}
