//! The paths of Bedrock and Vertex, and what each cloud refuses before its model sees a request.

use hyper::HeaderMap;
use hyper::header::HeaderValue;
use serde_json::Value;

/// A few of the betas that only Anthropic's own API has.
const OWN_BETAS: [&str; 3] = ["oauth-2025-04-20", "prompt-caching-scope-2026-01-05", "files-api-2025-04-14"];

/// The model in a path to Claude on Vertex, and whether the path is the one for streams.
pub(crate) fn vertex_claude(path: &str) -> Option<(&str, bool)> {
    let (_, last) = path.split_once("/publishers/anthropic/models/")?;
    match last.rsplit_once(':')? {
        (model, "rawPredict") => Some((model, false)),
        (model, "streamRawPredict") => Some((model, true)),
        _ => None,
    }
}

/// Turns a request to a cloud into the one that its model gets. Returns the headers for that, if they differ,
/// or why the cloud refuses it.
pub(crate) fn unwrap(path: &str, headers: &HeaderMap, body: &mut Value) -> Result<Option<HeaderMap>, String> {
    if path.ends_with("/endpoints/openapi/chat/completions") && !body["model"].as_str().is_some_and(|m| m.contains('/'))
    {
        return Err("The model must be given as <publisher>/<model>.".into());
    }
    let vertex = vertex_claude(path);
    if vertex.is_some() || (path.ends_with("/anthropic/v1/messages") && is_bedrocks(&body["model"])) {
        let lists = headers.get_all("anthropic-beta").iter().filter_map(|list| list.to_str().ok());
        if let Some(beta) = lists.flat_map(|list| list.split(',')).find(|beta| OWN_BETAS.contains(&beta.trim())) {
            return Err(format!("Unexpected value(s) `{beta}` for the `anthropic-beta` header."));
        }
    }
    let (Some((model, is_streamed)), Some(fields)) = (vertex, body.as_object_mut()) else { return Ok(None) };
    if fields.insert("model".into(), model.into()).is_some() {
        return Err("model: Extra inputs are not permitted".into());
    }
    if is_streamed != (fields.get("stream") == Some(&Value::Bool(true))) {
        return Err("stream: must be true for streamRawPredict, and only for that".into());
    }
    let version = match fields.remove("anthropic_version").as_ref().and_then(Value::as_str) {
        Some("vertex-2023-10-16") => "2023-06-01",
        Some("2026-10-21") => "2026-10-21",
        Some(other) => return Err(format!("anthropic_version: invalid version \"{other}\"")),
        None => return Err("anthropic_version: Field required".into()),
    };
    let mut headers = headers.clone();
    headers.insert("anthropic-version", HeaderValue::from_static(version));
    Ok(Some(headers))
}

/// Whether a request is signed with the AWS access key `key`. The signature itself is not checked.
pub(crate) fn is_signed_by(headers: &HeaderMap, key: &str) -> bool {
    let scope = headers.get("authorization").and_then(|value| value.to_str().ok());
    let scope = scope.and_then(|value| value.strip_prefix("AWS4-HMAC-SHA256 Credential="));
    scope.and_then(|scope| scope.split('/').next()) == Some(key)
}

fn is_bedrocks(model: &Value) -> bool {
    model.as_str().is_some_and(|model| model.contains("anthropic.claude"))
}
