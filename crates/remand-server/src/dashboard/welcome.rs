//! What an empty dashboard shows: where to point a client, and a first request to copy.

use http::{HeaderMap, header};
use maud::{Markup, html};
use serde_json::json;

use super::session::Viewer;

pub(super) fn card(viewer: &Viewer, request: &HeaderMap) -> Markup {
    let address = address(request);
    let model = viewer.app.gateway.models_for(viewer.key.as_deref()).into_iter().next();
    let body = json!({"model": model.as_deref().unwrap_or("PROVIDER/MODEL"), "messages": [{"role": "user", "content": "Say hello."}]});
    let mut lines = vec![format!("curl {address}/v1/chat/completions"), "-H 'Content-Type: application/json'".into()];
    lines.extend(viewer.key.is_some().then(|| r#"-H "Authorization: Bearer $KEY""#.into()));
    lines.push(format!("-d '{}'", body.to_string().replace('\'', r"'\''")));
    html! {
        section.card.welcome {
            h2 { "No runs in this period" }
            p { "Give an OpenAI client the base URL " code.copy { (address) "/v1" } ", or an Anthropic client " code.copy { (address) } "." }
            p {
                "Or send a first request, and then reload this page."
                @if viewer.key.is_some() { " Set " code { "KEY" } " to your key first." }
                @if model.is_none() { " Put a model in place of " code { "PROVIDER/MODEL" } "." }
            }
            pre.copy { code { (lines.join(" \\\n  ")) } }
            p { "You can also " a href="/judge" { "try the judge" } "." }
        }
    }
}

/// The server as the browser reached it. It goes into a shell command, so only a plain host is taken.
fn address(request: &HeaderMap) -> String {
    let is_plain = |host: &&str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte));
    let host = request.get(header::HOST).and_then(|host| host.to_str().ok()).filter(is_plain);
    let is_secure = request.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    format!("{}://{}", if is_secure { "https" } else { "http" }, host.unwrap_or("HOST"))
}
