//! Ends a reply at a stop sequence, whether or not its backend did.

use remand_core::dialect::{Finish, Piece, Wire};
use remand_core::stop_sequences::{Scanner, find};

use super::{Response, Stream};

/// Bytes that are passed on to a client are left alone: they are kept only if the provider was told where to stop.
pub(super) struct StopFilter<'a> {
    sequences: &'a [String],
    scanner: Scanner<'a>,
}

impl<'a> StopFilter<'a> {
    pub(super) fn new(sequences: &'a [String]) -> Self {
        Self { sequences, scanner: Scanner::new(sequences) }
    }

    /// Shows `stream` as much of `piece` as is known to come before any stop.
    pub(super) fn forward(&mut self, piece: Piece<'_>, stream: &mut Stream<'_>) {
        if piece.unsent.is_some() {
            return (stream.0)(piece);
        }
        (stream.0)(Piece::of_text(piece.event_kind, &self.scanner.push(piece.text)));
    }

    /// Cuts the reply at its first stop, and shows `stream` what was held back before that.
    pub(super) fn finish(self, mut response: Response, stream: &mut Stream<'_>) -> Response {
        let reply = &mut response.reply;
        if let Some(end) = find(self.sequences, &reply.turn.text).filter(|_| response.wire == Wire::Dropped) {
            reply.turn.text.truncate(end);
            // All that came after the stop goes with it, and reasoning state may hold the whole text.
            (reply.turn.calls, reply.turn.native) = Default::default();
            if matches!(reply.finish, Finish::Truncated | Finish::OutOfRoom | Finish::Paused) {
                reply.finish = Finish::Complete;
            }
        }
        stream.text(&self.scanner.finish());
        response
    }
}
