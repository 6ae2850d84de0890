//! The built-in providers, and how each departs from the API that it speaks.

use crate::model_id;

/// The API in which Remand writes its own requests to a provider.
///
/// What each variant does is in `dialect/api.rs`, where every match lists them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProviderApi {
    /// OpenAI's Chat Completions, which most providers copy.
    Chat,
    /// Anthropic's Messages.
    Messages,
    /// OpenAI's Responses, for the models and requests that Chat Completions does not serve.
    Responses,
}

/// What Remand knows of one provider.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// The name in `provider/model`.
    pub name: &'static str,
    /// The API of its chat endpoint.
    pub api: ProviderApi,
    /// Its base URL, unless each customer has their own.
    pub base_url: Option<&'static str>,
    /// What its own SDK puts between the base URL and the endpoint.
    pub prefix: &'static str,
    /// The variables that its own SDK reads for the base URL, beside `<NAME>_BASE_URL`.
    pub url_variables: &'static [&'static str],
    /// The variables that may hold its key, beside `<NAME>_API_KEY`, and how each is sent.
    pub key_variables: &'static [(&'static str, KeyHeader)],
    /// How `<NAME>_API_KEY` is sent.
    pub key_header: KeyHeader,
    /// Whether it refuses requests without a key.
    pub needs_key: bool,
    /// The model meant by the provider's name alone. Empty for a server that holds just one.
    pub default_model: Option<&'static str>,
    /// Whether it also serves OpenAI's Responses.
    pub has_responses: bool,
    /// The cloud whose credentials it takes in place of a key.
    pub cloud: Option<Cloud>,
    /// Whether it refuses fields that others take, or takes fields that others refuse.
    pub(crate) has_own_fields: bool,
    /// Whether the output limit is `max_completion_tokens` instead of `max_tokens`.
    pub(crate) says_completion_tokens: bool,
    /// Whether a stream reports usage only if `stream_options` asks for it.
    pub(crate) asks_stream_usage: bool,
    /// Whether tool call ids are exactly nine letters and digits.
    pub(crate) has_short_ids: bool,
    /// Whether a user message may not follow a tool result.
    pub(crate) needs_turn_after_tools: bool,
    pub(crate) reasoning: Reasoning,
    pub(crate) structured: Structured,
}

/// A cloud with short-lived credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cloud {
    /// Requests are signed with SigV4.
    Aws,
    /// Requests carry an OAuth token.
    Google,
    /// Requests carry an Entra token.
    Azure,
}

/// The header that carries a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyHeader {
    /// `Authorization: Bearer`.
    Bearer,
    /// A header of this name, holding the key alone.
    Named(&'static str),
}

/// The reasoning state that a chat provider wants back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reasoning {
    None,
    /// `reasoning_content` on every turn of a tool conversation.
    Content,
    /// `reasoning_details`, if this model made them.
    Details,
    /// A signature on the first call of every turn.
    Signature,
}

/// When a provider can be made to follow a JSON Schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Structured {
    /// Not for all of its models, and the others answer 400.
    Never,
    /// A forced format would keep the model from calling tools.
    WithoutTools,
    Always,
}

const HOSTED: Profile = Profile {
    name: "",
    api: ProviderApi::Chat,
    base_url: None,
    prefix: "",
    url_variables: &[],
    key_variables: &[],
    key_header: KeyHeader::Bearer,
    needs_key: true,
    default_model: None,
    has_responses: false,
    cloud: None,
    has_own_fields: false,
    says_completion_tokens: false,
    asks_stream_usage: true,
    has_short_ids: false,
    needs_turn_after_tools: false,
    reasoning: Reasoning::None,
    structured: Structured::WithoutTools,
};

/// These may serve a model with Mistral's chat template, and nine characters suit all the others.
const SELF_HOSTED: Profile =
    Profile { prefix: "/v1", needs_key: false, has_responses: true, has_short_ids: true, ..HOSTED };

