//! The library against real sockets, with requests counted at the server.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod backend;
#[cfg(feature = "batch")]
mod batch;
mod budgets;
mod cache;
mod clouds;
mod conversations;
mod drafts;
#[cfg(feature = "batch")]
mod formats;
mod gate;
mod grounding;
mod history;
mod layers;
mod ledger;
mod llama;
#[cfg(all(unix, feature = "mcp"))]
mod mcp;
mod models;
mod promises;
mod providers;
mod recovery;
mod redrafts;
mod remote_judge;
mod review;
mod streams;
mod support;
mod tools;
