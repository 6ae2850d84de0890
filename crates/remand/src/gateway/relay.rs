//! What a run carries when its request is a client's own and not a task.

use std::sync::OnceLock;

use http::{HeaderMap, HeaderName, HeaderValue};
use remand_core::ToolCall;
use remand_core::dialect::{Finish, Reply};
use remand_core::provider::Profile;
use remand_core::relay::{History, Original};

use super::offered::OfferedTools;
use super::{MemoryBudget, Outlet};
use crate::model::Response;

/// Headers that ask a provider for a feature. Keys and cookies are not among them, nor are OpenAI's
/// organization and project, which belong to the caller's own key and would get ours refused.
const PROVIDER_HEADERS: &[&str] = &["anthropic-", "openai-beta", "x-openrouter-", "http-referer", "x-title"];

pub(crate) struct Relay {
    pub original: Original,
    pub history: History,
    pub has_effects: bool,
    /// What its replies count against.
    pub memory: Option<MemoryBudget>,
    /// They go only with the request as the client wrote it.
    pub provider_headers: HeaderMap,
    pub own_header: Option<(HeaderName, HeaderValue)>,
    /// The provider that the client wrote for.
    pub addressee: Option<&'static Profile>,
    pub max_tokens: Option<u32>,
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
            history: original.history(),
            has_effects: original.has_effects(),
            memory: None,
            own_header: None,
            addressee,
            max_tokens: original.max_tokens()?,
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

    /// Whether asking for another reply would repeat what the provider did for this one.
    pub(crate) fn cannot_repeat(&self, reply: &Reply) -> bool {
        self.history == History::Growing || (self.has_effects && reply.has_acted)
    }

    /// The tools that these calls must suit, if there is anything to hold them to.
    pub(crate) fn offered_tools(&self, calls: &[ToolCall]) -> Option<OfferedTools> {
        let tools = (!calls.is_empty()).then(|| self.original.tools())?;
        // A call with no tool on offer would take an answer past its checks.
        (!tools.is_empty() || (self.is_judged && !self.original.may_offer_tools())).then_some(OfferedTools(tools))
    }
}
