//! OpenAI's Chat Completions, and the providers that copy it.

mod reply;
mod request;

pub(super) use reply::Parser;
pub(crate) use request::add_stand_ins;
pub(super) use request::{messages, render};
