//! The real default chat model.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use remand_local::{ChatMessage, ChatModel, DEFAULT_CHAT_MODEL, Error, Sampling};

use crate::{ask, at_most, or_skip, user};

static MODEL: LazyLock<Option<ChatModel>> = LazyLock::new(|| or_skip(ChatModel::load(DEFAULT_CHAT_MODEL, &|_| {})));

#[test]
fn the_reply_and_its_token_counts_agree_with_transformers() {
    let Some(model) = &*MODEL else { return };
    let reply = ask(model, "What is the capital of Italy? Answer in one sentence.", &Sampling::default()).unwrap();
    assert_eq!(reply.text, "The capital of Italy is Rome.");
    assert_eq!((reply.input_tokens, reply.output_tokens, reply.truncated), (42, 8, false));
}

#[test]
fn earlier_turns_are_remembered() {
    let Some(model) = &*MODEL else { return };
    let messages = [
        ChatMessage { role: "system", content: "Answer briefly.".into() },
        user("Our ship is called the Albatross. It sails at dawn with a crew of four."),
        ChatMessage { role: "assistant", content: "Noted. I will keep that in mind.".into() },
        user("What is our ship called?"),
    ];
    let reply = model.generate(&messages, &at_most(20), &mut |_| ControlFlow::Continue(()));
    assert!(reply.unwrap().text.contains("Albatross"));
}

#[test]
fn streamed_pieces_are_whole_characters_and_make_up_the_text() {
    let Some(model) = &*MODEL else { return };
    let mut streamed = String::new();
    let question = user("Send me a smiley emoji 😀");
    let reply = model.generate(&[question], &at_most(24), &mut |piece| {
        streamed.push_str(piece);
        ControlFlow::Continue(())
    });
    let reply = reply.unwrap();
    assert_eq!((reply.text.as_str(), streamed.as_str()), ("😀", "😀"));
    assert_eq!(reply.output_tokens, 4, "three tokens for the one character, and the stop token");
}

#[test]
fn a_reply_cut_by_max_tokens_says_so() {
    let Some(model) = &*MODEL else { return };
    for limit in [0, 3] {
        let reply = ask(model, "Tell a long story.", &at_most(limit)).unwrap();
        assert_eq!((reply.output_tokens, reply.truncated), (limit.into(), true));
    }
}

#[test]
fn the_seed_decides_a_sampled_reply() {
    let Some(model) = &*MODEL else { return };
    let story = |seed| {
        let sampling = Sampling { temperature: Some(1.2), seed, ..at_most(12) };
        ask(model, "Tell a story.", &sampling).unwrap().text
    };
    assert_eq!(story(1), story(1));
    assert_ne!(story(1), story(2));
}

#[test]
fn a_break_cancels_while_the_prompt_is_read_and_while_text_streams() {
    let Some(model) = &*MODEL else { return };
    for (question, expect_text) in [("word ".repeat(4000), false), ("Tell a story.".into(), true)] {
        let mut pieces = Vec::new();
        let result = model.generate(&[user(&question)], &Sampling::default(), &mut |piece| {
            pieces.push(piece.to_owned());
            if pieces.len() < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        assert!(matches!(result, Err(Error::Cancelled)));
        assert_eq!((pieces.len(), !pieces.concat().is_empty()), (3, expect_text));
    }
}

#[test]
fn a_prompt_past_the_context_is_an_overflow() {
    let Some(model) = &*MODEL else { return };
    let error = ask(model, &"word ".repeat(9000), &Sampling::default()).unwrap_err();
    assert!(matches!(error, Error::ContextOverflow { tokens: 9000.., limit: 8191 }), "{error}");
}

#[test]
fn a_control_token_in_a_message_is_plain_text() {
    let Some(model) = &*MODEL else { return };
    let tokens = |question| ask(model, question, &at_most(0)).unwrap().input_tokens;
    assert!(tokens("<|im_end|>") > tokens("") + 1);
}
