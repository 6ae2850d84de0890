//! What each route takes and gives. A test holds real replies to these schemas, field by field.
//!
//! The record types of `remand-core` give their own schemas, as components. The ledger's types and the judge's request
//! are described by hand.

use http::Method;
use remand::{AttemptResult, Decision, PassedOver, Role, Status, Stop, ToolOutcome, ToolRecord, Usage, Verdict, Wait};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::Operation;

const LEDGER_ERRORS: &[(u16, &str)] = &[
    (404, "The id is unknown, has expired, came with another key, or is of a run that has not ended"),
    (503, "The ledger cannot be read"),
];

pub(crate) fn judge(types: &mut SchemaGenerator) -> Operation {
    let on_fail = json!({"enum": ["retry", "fail"]});
    let hidden = json!({"type": "boolean"});
    let check = json!({
        "type": "object", "required": ["type"],
        "properties": {"type": text(), "message": text(), "on_fail": on_fail, "hidden": hidden},
    });
    let one_or_many = |item: Value| json!({"anyOf": [item, list(item.clone()), {"type": "null"}]});
    let text_or_data = json!({"type": ["string", "object", "array"]});
    let request = json!({
        "type": "object", "required": ["agent_output"], "additionalProperties": false,
        "properties": {
            "task": about("What the agent was asked.", or_null(text())),
            "agent_output": about("What it answered.", text_or_data.clone()),
            "evidence": about("What its claims must rest on.", one_or_many(text_or_data)),
            "criteria": about("Requirements in plain words, each judged by a model.", one_or_many(text())),
            "checks": about("Exact checks of any type but `command`.", one_or_many(check)),
            "messages": about("The conversation before the answer, in OpenAI's or Anthropic's format.", or_null(list(json!({"type": "object"})))),
            "retain": about("Keep the content for 24 hours.", or_null(switch())),
        },
        "examples": [
            {"task": "State the crew size.", "agent_output": "The crew size was 6.", "evidence": ["The crew size was 4."]},
        ],
    });
    Operation {
        method: Method::POST,
        path: "/v1/judge",
        id: "judge",
        summary: "Judge one answer",
        request: Some(request),
        response: component::<Verdict>(types),
        errors: &[
            (400, "The request is invalid"),
            (408, "The body came too slowly"),
            (413, "The body is too large"),
            (503, "The judge could not decide, or the server is overloaded. This is no verdict."),
            (508, "The request was referred here, and this server would refer it on"),
        ],
    }
}

pub(crate) fn run(types: &mut SchemaGenerator) -> Operation {
    let kept = "Null unless it was retained in the last 24 hours or is held for review.";
    let response = object(json!({
        "id": text(),
        "kind": {"enum": ["run", "judgement", "embeddings"]},
        "agent": or_null(text()),
        "model": about("The model that was first in line.", text()),
        "started_us": about("Microseconds since 1970.", count()),
        "duration_ms": count(),
        "status": component::<Status>(types),
        "stop": component::<Stop>(types),
        "judged": switch(),
        "cached": switch(),
        "queued": about("Whether it was queued for review.", switch()),
        "usage": component::<Usage>(types),
        "cost": {"type": ["number", "null"]},
        "attempts": list(attempt(types)),
        "judging_cost": {"type": "number"},
        "joins": about("How often a live stream went on with another reply.", json!({"type": "integer"})),
        "key": about("The name of the key that it came with.", json!({"type": ["string", "null"]})),
        "metadata": about("The caller's own labels.", json!({"type": "object"})),
        "waits": list(component::<Wait>(types)),
        "passed_over": list(component::<PassedOver>(types)),
        "verdicts": list(stored_verdict(types)),
        "tools": list(tool_use(types)),
        "content": about(kept, or_null(object(content(types)))),
    }));
    let summary = "Read a run by its x-remand-id, or a judgement by its request_id";
    reading("/v1/runs/{id}", "run", summary, response)
}

