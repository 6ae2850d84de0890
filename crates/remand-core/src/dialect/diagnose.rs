//! Reads from a provider's error what its model does not take.

use super::adjust::{format_of, named_effort, reasoning};
use super::{LIMIT_FIELDS, Protocol, Rendered};
use crate::json::Object;
use crate::{Class, Effort, Efforts, Failure, Unsupported};

/// Fields that a request can do without. Each either changes no more than the sampling, or is then held by Remand.
#[rustfmt::skip]
const OPTIONAL_FIELDS: &[&str] = &[
    "temperature", "top_p", "top_k", "seed", "random_seed", "presence_penalty", "frequency_penalty", "n", "verbosity",
    "stop", "stop_sequences", "parallel_tool_calls",
    "user", "safety_identifier", "metadata", "store", "service_tier", "stream_options", "include", "context_management",
    "cache_control", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options",
];

/// Words that say that a parameter is not taken.
#[rustfmt::skip]
const REFUSALS: &[&str] = &[
    "unsupported", "not support", "n't support", "deprecated", "only the default", "may only", "may not", "unknown",
    "unrecognized", "unexpected", "not permitted", "not allowed", "not enabled", "unavailable", "not available",
    "incompatible", "not compatible",
];

/// Words that say that a number is too high.
const TOO_HIGH: &[&str] = &["at most", "maximum", "less than", "greater than", "range", "too large", "exceed", "<="];

/// Less room than this for the output is an overflow.
const LEAST_ROOM: u32 = 256;

/// What the model does not take in a request, by its `failure`.
///
/// `render` writes the request again: as it was sent, or without one more thing. Only what changes the request
/// counts, so each resend differs.
pub fn diagnose(failure: &Failure, render: impl Fn(Option<Unsupported>) -> Option<Rendered>) -> Option<Unsupported> {
    let is_refusal = matches!(failure.class, Class::BadRequest | Class::ModelUnavailable | Class::ContextOverflow);
    let reply = failure.reply.as_ref().filter(|_| is_refusal || failure.status == Some(501))?;
    let (sent, param) = (render(None)?, reply.param.as_deref().unwrap_or_default());
    let error = Error { text: format!("{param} {}", failure.message).to_lowercase(), body: Object::parse(&sent.body)? };
    let protocol = sent.format.protocol();
    let suspects = match (failure.class, failure.status) {
        (Class::ModelUnavailable, _) if failure.is_isolated && protocol == Protocol::Responses => {
            vec![Unsupported::Responses]
        }
        (_, Some(405 | 501)) if protocol == Protocol::Responses => vec![Unsupported::Responses],
        (Class::ModelUnavailable, _) => Vec::from_iter(error.api(protocol)),
        (Class::ContextOverflow, _) => Vec::from_iter(error.room()),
        (Class::BadRequest, _) => {
            let whole = [error.api(protocol), error.structure(), error.limit()];
            whole.into_iter().flatten().chain(error.named_parameters()).collect()
        }
        _ => Vec::new(),
    };
    let changes = |again: Rendered| again.format != sent.format || again.body != sent.body;
    suspects.into_iter().find(|suspect| render(Some(*suspect)).is_some_and(changes))
}

struct Error<'a> {
    /// The parameter and the message, in lower case.
    text: String,
    body: Object<'a>,
}

