//! The table that maps an error to its class. The first rule that matches wins.
//!
//! Wording changes more often than codes, and statuses mislead most, so the order is: known traps,
//! codes, fragments of the message, statuses. Vague types such as `server_error` are left out on
//! purpose, since local servers put them on overflows and template errors too.

use super::Class::{
    self, Auth, BadRequest, ContentFilter, ContextOverflow, ModelUnavailable, Quota, RateLimited, Transient,
};
use super::Head;
use super::body::ErrorBody;
use Pattern::{Both, Code, CodeEnding, CodePart, Flagged, Header, QuotaId, Says, Status, StatusIn};

pub(super) struct Rule {
    pub class: Class,
    /// False where the provider sends a short wait although only a long one helps.
    pub trusts_hint: bool,
    pattern: Pattern,
}

/// Each list matches if any of its entries does. All text is in lower case.
enum Pattern {
    Code(&'static [&'static str]),
    CodeEnding(&'static [&'static str]),
    CodePart(&'static [&'static str]),
    QuotaId(&'static [&'static str]),
    Says(&'static [&'static str]),
    Status(&'static [u16]),
    StatusIn(u16, u16),
    /// A header is there, and its value starts so.
    Header(&'static str, &'static str),
    Flagged,
    Both(&'static Pattern, &'static Pattern),
}

const fn rule(class: Class, pattern: Pattern) -> Rule {
    Rule { class, trusts_hint: true, pattern }
}

const fn quota_ignoring_hint(pattern: Pattern) -> Rule {
    Rule { class: Quota, trusts_hint: false, pattern }
}

/// The model's own bad output, so another sample may pass.
const BAD_OUTPUT: Pattern = Code(&["tool_use_failed", "json_validate_failed", "output_parse_failed"]);

const RULES: &[Rule] = &[
    // Traps: these carry the code or the status of another class.
    rule(ContextOverflow, Says(&["request too large"])),
    rule(RateLimited, Both(&Code(&["openrouter_in_flight_budget"]), &Header("retry-after", ""))),
    rule(Transient, Says(&["service tier capacity exceeded"])),
    rule(BadRequest, Says(&["jinja exception", "requires --jinja", "roles must alternate"])),
    // These lack something that this request names or needs. The model is there, and must not rest.
    rule(BadRequest, Both(&Status(&[404]), &Says(&["no endpoints found that", "file not found"]))),
    rule(BadRequest, Both(&Status(&[404]), &Says(&[" file_", " file-", "'file_", "'file-"]))),
    rule(BadRequest, Both(&Status(&[404]), &Says(&["previous response", " with id ", "vector store", "thread"]))),
    quota_ignoring_hint(QuotaId(&["perday", "daily"])),
    quota_ignoring_hint(Both(&Status(&[429]), &Says(&["limit: 0"]))),
    rule(Quota, Says(&["(tpd)", "(rpd)", "models-per-day"])),
    quota_ignoring_hint(Says(&["spending cap", "prepayment credits are depleted"])),
    quota_ignoring_hint(Both(&Status(&[403]), &Says(&["key limit exceeded"]))),
    // Bedrock's and Vertex's.
    quota_ignoring_hint(Says(&["too many tokens per day"])),
    rule(Quota, Says(&["invalid_payment_instrument", "requires billing to be enabled"])),
    rule(ModelUnavailable, Says(&["model identifier is invalid", "with on-demand throughput"])),
    rule(ModelUnavailable, Says(&["not allowed to use publisher model", "is not servable in region"])),
    rule(ModelUnavailable, Says(&["have access to the model", "access to anthropic models is not allowed"])),
    rule(RateLimited, Code(&["throttlingexception", "servicequotaexceededexception"])),
    rule(Transient, CodeEnding(&["modelnotreadyexception", "modelerrorexception", "modelstreamerrorexception"])),
    rule(Auth, CodeEnding(&["accessdeniedexception", "expiredtokenexception", "unrecognizedclientexception"])),
    rule(ModelUnavailable, Code(&["resourcenotfoundexception"])),
    // Codes.
    rule(Quota, Code(&["insufficient_quota", "credit_balance_exhausted", "billing_error", "billing_not_active"])),
    rule(Quota, CodeEnding(&["usage_limit_exceeded", "spend_limit_exceeded", "spend_limit_reached"])),
    rule(Quota, Code(&["billing_hard_limit_reached", "budget_exceeded"])),
    rule(ContextOverflow, Code(&["context_length_exceeded", "exceed_context_size_error", "request_too_large"])),
    rule(ContentFilter, Code(&["content_filter", "responsibleaipolicyviolation", "invalid_prompt"])),
    rule(ContentFilter, CodeEnding(&["_policy", "_policy_violation"])),
    rule(ContentFilter, Both(&Status(&[403]), &Flagged)),
    rule(Auth, Code(&["invalid_api_key", "api_key_invalid", "authentication_error", "unauthenticated"])),
    rule(Auth, Code(&["permission_error", "permission_denied", "organization_restricted"])),
    rule(BadRequest, Code(&["previous_response_not_found"])),
    rule(ModelUnavailable, Code(&["model_not_found", "model_decommissioned", "invalid_model", "1500"])),
    rule(ModelUnavailable, Code(&["deploymentnotfound", "not_found_error", "notfounderror", "not_found"])),
    rule(Transient, Code(&["capacity_exceeded", "overloaded_error", "server_is_overloaded"])),
    rule(Transient, BAD_OUTPUT),
    rule(RateLimited, Code(&["rate_limit_exceeded", "rate_limit_error", "rate_limited", "slow_down", "1300"])),
    rule(RateLimited, Code(&["ramp_limit_exceeded", "too_many_requests"])),
    rule(RateLimited, Both(&Code(&["resource_exhausted"]), &StatusIn(200, 299))),
    // Fragments.
    rule(Quota, Says(&["credit balance is too low", "reached your specified", "insufficient balance"])),
    rule(ContextOverflow, Says(&["maximum context length", "exceeds the context window", "than the context length"])),
    rule(ContextOverflow, Says(&["model's context length", "maximum prompt length", "maximum allowed input length"])),
    rule(ContextOverflow, Says(&["prompt too long", "input is too long", "context length exceeded"])),
    rule(ContextOverflow, Says(&["context window exceeds limit", "exceeded model token limit"])),
    // vLLM takes the prompt from the context, and refuses the limit that is left.
    rule(ContextOverflow, Says(&["max_tokens must be at least 1, got -"])),
    rule(ContextOverflow, Says(&["prompt is too long", "exceed context limit", "too large for model with"])),
    rule(ContextOverflow, Says(&["available context size", "context size has been exceeded", "maximum model length"])),
    rule(ContextOverflow, Says(&["reduce the length of the messages", "exceeds the context length"])),
    rule(ContextOverflow, Both(&Says(&["input token count"]), &Says(&["exceeds the maximum"]))),
    rule(ContentFilter, Both(&Status(&[403]), &Says(&["moderation", "was flagged"]))),
    rule(ContentFilter, Says(&["content filtering policy", "content exists risk"])),
    rule(Auth, Says(&["invalid subscription key", "api key not valid", "pass a valid api key", "api key expired"])),
    rule(Auth, Says(&["incorrect api key", "organization has been disabled", "user location is not supported"])),
    rule(ModelUnavailable, Says(&["is not a valid model id", "supported api model names", "try pulling it first"])),
    // Statuses.
    rule(RateLimited, Status(&[429])),
    rule(Auth, Status(&[401, 403, 407])),
    rule(Quota, Status(&[402])),
    rule(ModelUnavailable, Status(&[404, 410])),
    rule(ContextOverflow, Status(&[413])),
    rule(Transient, Status(&[408, 409, 425, 498])),
    rule(Transient, Header("x-should-retry", "true")),
    rule(BadRequest, StatusIn(300, 499)),
    // Inside a 200 there is no status to say that the request is at fault.
    rule(BadRequest, Both(&StatusIn(200, 299), &CodePart(&["invalid_", "unsupported_", "badrequest", "image"]))),
    rule(
        BadRequest,
        Both(&StatusIn(200, 299), &Code(&["data_residency_mismatch", "validationexception", "failed_precondition"])),
    ),
];

