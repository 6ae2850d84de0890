//! Whatever breaks and whenever, a client gets the whole answer or a clear error, never a part that looks whole.

use std::time::Duration;

use futures_util::future::join_all;
use remand_mock::Reply;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Answer, CHAT, MESSAGES, PROVIDER_KEY, RESPONSES, Running, ask, config, limits, mock, until};

const WHOLE: &str = "The crew size was 4.";
const PART: &str = "The crew, which";
const PAIRS: [(&str, &str); 5] =
    [(CHAT, "openai"), (CHAT, "anthropic"), (MESSAGES, "anthropic"), (MESSAGES, "openai"), (RESPONSES, "openai")];

/// Pauses between events, so that text has left before the break comes.
fn paced(reply: Reply) -> Reply {
    reply.pace(0.02)
}

fn stream(path: &str) -> Value {
    ask(path, json!({"stream": true}))
}

fn looks_whole(answer: &Answer) -> bool {
    let is_finish = |event: &Value| {
        !event["choices"][0]["finish_reason"].is_null()
            || event["type"] == "message_delta"
            || event["type"] == "response.completed"
    };
    answer.events().iter().any(is_finish) || answer.text.contains("[DONE]") || answer.text.contains("message_stop")
}

fn ends_in_error(answer: &Answer) -> bool {
    answer.status != 200 || answer.events().last().is_some_and(|event| event["error"]["message"].is_string())
}

#[tokio::test]
async fn a_fault_is_recovered_unseen_before_text_or_when_held_and_is_an_error_if_the_next_reply_does_not_go_on() {
    let before = [
        Reply::status(503),
        Reply::reset(),
        Reply::empty(),
        Reply::silence(),
        Reply::keep_alives(),
        Reply::cut("").thinking("Hm."),
    ];
    let during = [Reply::cut(PART), Reply::reset_after(PART), Reply::error_after(PART), Reply::stall(PART)];
    let faults = before.map(|fault| (fault, false)).into_iter().chain(during.map(|fault| (fault, true)));
    let cases = faults
        .flat_map(|fault| PAIRS.map(|pair| (fault.clone(), pair)))
        .flat_map(|case| [(case.clone(), false), (case, true)]);

    join_all(cases.map(async |(((fault, has_text), (path, dialect)), hold)| {
        let provider = mock([paced(fault.clone()), Reply::text(WHOLE)]);
        let settings = format!("first_token_timeout = 3\nidle_timeout = 3\nhold = {hold}");
        let answer = Running::start(&settings, &[(dialect, &provider)]).await.post(path, &stream(path)).await;
        let case = format!("{fault:?} from {dialect} at {path}, hold {hold}: {answer:#?}");
        if has_text && !hold {
            assert!(
                ends_in_error(&answer)
                    && !looks_whole(&answer)
                    && !answer.text.contains("size")
                    && provider.count() == 2,
                "{case}"
            );
        } else {
            assert!(
                answer.said() == WHOLE && looks_whole(&answer) && !ends_in_error(&answer) && provider.count() == 2,
                "{case}"
            );
        }
    }))
    .await;
}

#[tokio::test]
async fn prose_that_breaks_off_goes_on_with_the_next_reply_in_any_dialect() {
    const START: &str = "The ship left on Monday, and its crew size";
    let faults = [Reply::cut(START), Reply::reset_after(START), Reply::error_after(START), Reply::stall(START)];
    let cases = faults.into_iter().flat_map(|fault| PAIRS.map(|pair| (fault.clone(), pair)));
    let cases = cases.flat_map(|case| [(case.clone(), "openai"), (case, "anthropic")]);
    join_all(cases.map(async |((fault, (path, dialect)), next)| {
        let (first, second) = (mock([paced(fault.clone())]), mock([paced(Reply::text("and its crew size was 4."))]));
        let settings = "idle_timeout = 2\nretries = 0\nfallback = 'b/two'";
        let answer =
            Running::start(settings, &[(dialect, &first), (next, &second)]).await.post(path, &stream(path)).await;
        let case = format!("{fault:?} from {dialect} at {path}, then {next}: {answer:#?}");
        assert!(
            answer.said() == format!("{START} was 4.") && looks_whole(&answer) && !ends_in_error(&answer),
            "{case}"
        );
        let sent = second.requests()[0].body.clone();
        let is_prefill =
            sent["messages"].as_array().and_then(|all| all.last()).is_some_and(|last| last["role"] != "user");
        assert!(sent.to_string().contains(START) && !is_prefill, "{sent}");
        let ids = Vec::from_iter(answer.events().iter().filter_map(|event| event.pointer("/response/id").cloned()));
        assert!(ids.iter().all(|id| *id == ids[0]), "{case}");
        let numbers = Vec::from_iter(answer.events().iter().filter_map(|event| event["sequence_number"].as_u64()));
        assert!(numbers.windows(2).all(|pair| pair[1] == pair[0] + 1), "{case}");
    }))
    .await;
}

