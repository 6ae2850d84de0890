use std::io::ErrorKind;
use std::time::{Duration, Instant};

use remand_mock::{Fault, Mock, Reply, Script};
use serde_json::Value;

use crate::client::{CHAT, Call, MESSAGES, RESPONSES, ask, eventually, post, prompt, streamed};

#[test]
fn a_reset_is_a_real_one() {
    let mock = Mock::start([Reply::reset(), Reply::reset_after("half")]).unwrap();
    for body in [prompt("?"), prompt("?"), streamed(prompt("?"))] {
        assert_eq!(Call::send(&mock, CHAT, &body).finish().err().unwrap().kind(), ErrorKind::ConnectionReset);
    }
}

#[test]
fn a_cut_body_ends_cleanly_with_no_finish_reason() {
    let mock = Mock::start([Reply::cut("half")]).unwrap();
    for path in [CHAT, MESSAGES, RESPONSES] {
        let body = post(&mock, path, &streamed(prompt("?"))).body();
        assert!(body.trim_end().lines().last().unwrap().contains("half"), "{body}");
        assert!(serde_json::from_str::<Value>(&post(&mock, path, &prompt("?")).body()).unwrap_err().is_eof());
    }
}

#[test]
fn an_error_can_follow_status_200() {
    let mock = Mock::start([Reply::error_after("half")]).unwrap();
    for (path, pointer, kind) in [
        (CHAT, "/error/type", "server_error"),
        (MESSAGES, "/error/type", "overloaded_error"),
        (RESPONSES, "/response/error/code", "server_error"),
    ] {
        let stream = post(&mock, path, &streamed(prompt("?")));
        assert!(stream.body().contains("half"));
        assert_eq!(stream.joined(pointer), kind);
        let whole = post(&mock, path, &prompt("?"));
        assert!(whole.status == 200 && whole.json()["error"].is_object());
    }
}

#[test]
fn a_stall_stays_open_until_the_client_hangs_up() {
    let mock = Mock::start([Reply::stall("half")]).unwrap();
    for path in [CHAT, MESSAGES, RESPONSES] {
        let mut call = Call::send(&mock, path, &streamed(prompt("?")));
        call.head().unwrap();
        call.read_until("half");
        assert!(call.is_silent());
        assert_eq!(mock.open(), 1);
        drop(call);
        eventually(|| mock.open() == 0);
    }
}

#[test]
fn hanging_up_ends_silence_and_delays() {
    let mock = Mock::start([Reply::silence().times(100), Reply::text("late").delay(600.0)]).unwrap();
    let mut calls: Vec<Call> = (0..200).map(|_| Call::send(&mock, CHAT, &prompt("?"))).collect();
    eventually(|| mock.open() == 200);
    assert!(calls[0].is_silent());
    drop(calls);
    eventually(|| mock.open() == 0);
    assert_eq!(mock.peak_open(), 200);
}

#[test]
fn keep_alives_go_on() {
    let mock = Mock::start([Reply::keep_alives().pace(0.001)]).unwrap();
    let stream = streamed(prompt("?"));
    for (path, body, filler) in
        [(CHAT, &stream, ": keep-alive"), (MESSAGES, &stream, "ping"), (CHAT, &prompt("?"), "\n")]
    {
        let mut call = Call::send(&mock, path, body);
        call.head().unwrap();
        (0..10).for_each(|_| call.read_until(filler));
    }
    eventually(|| mock.open() == 0);
}

#[test]
fn latency_delay_and_pace_add_up() {
    let replies = vec![Reply::text("a b c").delay(0.03).pace(0.01)];
    let mock = Mock::play(Script { replies, latency: 0.03, ..Script::default() }).unwrap();
    let start = Instant::now();
    post(&mock, CHAT, &streamed(prompt("?")));
    assert!(start.elapsed() >= Duration::from_millis(110));
}

