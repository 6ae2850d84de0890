//! The front door: an agent, and the runs that it starts.

mod builder;
mod conversation;
mod events;
mod job;
mod judge;
mod lineup;
mod pipeline;
mod run;

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use builder::AgentBuilder;
pub use conversation::Conversation;
pub use events::Events;
pub(crate) use job::{Extras, Job};
pub use judge::Judge;
pub(crate) use lineup::Lineup;
pub use pipeline::Pipeline;
use remand_core::Secret;
use remand_core::dialect::Instructions;
use remand_core::recovery::Policy;
use remand_judge::Evidence;
pub use run::{Answer, Run};

use crate::cache::Key;
use crate::driver::CheckFunction;
use crate::event::Observers;
use crate::ledger::Ledger;
use crate::mcp::Servers;
use crate::model::Catalog;
use crate::tool::{Approver, Toolbox};
use crate::{Error, Settings, Shared};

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
pub struct Agent(pub(crate) Arc<Setup>);

/// An agent's settings, validated.
pub(crate) struct Setup {
    pub name: Option<String>,
    pub settings: Settings,
    pub policy: Policy,
    pub catalog: Catalog,
    pub lineup: Arc<Lineup>,
    pub instructions: Instructions,
    /// Its own tools, without those of `mcp`.
    pub toolbox: Toolbox,
    pub mcp: Option<Servers>,
    pub approver: Option<Approver>,
    pub judge: remand_judge::Judge,
    pub check_functions: Vec<(String, CheckFunction)>,
    pub evidence: Evidence,
    pub observers: Observers,
    /// With the cache on: a hash of all the above that can change an answer, and how long one lives.
    pub cache: Option<(Key, Duration)>,
    pub ledger: Option<Ledger>,
    keys: OnceLock<Arc<[Secret]>>,
}

impl Setup {
    pub(crate) fn shared(&self) -> &Shared {
        &self.catalog.shared
    }

    /// Every key that this process holds.
    pub(crate) fn keys(&self) -> &Arc<[Secret]> {
        self.keys.get_or_init(|| {
            let given = self.lineup.all().filter_map(|model| model.key()).cloned();
            HashSet::<Secret>::from_iter(self.catalog.keys().into_iter().chain(given)).into_iter().collect()
        })
    }

    /// Masks those keys in `text`. Returns whether it held one.
    pub(crate) fn scrub(&self, text: &mut String) -> bool {
        self.keys().iter().fold(false, |has_held, key| key.scrub(text) | has_held)
    }
}

impl Agent {
    /// Begins an agent with every setting at its default.
    pub fn builder() -> AgentBuilder {
        AgentBuilder::default()
    }

    /// A run of `task`. It starts when it is awaited.
    pub fn run(&self, task: impl Into<String>) -> Run<'static> {
        Run::new(Vec::new(), self.clone(), None, task.into())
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

    /// The ledger that it writes to, if it has one.
    pub fn ledger(&self) -> Option<&Ledger> {
        self.0.ledger.as_ref()
    }

    /// The names of its model and its fallbacks.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        self.0.lineup.drafters.iter().map(|model| model.route.name.as_str())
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
