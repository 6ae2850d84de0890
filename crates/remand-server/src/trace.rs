//! Carries a client's `traceparent` to whoever exports the spans of its run.

use http::{HeaderMap, HeaderValue};

tokio::task_local! {
    static TRACEPARENT: Option<HeaderValue>;
}

/// Within a run: the W3C `traceparent` of the request that started it.
pub fn traceparent() -> Option<String> {
    TRACEPARENT.try_with(|header| Some(header.as_ref()?.to_str().ok()?.to_owned())).ok()?
}

pub(crate) fn within<F: Future>(headers: &HeaderMap, run: F) -> impl Future<Output = F::Output> + use<F> {
    TRACEPARENT.scope(headers.get("traceparent").cloned(), run)
}
