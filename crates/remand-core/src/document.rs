//! A file for a model to read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

const DATA_URL: &str = "data:application/pdf;base64,";

/// PDF readers accept a header anywhere in this many bytes.
const HEADER_BYTES: usize = 1024;

/// A PDF, which the model reads itself. Remand neither fetches nor reads it, so it is no evidence.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Document {
    name: String,
    url: String,
}

impl Document {
    /// The largest PDF, which is more than any provider takes.
    pub const MAX_BYTES: usize = 64 << 20;

    /// A PDF from its bytes. The model is told its `name`.
    ///
    /// # Errors
    /// If the bytes are not a PDF, or are more than 64 MiB.
    pub fn pdf(name: impl Into<String>, bytes: &[u8]) -> Result<Self, String> {
        let name = name.into();
        if memchr::memmem::find(&bytes[..bytes.len().min(HEADER_BYTES)], b"%PDF-").is_none() {
            return Err(format!("`{name}` is not a PDF; give a text as evidence, and a picture as an image"));
        }
        if bytes.len() > Self::MAX_BYTES {
            return Err(format!(
                "`{name}` is larger than {} MiB, which no provider takes; split it",
                Self::MAX_BYTES >> 20
            ));
        }
        let mut url = DATA_URL.to_owned();
        BASE64_STANDARD.encode_string(bytes, &mut url);
        Ok(Self { name, url })
    }

    /// A PDF that the provider fetches, or a `data:` URL.
    pub fn url(url: impl Into<String>) -> Self {
        Self { name: "document.pdf".into(), url: url.into() }
    }

    /// A PDF from a client's request, where its content may be a URL or bare base64.
    pub(crate) fn from_wire(name: Option<&str>, content: &str) -> Option<Self> {
        let url = match content.split_once(':') {
            None => format!("{DATA_URL}{content}"),
            Some(("data", _)) if !content.starts_with(DATA_URL) => return None,
            Some(_) => content.to_owned(),
        };
        let unnamed = Self::url(url);
        Some(Self { name: name.map_or(unnamed.name, str::to_owned), url: unnamed.url })
    }

    /// Its file name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its URL, which is a `data:` URL for one that was made from bytes.
    pub fn as_url(&self) -> &str {
        &self.url
    }

    /// Its base64 text, if it is inline.
    pub fn inline(&self) -> Option<&str> {
        self.url.strip_prefix(DATA_URL)
    }
}
