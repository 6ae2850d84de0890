//! What the batch's readers need of `remand`, at the path where they look for it.

#[allow(dead_code)]
#[path = "../../crates/remand/src/support/text/mod.rs"]
pub mod text;
