//! `remand batch --temporal` and `remand worker`, against `temporal server start-dev`.
#![cfg(all(unix, feature = "temporal"))]

use std::collections::HashSet;
use std::fs::File;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use remand_mock::{Mock, Reply};
use serde_json::{Value, json};

use crate::network::{Server, https_provider, tls_acceptor};
use crate::processes::{STUBBORN, assert_ends, stubborn_pid};
use crate::support::{Finish, Home, KEY, Running, eventually, free_port, mock, skip};

const MODEL: [&str; 2] = ["--model", "openai/gpt-6-luna"];
const BATCH: [&str; 6] = ["batch", "in.jsonl", "--prompt", "Say {text}", "--out", "out.jsonl"];

/// An MCP server whose tool `pay` adds its payee to the file `paid`. It never answers for the payee `slow`.
const BANK: &str = r#"
import json, sys
for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "bank", "version": "1"}},
        "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "receipt"}]},
    }
    payee = request.get("params", {}).get("arguments", {}).get("to")
    if payee:
        with open("paid", "a") as paid:
            print(payee, file=paid)
    if "id" in request and payee != "slow":
        result = results.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"#;
const WITH_BANK: [&str; 2] = ["--mcp", "python3 bank.py"];

/// A server, a provider, and the folder in which the submitter and the workers run.
struct Fleet {
    _server: Running,
    port: u16,
    address: String,
    mock: Mock,
    home: Home,
}

impl Fleet {
    fn start(replies: impl IntoIterator<Item = Reply>) -> Option<Self> {
        let home = Home::new();
        let port = free_port();
        let start = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port"];
        let server = temporal(&home).args(start).arg(port.to_string()).stdout(Stdio::null()).spawn();
        let server = Running(server.inspect_err(|_| skip("temporal")).ok()?);
        let address = format!("127.0.0.1:{port}");
        let fleet = Self { _server: server, port, address, mock: mock(replies), home };
        eventually("the server listens", || TcpStream::connect(&fleet.address).is_ok());
        eventually("the server is ready", || fleet.ask(&["workflow", "count"]).is_some());
        Some(fleet)
    }

    fn ask(&self, arguments: &[&str]) -> Option<String> {
        let mut command = temporal(&self.home);
        let ended = command.args(arguments).args(["--address", &self.address]).output().unwrap();
        ended.status.success().then(|| String::from_utf8(ended.stdout).unwrap())
    }

    /// Every workflow's history, with its payloads decoded.
    fn histories(&self) -> Vec<String> {
        let listed = self.ask(&["workflow", "list", "--output", "jsonl"]).unwrap();
        let show = |line: &str| {
            let workflow: Value = line.parse().unwrap();
            let id = workflow["execution"]["workflowId"].as_str().unwrap();
            self.ask(&["workflow", "show", "--detailed", "--workflow-id", id]).unwrap()
        };
        listed.lines().map(show).collect()
    }

    fn rows(&self, texts: impl IntoIterator<Item = impl Into<String>>) {
        let lines = texts.into_iter().map(|text| json!({"text": text.into()}).to_string() + "\n");
        self.home.write("in.jsonl", lines.collect::<String>());
    }

    /// The submitter has neither the provider's key nor its address.
    fn batch(&self, more: &[&str]) -> Command {
        self.home.remand(&[&BATCH[..], &MODEL, &["--temporal", &self.address], more].concat())
    }

    fn worker(&self, provider: &Mock, more: &[&str]) -> Running {
        let arguments = [&["worker", "--temporal", &self.address][..], &MODEL, more].concat();
        Running::start(&mut self.home.remand_on(provider, &arguments))
    }

    fn payees(&self) -> Vec<String> {
        let paid = std::fs::read_to_string(self.home.path("paid")).unwrap_or_default();
        let mut payees = Vec::from_iter(paid.lines().map(str::to_owned));
        payees.sort();
        payees
    }

    fn column(&self, name: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.home.path("out.jsonl")).unwrap();
        text.lines().map(|line| line.parse::<Value>().unwrap()[name].take()).collect()
    }
}

