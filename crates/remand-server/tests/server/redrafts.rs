//! What the gateway reads from a reply without a second request, and how it starts afresh.

use remand_mock::Reply;
use serde_json::{Value, json};

use crate::support::{CHAT, MESSAGES, RESPONSES, Running, ask, mock};

fn offering_book(stream: bool) -> Value {
    let parameters = json!({"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}});
    ask(
        CHAT,
        json!({"stream": stream, "tools": [{"type": "function", "function": {"name": "book", "parameters": parameters}}]}),
    )
}

#[tokio::test]
async fn a_client_gets_a_real_call_with_an_object_for_arguments() {
    let arguments = json!({"at": "2027-01-04T10:00:00"});
    let written = json!({"name": "book", "arguments": arguments});
    for reply in [
        Reply::tool_call("book", arguments.clone()),
        Reply::tool_call("book", json!(arguments.to_string()).to_string().into()),
        Reply::text(written.to_string()),
        Reply::text(format!("<tool_call>{written}</tool_call>")),
    ] {
        for stream in [false, true] {
            let mock = mock([reply.clone()]);
            let server = Running::start("", &[("openai", &mock)]).await;
            let answer = server.post(CHAT, &offering_book(stream)).await.has_status(200);
            let (parts, field) = if stream { (answer.events(), "delta") } else { (vec![answer.json()], "message") };
            let pieces = parts.iter().map(|part| &part["choices"][0][field]["tool_calls"][0]["function"]["arguments"]);
            let sent: String = pieces.filter_map(Value::as_str).collect();
            assert_eq!((sent, answer.said(), mock.count()), (arguments.to_string(), String::new(), 1));
            assert!(answer.text.contains(r#""finish_reason":"tool_calls""#), "{answer:?}");
        }
    }
}

#[tokio::test]
async fn a_call_in_text_is_left_alone_when_the_client_wants_none() {
    let text = r#"{"name": "book", "arguments": {}}"#;
    let (mock, mut request) = (mock([Reply::text(text)]), offering_book(false));
    request["tool_choice"] = "none".into();
    assert_eq!(Running::start("", &[("openai", &mock)]).await.post(CHAT, &request).await.said(), text);
}

#[tokio::test]
async fn a_judged_answer_comes_without_reasoning_and_as_strict_json() {
    const REPLY: &str = "<think>{\"size\": 3}?</think>{size: 4,}";
    let mock = mock([Reply::text(REPLY)]);
    let server = Running::start("", &[("openai", &mock)]).await;
    for (path, stream) in [(CHAT, false), (CHAT, true), (MESSAGES, true), (RESPONSES, false)] {
        let judged = ask(path, json!({"stream": stream, "remand": {"checks": [{"type": "json"}]}}));
        assert_eq!(server.post(path, &judged).await.has_status(200).said(), r#"{"size": 4}"#);
        assert_eq!(server.post(path, &ask(path, json!({"stream": stream}))).await.said(), REPLY);
    }
}

#[tokio::test]
async fn json_that_the_client_has_already_is_not_repaired() {
    let mock = mock([Reply::text("{size: 4}")]);
    let server = Running::start("hold = false", &[("openai", &mock)]).await;
    let answer =
        server.post(CHAT, &ask(CHAT, json!({"stream": true, "response_format": {"type": "json_object"}}))).await;
    assert_eq!(answer.events().last().unwrap()["error"]["code"], "rejected");
}

#[tokio::test]
async fn a_fresh_start_has_the_reasons_and_not_the_draft() {
    for (path, settings) in
        [(CHAT, ""), (CHAT, "max_messages = 9"), (MESSAGES, "show_evidence = true"), (RESPONSES, "")]
    {
        let mock = mock(["Six.", "Six.", "4"].map(Reply::text));
        let server = Running::start(settings, &[("openai", &mock)]).await;
        let request = ask(path, json!({"remand": {"checks": [{"type": "contains", "value": "4"}]}}));
        assert_eq!(server.post(path, &request).await.said(), "4");
        let sent = Vec::from_iter(mock.requests().iter().map(|request| request.body.to_string()));
        assert_eq!(sent[0].contains("Include"), settings.contains("show_evidence"));
        assert!(
            sent[1].contains("Six.") && !sent[2].contains("Six.") && sent[2].contains("does not contain"),
            "{sent:#?}"
        );
    }
}

#[tokio::test]
async fn arguments_are_repaired_after_streamed_text_and_beside_reasoning() {
    for (stream, reply) in [(true, Reply::text("Looking.").pace(0.01)), (false, Reply::text("").thinking("Hm."))] {
        let mock = mock([reply.calling("now", json!("null"))]);
        let tools = json!([{"type": "function", "function": {"name": "now", "parameters": {"type": "object"}}}]);
        let request = ask(CHAT, json!({"stream": stream, "tools": tools}));
        let answer = Running::start("", &[("openai", &mock)]).await.post(CHAT, &request).await.has_status(200);
        assert!(answer.text.contains(r#""arguments":"{}""#) && mock.count() == 1, "{answer:#?}");
    }
}

#[tokio::test]
async fn a_stray_closing_tag_hides_nothing_from_the_judge() {
    let server = Running::start("", &[("openai", &mock([]))]).await;
    for output in ["This is a guarantee. </think> Fine.", "Okay.\n<think>Is it fine?</think>\nNo."] {
        let request = json!({"agent_output": output, "checks": [{"type": "regex", "pattern": "[Ff]ine"}]});
        assert_eq!(server.post("/v1/judge", &request).await.json()["verdict"], "retry");
    }
}
