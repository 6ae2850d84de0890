//! Token counts under any dialect's names.

use serde::Deserialize;

use crate::Usage;

#[derive(Debug, Default, Deserialize)]
pub(super) struct WireUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
    /// DeepSeek's.
    prompt_cache_hit_tokens: Option<u64>,
    /// Anthropic's, which are not part of its `input_tokens`.
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    /// Anthropic lists what a compaction took here, and not in the totals.
    iterations: Option<Vec<WireUsage>>,
    r#type: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
    thinking_tokens: Option<u64>,
}

impl From<WireUsage> for Usage {
    fn from(wire: WireUsage) -> Self {
        let read = wire.prompt_tokens_details.or(wire.input_tokens_details).unwrap_or_default();
        let written = wire.completion_tokens_details.or(wire.output_tokens_details).unwrap_or_default();
        let outside =
            wire.cache_creation_input_tokens.unwrap_or(0).saturating_add(wire.cache_read_input_tokens.unwrap_or(0));
        let input = wire.prompt_tokens.or(wire.input_tokens.map(|fresh| fresh.saturating_add(outside)));
        let listed = wire.completion_tokens.or(wire.output_tokens);
        // Gemini's thinking shows only in the total.
        let all_output = input.zip(wire.total_tokens).map_or(0, |(input, total)| total.saturating_sub(input));
        let unlisted = listed.map_or(0, |listed| all_output.saturating_sub(listed));
        let mut usage = Self {
            input_tokens: input.unwrap_or(0),
            output_tokens: all_output.max(listed.unwrap_or(0)),
            cached_tokens: (read.cached_tokens.max(wire.prompt_cache_hit_tokens).max(wire.cache_read_input_tokens))
                .unwrap_or(0),
            cache_write_tokens: read.cache_write_tokens.max(wire.cache_creation_input_tokens).unwrap_or(0),
            reasoning_tokens: written.reasoning_tokens.or(written.thinking_tokens).unwrap_or(0).max(unlisted),
        };
        let compactions = wire.iterations.into_iter().flatten().filter(|it| it.r#type.as_deref() == Some("compaction"));
        compactions.for_each(|compaction| usage += compaction.into());
        usage
    }
}
