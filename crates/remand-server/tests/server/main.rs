//! The server over real sockets, with requests counted at a mock provider.
#![allow(clippy::print_stderr, clippy::unwrap_used)]

mod browser;
mod clients;
mod clouds;
mod dashboard;
mod gate;
mod gateway;
mod guards;
mod history;
mod isolation;
mod judge;
mod keys;
mod observe;
mod openapi;
mod pools;
mod python_records;
mod redrafts;
mod sdks;
mod streams;
mod support;
mod translation;
