//! Hands the library's `tracing` spans to OpenTelemetry.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;

/// Only Remand's own spans go out: those of its dependencies may hold headers or text.
pub(super) fn export_to(tracer: SdkTracer) -> anyhow::Result<()> {
    let layer = tracing_opentelemetry::layer()
        .with_tracer(JoiningTracer(tracer))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false);
    let targets = Targets::new().with_target("remand", Level::INFO).with_target("remand::log", LevelFilter::OFF);
    let subscriber = tracing_subscriber::registry().with(targets).with(layer);
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

/// Puts a span that has no parent in the trace of whoever asked: an HTTP client, or the process that started this one.
struct JoiningTracer(SdkTracer);

impl Tracer for JoiningTracer {
    type Span = <SdkTracer as Tracer>::Span;

    fn build_with_context(&self, mut builder: SpanBuilder, parent: &Context) -> Self::Span {
        builder.attributes.iter_mut().for_each(spread_metadata);
        if parent.has_active_span() {
            return self.0.build_with_context(builder, parent);
        }
        let header = remand_server::traceparent().or_else(|| std::env::var("TRACEPARENT").ok());
        let carrier = HashMap::<_, _>::from_iter(header.map(|header| ("traceparent".to_owned(), header)));
        self.0.build_with_context(builder, &TraceContextPropagator::new().extract(&carrier))
    }
}

/// Gives each of the caller's labels an attribute of its own. A `tracing` span cannot, since its fields are fixed.
fn spread_metadata(attributes: &mut Vec<KeyValue>) {
    let Some(at) = attributes.iter().position(|it| it.key.as_str() == "remand.metadata") else { return };
    let labels = remand::internal::metadata_attributes(&attributes.remove(at).value.as_str());
    attributes.extend(labels.map(|(name, value)| KeyValue::new(name, value)));
}
