use remand_mock::{Mock, Reply, Script};
use serde_json::{Value, json};

use crate::client::{Call, prompt};

const VERTEX: &str = "/v1/projects/p/locations/global/publishers/anthropic/models/claude-opus-5";

#[test]
fn a_cloud_refuses_what_is_written_for_anthropics_own_api() {
    let mock = Mock::start([Reply::text("4")]).unwrap();
    let (whole, stream) = (format!("{VERTEX}:rawPredict"), format!("{VERTEX}:streamRawPredict"));
    let version = || json!({"anthropic_version": "vertex-2023-10-16"});
    for (path, beta, mut body, refusal) in [
        (&*whole, "", version(), None),
        (&whole, "", json!({}), Some("anthropic_version")),
        (&whole, "", json!({"anthropic_version": "2023-06-01"}), Some("invalid version")),
        (&whole, "", json!({"anthropic_version": "vertex-2023-10-16", "model": "m"}), Some("model: Extra")),
        (&stream, "", version(), Some("stream")),
        (&whole, "a,oauth-2025-04-20", version(), Some("anthropic-beta")),
        ("/anthropic/v1/messages", "oauth-2025-04-20", json!({"model": "us.anthropic.claude"}), Some("anthropic-beta")),
        ("/endpoints/openapi/chat/completions", "", json!({"model": "gemini"}), Some("<publisher>")),
    ] {
        body["messages"] = prompt("?")["messages"].take();
        body["max_tokens"] = Value::from(9);
        Call::send_with(&mock, path, &format!("anthropic-beta: {beta}"), &body.to_string()).finish().unwrap();
        let refused = mock.requests().pop().unwrap().refused;
        assert_eq!(refused.is_some(), refusal.is_some(), "{body}: {refused:?}");
        assert!(refused.unwrap_or_default().contains(refusal.unwrap_or_default()), "{body}");
    }
}

#[test]
fn a_scripts_key_may_be_the_access_key_that_signs() {
    let mock = Mock::play(Script { key: Some("AKIAONE".into()), ..Script::default() }).unwrap();
    for (key, status) in [("AKIAONE", 200), ("AKIATWO", 401)] {
        let header =
            format!("authorization: AWS4-HMAC-SHA256 Credential={key}/20270104/us-east-1/bedrock/aws4_request");
        let call = Call::send_with(&mock, "/openai/v1/chat/completions", &header, &prompt("?").to_string());
        assert_eq!(call.finish().unwrap().status, status);
    }
}
