//! Translation between dialects loses nothing, and never yields what a provider would refuse.

use proptest::prelude::*;
use proptest::sample::select;
use remand_core::dialect::{Instructions, Protocol, Reply, Shape, Target, render};
use remand_core::provider::Profile;
use remand_core::relay::{Changes, Original, Writer};
use remand_core::{Class, Failure, Message, ToolCall, ToolOutcome, ToolResult, Turn, Unsupported};
use serde_json::{Value, json};

use crate::classify::{STREAM, read};
use crate::render::{PROVIDERS, assert_valid, history, instructions, target, text};

const SHAPE: Shape = Shape { max_tokens: Some(100), stream: true };

/// A request for the provider `client`, in the API that it takes without what is `unsupported`.
fn request_of(client: &str, history: &[Message], unsupported: &[Unsupported]) -> (Protocol, Vec<u8>) {
    let rendered = render(&target(client), &instructions(), &history.iter().collect::<Vec<_>>(), SHAPE, unsupported);
    (rendered.format.protocol(), rendered.body)
}

/// What `target` is sent for a client of OpenAI's whose request has these fields.
fn sent(target: &Target, mut request: Value) -> Result<String, Failure> {
    if request["messages"].is_null() {
        request["messages"] = json!([{"role": "user", "content": "The task."}]);
    }
    let original = Original::parse(Protocol::Chat, request.to_string().into()).unwrap();
    let instructions = &Instructions { temperature: Some(0.5), ..instructions() };
    let intended_provider = Profile::find("openai");
    let changes = Changes::new(instructions, SHAPE, intended_provider);
    Ok(String::from_utf8(original.render(target, changes)?.body).unwrap())
}

#[test]
fn a_forced_call_of_a_tool_whose_schema_has_no_type_reaches_every_fallback_whole() {
    let tool = json!({"type": "function", "function": {"name": "look", "parameters": {"properties": {"city": {}}}}});
    for provider in PROVIDERS {
        let body = sent(&target(provider), json!({"tools": [tool], "tool_choice": "required"})).unwrap();
        assert_valid(provider, body.as_bytes());
        assert!(body.contains("city"), "{body}");
    }
}

#[test]
fn a_system_prompt_alone_reaches_every_fallback() {
    for provider in PROVIDERS {
        let request = json!({"messages": [{"role": "system", "content": "Say 4."}]});
        assert_valid(provider, sent(&target(provider), request).unwrap().as_bytes());
    }
}

