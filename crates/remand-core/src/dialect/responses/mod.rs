//! OpenAI's Responses, used without state: each request holds the whole history, and nothing is stored.

mod reply;
mod request;

pub(super) use reply::Parser;
pub(super) use request::render;