/// A 5xx, or an error of no known kind inside a 200.
const OTHERWISE: Rule = rule(Transient, Status(&[]));

pub(super) fn first_match(error: &ErrorBody, head: &Head) -> &'static Rule {
    RULES.iter().find(|rule| rule.pattern.matches(error, head)).unwrap_or(&OTHERWISE)
}

/// A provider answers 403 or 404 to whatever a request may not use or cannot find, such as a file, a tool or an
/// endpoint. So those apply to other requests only if they are about the key or the model.
pub(super) fn is_isolated(class: Class, error: &ErrorBody, head: &Head) -> bool {
    const ABOUT_KEY: Pattern =
        Says(&["api key not", "api key exp", "subscription key", "organization has been", "location"]);
    // A cloud answers 403 to a bad signature, and to an identity that may not call it at all.
    const ABOUT_IDENTITY: Pattern = Says(&[
        "security token",
        "signature",
        "api key is valid",
        "bearer token has expired",
        "not authorized to perform",
        "aiplatform.endpoints.predict",
        "has not been used in project",
    ]);
    const ABOUT_MODEL: Pattern = Says(&["model", "deployment"]);
    const ABOUT_ENDPOINT: Pattern = Says(&["supported in", "not a chat model"]);
    let matches = |pattern: Pattern| pattern.matches(error, head);
    match class {
        Auth => (error.status == 403 && !matches(ABOUT_KEY) && !matches(ABOUT_IDENTITY)) || matches(Says(&["scopes"])),
        ModelUnavailable => !matches(ABOUT_MODEL) || matches(ABOUT_ENDPOINT),
        // OpenRouter refuses a request that the credit left could not pay for.
        Quota => matches(Says(&["max_tokens"])),
        _ => matches(BAD_OUTPUT) || matches(Says(&["model produced invalid content"])),
    }
}

impl Pattern {
    fn matches(&self, error: &ErrorBody, head: &Head) -> bool {
        match *self {
            Code(codes) => error.codes.iter().any(|code| codes.contains(&code.as_str())),
            CodeEnding(ends) => error.codes.iter().any(|code| ends.iter().any(|end| code.ends_with(end))),
            CodePart(parts) => error.codes.iter().any(|code| parts.iter().any(|part| code.contains(part))),
            QuotaId(parts) => error.quotas.iter().any(|id| parts.iter().any(|part| id.contains(part))),
            Says(fragments) => fragments.iter().any(|fragment| error.text.contains(fragment)),
            Status(statuses) => statuses.contains(&error.status),
            StatusIn(low, high) => (low..=high).contains(&error.status),
            Header(name, start) => head.header(name).is_some_and(|value| value.starts_with(start)),
            Flagged => error.flagged,
            Both(first, second) => first.matches(error, head) && second.matches(error, head),
        }
    }
}
