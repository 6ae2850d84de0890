//! Fills a ledger with made-up traffic, to time it or to look at the dashboard.

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use remand::internal::ledger::simulate;
use remand::ledger::{Flaw, Ledger, Record};
use remand::{AttemptResult, Class, Status, Stop, Usage};

/// A name, a model and its fallback, and the chance that each draft passes.
const AGENTS: [(&str, [&str; 2], [f64; 4]); 3] = [
    ("support", ["lab/small", "cloud/medium"], [0.74, 0.52, 0.24, 0.04]),
    ("invoices", ["cloud/medium", "lab/large"], [0.66, 0.58, 0.31, 0.06]),
    ("research", ["lab/large", "cloud/medium"], [0.58, 0.41, 0.05, 0.03]),
];
const FLAWS: [(&str, &str); 5] = [
    ("grounding", "unsupported"),
    ("grounding", "number"),
    ("json_schema", "mismatch"),
    ("criteria", "unmet"),
    ("length", "too_long"),
];

pub(crate) fn fill(path: &str, runs: u32, days: f64, per_write: u32) -> anyhow::Result<()> {
    let (ledger, mut rng, now) = (Ledger::open(path)?, Rng::with_seed(1), SystemTime::now());
    for number in 0..runs {
        // Traffic swells once a day, and the first model has one bad spell.
        let even = days * f64::from(runs - number) / f64::from(runs);
        let age = even + 0.085 * (even * std::f64::consts::TAU).sin();
        let is_outage = (0.30..0.37).contains(&age);
        simulate::add(&ledger, run(&mut rng, now - Duration::from_secs_f64(age * 86400.0), is_outage), None);
        if number.is_multiple_of(per_write) {
            ledger.flush()?;
        }
    }
    Ok(ledger.flush()?)
}

fn run(rng: &mut Rng, started: SystemTime, is_outage: bool) -> Record {
    let (agent, models, chances) = AGENTS[skewed(rng, AGENTS.len())];
    let mut record = simulate::record(models[0], started);
    (record.agent, record.judged, record.cached) = (Some(agent.into()), true, rng.f64() < 0.06);
    if record.cached {
        return record;
    }
    (record.status, record.stop) = (Status::Rejected, Stop::MaxAttempts);
    for (draft, chance) in (1..).zip(chances) {
        let mut tries = models.into_iter().flat_map(|model| [model; 2]);
        let Some(model) = tries.find(|model| request(rng, &mut record, model, draft, is_outage)) else {
            (record.status, record.stop) = (Status::Failed, Stop::Transient);
            break;
        };
        let (is_good, (check, rule)) = (rng.f64() < chance, FLAWS[skewed(rng, FLAWS.len())]);
        let flaw = (!is_good).then(|| Flaw { check: check.into(), rule: rule.into() });
        record.verdicts.push(simulate::verdict(model, draft, Vec::from_iter(flaw)));
        if is_good {
            (record.status, record.stop) = (Status::Accepted, Stop::Passed);
            break;
        }
    }
    record.cost = Some(record.usage.total() as f64 * 4e-7);
    record
}

/// Adds one request, and returns whether it got a reply.
fn request(rng: &mut Rng, record: &mut Record, model: &str, draft: u32, is_outage: bool) -> bool {
    let risk = match model {
        "lab/small" if is_outage => 0.9,
        "cloud/medium" if is_outage => 0.3,
        _ => 0.008,
    };
    let fault = if model.starts_with("lab") { (Class::Transient, 503) } else { (Class::RateLimited, 429) };
    let fault = (rng.f64() < risk).then_some(fault);
    let spent = Usage::new(rng.u64(500..1100), rng.u64(60..300));
    let usage = if fault.is_some() { Usage::default() } else { spent };
    let mut request =
        simulate::request(model, draft, fault.map_or(AttemptResult::Ok, |(class, _)| AttemptResult::Failed(class)));
    (request.http_status, request.start_ms, request.usage) =
        (fault.map(|(_, status)| status), record.duration_ms, usage);
    request.duration_ms = rng.u64(40..90) + usage.output_tokens * if model == "lab/small" { 4 } else { 9 };
    request.wait_ms = fault.map_or(0, |_| rng.u64(750..1250));
    record.duration_ms += request.duration_ms + request.wait_ms;
    record.usage += usage;
    record.attempts.push(request);
    fault.is_none()
}

/// A number below `end`, the lower ones more often.
fn skewed(rng: &mut Rng, end: usize) -> usize {
    rng.usize(..end).min(rng.usize(..end))
}
