//! The library against real sockets, with requests counted at the server.

mod cache;
mod conversations;
mod drafts;
mod llama;
#[cfg(all(unix, feature = "mcp"))]
mod mcp;
mod promises;
mod providers;
mod recovery;
mod streams;
mod support;
mod tools;
