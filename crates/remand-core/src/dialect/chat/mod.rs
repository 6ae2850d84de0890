//! OpenAI's Chat Completions, and the providers that copy it.

mod reply;
mod request;

pub(super) use reply::Parser;
pub(super) use request::{messages, render};
