//! How each protocol spells sampling, reasoning effort, prompt caching and the end user.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{Instructions, Protocol, Target, ToolChoice};
use crate::Effort;
use crate::provider::Reasoning;

/// The highest temperature that Anthropic takes; OpenAI's scale runs to 2.
const ANTHROPIC_MAX_TEMPERATURE: f64 = 1.0;
/// OpenAI's limit.
const MAX_USER_BYTES: usize = 64;

/// The path and the value of each option that is set, and that the provider has a field for.
pub(crate) fn options(
    protocol: Protocol,
    target: &Target,
    instructions: &Instructions,
    effort: Option<Effort>,
) -> Vec<(&'static str, Value)> {
    let Instructions { temperature, top_p, seed, stop, prompt_cache, user, .. } = instructions;
    let (profile, user) = (target.profile, user.as_deref().map(acceptable_user));
    let (stop, cache_control) = ((!stop.is_empty()).then_some(stop), prompt_cache.as_ref().map(|it| it.control()));
    let mut options = Vec::new();
    let mut add = |path, value: Value| options.extend((!value.is_null()).then_some((path, value)));
    match protocol {
        Protocol::Chat => {
            add("temperature", json!(temperature));
            add("top_p", json!(top_p));
            add("stop", json!(stop));
            let is_mistral = profile.name == "mistral";
            add(if is_mistral { "random_seed" } else { "seed" }, json!(seed));
            add("user", json!(user.filter(|_| !is_mistral)));
            // DeepSeek cannot be made to call a tool while it thinks.
            let is_forced = instructions.tool_choice().is_some_and(ToolChoice::is_forced);
            match profile.reasoning {
                Reasoning::Content if is_forced || effort == Some(Effort::None) => {
                    add("thinking.type", json!("disabled"))
                }
                Reasoning::Details => {
                    add("reasoning.effort", json!(effort));
                    add("cache_control", json!(cache_control.filter(|_| target.model.contains("claude"))));
                }
                Reasoning::None | Reasoning::Content | Reasoning::Signature => add("reasoning_effort", json!(effort)),
            }
        }
        Protocol::Messages => {
            add("temperature", json!(temperature.map(|it| it.min(ANTHROPIC_MAX_TEMPERATURE))));
            add("top_p", json!(top_p));
            add("stop_sequences", json!(stop));
            add("metadata.user_id", json!(user));
            add("cache_control", json!(cache_control));
            add("thinking.type", json!(effort.map(|it| if it == Effort::None { "disabled" } else { "adaptive" })));
            add("output_config.effort", json!(effort.filter(|it| *it != Effort::None)));
        }
        Protocol::Responses => {
            add("temperature", json!(temperature));
            add("top_p", json!(top_p));
            add("user", json!(user));
            add("reasoning.effort", json!(effort));
        }
        Protocol::Embeddings | Protocol::Compaction => {}
    }
    options
}

/// OpenAI refuses a long id, and Anthropic an email address. A hash tells users apart as well.
fn acceptable_user(user: &str) -> String {
    if user.len() <= MAX_USER_BYTES && !user.contains('@') {
        return user.to_owned();
    }
    let mut hasher = DefaultHasher::new();
    user.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
