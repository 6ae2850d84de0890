//! The recovery layer for LLM agents.
//!
//! An agent fails in two ways: the call breaks, or the answer is wrong. An [`Agent`] handles both
//! in one bounded loop. It backs off, falls back, judges each draft, sends the reasons back, and
//! returns an [`Answer`] only if one passed.
//!
//! ```
//! use remand::{Agent, Check, Provider, RunError};
//! # use remand_mock::{Mock, Reply};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = Mock::start([Reply::status(429).retry_after(0.01), Reply::text("Six."), Reply::text("It was 4.")])?;
//! # let base_url = mock.openai_url();
//! let agent = Agent::builder()
//!     .add_provider("lab", Provider::at(base_url))
//!     .model("lab/qwen")
//!     .checks(Check::contains("4"))
//!     .build()?;
//!
//! match agent.run("State the crew size.").await {
//!     Ok(answer) => assert_eq!((answer.output.as_str(), answer.outcome.calls), ("It was 4.", 3)),
//!     Err(RunError::Rejected(outcome)) => panic!("no draft passed: {:?}", outcome.reasons()),
//!     Err(error) => return Err(error.into()),
//! }
//! # Ok(()) }
//! ```
//!
//! Dropping a run cancels its request, its tools and its commands. Runs need a Tokio runtime.
//!
//! # Where to start
//!
//! | To | See |
//! |---|---|
//! | Choose models, limits and checks | [`AgentBuilder`], [`Check`], [`Provider`], or [`Config`] for `remand.toml` |
//! | Get a typed value, or a stream | [`Run::output`], [`Run::stream`] |
//! | Let the model act | [`Tool`], [`AgentBuilder::mcp`], [`AgentBuilder::approve`] |
//! | Keep a history, or put agents in a row | [`Conversation`], [`Pipeline`] |
//! | Bring a model of your own, or sign requests | [`Backend`], [`AgentBuilder::before_request`] |
//! | Put the loop round code of your own | [`AgentBuilder::function`] |
//! | Judge an answer that was written elsewhere | [`Judge`] |
//! | Find out what a run did | [`Outcome`], [`Event`], [`ledger`] |
#![cfg_attr(feature = "batch", doc = "| Run every row of a file | [`batch`] |")]
//!
//! # Features
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `local` | on | The in-process chat and grounding models |
//! | `mcp` | on | Tools from MCP servers |
//! | `batch` | on | `remand::batch` |
//! | `redis` | on | A cache and rate limits that processes share |
//! | `sqlite` | on | `remand::ledger`, and the cache in a file |
//! | `mock` | off | `remand::mock`, a scripted provider for your tests |

// What only a feature uses is checked in the default build.
#![cfg_attr(not(all(feature = "mcp", feature = "sqlite")), allow(dead_code, unused_imports, unreachable_pub))]

// In layers, each of which uses only those before it. A test holds the order.
mod support;

pub mod settings;

pub mod backend;

mod engine;

mod agent;

#[cfg(feature = "sqlite")]
pub mod ledger;

#[cfg(feature = "batch")]
pub mod batch;
#[cfg(feature = "sqlite")]
mod gateway;

#[doc(hidden)]
pub mod internal;

pub use agent::{Agent, AgentBuilder, Answer, Conversation, Events, Judge, Pipeline, Run};
pub use backend::shared::Shared;
pub use backend::tool::{Approval, Tool, ToolContext, ToolOutput, ToolRequest};
pub use backend::{Backend, Brief};
pub use engine::{Assessment, CheckContext};
pub use remand_core::recovery::Price;
pub use remand_core::{
    Attempt, AttemptResult, Class, Decision, Document, Draft, Effort, Finding, Image, Message, Metadata, Outcome, Part,
    PassedOver, Role, Secret, Source, Stage, Status, Stop, ToolCall, ToolOutcome, ToolRecord, ToolResult, Turn, Usage,
    Verdict, Wait, WaitCause,
};
pub use remand_judge::{Check, Grounding, OnFail, Request as JudgeRequest, Rule, Total, Unit};
#[cfg(feature = "mock")]
pub use remand_mock as mock;
pub use settings::{Config, Hold, Pool, Provider, Settings};
pub use support::deps::Deps;
pub use support::error::{Error, Fault, RunError};
pub use support::event::Event;

/// Who hears of an agent's finished runs. The layers are joined here, so that an agent need not know the ledger.
fn subscriber(settings: &Settings, shared: &Shared) -> Result<Box<dyn engine::Subscriber>, Error> {
    #[cfg(feature = "sqlite")]
    return ledger::subscriber(settings, shared);
    #[cfg(not(feature = "sqlite"))]
    match (settings.ledger_path()?, shared) {
        (None, _) => Ok(Box::new(())),
        _ => {
            Err(Error::Settings("this build has no ledger; turn on the feature `sqlite` of the `remand` crate".into()))
        }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/agents.md")]
struct AgentsManual;

#[cfg(all(doctest, feature = "batch"))]
#[doc = include_str!("../../../docs/batch.md")]
struct BatchManual;
