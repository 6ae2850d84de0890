//! Every kind of reply gets its class and its hint.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use remand_core::dialect::{Head, Protocol, Reader, Reply};
use remand_core::{Class, Failure};
use serde_json::{Value, json};

use crate::simulation::World;

pub(crate) const STREAM: &[(&str, &str)] = &[("content-type", "text/event-stream")];

static FIXTURES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    include_str!("../fixtures/failures.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
});

pub(crate) fn read(
    protocol: Protocol,
    status: u16,
    headers: &[(&str, &str)],
    body: &[u8],
    piece: usize,
) -> Result<Reply, Failure> {
    let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    let mut reader = Reader::new(protocol, Head { status, headers, received: SystemTime::now() });
    for piece in body.chunks(piece) {
        reader.push(piece.to_vec().into(), &mut |_| {})?;
    }
    let (reply, ..) = reader.finish("lab/model", 0, &mut |_| {})?;
    reply.fault().map_or(Ok(reply), Err)
}

fn failure(status: u16, headers: &[(&str, &str)], body: &Value) -> Failure {
    read(Protocol::Chat, status, headers, body.to_string().as_bytes(), usize::MAX).unwrap_err()
}

fn error(code: &str, message: &str) -> Value {
    json!({"error": {"code": code, "message": message}})
}

fn stream(events: &[Value]) -> Result<Reply, Failure> {
    let body: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    read(Protocol::Chat, 200, STREAM, body.as_bytes(), 7)
}

fn chunk(delta: Value, finish_reason: Option<&str>) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
}

fn play(case: &Value, body: &[u8], piece: usize) -> Result<Reply, Failure> {
    let protocol = match (case["provider"].as_str(), case["wire"].as_str()) {
        (Some("openai-responses"), _) => Protocol::Responses,
        (_, Some("anthropic")) => Protocol::Messages,
        _ => Protocol::Chat,
    };
    let headers: Vec<_> =
        case["headers"].as_object().unwrap().iter().map(|(name, value)| (&**name, value.as_str().unwrap())).collect();
    read(protocol, case["status"].as_u64().unwrap() as u16, &headers, body, piece)
}

#[test]
fn every_fixture_gets_its_class_its_hint_and_its_resend() {
    for case in FIXTURES.iter() {
        let body = case["body"].as_str().unwrap();
        let line_ends: &[&str] = if case["stream"] == true { &["\n", "\r\n", "\r"] } else { &["\n"] };
        for (line_end, piece) in line_ends.iter().flat_map(|end| [1, 2, 3, 17, usize::MAX].map(|piece| (end, piece))) {
            let failure = play(case, body.replace('\n', line_end).as_bytes(), piece).err();
            let got = json!({
                "class": failure.as_ref().map_or("ok", |failure| failure.class.as_str()),
                "wait_ms": failure.as_ref().and_then(|failure| failure.hint).map(|hint| hint.as_millis() as u64),
                "retry_same": failure.is_some_and(|failure| World::resends_unchanged(&failure)),
            });
            let expected =
                json!({"class": case["class"], "wait_ms": case["wait_ms"], "retry_same": case["retry_same"]});
            assert_eq!(got, expected, "{} in pieces of {piece} with {line_end:?}", case["id"]);
        }
    }
}

#[test]
fn no_good_reply_passes_with_less_text_when_cut_at_any_byte() {
    for case in FIXTURES.iter().filter(|case| case["class"] == "ok") {
        let body = case["body"].as_str().unwrap().as_bytes();
        let whole = play(case, body, usize::MAX).unwrap().turn;
        for length in 0..body.len() {
            if let Ok(cut) = play(case, &body[..length], usize::MAX) {
                assert_eq!(cut.turn, whole, "{} cut at {length}", case["id"]);
            }
        }
    }
}

