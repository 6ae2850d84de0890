//! Remand's own time for a turn and for a cache hit: `cargo bench -p remand --bench agent`.
//!
//! The figures are the CPU time of the thread that runs the agent. They include its socket calls,
//! and leave out the mock, which has a thread of its own.

#![expect(clippy::print_stdout, reason = "a benchmark prints its table")]

use std::error::Error;
use std::time::Duration;

use cpu_time::ThreadTime;
use remand::{Agent, AgentBuilder, Message, Provider, Tool, ToolCall, ToolOutcome, ToolResult, Turn};
use remand_mock::{Mock, Reply};
use schemars::JsonSchema;
use serde::Deserialize;

const TOOLS: usize = 20;
const TURNS: usize = 200;
const HITS: u32 = 200_000;

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// The words to look for, in any order.
    query: String,
    /// The most results to return.
    limit: Option<u32>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mock = Mock::start([Reply::text("The crew size was 4.")])?;
    let agent = |dialect| {
        let provider = Provider::at(mock.openai_url()).dialect(dialect);
        Agent::builder().add_provider("lab", provider).model("lab/small")
    };
    println!("| Turn with {TOOLS} tools | Messages | Request | Median |\n|---|---|---|---|");
    for dialect in ["openai", "mistral", "anthropic"] {
        for messages in [20, 200, 2000] {
            let (size, time) = turn(agent(dialect), messages, &mock).await?;
            let micros = time.as_micros();
            println!("| {dialect} | {messages} | {} KB | {micros} µs |", size / 1000);
        }
    }
    println!("\nCache hit: {:.1?}", hit(agent("openai")).await?);
    Ok(())
}

/// The size of the request in bytes, and the median time.
async fn turn(builder: AgentBuilder, messages: usize, mock: &Mock) -> Result<(usize, Duration), Box<dyn Error>> {
    let tool = |n| {
        let search = async |search: Search| Ok((search.query, search.limit));
        Tool::new(format!("search_{n}"), "Searches one shelf of the library.", search)
    };
    let mut history = (0..TOOLS).map(tool).fold(builder, AgentBuilder::tool).build()?.chat();
    history.extend((0..messages / 4).flat_map(exchange));

    let mut times = Vec::new();
    for _ in 0..TURNS {
        let (mut chat, start) = (history.clone(), ThreadTime::now());
        chat.run("State the crew size.").await?;
        times.push(start.elapsed());
    }
    times.sort();
    let size = mock.requests().pop().and_then(|last| last.header("content-length")?.parse().ok());
    Ok((size.unwrap_or_default(), times[TURNS / 2]))
}

/// Four messages: a question, a call, its result and an answer.
fn exchange(n: usize) -> [Message; 3] {
    let text = format!("Note {n} says that the \"crew\" flew in spring.\n").repeat(5);
    let call = ToolCall {
        id: format!("call_{n:024}"),
        name: format!("search_{}", n % TOOLS),
        arguments: format!(r#"{{"query": "mission {n}", "limit": 5}}"#),
        result: Some(ToolResult::new(ToolOutcome::Ran, &text)),
    };
    let turn = Turn { calls: vec![call], ..Turn::default() };
    [Message::user(&text), Message::Assistant(turn), Message::assistant(text)]
}

async fn hit(builder: AgentBuilder) -> Result<Duration, Box<dyn Error>> {
    let agent = builder.cache(true).build()?;
    agent.run("State the crew size.").await?;
    let start = ThreadTime::now();
    for _ in 0..HITS {
        assert!(agent.run("State the crew size.").await?.outcome.cached);
    }
    Ok(start.elapsed() / HITS)
}
