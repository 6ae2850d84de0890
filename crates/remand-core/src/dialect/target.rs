//! The model that a request is written for, and what is known of it beforehand.
//!
//! This knowledge only saves a request. Where it is missing or out of date, the model's error corrects it.

use serde_json::{Map, Value};

use super::Instructions;
use crate::model_id::{bare, claude_version};
use crate::provider::{self, Profile, ProviderApi};
use crate::{Effort, Efforts, Unsupported};

/// The model that a request is written for.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its full name, `provider/model`.
    pub name: String,
    /// The provider's own name for it; empty where the server holds just one.
    pub model: String,
    /// The provider's profile.
    pub profile: &'static Profile,
    /// Fields that the user wants in every request to this provider, unless it has them already.
    pub extra_body: Map<String, Value>,
}

/// What in a request decides which API can take it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    pub has_tools: bool,
    pub effort: Option<Effort>,
    pub has_linked_document: bool,
}

impl Target {
    /// The API in which to ask.
    pub(crate) fn api(&self, needs: Needs, unsupported: &[Unsupported]) -> ProviderApi {
        if !self.profile.has_responses || unsupported.contains(&Unsupported::Responses) {
            return self.profile.api;
        }
        // From GPT-5.4, Chat takes tools only with reasoning off. From 5.6, reasoning is on by default.
        let first_to_refuse = if needs.effort.is_some() { (5, 4) } else { (5, 6) };
        let reasons_with_tools = needs.has_tools
            && needs.effort != Some(Effort::None)
            && (unsupported.contains(&Unsupported::ToolsOnChat) || self.gpt_version() >= Some(first_to_refuse));
        let has_no_chat = unsupported.contains(&Unsupported::Chat)
            || (self.gpt_version().is_some() && ["-pro", "-codex"].iter().any(|kind| self.model.contains(kind)));
        if reasons_with_tools || has_no_chat || (needs.has_linked_document && self.is_openai()) {
            ProviderApi::Responses
        } else {
            self.profile.api
        }
    }

    /// The effort that a request to this model asks for. A client's request `is_sampled` by its own fields.
    pub(crate) fn effort(&self, instructions: &Instructions, is_sampled: bool) -> Option<Effort> {
        let is_sampled = is_sampled || instructions.temperature.or(instructions.top_p).is_some();
        (instructions.effort)
            .or_else(|| Effort::parse(self.extra_body.get("reasoning_effort")?.as_str()?))
            .or_else(|| (is_sampled && self.samples_only_without_reasoning()).then_some(Effort::None))
            .or_else(|| (instructions.is_low_effort && self.takes_low_effort()).then_some(Effort::Low))
    }

    /// The levels and kinds of reasoning that it is known not to have.
    pub(crate) fn unsupported_reasoning(&self) -> Vec<Unsupported> {
        use Effort::{High, Low, Max, Medium, Minimal, None};
        let only = |levels: &[Effort]| vec![Unsupported::Efforts(Efforts::all_but(levels.iter().copied()))];
        let takes_budget = claude_version(&self.model).is_some_and(|version| version < (4, 6));
        match (self.profile.api, self.profile.reasoning, self.profile.name) {
            (ProviderApi::Messages, ..) if takes_budget => {
                vec![Unsupported::ThinkingType("adaptive"), Unsupported::Efforts(Efforts::ALL)]
            }
            (ProviderApi::Messages, ..) | (.., "openai" | "azure") => {
                vec![Unsupported::Efforts(Efforts::of([Minimal]))]
            }
            (_, provider::Reasoning::Content, _) => only(&[Low, High, Max]),
            (_, provider::Reasoning::Signature, _) | (.., "groq" | "ollama") => only(&[None, Low, Medium, High]),
            _ => Vec::new(),
        }
    }

    /// Whether this is one of OpenAI's models that reason by default, and take `temperature` and `top_p` only with
    /// that turned off. The others of their generation never take them.
    fn samples_only_without_reasoning(&self) -> bool {
        const FAMILIES: [&str; 4] = ["gpt-5.6", "gpt-6-luna", "gpt-6-sol", "gpt-6.1-terra"];
        self.is_openai() && FAMILIES.iter().any(|family| bare(&self.model).starts_with(family))
    }

    /// The version of one of OpenAI's models, as (5, 6) for `gpt-5.6-sol`.
    pub(crate) fn gpt_version(&self) -> Option<(u32, u32)> {
        let version = self.is_openai().then(|| bare(&self.model))?.strip_prefix("gpt-")?.split('-').next()?;
        let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
        // Azure spells GPT-3.5 as `gpt-35`.
        Some((major.parse().ok().filter(|major| *major != 35)?, minor.parse().ok()?))
    }

    /// Models that do not reason refuse any effort, or would begin to reason.
    fn takes_low_effort(&self) -> bool {
        match self.profile.name {
            _ if self.profile.api == ProviderApi::Messages => claude_version(&self.model) >= Some((5, 0)),
            "groq" => self.model.starts_with("openai/gpt-oss"),
            "deepseek" => !self.model.contains("-chat"),
            _ => self.gpt_version() >= Some((5, 0)) && !self.model.contains("-chat"),
        }
    }

    fn is_openai(&self) -> bool {
        self.profile.says_completion_tokens
    }
}
