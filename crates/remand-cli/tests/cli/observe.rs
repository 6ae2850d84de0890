//! JSON logs, and spans as a collector receives them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use prost::Message;
use remand_mock::Reply;
use serde_json::Value;

use crate::support::{Ended, Finish, Home, KEY, mock};

const CHECKED: [&str; 6] =
    ["run", "Count the zebras.", "--model", "openai/small", "--check", r#"{"type": "contains", "value": "4"}"#];
const PARENT: &str = "00-abababababababababababababababab-cdcdcdcdcdcdcdcd-01";

fn script() -> [Reply; 3] {
    [Reply::status(503), Reply::text("Six zebras."), Reply::text("4 zebras.")]
}

fn collector() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// Takes one export, answers with `status`, and returns its head and its spans.
fn collect(listener: &TcpListener, status: &str) -> (String, ResourceSpans) {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let lines = (&mut stream).lines().map(|line| line.unwrap().to_lowercase());
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    write!(stream.get_mut(), "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").unwrap();
    assert!(!String::from_utf8_lossy(&body).contains("zebra"));
    (head.join("\n"), ExportTraceServiceRequest::decode(&*body).unwrap().resource_spans.remove(0))
}

fn has(attributes: &[KeyValue], key: &str, value: &str) -> bool {
    attributes.iter().any(|pair| pair.key == key && format!("{:?}", pair.value).contains(&format!("\"{value}\"")))
}

#[test]
fn a_json_log_has_a_line_for_each_run_and_message_and_no_text() {
    let (home, mock) = (Home::new(), mock(script()));
    home.write("data", "a file where the folder should be");
    let ended = home.remand_on(&mock, &CHECKED).env("REMAND_LOG", "json").finish().exits(0);

    let mut lines = Vec::from_iter(ended.stderr.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    lines.sort_by_key(|line| line["level"].to_string());
    let [run, warning] = &lines[..] else { panic!("{lines:?}") };
    assert_eq!((&run["status"], &run["attempts"][0]["result"]), (&"accepted".into(), &"transient".into()));
    assert!(
        warning["message"].as_str().unwrap().contains("ledger") && warning["time"].as_str().unwrap().ends_with('Z')
    );
    assert!(!ended.stderr.contains("zebra") && !ended.stderr.contains(KEY));
}

#[test]
fn a_run_is_exported_as_spans_under_its_caller() {
    let (home, mock, (listener, url)) = (Home::new(), mock(script()), collector());
    let variables =
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*url), ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=lab"), ("TRACEPARENT", PARENT)];
    let child = home.remand_on(&mock, &CHECKED).envs(variables).spawn().unwrap();
    let (head, export) = collect(&listener, "200 OK");
    assert_eq!(Ended::of(child).exits(0).stderr, "");

    assert!(head.starts_with("post /v1/traces ") && head.contains("x-team: lab"), "{head}");
    assert!(has(&export.resource.unwrap().attributes, "service.name", "remand"));
    let spans = &export.scope_spans[0].spans;
    let [failed, _, _, run] = &spans[..] else { panic!("{spans:?}") };
    assert_eq!((&*run.name, &*run.trace_id, &*run.parent_span_id), ("invoke_agent", &[0xab; 16][..], &[0xcd; 8][..]));
    assert_eq!((&*failed.name, &failed.parent_span_id), ("chat small", &run.span_id));
    assert!(
        has(&failed.attributes, "error.type", "transient") && has(&failed.attributes, "gen_ai.provider.name", "openai")
    );
    assert!(has(&run.events[0].attributes, "gen_ai.evaluation.score.label", "retry"));
    assert!(
        run.start_time_unix_nano <= failed.start_time_unix_nano && failed.end_time_unix_nano <= run.end_time_unix_nano
    );
}

#[test]
fn a_collector_that_refuses_is_a_warning() {
    let (home, mock, (listener, url)) = (Home::new(), mock(script()), collector());
    let child = home.remand_on(&mock, &CHECKED).env("OTEL_EXPORTER_OTLP_ENDPOINT", url).spawn().unwrap();
    collect(&listener, "401 Unauthorized");
    assert!(Ended::of(child).exits(0).stderr.contains("takes no spans: 401"));
}

#[cfg(unix)]
#[test]
fn the_server_joins_its_clients_trace_and_writes_everything_before_it_ends() {
    let (home, mock, (listener, url)) = (Home::new(), mock([Reply::text("Four.")]), collector());
    let mut command = home.remand_on(&mock, &["serve", "--listen", "127.0.0.1:0", "--log", "json"]);
    let mut child = command.env("OTEL_EXPORTER_OTLP_ENDPOINT", url).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let greeting = log.next().unwrap();

    let mut client = TcpStream::connect(greeting["message"].as_str().unwrap().rsplit('/').next().unwrap()).unwrap();
    let body = r#"{"model": "openai/small", "stream": true, "messages": [{"role": "user", "content": "Count."}]}"#;
    let head =
        format!("host: localhost\r\nconnection: close\r\ntraceparent: {PARENT}\r\ncontent-length: {}", body.len());
    write!(client, "POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    assert!(std::io::read_to_string(client).unwrap().contains("[DONE]"));
    std::process::Command::new("kill").arg(child.id().to_string()).status().unwrap();

    let export = collect(&listener, "200 OK").1;
    assert!(export.scope_spans[0].spans.iter().all(|span| span.trace_id == [0xab; 16]));
    assert_eq!(log.filter(|line| line["status"] == "accepted").count(), 1);
    Ended::of(child).exits(0);
    assert_eq!(home.remand(&["report", "--json"]).finish().json()["total"]["runs"], 1);
}
