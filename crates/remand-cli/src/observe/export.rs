//! Sends spans to the collector that OpenTelemetry's standard variables name, as OTLP over HTTP.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::bail;
use opentelemetry::InstrumentationScope;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use remand::Shared;
use tokio::runtime::{Builder, Runtime};

use crate::output;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// How long a command waits for its last spans to leave.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Exporter(SdkTracerProvider);

impl Exporter {
    /// `None` unless an endpoint or the `otlp` exporter is asked for.
    pub(super) fn from_env() -> anyhow::Result<Option<Self>> {
        let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
            Some(names) => names.split(',').any(|name| name.trim() == "otlp"),
            None => otlp_variable("ENDPOINT").is_some(),
        };
        if !is_wanted || variable("OTEL_SDK_DISABLED").is_some_and(|value| value == "true") {
            return Ok(None);
        }
        if let Some(protocol) = otlp_variable("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
            bail!("OTEL_EXPORTER_OTLP_PROTOCOL is `{protocol}`; use `http/protobuf`, usually on port 4318");
        }
        let exporter = SpanExporter::builder().with_http().with_http_client(Client::new()?).build()?;
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|list| list.contains("service.name"));
        let resource = if is_named { Resource::builder() } else { Resource::builder().with_service_name("remand") };
        Ok(Some(Self(
            SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build(),
        )))
    }

    pub(super) fn tracer(&self) -> SdkTracer {
        self.0
            .tracer_with_scope(InstrumentationScope::builder("remand").with_version(env!("CARGO_PKG_VERSION")).build())
    }

    pub(super) fn finish(&self) {
        if let Err(opentelemetry_sdk::error::OTelSdkError::Timeout(_)) = self.0.shutdown_with_timeout(SHUTDOWN_TIMEOUT)
        {
            output::warning("the collector did not take the last spans in time");
        }
    }
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn otlp_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// The client that providers are asked with, so that proxies and certificates work alike.
#[derive(Debug)]
struct Client {
    /// The exporter's own thread has none.
    runtime: Runtime,
    shared: Shared,
    timeout: Duration,
    is_failing: AtomicBool,
}

impl Client {
    fn new() -> std::io::Result<Self> {
        let millis = otlp_variable("TIMEOUT").and_then(|millis| millis.parse().ok());
        Ok(Self {
            runtime: Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
            shared: Shared::default(),
            timeout: millis.map_or(DEFAULT_TIMEOUT, Duration::from_millis),
            is_failing: AtomicBool::new(false),
        })
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let fetch = async {
            tokio::time::timeout(self.timeout, remand::internal::fetch(&self.shared, request, MAX_REPLY_BYTES)).await
        };
        let reply = self.runtime.block_on(fetch).unwrap_or_else(|_| Err("it did not answer in time".into()));
        let fault = match &reply {
            Ok(reply) => (!reply.status().is_success()).then(|| reply.status().to_string()),
            Err(error) => Some(error.clone()),
        };
        // Once for each outage.
        if !self.is_failing.swap(fault.is_some(), Ordering::Relaxed)
            && let Some(fault) = fault
        {
            output::warning(format_args!("the collector takes no spans: {fault}; check OTEL_EXPORTER_OTLP_ENDPOINT"));
        }
        Ok(reply?)
    }
}