#[test]
fn pieces_split_characters() {
    let mock = Mock::start([Reply::text("naïve 日本").pieces(1)]).unwrap();
    let answer = post(&mock, CHAT, &streamed(prompt("?")));
    assert!(answer.chunks.iter().all(|chunk| chunk.len() == 1));
    assert_eq!(answer.joined("/choices/0/delta/content"), "naïve 日本");
}

#[test]
fn raw_replies_are_sent_verbatim() {
    let body = "data: 1\r\n\r\ndata: 2\n\n\n\r\nrest";
    let lying = Reply::text("short").header("content-length", "9999");
    let mock = Mock::start([Reply::raw(520, [("Content-Type", "text/html")], body), lying]).unwrap();
    let answer = ask(&mock, "?");
    assert_eq!((answer.status, &*answer.headers["content-type"], &*answer.body()), (520, "text/html", body));
    assert!(Call::send(&mock, CHAT, &prompt("?")).finish().is_err());
}

#[test]
fn a_fractional_hint_comes_in_both_headers() {
    let mock = Mock::start([0.05, 2.0].map(|seconds| Reply::status(429).retry_after(seconds))).unwrap();
    let (fraction, whole) = (ask(&mock, "?").headers, ask(&mock, "?").headers);
    assert_eq!((&*fraction["retry-after"], &*fraction["retry-after-ms"]), ("1", "50"));
    assert_eq!((&*whole["retry-after"], whole.get("retry-after-ms")), ("2", None));
}

#[test]
fn random_faults_follow_the_seed_and_the_rate() {
    let statuses = |seed| {
        let script = Script { fault_rate: 0.3, faults: vec![Fault::Unavailable], seed, ..Script::default() };
        let mock = Mock::play(script).unwrap();
        (0..300).map(|_| ask(&mock, "?").status).collect::<Vec<_>>()
    };
    let first = statuses(1);
    assert!((65..115).contains(&first.iter().filter(|&&status| status == 503).count()));
    assert_eq!(first, statuses(1));
    assert_ne!(first, statuses(2));
}

#[test]
fn the_rate_limit_refuses_and_hints_only_if_told_to() {
    for rate_limit_hints in [false, true] {
        let mock = Mock::play(Script { rate_limit: Some(0.01), rate_limit_hints, ..Script::default() }).unwrap();
        let (first, second) = (ask(&mock, "?"), ask(&mock, "?"));
        assert_eq!((first.status, second.status), (200, 429));
        assert_eq!(second.headers.contains_key("retry-after"), rate_limit_hints);
        assert!(mock.requests()[1].refused.is_some());
    }
}

#[test]
fn waiting_for_the_hint_is_enough() {
    let mock = Mock::play(Script { rate_limit: Some(5.0), rate_limit_hints: true, ..Script::default() }).unwrap();
    let refused = (0..1000).map(|_| ask(&mock, "?")).find(|answer| answer.status == 429).unwrap();
    std::thread::sleep(Duration::from_millis(refused.headers["retry-after-ms"].parse().unwrap()));
    assert_eq!(ask(&mock, "?").status, 200);
}

#[test]
fn a_prompt_over_the_context_limit_overflows() {
    let mock = Mock::play(Script { context_limit: Some(10), ..Script::default() }).unwrap();
    assert_eq!(ask(&mock, &"x".repeat(40)).status, 200);
    assert_eq!(ask(&mock, &"x".repeat(41)).json()["error"]["code"], "context_length_exceeded");
    assert!(post(&mock, MESSAGES, &prompt(&"x".repeat(41))).body().contains("11 tokens > 10 maximum"));
}

#[test]
fn only_the_key_gets_in() {
    let mock = Mock::play(Script { key: Some("k".into()), ..Script::default() }).unwrap();
    let status = |header| Call::send_with(&mock, CHAT, header, &prompt("?").to_string()).finish().unwrap().status;
    let headers = ["authorization: Bearer k", "x-api-key: k", "api-key: k", "authorization: Bearer x", "a: k"];
    assert_eq!(headers.map(status), [200, 200, 200, 401, 401]);
}
