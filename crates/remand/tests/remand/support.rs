//! Agents on mock providers.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use remand::{Agent, AgentBuilder, Fault, Outcome, Provider, Tool, ToolContext};
pub(crate) use remand_mock::skip;
use remand_mock::{Mock, Reply, Script, Strict};
use serde_json::{Value, json};

/// Short enough that no test waits for a resend.
const BACKOFF: f64 = 0.001;
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) fn mock(replies: impl IntoIterator<Item = Reply>) -> Mock {
    Mock::start(replies).expect("a free port")
}

/// An agent whose model is `lab/small` on `mock`.
pub(crate) fn agent(mock: &Mock) -> AgentBuilder {
    Agent::builder().add_provider("lab", Provider::at(mock.openai_url())).model("lab/small").backoff(BACKOFF)
}

/// An [`agent`] that falls back to `spare/large` on `spare`.
pub(crate) fn agent_with_fallback(primary: &Mock, spare: &Mock) -> AgentBuilder {
    agent(primary).add_provider("spare", Provider::at(spare.openai_url())).fallback("spare/large")
}

/// How one run of a new agent ends, accepted or not.
pub(crate) async fn outcome(builder: AgentBuilder) -> Outcome {
    let agent = builder.build().expect("valid settings");
    agent.run("State the crew size.").outcome().await.expect("a valid task")
}

/// How each request ended.
pub(crate) fn results(outcome: &Outcome) -> Vec<&'static str> {
    outcome.attempts.iter().map(|attempt| attempt.result.as_str()).collect()
}

/// Waits for something that another thread or process is about to bring about.
pub(crate) async fn eventually(what: &str, has_happened: impl Fn() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE, "still waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// A mock that refuses what this provider refuses, and the provider that reaches it.
pub(crate) fn strict(provider: Strict, replies: impl IntoIterator<Item = Reply>) -> (Mock, Provider) {
    let replies = replies.into_iter().collect();
    let mock = Mock::play(Script { replies, strict: Some(provider), ..Script::default() });
    let mock = mock.expect("a free port");
    let provider = Provider::at(mock.openai_url()).dialect(provider.name());
    (mock, provider)
}

#[track_caller]
pub(crate) fn assert_none_refused(mock: &Mock) {
    for request in mock.requests() {
        assert_eq!(request.refused, None, "{:#}", request.body);
    }
}

/// The text of the latest request.
pub(crate) fn last_prompt(mock: &Mock) -> String {
    mock.requests().last().expect("a request").text()
}

#[track_caller]
pub(crate) fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in:\n{}", text.as_ref());
}

/// Makes tools, and records each time that one of them starts.
#[derive(Clone, Default)]
pub(crate) struct Starts(Arc<Mutex<Vec<(Value, ToolContext)>>>);

impl Starts {
    /// A tool that takes any object.
    pub(crate) fn tool<F>(&self, name: &str, run: impl Fn(ToolContext) -> F + Send + Sync + 'static) -> Tool
    where
        F: Future<Output = Result<String, Fault>> + Send + 'static,
    {
        let starts = self.clone();
        Tool::from_schema(name, "", json!({"type": "object"}), move |arguments, context| {
            starts.0.lock().expect("no panic").push((arguments, context.clone()));
            let running = run(context);
            async move { Ok(Value::String(running.await?).into()) }
        })
    }

    /// The tool `pay`, which is not idempotent, and whose receipts are numbered from 1.
    pub(crate) fn pay(&self) -> Tool {
        let starts = self.clone();
        self.tool("pay", move |_| std::future::ready(Ok(format!("receipt {}", starts.count()))))
    }

    pub(crate) fn all(&self) -> Vec<(Value, ToolContext)> {
        self.0.lock().expect("no panic").clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.all().len()
    }
}

/// The model calls `pay`.
pub(crate) fn pay(amount: u32) -> Reply {
    Reply::tool_call("pay", json!({"amount": amount}))
}
