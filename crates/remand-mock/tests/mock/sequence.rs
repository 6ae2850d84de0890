use std::net::TcpStream;

use remand_mock::{Mock, Reply, Script};
use serde_json::json;

use crate::client::{CHAT, Call, ask, eventually, post, prompt};

#[test]
fn replies_play_in_order_and_the_last_repeats() {
    let mock = Mock::start([Reply::status(503).times(2), Reply::status(500).times(0), Reply::text("4")]).unwrap();
    assert_eq!([0; 4].map(|_| ask(&mock, "?").status), [503, 503, 200, 200]);
    mock.replace([Reply::echo()]);
    assert_eq!(ask(&mock, "again").content(), "again");
    assert_eq!((mock.count(), mock.connections()), (5, 5));
}

#[test]
fn rules_stand_outside_the_sequence() {
    let quoted = "say \"b\"";
    let rules = [Reply::text("once").when(quoted).times(1), Reply::text("always").when(quoted)];
    let mock = Mock::start(rules.into_iter().chain([Reply::text("1"), Reply::text("2")])).unwrap();
    let answers = [quoted, "a", quoted, quoted, "a"].map(|text| ask(&mock, text).content());
    assert_eq!(answers, ["once", "1", "always", "always", "2"]);
}

#[test]
fn requests_are_recorded() {
    let mock = Mock::start([]).unwrap();
    let result = json!({"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "Sunny"}]});
    let body = json!({"system": "Be brief", "messages": [{"role": "user", "content": [result]}]});
    post(&mock, "/v1/messages?beta=true", &body);
    let request = &mock.requests()[0];
    assert_eq!((request.path.as_str(), &request.body), ("/v1/messages?beta=true", &body));
    assert_eq!(request.header("Anthropic-Version"), Some("2023-06-01"));
    assert_eq!(request.text(), "Be brief\nSunny");
    assert!(request.refused.as_ref().unwrap().contains("unexpected `tool_use_id`"));
}

#[test]
fn the_log_is_bounded_and_the_count_is_not() {
    let mock = Mock::start([]).unwrap();
    let body = "x".repeat(25 << 20);
    for path in ["/1", "/2", "/3"] {
        assert_eq!(Call::send_with(&mock, path, "a: b", &body).finish().unwrap().status, 404);
    }
    assert_eq!(mock.count(), 3);
    assert_eq!(mock.requests().iter().map(|request| &request.path).collect::<Vec<_>>(), ["/2", "/3"]);
}

#[test]
fn a_malformed_request_uses_up_no_reply() {
    let mock = Mock::start([Reply::text("1"), Reply::text("2")]).unwrap();
    for body in ["", "{", "[]", "{}", r#"{"messages": 1}"#, &"[".repeat(10_000)] {
        assert_eq!(Call::send_with(&mock, CHAT, "a: b", body).finish().unwrap().status, 400);
    }
    assert_eq!(ask(&mock, "?").content(), "1");
}

#[test]
fn dropping_closes_everything_and_frees_the_port() {
    let mock = Mock::start([Reply::silence()]).unwrap();
    let (address, call) = (mock.address(), Call::send(&mock, CHAT, &prompt("?")));
    eventually(|| mock.open() == 1);
    assert!(Mock::serve(Script::default(), address).unwrap_err().to_string().contains("cannot listen"));
    drop(mock);
    assert!(call.finish().is_err());
    assert!(TcpStream::connect(address).is_err());
    assert_eq!(ask(&Mock::serve(Script::default(), address).unwrap(), "back").content(), "back");
}

#[test]
fn it_starts_and_stops_inside_a_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(runtime.block_on(async { ask(&Mock::start([]).unwrap(), "hi").content() }), "hi");
}
