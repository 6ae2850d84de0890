//! A backend's reply, whole or as it comes.

use remand_core::dialect::{EventKind, Finish, Head, Piece, Reply, Wire};
use remand_core::{ToolCall, Unsupported, Usage, Verdict};

use crate::support::memory::Reservation;

/// A reply that arrived whole.
#[derive(Debug)]
pub struct Response {
    pub(crate) reply: Reply,
    /// A provider's headers.
    pub(crate) head: Option<Head>,
    /// A provider's bytes, if they can be passed on.
    pub(crate) wire: Wire,
    /// What its request did without.
    pub(crate) adjusted: Vec<Unsupported>,
    /// Why it is no answer, whatever the checks say.
    pub(crate) complaint: Option<Complaint>,
    /// The gate's verdict against a part of it that the judge would not see.
    pub(crate) objection: Option<Verdict>,
    /// Whether its answer holds what must not be stored. The judge will say so.
    pub(crate) is_forbidden: bool,
    /// Whether its text goes on from what an earlier request had sent the client.
    pub(crate) is_joined: bool,
    /// Its share of a server's memory.
    pub(crate) memory: Option<Reservation>,
}

/// A fault that the judge cannot see, such as a command's exit status.
#[derive(Debug)]
pub(crate) struct Complaint {
    /// Its name in the verdict's findings.
    pub check: &'static str,
    pub reason: String,
}

impl Response {
    /// A reply with all of its text, including what was streamed. It may be empty beside a tool call.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Reply::text(text.into()))
    }

    /// Adds a call of one of the request's tools.
    #[must_use]
    pub fn tool_call(mut self, call: ToolCall) -> Self {
        self.reply.turn.calls.push(call);
        self
    }

    /// Says what it took. Without this, the output's tokens are estimated.
    #[must_use]
    pub fn usage(mut self, usage: Usage) -> Self {
        self.reply.usage = usage;
        self
    }

    /// Says that it hit the output limit. It is then never returned as an answer.
    #[must_use]
    pub fn truncated(mut self) -> Self {
        self.reply.finish = Finish::Truncated;
        self
    }

    pub(crate) fn new(reply: Reply) -> Self {
        let (head, wire, adjusted, complaint, objection, is_forbidden, is_joined, memory) = Default::default();
        Self { reply, head, wire, adjusted, complaint, objection, is_forbidden, is_joined, memory }
    }
}

/// Takes a reply as it comes. A backend that does not stream ignores it.
pub struct Stream<'a>(pub(crate) &'a mut (dyn FnMut(Piece<'_>) + Send));

impl Stream<'_> {
    /// Hands on the next piece of text. The pieces must be the start of the [`Response`]'s text, or the try fails.
    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            (self.0)(Piece { event_kind: EventKind::Text, text, unsent: None });
        }
    }

    /// Says that the model is at work on something that is not shown, so that its silence is no timeout.
    pub fn progress(&mut self) {
        (self.0)(Piece { event_kind: EventKind::Reasoning, text: "", unsent: None });
    }
}

impl std::fmt::Debug for Stream<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
