//! Real MCP servers: the official filesystem server, and one on the official Python SDK.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use futures_util::future::join_all;
use remand::{Agent, Check, Outcome, Provider, Status, Stop, ToolOutcome};
use remand_mock::{Mock, Reply, Script, Strict};
use serde_json::json;

use crate::support::{
    Starts, agent, assert_has, assert_none_refused, eventually, last_prompt, mock, outcome, pay, skip, strict,
};

const SERVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/remand/mcp_servers");

/// Whether a shell line succeeds. If not, the test is skipped for want of `what`.
fn has(what: &str, line: &str) -> bool {
    let is_there = Command::new("sh").args(["-c", line]).output().is_ok_and(|out| out.status.success());
    if !is_there {
        skip(what);
    }
    is_there
}

fn has_sdk() -> bool {
    has("the Python package mcp", "python3 -c 'import importlib.util as u; assert u.find_spec(\"mcp\")'")
}

fn odd(oddity: &str) -> Option<String> {
    has("python3", "python3 -V").then(|| format!("python3 '{SERVERS}/odd.py' {oddity}"))
}

struct HttpServer {
    process: Child,
    url: String,
}

impl HttpServer {
    fn start(replies_as: &str) -> Self {
        Self::of("sdk.py", &[replies_as])
    }

    fn of(script: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new("python3");
        command.arg(format!("{SERVERS}/{script}")).args(arguments).stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url: format!("http://127.0.0.1:{port}/mcp") }
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn call(name: &str) -> Reply {
    Reply::tool_call(name, json!({}))
}

fn done() -> Reply {
    Reply::text("4")
}

fn offered(mock: &Mock) -> Vec<String> {
    let tools = mock.requests()[0].body["tools"].as_array().unwrap().clone();
    tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().to_owned()).collect()
}

async fn play(agent: &Agent, mock: &Mock, replies: impl IntoIterator<Item = Reply>) -> Outcome {
    mock.replace(replies.into_iter().chain([done()]));
    agent.run("Go.").outcome().await.unwrap()
}

/// What must hold on every transport. It ends with the server's death, and returns the report on that.
async fn exercise(server: &str) -> (Agent, Mock, String) {
    let (mock, table) = strict(Strict::OpenAI, []);
    let builder = agent(&mock).add_provider("lab", table).checks(Check::equals("4"));
    let agent = builder.mcp(server).tool_timeout(3).build().unwrap();

    // Only the hinted tools run again in a new draft.
    let all = pay(5).calling("look", json!({})).calling("config_set", json!({}));
    let outcome = play(&agent, &mock, [all.clone(), Reply::text("six"), all]).await;
    assert_eq!(outcome.status, Status::Accepted, "{outcome:#?}");
    let prompt = last_prompt(&mock);
    assert_eq!(prompt.matches("pay number 1").count(), 2);
    assert!(prompt.contains("look number 2") && prompt.contains("set number 2"));

    // A later run finds the same process.
    let wrong = Reply::tool_call("pay", json!({"amount": "five"}));
    play(&agent, &mock, [wrong, pay(5), call("refuse"), call("media")]).await;
    for told in ["invalid arguments", "pay number 2", "account is closed", "[audio/wav data"] {
        assert_has(last_prompt(&mock), told);
    }
    let last = mock.requests().pop().unwrap().body.to_string();
    assert_has(last, "data:image/png;base64,cGl4ZWxz");

    let folder = tempfile::tempdir().unwrap();
    let mark = folder.path().join("cancelled");
    let outcome = play(&agent, &mock, [Reply::tool_call("hang", json!({"mark": mark}))]).await;
    assert_eq!((outcome.status, outcome.tools[0].outcome), (Status::Accepted, ToolOutcome::Unknown));
    eventually("the server cancels the call", || mark.exists()).await;

    let outcome = play(&agent, &mock, [call("crash")]).await;
    assert_eq!((outcome.stop, outcome.calls), (Stop::ToolsUnavailable, 1));
    assert_eq!(outcome.tools[0].outcome, ToolOutcome::Unknown);
    assert_none_refused(&mock);
    (agent, mock, outcome.error.unwrap())
}

#[tokio::test]
async fn a_stdio_server_serves_dies_with_its_last_words_and_starts_afresh() {
    if !has_sdk() {
        return;
    }
    let (agent, mock, report) = exercise(&format!("python3 '{SERVERS}/sdk.py'")).await;
    assert_has(&report, "status 7");
    assert_has(&report, "out of memory");

    play(&agent, &mock, [pay(5)]).await;
    assert_has(last_prompt(&mock), "pay number 1");
}

