//! The rules of the providers that speak Chat Completions.

use serde_json::Value;

use super::{Checked, Refusal, check_parameters, check_tool_name, fields, require};
use crate::Strict::{self, DeepSeek, Gemini, Mistral, OpenAI};
use crate::prompt::{items, string};
use crate::request::ParsedRequest;

const OPENAI_MAX_ID_LENGTH: usize = 40;

pub(super) fn check(request: &ParsedRequest) -> Checked {
    let (provider, messages) = (request.provider, items(&request.body["messages"]));
    require!(!messages.is_empty(), "'messages' must be a list of at least one message.");
    if !request.strict {
        return check_pairing(provider, messages);
    }
    fields::check(provider, request.body, fields::of_request(provider), "")?;
    for tool in items(&request.body["tools"]).iter().filter(|tool| tool["type"] != "custom") {
        check_tool_name(&tool["function"]["name"])?;
    }
    for (index, message) in messages.iter().enumerate() {
        check_message(provider, index, message)?;
    }
    match provider {
        OpenAI => openai(request, messages),
        Mistral => mistral(messages),
        Gemini => gemini(messages),
        DeepSeek => deepseek(request.body, messages),
        _ => Ok(()),
    }?;
    check_pairing(provider, messages)
}

fn calls(message: &Value) -> &[Value] {
    items(&message["tool_calls"])
}

fn role(message: &Value) -> &str {
    string(&message["role"])
}

fn check_message(provider: Strict, index: usize, message: &Value) -> Checked {
    fields::check(provider, message, fields::of_message(provider), &format!("messages.{index}."))?;
    let role = role(message);
    require!(
        matches!(role, "system" | "user" | "assistant" | "tool")
            || (role == "developer" && !matches!(provider, Mistral | DeepSeek)),
        "Invalid value for 'messages.{index}.role': '{role}'."
    );
    require!(
        message["content"].is_string() || message["content"].is_array() || !calls(message).is_empty(),
        "Invalid value for 'messages.{index}.content': expected a string or a list of parts."
    );
    require!(
        provider != OpenAI || !message["tool_calls"].as_array().is_some_and(Vec::is_empty),
        "Invalid 'messages.{index}.tool_calls': empty array."
    );
    for call in calls(message) {
        fields::check(provider, call, fields::of_tool_call(provider), &format!("messages.{index}.tool_calls."))?;
        require!(call["id"].is_string(), "Missing required parameter: 'messages.{index}.tool_calls.id'.");
        if call["type"] != "custom" {
            check_tool_name(&call["function"]["name"])?;
            require!(
                provider == Mistral || call["function"]["arguments"].is_string(),
                "Invalid type for 'messages.{index}.tool_calls.function.arguments': expected a string."
            );
        }
    }
    Ok(())
}

/// Every call is answered once, by the tool messages that come straight after it.
fn check_pairing(provider: Strict, messages: &[Value]) -> Checked {
    let unanswered = |ids: &[&str]| match provider {
        Mistral => out_of_order("Not the same number of function calls and responses".into()),
        _ => Refusal::invalid(format!(
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each \
             'tool_call_id'. These did not have response messages: {}",
            ids.join(", ")
        )),
    };
    let uncalled = |id: &str| match provider {
        Mistral => out_of_order(format!("Unexpected role 'tool': no call is waiting for the id {id}")),
        _ => Refusal::invalid(format!(
            "Messages with role 'tool' must be a response to a preceding message with 'tool_calls': '{id}' is not."
        )),
    };
    let mut waiting: Vec<&str> = Vec::new();
    for message in messages {
        if role(message) == "tool" {
            let id = string(&message["tool_call_id"]);
            waiting.remove(waiting.iter().position(|&call| call == id).ok_or_else(|| uncalled(id))?);
            continue;
        }
        require!(waiting.is_empty(), unanswered(&waiting));
        for id in calls(message).iter().map(|call| string(&call["id"])) {
            require!(!waiting.contains(&id), "Duplicate tool call id '{id}' in an assistant message.");
            waiting.push(id);
        }
    }
    require!(waiting.is_empty(), unanswered(&waiting));
    Ok(())
}

