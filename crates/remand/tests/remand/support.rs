//! Agents on mock providers.

use std::time::{Duration, Instant};

use remand::{Agent, AgentBuilder, Outcome, Provider};
use remand_mock::{Mock, Reply};

/// Short enough that no test waits for a resend.
const BACKOFF: f64 = 0.001;
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) fn mock(replies: impl IntoIterator<Item = Reply>) -> Mock {
    Mock::start(replies).expect("a free port")
}

/// An agent whose model is `lab/small` on `mock`.
pub(crate) fn agent(mock: &Mock) -> AgentBuilder {
    Agent::builder()
        .add_provider("lab", Provider::at(mock.openai_url()))
        .model("lab/small")
        .backoff(BACKOFF)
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
