//! What a run carries when its request is a client's own and not a task.

use std::collections::HashMap;
use std::sync::OnceLock;

use http::{HeaderMap, HeaderName, HeaderValue};
use remand_core::dialect::{Finish, Reply};
use remand_core::provider::Profile;
use remand_core::relay::Original;
use remand_core::{ToolCall, unknown_name};
use remand_judge::Schema;
use serde_json::Value;

use super::Outlet;
use crate::model::Response;

/// Headers that ask a provider for a feature. Keys and cookies are not among them, nor are OpenAI's
/// organization and project, which belong to the caller's own key and would get ours refused.
const PROVIDER_HEADERS: &[&str] = &["anthropic-", "openai-beta", "x-openrouter-", "http-referer", "x-title"];

pub(crate) struct Relay {
    pub original: Original,
    /// They go only with the request as the client wrote it.
    pub provider_headers: HeaderMap,
    pub own_header: Option<(HeaderName, HeaderValue)>,
    /// The provider that the client wrote for.
    pub addressee: Option<&'static Profile>,
    pub max_tokens: Option<u32>,
    /// The client's system prompt, for the judge.
    pub system: String,
    /// How many of the run's messages are the client's own, decoded for a trim.
    pub decoded: usize,
    pub is_judged: bool,
    /// Whether text goes to the client as it comes.
    pub is_live: bool,
    pub outlet: Option<Outlet>,
    /// The reply that the client is to get, and who gave it.
    pub kept: OnceLock<(String, Response)>,
}

impl Relay {
    pub(super) fn new(
        original: Original,
        headers: &HeaderMap,
        addressee: Option<&'static Profile>,
        outlet: Option<Outlet>,
    ) -> Result<Self, String> {
        let headers =
            headers.iter().filter(|(name, _)| PROVIDER_HEADERS.iter().any(|start| name.as_str().starts_with(start)));
        Ok(Self {
            provider_headers: headers.map(|(name, value)| (name.clone(), value.clone())).collect(),
            own_header: None,
            addressee,
            max_tokens: original.max_tokens()?,
            system: String::new(),
            decoded: 0,
            is_judged: false,
            is_live: false,
            outlet,
            kept: OnceLock::new(),
            original,
        })
    }

    /// Whether the judge has a say. It has none on a turn that the client is to continue.
    pub(crate) fn judges(&self, reply: &Reply) -> bool {
        let is_final = reply.turn.calls.is_empty()
            && reply.finish != Finish::Paused
            && !(reply.has_other_output && reply.turn.is_empty());
        self.is_judged && is_final
    }

    /// What is wrong with these calls, by the tools that the client offered.
    pub(crate) fn call_faults(&self, calls: &[ToolCall]) -> Vec<String> {
        let tools = if calls.is_empty() { Vec::new() } else { self.original.tools() };
        let mut compiled = HashMap::new();
        let fault = |call: &ToolCall| {
            let name = &call.name;
            let Some((_, schema)) = tools.iter().find(|(offered, _)| offered == name) else {
                // Tools may also be defined where we cannot see them: stored, in groups, or found by a search.
                let are_all_plain =
                    !tools.is_empty() && tools.iter().all(|(name, schema)| name.is_string() && schema.is_object());
                let names: Vec<_> = tools.iter().filter_map(|(name, _)| name.as_str()).collect();
                return are_all_plain.then(|| format!("You called an {}", unknown_name("tool", name, &names)));
            };
            let faults = match call.parsed_arguments() {
                Ok(arguments @ Value::Object(_)) => {
                    let schema = compiled.entry(name.clone()).or_insert_with(|| Schema::new(schema).ok());
                    schema.as_ref().map(|schema| schema.faults(&arguments)).unwrap_or_default()
                }
                _ => vec!["they are not a JSON object".to_owned()],
            };
            let mend = |faults: String| {
                format!(
                    "The arguments {} for `{name}` are invalid: {faults}. Call it again with valid ones.",
                    call.arguments
                )
            };
            (!faults.is_empty()).then(|| mend(faults.join("; ")))
        };
        calls.iter().filter_map(fault).collect()
    }
}
