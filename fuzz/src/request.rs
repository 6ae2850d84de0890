//! A client's request at the gateway. The input is a byte that picks the dialect and the changes, and the body.

use remand_core::Message;
use remand_core::dialect::{Instructions, Protocol, Shape, Target};
use remand_core::provider::Profile;
use remand_core::relay::{Changes, Original, history};
use remand_core::trim::{self, Limits};
use remand_mock::{Strict, refusal};
use serde_json::{Value, json};

const LIMIT: u32 = 77;

pub fn check(input: &[u8]) {
    let [choice, body @ ..] = input else { return };
    let protocol = Protocol::ALL[usize::from(choice % 4)];
    let [has_system, is_sent_back, is_trimmed] = [4, 8, 16].map(|bit| choice & bit != 0);
    let parsed = serde_json::from_slice::<Value>(body);
    let original = match Original::parse(protocol, body.to_vec().into()) {
        Ok(original) => original,
        Err(_) => return assert!(!parsed.is_ok_and(|json| is_plain_request(&json, body)), "a request was refused"),
    };
    let _ = (
        original.transcript(),
        original.task(),
        original.tools(),
        original.format(),
        original.cache_key_fields(),
        original.tokens(),
    );
    let _ = (original.get::<String>("model"), original.max_tokens());
    let json = match parsed {
        Ok(json) => json,
        // What is wrong inside a string or a number, or too deep, is left for the provider to refuse.
        Err(error) => {
            let is_left = ["escape", "control character", "code point", "out of range", "recursion"];
            return assert!(is_left.iter().any(|fault| error.to_string().contains(fault)), "this passed: {error}");
        }
    };
    for (name, value) in json.as_object().expect("only an object passes") {
        // No dialect has a name that needs an escape.
        if memchr::memmem::find(body, format!("\"{name}\"").as_bytes()).is_none() || name.contains(['"', '\\']) {
            continue;
        }
        assert_eq!(original.get::<Value>(name), Ok(Some(value.clone()).filter(|value| !value.is_null())), "{name}");
    }

    if let Ok((_, read)) = history::read(json["messages"].as_array().cloned().unwrap_or_default()) {
        let written = history::write(&read);
        let (_, again) = history::read(written.clone()).expect("what is written can be read");
        assert_eq!(history::write(&again), written, "a history changed on its way through a database");
    }

    let client = if protocol == Protocol::Messages { Strict::Anthropic } else { Strict::OpenAI };
    let is_valid = matches!(protocol, Protocol::Chat | Protocol::Messages)
        && json.get("input").is_none()
        && refusal(client, &json).is_none();
    let instructions = Instructions { system: has_system.then(|| "Be brief.".into()), ..Instructions::default() };
    let returned = Message::Returned { draft: "6".into(), feedback: "Wrong.".into() };
    let own = original.messages().filter(|_| is_trimmed);
    let limits = Limits { messages: Some(usize::from(choice / 32)), tokens: None };
    let mut messages = own.map_or(Vec::new(), |own| trim::select(own, limits).messages);
    messages.extend(is_sent_back.then_some(&returned));
    let changes = Changes {
        instructions: &instructions,
        messages: &messages,
        is_trimmed: own.is_some(),
        shape: Shape { max_tokens: Some(LIMIT), stream: json["stream"] == true },
        intended_provider: Some(target(client).profile),
        is_elsewhere: false,
        unsupported: &[],
    };

    for provider in Strict::ALL {
        let Ok(rendered) = original.render(&target(provider), changes) else { continue };
        let is_copy = rendered.is_as_written();
        let Ok(sent) = serde_json::from_slice::<Value>(&rendered.body) else {
            serde_json::from_slice::<serde::de::IgnoredAny>(&rendered.body).expect("what is sent is JSON");
            continue;
        };
        if provider == client && !has_system && !changes.is_trimmed {
            assert!(is_copy, "a request for its own provider was rebuilt");
            assert_eq!(sent, edited(&json, protocol, is_sent_back), "a splice differs from parsing and printing");
        }
        if is_valid && (!is_copy || provider == client) {
            assert_eq!(refusal(provider, &sent), None, "{provider:?} refuses {sent}");
        }
    }
}

/// An object with what every dialect needs, few fields, and no escape that could be in a name.
fn is_plain_request(json: &Value, body: &[u8]) -> bool {
    json["messages"].as_array().is_some_and(|list| !list.is_empty())
        && !json["input"].is_null()
        && !body.contains(&b'\\')
        && body.iter().filter(|byte| **byte == b':').count() < 256
}

/// What the gateway should send, made the slow way.
fn edited(json: &Value, protocol: Protocol, is_sent_back: bool) -> Value {
    let mut fields = json.as_object().expect("an object").clone();
    fields.retain(|name, _| !["remand", "max_tokens", "max_completion_tokens", "max_output_tokens"].contains(&&**name));
    fields.insert("model".into(), "m".into());
    if protocol == Protocol::Chat && json["stream"] == true && json["stream_options"]["include_usage"] != true {
        let mut options = json["stream_options"].as_object().cloned().unwrap_or_default();
        options.insert("include_usage".into(), true.into());
        fields.insert("stream_options".into(), options.into());
    }
    let (limit, list) = match protocol {
        Protocol::Embeddings => return fields.into(),
        Protocol::Responses => ("max_output_tokens", "input"),
        Protocol::Chat if json["max_tokens"].is_null() => ("max_completion_tokens", "messages"),
        _ => ("max_tokens", "messages"),
    };
    fields.insert(limit.into(), LIMIT.into());
    if is_sent_back && protocol == Protocol::Responses {
        let told = json["instructions"].as_str().into_iter().chain(["Your previous answer was:\n6\n\nWrong."]);
        fields.insert("instructions".into(), Vec::from_iter(told).join("\n\n").trim().into());
    } else if is_sent_back {
        let mut items = json[list].as_array().cloned().unwrap_or_default();
        items.extend([json!({"role": "assistant", "content": "6"}), json!({"role": "user", "content": "Wrong."})]);
        fields.insert(list.into(), items.into());
    }
    fields.into()
}

fn target(provider: Strict) -> Target {
    let profile = Profile::find(provider.name()).expect("a built-in provider");
    Target { name: format!("{}/m", profile.name), model: "m".into(), profile, extra_body: Default::default() }
}
