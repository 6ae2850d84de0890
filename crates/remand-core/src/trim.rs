//! Chooses which messages of a history go into a request.
//!
//! History is cut into exchanges that stay or go whole, oldest first. The task always stays, and so
//! do the newest exchange after it and the newest feedback: without them the model would only
//! repeat itself. The saved history is never changed.

use std::ops::Range;

use crate::Message;

/// The most that one request may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Messages, as a provider counts them, beside the system prompt.
    pub messages: Option<usize>,
    /// Estimated tokens in those messages.
    pub tokens: Option<u64>,
}

/// The part of a history that fits.
#[derive(Debug)]
pub struct Selection<'a> {
    /// What to send, in order.
    pub messages: Vec<&'a Message>,
    /// How many messages were left out.
    pub dropped: usize,
    /// Exchanges before this place in the history were dropped, except those that always stay.
    pub cut: usize,
    /// Whether a tighter limit could drop more.
    pub can_shrink: bool,
    /// The estimated size of `messages`.
    pub tokens: u64,
}

/// Keeps the task and the newest whole exchanges that fit `limits`.
pub fn select(history: &[Message], limits: Limits) -> Selection<'_> {
    let exchanges = exchanges(history);
    let size = |range: &Range<usize>| {
        history[range.clone()]
            .iter()
            .fold((0, 0), |(count, tokens), message| (count + message.count(), tokens + message.tokens()))
    };
    let pinned = exchanges.iter().filter(|exchange| exchange.is_pinned).map(|exchange| size(&exchange.range));
    let (mut count, mut tokens) = pinned.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1));

    let (mut can_shrink, mut cut) = (false, 0);
    for exchange in exchanges.iter().rev().filter(|exchange| !exchange.is_pinned) {
        let (more_count, more_tokens) = size(&exchange.range);
        let fits = limits.messages.is_none_or(|limit| count + more_count <= limit)
            && limits.tokens.is_none_or(|limit| tokens + more_tokens <= limit);
        if !fits {
            cut = exchange.range.end;
            break;
        }
        (count, tokens, can_shrink) = (count + more_count, tokens + more_tokens, true);
    }

    let kept = exchanges.into_iter().filter(|exchange| exchange.is_pinned || exchange.range.start >= cut);
    Selection {
        messages: kept.flat_map(|exchange| &history[exchange.range]).collect(),
        dropped: history.iter().map(Message::count).sum::<usize>() - count,
        cut,
        can_shrink,
        tokens,
    }
}

struct Exchange {
    range: Range<usize>,
    is_pinned: bool,
}

/// The task is the last user message. Before it, an exchange runs from one user message to the
/// next, so that what is kept begins on a user turn. From it on, each entry is one.
fn exchanges(history: &[Message]) -> Vec<Exchange> {
    let task = history.iter().rposition(|message| matches!(message, Message::User { .. })).unwrap_or(0);
    let feedback = history.iter().rposition(|message| matches!(message, Message::Returned { .. }));
    let mut exchanges: Vec<Exchange> = Vec::new();
    for (at, message) in history.iter().enumerate() {
        match exchanges.last_mut() {
            Some(open) if at < task && !matches!(message, Message::User { .. }) => open.range.end = at + 1,
            _ => {
                let is_pinned = at == task || at + 1 == history.len() || Some(at) == feedback;
                exchanges.push(Exchange { range: at..at + 1, is_pinned });
            }
        }
    }
    exchanges
}
