//! The texts that an answer must rest on.

pub(crate) mod index;

use std::fmt;
use std::sync::{Arc, OnceLock};

use index::{Index, Origin};

use crate::{Error, limits};

/// Texts that an answer must rest on: prose, JSON, CSV or Markdown tables.
///
/// They are indexed on first use, and clones share that index.
#[derive(Clone, Default)]
pub struct Evidence(Option<Arc<Shared>>);

struct Shared {
    texts: Vec<String>,
    index: OnceLock<Index>,
}

impl Evidence {
    /// Holds `texts`. Blank texts still count as evidence, which supports nothing.
    ///
    /// # Errors
    /// If they are larger than [`limits::EVIDENCE_BYTES`].
    pub fn new(texts: Vec<String>) -> Result<Self, Error> {
        limits::enforce("bytes of evidence", texts.iter().map(String::len).sum(), limits::EVIDENCE_BYTES)?;
        Ok(Self((!texts.is_empty()).then(|| Arc::new(Shared { texts, index: OnceLock::new() }))))
    }

    /// The texts for evidence that was given. If there are none, a blank one stands in, so that claims are still judged.
    pub fn given(texts: Vec<String>) -> Vec<String> {
        if texts.is_empty() { vec![String::new()] } else { texts }
    }

    /// The texts as given.
    pub fn texts(&self) -> &[String] {
        self.0.as_ref().map_or(&[], |shared| &shared.texts)
    }

    /// Whether there are no texts, and so nothing to ground an answer on.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The size of all texts, in bytes.
    pub fn len(&self) -> usize {
        self.texts().iter().map(String::len).sum()
    }

    pub(crate) fn index(&self) -> Option<&Index> {
        self.0.as_ref().map(|shared| {
            shared.index.get_or_init(|| Index::new(shared.texts.iter().map(|text| (Origin::Evidence, text.as_str()))))
        })
    }
}

impl PartialEq for Evidence {
    fn eq(&self, other: &Self) -> bool {
        self.texts() == other.texts()
    }
}

impl fmt::Debug for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Evidence({} texts, {} bytes)", self.texts().len(), self.len())
    }
}
