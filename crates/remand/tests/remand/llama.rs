//! A real provider: llama.cpp's server with a small model.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use remand::{Agent, AgentBuilder, Event, Message, Provider, Stop};
use remand_mock::Reply;

use crate::support::{assert_has, eventually, mock, results, skip};

const QUESTION: &str = "What is the capital of France? Answer in one short sentence.";

struct Llama {
    process: Child,
    port: u16,
}

impl Llama {
    async fn start() -> Option<Self> {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let process = Command::new("llama-server")
            .arg("-m")
            .arg(std::env::var_os("REMAND_TEST_GGUF")?)
            .args(["--host", "127.0.0.1", "--port", &port.to_string()])
            .args(["-c", "512", "-np", "1", "-t", "1"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let llama = Self { process: process.ok()?, port };
        eventually("the model is loaded", || llama.is_ready().unwrap_or(false)).await;
        Some(llama)
    }

    fn is_ready(&self) -> std::io::Result<bool> {
        let (mut socket, mut status) = (TcpStream::connect(("127.0.0.1", self.port))?, [0; 12]);
        socket.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        socket.read_exact(&mut status)?;
        Ok(status.ends_with(b"200"))
    }

    fn agent(&self) -> AgentBuilder {
        let provider = Provider::at(format!("http://127.0.0.1:{}", self.port));
        Agent::builder().add_provider("llamacpp", provider).model("llamacpp").temperature(0.0)
    }
}

impl Drop for Llama {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// One test, since the server takes longer to start than any part takes to run.
#[tokio::test]
async fn llama_server_answers_streams_overflows_and_is_replaced_when_it_dies() {
    let Some(mut llama) = Llama::start().await else { return skip("llama-server or its model") };
    let agent = llama.agent().build().unwrap();

    let answer = agent.run(QUESTION).await.unwrap();
    assert_has(&answer.output, "Paris");
    assert!(answer.outcome.usage.input_tokens > 10 && answer.outcome.usage.output_tokens > 1);

    let (mut events, mut pieces) = (agent.run(QUESTION).stream(), Vec::new());
    while let Some(event) = events.next().await {
        match event.unwrap() {
            Event::Text { text, .. } => pieces.push(text),
            Event::Outcome(outcome) => assert_eq!(outcome.output, Some(pieces.concat())),
            _ => {}
        }
    }
    assert!(pieces.len() > 1, "{pieces:?}");

    let long = "Tell me of the sea and of the ships on it. ".repeat(60);
    assert_eq!(agent.run(&long).outcome().await.unwrap().stop, Stop::ContextOverflow);
    let mut chat = agent.chat();
    chat.extend([Message::user(long), Message::assistant("No.")]);
    let answer = chat.run(QUESTION).await.unwrap();
    assert_eq!(results(&answer.outcome), ["context_overflow", "ok"]);
    assert_has(&answer.output, "Paris");

    let spare = mock([Reply::text("The end.")]);
    let builder = llama.agent().add_provider("spare", Provider::at(spare.openai_url()));
    let agent = builder.fallback("spare/large").retries(1).backoff(0.01).build().unwrap();
    let (mut events, mut draft) = (agent.run("Write a long story about a ship.").stream(), String::new());
    while let Some(event) = events.next().await {
        match event.unwrap() {
            Event::Text { text, .. } => {
                draft += &text;
                llama.process.kill().unwrap();
            }
            Event::Restart => draft.clear(),
            Event::Outcome(outcome) => {
                assert_eq!(results(&outcome), ["transient", "transient", "ok"])
            }
            _ => {}
        }
    }
    assert_eq!(draft, "The end.");
}
