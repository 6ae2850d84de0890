//! The server is safe as it comes.

use std::time::Duration;

use remand_mock::Reply;
use remand_server::{Error, Limits, Server};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{CHAT, Running, ask, config, gateway, limits, mock, until};

fn request() -> String {
    ask(CHAT, json!({})).to_string()
}

#[tokio::test]
async fn without_keys_it_listens_on_loopback_alone() {
    let refused = Server::bind("0.0.0.0:0", gateway(""), &["", " "], Limits::default()).await;
    assert!(matches!(refused, Err(Error::Unguarded(_))));
}

#[tokio::test]
async fn a_web_page_cannot_spend_the_users_keys() {
    let provider = mock([]);
    let server = Running::start("", &[("openai", &provider)]).await;
    for header in [
        ("origin", "https://example.com"),
        ("origin", "null"),
        ("origin", "http://localhost:3000"),
        ("host", "localhost.example.com"),
    ] {
        for (method, path) in [("POST", CHAT), ("POST", "/v1/judge"), ("GET", "/v1/models")] {
            server.send(method, path, &[header], request()).await.has_status(403);
        }
    }
    assert_eq!(provider.count(), 0);
    server
        .send("POST", CHAT, &[("host", "localhost:1"), ("origin", "http://localhost:1")], request())
        .await
        .has_status(200);
}

#[tokio::test]
async fn with_keys_a_request_needs_one() {
    let provider = mock([]);
    let server = Running::with(&config("", &[("openai", &provider)]), &["one", " two"], Limits::default()).await;
    for headers in
        [&[][..], &[("authorization", "Bearer three")], &[("authorization", "Basic one")], &[("x-api-key", "")]]
    {
        server.send("POST", CHAT, headers, request()).await.has_status(401);
    }
    assert_eq!(provider.count(), 0);
    server.send("POST", CHAT, &[("authorization", "bearer one")], request()).await.has_status(200);
    server.send("POST", CHAT, &[("x-api-key", "two"), ("host", "remand.example.com")], request()).await.has_status(200);
    server.send("GET", "/health", &[], "").await.has_status(200);
}

#[tokio::test]
async fn a_bad_request_gets_its_cause_and_reaches_no_provider() {
    let provider = mock([]);
    let server = Running::start("", &[("openai", &provider)]).await;
    let with = |more| ask(CHAT, more).to_string();
    for (body, status, cause) in [
        (with(json!({"remand": {"checks": [{"type": "command", "run": "true"}]}})), 400, "`command`"),
        (with(json!({"remand": {"base_url": provider.url()}})), 400, "unknown field `base_url`"),
        (
            with(json!({"remand": {"checks": [{"type": "json_schema", "schema": {"$ref": provider.url()}}]}})),
            400,
            "$ref",
        ),
        (with(json!({"remand": {"checks": [{"type": "regex", "pattern": "("}]}})), 400, "regex"),
        (with(json!({"remand": {"evidence": "4"}, "n": 2})), 400, "`n`"),
        (with(json!({"model": "local/some/model"})), 404, "local model"),
        (with(json!({"model": "local"})), 404, "local model"),
        (with(json!({"model": "x".repeat(300)})), 404, "256 bytes"),
        (with(json!({"model": 4})), 400, "`model`"),
        (with(json!({"messages": []})), 400, "`messages`"),
        (with(json!({"max_tokens": -1})), 400, "`max_tokens`"),
        ("[".repeat(100_000), 400, "JSON object"),
        (with(json!({"tools": vec![0; 1_000_000]})), 400, "1000000 JSON values"),
        (String::new(), 400, "JSON object"),
    ] {
        let answer = server.send("POST", CHAT, &[], body).await.has_status(status);
        assert!(answer.json()["error"]["message"].as_str().unwrap().contains(cause), "{answer:#?}");
        assert_eq!(answer.header("x-remand-calls"), "0");
    }
    assert_eq!(provider.count(), 0);
}

#[tokio::test]
async fn a_wrong_path_or_method_says_so() {
    let server = Running::with("", &[], Limits::default()).await;
    assert!(server.send("POST", "/chat/completions", &[], request()).await.has_status(404).text.contains("base URL"));
    assert!(server.send("GET", CHAT, &[], "").await.has_status(405).text.contains("GET"));
}

#[tokio::test]
async fn past_its_limits_it_refuses_at_once_and_then_recovers() {
    let provider = mock([Reply::silence(), Reply::text("4")]);
    let limits = limits(|it| (it.body_bytes, it.buffered_bytes, it.requests) = (2000, 2500, 2));
    let server = Running::with(&config("", &[("openai", &provider)]), &[], limits).await;
    let padded = |bytes| ask(CHAT, json!({"user": "x".repeat(bytes)}));
    server.post(CHAT, &padded(2000)).await.has_status(413);

    let held = tokio::spawn(async move { server.post(CHAT, &padded(1500)).await });
    until(|| provider.open() == 1).await;
    assert_eq!(server.post(CHAT, &padded(1500)).await.has_status(503).header("retry-after"), "1");
    held.abort();
    until(|| provider.open() == 0).await;
    server.post(CHAT, &padded(1500)).await.has_status(200);
}

