//! What is read out of a model's text as it streams. The input is the text that was sent, a form feed, and a reply.

#[path = "../../crates/remand/src/agent/partial.rs"]
mod partial;

use fastrand::Rng;
use remand_core::join::{self, Join};
use remand_core::{reasoning, repair, text_calls};
use serde_json::Value;

pub fn check(input: &[u8]) {
    let Some((sent, reply)) = str::from_utf8(input).ok().and_then(|input| input.split_once('\x0c')) else { return };
    let pieces = pieces(reply);

    let filtered = |pieces: &[&str]| {
        let mut filter = reasoning::Filter::default();
        pieces.iter().map(|piece| filter.push(piece)).collect::<String>() + &filter.finish()
    };
    assert_eq!(filtered(&pieces), filtered(&[reply]), "the pieces changed what is reasoning");
    assert!(reply.contains(reasoning::answer(reply)), "the answer was made up");

    if join::is_prose(sent) && !sent.trim().is_empty() {
        let joined = |pieces: &[&str]| {
            let mut join = Join::new(sent);
            let text: String = pieces.iter().map(|piece| join.push(piece)).collect();
            join.finish().map(|rest| text + &rest)
        };
        assert!(sent.contains(join::anchor(sent)), "the words to repeat were never sent");
        assert!(joined(&pieces).is_none_or(|rest| reply.ends_with(&rest)), "a join changed the text");
    }

    if text_calls::find(reply, &["look"], false).is_some() {
        assert!(text_calls::is_possible(reply), "a call would not be looked for");
    }
    let _ = repair::arguments(reply);
    assert!(reply.is_char_boundary(remand_judge::whole_sentences(reply)));

    let mut reader = partial::PartialReader::default();
    let mut values = Vec::from_iter(pieces.iter().filter_map(|piece| reader.push(piece)));
    values.extend(reader.read());
    if let Ok(Value::Array(whole)) = serde_json::from_str(reply) {
        let numbers = values.iter().filter_map(Value::as_array).flat_map(|items| items.iter().zip(&whole));
        for (shown, item) in numbers.filter(|(shown, _)| shown.is_i64()) {
            assert_eq!(shown.as_f64(), item.as_f64(), "a number was shown before it was whole");
        }
    }
}

fn pieces(mut text: &str) -> Vec<&str> {
    let (mut random, mut pieces) = (Rng::with_seed(text.len() as u64), Vec::new());
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(random.usize(1..8).min(text.len())));
        pieces.push(piece);
    }
    pieces
}
