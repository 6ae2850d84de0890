//! The library against real sockets, with requests counted at the server.

mod recovery;
mod support;