#[tokio::test]
async fn json_that_breaks_off_is_never_joined() {
    let provider = mock([paced(Reply::cut("{\"crew\": 4, \"ship\": ")), Reply::text("{\"crew\": 4, \"ship\": 1}")]);
    let answer = Running::start("", &[("openai", &provider)]).await.post(CHAT, &stream(CHAT)).await;
    assert!(ends_in_error(&answer) && !looks_whole(&answer) && provider.count() == 1, "{answer:#?}");
    assert!(answer.text.contains("no other could replace it") && !answer.text.contains("`retries`"));
}

#[tokio::test]
async fn a_rejected_sentence_is_never_sent_and_the_model_goes_on_from_the_one_before() {
    const GOOD: &str = "The ship left on Monday. ";
    let leak = format!("{GOOD}Its key is {PROVIDER_KEY}-a today. That is all.");
    for (path, dialect) in PAIRS {
        let provider = mock([paced(Reply::text(&leak)), paced(Reply::text(format!("{GOOD}{WHOLE}")))]);
        let server =
            Running::start("checks = [{type = 'no_secrets', on_fail = 'retry'}]", &[(dialect, &provider)]).await;
        let answer = server.post(path, &stream(path)).await;
        assert!(answer.said() == format!("{GOOD}{WHOLE}") && looks_whole(&answer), "{answer:#?}");
        assert!(!answer.text.contains("Its") && provider.requests()[1].body.to_string().contains("The reader has"));
    }
}

#[tokio::test]
async fn a_sentence_is_sent_once_it_has_passed_and_a_check_of_the_whole_can_still_end_the_stream() {
    let provider =
        mock([paced(Reply::stall("The ship left. The crew, which")), paced(Reply::text("It left. It sank."))]);
    let settings = "checks = [{type = 'no_secrets'}]\n[agents.whole]\nhold = 'sentence'\nmax_attempts = 1\n\
                    checks = [{type = 'contains', value = '4'}]";
    let server = Running::start(settings, &[("openai", &provider)]).await;
    let (mut reading, mut received) = (open(server, &stream(CHAT)).await, Vec::new());
    while !String::from_utf8_lossy(&received).contains("left.") {
        assert_ne!(reading.read_buf(&mut received).await.unwrap(), 0);
    }
    assert!(!String::from_utf8_lossy(&received).contains("crew"));

    let answer = server.post(CHAT, &ask(CHAT, json!({"stream": true, "model": "whole"}))).await;
    assert!(answer.said() == "It left. " && ends_in_error(&answer) && !looks_whole(&answer), "{answer:#?}");
}

#[tokio::test]
async fn calls_with_the_same_index_or_none_are_numbered() {
    for index in [json!(0), Value::Null] {
        let call = |id: &str| {
            let call = json!({"index": index, "id": id, "function": {"name": "weather", "arguments": "{}"}});
            chunk(json!({"tool_calls": [call]}), None)
        };
        let provider = mock([raw_stream(&[call("one"), call("two"), chunk(json!({}), Some("tool_calls"))])]);
        let events = Running::start("", &[("openai", &provider)]).await.post(CHAT, &stream(CHAT)).await.events();
        let indices = events.iter().filter_map(|event| event["choices"][0]["delta"]["tool_calls"][0]["index"].as_u64());
        assert_eq!(Vec::from_iter(indices), [0, 1]);
    }
}

fn raw_stream(events: &[Value]) -> Reply {
    let body: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    Reply::raw(200, [("content-type", "text/event-stream")], body).pieces(40).pace(0.01)
}

fn chunk(delta: Value, finish_reason: Option<&str>) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
}

#[tokio::test]
async fn the_finish_is_held_until_the_stream_has_ended_well() {
    let good = [chunk(json!({"content": WHOLE}), None), chunk(json!({}), Some("stop"))];
    let provider =
        mock([raw_stream(&[&good[..], &[json!({"error": {"message": "Upstream died"}})]].concat()), raw_stream(&good)]);
    let server = Running::start("retries = 0", &[("openai", &provider)]).await;
    let broken = server.post(CHAT, &stream(CHAT)).await;
    assert!(ends_in_error(&broken) && !looks_whole(&broken), "{broken:#?}");
    assert!(server.post(CHAT, &stream(CHAT)).await.text.ends_with("data: [DONE]\n\n"));
}

#[tokio::test]
async fn a_tool_call_is_held_until_it_is_whole() {
    for (path, dialect) in PAIRS {
        let cut = Reply::cut("").calling("pay", json!({"to": "the wrong one"}));
        let provider = mock([paced(cut), paced(Reply::tool_call("pay", json!({"to": "Ada"})))]);
        let answer = Running::start("", &[(dialect, &provider)]).await.post(path, &stream(path)).await.has_status(200);
        assert!(looks_whole(&answer) && !answer.text.contains("wrong") && answer.text.contains("pay"), "{answer:#?}");
    }
}