impl Error<'_> {
    fn says(&self, fragments: &[&str]) -> bool {
        fragments.iter().any(|fragment| self.text.contains(fragment))
    }

    /// Its words, with a dotted path as one.
    fn words(&self) -> impl Iterator<Item = &str> {
        let words = self.text.split(|c: char| !c.is_alphanumeric() && !"_.-,".contains(c));
        words.map(|word| word.trim_matches(['.', ','])).filter(|word| !word.is_empty())
    }

    fn numbers(&self) -> impl Iterator<Item = u32> {
        self.words().filter_map(|word| word.replace(',', "").parse().ok())
    }

    fn api(&self, protocol: Protocol) -> Option<Unsupported> {
        let names_responses = self.says(&["v1/responses", "responses api", "responses endpoint"]);
        match protocol {
            Protocol::Chat if self.says(&["function tools"]) && self.says(&["reasoning"]) => {
                Some(Unsupported::ToolsOnChat)
            }
            Protocol::Chat if names_responses && self.says(&["only"]) && !self.says(&["parameter"]) => {
                Some(Unsupported::Chat)
            }
            Protocol::Chat if self.says(&["not a chat model", "chatcompletion operation does not work"]) => {
                Some(Unsupported::Chat)
            }
            Protocol::Chat if self.says(&["chat/completions"]) && self.says(&["model is not", "model does not"]) => {
                Some(Unsupported::Chat)
            }
            Protocol::Responses if names_responses && self.says(&["model is not", "model does not", "not enabled"]) => {
                Some(Unsupported::Responses)
            }
            Protocol::Chat | Protocol::Messages | Protocol::Responses | Protocol::Embeddings | Protocol::Compaction => {
                None
            }
        }
    }

    /// A fault in the history, the tools or the format.
    fn structure(&self) -> Option<Unsupported> {
        let is_about_tools = self.says(&["input_schema", "for function", "tools.", "tools[", "function_declarations"]);
        let is_bad_signature = self.says(&["signature"]) && self.says(&["invalid", "corrupt", "not valid"]);
        if is_bad_signature || self.says(&["encrypted content", "encrypted_content", "not persisted", "'rs_"]) {
            Some(Unsupported::ReplayedReasoning)
        } else if self.says(&["expected `thinking`", "must start with a thinking block"]) {
            Some(Unsupported::ThinkingMidTurn)
        } else if self.says(&["tool_choice", "tool choice"]) && self.says(REFUSALS) {
            Some(Unsupported::ForcedTool(reasoning(&self.body)))
        } else if is_about_tools {
            self.says(&["anyof", "oneof", "allof", "any_of", "\"object\"", "'object'"])
                .then_some(Unsupported::RootCombinators)
        } else if self.says(&["schema", "grammar", "response_format", "output_format", ".format", "structured output"])
        {
            format_of(&self.body).map(|(.., hash)| Unsupported::Format(hash))
        } else {
            self.says(&["cannot both"]).then_some(Unsupported::TopPWithTemperature)
        }
    }

    /// The output limit that was sent, if the error is about it.
    fn sent_limit(&self) -> Option<(&'static str, u32)> {
        let sent =
            LIMIT_FIELDS.into_iter().find_map(|name| Some((name, self.body.get(name).as_u64()?.try_into().ok()?)));
        sent.filter(|_| self.says(&LIMIT_FIELDS) || self.says(&["maxoutputtokens", "completion tokens"]))
    }

    /// Providers word this in many ways, but the model's cap is always the highest number below the one that was sent.
    fn limit(&self) -> Option<Unsupported> {
        let (name, sent) = self.sent_limit()?;
        if !self.says(TOO_HIGH) {
            return self.says(REFUSALS).then_some(Unsupported::LimitName(name));
        }
        let cap = self.numbers().filter(|number| (LEAST_ROOM..sent).contains(number)).max()?;
        Some(Unsupported::LimitAbove(cap - u32::from(self.says(&["exclusive"]))))
    }

    /// vLLM takes no limit above its context less the prompt, and names both.
    fn room(&self) -> Option<Unsupported> {
        let (_, sent) = self.sent_limit()?;
        if !self.says(&["is too large"]) {
            return self.limit().filter(|_| self.says(&["cannot be greater"]));
        }
        let others = || self.numbers().filter(|number| *number != sent);
        let context = self.text.split_once("context length is ")?.1.split(' ').next()?.parse().ok()?;
        let prompt = others().find(|number| *number != context)?;
        u32::checked_sub(context, prompt).filter(|room| *room >= LEAST_ROOM).map(Unsupported::NoRoomAbove)
    }

    /// The parameters that it refuses, in the order in which it names them.
    fn named_parameters(&self) -> Vec<Unsupported> {
        let is_refusal = self.says(REFUSALS);
        // One caller's bad value must not cost all others the field.
        let is_bad_value = self.says(TOO_HIGH) || self.says(&["invalid value", "too long"]);
        let field = |name: &'static str| {
            let is_refused = match name {
                "stop" | "stop_sequences" => true,
                "temperature" | "top_p" | "top_k" if self.says(&["when thinking", "while thinking"]) => true,
                "temperature" | "top_p" | "n" => is_refusal && !is_bad_value,
                _ => is_refusal && !is_bad_value && !self.says(&["value"]),
            };
            is_refused.then(|| Unsupported::Field(name, reasoning(&self.body)))
        };
        let parameter = |word: &str| match OPTIONAL_FIELDS.iter().find(|name| **name == word) {
            Some(name) => field(name),
            None if word.ends_with("effort") || word == "output_config" => self.efforts(),
            None if word.starts_with("thinking") && is_refusal => self.thinking().or_else(|| self.efforts()),
            None => None,
        };
        self.words().filter_map(parameter).collect()
    }

    fn thinking(&self) -> Option<Unsupported> {
        let kind = self.body.get("thinking.type");
        let kinds = ["enabled", "adaptive", "disabled", "between_tools"];
        kinds.into_iter().find(|known| kind == *known).map(Unsupported::ThinkingType)
    }

    /// An error about the level lists those that there are, or names the one that was sent. Any other refuses all.
    fn efforts(&self) -> Option<Unsupported> {
        let (_, sent) = named_effort(&self.body)?;
        let named = Vec::from_iter(self.words().filter_map(Effort::parse));
        let others = Vec::from_iter(named.iter().copied().filter(|level| *level != sent));
        let refused = match (others.len(), named.len()) {
            (2.., _) => Efforts::all_but(others),
            (_, 1..) => Efforts::of([sent]),
            _ if self.says(REFUSALS) => Efforts::ALL,
            _ => return None,
        };
        Some(Unsupported::Efforts(refused))
    }
}
