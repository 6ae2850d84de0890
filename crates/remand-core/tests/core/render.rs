//! Any history, trimmed to any limit, is valid for any provider.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use remand_core::dialect::{Instructions, Shape, Target, ToolSpec, render};
use remand_core::provider::Profile;
use remand_core::trim::{self, Limits};
use remand_core::{Document, Image, Message, Part, ToolCall, ToolOutcome, ToolResult, Turn, Unsupported};
use serde_json::{Value, json};

pub(crate) const PROVIDERS: &[&str] = &["openai", "anthropic", "mistral", "groq", "gemini", "deepseek"];

pub(crate) fn target(provider: &str) -> Target {
    Target {
        name: format!("{provider}/m"),
        model: "m".into(),
        profile: Profile::find(provider).unwrap(),
        extra_body: Default::default(),
    }
}

pub(crate) fn instructions() -> Instructions {
    let parameters = serde_json::value::to_raw_value(&json!({"type": "object", "properties": {}})).unwrap();
    let tools = vec![ToolSpec { name: "look".into(), description: "Looks.".into(), parameters }];
    Instructions { system: Some("Be brief.".into()), tools, ..Instructions::default() }
}

#[track_caller]
pub(crate) fn assert_valid(provider: &str, body: &[u8]) {
    let body: Value = serde_json::from_slice(body).unwrap();
    assert_eq!(remand_mock::refusal(provider.parse().unwrap(), &body), None, "{provider}: {body}");
    assert!(body.to_string().contains("Be brief."));
}

pub(crate) fn text() -> impl Strategy<Value = String> {
    select(&[
        "",
        " \n",
        "Four.",
        "A \"quoted\" line\nand é",
        "a much longer text that takes up a good many more tokens",
    ])
    .prop_map(Into::into)
}

fn call() -> impl Strategy<Value = ToolCall> {
    let id = select(&[
        "",
        "call_0",
        "aB3dE6gH9",
        "toolu_01A",
        "functions.get:0",
        "call_with_a_name_that_is_longer_than_forty_characters",
    ]);
    let result = prop::option::of((select(ToolOutcome::ALL), text(), 0..2usize));
    (id, select(&["", "{}", r#"{"a": 1}"#, r#"{"a": "#, "[1]"]), result).prop_map(|(id, arguments, result)| {
        let mut call = ToolCall::new(id, "look", arguments);
        if let Some((outcome, text, images)) = result {
            call.result.insert(ToolResult::new(outcome, text)).images =
                vec![Image::base64("image/png", "AAAA"); images];
        }
        call
    })
}

fn user() -> impl Strategy<Value = Message> {
    let part = prop_oneof![4 => text().prop_map(Part::Text), 1 => Just(Part::Image(Image::url("https://example.com/a.png"))), 1 => Just(Part::Document(Document::pdf("a.pdf", b"%PDF-1.7").unwrap()))];
    vec(part, 0..3).prop_map(|content| Message::User { content })
}

fn not_user() -> impl Strategy<Value = Message> {
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "foreign"});
    let native =
        serde_json::from_value(json!({"origin": "another/model", "reasoning": "Hm.", "blocks": [thinking]})).unwrap();
    let turn = (text(), vec(call(), 0..4), prop::option::of(Just(native)));
    prop_oneof![
        2 => turn.prop_map(|(text, calls, native)| {
            let mut turn = Turn::new(text, calls);
            turn.native = native;
            Message::Assistant(turn)
        }),
        1 => text().prop_map(|draft| Message::Returned { draft, feedback: "Wrong.".into() }),
    ]
}

pub(crate) fn history() -> impl Strategy<Value = Vec<Message>> {
    (vec(prop_oneof![user(), not_user()], 0..10), vec(not_user(), 0..6))
        .prop_map(|(before, after)| [before, vec![Message::user("The task.")], after].concat())
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn any_trimmed_history_is_valid_for_every_provider(
        history in history(), messages in prop::option::of(1..15usize), tokens in prop::option::of(1..300u64), stream: bool,
    ) {
        let selection = trim::select(&history, Limits { messages, tokens });
        prop_assert!(selection.messages.contains(&&Message::user("The task.")));
        let count: usize = selection.messages.iter().map(|message| message.count()).sum();
        let fits = messages.is_none_or(|limit| count <= limit) && tokens.is_none_or(|limit| selection.tokens <= limit);
        prop_assert!(fits || !selection.can_shrink);

        let shape = Shape { max_tokens: Some(100), stream };
        for provider in PROVIDERS {
            assert_valid(provider, &render(&target(provider), &instructions(), &selection.messages, shape, &[]).body);
        }
        assert_valid("openai", &render(&target("openai"), &instructions(), &selection.messages, shape, &[Unsupported::Chat]).body);
    }
}