/// A server that copies OpenAI's API. Many ignore its newer name for the output limit.
pub const COMPATIBLE: Profile = Profile { name: "compatible", has_responses: true, ..HOSTED };

/// Bedrock, for every model but Claude.
const BEDROCK: Profile = Profile {
    name: "bedrock",
    cloud: Some(Cloud::Aws),
    prefix: "/openai/v1",
    url_variables: &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"],
    key_variables: &[("AWS_BEARER_TOKEN_BEDROCK", KeyHeader::Bearer)],
    default_model: Some("global.anthropic.claude-haiku-4-5-20251001-v1:0"),
    has_responses: true,
    says_completion_tokens: true,
    structured: Structured::Never,
    ..HOSTED
};

const CLAUDE_ON_BEDROCK: Profile = Profile {
    api: ProviderApi::Messages,
    prefix: "/anthropic/v1",
    has_responses: false,
    says_completion_tokens: false,
    ..BEDROCK
};

/// Vertex AI, for the open models. Its base URL ends in a project and a location.
const VERTEX: Profile = Profile {
    name: "vertex",
    cloud: Some(Cloud::Google),
    has_own_fields: true,
    prefix: "/endpoints/openapi",
    url_variables: &["ANTHROPIC_VERTEX_BASE_URL"],
    default_model: Some("claude-haiku-4-5"),
    structured: Structured::Never,
    ..HOSTED
};

const GEMINI_ON_VERTEX: Profile =
    Profile { reasoning: Reasoning::Signature, structured: Structured::WithoutTools, ..VERTEX };

const CLAUDE_ON_VERTEX: Profile =
    Profile { api: ProviderApi::Messages, prefix: "/publishers/anthropic/models", ..VERTEX };

/// Every provider that is reached over HTTP.
pub const PROFILES: &[Profile] = &[
    Profile {
        name: "openai",
        base_url: Some("https://api.openai.com/v1"),
        default_model: Some("gpt-6-luna"),
        has_responses: true,
        says_completion_tokens: true,
        structured: Structured::Always,
        ..HOSTED
    },
    Profile {
        name: "anthropic",
        api: ProviderApi::Messages,
        base_url: Some("https://api.anthropic.com"),
        prefix: "/v1",
        key_variables: &[("ANTHROPIC_AUTH_TOKEN", KeyHeader::Bearer)],
        key_header: KeyHeader::Named("x-api-key"),
        default_model: Some("claude-haiku-4-5"),
        structured: Structured::Always,
        ..HOSTED
    },
    Profile {
        name: "mistral",
        has_own_fields: true,
        base_url: Some("https://api.mistral.ai"),
        prefix: "/v1",
        default_model: Some("mistral-small-latest"),
        asks_stream_usage: false,
        has_short_ids: true,
        needs_turn_after_tools: true,
        ..HOSTED
    },
    Profile {
        name: "gemini",
        has_own_fields: true,
        base_url: Some("https://generativelanguage.googleapis.com"),
        prefix: "/v1beta/openai",
        url_variables: &["GOOGLE_GEMINI_BASE_URL"],
        key_variables: &[("GOOGLE_API_KEY", KeyHeader::Bearer)],
        default_model: Some("gemini-flash-latest"),
        reasoning: Reasoning::Signature,
        ..HOSTED
    },
    Profile {
        name: "azure",
        cloud: Some(Cloud::Azure),
        prefix: "/openai/v1",
        url_variables: &["AZURE_OPENAI_ENDPOINT"],
        key_variables: &[
            ("AZURE_OPENAI_API_KEY", KeyHeader::Named("api-key")),
            ("AZURE_OPENAI_AD_TOKEN", KeyHeader::Bearer),
        ],
        key_header: KeyHeader::Named("api-key"),
        has_responses: true,
        says_completion_tokens: true,
        structured: Structured::Always,
        ..HOSTED
    },
    BEDROCK,
    VERTEX,
    Profile {
        name: "groq",
        has_own_fields: true,
        base_url: Some("https://api.groq.com"),
        prefix: "/openai/v1",
        default_model: Some("openai/gpt-oss-120b"),
        has_responses: true,
        asks_stream_usage: false,
        structured: Structured::Never,
        ..HOSTED
    },
    Profile {
        name: "openrouter",
        has_own_fields: true,
        base_url: Some("https://openrouter.ai/api/v1"),
        default_model: Some("openrouter/auto"),
        has_responses: true,
        reasoning: Reasoning::Details,
        ..HOSTED
    },
    Profile {
        name: "deepseek",
        has_own_fields: true,
        base_url: Some("https://api.deepseek.com"),
        default_model: Some("deepseek-flash"),
        reasoning: Reasoning::Content,
        structured: Structured::Never,
        ..HOSTED
    },
    Profile {
        name: "ollama",
        base_url: Some("http://localhost:11434"),
        default_model: Some("llama3.2"),
        ..SELF_HOSTED
    },
    Profile { name: "vllm", base_url: Some("http://localhost:8000"), default_model: Some(""), ..SELF_HOSTED },
    Profile { name: "llamacpp", base_url: Some("http://localhost:8080"), default_model: Some(""), ..SELF_HOSTED },
];

