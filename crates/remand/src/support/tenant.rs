//! Who a request belongs to.

/// One caller of a server, known by a hash of their API key. Each sees only their own cache and records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tenant([u8; 16]);

impl Tenant {
    /// The holder of `key`.
    pub fn of(key: &str) -> Self {
        let mut hash = [0; 16];
        hash.copy_from_slice(&blake3::keyed_hash(b"remand tenant of an api key, v1.", key.as_bytes()).as_bytes()[..16]);
        Self(hash)
    }

    /// The hash, from which the key cannot be had.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}
