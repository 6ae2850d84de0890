//! A user's own backend, held to what a provider's reply is held to.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use remand_core::dialect::{Finish, Piece};
use remand_core::{Class, Failure};

use super::{Backend, Request, Response, Stream};
use crate::Fault;

/// A user's own backend.
#[derive(Clone)]
pub(crate) struct Custom {
    backend: Arc<dyn BoxedBackend>,
    /// Two backends cannot be compared, so each is taken to be unlike any other.
    pub(super) id: u128,
}

impl Custom {
    pub(crate) fn new(backend: impl Backend) -> Self {
        Self { backend: Arc::new(backend), id: fastrand::u128(..) }
    }
}

/// [`Backend`] as a trait object.
pub(super) trait BoxedBackend: Send + Sync {
    fn send_boxed<'a>(&'a self, request: Request<'a>, stream: Stream<'a>) -> BoxFuture<'a, Result<Response, Fault>>;
}

impl<B: Backend> BoxedBackend for B {
    fn send_boxed<'a>(&'a self, request: Request<'a>, stream: Stream<'a>) -> BoxFuture<'a, Result<Response, Fault>> {
        self.send(request, stream).boxed()
    }
}

impl Backend for Custom {
    async fn send(&self, request: Request<'_>, mut stream: Stream<'_>) -> Result<Response, Fault> {
        let mut streamed = String::new();
        let mut forward = |piece: Piece<'_>| {
            streamed += piece.text;
            (stream.0)(piece);
        };
        let response = self.backend.send_boxed(request, Stream(&mut forward)).await?;
        let reply = &response.reply;
        let malformed =
            |message| Failure { usage: reply.usage, is_isolated: true, ..Failure::new(Class::Transient, message) };
        if reply.finish == Finish::Complete && reply.turn.is_empty() {
            return Err(malformed("the reply is empty").into());
        }
        // The judge sees the reply, so the reader must see the same.
        let rest = reply.turn.text.strip_prefix(&streamed);
        let rest = rest.ok_or_else(|| malformed("the backend streamed other text than it returned"))?;
        if !streamed.is_empty() {
            stream.text(rest);
        }
        Ok(response)
    }
}
