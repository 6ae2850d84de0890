//! The `remand` binary, run as a user runs it.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod batch;
mod docs;
mod documents;
mod eval;
mod examples;
mod fleet;
mod judge;
mod ledger;
mod limits;
mod mock;
mod network;
mod observe;
#[cfg(unix)]
mod processes;
mod run;
mod serve;
mod settings;
mod support;
mod temporal;
