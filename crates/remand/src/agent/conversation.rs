//! An agent with a history.

use remand_core::Message;
use serde::{Deserialize, Serialize};

use super::{Agent, Run};
use crate::Error;

const FORMAT: u32 = 1;

/// Runs that each see the ones before.
///
/// The history holds tasks, tool calls and accepted answers. A run that is rejected, fails or is
/// dropped leaves no draft in it, but does leave the record of the tools that it called.
///
/// ```
/// # async fn talk(agent: remand::Agent) -> Result<(), Box<dyn std::error::Error>> {
/// let mut chat = agent.chat();
/// chat.run("I am planning a trip to Lisbon.").await?;
/// let saved = chat.save();
///
/// let mut later = agent.chat();
/// later.load(&saved)?;
/// later.run("What should I pack?").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Conversation {
    agent: Agent,
    messages: Vec<Message>,
}

#[derive(Serialize, Deserialize)]
struct Saved<M> {
    format: u32,
    messages: M,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

impl Conversation {
    pub(super) fn new(agent: Agent) -> Self {
        Self { agent, messages: Vec::new() }
    }

    /// The next run.
    pub fn run(&mut self, task: impl Into<String>) -> Run<'_> {
        Run::new(Vec::new(), self.agent.clone(), Some(&mut self.messages), task.into())
    }

    /// The whole history. Trimming changes requests, never this.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Adds messages that were exchanged elsewhere. A draft that was sent back is left out.
    pub fn extend(&mut self, messages: impl IntoIterator<Item = Message>) {
        self.messages.extend(messages.into_iter().filter(|message| !matches!(message, Message::Returned { .. })));
    }

    /// Forgets the history.
    pub fn clear(&mut self) {
        self.messages.clear();
    }

    /// The history as JSON, in no provider's format.
    pub fn save(&self) -> String {
        serde_json::json!(Saved { format: FORMAT, messages: &self.messages }).to_string()
    }

    /// Replaces the history with one that [`Conversation::save`] wrote, for any agent.
    ///
    /// # Errors
    /// If `json` is not such a history, or comes from a newer release. The history is then unchanged.
    pub fn load(&mut self, json: &str) -> Result<(), Error> {
        let invalid = |error| Error::Input(format!("this is not a saved conversation: {error}"));
        // The format alone, since a newer one may have nothing else in common with this.
        let Header { format } = serde_json::from_str(json).map_err(invalid)?;
        if format > FORMAT {
            return Err(Error::Input(format!(
                "this conversation has format {format}, and this release reads up to {FORMAT}; upgrade Remand"
            )));
        }
        let saved: Saved<Vec<Message>> = serde_json::from_str(json).map_err(invalid)?;
        self.clear();
        self.extend(saved.messages);
        Ok(())
    }
}
