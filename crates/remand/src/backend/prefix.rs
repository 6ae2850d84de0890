//! The prefixes by which other tools name providers. A prompt meant for one of them must not go to the default provider.

/// Clouds and hosts. No model's own name begins with one.
#[rustfmt::skip]
const HOSTS: &[&str] = &[
    "anthropic_google_cloud", "aws", "azure_ai", "azure_text", "bedrock_converse", "bedrock_mantle", "cohere_chat",
    "dashscope", "featherless_ai", "fireworks", "fireworks_ai", "foundry", "friendliai", "gcp", "github",
    "github_copilot", "google_genai", "google_vertexai", "hosted_vllm", "hyperbolic", "lambda_ai", "litellm_proxy",
    "llamafile", "lm_studio", "meta_llama", "novita", "nscale", "nvidia_nim", "oci", "ollama_chat", "ovhcloud",
    "replicate", "sagemaker", "sagemaker_chat", "sagemaker_nova", "sambanova", "scaleway", "together", "together_ai",
    "vercel_ai_gateway", "volcengine", "watsonx", "watsonx_text",
];

/// Vendors with an API of their own, whose names also begin the names of models at a router or on a model hub.
#[rustfmt::skip]
const MAKERS: &[&str] = &[
    "ai21", "baseten", "cerebras", "cloudflare", "codestral", "cohere", "databricks", "deepinfra", "huggingface",
    "inception", "jina_ai", "minimax", "moonshot", "nebius", "perplexity", "snowflake", "voyage", "xai", "zai",
];

/// The providers that serve no other maker's models under that maker's prefix.
const NOT_ROUTERS: [&str; 7] = ["openai", "anthropic", "mistral", "gemini", "azure", "bedrock", "deepseek"];

/// The built-in provider that LiteLLM means by this prefix.
pub(super) fn alias(prefix: &str) -> Option<&'static str> {
    matches!(prefix, "vertex_ai" | "vertex_ai_beta").then_some("vertex")
}

/// Whether `prefix` names a service, and not a model of the provider `default`.
pub(super) fn is_foreign(prefix: &str, default: Option<&str>) -> bool {
    let plain = prefix.to_lowercase();
    let is_misspelt_cloud =
        matches!(alias(&plain).unwrap_or(&plain), "bedrock" | "vertex" | "vertexai" | "vertex-ai" | "azure");
    let is_router = default.is_some_and(|default| !NOT_ROUTERS.contains(&default));
    is_misspelt_cloud || HOSTS.contains(&&*plain) || (MAKERS.contains(&prefix) && !is_router)
}

/// The error for a known service that has no table.
pub(super) fn not_set_up(prefix: &str) -> Option<String> {
    (HOSTS.contains(&prefix) || MAKERS.contains(&prefix)).then(|| {
        format!(
            "provider `{prefix}` is not set up; give it a [providers.{prefix}] table with its `base_url`, or put a \
             router's name first, as in `openrouter/{prefix}/MODEL`"
        )
    })
}
