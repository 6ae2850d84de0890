//! A model of your own, for an API that Remand does not speak or a model that it cannot run.
//!
//! Implement [`Backend`], and give it a name with [`AgentBuilder::backend`](crate::AgentBuilder::backend). It then
//! stands wherever a provider can: as `model`, `fallback`, `escalate_to` or `judge_model`. Providers, local models,
//! commands and functions implement the same trait.
//!
//! ```
//! use remand::backend::{Request, Response, Stream};
//! use remand::{Agent, Backend, Class, Fault, Usage};
//!
//! struct InHouse;
//!
//! impl Backend for InHouse {
//!     async fn send(&self, request: Request<'_>, mut stream: Stream<'_>) -> Result<Response, Fault> {
//!         if request.model() == "large" {
//!             return Err(Fault::new(Class::Quota, "no credit is left for it"));
//!         }
//!         stream.text("It was 4.");
//!         Ok(Response::text("It was 4.").usage(Usage::new(12, 5)))
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let agent = Agent::builder().backend("lab", InHouse).model("lab/large").fallback("lab/small").build()?;
//! let answer = agent.run("State the crew size.").await?;
//! assert_eq!(answer.outcome.model.as_deref(), Some("lab/small"));
//! # Ok(()) }
//! ```

pub(crate) mod cache;
pub(crate) mod catalog;
mod chain;
mod cloud;
mod command;
mod custom;
mod endpoint;
mod function;
mod headers;
#[cfg_attr(not(feature = "local"), path = "no_local.rs")]
mod local;
#[cfg_attr(not(feature = "mcp"), path = "mcp/absent.rs")]
pub(crate) mod mcp;
mod model;
mod passthrough;
mod prefix;
pub(crate) mod redis;
pub(crate) mod remote_judge;
mod request;
mod response;
pub(crate) mod shared;
mod stop;
pub(crate) mod tool;
mod urls;

pub(crate) use catalog::{Catalog, Extensions};
pub(crate) use chain::ModelChain;
pub(crate) use custom::Custom;
pub(crate) use endpoint::RequestHook;
pub use function::Brief;
pub(crate) use function::Function;
pub(crate) use local::LocalModels;
pub(crate) use model::Model;
pub(crate) use passthrough::Passthrough;
pub use remand_core::dialect::ToolSpec;
pub(crate) use request::DraftContext;
pub use request::Request;
pub(crate) use response::Complaint;
pub use response::{Response, Stream};
pub use {bytes::Bytes, http};

use crate::Fault;

const USER_AGENT: http::HeaderValue = http::HeaderValue::from_static(concat!("remand/", env!("CARGO_PKG_VERSION")));

/// Something that answers a model's request.
pub trait Backend: Send + Sync + 'static {
    /// Makes one try, and says how it went. It must not retry: Remand does that, within the run's limits. The future
    /// is dropped when a timeout passes or the run is cancelled.
    ///
    /// # Errors
    /// Any error converts with `?`, and is retried with backoff. [`Fault::new`] and [`Fault::from_reply`] give it a
    /// class, which decides between a wait, a fallback, a trim and a stop.
    fn send(&self, request: Request<'_>, stream: Stream<'_>) -> impl Future<Output = Result<Response, Fault>> + Send;
}
