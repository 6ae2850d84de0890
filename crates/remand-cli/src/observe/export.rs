//! Sends spans to the collector that OpenTelemetry's standard variables name, as OTLP over HTTP.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::bail;
use opentelemetry::InstrumentationScope;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::output;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a command waits for its last spans to leave.
const FAREWELL: Duration = Duration::from_secs(3);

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
        let exporter = SpanExporter::builder().with_http().with_http_client(Client::default()).build()?;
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

    pub(super) fn finish(self) {
        if let Err(opentelemetry_sdk::error::OTelSdkError::Timeout(_)) = self.0.shutdown_with_timeout(FAREWELL) {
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

/// Blocks, which suits the exporter's own thread.
#[derive(Debug, Default)]
struct Client {
    agent: OnceLock<ureq::Agent>,
    is_failing: AtomicBool,
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, body) = request.into_parts();
        let agent = self.agent.get_or_init(|| agent(head.uri.scheme_str() == Some("https")));
        let reply = agent.run(Request::from_parts(head, &body[..])).and_then(|reply| {
            let (head, mut body) = reply.into_parts();
            Ok(Response::from_parts(head, Bytes::from(body.read_to_vec()?)))
        });
        let fault = match &reply {
            Ok(reply) => (!reply.status().is_success()).then(|| reply.status().to_string()),
            Err(error) => Some(error.to_string()),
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

fn agent(is_secure: bool) -> ureq::Agent {
    let roots = if is_secure { rustls_native_certs::load_native_certs().certs } else { Vec::new() };
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    #[allow(deprecated, reason = "the alternative, aws-lc, is a long C build")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(crypto)
        .root_certs(RootCerts::Specific(Arc::new(roots)));
    let timeout =
        otlp_variable("TIMEOUT").and_then(|ms| ms.parse().ok()).map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    // A redirect would carry the collector's key to another host.
    let config = ureq::Agent::config_builder().max_redirects(0).http_status_as_error(false);
    config.tls_config(tls.build()).timeout_global(Some(timeout)).build().new_agent()
}
