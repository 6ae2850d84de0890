//! Sends one request, within its timeouts.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, ready};
use std::time::Duration;

use remand_core::Class;
use remand_core::dialect::Piece;
use remand_core::recovery::Timeouts;
use tokio::time::{Instant, sleep_until};

use crate::Fault;
use crate::backend::{Model, Request, Response, Stream};

/// Sends `request`, and gives up on it when it has been silent for too long. Keep-alives are silence.
pub(super) async fn send_with_timeouts(
    model: &Model,
    request: Request<'_>,
    timeouts: Timeouts,
    mut on_piece: impl FnMut(Piece<'_>) + Send,
) -> Result<Response, Fault> {
    let started = Instant::now();
    // Atomic only so that the future stays `Send`.
    let (last_output_nanos, pieces) = (AtomicU64::new(0), AtomicU64::new(0));
    let mut watch = |piece: Piece<'_>| {
        if piece.event_kind.is_progress() {
            last_output_nanos.store(started.elapsed().as_nanos() as u64, Relaxed);
            pieces.fetch_add(1, Relaxed);
        }
        on_piece(piece);
    };
    let mut reply = pin!(model.send(request, Stream(&mut watch)));

    let first_limit = || {
        let silence = match pieces.load(Relaxed) {
            0 => timeouts.first_output.map(|limit| (limit, limit, "no reply")),
            _ => Some((
                Duration::from_nanos(last_output_nanos.load(Relaxed)) + timeouts.idle,
                timeouts.idle,
                "the stream stalled: nothing more",
            )),
        };
        silence
            .into_iter()
            .chain(timeouts.whole.map(|limit| (limit, limit, "no whole reply")))
            .min_by_key(|(due, ..)| *due)
    };
    let mut alarm = pin!(sleep_until(started + first_limit().map_or(timeouts.idle, |(due, ..)| due)));
    poll_fn(|cx| {
        if let Poll::Ready(result) = reply.as_mut().poll(cx) {
            return Poll::Ready(result);
        }
        let Some((due, limit, what)) = first_limit() else { return Poll::Pending };
        if alarm.deadline() != started + due {
            alarm.as_mut().reset(started + due);
        }
        ready!(alarm.as_mut().poll(cx));
        Poll::Ready(Err(Fault::new(Class::Timeout, format!("{what} within {} s", limit.as_secs_f64()))))
    })
    .await
}
