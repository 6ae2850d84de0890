//! Temporal's limit on the size of a payload.

use serde::Serialize;

/// Temporal refuses a payload of 2 MiB, its wrapping included.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 2_000_000;

/// Why `payload` cannot pass through Temporal, if it cannot.
pub(crate) fn oversize(what: &str, payload: &impl Serialize) -> Option<String> {
    let bytes = serde_json::to_vec(payload).ok()?.len();
    (bytes > MAX_PAYLOAD_BYTES).then(|| {
        format!(
            "The {what} is {bytes} bytes as JSON, and Temporal carries at most {MAX_PAYLOAD_BYTES}. \
             Run the batch again with --retry-failed and without --temporal to do this row here."
        )
    })
}
