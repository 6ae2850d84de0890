//! A run as a stream of events.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt};
use remand_core::Outcome;
use tokio::sync::mpsc;

use super::Run;
use super::partial::PartialReader;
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
    /// There if the answer has a schema.
    partial: Option<PartialReader>,
    /// It follows the event that was just given.
    next: Option<Event>,
    /// The stages of a pipeline that have not begun. Only the last one's answer is typed.
    stages_left: usize,
}

impl<'a> Events<'a> {
    pub(super) fn new(mut run: Run<'a>) -> Self {
        let (sender, queue) = mpsc::unbounded_channel();
        run.options.is_streamed = true;
        let (partial, stages_left) = (run.has_schema().then(PartialReader::default), run.named_stages());
        let run = run.on_event(move |event| drop(sender.send(event.clone())));
        Self { run: Some(run.outcome().boxed()), queue, end: None, partial, next: None, stages_left }
    }

    /// The `Partial` event that `event` leads to, if any.
    fn partial_after(&mut self, event: &Event) -> Option<Event> {
        let reader = self.partial.as_mut()?;
        let value = match event {
            Event::Text { text, .. } if self.stages_left == 0 => reader.push(text),
            Event::Attempt { .. } => reader.read(),
            Event::Restart | Event::Tool { .. } | Event::Stage { .. } => {
                self.stages_left = self.stages_left.saturating_sub(matches!(event, Event::Stage { .. }).into());
                *reader = PartialReader::default();
                None
            }
            _ => None,
        };
        value.map(|value| Event::Partial { value, unjudged: true })
    }

    /// The next event, or `None` after the outcome.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        StreamExt::next(self).await
    }
}

impl Stream for Events<'_> {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(next) = self.next.take() {
            return Poll::Ready(Some(Ok(next)));
        }
        if self.queue.is_empty()
            && let Some(run) = &mut self.run
            && let Poll::Ready(end) = run.poll_unpin(cx)
        {
            (self.run, self.end) = (None, Some(end.map(|outcome| Event::Outcome(outcome.into()))));
        }
        // The queue closes when the run, which holds its sender, is dropped.
        let event = ready!(self.queue.poll_recv(cx));
        self.next = event.as_ref().and_then(|event| self.partial_after(event));
        Poll::Ready(event.map(Ok).or_else(|| self.end.take()))
    }
}

impl std::fmt::Debug for Events<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
