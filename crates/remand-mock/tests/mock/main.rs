//! The mock, tested over real sockets.
#![allow(clippy::unwrap_used)]

mod client;
mod clouds;
mod dialects;
mod faults;
mod scripts;
mod sdks;
mod sequence;
mod strict;