#[tokio::test]
async fn a_read_only_call_is_tried_again_on_a_server_that_is_started_for_it() {
    if !has_sdk() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let crash_once = Reply::tool_call("crash_once", json!({"mark": folder.path().join("mark")}));
    let mock = mock([crash_once, done()]);
    let outcome = outcome(agent(&mock).mcp(format!("python3 '{SERVERS}/sdk.py'"))).await;
    assert_eq!((outcome.tools[0].outcome, outcome.tools[0].tries), (ToolOutcome::Ran, 2));
}

#[tokio::test]
async fn an_http_server_serves_and_its_death_fails_the_call_in_flight() {
    if !has_sdk() {
        return;
    }
    let check = async |replies_as| {
        let server = HttpServer::start(replies_as);
        let (agent, mock, report) = exercise(&server.url).await;
        assert_has(report, "was lost during the call");
        let outcome = play(&agent, &mock, []).await;
        assert_eq!((outcome.stop, outcome.calls), (Stop::ToolsUnavailable, 0));
        assert_has(outcome.error.unwrap(), "could not start");
    };
    join_all(["sse", "json"].map(check)).await;
}

#[tokio::test]
async fn the_filesystem_server_writes_and_reads_for_every_provider() {
    if !has("mcp-server-filesystem", "command -v mcp-server-filesystem") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap().join("crew.txt");
    let mut replies = vec![Reply::tool_call("write_file", json!({"path": path, "content": "Crew: 4"}))];
    let (mut builder, mut mocks) = (Agent::builder().model("openai/m"), Vec::new());
    // Each provider makes one call, and then hands over to the next.
    for provider in Strict::ALL {
        let (mock, table) = strict(provider, replies.into_iter().chain([Reply::quota()]));
        replies = vec![Reply::tool_call("read_text_file", json!({"path": path}))];
        builder = builder.add_provider(provider.name(), table.api_key("key"));
        builder = builder.fallback(format!("{}/m", provider.name()));
        mocks.push(mock);
    }
    let last = mock([done()]);
    let builder = builder.add_provider("last", Provider::at(last.openai_url())).fallback("last/m");
    let outcome = outcome(builder.mcp(format!("mcp-server-filesystem '{}'", folder.path().display()))).await;
    assert_eq!((outcome.status, outcome.notes.len()), (Status::Accepted, 0), "{outcome:#?}");
    mocks.iter().for_each(assert_none_refused);
    assert_eq!(std::fs::read_to_string(path).unwrap(), "Crew: 4");
    assert_eq!(last_prompt(&last).matches("Crew: 4").count(), Strict::ALL.len() - 1);
}

