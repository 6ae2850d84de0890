//! The part of an HTTP reply that comes before its body.

use std::time::SystemTime;

use http::HeaderMap;

/// The status and headers of a reply.
#[derive(Clone, Debug)]
pub struct Head {
    /// The HTTP status.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    /// When it came, for hints that name a date.
    pub received: SystemTime,
}

impl Head {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim())
    }

    pub(crate) fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}
