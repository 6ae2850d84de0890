//! `tracing` spans for a run, its requests and its tool calls, named by OpenTelemetry's GenAI conventions.
//!
//! They hold no task, draft, reason or error text. Without a subscriber, none of their fields is worked out.

use remand_core::{Attempt, AttemptResult, Outcome, Stop, ToolOutcome, Usage, Verdict};
use serde_json::json;
use tracing::field::Empty;
use tracing::{Span, info, info_span};

use super::{Job, RunKind};

pub(super) fn run(job: &Job<'_>) -> Span {
    let operation = if job.kind == RunKind::Judging { "judge" } else { "invoke_agent" };
    let agent = job.plan.agent.name.as_deref();
    info_span!(
        target: "remand",
        "run",
        otel.name = agent.map_or_else(|| operation.to_owned(), |agent| format!("{operation} {agent}")),
        otel.status_description = Empty,
        gen_ai.operation.name = operation,
        gen_ai.agent.name = agent,
        gen_ai.provider.name = Empty,
        gen_ai.request.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        remand.metadata = (!job.plan.metadata.is_empty()).then(|| json!(job.plan.metadata).to_string()),
        remand.id = Empty,
        remand.status = Empty,
        remand.stop = Empty,
        remand.drafts = Empty,
        remand.cached = Empty,
        remand.cost = Empty,
        "error.type" = Empty,
    )
}

pub(super) fn end_run(span: &Span, job: &Job<'_>, outcome: &Outcome) {
    if span.is_disabled() {
        return;
    }
    let has_passed = outcome.verdict.as_ref().is_some_and(Verdict::passed);
    let judged = outcome.returned.last().map_or(0, |draft| draft.draft) + u32::from(has_passed);
    let drafts = outcome.attempts.last().map_or(0, |attempt| attempt.draft).max(judged);
    span.record("remand.id", outcome.id.as_str())
        .record("remand.status", outcome.status.as_str())
        .record("remand.stop", outcome.stop.as_str())
        .record("remand.drafts", i64::from(drafts))
        .record("remand.cached", outcome.cached)
        .record("remand.cost", outcome.cost);
    if let Some(first) = job.plan.chain.drafters.first().filter(|_| job.kind != RunKind::Judging) {
        record_model(span, &first.route.name, outcome.usage);
    }
    // A judgement that gave its verdict has done its job.
    let has_ruled = job.kind == RunKind::Judging && outcome.verdict.is_some();
    if outcome.stop != Stop::Passed && !has_ruled {
        record_error(span, outcome.stop.as_str());
    }
}

pub(super) fn request(run: &Span, job: &Job<'_>, model: &str) -> Span {
    let operation = if job.kind == RunKind::Embedding { "embeddings" } else { "chat" };
    info_span!(
        target: "remand",
        parent: run,
        "request",
        otel.name = format!("{operation} {}", split(model).1),
        otel.kind = "client",
        otel.status_description = Empty,
        gen_ai.operation.name = operation,
        gen_ai.provider.name = Empty,
        gen_ai.request.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        remand.draft = Empty,
        remand.role = Empty,
        remand.result = Empty,
        remand.wait_ms = Empty,
        http.response.status_code = Empty,
        "error.type" = Empty,
    )
}

pub(super) fn end_request(span: &Span, attempt: &Attempt) {
    record_model(span, &attempt.model, attempt.usage);
    span.record("remand.draft", i64::from(attempt.draft))
        .record("remand.role", attempt.role.as_str())
        .record("remand.result", attempt.result.as_str())
        .record("remand.wait_ms", attempt.wait_ms as i64)
        .record("http.response.status_code", attempt.http_status.map(i64::from));
    if let AttemptResult::Failed(_) = attempt.result {
        record_error(span, attempt.result.as_str());
    }
}

/// A tool call's span. One that is dropped before the call has ended says that its outcome is unknown.
pub(super) struct ToolSpan {
    pub span: Span,
    pub outcome: ToolOutcome,
}

impl ToolSpan {
    pub(super) fn new(run: &Span, name: &str, is_replayed: bool) -> Self {
        let span = info_span!(
            target: "remand",
            parent: run,
            "tool",
            otel.name = format!("execute_tool {name}"),
            otel.status_description = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = name,
            remand.replayed = is_replayed,
            "error.type" = Empty,
        );
        Self { span, outcome: ToolOutcome::Unknown }
    }
}

impl Drop for ToolSpan {
    fn drop(&mut self) {
        if self.outcome != ToolOutcome::Ran {
            record_error(&self.span, self.outcome.as_str());
        }
    }
}

pub(super) fn verdict(run: &Span, job: &Job<'_>, draft: u32, verdict: &Verdict) {
    if run.is_disabled() || !job.gives_verdicts() {
        return;
    }
    info!(
        target: "remand",
        parent: run,
        {
            gen_ai.evaluation.name = "remand",
            gen_ai.evaluation.score.label = verdict.decision.as_str(),
            gen_ai.evaluation.score.value = verdict.score,
            remand.draft = i64::from(draft),
            remand.findings = findings(verdict),
        },
        "gen_ai.evaluation.result"
    );
}

/// The check and the rule of each, which hold no text.
pub(super) fn findings(verdict: &Verdict) -> String {
    Vec::from_iter(verdict.findings.iter().map(|finding| format!("{}/{}", finding.check, finding.rule))).join(",")
}

fn record_error(span: &Span, kind: &str) {
    span.record("error.type", kind).record("otel.status_description", kind);
}

fn record_model(span: &Span, name: &str, usage: Usage) {
    let (provider, model) = split(name);
    let provider = match provider {
        "azure" => "azure.ai.openai",
        "bedrock" => "aws.bedrock",
        "vertex" => "gcp.vertex_ai",
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        same => same,
    };
    span.record("gen_ai.provider.name", provider)
        .record("gen_ai.request.model", model)
        .record("gen_ai.usage.input_tokens", usage.input_tokens as i64)
        .record("gen_ai.usage.output_tokens", usage.output_tokens as i64);
}

/// The provider and the model. A command or a function is both.
fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((name, name))
}
