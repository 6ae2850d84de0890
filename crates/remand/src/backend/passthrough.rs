//! A request that someone else wrote in a provider's format. It is sent as it is wherever that can be done.

use std::sync::{Arc, Mutex};

use http::{HeaderMap, HeaderName, HeaderValue};
use remand_core::dialect::Reply;
use remand_core::provider::Profile;
use remand_core::relay::{History, Original};

use crate::support::key::KeyWriter;
use crate::support::memory::MemoryBudget;

pub(crate) struct Passthrough {
    pub original: Original,
    pub history: History,
    /// Whether the provider may act on it, as by running a tool.
    pub has_effects: bool,
    /// Whether its author sends it with a key of their own, and expects their SDK's own errors.
    pub is_in_process: bool,
    /// What its replies count against.
    pub memory: Option<MemoryBudget>,
    /// They go only with the request as it was written.
    pub provider_headers: HeaderMap,
    pub own_header: Option<(HeaderName, HeaderValue)>,
    /// For a stream: where the headers of the latest reply go, since the client's are sent before that has ended.
    pub reply_headers: Option<Arc<Mutex<HeaderMap>>>,
    /// The provider that it was written for.
    pub intended_provider: Option<&'static Profile>,
    pub max_tokens: Option<u32>,
    pub stop: Vec<String>,
    /// How many of the run's messages are its own, decoded for a trim.
    pub decoded: usize,
}

impl Passthrough {
    /// Whether asking for another reply would repeat what the provider did for this one.
    pub(crate) fn cannot_repeat(&self, reply: &Reply) -> bool {
        self.history == History::Growing || (self.has_effects && reply.has_acted)
    }

    /// The tokens of the part that is not among the run's messages.
    pub(crate) fn undecoded_tokens(&self) -> u64 {
        if self.decoded == 0 { self.original.tokens() } else { 0 }
    }

    /// Writes all that decides its answer, for the cache's key.
    pub(crate) fn identify<'w>(&self, writer: &'w mut KeyWriter) -> &'w mut KeyWriter {
        let headers = Vec::from_iter(
            self.provider_headers
                .iter()
                .filter(|(name, _)| !name.as_str().starts_with("x-codex-"))
                .map(|(name, value)| (name.as_str(), value.as_bytes())),
        );
        writer.text(self.original.protocol().path()).json(&self.original.cache_key_fields()).json(&headers)
    }
}
