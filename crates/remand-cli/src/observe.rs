//! What a command records besides its output.

use std::sync::{Mutex, PoisonError};

use remand::Shared;

use crate::output;

/// A task that is still being torn down may hold an agent, so dropping cannot be relied on to flush.
static ATTACHED: Mutex<Vec<Shared>> = Mutex::new(Vec::new());

/// Watches the runs of `shared` until [`finish`].
pub(crate) fn attach(shared: Shared) -> Shared {
    shared.on_warning(|warning| output::warning(warning));
    ATTACHED.lock().unwrap_or_else(PoisonError::into_inner).push(shared.clone());
    shared
}

/// Writes out what is still queued.
pub(crate) fn finish() {
    for shared in ATTACHED.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        // A failure has gone to the warning hook.
        let _ = shared.flush();
    }
}
