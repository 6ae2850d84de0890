//! The `remand` binary, run as a user runs it.

mod run;
mod support;