fn temporal(home: &Home) -> Command {
    let mut command = Command::new("temporal");
    command.env_clear().env("HOME", home.path("")).stderr(Stdio::null());
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

#[test]
fn a_lost_worker_and_a_killed_submitter_repeat_only_what_that_worker_held() {
    const ROWS: usize = 60;
    const SEATS: usize = 3;
    let Some(fleet) = Fleet::start([Reply::echo().delay(0.2)]) else { return };
    fleet.rows((1..=ROWS).map(|row| format!("row {row}")));
    let seats = ["--concurrency", &SEATS.to_string()];
    // Its own provider never answers, so that just what it holds at its death is known.
    let stuck = mock([Reply::silence()]);
    let doomed = fleet.worker(&stuck, &seats);
    let submitter = Running::start(&mut fleet.batch(&["--concurrency", "20"]));
    eventually("the first worker is full", || stuck.count() == SEATS);
    let _workers = [fleet.worker(&fleet.mock, &seats), fleet.worker(&fleet.mock, &seats)];
    eventually("the others are under way", || fleet.mock.count() >= 10);
    drop((doomed, submitter));

    fleet.batch(&[]).finish().exits(0);
    let expected = Vec::from_iter((1..=ROWS).map(|row| format!("Say row {row}")));
    assert_eq!(fleet.column("output"), expected);
    let asked = HashSet::<_>::from_iter(fleet.mock.requests().iter().map(|it| it.text()));
    assert_eq!((asked.len(), fleet.mock.count(), stuck.count()), (ROWS, ROWS, SEATS));
}

fn pay(payee: &str) -> Reply {
    Reply::tool_call("pay", json!({"to": payee})).when(format!("Say {payee}"))
}

#[test]
fn a_row_that_is_delivered_again_repeats_no_tool() {
    let answers = [Reply::text("Paid.").when("receipt"), Reply::text("Unsure.").when("unknown")];
    let Some(fleet) = Fleet::start(answers.into_iter().chain([pay("quick"), pay("slow")])) else { return };
    fleet.home.write("bank.py", BANK);
    fleet.rows(["quick", "slow"]);
    // At its death, one tool has given its result and the other is still running.
    let stuck = mock([Reply::silence().when("receipt"), pay("quick"), pay("slow")]);
    let doomed = fleet.worker(&stuck, &WITH_BANK);
    let mut submitter = Running::start(&mut fleet.batch(&WITH_BANK));
    eventually("both are paid", || fleet.payees().len() == 2 && stuck.count() == 3);
    drop(doomed);

    let _next = fleet.worker(&fleet.mock, &[&WITH_BANK[..], &["--tool-timeout", "1"]].concat());
    let code = submitter.code();
    assert_eq!(fleet.payees(), ["quick", "slow"]);
    assert_eq!((code, fleet.column("output")), (Some(0), vec![json!("Paid."), json!("Unsure.")]));
    assert_eq!(fleet.mock.count(), 2);
}

#[test]
fn a_worker_that_wakes_after_its_row_has_gone_to_another_starts_no_tool() {
    let Some(fleet) = Fleet::start([Reply::text("Paid.").when("receipt"), pay("ana")]) else { return };
    fleet.home.write("bank.py", BANK);
    fleet.rows(["ana"]);
    let late = mock([Reply::text("Paid twice.").when("receipt"), pay("ana").delay(3.0)]);
    // With no free seat, it has no open poll that would take the row's next delivery too.
    let mut frozen = fleet.worker(&late, &[&WITH_BANK[..], &["--concurrency", "1"]].concat());
    let mut submitter = Running::start(&mut fleet.batch(&WITH_BANK));
    eventually("the row runs", || late.count() == 1);
    frozen.signal("STOP");
    let _next = fleet.worker(&fleet.mock, &WITH_BANK);
    assert_eq!(submitter.code(), Some(0));

    frozen.signal("CONT");
    frozen.signal("TERM");
    assert_eq!((frozen.code(), fleet.payees()), (Some(0), vec!["ana".to_owned()]));
}

#[test]
fn a_row_whose_result_is_too_large_repeats_no_tool_when_it_is_done_locally() {
    let numbers = String::from_iter((100_000_000..100_250_000).map(|n| format!("{n} ")));
    let Some(fleet) = Fleet::start([Reply::text(numbers).when("receipt"), pay("ana")]) else { return };
    fleet.home.write("bank.py", BANK);
    fleet.rows(["ana"]);
    let _worker = fleet.worker(&fleet.mock, &WITH_BANK);
    fleet.batch(&WITH_BANK).finish().exits(1).says("The result is 2500");

    fleet.mock.replace([Reply::text("Paid.").when("receipt"), pay("ana")]);
    let locally = [&BATCH[..], &MODEL, &WITH_BANK, &["--retry-failed"]].concat();
    fleet.home.remand_on(&fleet.mock, &locally).finish().exits(0);
    assert_eq!(fleet.payees(), ["ana"]);
}

#[test]
fn a_slow_row_outlasts_the_heartbeat_timeout_and_a_worker_that_is_asked_to_stop() {
    let Some(fleet) = Fleet::start([Reply::echo().delay(18.0)]) else { return };
    fleet.rows(["slow"]);
    let mut leaving = fleet.worker(&fleet.mock, &[]);
    let mut submitter = Running::start(&mut fleet.batch(&[]));
    eventually("the row runs", || fleet.mock.count() == 1);
    let _staying = fleet.worker(&fleet.mock, &[]);
    leaving.signal("TERM");
    assert_eq!(leaving.code(), Some(0));
    assert_eq!((submitter.code(), fleet.mock.count()), (Some(0), 1));
}

#[test]
fn a_rejection_or_a_pause_is_a_result_and_history_holds_no_key() {
    let Some(fleet) = Fleet::start([Reply::echo()]) else { return };
    let check = ["--check", r#"{"type": "contains", "value": "good", "hidden": true}"#];
    let batch = |more: &[&str]| fleet.batch(&[&check, more].concat()).finish();
    let _worker = fleet.worker(&fleet.mock, &[&check[..], &["--max-attempts", "1"]].concat());
    fleet.rows(["good", "bad"]);

    batch(&[]).exits(1);
    assert_eq!(fleet.column("status"), ["accepted", "rejected"]);
    batch(&[]).exits(1);
    assert_eq!(fleet.mock.count(), 2);

    let refusal = json!({"error": {"message": format!("Incorrect API key provided: {KEY}")}});
    fleet.mock.replace([Reply::raw(401, [("content-type", "application/json")], refusal.to_string())]);
    batch(&["--retry-failed"]).exits(1).says("Incorrect API key");
    fleet.mock.replace([Reply::text("good")]);
    batch(&[]).exits(0);
    assert_eq!(fleet.mock.count(), 4);
    batch(&["--restart"]).exits(0);
    assert_eq!(fleet.mock.count(), 6);

    let histories = fleet.histories().concat();
    assert!(histories.contains("Say bad") && histories.contains("Incorrect API key"), "{histories}");
    assert!(!histories.contains(KEY));
}

#[test]
fn what_is_too_large_fails_alone_and_can_be_done_locally() {
    let numbers = String::from_iter((100_000_000..100_250_000).map(|n| format!("{n} ")));
    let long = Reply::text(numbers).when("at length");
    let Some(fleet) = Fleet::start([long, Reply::text("ok")]) else { return };
    let _worker = fleet.worker(&fleet.mock, &[]);
    fleet.rows(["word ".repeat(1_000_000), "word ".repeat(399_900), "at length".into()]);

    let ended = fleet.batch(&[]).finish().exits(1);
    ended.says("The row is 5000").says("The result is 2500").says("without --temporal");
    assert_eq!(fleet.column("status"), ["failed", "accepted", "failed"]);
    assert_eq!(fleet.column("calls"), [0, 1, 1]);
    let locally = [&BATCH[..], &MODEL, &["--retry-failed"]].concat();
    fleet.home.remand_on(&fleet.mock, &locally).finish().exits(0);
    assert_eq!(fleet.mock.count(), 4);
}

#[test]
fn a_worker_takes_no_row_of_a_batch_with_other_settings() {
    let Some(fleet) = Fleet::start([Reply::echo()]) else { return };
    fleet.rows(["one"]);
    let _other = fleet.worker(&fleet.mock, &[]);
    let command = ["--check-command", "touch ran"];
    let log = fleet.home.path("log");
    let mut submitter = Running::start(fleet.batch(&command).stderr(File::create(&log).unwrap()));
    eventually("it warns", || std::fs::read_to_string(&log).unwrap().contains("no worker takes"));
    assert!(fleet.mock.count() == 0 && !fleet.home.path("ran").exists());

    let _same = fleet.worker(&fleet.mock, &command);
    assert_eq!(submitter.code(), Some(0));
    assert!(fleet.home.path("ran").exists());
    assert!(!fleet.histories().concat().contains("touch"));
}

#[test]
fn a_second_signal_stops_a_worker_and_its_commands() {
    let Some(fleet) = Fleet::start([Reply::echo()]) else { return };
    fleet.rows(["one"]);
    let command = ["--check-command", STUBBORN];
    let mut worker = fleet.worker(&fleet.mock, &command);
    let _submitter = Running::start(&mut fleet.batch(&command));
    let pid = stubborn_pid(&fleet.home);
    worker.signal("INT");
    worker.signal("TERM");
    assert!(matches!(worker.code(), Some(130 | 143)));
    assert_ends(&pid);
}

#[test]
fn a_worker_that_can_run_nothing_ends_the_batch_with_its_error() {
    let Some(fleet) = Fleet::start([Reply::echo()]) else { return };
    fleet.rows(["one"]);
    fleet.home.write("empty/README", "");
    let model = ["--model", &format!("local/{}", fleet.home.path("empty").display())];
    let _worker = fleet.worker(&fleet.mock, &model);
    fleet.batch(&model).finish().exits(2).says("a worker cannot run rows").says("config.json");
}

#[test]
fn a_batch_runs_over_tls_and_a_wrong_namespace_is_named() {
    let Some(mut fleet) = Fleet::start([Reply::echo()]) else { return };
    fleet.rows(["one"]);
    let _worker = fleet.worker(&fleet.mock, &[]);
    let (acceptor, port) = (tls_acceptor(&fleet.home, "h2"), fleet.port);
    let front = Server::start(move |socket, _| {
        let accepting = acceptor.accept(socket);
        async move {
            let mut server = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
            tokio::io::copy_bidirectional(&mut accepting.await?, &mut server).await.map(drop)
        }
    });
    fleet.batch(&[]).env("TEMPORAL_NAMESPACE", "nowhere").finish().exits(2).says("TEMPORAL_NAMESPACE");

    fleet.address = format!("https://localhost:{}", front.port);
    fleet.batch(&[]).finish().exits(2).says("certificate");
    fleet.batch(&[]).env("TEMPORAL_TLS_SERVER_CA_CERT_PATH", "ca.pem").finish().exits(0);
    assert_eq!(fleet.column("output"), ["Say one"]);
}

#[test]
fn a_key_for_temporal_turns_tls_on() {
    let home = Home::new();
    let server = https_provider(&home, "h2");
    let address = format!("http://localhost:{}", server.port);
    let mut worker = home.remand(&["worker", "--exec", "cat", "--temporal", &address]);
    worker.env("TEMPORAL_API_KEY", "temporal-secret").env("SSL_CERT_FILE", "ca.pem");
    let _worker = Running::start(&mut worker);
    eventually("it calls", || !server.log().is_empty());
    assert!(server.log()[0].contains("Bearer temporal-secret"));
}

#[test]
fn a_bad_address_is_a_clear_error() {
    let home = Home::new();
    let worker = |address| home.remand(&["worker", "--exec", "cat", "--temporal", address]).finish();
    let closed = format!("127.0.0.1:{}", free_port());
    worker(&closed).exits(2).says("cannot reach Temporal").says("refused");
    for address in ["", "localhost:seven", "ftp://localhost", "ana:secret@localhost:1"] {
        assert!(!worker(address).exits(2).says("HOST:PORT").stderr.contains("secret"));
    }
}
