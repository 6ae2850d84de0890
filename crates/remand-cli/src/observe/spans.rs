//! A finished run as spans, named by OpenTelemetry's GenAI conventions. They hold no text.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;
use remand::ledger::{Kind, Record, Request, Ruling, ToolUse};
use remand::{AttemptResult, Stop, ToolOutcome, Usage};

/// One span, timed from the start of its run.
struct Sketch {
    operation: &'static str,
    subject: Option<String>,
    kind: SpanKind,
    start_ms: u64,
    duration_ms: u64,
    error: Option<&'static str>,
    attributes: Vec<KeyValue>,
}

pub(super) fn trace(tracer: &SdkTracer, record: &Record) {
    let at = |ms| SystemTime::UNIX_EPOCH + Duration::from_micros(record.started_us) + Duration::from_millis(ms);
    let begin = |sketch: Sketch, parent: &Context| {
        let Sketch { operation, subject, kind, start_ms, duration_ms, error, mut attributes } = sketch;
        attributes.push(KeyValue::new("gen_ai.operation.name", operation));
        attributes.extend(error.map(|error| KeyValue::new("error.type", error)));
        let name = subject.map_or_else(|| operation.to_owned(), |subject| format!("{operation} {subject}"));
        let builder = SpanBuilder::from_name(name).with_kind(kind).with_start_time(at(start_ms));
        let mut span = builder.with_attributes(attributes).start_with_context(tracer, parent);
        span.set_status(error.map_or(Status::Unset, Status::error));
        (span, at(start_ms + duration_ms))
    };

    let (mut root, end) = begin(run(record), &caller());
    if !root.is_recording() {
        return;
    }
    let parent = Context::new().with_remote_span_context(root.span_context().clone());
    let requests = record.attempts.iter().map(|each| request(each, record.kind));
    for sketch in requests.chain(record.tools.iter().map(tool)) {
        let (mut span, end) = begin(sketch, &parent);
        span.end_with_timestamp(end);
    }
    for ruling in record.verdicts.iter().filter(|_| record.judged) {
        let next = record.attempts.iter().find(|request| request.draft > ruling.draft);
        let time = next.map_or(end, |request| at(request.start_ms));
        root.add_event_with_timestamp("gen_ai.evaluation.result", time, verdict(ruling));
    }
    root.end_with_timestamp(end);
}

/// The span of whoever asked: an HTTP client, or the process that started this one.
fn caller() -> Context {
    let parent = remand_server::traceparent().or_else(|| std::env::var("TRACEPARENT").ok());
    let carrier: HashMap<_, _> = parent.map(|parent| ("traceparent".to_owned(), parent)).into_iter().collect();
    TraceContextPropagator::new().extract(&carrier)
}

fn run(record: &Record) -> Sketch {
    let mut attributes = vec![
        KeyValue::new("remand.id", record.id.clone()),
        KeyValue::new("remand.status", record.status.as_str()),
        KeyValue::new("remand.stop", record.stop.as_str()),
        KeyValue::new("remand.drafts", i64::from(record.drafts())),
        KeyValue::new("remand.cached", record.cached),
    ];
    attributes.extend(record.cost.map(|cost| KeyValue::new("remand.cost", cost)));
    attributes.extend(record.agent.clone().map(|agent| KeyValue::new("gen_ai.agent.name", agent)));
    let is_judgement = record.kind == Kind::Judgement;
    if !is_judgement {
        attributes.extend(model(&record.model, record.usage));
    }
    Sketch {
        operation: if is_judgement { "judge" } else { "invoke_agent" },
        subject: record.agent.clone(),
        kind: SpanKind::Internal,
        start_ms: 0,
        duration_ms: record.duration_ms,
        error: record.fault().map(Stop::as_str),
        attributes,
    }
}

fn request(request: &Request, kind: Kind) -> Sketch {
    let mut attributes = vec![
        KeyValue::new("remand.draft", i64::from(request.draft)),
        KeyValue::new("remand.role", request.role.as_str()),
        KeyValue::new("remand.result", request.result.as_str()),
        KeyValue::new("remand.wait_ms", request.wait_ms as i64),
    ];
    attributes.extend(model(&request.model, request.usage));
    attributes.extend(request.http_status.map(|status| KeyValue::new("http.response.status_code", i64::from(status))));
    Sketch {
        operation: if kind == Kind::Embeddings { "embeddings" } else { "chat" },
        subject: Some(split(&request.model).1.to_owned()),
        kind: SpanKind::Client,
        start_ms: request.start_ms,
        duration_ms: request.duration_ms,
        error: matches!(request.result, AttemptResult::Failed(_)).then(|| request.result.as_str()),
        attributes,
    }
}

fn tool(tool: &ToolUse) -> Sketch {
    Sketch {
        operation: "execute_tool",
        subject: Some(tool.name.clone()),
        kind: SpanKind::Internal,
        start_ms: tool.asked_ms,
        duration_ms: tool.duration_ms,
        error: (tool.outcome != ToolOutcome::Ran).then(|| tool.outcome.as_str()),
        attributes: vec![
            KeyValue::new("gen_ai.tool.name", tool.name.clone()),
            KeyValue::new("remand.replayed", tool.replayed),
        ],
    }
}

fn verdict(ruling: &Ruling) -> Vec<KeyValue> {
    let flaws = ruling.findings.iter().map(|flaw| format!("{}/{}", flaw.check, flaw.rule));
    vec![
        KeyValue::new("gen_ai.evaluation.name", "remand"),
        KeyValue::new("gen_ai.evaluation.score.label", ruling.decision.as_str()),
        KeyValue::new("gen_ai.evaluation.score.value", ruling.score),
        KeyValue::new("remand.draft", i64::from(ruling.draft)),
        KeyValue::new("remand.findings", flaws.collect::<Vec<_>>().join(",")),
    ]
}

fn model(name: &str, usage: Usage) -> [KeyValue; 4] {
    let (provider, model) = split(name);
    let provider = match provider {
        "azure" => "azure.ai.openai",
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        same => same,
    };
    [
        KeyValue::new("gen_ai.provider.name", provider.to_owned()),
        KeyValue::new("gen_ai.request.model", model.to_owned()),
        KeyValue::new("gen_ai.usage.input_tokens", usage.input_tokens as i64),
        KeyValue::new("gen_ai.usage.output_tokens", usage.output_tokens as i64),
    ]
}

/// The provider and the model. A command or a function is both.
fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((name, name))
}
