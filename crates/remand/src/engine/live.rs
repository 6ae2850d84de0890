//! A request whose client is sent its text before the run is over: it is joined to what an earlier request has sent,
//! and may be judged sentence by sentence.

use remand_core::dialect::{Piece, Reply, Wire};
use remand_core::join::Join;
use remand_core::recovery::Timeouts;
use remand_core::{Class, Failure};

use super::sentences::Sentences;
use super::timeouts::send_with_timeouts;
use super::{Job, Output};
use crate::Fault;
use crate::backend::{Model, Request, Response};

/// As [`send_with_timeouts`]. If an earlier request began the stream, `earlier` is what it sent, and the reply holds that too.
pub(super) async fn send(
    job: &Job<'_>,
    model: &Model,
    request: Request<'_>,
    timeouts: Timeouts,
    earlier: Option<&str>,
    mut on_piece: impl FnMut(Piece<'_>) + Send,
) -> Result<Response, Fault> {
    let sent = earlier.unwrap_or_default();
    let (mut join, mut whole) = (earlier.map(Join::new), sent.to_owned());
    let sentences = job.frontend.holds_sentences().then(|| Sentences::new(job));
    let mut received = 0;
    let forward = |piece: Piece<'_>| {
        let new = join.as_mut().map(|join| join.push(piece.text));
        received += piece.text.len();
        whole.extend(new.as_deref());
        let piece = new.as_deref().map_or(Piece { ..piece }, |new| Piece::of_text(piece.event_kind, new));
        sentences.iter().filter(|_| !piece.text.is_empty()).for_each(|sentences| sentences.push(piece.text));
        on_piece(piece);
    };
    let rejection = async {
        match &sentences {
            Some(sentences) => sentences.first_rejected(&model.route.name, sent).await,
            None => std::future::pending().await,
        }
    };
    let mut response = tokio::select! {
        biased;
        response = send_with_timeouts(model, request, timeouts, forward) => response?,
        (text, verdict) = rejection => return Ok(Response { objection: Some(verdict), ..Response::new(Reply::text(text)) }),
    };

    let Some(mut join) = join else { return Ok(response) };
    let reply = &mut response.reply;
    // A reply that came whole, or that ends in text which was not streamed.
    whole += &join.push(reply.turn.text.get(received..).unwrap_or_default());
    // After a whole sentence, a tool call needs no words before it.
    let only_calls = reply.turn.text.trim().is_empty() && !reply.turn.calls.is_empty();
    let needs_no_repeat = only_calls && sent.trim_end().ends_with(['.', '!', '?', ':', '。']);
    let Some(rest) = join.finish().or(needs_no_repeat.then(String::new)).filter(|_| !reply.has_other_output) else {
        job.frontend.output(Output::Unjoinable);
        let message = "the stream had begun, and the next reply did not go on from its last words";
        return Err(Failure { usage: reply.usage, is_isolated: true, ..Failure::new(Class::Transient, message) }.into());
    };
    // Reasoning state holds the text as the model wrote it.
    reply.turn.native.take_if(|_| !sent.is_empty());
    (reply.turn.text, response.wire, response.is_joined) = (whole + &rest, Wire::Dropped, true);
    Ok(response)
}
