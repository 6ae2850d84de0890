//! A run as a stream of events.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt};
use remand_core::Outcome;
use tokio::sync::mpsc;

use super::Run;
use crate::{Error, Event};

/// The events of a run. The run goes on only while this is read, and dropping this cancels it.
///
/// An error comes first or not at all, and means that the run could not start.
#[must_use = "a stream does nothing until it is read"]
pub struct Events<'a> {
    run: Option<BoxFuture<'a, Result<Outcome, Error>>>,
    /// Bounded by one turn of the run, which is polled only when this is empty.
    queue: mpsc::UnboundedReceiver<Event>,
    end: Option<Result<Event, Error>>,
}

impl<'a> Events<'a> {
    pub(super) fn new(mut run: Run<'a>) -> Self {
        let (sender, queue) = mpsc::unbounded_channel();
        run.options.is_streamed = true;
        let run = run.on_event(move |event| drop(sender.send(event.clone())));
        Self { run: Some(run.outcome().boxed()), queue, end: None }
    }

    /// The next event, or `None` after the outcome.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        StreamExt::next(self).await
    }
}

impl Stream for Events<'_> {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.queue.is_empty()
            && let Some(run) = &mut self.run
            && let Poll::Ready(end) = run.poll_unpin(cx)
        {
            (self.run, self.end) = (None, Some(end.map(|outcome| Event::Outcome(outcome.into()))));
        }
        // The queue closes when the run, which holds its sender, is dropped.
        Poll::Ready(ready!(self.queue.poll_recv(cx)).map(Ok).or_else(|| self.end.take()))
    }
}

impl std::fmt::Debug for Events<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
