//! Reads one HTTP reply, whole or streamed, into a [`Reply`] or a [`Failure`]. A 200 counts as a success
//! only if it holds no error, and came whole or ended with a good finish reason.

use bytes::Bytes;

use super::api::Parser;
use super::reply::{EventKind, ParseError, Reply, ReplyBuilder};
use super::sse::{Event, Splitter};
use super::{Wire, WireFormat};
use crate::failure::{Head, MAX_ERROR_BYTES};
use crate::{Class, Failure, Usage};

/// The most that one reply may hold, framing included.
pub const MAX_REPLY_BYTES: usize = 128 << 20;

const EVENT_STREAM: &str = "text/event-stream";

/// One event of a stream.
#[derive(Debug)]
pub struct Piece<'a> {
    /// What it brought.
    pub event_kind: EventKind,
    /// The visible text that it added.
    pub text: &'a str,
    /// For a reader that keeps the wire: this event and those before it that nobody has taken.
    pub unsent: Option<&'a mut Vec<u8>>,
}

impl<'a> Piece<'a> {
    /// What is left of a piece of `event_kind` whose text was filtered. With none left, it only shows progress.
    pub fn of_text(event_kind: EventKind, text: &'a str) -> Self {
        let is_emptied = event_kind == EventKind::Text && text.is_empty();
        Self { event_kind: if is_emptied { EventKind::Reasoning } else { event_kind }, text, unsent: None }
    }
}

/// Takes a reply's body in pieces of any size.
#[derive(Debug)]
pub struct Reader {
    head: Head,
    parser: Parser,
    builder: ReplyBuilder,
    body: Body,
    received: usize,
    /// The raw events that nobody has taken yet, or `None` unless [`Self::keep_wire`] was called.
    unsent: Option<Vec<u8>>,
    hides_usage: bool,
    is_done: bool,
}

#[derive(Debug)]
enum Body {
    Whole(Vec<Bytes>),
    Events(Splitter),
}

impl Reader {
    /// Begins to read. The reply's content type, not the request, says whether it is a stream.
    pub fn new(format: impl Into<WireFormat>, head: Head) -> Self {
        let content_type = head.header("content-type").and_then(|kind| kind.get(..EVENT_STREAM.len()));
        let is_stream = head.is_success() && content_type.is_some_and(|kind| kind.eq_ignore_ascii_case(EVENT_STREAM));
        let parser = Parser::new(format.into());
        let body = if is_stream { Body::Events(Splitter::default()) } else { Body::Whole(Vec::new()) };
        Self {
            head,
            parser,
            builder: ReplyBuilder::default(),
            body,
            received: 0,
            unsent: None,
            hides_usage: false,
            is_done: false,
        }
    }

    /// Keeps the provider's own bytes too.
    pub fn keep_wire(&mut self) {
        self.unsent = Some(Vec::new());
    }

    /// Leaves out of those bytes an event that holds only usage.
    pub fn hide_usage(&mut self) {
        self.hides_usage = true;
    }

    /// Whether a stream's terminator has come.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// About how much memory the reply takes so far.
    pub fn held_bytes(&self) -> usize {
        let ReplyBuilder { reply, native, .. } = &self.builder;
        match &self.body {
            Body::Whole(_) => self.received,
            Body::Events(splitter) => {
                let calls: usize = reply.turn.calls.iter().map(|call| call.arguments.len()).sum();
                let unsent = self.unsent.as_ref().map_or(0, Vec::capacity);
                splitter.len() + unsent + reply.turn.text.len() + native.reasoning.len() + calls
            }
        }
    }

