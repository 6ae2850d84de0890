//! A bound on the memory that all of a server's requests and replies take together.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

/// Bytes that requests and replies share. Clones share them too.
#[derive(Clone, Debug)]
pub struct MemoryBudget(Arc<Budget>);

#[derive(Debug)]
struct Budget {
    limit: usize,
    used: AtomicUsize,
}

/// A part of a [`MemoryBudget`], which is given back when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl MemoryBudget {
    /// A budget of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Budget { limit, used: AtomicUsize::new(0) }))
    }

    /// A reservation of nothing yet.
    pub fn reservation(&self) -> Reservation {
        Reservation { budget: self.0.clone(), bytes: 0 }
    }
}

impl Reservation {
    /// A reservation up to this size may use the last eighth of the budget, so that large ones cannot keep it out.
    const SMALL_BYTES: usize = 1 << 20;

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The most that a large one can have.
    pub fn largest(&self) -> usize {
        self.budget.limit - self.budget.limit / 8
    }

    /// Makes it at least `bytes`. Returns whether there was room.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let Some(more @ 1..) = bytes.checked_sub(self.bytes) else { return true };
        let limit = if bytes <= Self::SMALL_BYTES { self.budget.limit } else { self.largest() };
        let taken =
            self.budget.used.fetch_update(Relaxed, Relaxed, |used| Some(used + more).filter(|used| *used <= limit));
        taken.inspect(|_| self.bytes = bytes).is_ok()
    }

    /// Shrinks to `body`, and lasts as long as it does: until a client has read it, or is gone.
    pub(crate) fn hold(mut self, body: Bytes) -> Bytes {
        struct Held(Bytes, #[expect(dead_code, reason = "it is held to be dropped")] Reservation);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        if self.bytes == 0 {
            return body;
        }
        let spare = self.bytes.saturating_sub(body.len());
        self.budget.used.fetch_sub(spare, Relaxed);
        self.bytes -= spare;
        Bytes::from_owner(Held(body, self))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.used.fetch_sub(self.bytes, Relaxed);
        }
    }
}