#[tokio::test]
async fn evidence_books_the_room_that_judging_it_takes() {
    let provider = mock([Reply::silence(), Reply::text("4")]);
    let limits = limits(|it| it.buffered_bytes = 20_000);
    let server = Running::with(&config("", &[("openai", &provider)]), &[], limits).await;
    let evidence = |count| "It was 4. ".repeat(count);
    let judge =
        async |count| server.post("/v1/judge", &json!({"agent_output": "4", "evidence": evidence(count)})).await;
    judge(1000).await.has_status(200);

    let grounded = ask(CHAT, json!({"remand": {"evidence": evidence(100)}}));
    let _held = tokio::spawn(async move { server.post(CHAT, &grounded).await });
    until(|| provider.open() == 1).await;
    judge(100).await.has_status(503);
    server.post(CHAT, &ask(CHAT, json!({"user": evidence(100)}))).await.has_status(200);
}

#[tokio::test]
async fn a_client_that_sends_all_before_it_reads_still_sees_the_refusal() {
    let (server, body) = (Running::with("", &[], Limits::default()).await, vec![b' '; 30 << 20]);
    let (mut socket, mut status) = (TcpStream::connect(server.0).await.unwrap(), [0; 12]);
    let head = format!("POST /v1/judge HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", body.len());
    socket.write_all(&[head.as_bytes(), &body].concat()).await.unwrap();
    socket.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[tokio::test]
async fn a_body_in_chunks_of_any_size_is_read_in_order() {
    let provider = mock([Reply::echo()]);
    let server = Running::start("", &[("openai", &provider)]).await;
    let task = String::from_iter((0..5000).map(|number| format!("{number} ")));
    let body = ask(CHAT, json!({"messages": [{"role": "user", "content": task}]})).to_string();
    let mut sent = format!("POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n");
    let (mut rest, mut sizes) = (&body[..], [1, 2, 3, 9000].into_iter().cycle());
    while !rest.is_empty() {
        let chunk;
        (chunk, rest) = rest.split_at(rest.len().min(sizes.next().unwrap()));
        sent += &format!("{:x}\r\n{chunk}\r\n", chunk.len());
    }
    let mut socket = TcpStream::connect(server.0).await.unwrap();
    socket.write_all((sent + "0\r\n\r\n").as_bytes()).await.unwrap();
    until(|| provider.count() == 1).await;
    assert_eq!(provider.requests()[0].text(), task);
}

#[tokio::test]
async fn headers_and_connections_are_limited() {
    let server = Running::with("", &[], limits(|it| (it.header_bytes, it.connections) = (10_000, 1))).await;
    let first = TcpStream::connect(server.0).await.unwrap();
    let mut second = std::pin::pin!(server.send("GET", "/health", &[], ""));
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut second).await.is_err());
    drop(first);
    second.await.has_status(200);
    server.send("GET", "/health", &[("cookie", &"x".repeat(12_000))], "").await.has_status(431);
}

#[tokio::test]
async fn every_reply_has_an_id_a_status_and_a_count_of_calls() {
    let server = Running::with("", &[], Limits::default()).await;
    for (path, status) in [("/health", "ok"), ("/v1/models", "ok"), ("/metrics", "ok"), ("/nowhere", "invalid")] {
        let answer = server.send("GET", path, &[], "").await;
        assert!(answer.header("x-remand-id").starts_with("req_"), "{path}");
        assert_eq!((answer.header("x-remand-status"), answer.header("x-remand-calls")), (status, "0"));
    }
}

#[tokio::test]
async fn a_slow_client_is_dropped() {
    let server = Running::with("", &[], limits(|it| it.client_timeout = Duration::from_millis(100))).await;
    for sent in [
        "",
        "POST /v1/judge HTTP/1.1\r\nhost",
        "POST /v1/judge HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{",
    ] {
        let (mut socket, mut reply) = (TcpStream::connect(server.0).await.unwrap(), String::new());
        socket.write_all(sent.as_bytes()).await.unwrap();
        tokio::time::timeout(Duration::from_secs(20), socket.read_to_string(&mut reply)).await.unwrap().unwrap();
        assert!(reply.is_empty() || reply.starts_with("HTTP/1.1 408"), "{reply}");
    }
}

#[tokio::test]
async fn a_gateway_that_points_at_itself_says_so() {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = format!("model = 'a/one'\n[providers.a]\nbase_url = 'http://{address}/v1'");
    let server = Server::bind(&address.to_string(), gateway(&config), &[], Limits::default()).await.unwrap();
    tokio::spawn(server.run(std::future::pending()));
    let answer = Running(address).post(CHAT, &ask(CHAT, json!({}))).await.has_status(508);
    assert!(answer.text.contains("points back at this gateway") && answer.header("x-remand-calls") == "1");
}

#[tokio::test]
async fn a_stop_lets_running_requests_finish() {
    let provider = mock([Reply::text("4").delay(0.3)]);
    let server = Server::bind("127.0.0.1:0", gateway(&config("", &[("openai", &provider)])), &[], Limits::default())
        .await
        .unwrap();
    let (client, request) = (Running(server.address()), ask(CHAT, json!({})));
    let (answer, ()) = tokio::join!(client.post(CHAT, &request), server.run(until(|| provider.open() == 1)));
    assert_eq!(answer.said(), "4");
    assert!(TcpStream::connect(client.0).await.is_err());
}
