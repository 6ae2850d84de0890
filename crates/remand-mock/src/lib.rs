//! A scripted LLM provider that fails on cue.
//!
//! Hosted providers fail rarely and never when asked to. A [`Mock`] plays a list of [`Reply`]s over a real socket, in
//! the dialect of each request: OpenAI Chat Completions, Responses and embeddings, or Anthropic Messages.
//!
//! ```
//! use remand_mock::{Mock, Reply};
//!
//! let mock = Mock::start([Reply::status(429).retry_after(0.05), Reply::text("4")])?;
//! let base_url = mock.openai_url(); // give this to the client under test
//! assert_eq!(mock.count(), 0);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! This crate shares no code with the rest of Remand, so a mistake in Remand's wire formats cannot hide here too.

mod cloud;
mod deserialize;
mod judge;
mod playback;
mod player;
mod prompt;
mod provider;
mod received;
mod reply;
mod request;
mod script;
mod server;
mod service;
mod signature;
mod strict;
mod wire;

pub use provider::Strict;
pub use received::Received;
pub use reply::Reply;
pub use script::{Fault, Script};
pub use server::Mock;
pub use signature::thinking_signature;
pub use strict::refusal;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/mock.md")]
struct Manual;

/// For Remand's own tests: says that one is skipped for want of `what`, which in CI is a failure.
#[doc(hidden)]
pub fn skip(what: &str) {
    use std::io::Write;
    assert!(std::env::var("CI").as_deref() != Ok("true"), "this test needs {what}");
    // Written directly, because the harness hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "skipped: this test needs {what}; run `source .ci/setup.sh`");
}
