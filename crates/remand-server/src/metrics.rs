//! `GET /metrics`, for Prometheus. Every label is bounded. A key sees only its own figures, unless it is an admin's.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, PoisonError, RwLock};

use axum::extract::State;
use axum::response::Response;
use http::StatusCode;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use remand::ledger::{Ledger, Record, Request};
use remand::{AttemptResult, Class};

use crate::access::Caller;
use crate::{App, records, reply};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Callers choose model names. Past this many, the rest count as `other`.
const MAX_MODELS: usize = 200;
const DRAFTS: [&str; 6] = ["1", "2", "3", "4", "5", "6+"];
const SECONDS: [f64; 14] = [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 600.0];

type Name = Arc<String>;
type Label = &'static str;
type Durations<Labels> = Family<Labels, Histogram, fn() -> Histogram>;

/// Declares label sets.
macro_rules! labels {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {
        $(#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
        struct $name { $($field: $type),* })*
    };
}

// Agents and checks are named in the settings, so there are only so many.
labels! {
    ByEnd { kind: Label, agent: String, status: Label, stop: Label }
    ByAgent { kind: Label, agent: String }
    ByResult { model: Name, role: Label, result: Label }
    ByModel { model: Name }
    ByDirection { model: Name, direction: Label }
    ByDraft { agent: String, draft: Label, verdict: Label }
    ByCheck { check: String }
    ByKey { key: String }
}

/// The figures of all runs, and those of each key.
#[derive(Debug, Default)]
pub(crate) struct AllMetrics {
    total: Metrics,
    by_key: RwLock<HashMap<String, Arc<Metrics>>>,
}

impl AllMetrics {
    pub(crate) fn count(&self, record: &Record) {
        self.total.count(record);
        record.key.iter().for_each(|key| self.of(key).count(record));
    }

    fn of(&self, key: &str) -> Arc<Metrics> {
        let known = self.by_key.read().unwrap_or_else(PoisonError::into_inner).get(key).cloned();
        let add =
            || self.by_key.write().unwrap_or_else(PoisonError::into_inner).entry(key.to_owned()).or_default().clone();
        known.unwrap_or_else(add)
    }
}

#[derive(Debug)]
struct Metrics {
    registry: Registry,
    models: RwLock<HashSet<Name>>,
    other: Name,
    runs: Family<ByEnd, Counter>,
    run_seconds: Durations<ByAgent>,
    cache_hits: Family<ByAgent, Counter>,
    cost: Family<ByAgent, Counter<f64>>,
    key_runs: Family<ByKey, Counter>,
    key_cost: Family<ByKey, Counter<f64>>,
    requests: Family<ByResult, Counter>,
    request_seconds: Durations<ByModel>,
    tokens: Family<ByDirection, Counter>,
    verdicts: Family<ByDraft, Counter>,
    findings: Family<ByCheck, Counter>,
    dropped: Counter,
    unobserved: Counter,
    pending: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("remand");
        macro_rules! register {
            ($name:literal, $help:literal) => {
                register!($name, $help, Default::default())
            };
            ($name:literal, $help:literal, $metric:expr) => {
                registered(&mut registry, $name, $help, $metric)
            };
        }
        let histogram: fn() -> Histogram = || Histogram::new(SECONDS);
        Self {
            runs: register!("runs", "Runs and judgements, by how they ended"),
            run_seconds: register!("run_duration_seconds", "Their time", Family::new_with_constructor(histogram)),
            cache_hits: register!("cache_hits", "Runs that the cache answered"),
            cost: register!("cost", "The price of runs whose models have one"),
            key_runs: register!("key_runs", "Runs and judgements, by the key that they came with"),
            key_cost: register!("key_cost", "Their price"),
            requests: register!("requests", "Requests to models, by how they ended"),
            request_seconds: register!(
                "request_duration_seconds",
                "The time of those that succeeded",
                Family::new_with_constructor(histogram)
            ),
            tokens: register!("tokens", "Tokens read and written"),
            verdicts: register!("verdicts", "Verdicts on drafts that were held to something"),
            findings: register!("findings", "Reasons for sending a draft back"),
            dropped: register!("ledger_dropped_runs", "Runs that the ledger could not record"),
            unobserved: register!("dropped_observations", "Answers that were to be observed, and were not"),
            pending: register!("reviews_pending", "Runs that wait for a person"),
            registry,
            models: RwLock::default(),
            other: Arc::new("other".into()),
        }
    }
}