    /// Takes the next bytes, and hands each event that they complete to `on_piece`.
    pub fn push(&mut self, bytes: Bytes, on_piece: &mut impl FnMut(Piece<'_>)) -> Result<(), Failure> {
        self.received += bytes.len();
        if self.received > MAX_REPLY_BYTES {
            let failure =
                self.broken(&format!("the reply is larger than {} MiB; set `max_tokens`", MAX_REPLY_BYTES >> 20));
            return Err(Failure { is_final: true, is_isolated: true, ..failure });
        }
        match &mut self.body {
            Body::Whole(chunks) => chunks.push(bytes),
            Body::Events(splitter) => splitter.push(&bytes),
        }
        while let Body::Events(splitter) = &mut self.body
            && let Some(raw) = splitter.next()
        {
            self.event(raw, on_piece)?;
        }
        Ok(())
    }

    /// Ends the body. Returns the reply, its head and its bytes.
    /// `origin` and `prefix` come from the request, and mark whose reasoning the reply holds.
    pub fn finish(
        mut self,
        origin: &str,
        prefix: u64,
        on_piece: &mut impl FnMut(Piece<'_>),
    ) -> Result<(Reply, Head, Wire), Failure> {
        let wire = match &mut self.body {
            Body::Events(splitter) => {
                let rest = splitter.rest();
                if !rest.is_empty() {
                    self.event([&rest[..], b"\n\n"].concat().into(), on_piece)?;
                }
                let unsent = self
                    .unsent
                    .take()
                    .filter(|_| !self.parser.needs_rewriting() || self.builder.reply.has_other_output);
                unsent.map(|unsent| Wire::Events { unsent, has_terminator: self.is_done })
            }
            Body::Whole(chunks) => {
                let body = if chunks.len() == 1 { chunks.remove(0) } else { chunks.concat().into() };
                self.whole(&body)?;
                self.unsent.is_some().then_some(Wire::Whole(body))
            }
        };
        self.parser.close(&mut self.builder);
        let spent = self.spent();
        match self.builder.into_reply(origin, prefix) {
            Ok(reply) => Ok((reply, self.head, wire.unwrap_or_default())),
            Err(failure) => Err(Failure { status: Some(self.head.status), usage: spent, ..failure }),
        }
    }

    /// The tokens spent so far. A stream that breaks seldom reports its own, and is paid for anyway.
    pub fn spent(&self) -> Usage {
        let reply = &self.builder.reply;
        Usage { output_tokens: reply.usage.output_tokens.max(reply.turn.tokens()), ..reply.usage }
    }

    /// The failure of a body that broke off. An error status says more than the break does.
    pub fn broken(&self, cause: &str) -> Failure {
        if !self.head.is_success() {
            return Failure::from_reply(&self.head, cause.as_bytes());
        }
        Failure { status: Some(self.head.status), usage: self.spent(), ..Failure::new(Class::Transient, cause) }
    }

    fn whole(&mut self, body: &[u8]) -> Result<(), Failure> {
        if !self.head.is_success() {
            return Err(Failure::from_reply(&self.head, body));
        }
        self.parser.whole(body, &mut self.builder).map_err(|error| self.failure(&error, body))?;
        self.builder.came_whole();
        Ok(())
    }

    fn event(&mut self, raw: Bytes, on_piece: &mut impl FnMut(Piece<'_>)) -> Result<(), Failure> {
        let event = Event::parse(&raw);
        let (shown, counted) = (self.builder.reply.turn.text.len(), self.builder.reply.usage);
        let parsed = match &*event.data {
            _ if event.is_error => Err(ParseError::Error),
            // Some servers answer a stream request with a bare JSON error.
            _ if event.is_garbled => return Err(self.failure(&ParseError::Malformed, &raw)),
            b"" => Ok(EventKind::Idle),
            b"[DONE]" => Ok(EventKind::Done),
            data => self.parser.event(data, &mut self.builder),
        };
        let event_kind = parsed.map_err(|error| self.failure(&error, &event.data))?;
        self.is_done |= event_kind == EventKind::Done;
        let is_hidden = self.hides_usage && event_kind == EventKind::Quiet && self.builder.reply.usage != counted;
        if let Some(unsent) = self.unsent.as_mut().filter(|_| event_kind != EventKind::Idle && !is_hidden) {
            unsent.extend_from_slice(&raw);
        }
        let text = self.builder.reply.turn.text.get(shown..).unwrap_or_default();
        on_piece(Piece { event_kind, text, unsent: self.unsent.as_mut() });
        Ok(())
    }

    fn failure(&self, error: &ParseError, body: &[u8]) -> Failure {
        let holds_error = || {
            let json = crate::json::from_slice::<serde_json::Value>(body).unwrap_or_default();
            !json.get(0).unwrap_or(&json)["error"].is_null()
        };
        match error {
            ParseError::Malformed if body.trim_ascii().is_empty() => self.broken("the reply was empty"),
            // The body is not quoted: it may hold an answer that no judge has seen.
            ParseError::Malformed if body.len() > MAX_ERROR_BYTES || !holds_error() => {
                self.broken("the reply was cut off, or is not in the provider's format")
            }
            _ => Failure { usage: self.spent(), ..Failure::from_reply(&self.head, body) },
        }
    }
}