#[test]
fn other_replies_of_the_same_kinds_get_their_class() {
    let violation = |id: &str| json!([{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [{"violations": [{"quotaId": "PerMinute"}, {"quotaId": id}]}]}}]);
    let relayed = |raw: Value| json!({"error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw.to_string()}}});
    let anthropic = |kind: &str, detail: &str| json!({"type": "error", "error": {"type": kind, "message": "No.", "details": {"error_code": detail}}});
    let finished =
        |content: &str, reason: &str| json!({"choices": [{"message": {"content": content}, "finish_reason": reason}]});
    for (status, body, class) in [
        (429, error("organization_spend_limit_exceeded", ""), Class::Quota),
        (429, anthropic("rate_limit_error", "enforced_spend_limit_reached"), Class::Quota),
        (429, anthropic("rate_limit_error", "ramp_limit_exceeded"), Class::RateLimited),
        (400, error("", "You have reached your specified API usage limits."), Class::Quota),
        (429, violation("GenerateRequestsPerDayPerProject"), Class::Quota),
        (429, error("", "Quota exceeded for metric: requests, limit: 0, model: x"), Class::Quota),
        (429, error("rate_limit_exceeded", "Rate limit reached on tokens per day (TPD)."), Class::Quota),
        (
            402,
            json!({"error": {"code": 402, "metadata": {"limit_source": "openrouter_in_flight_budget"}}}),
            Class::Quota,
        ),
        (
            429,
            json!({"object": "error", "message": "Service tier capacity exceeded.", "code": "3505"}),
            Class::Transient,
        ),
        (413, error("rate_limit_exceeded", "Request too large for model on tokens per minute"), Class::ContextOverflow),
        (400, relayed(error("", "This endpoint's maximum context length is 8192 tokens.")), Class::ContextOverflow),
        (400, error("", "The input token count (9) exceeds the maximum number of tokens (8)."), Class::ContextOverflow),
        (500, error("server_error", "Context size has been exceeded."), Class::ContextOverflow),
        (400, error("string_above_max_length", "Invalid 'tool_calls[0].id': string too long."), Class::BadRequest),
        (
            422,
            json!({"detail": [{"msg": "Extra inputs are not permitted", "input": "prompt is too long"}]}),
            Class::BadRequest,
        ),
        (
            403,
            json!({"error": {"code": 403, "message": "No.", "metadata": {"reasons": ["violence"]}}}),
            Class::ContentFilter,
        ),
        (403, error("", "Country, region, or territory not supported"), Class::Auth),
        (401, json!({"error": {"type": "authentication_error", "code": "invalid_request_error"}}), Class::Auth),
        (400, error("model_decommissioned", ""), Class::ModelUnavailable),
        (400, json!({"object": "error", "message": "Invalid model: x", "code": 1500}), Class::ModelUnavailable),
        (400, error("", "x/y is not a valid model ID"), Class::ModelUnavailable),
        (429, json!({"error": {"type": "api_error", "message": "too many", "code": null}}), Class::RateLimited),
        (200, json!({"error": "llama runner process has terminated"}), Class::Transient),
        (
            200,
            json!({"choices": [{"message": {"content": "prompt is too long"}, "error": {"code": 502}}]}),
            Class::Transient,
        ),
        (200, finished("Half", "error"), Class::Transient),
        (200, finished(" \n", "stop"), Class::Transient),
        (200, finished("", "function_call_filter: MALFORMED_FUNCTION_CALL"), Class::Transient),
        (200, json!({"choices": [{"finish_reason": "content_filter: RECITATION"}]}), Class::ContentFilter),
        (
            200,
            json!({"choices": [{"message": {"refusal": "I can't."}, "finish_reason": "stop"}]}),
            Class::ContentFilter,
        ),
        (200, finished("Half", "model_length"), Class::Truncated),
        (404, error("not_found_error", "File not found: file_01"), Class::BadRequest),
        (308, json!({}), Class::BadRequest),
    ] {
        assert_eq!(failure(status, &[], &body).class, class, "{status} {body}");
    }
}

#[test]
fn a_status_that_misleads_is_overruled_by_the_code_or_the_words() {
    use Class::{Auth, BadRequest, ContentFilter, ContextOverflow, ModelUnavailable, Quota, Transient};
    for (status, code, message, class) in [
        (404, "404", "No endpoints found that support image input", BadRequest),
        (404, "404", "No endpoints found for lab/model:free.", ModelUnavailable),
        (404, "model_not_found", "The model `llamafile-7b` does not exist.", ModelUnavailable),
        (404, "", "No such File object: file-01", BadRequest),
        (429, "429", "Rate limit exceeded: free-models-per-day.", Quota),
        (429, "RESOURCE_EXHAUSTED", "Your project has exceeded its monthly spending cap.", Quota),
        (429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted.", Quota),
        (403, "403", "Key limit exceeded.", Quota),
        (400, "budget_exceeded", "Budget has been exceeded!", Quota),
        (400, "billing_hard_limit_reached", "", Quota),
        (400, "organization_restricted", "", Auth),
        (400, "invalid_request_error", "This organization has been disabled.", Auth),
        (400, "FAILED_PRECONDITION", "User location is not supported for the API use.", Auth),
        (400, "INVALID_ARGUMENT", "API key expired.", Auth),
        (400, "invalid_request_error", "Output blocked by content filtering policy", ContentFilter),
        (200, "invalid_request_error", "Output blocked by content filtering policy", ContentFilter),
        (400, "invalid_request_error", "Content Exists Risk", ContentFilter),
        (400, "json_validate_failed", "Failed to generate JSON.", Transient),
        (400, "output_parse_failed", "", Transient),
        (400, "BadRequestError", "However, the model's context length is only 8 tokens.", ContextOverflow),
        (400, "BadRequestError", "max_tokens must be at least 1, got -20.", ContextOverflow),
        (400, "", "This model's maximum prompt length is 8 but the request contains 9 tokens.", ContextOverflow),
        (400, "", "The number of tokens to keep is greater than the context length.", ContextOverflow),
        (400, "", "prompt too long; exceeded max context length by 9 tokens", ContextOverflow),
    ] {
        assert_eq!(failure(status, &[], &error(code, message)).class, class, "{status} {code} {message}");
    }
}

#[test]
fn a_message_is_one_short_line_in_any_script() {
    let long = "错误".repeat(400);
    let finished = json!({"choices": [{"finish_reason": format!("error\n{long}")}]});
    for (status, body) in [(400, error("", &long)), (200, finished)] {
        let message = failure(status, &[], &body).message;
        assert!(message.contains("错误…") && message.len() < 600 && !message.contains('\n'), "{message}");
    }
    let key = "k".repeat(40);
    assert!(!failure(401, &[], &error("", &format!("{}{key}", "错".repeat(160)))).message.contains('k'));
}

#[test]
fn an_error_wrapped_in_strings_without_end_does_not_overflow_the_stack() {
    let mut body = "[]".to_owned();
    for _ in 0..300 {
        let escaped = body.replace('\\', "\\u005c").replace('"', "\\u0022");
        body = format!("{}\"{escaped}\"{}", "[".repeat(120), "]".repeat(120));
    }
    assert_eq!(read(Protocol::Chat, 500, &[], body.as_bytes(), usize::MAX).unwrap_err().class, Class::Transient);
}

#[test]
fn a_choice_with_both_a_message_and_a_delta_is_read_once() {
    let both = |message: &str, delta: &str, reason: Option<&str>| json!({"choices": [{"message": {"content": message}, "delta": {"content": delta}, "finish_reason": reason}]});
    let whole = both("It is 4.", "", Some("stop")).to_string();
    assert_eq!(read(Protocol::Chat, 200, &[], whole.as_bytes(), 9).unwrap().turn.text, "It is 4.");
    let events = [both("It is", "It is", None), both("It is 4.", " 4.", Some("stop"))];
    assert_eq!(stream(&events).unwrap().turn.text, "It is 4.");
}

#[test]
fn hints_are_read_in_every_spelling_and_useless_ones_are_dropped() {
    let hint = |headers: &[(&str, &str)], message| failure(429, headers, &error("", message)).hint;
    let millis = |millis| Some(Duration::from_millis(millis));
    let date = ("date", "Fri, 15 Jan 2027 08:00:00 GMT");
    let empty_bucket = ("anthropic-ratelimit-tokens-remaining", "0");
    assert_eq!(hint(&[("retry-after", "1.5")], ""), millis(1500));
    assert_eq!(hint(&[date, ("retry-after", "Fri, 15 Jan 2027 08:00:09 GMT")], ""), millis(9000));
    assert_eq!(
        hint(&[date, empty_bucket, ("anthropic-ratelimit-tokens-reset", "2027-01-15T08:00:12Z")], ""),
        millis(12_000)
    );
    assert_eq!(
        hint(&[("x-ratelimit-remaining-requests", "0"), ("x-ratelimit-reset-requests", "1h30m0s")], ""),
        millis(5_400_000)
    );
    assert_eq!(hint(&[("x-ratelimit-remaining-tokens", "0"), ("x-rate-limit-reset-tokens", "45")], ""), millis(45_000));
    assert_eq!(hint(&[], "Please try again in 9m38.016s. Need more?"), millis(578_016));
    assert_eq!(hint(&[], "Please retry after 45 seconds."), millis(45_000));
    assert_eq!(hint(&[("retry-after-ms", "NaN"), ("retry-after", "-3")], "Please try again in 120ms."), millis(120));
    assert_eq!(hint(&[("retry-after", "0")], "Try again in a while."), None);
    assert_eq!(hint(&[("retry-after", "1e400")], ""), None);
    assert_eq!(hint(&[date, ("retry-after", "Fri, 15 Jan 2027 07:00:00 GMT")], ""), None);
}

#[test]
fn an_echoed_key_is_masked() {
    let message =
        failure(401, &[], &error("invalid_api_key", "Incorrect API key provided: sk-ab****wxyz. See the docs."))
            .message;
    assert_eq!(message, "Incorrect API key provided: [redacted] See the docs.");
}

#[test]
fn an_error_after_the_finish_reason_still_breaks_a_stream() {
    let events = [chunk(json!({"content": "4"}), Some("stop")), error("server_error", "Upstream died")];
    assert_eq!(stream(&events).unwrap_err().class, Class::Transient);
}

#[test]
fn a_stream_of_two_choices_is_whole_only_when_both_have_ended() {
    let second =
        |reason: Option<&str>| json!({"choices": [{"index": 1, "delta": {"content": "5"}, "finish_reason": reason}]});
    let events = [second(None), chunk(json!({"content": "4"}), Some("stop")), second(Some("stop"))];
    assert_eq!(stream(&events[..2]).unwrap_err().class, Class::Transient);
    assert_eq!(stream(&events).unwrap().turn.text, "4");
}

#[test]
fn a_later_reason_does_not_erase_a_cut() {
    let events =
        [chunk(json!({"content": "4"}), Some("length")), chunk(json!({}), None), chunk(json!({}), Some("stop"))];
    assert_eq!(stream(&events).unwrap_err().class, Class::Truncated);
}

#[test]
fn an_event_that_cannot_be_parsed_breaks_a_stream() {
    for garbage in ["data: {\"choices\": [", "ent\": \"lost text\"}}]}"] {
        let body = format!("{garbage}\n\ndata: {}\n\n", chunk(json!({"content": "4"}), Some("stop")));
        assert_eq!(read(Protocol::Chat, 200, STREAM, body.as_bytes(), 5).unwrap_err().class, Class::Transient);
    }
}

#[test]
fn parallel_calls_are_told_apart_with_or_without_indices() {
    let part = |index: Option<u32>, id: &str, name: &str, arguments: &str| {
        chunk(
            json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
            None,
        )
    };
    let interleaved = vec![
        part(Some(0), "a", "f", "{\"x\""),
        part(Some(1), "b", "g", "{"),
        part(Some(0), "", "", ":1}"),
        part(Some(1), "", "", "}"),
    ];
    let whole = |index| vec![part(index, "", "f", "{\"x\":1}"), part(index, "", "g", "{}")];
    for mut events in [interleaved, whole(None), whole(Some(0))] {
        events.push(chunk(json!({}), Some("stop")));
        let calls: Vec<_> =
            stream(&events).unwrap().turn.calls.into_iter().map(|call| call.name + &call.arguments).collect();
        assert_eq!(calls, ["f{\"x\":1}", "g{}"]);
    }
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn a_damaged_reply_is_read_alike_in_any_pieces(
        case in 0..FIXTURES.len(),
        edits in prop::collection::vec(any::<(usize, u8)>(), 1..4),
        piece in 1..40usize,
    ) {
        let case = &FIXTURES[case];
        let mut body = case["body"].as_str().unwrap().as_bytes().to_vec();
        for (at, byte) in edits {
            let at = at % body.len();
            body[at] = byte;
        }
        let summary = |piece| play(case, &body, piece).map(|reply| reply.turn).map_err(|failure| failure.class);
        prop_assert_eq!(summary(piece), summary(usize::MAX));
    }
}

#[test]
fn the_clouds_errors_get_their_class() {
    use Class::*;
    // The status, the exception, the message, the class, and whether other requests may still be sent.
    for (status, exception, message, class, is_isolated) in [
        (429, "ThrottlingException", "Too many tokens, please wait before trying again.", RateLimited, false),
        (429, "ThrottlingException", "Too many tokens per day, please wait before trying again.", Quota, false),
        (400, "ServiceQuotaExceededException", "", RateLimited, false),
        (429, "ModelNotReadyException", "", Transient, false),
        (424, "ModelErrorException", "", Transient, false),
        (408, "ModelTimeoutException", "", Transient, false),
        (400, "ValidationException", "Input is too long for requested model.", ContextOverflow, false),
        (400, "ValidationException", "The provided model identifier is invalid.", ModelUnavailable, false),
        (
            400,
            "ValidationException",
            "Invocation of model ID x with on-demand throughput isn’t supported.",
            ModelUnavailable,
            false,
        ),
        (400, "ValidationException", "messages: field required", BadRequest, false),
        (404, "ResourceNotFoundException", "Model use case details have not been submitted.", ModelUnavailable, false),
        (
            403,
            "AccessDeniedException",
            "You don't have access to the model with the specified model ID.",
            ModelUnavailable,
            false,
        ),
        (403, "AccessDeniedException", "User: x is not authorized to perform: bedrock:InvokeModel", Auth, false),
        (403, "AccessDeniedException", "Not for this guardrail.", Auth, true),
        (403, "ExpiredTokenException", "The security token included in the request is expired", Auth, false),
    ] {
        let kind = format!("{exception}:http://internal.amazon.com/coral/com.amazon.bedrock/");
        let headers = [("x-amzn-errortype", &*kind), ("x-amzn-requestid", "r-1")];
        for body in [json!({"message": message}), json!({"Message": message})] {
            let failure = failure(status, &headers, &body);
            assert_eq!((failure.class, failure.is_isolated), (class, is_isolated), "{exception}: {message}");
            assert_eq!(failure.request_id.as_deref(), Some("r-1"));
        }
    }
    for (code, status, message, class) in [
        (
            429,
            "RESOURCE_EXHAUSTED",
            "Quota exceeded for aiplatform.googleapis.com/online_prediction_requests",
            RateLimited,
        ),
        (401, "UNAUTHENTICATED", "Request had invalid authentication credentials.", Auth),
        (403, "PERMISSION_DENIED", "This API method requires billing to be enabled.", Quota),
        (
            404,
            "NOT_FOUND",
            "Publisher Model `x` was not found or your project does not have access to it.",
            ModelUnavailable,
        ),
        (400, "FAILED_PRECONDITION", "Project `p` is not allowed to use Publisher Model `x`", ModelUnavailable),
        (400, "INVALID_ARGUMENT", "Request contains an invalid argument.", BadRequest),
        (503, "UNAVAILABLE", "The service is currently unavailable.", Transient),
    ] {
        let alone = json!({"error": {"code": code, "message": message, "status": status}});
        for (protocol, body) in
            [Protocol::Chat, Protocol::Messages].into_iter().flat_map(|it| [(it, alone.clone()), (it, json!([alone]))])
        {
            let class_of =
                |status, headers, text: String| read(protocol, status, headers, text.as_bytes(), 9).unwrap_err().class;
            let got = [
                class_of(code, &[][..], body.to_string()),
                class_of(200, &[], body.to_string()),
                class_of(200, STREAM, format!("data: {body}\n\n")),
                class_of(200, STREAM, format!("{body:#}")),
            ];
            assert_eq!(got, [class; 4], "{protocol:?} {body}");
        }
    }
    for (exception, class) in [
        ("throttlingException", RateLimited),
        ("validationException", BadRequest),
        ("modelStreamErrorException", Transient),
    ] {
        let event = format!("event: error\ndata: {}\n\n", json!({"type": "error", "error": {"type": exception}}));
        assert_eq!(read(Protocol::Messages, 200, STREAM, event.as_bytes(), 9).unwrap_err().class, class);
    }
}
