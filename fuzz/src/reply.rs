//! A provider's reply. The input is a byte that picks the dialect, a line with the status, headers, a blank line
//! and the body.

use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use remand_core::dialect::{Finish, Head, Piece, Protocol, Reader, Reply, Wire};
use remand_core::relay::Writer;
use remand_core::{Class, Failure};

pub fn check(input: &[u8]) {
    let [choice, input @ ..] = input else { return };
    let Some(end) = memchr::memmem::find(input, b"\n\n") else { return };
    let (Some(head), body) = (head(&String::from_utf8_lossy(&input[..end])), &input[end + 2..]) else { return };
    let protocol = Protocol::ALL[usize::from(choice % 4)];
    let mut random = Rng::with_seed((*choice).into());
    let is_stream = is_stream(&head);

    let at_once = read(protocol, &head, body, || usize::MAX);
    let in_pieces = read(protocol, &head, body, || random.usize(1..=usize::from(*choice / 4 + 1)));
    assert_eq!(format!("{at_once:?}"), format!("{in_pieces:?}"), "the pieces changed the result");

    let (reply, shown, relayed) = match at_once {
        Ok(read) => read,
        Err(failure) => return check_failure(&failure),
    };
    assert!((200..300).contains(&head.status), "an error status passed");
    assert!(reply.finish != Finish::Complete || !reply.turn.is_empty() || reply.has_other_output, "nothing passed");
    assert!(!is_stream || shown == reply.turn.text, "what was streamed is not what is judged");

    if let Some(relayed) = relayed {
        let (again, ..) = read(protocol, &head, &relayed, || usize::MAX).expect("the relayed bytes are a reply");
        assert_eq!((&again.turn, again.finish), (&reply.turn, reply.finish), "the relayed bytes say something else");
    }
    if !is_stream {
        let cut = &body[..random.usize(..body.trim_ascii_end().len())];
        assert!(read(protocol, &head, cut, || usize::MAX).is_err(), "a cut body passed");
    }
    if reply.finish == Finish::Complete && !reply.turn.is_empty() {
        check_translation(&reply, Protocol::ALL[random.usize(..3)], &mut random);
    }
}

fn check_failure(failure: &Failure) {
    assert!(!failure.message.trim().is_empty() && failure.message.len() < 1000, "no short message");
    assert!(!failure.message.contains(char::is_control), "the message is not one printable line");
    if let Some(hint) = failure.hint {
        assert!(!hint.is_zero() && hint <= Duration::from_secs(366 * 86_400));
        assert!(matches!(failure.class, Class::Transient | Class::RateLimited | Class::Quota));
    }
}

/// Written in any dialect, whole or streamed, it reads back the same. Cut anywhere, it is whole or it fails.
fn check_translation(reply: &Reply, protocol: Protocol, random: &mut Rng) {
    let summary = |reply: &Reply| {
        let arguments = |call: &remand_core::ToolCall| call.parsed_arguments().ok().filter(|json| json.is_object());
        let keys = |call| arguments(call).map_or(0, |json| json.as_object().map_or(0, |object| object.len()));
        let calls: Vec<_> = reply.turn.calls.iter().map(|call| (call.name.clone(), keys(call))).collect();
        (reply.turn.text.clone(), calls, reply.finish)
    };
    let mut writer = Writer::new(protocol, "1", "m", 0);
    let (whole, mut events) = (writer.whole(reply).to_string().into_bytes(), Vec::new());
    let text = &reply.turn.text;
    writer.text(&text[..text.floor_char_boundary(random.usize(..=text.len()))], &mut events);
    writer.end(reply, &mut events);

    for (top, body) in [("200", whole), ("200\ncontent-type: text/event-stream", events)] {
        let head = head(top).expect("a valid head");
        let read = |body| read(protocol, &head, body, || usize::MAX).map(|(reply, ..)| summary(&reply));
        assert_eq!(read(&body), Ok(summary(reply)), "the translation to {protocol:?} says something else");
        if let Ok(cut) = read(&body[..random.usize(..body.len())]) {
            assert_eq!(cut, summary(reply), "a cut stream passed");
        }
    }
}

fn head(text: &str) -> Option<Head> {
    let mut lines = text.lines();
    let status = lines.next()?.parse().ok().filter(|status| (200..600).contains(status))?;
    let header = |line: &str| {
        let (name, value) = line.split_once(": ")?;
        Some((name.parse().ok()?, value.parse().ok()?))
    };
    let received = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    Some(Head { status, headers: lines.take(100).filter_map(header).collect(), received })
}

fn is_stream(head: &Head) -> bool {
    let kind = head.headers.get("content-type").and_then(|kind| kind.to_str().ok());
    kind.is_some_and(|kind| kind.trim().to_ascii_lowercase().starts_with("text/event-stream"))
}

/// The reply, the text that was shown as it came, and the bytes that a gateway would pass on.
fn read(
    protocol: Protocol,
    head: &Head,
    mut body: &[u8],
    mut piece_length: impl FnMut() -> usize,
) -> Result<(Reply, String, Option<Vec<u8>>), Failure> {
    let mut reader = Reader::new(protocol, head.clone());
    reader.keep_wire();
    let mut shown = String::new();
    let mut show = |piece: Piece<'_>| shown += piece.text;
    while !body.is_empty() {
        let piece;
        (piece, body) = body.split_at(piece_length().min(body.len()));
        reader.push(piece.to_vec().into(), &mut show)?;
    }
    let (reply, _, wire) = reader.finish("lab/model", 0, &mut show)?;
    let relayed = match wire {
        Wire::Whole(body) => Some(body.to_vec()),
        Wire::Events { unsent, .. } => Some(unsent),
        // Calls that a client would run together are written afresh.
        Wire::Dropped if !reply.turn.calls.is_empty() => None,
        Wire::Dropped => panic!("the bytes were not kept"),
    };
    Ok((reply, shown, relayed))
}