fn registered<M: prometheus_client::registry::Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    fn count(&self, record: &Record) {
        let (kind, agent) = (record.kind.as_str(), || record.agent.clone().unwrap_or_default());
        let (status, stop) = (record.status.as_str(), record.stop.as_str());
        self.runs.get_or_create(&ByEnd { kind, agent: agent(), status, stop }).inc();
        let by_agent = ByAgent { kind, agent: agent() };
        self.run_seconds.get_or_create(&by_agent).observe(record.duration_ms as f64 / 1000.0);
        if record.cached {
            self.cache_hits.get_or_create(&by_agent).inc();
        }
        if let Some(cost) = record.cost {
            self.cost.get_or_create(&by_agent).inc_by(cost);
        }
        if let Some(by_key) = record.key.clone().map(|key| ByKey { key }) {
            self.key_runs.get_or_create(&by_key).inc();
            record.cost.into_iter().for_each(|cost| _ = self.key_cost.get_or_create(&by_key).inc_by(cost));
        }
        record.attempts.iter().for_each(|request| self.count_request(request));
        for ruling in record.verdicts.iter().filter(|_| record.judged && !record.cached) {
            let draft = DRAFTS[(ruling.draft as usize).clamp(1, DRAFTS.len()) - 1];
            self.verdicts.get_or_create(&ByDraft { agent: agent(), draft, verdict: ruling.decision.as_str() }).inc();
        }
        for flaw in record.verdicts.iter().flat_map(|ruling| &ruling.findings) {
            self.findings.get_or_create(&ByCheck { check: flaw.check.clone() }).inc();
        }
    }

    fn count_request(&self, request: &Request) {
        let (model, role, result) = (self.model(request), request.role.as_str(), request.result.as_str());
        self.requests.get_or_create(&ByResult { model: model.clone(), role, result }).inc();
        for (direction, tokens) in [("input", request.usage.input_tokens), ("output", request.usage.output_tokens)] {
            self.tokens.get_or_create(&ByDirection { model: model.clone(), direction }).inc_by(tokens);
        }
        if request.result == AttemptResult::Ok {
            self.request_seconds.get_or_create(&ByModel { model }).observe(request.duration_ms as f64 / 1000.0);
        }
    }

    /// A name that its provider does not know gets no label of its own, so misspellings cannot crowd out real models.
    fn model(&self, request: &Request) -> Name {
        let known = self.models.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = known.get(&request.model) {
            return name.clone();
        }
        drop(known);
        let is_doubtful = matches!(request.result, AttemptResult::Failed(Class::ModelUnavailable | Class::BadRequest));
        let mut known = self.models.write().unwrap_or_else(PoisonError::into_inner);
        if is_doubtful || known.len() >= MAX_MODELS {
            return self.other.clone();
        }
        let name = Arc::new(request.model.clone());
        known.insert(name.clone());
        name
    }

    fn encode(&self, ledger: Option<&Ledger>) -> String {
        if let Some(ledger) = ledger {
            self.dropped.inner().store(ledger.dropped(), std::sync::atomic::Ordering::Relaxed);
            // A ledger that cannot be read has warned already, and the other metrics must still be served.
            self.pending.set(ledger.pending_count().map_or(self.pending.get(), |count| count as i64));
        }
        self.unobserved.inner().store(remand::internal::dropped_observations(), std::sync::atomic::Ordering::Relaxed);
        let mut page = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode(&mut page, &self.registry);
        page
    }
}

pub(crate) async fn metrics(State(app): State<Arc<App>>, Caller(key): Caller) -> Response {
    let encode = move || match key.as_deref().filter(|key| !key.is_admin) {
        Some(key) => app.metrics.of(&key.tenant.label()).encode(records::visible(&app, Some(key)).as_ref()),
        None => app.metrics.total.encode(app.gateway.ledger()),
    };
    let page = tokio::task::spawn_blocking(encode).await;
    reply::with_body(StatusCode::OK, OPEN_METRICS, page.unwrap_or_default())
}