impl Profile {
    /// The built-in provider of this name.
    pub fn find(name: &str) -> Option<&'static Self> {
        PROFILES.iter().find(|profile| profile.name == name)
    }

    /// The profile that holds for one of its models. A cloud serves each maker's models in that maker's API.
    pub fn for_model(&'static self, model: &str) -> &'static Self {
        let bare = model_id::bare(model);
        match self.cloud {
            // The ARN of an application's profile hides its model. Most are Claude.
            Some(Cloud::Aws) if bare.starts_with("claude") || model.contains(":application-inference-profile/") => {
                &CLAUDE_ON_BEDROCK
            }
            Some(Cloud::Google) if bare.starts_with("claude") => &CLAUDE_ON_VERTEX,
            Some(Cloud::Google) if bare.starts_with("gemini") => &GEMINI_ON_VERTEX,
            Some(Cloud::Aws | Cloud::Google | Cloud::Azure) | None => self,
        }
    }

    /// Whether it is a service, and not a server on the user's own machine, whose model may be small.
    pub fn is_hosted(&self) -> bool {
        self.needs_key
    }

    /// The URL of an endpoint. A base URL may be given with or without the provider's prefix, since
    /// its own SDK and the OpenAI SDK disagree on that.
    pub fn url(&self, base_url: &str, path: &str) -> String {
        let (base, query) = base_url.split_at(base_url.find('?').unwrap_or(base_url.len()));
        let base = base.trim_end_matches('/');
        let is_whole = base.ends_with("/v1") || base.contains("/deployments/");
        let mut splits = (0..=self.prefix.len()).rev().map(|at| self.prefix.split_at(at));
        let missing = splits.find(|(had, rest)| base.ends_with(had) && (rest.is_empty() || rest.starts_with('/')));
        let missing = missing.filter(|_| !is_whole).map_or("", |(_, rest)| rest);
        format!("{base}{missing}{path}{query}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_works_with_and_without_the_prefix() {
        for (provider, base, expected) in [
            ("openai", "http://h/v1/", "http://h/v1/x"),
            ("openai", "http://h", "http://h/x"),
            ("anthropic", "http://h", "http://h/v1/x"),
            ("anthropic", "http://h/v1", "http://h/v1/x"),
            ("groq", "http://h", "http://h/openai/v1/x"),
            ("gemini", "http://h/v1beta", "http://h/v1beta/openai/x"),
            ("gemini", "http://h/v1beta/openai/", "http://h/v1beta/openai/x"),
            ("azure", "http://h/openai", "http://h/openai/v1/x"),
            ("azure", "http://h/openai/deployments/d?api-version=1", "http://h/openai/deployments/d/x?api-version=1"),
        ] {
            assert_eq!(Profile::find(provider).unwrap().url(base, "/x"), expected);
        }
    }
}
