//! Anthropic's Messages.

mod reply;
mod request;

pub(super) use reply::Parser;
pub(super) use request::{messages, render};