#[tokio::test]
async fn a_judged_stream_is_held_with_keep_alives_and_shows_only_the_accepted_draft() {
    for (path, dialect) in PAIRS {
        let provider = mock([Reply::text("Six.").delay(0.2), Reply::text(WHOLE)]);
        let limits = limits(|it| it.keep_alive = Duration::from_millis(50));
        let server =
            Running::with(&config("checks = [{type = 'contains', value = '4'}]", &[(dialect, &provider)]), &[], limits)
                .await;
        let answer = server.post(path, &stream(path)).await.has_status(200);
        assert!(
            answer.text.contains(if path == RESPONSES { "response.in_progress" } else { ": keep-alive" })
                && answer.said() == WHOLE
                && answer.header("x-remand-id").starts_with("run_")
        );
    }
}

#[tokio::test]
async fn without_hold_one_draft_streams_and_its_rejection_is_an_error_unless_a_check_can_fail() {
    let provider = mock([paced(Reply::text("It was six."))]);
    let settings = "hold = false\nfallback_answer = 'Ask a person.'\nchecks = [{type = 'contains', value = '4'}]\n\
                    [agents.guarded]\nchecks = [{type = 'not_contains', value = 'six', on_fail = 'fail'}]";
    let server = Running::start(settings, &[("openai", &provider)]).await;
    let live = server.post(CHAT, &stream(CHAT)).await;
    assert!(
        live.said() == "It was six." && ends_in_error(&live) && !looks_whole(&live) && provider.count() == 1,
        "{live:#?}"
    );
    assert_eq!(
        server.post(CHAT, &ask(CHAT, json!({"stream": true, "model": "guarded"}))).await.said(),
        "Ask a person."
    );
}

async fn open(server: Running, request: &Value) -> TcpStream {
    let (mut socket, body) = (TcpStream::connect(server.0).await.unwrap(), request.to_string());
    let request = format!("POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    socket.write_all(request.as_bytes()).await.unwrap();
    socket
}

#[tokio::test]
async fn text_arrives_live_and_a_client_that_hangs_up_cancels_the_upstream_request() {
    let provider = mock([Reply::silence(), Reply::stall(PART)]);
    let server = Running::start("", &[("openai", &provider)]).await;
    let waiting = open(server, &ask(CHAT, json!({}))).await;
    until(|| provider.open() == 1).await;
    drop(waiting);
    until(|| provider.open() == 0).await;

    let (mut reading, mut received) = (open(server, &stream(CHAT)).await, Vec::new());
    while !String::from_utf8_lossy(&received).contains("which") {
        assert_ne!(reading.read_buf(&mut received).await.unwrap(), 0);
    }
    drop(reading);
    until(|| provider.open() == 0).await;
    assert_eq!(provider.count(), 2);
}

#[tokio::test]
async fn an_outage_fails_no_request_and_traffic_returns_after_it() {
    let (primary, fallback) = (mock([Reply::status(503)]), mock([Reply::text(WHOLE)]));
    let server = Running::start("fallback = 'b/two'", &[("openai", &primary), ("anthropic", &fallback)]).await;
    for _ in 0..40 {
        assert_eq!(server.post(CHAT, &stream(CHAT)).await.said(), WHOLE);
    }
    assert!(primary.count() < 20, "the breaker never opened");

    primary.replace([Reply::text("Back.")]);
    let back = async {
        while server.post(CHAT, &stream(CHAT)).await.said() != "Back." {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), back).await.unwrap();
}

#[tokio::test]
async fn after_a_rejected_sentence_a_reply_that_begins_anew_is_not_joined() {
    let provider = mock(
        ["The sky is blue. We promise it. Yes.", "Sure! The sky is blue. We hope so."].map(Reply::text).map(paced),
    );
    let server =
        Running::start("checks = [{type = 'not_contains', value = 'promise'}]", &[("openai", &provider)]).await;
    let answer = server.post(CHAT, &stream(CHAT)).await;
    assert!(answer.said() == "The sky is blue. " && ends_in_error(&answer), "{answer:#?}");
}

#[tokio::test]
async fn a_call_that_broke_off_after_a_sentence_may_come_again_alone() {
    for (path, dialect) in PAIRS {
        let cut = Reply::cut("I will pay now.").calling("pay", json!({"to": "the wrong one"}));
        let provider = mock([paced(cut), paced(Reply::tool_call("pay", json!({"to": "Ada"})))]);
        let answer = Running::start("", &[(dialect, &provider)]).await.post(path, &stream(path)).await;
        assert!(looks_whole(&answer) && !answer.text.contains("wrong") && answer.text.contains("Ada"), "{answer:#?}");
    }
}

#[tokio::test]
async fn a_call_that_is_written_as_text_is_a_call_however_small_its_chunks() {
    let text = r#"<tool_call>{"name": "pay", "arguments": {}}</tool_call>"#;
    let chunks = text.chars().map(|character| chunk(json!({"content": character}), None));
    let provider = mock([raw_stream(&Vec::from_iter(chunks.chain([chunk(json!({}), Some("stop"))])))]);
    let request = ask(CHAT, json!({"stream": true, "tools": [{"type": "function", "function": {"name": "pay"}}]}));
    let answer = Running::start("", &[("openai", &provider)]).await.post(CHAT, &request).await;
    assert!(answer.said().is_empty() && answer.text.contains(r#""name":"pay""#), "{answer:#?}");
}
