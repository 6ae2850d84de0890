//! One run: a plan, what is asked, and who asks.

use std::borrow::Cow;

use remand_core::dialect::{Instructions, Reply, Wire};
use remand_core::recovery::Terms;
use remand_core::relay::History;
use remand_core::trim::Limits;
use remand_core::{Message, Part, Transcript};

use super::{Direct, Frontend, RunPlan};
use crate::backend::Passthrough;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunKind {
    Drafting,
    /// A verdict on an answer that was written elsewhere.
    Judging,
    Embedding,
}

pub(crate) struct Job<'a> {
    pub plan: &'a RunPlan<'a>,
    pub kind: RunKind,
    pub task: String,
    /// The pictures and files that go with the task. If there is text among them, they are the whole task.
    pub attachments: Vec<Part>,
    /// The tool calls that its caller has already made for the task, with their results.
    pub steps: Vec<Message>,
    /// What came before, if that is not in the run's own history.
    pub transcript: Transcript,
    /// Sent in place of the task. Its author keeps the history and runs the tools.
    pub passthrough: Option<&'a Passthrough>,
    pub frontend: &'a dyn Frontend,
}

impl<'a> Job<'a> {
    pub(crate) fn new(plan: &'a RunPlan<'a>, task: String) -> Self {
        let (attachments, steps, transcript) = Default::default();
        Self {
            plan,
            kind: RunKind::Drafting,
            task,
            attachments,
            steps,
            transcript,
            passthrough: None,
            frontend: &Direct,
        }
    }

    /// Whether the run writes its own prompt, keeps its history and runs its tools.
    pub(super) fn owns_conversation(&self) -> bool {
        self.passthrough.is_none()
    }

    /// The instructions for its first request after `history`. Writing to a prompt cache costs extra, so by default
    /// that is asked for only where another request is likely to extend this one.
    pub(super) fn first_instructions(&self, history: &[Message]) -> Cow<'a, Instructions> {
        let (plan, mut instructions) = (self.plan, Cow::Borrowed(&*self.plan.instructions));
        let is_conversation = !history.is_empty() || !instructions.tools.is_empty() || plan.agent.mcp.is_some();
        if self.owns_conversation() && !is_conversation && plan.agent.settings.prompt_cache.is_none() {
            instructions.to_mut().prompt_cache = None;
        }
        instructions
    }

    /// Whether its drafts are held to anything beyond not being empty. A program's exit status is a verdict too.
    pub(crate) fn gives_verdicts(&self) -> bool {
        let plan = self.plan;
        self.kind != RunKind::Embedding
            && (plan.is_judged() || plan.agent.settings.exec.is_some() || plan.chain.drafters.is_empty())
    }

    pub(super) fn terms(&self) -> Terms {
        Terms {
            has_fallback: self.plan.chain.drafters.len() > 1,
            can_escalate: !self.plan.chain.escalation.is_empty(),
            edits_files: self.edits_files(),
            keeps_drafts: self.plan.keeps_drafts,
            shares_limits: self.plan.agent.catalog.redis.is_some(),
            is_capped: self.plan.is_capped,
            has_effects: self.passthrough.is_some_and(|passthrough| passthrough.has_effects),
        }
    }

    /// Whether a command judges, and whatever drafts can change files: a program, a function, a framework or a model with tools.
    pub(super) fn edits_files(&self) -> bool {
        let RunPlan { agent, chain, judge, .. } = self.plan;
        let has_tools = || self.owns_conversation() && (!agent.toolbox.specs.is_empty() || agent.mcp.is_some());
        judge.has_command() && (has_tools() || !chain.drafters.first().is_some_and(|model| model.is_model()))
    }

    /// What went wrong in an earlier run of the same task.
    pub(super) fn earlier_error(&self) -> Option<String> {
        self.frontend.journal()?.error().map(str::to_owned)
    }

    pub(super) fn max_tokens(&self) -> Option<u32> {
        self.passthrough.and_then(|passthrough| passthrough.max_tokens).or(self.plan.agent.settings.max_tokens)
    }

    /// How much of the history a request may hold. The system prompt counts as a message.
    pub(super) fn history_limits(&self) -> Limits {
        let settings = &self.plan.agent.settings;
        let has_system = || {
            self.plan.instructions.system.is_some()
                || self.passthrough.is_some_and(|passthrough| passthrough.original.has_system())
        };
        Limits {
            messages: settings.max_messages.map(|limit| limit as usize - usize::from(has_system())),
            tokens: settings.max_context_tokens,
        }
    }

    pub(super) fn is_history_at_provider(&self) -> bool {
        self.passthrough.is_some_and(|passthrough| passthrough.history != History::Own)
    }

    pub(super) fn cannot_repeat(&self, reply: &Reply) -> bool {
        self.passthrough.is_some_and(|passthrough| passthrough.cannot_repeat(reply))
    }

    /// Deletes a rejected reply that the provider has added to a conversation, where every later turn would see it.
    /// Returns a note on how that went.
    pub(super) async fn retract(&self, wire: &Wire) -> Option<String> {
        let conversation = self.passthrough?.original.conversation()?;
        let (model, shared) = (&self.plan.chain.drafters[0], self.plan.agent.shared());
        let response = wire.response();
        let items = response["output"].as_array().into_iter().flatten();
        let ids = Vec::from_iter(items.filter_map(|item| item["id"].as_str()).map(str::to_owned));
        Some(match model.retract(shared, &conversation, &ids).await {
            Ok(()) => {
                "The rejected reply was deleted from the conversation. The request's own input is still there.".into()
            }
            Err(cause) => {
                format!("The rejected reply could not be deleted from the conversation ({cause}); delete it.")
            }
        })
    }
}
