//! One caller cannot hurt another.

use futures_util::future::join_all;
use remand_mock::Reply;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::support::{CHAT, RESPONSES, Running, ask, config, limits, mock, raw};

const EMBEDDINGS: &str = "/v1/embeddings";

#[tokio::test]
async fn only_a_fault_of_the_model_or_the_key_rests_it() {
    let error =
        |status, message: &str| raw(status, &json!({"error": {"message": message, "type": "invalid_request_error"}}));
    for (path, failure, rests) in [
        (EMBEDDINGS, error(403, "You are not allowed to generate embeddings from this model"), false),
        (RESPONSES, error(404, "Item with id 'rs_1' not found."), false),
        (RESPONSES, error(404, "The model does not serve this route"), false),
        (CHAT, error(404, "No such container"), false),
        (CHAT, error(403, "Your organization must be verified to stream"), false),
        (CHAT, error(402, "This request requires more credits, or fewer max_tokens."), false),
        (RESPONSES, error(401, "Missing scopes: api.responses.write"), false),
        (CHAT, Reply::empty(), false),
        (CHAT, Reply::auth(), true),
        (CHAT, Reply::quota(), true),
        (CHAT, Reply::model_gone(), true),
        (CHAT, Reply::status(500), false),
        (CHAT, Reply::status(503), true),
    ] {
        let (own, other) = (mock([failure.clone()]), mock([Reply::text("Spare.")]));
        let server = Running::start("fallback = 'b/two'", &[("openai", &own), ("openai", &other)]).await;
        for _ in 0..8 {
            server.post(path, &ask(path, if path == EMBEDDINGS { json!({"input": "a"}) } else { json!({}) })).await;
        }
        own.replace([Reply::text("Own.")]);
        let said = server.post(CHAT, &ask(CHAT, json!({}))).await.said();
        assert_eq!(said, if rests { "Spare." } else { "Own." }, "{failure:?}");
    }
}

/// The server has one thread here, so any of this work on it would hold up the deadline and `/health` alike.
#[tokio::test]
async fn slow_judging_keeps_its_deadline_and_is_refused_past_the_queue() {
    let config = config("deadline = 2", &[("openai", &mock([]))]);
    let server = Running::with(&config, &[], limits(|limits| limits.judgements = 2)).await;
    let mut rng = fastrand::Rng::with_seed(1);
    let draft = String::from_iter((0..9000).map(|_| if rng.bool() { 'e' } else { 'x' }));
    let check = json!({"type": "regex", "pattern": "e[ex]{400}[^ex]"});
    let slow = json!({"agent_output": draft, "checks": vec![check; 100]});
    let requests = 2 * std::thread::available_parallelism().unwrap().get() + 8;
    let health = async { server.send("GET", "/health", &[], "").await.has_status(200) };
    let (answers, _) = tokio::join!(join_all((0..requests).map(|_| server.post("/v1/judge", &slow))), health);
    assert!(answers.iter().all(|answer| answer.status == 503), "{:?}", answers[0]);
    for cause in ["`deadline`", "too much"] {
        assert!(answers.iter().any(|answer| answer.text.contains(cause)), "{cause}: {answers:?}");
    }
}

#[tokio::test]
async fn replies_that_nobody_reads_count_against_the_memory_budget() {
    let vectors = json!({"data": [{"embedding": "A".repeat(12 << 20)}]});
    let upstream = mock([raw(200, &vectors).when("large"), Reply::text("4")]);
    let config = config("", &[("openai", &upstream)]);
    let server = Running::with(&config, &[], limits(|limits| limits.buffered_bytes = 48 << 20)).await;
    let body = json!({"model": "a/one", "input": "large"}).to_string();
    let (mut unread, mut statuses) = (Vec::new(), Vec::new());
    for _ in 0..4 {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        let mut client = socket.connect(server.0).await.unwrap();
        let head = format!("POST {EMBEDDINGS} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", body.len());
        client.write_all((head + &body).as_bytes()).await.unwrap();
        let mut line = [0; 12];
        client.read_exact(&mut line).await.unwrap();
        statuses.push(String::from_utf8_lossy(&line[9..]).into_owned());
        unread.push(client);
    }
    assert_eq!(statuses, ["200", "200", "503", "503"]);
    assert_eq!(server.post(CHAT, &ask(CHAT, json!({}))).await.said(), "4");
    drop(unread);
    while server.send("POST", EMBEDDINGS, &[], body.clone()).await.status != 200 {
        assert!(upstream.count() < 200, "the memory is never given back");
    }
}
