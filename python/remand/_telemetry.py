"""The logger `remand`, and OpenTelemetry. Neither is imported here: a program that has not done so is not listening."""

from __future__ import annotations

import json
import sys
from typing import Any

_SILENT = 100
_UNCONFIGURED = ("ProxyTracerProvider", "NoOpTracerProvider")
_logger: Any = None
_tracer: tuple[Any, Any] = (None, None)


def begin() -> tuple[int, Any]:
    """The lowest level that is logged, and a span for the run if the program traces. It is asked as each run starts."""
    return (
        _log_level() if "logging" in sys.modules else _SILENT,
        _span() if "opentelemetry.trace" in sys.modules else None,
    )


def _log_level() -> int:
    global _logger
    if _logger is None:
        import logging

        _logger = logging.getLogger("remand")
    # With no handler, warnings would go to the stderr of a program that never asked for them.
    return int(_logger.getEffectiveLevel()) if _logger.hasHandlers() else _SILENT


def _span() -> Any:
    global _tracer
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    if type(provider).__name__ in _UNCONFIGURED:
        return None
    if _tracer[0] is not provider:
        _tracer = provider, provider.get_tracer("remand")
    span = _tracer[1].start_span("invoke_workflow")
    return span if span.is_recording() else None


def log(level: int, fields_json: str) -> None:
    fields = json.loads(fields_json)
    metadata = fields.get("metadata")
    extra = {"run_id": fields["run"], "metadata": json.loads(metadata or "{}")}
    _logger.log(level, "%s [%s]", fields["message"], " ".join(filter(None, [fields["run"], metadata])), extra=extra)


def current(span: Any) -> Any:
    """A context manager within which other spans are children of this one."""
    from opentelemetry import trace

    return trace.use_span(span, record_exception=False, set_status_on_exception=False)


def fill(span: Any, recorded: dict[str, Any]) -> None:
    """Gives an open span what the native module has recorded."""
    from opentelemetry import trace

    attributes = recorded["attributes"]
    span.update_name(attributes["otel.name"])
    if "otel.status_description" in attributes:
        span.set_status(trace.Status(trace.StatusCode.ERROR, attributes["otel.status_description"]))
    span.set_attributes({name: value for name, value in attributes.items() if not name.startswith("otel.")})
    for event in recorded["events"]:
        span.add_event(event["attributes"].pop("message"), event["attributes"], event["start"])
    for child in recorded["children"]:
        add_child(span, child)


def add_child(parent: Any, recorded: dict[str, Any]) -> None:
    from opentelemetry import trace

    name, kind = (recorded["attributes"].get(key, "internal") for key in ("otel.name", "otel.kind"))
    context = trace.set_span_in_context(parent)
    span = _tracer[1].start_span(name, context, trace.SpanKind[kind.upper()], start_time=recorded["start"])
    fill(span, recorded)
    span.end(recorded["end"])
