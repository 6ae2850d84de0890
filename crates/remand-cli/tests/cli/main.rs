//! The `remand` binary, run as a user runs it.

mod judge;
mod mock;
mod network;
#[cfg(unix)]
mod processes;
mod run;
mod settings;
mod support;