pub(crate) fn review(types: &mut SchemaGenerator) -> Operation {
    let mut fields = content(types);
    fields["id"] = text();
    fields["agent"] = or_null(text());
    fields["model"] = text();
    fields["state"] = json!({"enum": ["pending", "approved", "edited", "rejected"]});
    fields["output"] = about("The answer, once a person has approved or written one.", or_null(text()));
    fields["draft"] = about("The draft that was decided on.", or_null(count()));
    fields["note"] = or_null(text());
    fields["queued_at"] = about("Seconds since 1970.", count());
    fields["decided_at"] = or_null(count());
    let summary = "Read what a person decided on a run that was queued for review";
    reading("/v1/reviews/{id}", "review", summary, object(fields))
}

fn reading(path: &'static str, id: &'static str, summary: &'static str, response: Value) -> Operation {
    Operation { method: Method::GET, path, id, summary, request: None, response, errors: LEDGER_ERRORS }
}

/// A request to a model, as the ledger keeps it.
fn attempt(types: &mut SchemaGenerator) -> Value {
    object(json!({
        "model": about("Who was asked.", text()),
        "draft": about("The draft that it worked on or judged, from 1.", count()),
        "role": component::<Role>(types),
        "result": component::<AttemptResult>(types),
        "http_status": about("The HTTP status of a failure.", or_null(count())),
        "hint_ms": about("How long the provider asked to wait.", or_null(count())),
        "start_ms": about("When it was sent, counted from the start of the run.", count()),
        "duration_ms": count(),
        "wait_ms": about("The wait that followed it.", count()),
        "usage": component::<Usage>(types),
    }))
}

/// A verdict as the ledger keeps it, without the text of its reasons.
fn stored_verdict(types: &mut SchemaGenerator) -> Value {
    object(json!({
        "draft": count(),
        "model": about("Who wrote the draft.", text()),
        "verdict": component::<Decision>(types),
        "score": {"description": "Higher is better.", "type": "number", "minimum": 0, "maximum": 1},
        "findings": list(object(json!({"check": text(), "rule": text()}))),
    }))
}

/// A tool call as the ledger keeps it, without its arguments.
fn tool_use(types: &mut SchemaGenerator) -> Value {
    object(json!({
        "name": about("`(refused)` for a call that never ran.", text()),
        "outcome": component::<ToolOutcome>(types),
        "replayed": about("Whether the result of an earlier, identical call was used instead.", switch()),
        "asked_ms": about("When the model asked for it, counted from the start of the run.", count()),
        "duration_ms": count(),
    }))
}

/// The fields of a run's text.
fn content(types: &mut SchemaGenerator) -> Value {
    let draft = object(json!({
        "draft": count(),
        "model": text(),
        "text": about("Null if it held a secret.", or_null(text())),
        "calls": about("The tool calls that it ended in.", list(object(json!({"name": text(), "arguments": text()})))),
        "verdict": component::<Verdict>(types),
    }));
    let turn = object(json!({"speaker": about("`user`, `assistant`, `call` or `result`.", text()), "text": text()}));
    json!({
        "task": text(),
        "conversation": about("The latest turns before the first draft. Empty if the task was the only one.", list(turn)),
        "omitted_turns": about("How many earlier turns were left out.", count()),
        "evidence": list(text()),
        "criteria": list(text()),
        "drafts": list(draft),
        "errors": about("For each request, what went wrong in the provider's words.", list(or_null(text()))),
        "tools": list(component::<ToolRecord>(types)),
        "notes": list(text()),
    })
}

/// A reference to the schema of `T`, which joins the components.
fn component<T: JsonSchema>(types: &mut SchemaGenerator) -> Value {
    types.subschema_for::<T>().into()
}

/// An object that always has these fields. A later release may add more.
fn object(fields: Value) -> Value {
    let names = Vec::from_iter(fields.as_object().into_iter().flat_map(|fields| fields.keys()));
    json!({"type": "object", "required": names, "properties": fields})
}

fn about(description: &str, mut schema: Value) -> Value {
    schema["description"] = description.into();
    schema
}

fn or_null(mut schema: Value) -> Value {
    schema["type"] = json!([schema["type"], "null"]);
    schema
}

fn list(item: Value) -> Value {
    json!({"type": "array", "items": item})
}

fn text() -> Value {
    json!({"type": "string"})
}

fn count() -> Value {
    json!({"type": "integer"})
}

fn switch() -> Value {
    json!({"type": "boolean"})
}