fn openai(request: &ParsedRequest, messages: &[Value]) -> Checked {
    let is_one_of = |families: &[&str]| families.iter().any(|family| request.model().starts_with(family));
    require!(
        !is_one_of(&["o1", "o3", "o4"]) || request.body["max_tokens"].is_null(),
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    );
    require!(
        request.body["stream_options"].is_null() || request.body["stream"] == true,
        "The 'stream_options' parameter is only allowed when 'stream' is enabled."
    );
    items(&request.body["tools"]).iter().try_for_each(|tool| check_parameters(&tool["function"]))?;
    for (index, message) in messages.iter().enumerate() {
        let role = role(message);
        require!(
            !(matches!(role, "system" | "developer") && is_one_of(&["o1-mini", "o1-preview"])),
            "Unsupported value: 'messages.{index}.role' does not support '{role}' with this model."
        );
        require!(
            calls(message).iter().all(|call| string(&call["id"]).len() <= OPENAI_MAX_ID_LENGTH),
            "Invalid 'messages.{index}.tool_calls.id': string too long. The maximum length is {OPENAI_MAX_ID_LENGTH}."
        );
    }
    Ok(())
}

fn out_of_order(message: String) -> Refusal {
    Refusal { kind: "invalid_request_message_order", ..Refusal::coded("3230", message) }
}

fn mistral(messages: &[Value]) -> Checked {
    for id in messages.iter().flat_map(calls).map(|call| string(&call["id"])) {
        if id.len() != 9 || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let message = format!("Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9.");
            return Err(Refusal { kind: "invalid_function_call", ..Refusal::coded("3280", message) });
        }
    }
    for message in messages.iter().filter(|message| role(message) == "assistant") {
        require!(
            !(string(&message["content"]).is_empty()
                && items(&message["content"]).is_empty()
                && calls(message).is_empty()),
            Refusal::coded("3240", "Assistant message must have either content or tool_calls, but not none.")
        );
    }
    for (before, after) in messages.iter().map(role).zip(messages.iter().map(role).skip(1)) {
        require!(
            !matches!(
                (before, after),
                ("system" | "user", "tool") | ("assistant" | "tool", "system") | ("tool", "user")
            ),
            out_of_order(format!("Unexpected role '{after}' after role '{before}'"))
        );
    }
    if let Some(last) = messages.last().filter(|last| last["prefix"] != true) {
        require!(
            matches!(role(last), "user" | "tool"),
            out_of_order(format!(
                "Expected last role User or Tool (or Assistant with prefix True) but got {}",
                role(last)
            ))
        );
    }
    Ok(())
}

fn gemini(messages: &[Value]) -> Checked {
    let mut before = "";
    for message in messages.iter().filter(|message| !matches!(role(message), "system" | "developer")) {
        if let Some(first) = calls(message).first() {
            require!(
                matches!(before, "user" | "tool"),
                "A function call turn must come immediately after a user turn or after a function response turn."
            );
            let name = &first["function"]["name"];
            require!(
                !string(&first["extra_content"]["google"]["thought_signature"]).is_empty(),
                "Function call {name} is missing a thought_signature."
            );
        }
        before = role(message);
    }
    Ok(())
}

fn deepseek(body: &Value, messages: &[Value]) -> Checked {
    if body["thinking"]["type"] == "disabled" {
        return Ok(());
    }
    require!(
        body["tool_choice"] != "required" && !body["tool_choice"].is_object(),
        "Thinking mode does not support this tool_choice."
    );
    require!(
        messages.iter().all(|message| calls(message).is_empty() || !string(&message["reasoning_content"]).is_empty()),
        "The `reasoning_content` in the thinking mode must be passed back to the API."
    );
    Ok(())
}
