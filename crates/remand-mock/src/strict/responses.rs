//! The rules of OpenAI Responses.

use serde_json::Value;

use super::{Checked, Refusal, check_parameters, check_tool_name, fields, require};
use crate::Strict::OpenAI;
use crate::prompt::{items, string};
use crate::request::ParsedRequest;
use crate::signature::encrypted_reasoning;

pub(super) fn check(request: &ParsedRequest) -> Checked {
    let (body, input) = (request.body, items(&request.body["input"]));
    // The calls that such a request answers are in history that a real server would hold.
    let continues = !body["previous_response_id"].is_null() || !body["conversation"].is_null();
    if !continues {
        check_pairing(input)?;
    }
    if !request.strict {
        return Ok(());
    }
    fields::check(OpenAI, body, Some(fields::RESPONSES), "")?;
    for tool in items(&body["tools"]).iter().filter(|tool| tool["type"] == "function") {
        check_tool_name(&tool["name"])?;
        check_parameters(tool)?;
    }
    if let Some(id) = body["previous_response_id"].as_str() {
        require!(
            id.starts_with("resp_"),
            Refusal::coded("previous_response_not_found", format!("Previous response with id '{id}' not found."))
        );
    }
    for (index, item) in input.iter().enumerate().filter(|(_, item)| item["type"] == "reasoning") {
        let id = string(&item["id"]);
        require!(
            input
                .get(index + 1)
                .is_some_and(|next| next["role"] == "assistant" || string(&next["type"]).ends_with("_call")),
            "Item '{id}' of type 'reasoning' was provided without its required following item."
        );
        require!(
            item["encrypted_content"].is_string() || body["store"] != false,
            Refusal {
                status: 404,
                ..Refusal::invalid(format!(
                    "Item with id '{id}' not found. Items are not persisted when `store` is set to false."
                ))
            }
        );
        require!(
            item["encrypted_content"]
                .as_str()
                .is_none_or(|content| content == encrypted_reasoning(request.model(), id)),
            Refusal::coded(
                "invalid_encrypted_content",
                format!("The encrypted content for item {id} could not be verified.")
            )
        );
    }
    Ok(())
}

fn check_pairing(input: &[Value]) -> Checked {
    let mut waiting: Vec<&str> = Vec::new();
    for item in input {
        let id = string(&item["call_id"]);
        match string(&item["type"]) {
            "function_call" | "custom_tool_call" => waiting.push(id),
            "function_call_output" | "custom_tool_call_output" => {
                require!(waiting.contains(&id), "No tool call found for function call output with call_id {id}.");
                waiting.retain(|&call| call != id);
            }
            _ => {}
        }
    }
    waiting.first().map_or(Ok(()), |id| Err(Refusal::invalid(format!("No tool output found for function call {id}."))))
}