#[tokio::test]
async fn names_are_made_fit_and_distinct_and_a_broken_tool_is_left_out() {
    let Some(server) = odd("none") else { return };
    let (mock, table) = strict(Strict::OpenAI, [call("odd_pay"), done()]);
    let starts = Starts::default();
    let builder = agent(&mock).add_provider("lab", table).tool(starts.pay());
    let outcome = outcome(builder.mcp([&server, &server])).await;
    assert_none_refused(&mock);
    let names = offered(&mock);
    assert_eq!([&names[0], &names[1], &names[4]], ["pay", "odd_pay", "pay_2"]);
    assert_eq!((names.len(), starts.count()), (7, 0));
    assert_has(last_prompt(&mock), r#"{"paid":"oddly"}"#);
    assert_has(outcome.notes.concat(), "`broken`");
}

#[tokio::test]
async fn half_an_emoji_loses_no_reply() {
    let Some(stdio) = odd("half-emoji") else { return };
    let [sse, json] = ["sse", "json"].map(|replies_as| HttpServer::of("odd.py", &["half-emoji", replies_as]));
    for server in [stdio.as_str(), &sse.url, &json.url] {
        let mock = mock([call("pay"), done()]);
        outcome(agent(&mock).mcp(server).tool_timeout(10)).await;
        assert_has(last_prompt(&mock), "cut \u{fffd}");
    }
}

#[tokio::test]
async fn a_server_without_the_old_handshake_is_discovered() {
    let Some(server) = odd("no-handshake") else { return };
    let mock = mock([call("pay"), done()]);
    let outcome = outcome(agent(&mock).mcp(server)).await;
    assert_eq!(outcome.tools.first().map(|call| call.outcome), Some(ToolOutcome::Ran), "{outcome:#?}");
}

#[tokio::test]
async fn a_result_past_the_limit_is_an_error_that_the_model_sees() {
    let Some(server) = odd("huge") else { return };
    let mock = mock([call("pay"), done()]);
    assert_eq!(outcome(agent(&mock).mcp(server)).await.status, Status::Accepted);
    assert_has(last_prompt(&mock), "larger than 16 MiB");
}

#[tokio::test]
async fn many_runs_start_one_process_which_ends_with_its_agent() {
    let Some(server) = odd("none") else { return };
    let (mock, folder) = (mock([done()]), tempfile::tempdir().unwrap());
    let log = folder.path().join("log");
    let line = format!(
        "exec 3>>'{}'; trap 'echo bye >&2; echo end >&3' TERM; echo start >&3; {server}; sleep 60 & wait",
        log.display()
    );
    let agent = agent(&mock).mcp(line).build().unwrap();
    assert!(!log.exists());
    assert!(join_all((0..8).map(|_| agent.run("Go.").into_future())).await.iter().all(Result::is_ok));
    drop(agent);
    eventually("the server ends", || std::fs::read_to_string(&log).unwrap() == "start\nend\n").await;
}

#[tokio::test]
async fn a_server_that_cannot_start_is_reported_before_any_request() {
    let Some(unlisting) = odd("no-listing") else { return };
    let locked = Mock::play(Script { key: Some("key".into()), ..Script::default() }).unwrap();
    let (mock, absent) = (mock([]), mock([]));
    let check = async |(server, told): (String, [&str; 2])| {
        let outcome = outcome(agent(&mock).mcp(&*server).mcp_timeout(3)).await;
        assert_eq!((outcome.status, outcome.stop), (Status::Failed, Stop::ToolsUnavailable));
        let error = outcome.error.unwrap();
        told.iter().for_each(|part| assert_has(&error, part));
        assert!(!error.contains("hunter2"), "{error}");
    };
    let cases = [
        ("no-such-server --password hunter2".into(), ["status 127", "not found"]),
        ("sleep 60 & echo no licence >&2; exit 3".into(), ["status 3", "no licence"]),
        ("echo loading >&2; sleep 60".into(), ["`mcp_timeout`", "loading"]),
        (unlisting, ["`mcp_timeout`", "ready"]),
        (format!("{}/v1/chat/completions", locked.url()), ["HTTP 401", "token_env"]),
        (format!("{}/hunter2", absent.url()), ["HTTP 404", "/mcp"]),
    ];
    join_all(cases.map(check)).await;
    assert_eq!(mock.count(), 0);
}

#[tokio::test]
async fn the_deadline_bounds_a_start() {
    let mock = mock([]);
    assert_eq!(outcome(agent(&mock).mcp("sleep 60").deadline(0.1)).await.stop, Stop::Deadline);
}

#[tokio::test]
async fn structured_content_is_shown_once_beside_any_text() {
    if !has_sdk() {
        return;
    }
    let mock = mock([]);
    let agent = agent(&mock).mcp(format!("python3 '{SERVERS}/sdk.py'")).build().unwrap();
    for (tool, told) in [("summary", "1 order\n{\"orders\":[\"A-17\"]}"), ("crew", "Ann\nBo"), ("size", "4")] {
        play(&agent, &mock, [call(tool)]).await;
        assert_eq!(mock.requests().pop().unwrap().body["messages"][2]["content"], told);
    }
}

#[tokio::test]
async fn a_server_over_http_gets_its_headers_and_cannot_pass_a_key_on() {
    if !has_sdk() {
        return;
    }
    let (server, mock) = (HttpServer::start("json"), mock([]));
    let headers = "header='X-Team: the crew' header=x-api-key:key-0123456789 header_env=x-home:CARGO_PKG_NAME";
    let built = agent(&mock).mcp(format!("{} {headers}", server.url)).build().unwrap();
    play(&built, &mock, [call("headers")]).await;
    assert_has(last_prompt(&mock), "the crew, [redacted], remand");

    for bad in ["header=hunter2", "header='x-key:hunter2", "header_env=x-key:hunter2", "hunter2"] {
        let error = agent(&mock).mcp(format!("{} {bad}", server.url)).build().unwrap_err().to_string();
        assert!(error.contains("header") && !error.contains("hunter2"), "{error}");
    }
}
