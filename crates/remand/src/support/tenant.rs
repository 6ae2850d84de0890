//! Who a request belongs to.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// Begins the stored id of a named key. It is long enough that no hash begins so by chance.
const NAMED: &[u8] = b"named key: ";

/// A hash of an API key, from which the key cannot be had. The time of a comparison leaks nothing about the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyHash([u8; 16]);

impl KeyHash {
    /// The hash of `key`.
    pub fn of(key: &str) -> Self {
        let mut hash = [0; 16];
        hash.copy_from_slice(&blake3::keyed_hash(b"remand tenant of an api key, v1.", key.as_bytes()).as_bytes()[..16]);
        Self(hash)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// One caller of a server. Each sees only their own cache and records.
///
/// A named key is known by its name, so that it keeps its records and its spending when it is replaced.
#[derive(Clone, Debug)]
pub struct Tenant {
    id: Arc<[u8]>,
    hash: KeyHash,
}

impl Tenant {
    /// The holder of `key`, which may have a `name`.
    pub(crate) fn new(key: &str, name: Option<&str>) -> Self {
        let hash = KeyHash::of(key);
        Self { id: name.map_or_else(|| hash.as_bytes().into(), |name| [NAMED, name.as_bytes()].concat().into()), hash }
    }

    /// The hash of its present key.
    pub fn key_hash(&self) -> KeyHash {
        self.hash
    }

    /// Its name, or else the start of its hash.
    pub fn label(&self) -> String {
        label(&self.id).unwrap_or_default()
    }

    /// How files spell it.
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.id
    }
}

/// As [`Tenant::label`], for a stored id. An empty one stands for no key.
pub(crate) fn label(id: &[u8]) -> Option<String> {
    match id.strip_prefix(NAMED) {
        Some(name) => Some(String::from_utf8_lossy(name).into_owned()),
        None => id.first_chunk().map(|start| format!("unnamed-{:08x}", u32::from_be_bytes(*start))),
    }
}

impl PartialEq for Tenant {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Tenant {}

impl Hash for Tenant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
