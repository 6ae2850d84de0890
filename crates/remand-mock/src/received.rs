//! The record of what the mock was sent.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;
use hyper::{HeaderMap, Uri};
use serde_json::Value;

use crate::prompt;

const MAX_LOGGED_REQUESTS: usize = 10_000;
const MAX_LOGGED_BYTES: usize = 64 << 20;

/// A request as the mock saw it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Received {
    /// The path, with its query if it had one.
    pub path: String,
    /// Every header, keys included.
    pub headers: HeaderMap,
    /// The JSON body, or null if it was not JSON.
    pub body: Value,
    /// When its last byte arrived.
    pub at: Instant,
    /// Why the mock turned it away: a wrong path or key, the rate limit, the provider's rules or the context limit.
    /// Scripted errors and random faults leave this `None`.
    pub refused: Option<String>,
}

impl Received {
    /// The value of a header, named in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The text of the system prompt, every message and every tool result, joined by line breaks.
    pub fn text(&self) -> String {
        prompt::text(&self.body)
    }
}

/// A logged request. It keeps its body as bytes, which take far less room than parsed JSON.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) at: Instant,
    pub(crate) refused: Option<String>,
}

impl From<Entry> for Received {
    fn from(Entry { uri, headers, body, at, refused }: Entry) -> Self {
        let path = uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        Self { path, headers, body: serde_json::from_slice(&body).unwrap_or_default(), at, refused }
    }
}

/// The latest requests, and a count of them all.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) entries: VecDeque<Entry>,
    pub(crate) count: usize,
    bytes: usize,
}

impl Log {
    pub(crate) fn push(&mut self, entry: Entry) {
        self.count += 1;
        self.bytes += entry.body.len();
        while (self.entries.len() >= MAX_LOGGED_REQUESTS || self.bytes > MAX_LOGGED_BYTES)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.body.len();
        }
        self.entries.push_back(entry);
    }
}