#[test]
fn what_another_dialect_cannot_say_is_not_sent_without_it() {
    let call = json!({"id": "a", "type": "custom", "custom": {"name": "look", "input": "x"}});
    let messages =
        json!([{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": "4"}]);
    for request in [json!({"web_search_options": {}}), json!({"messages": messages})] {
        assert_eq!(sent(&target("anthropic"), request).unwrap_err().class, Class::BadRequest);
    }
}

#[test]
fn a_message_that_is_no_object_is_refused_and_not_left_out() {
    for entry in [json!("Hello."), json!(["user", "Hello."]), json!(null)] {
        let request = json!({"messages": [entry, {"role": "user", "content": "The task."}]});
        let failure = sent(&target("anthropic"), request).unwrap_err();
        assert_eq!(failure.class, Class::BadRequest);
        assert!(failure.message.contains("expected a message, as an object"), "{}", failure.message);
    }
}

#[test]
fn an_inline_image_is_few_tokens_and_prose_about_base64_is_not() {
    let tokens = |content: Value| {
        let request = json!({"messages": [{"role": "user", "content": content}]});
        Original::parse(Protocol::Chat, request.to_string().into()).unwrap().tokens()
    };
    let url = format!("data:image/png;base64,{}", "AAAA".repeat(25_000));
    assert!(tokens(json!([{"type": "image_url", "image_url": {"url": url}}])) < 2_000);
    assert!(tokens(format!("On base64: {}", "and ".repeat(25_000)).into()) > 25_000);
}

#[test]
fn results_find_their_calls_in_any_order() {
    let call = |id: &str| json!({"id": id, "function": {"name": "look", "arguments": "{}"}});
    let result = |id: &str, text: &str| json!({"role": "tool", "tool_call_id": id, "content": text});
    let turn = json!({"role": "assistant", "tool_calls": [call("a"), call("b"), call("a")]});
    let request = json!({"messages": [turn, result("b", "2"), result("a", "1"), result("a", "3")]});
    let original = Original::parse(Protocol::Chat, request.to_string().into()).unwrap();
    let results: Vec<_> = original.messages().unwrap()[0].calls().iter().map(ToolCall::result_text).collect();
    assert_eq!(results, ["1", "2", "3"]);
}

#[test]
fn extra_fields_never_repeat_a_name() {
    let extra = json!({"model": "other", "temperature": 0.9, "max_tokens": 5, "seed": 7});
    for provider in PROVIDERS {
        let target = Target { extra_body: extra.as_object().unwrap().clone(), ..target(provider) };
        let body = sent(&target, json!({})).unwrap();
        assert!(["model", "temperature", "max_tokens"].iter().all(|name| body.matches(name).count() <= 1), "{body}");
        let body: Value = serde_json::from_str(&body).unwrap();
        assert_eq!(json!([body["model"], body["temperature"], body["seed"]]), json!(["m", 0.5, 7]));
    }
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn a_clients_request_is_valid_for_every_fallback(history in history(), client in select(&["openai", "anthropic"]), is_sent_back: bool, lacks_chat: bool) {
        let (protocol, body) = request_of(client, &history, &[Unsupported::Chat][..usize::from(lacks_chat)]);
        let original = Original::parse(protocol, body.into()).unwrap();
        let returned = Message::Returned { draft: "6".into(), feedback: "Wrong.".into() };
        let (messages, intended_provider) = (&[&returned][..usize::from(is_sent_back)], Some(target(client).profile));
        let instructions = &Instructions::default();
        let changes = Changes { messages, ..Changes::new(instructions, SHAPE, intended_provider) };
        for provider in PROVIDERS {
            let rendered = original.render(&target(provider), changes).unwrap();
            assert_valid(provider, &rendered.body);
            prop_assert_eq!(rendered.is_as_written(), *provider == client);
            prop_assert!(String::from_utf8(rendered.body).unwrap().contains("The task."));
        }
    }

    #[test]
    fn a_damaged_request_is_refused_or_sent_on_as_json(
        history in history(), client in select(&["openai", "anthropic"]),
        edits in prop::collection::vec((any::<usize>(), select(b"0a\"[]{},:n ".to_vec())), 1..3),
        lacks_chat: bool,
    ) {
        let (protocol, mut body) = request_of(client, &history, &[Unsupported::Chat][..usize::from(lacks_chat)]);
        for (at, byte) in edits {
            let at = at % body.len();
            body[at] = byte;
        }
        let Ok(original) = Original::parse(protocol, body.into()) else { return Ok(()) };
        let _ = (original.transcript(), original.task(), original.tools(), original.format());
        let instructions = &instructions();
        let changes = Changes::new(instructions, SHAPE, Some(target(client).profile));
        for rendered in PROVIDERS.iter().filter_map(|provider| original.render(&target(provider), changes).ok()) {
            prop_assert!(serde_json::from_slice::<Value>(&rendered.body).is_ok());
        }
    }

    #[test]
    fn fields_of_any_length_and_with_any_escapes_are_sent_on_whole(
        fields in prop::collection::btree_map("[a-c]{1,300}", r#"["\\é\n a]{0,400}"#, 0..4),
    ) {
        let mut request = json!(fields);
        (request["model"], request["messages"]) = ("m".into(), json!([fields]));
        let original = Original::parse(Protocol::Chat, request.to_string().into()).unwrap();
        let (instructions, target) = (&Instructions::default(), target("openai"));
        let changes = Changes::new(instructions, Shape::default(), Some(target.profile));
        let sent = original.render(&target, changes).unwrap().body;
        prop_assert_eq!(serde_json::from_slice::<Value>(&sent).unwrap(), request);
    }

    #[test]
    fn a_written_reply_reads_back_the_same(
        text in text(), calls in 0..3usize, streamed in 0..5usize,
        protocol in select(&[Protocol::Chat, Protocol::Messages, Protocol::Responses]),
    ) {
        let call = |at| ToolCall::new(format!("call_{at}"), "look", format!("{{\"at\":{at}}}"));
        let reply = Reply { turn: Turn::new(text, (0..calls).map(call).collect()), ..Reply::default() };
        prop_assume!(!reply.turn.is_empty());
        let mut writer = Writer::new(protocol, "1", "m", 0);
        prop_assert_eq!(&read(protocol, 200, &[], writer.whole(&reply).to_string().as_bytes(), 9).unwrap().turn, &reply.turn);

        let mut events = Vec::new();
        writer.text(reply.turn.text.get(..streamed).unwrap_or_default(), &mut events);
        writer.end(&reply, &mut events);
        prop_assert_eq!(read(protocol, 200, STREAM, &events, 9).unwrap().turn, reply.turn);
    }
}

#[test]
fn the_default_model_takes_tools_and_sampling_from_an_agent_and_from_a_client() {
    let openai = Profile::find("openai").unwrap();
    let target = Target { model: openai.default_model.unwrap().into(), ..target("openai") };
    let tools = json!([{"type": "function", "function": {"name": "look"}}]);
    for (field, value) in [("tools", tools), ("temperature", json!(0.2)), ("top_p", json!(0.9)), ("seed", json!(1))] {
        let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]);
        let body = json!({"messages": messages, "max_tokens": 100, field: value}).to_string();
        let original = Original::parse(Protocol::Chat, body.into()).unwrap();
        // Copied as it is for its own provider, and rebuilt after another.
        for intended_provider in [Some(openai), Profile::find("mistral")] {
            let instructions = &Instructions::default();
            let changes = Changes::new(instructions, SHAPE, intended_provider);
            let body = original.render(&target, changes).unwrap().body;
            assert_valid("openai", &body);
            let effort = serde_json::from_slice::<Value>(&body).unwrap()["reasoning_effort"].take();
            assert_eq!(effort == "none", matches!(field, "temperature" | "top_p"), "{field}");
        }
    }
}

#[test]
fn a_long_request_is_translated_as_a_short_one_is() {
    let texts = ["Say \"four\",\n\\ then stop 🚀. ", " \n", "\u{3000}", "\u{1}text 0;", "é"];
    for (text, client, provider) in texts.iter().flat_map(|text| {
        ["openai", "anthropic"]
            .into_iter()
            .flat_map(move |client| PROVIDERS.iter().map(move |provider| (text, client, *provider)))
    }) {
        let translated = |text: &str| {
            let mut call = ToolCall::new("call_1", "look", json!({"text": text}).to_string());
            call.result = Some(ToolResult::new(ToolOutcome::Ran, text));
            let history = [Message::user(text), Message::Assistant(Turn::new(text, vec![call])), Message::user(text)];
            let ((protocol, body), instructions) = (request_of(client, &history, &[]), instructions());
            let original = Original::parse(protocol, body.into()).unwrap();
            let rendered =
                original.render(&target(provider), Changes::new(&instructions, SHAPE, Profile::find(client)));
            String::from_utf8(rendered.unwrap().body).unwrap()
        };
        let (short, long) = (text.repeat(2), text.repeat(4000));
        let escaped = |text: &str| json!(text).to_string()[1..].strip_suffix('"').unwrap().to_owned();
        let once = translated(&long).replace(&escaped(&escaped(&long)), &escaped(&escaped(&short)));
        assert_eq!(once.replace(&escaped(&long), &escaped(&short)), translated(&short), "{client} to {provider}");
    }
}

#[test]
fn half_an_emoji_in_a_long_text_is_mended_for_a_fallback() {
    let body = format!(r#"{{"messages": [{{"role": "user", "content": "{}\ud83d"}}]}}"#, "Four. ".repeat(2000));
    let (original, instructions) = (Original::parse(Protocol::Chat, body.into()).unwrap(), instructions());
    let rendered = original.render(&target("anthropic"), Changes::new(&instructions, SHAPE, None)).unwrap();
    assert!(serde_json::from_slice::<Value>(&rendered.body).unwrap().to_string().contains("Four. \u{fffd}"));
}
