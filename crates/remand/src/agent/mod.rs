//! The front door: an agent, and the runs that it starts.

mod builder;
mod configure;
mod conversation;
mod events;
mod input;
mod judge;
mod partial;
mod pipeline;
mod run;

use std::fmt;
use std::sync::Arc;

pub use builder::AgentBuilder;
pub use conversation::Conversation;
pub use events::Events;
pub use judge::Judge;
pub use pipeline::Pipeline;
pub use run::{Answer, Run};

use crate::engine::AgentSpec;
use crate::{Error, Settings};

/// A model, a command or a function, with the limits and the checks that its answers are held to.
///
/// Clones are cheap and share everything. An agent keeps no history, so many tasks may use one at once.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let agent = remand::Agent::builder().model("openai/gpt-6-luna").fallback("mistral").timeout(60).build()?;
/// let answer = agent.run("State the crew size.").evidence("The crew size was 4.").await?;
/// println!("{answer} ({} requests)", answer.outcome.calls);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Agent(pub(crate) Arc<AgentSpec>, Arc<AgentBuilder>);

impl Agent {
    /// Begins an agent with every setting at its default.
    pub fn builder() -> AgentBuilder {
        AgentBuilder::default()
    }

    /// A run of `task`. It starts when it is awaited.
    pub fn run(&self, task: impl Into<String>) -> Run<'static> {
        Run::new(Vec::new(), self.clone(), None, task.into())
    }

    /// A run after a history of OpenAI-format `messages`, which ends with the user's message or with tool results.
    ///
    /// ```
    /// # async fn reply(agent: remand::Agent) -> Result<(), remand::RunError> {
    /// let mut history = vec![serde_json::json!({"role": "user", "content": "Where is my order?"})];
    /// let answer = agent.run_messages(&history).metadata("user", "u7").await?;
    /// history.extend(answer.outcome.new_messages());
    /// # Ok(()) }
    /// ```
    pub fn run_messages(&self, messages: impl IntoIterator<Item: serde::Serialize>) -> Run<'static> {
        self.run("").after(messages.into_iter().map(serde_json::to_value).collect())
    }

    /// A conversation, which keeps its history.
    pub fn chat(&self) -> Conversation {
        Conversation::new(self.clone())
    }

    /// This agent's judge, for answers that were written elsewhere.
    pub fn judge(&self) -> Judge {
        Judge(self.clone())
    }

    /// The name that it was given.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// The settings that it was built with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The names of its model and its fallbacks.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.0.chain.drafters.iter().map(|model| model.route.name.as_str())
    }

    /// Forgets every cached answer, including those of agents that share this one's cache.
    ///
    /// # Errors
    /// If the cache's file cannot be written.
    pub fn clear_cache(&self) -> Result<(), Error> {
        self.0.shared().clear_cache()
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("name", &self.name())
            .field("models", &self.models().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
