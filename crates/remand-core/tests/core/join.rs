//! A reply is joined to sent text only where it repeats the end of that.

use proptest::prelude::*;
use remand_core::join::{Join, anchor, is_prose};

/// What the client has in the end, when `reply` comes in pieces of `size` characters.
fn joined(sent: &str, reply: &str, size: usize) -> Option<String> {
    let (mut join, mut text) = (Join::new(sent), sent.to_owned());
    for piece in Vec::from_iter(reply.chars()).chunks(size) {
        text += &join.push(&String::from_iter(piece));
    }
    join.finish().map(|rest| text + &rest)
}

#[test]
fn the_repeat_is_dropped_and_anything_else_is_refused() {
    let sent = "The ship left on Monday, and its crew of four was ";
    let whole = Some("The ship left on Monday, and its crew of four was well.");
    for (reply, expected) in [
        ("The ship left on Monday, and its crew of four was well.", whole),
        ("\n on Monday, and its crew of four was well.", whole),
        ("crew of four was well.", whole),
        ("was well.", None),
        ("well.", None),
        ("crew of four wasted no time.", None),
        ("The ship left on Friday, and its crew of four was well.", None),
        ("Sorry. and its crew of four was well.", None),
        ("", None),
    ] {
        for size in [1, 5, 100] {
            assert_eq!(joined(sent, reply, size).as_deref(), expected, "{reply:?} by {size}");
        }
    }
}

#[test]
fn data_is_not_prose() {
    assert!(["It is", "Run:\n```sh\nls", "```json\n{}\n```\nSo"].into_iter().all(is_prose));
    assert!(![" {\"a\":", "[1,", "Here:\n```json\n{", "I will.<tool_call>{"].into_iter().any(is_prose));
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn a_text_cut_anywhere_is_whole_again(text in "([a-hé]{2,7}[ \n]|[一-丈]{3}){12,60}", cut in 0.0..1.0, size in 1..9usize) {
        let (sent, rest) = text.split_at(text.floor_char_boundary((text.len() as f64 * cut) as usize));
        let asked = [anchor(sent), &sent[sent.trim_end().len()..], rest].concat();
        prop_assert_eq!(joined(sent, &asked, size), Some(text.clone()));
        prop_assert_eq!(joined(sent, &text, size), Some(text.clone()));
    }
}
