//! Agents in a row.

use super::{Agent, Run};

/// Agents in a row, each given the accepted answer of the one before.
///
/// A stage that is not accepted ends the pipeline. The outcome lists each stage that ran.
///
/// ```
/// # async fn publish(research: remand::Agent, write: remand::Agent) -> Result<(), remand::RunError> {
/// let article = research.then(write).run("Tomatoes on a balcony").await?;
/// assert_eq!(article.outcome.stages.len(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Pipeline {
    earlier: Vec<Agent>,
    last: Agent,
}

impl Pipeline {
    /// Adds a stage.
    #[must_use]
    pub fn then(mut self, next: Agent) -> Self {
        self.earlier.push(std::mem::replace(&mut self.last, next));
        self
    }

    /// A run that gives `task` to the first stage. Each stage has its own limits.
    pub fn run(&self, task: impl Into<String>) -> Run<'static> {
        Run::new(self.earlier.clone(), self.last.clone(), None, task.into())
    }

    /// A run whose first stage goes on from a history, as in [`Agent::run_messages`].
    pub fn run_messages(&self, messages: impl IntoIterator<Item: serde::Serialize>) -> Run<'static> {
        self.run("").after(messages.into_iter().map(serde_json::to_value).collect())
    }

    /// The stages, in order.
    pub fn stages(&self) -> impl Iterator<Item = &Agent> {
        self.earlier.iter().chain([&self.last])
    }
}

impl From<Agent> for Pipeline {
    fn from(only: Agent) -> Self {
        Self { earlier: Vec::new(), last: only }
    }
}

impl Agent {
    /// A pipeline in which `next` works on this agent's accepted answer.
    #[must_use]
    pub fn then(self, next: Self) -> Pipeline {
        Pipeline::from(self).then(next)
    }
}
