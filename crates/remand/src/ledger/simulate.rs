//! Made-up runs, for tests and benchmarks of the ledger.

use std::time::SystemTime;

use remand_core::{AttemptResult, Decision, Role, Status, Stop, Usage};

use super::period::micros;
use super::record::name;
use super::{Content, Flaw, Kind, Ledger, Record, Request, VerdictRecord};
use crate::support::id::id_at;

/// Queues a run for the ledger.
pub fn add(ledger: &Ledger, record: Record, content: Option<&Content>) {
    let content = content.and_then(|content| serde_json::to_string(content).ok());
    ledger.open.writer.push(ledger.owner(), record, content);
}

/// An accepted run of `model` with nothing in it yet.
pub fn record(model: &str, started: SystemTime) -> Record {
    let started_us = micros(started);
    Record {
        id: id_at("run", started_us),
        started_us,
        kind: Kind::Run,
        agent: None,
        model: name(model),
        status: Status::Accepted,
        stop: Stop::Passed,
        judged: false,
        cached: false,
        queued: false,
        usage: Usage::default(),
        joins: 0,
        key: None,
        metadata: Default::default(),
        cost: None,
        duration_ms: 0,
        attempts: Vec::new(),
        verdicts: Vec::new(),
        tools: Vec::new(),
        waits: Vec::new(),
        passed_over: Vec::new(),
        judging_cost: 0.0,
    }
}

/// A pass unless there are `findings`.
pub fn verdict(model: &str, draft: u32, findings: Vec<Flaw>) -> VerdictRecord {
    let (decision, score) = if findings.is_empty() { (Decision::Pass, 1.0) } else { (Decision::Retry, 0.0) };
    VerdictRecord { draft, model: name(model), decision, score, findings }
}

/// A request for a draft that took no time and no tokens.
pub fn request(model: &str, draft: u32, result: AttemptResult) -> Request {
    let (http_status, hint_ms, start_ms, duration_ms, wait_ms, usage) = Default::default();
    let (model, role) = (name(model), Role::Draft);
    Request { model, draft, role, result, http_status, hint_ms, start_ms, duration_ms, wait_ms, usage }
}
