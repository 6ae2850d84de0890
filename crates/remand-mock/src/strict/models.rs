//! What is refused by model, and not by provider. A name of no known family is refused nothing here.

use serde_json::Value;

use super::{Checked, Refusal, require};
use crate::Strict::{Anthropic, DeepSeek, Groq, OpenAI};
use crate::prompt::{items, string};
use crate::request::{Dialect, ParsedRequest};

pub(super) fn check(request: &ParsedRequest) -> Checked {
    let (body, model) = (request.body, request.model());
    let limit = ["max_tokens", "max_completion_tokens", "max_output_tokens"].map(|name| body[name].as_u64());
    let limit = limit.into_iter().flatten().next().unwrap_or(0);
    match (request.provider, version_after(model, "gpt-"), version_after(model, "claude-")) {
        (OpenAI, Some(version), _) => gpt(request, version, limit),
        (Anthropic, _, Some(version)) => claude(body, model, version, limit),
        (DeepSeek, ..) if limit > 393_216 => {
            Err(Refusal::invalid("Invalid max_tokens value, the valid range of max_tokens is [1, 393216]"))
        }
        (Groq, ..) if limit > 65_536 => Err(Refusal::invalid(
            "`max_tokens` must be less than or equal to `65536`, the maximum value for `max_tokens` is less than the \
             `context_window` for this model",
        )),
        _ => Ok(()),
    }
}

/// The version in `gpt-5.6-luna` or `claude-haiku-4-5`.
fn version_after(model: &str, family: &str) -> Option<(u8, u8)> {
    let mut numbers = model.split_once(family)?.1.split(['-', '.', '@']).filter_map(|part| part.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}

fn unsupported(param: &'static str) -> Refusal {
    let message = format!("Unsupported parameter: '{param}' is not supported with this model.");
    Refusal::coded("unsupported_parameter", message).about(param)
}

fn gpt(request: &ParsedRequest, version: (u8, u8), limit: u64) -> Checked {
    let (body, model, is_chat) = (request.body, request.model(), request.dialect == Dialect::Chat);
    let (effort, param) = if is_chat {
        (&body["reasoning_effort"], "reasoning_effort")
    } else {
        (&body["reasoning"]["effort"], "reasoning.effort")
    };
    let cap = if version < (5, 0) { 32_768 } else { 128_000 };
    let too_large = format!("max_tokens is too large: {limit}. This model supports at most {cap} completion tokens.");
    require!(limit <= cap, Refusal::coded("invalid_value", too_large).about("max_tokens"));
    if version < (5, 0) {
        require!(effort.is_null(), unsupported(param));
        return Ok(());
    }
    let only_responses = "This model is only supported in v1/responses and not in v1/chat/completions.";
    require!(
        !is_chat || !(model.contains("-pro") || model.contains("-codex")),
        Refusal { status: 404, ..Refusal::invalid(only_responses).about("model") }
    );
    let renamed = unsupported("max_tokens");
    require!(
        body["max_tokens"].is_null(),
        Refusal { message: format!("{} Use 'max_completion_tokens' instead.", renamed.message), ..renamed }
    );
    require!(body["stop"].is_null(), unsupported("stop"));

    let always_reasons = model.contains("astra") || (model.contains("-sol") && version > (6, 0));
    let levels = ["none", "low", "medium", "high", "xhigh", "max"];
    let levels = &levels[usize::from(always_reasons)..levels.len() - usize::from(version < (6, 0))];
    let listed = levels.join("', '");
    let message = format!("Unsupported value: '{param}' does not support {effort}. Supported values are: '{listed}'.");
    require!(
        effort.is_null() || levels.contains(&string(effort)),
        Refusal::coded("unsupported_value", message).about(param)
    );
    if effort.as_str().map_or(version >= (5, 6), |effort| effort != "none") {
        let message = format!(
            "Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. \
             Use /v1/responses, or set reasoning_effort to 'none'."
        );
        let has_functions = items(&body["tools"]).iter().any(|tool| tool["type"] == "function");
        require!(!is_chat || !has_functions || version < (5, 4), Refusal::invalid(message).about(param));
        let message = "Unsupported value: 'temperature'. Only the default (1) is supported.";
        require!(
            body["temperature"].as_f64().is_none_or(|temperature| temperature == 1.0),
            Refusal::coded("unsupported_value", message).about("temperature")
        );
        require!(body["top_p"].is_null(), unsupported("top_p"));
    }
    Ok(())
}

fn claude(body: &Value, model: &str, version: (u8, u8), limit: u64) -> Checked {
    let cap = if version < (4, 6) { 64_000 } else { 128_000 };
    require!(
        limit <= cap,
        "max_tokens: {limit} > {cap}, which is the maximum allowed number of output tokens for {model}"
    );
    for field in ["temperature", "top_p", "top_k"] {
        require!(version < (4, 7) || body[field].is_null(), "`{field}` is deprecated for this model.");
    }
    require!(
        body["temperature"].is_null() || body["top_p"].is_null(),
        "`temperature` and `top_p` cannot both be specified for this model. Please use only one."
    );

    let is_large = !model.contains("haiku");
    let (is_forced, kind) =
        (matches!(string(&body["tool_choice"]["type"]), "tool" | "any"), string(&body["thinking"]["type"]));
    let always_thinks = model.contains("fable") || (is_large && version >= (5, 5));
    require!(
        !is_forced || !always_thinks || version < (5, 1),
        "tool_choice: type \"tool\" and \"any\" are not supported for this model."
    );
    require!(kind != "adaptive" || version >= (4, 6), "adaptive thinking is not supported on this model");
    require!(
        !(kind == "enabled" && version > (4, 6) || kind == "disabled" && always_thinks),
        "\"thinking.type.{kind}\" is not supported for this model. Use \"thinking.type.adaptive\" and \
         \"output_config.effort\" to control thinking behavior."
    );
    require!(
        body["output_config"]["effort"].is_null() || version >= (4, 6),
        "This model does not support the effort parameter."
    );
    if kind == "enabled" {
        let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
        require!((1024..limit).contains(&budget), "`max_tokens` must be greater than `thinking.budget_tokens`.");
        require!(!is_forced, "Thinking may not be enabled when tool_choice forces tool use.");
        require!(
            body["temperature"].as_f64().is_none_or(|temperature| temperature == 1.0),
            "`temperature` may only be set to 1 when thinking is enabled."
        );
    }
    Ok(())
}
