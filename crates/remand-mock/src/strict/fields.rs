//! The fields that each provider knows.

use serde_json::Value;

use super::{Checked, Refusal, UNKNOWN_FIELD};
use crate::Strict::{self, Anthropic, DeepSeek, Gemini, Groq, Mistral, OpenAI};

/// Lists of field names, separated by spaces.
type Known = [&'static str; 2];

const CHAT: &str = "model messages stream max_tokens temperature top_p stop n tools tool_choice parallel_tool_calls \
                    response_format presence_penalty reasoning_effort";
const CHAT_MESSAGE: &str = "role content name tool_calls tool_call_id";

pub(super) const RESPONSES: Known = [
    "model input instructions stream stream_options max_output_tokens max_tool_calls temperature top_p top_logprobs",
    "tools tool_choice parallel_tool_calls text reasoning include store metadata previous_response_id conversation \
     background truncation user safety_identifier service_tier prompt prompt_cache_key prompt_cache_retention \
     context_management prompt_cache_options",
];

/// `None` for a provider that ignores what it does not know.
pub(super) fn of_request(provider: Strict) -> Option<Known> {
    Some(match provider {
        OpenAI => [
            CHAT,
            "max_completion_tokens stream_options frequency_penalty seed user store metadata logit_bias logprobs \
             top_logprobs service_tier modalities audio prediction verbosity web_search_options functions function_call \
             prompt_cache_key prompt_cache_retention prompt_cache_options safety_identifier",
        ],
        Mistral => [CHAT, "frequency_penalty random_seed safe_prompt prediction prompt_mode metadata prompt_cache_key"],
        Groq => [
            CHAT,
            "max_completion_tokens stream_options frequency_penalty seed user service_tier reasoning_format \
             include_reasoning functions function_call search_settings documents",
        ],
        Gemini => [CHAT, "max_completion_tokens stream_options user modalities audio service_tier extra_body"],
        Anthropic => [
            "model messages system stream max_tokens temperature top_p top_k stop_sequences tools tool_choice thinking",
            "metadata service_tier output_config output_format cache_control container context_management mcp_servers \
             inference_geo",
        ],
        DeepSeek => return None,
    })
}

pub(super) fn of_message(provider: Strict) -> Option<Known> {
    Some(match provider {
        OpenAI => [CHAT_MESSAGE, "refusal audio annotations function_call"],
        Mistral => [CHAT_MESSAGE, "prefix"],
        Groq => [CHAT_MESSAGE, "reasoning function_call"],
        Anthropic => ["role content", ""],
        Gemini | DeepSeek => return None,
    })
}

pub(super) fn of_tool_call(provider: Strict) -> Option<Known> {
    (!matches!(provider, Gemini | DeepSeek)).then_some(["id type function", "index"])
}

/// Refuses the first field of `object` that is not `known`. `place` is the path of the object, ending in a dot.
pub(super) fn check(provider: Strict, object: &Value, known: Option<Known>, place: &str) -> Checked {
    let (Some(fields), Some(known)) = (object.as_object(), known) else { return Ok(()) };
    let is_known = |field: &str| known.iter().flat_map(|names| names.split(' ')).any(|name| name == field);
    let Some(field) = fields.keys().find(|field| !is_known(field)) else { return Ok(()) };
    Err(match provider {
        Mistral | Anthropic => Refusal::coded(UNKNOWN_FIELD, format!("{place}{field}: Extra inputs are not permitted")),
        Groq => Refusal::invalid(format!("property '{place}{field}' is unsupported")),
        Gemini => Refusal::invalid(format!("Invalid JSON payload received. Unknown name \"{place}{field}\".")),
        OpenAI | DeepSeek => Refusal::coded(UNKNOWN_FIELD, format!("Unknown parameter: '{place}{field}'.")),
    })
}
