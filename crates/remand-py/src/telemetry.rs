//! Hands the library's log lines and spans to the Python code that waits for their run.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use serde::Serialize;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, Registry};

use crate::channel::{Channel, Listening, Message};
use crate::{callback, json};

const SPANS: &str = "remand";
const LOG: &str = "remand::log";

/// Asks Python what it listens for. Also returns the run's OpenTelemetry span, if it has one.
pub(crate) fn begin(py: Python<'_>) -> PyResult<(Listening, Option<Py<PyAny>>)> {
    static BEGIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (log_level, span): (_, Option<_>) = BEGIN.import(py, "remand._telemetry", "begin")?.call0()?.extract()?;
    Ok((Listening { log_level, is_traced: span.is_some() }, span))
}

/// A forked child has its parent's already.
pub(crate) fn install() {
    _ = tracing::subscriber::set_global_default(Registry::default().with(Forwarder));
}

struct Forwarder;

/// A span, or an event in one.
#[derive(Default, Serialize)]
struct Span {
    attributes: Map<String, Value>,
    /// In nanoseconds since 1970.
    start: u64,
    end: u64,
    events: Vec<Self>,
    children: Vec<Self>,
}

impl Layer<Registry> for Forwarder {
    fn register_callsite(&self, callsite: &'static Metadata<'static>) -> Interest {
        if [SPANS, LOG].contains(&callsite.target()) { Interest::sometimes() } else { Interest::never() }
    }

    fn enabled(&self, callsite: &Metadata<'_>, _: Context<'_, Registry>) -> bool {
        callback::listening().is_some_and(|listening| match callsite.target() {
            SPANS => listening.is_traced,
            target => target == LOG && python_level(*callsite.level()) >= listening.log_level,
        })
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        let (Some(stored), Some(channel)) = (context.span(id), callback::channel()) else { return };
        let mut span = Span { start: now(), ..Span::default() };
        attributes.record(&mut span);
        let mut extensions = stored.extensions_mut();
        extensions.insert(span);
        extensions.insert(channel);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, Registry>) {
        let Some(stored) = context.span(id) else { return };
        stored.extensions_mut().get_mut::<Span>().into_iter().for_each(|span| values.record(span));
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, Registry>) {
        let mut fields = Span { start: now(), ..Span::default() };
        event.record(&mut fields);
        if let Some(stored) = context.event_span(event) {
            if let Some(span) = stored.extensions_mut().get_mut::<Span>() {
                span.events.push(fields);
            }
        } else if let Some(channel) = callback::channel() {
            channel
                .send(Message::Log { level: python_level(*event.metadata().level()), json: json(&fields.attributes) });
        }
    }

    /// A span stays open as long as its children, so a run's is sent last, with all of them.
    fn on_close(&self, id: Id, context: Context<'_, Registry>) {
        let Some(stored) = context.span(&id) else { return };
        let mut extensions = stored.extensions_mut();
        let (Some(span), Some(channel)) = (extensions.remove::<Span>(), extensions.remove::<Arc<Channel>>()) else {
            return;
        };
        let span = Span { end: now(), ..span };
        let Some(parent) = stored.parent() else { return channel.send(Message::Span { json: json(&span) }) };
        if let Some(parent) = parent.extensions_mut().get_mut::<Span>() {
            parent.children.push(span);
        }
    }
}

impl Span {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.attributes.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for Span {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "remand.metadata" => {
                self.attributes
                    .extend(remand::internal::metadata_attributes(value).map(|(name, text)| (name, text.into())));
            }
            _ => self.set(field, value),
        }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field, format!("{value:?}"));
    }
}

fn python_level(level: Level) -> u32 {
    match level {
        Level::ERROR => 40,
        Level::WARN => 30,
        Level::INFO => 20,
        _ => 10,
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}
