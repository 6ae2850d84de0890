"""Partial answers, the types of events, the logger and spans."""

import logging
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pydantic
import pytest

import remand
from remand import Agent, pipeline
from remand.testing import tool_call

FOUR = {"type": "contains", "value": "4"}


@dataclass(frozen=True)
class Member:
    name: str
    age: int

    def __post_init__(self):
        assert self.age > 0


class Crew(pydantic.BaseModel):
    mission: str = pydantic.Field(alias="title")
    members: list[Member] | None


def test_a_typed_stream_grows_its_object_and_starts_again_after_a_restart(mock):
    drafts = (
        f'{{"title": "{title}", "members": [{{"name": "Ann", "age": {age}}}]}}'
        for title, age in [("Old", 0), ("A new one", 41)]
    )
    mock.replace(*drafts)
    stream = Agent(output=Crew).stream("Crew?")
    events = [event for event in stream if event.type in ("partial", "restart")]
    after = events[[event.type for event in events].index("restart") + 1 :]
    assert all(event.unjudged and isinstance(event.output, Crew) for event in after)
    assert list(dict.fromkeys(event.output.mission for event in after)) == [None, "A ", "A new ", "A new one"]
    assert {member.age for event in after for member in event.output.members or ()} == {None, 41}
    assert after[-1].output.members == stream.result.output.members


def test_no_partial_shows_what_a_check_forbids(mock):
    mock.replace('{"name": "sk-proj-abcdefghij0123456789ABCDEFGHIJ", "age": 4}', '{"name": "Ann", "age": 4}')
    stream = Agent(output=Member, checks={"type": "no_secrets", "on_fail": "retry"}).stream("Who?")
    assert [event.value for event in stream if event.type == "partial"] == [{"name": "Ann", "age": 4}]


def test_each_event_has_the_class_that_declares_its_fields(mock):
    def count() -> int:
        """Counts."""
        return 4

    mock.replace({"status": 429, "retry_after": 0.01}, "A plan.", tool_call("count"), "[6]", "[4]")
    stages = Agent(exec="echo noise >&2; cat"), Agent(), Agent(tools=[count], checks=FOUR, output=list[int])
    events = list(pipeline(*stages).stream("Crew?"))
    assert len({type(event) for event in events}) == 10
    for event in events:
        declared = {name for kind in type(event).__mro__ for name in getattr(kind, "__annotations__", ())}
        assert event.keys() <= declared and isinstance(event, remand.Event)
        assert event.type in type(event).__annotations__["type"]


def test_mypy_knows_the_fields_of_events_and_outcomes(tmp_path):
    (tmp_path / "app.py").write_text(
        textwrap.dedent("""
        import remand

        for event in remand.Agent().stream([{"role": "user", "content": "Hi"}], system="Be brief."):
            if event.type == "text":
                print(event.text.upper(), event.txt)
            elif event.type == "attempt":
                print(event.usage.input_tokens + 1, event.wait_ms.upper())
            elif event.type == "outcome":
                print(event.metadata["user"], event.attempts[0].modle)
        remand.Agent().run_sync("Hi", temprature=0)
        """)
    )
    environment = {"MYPYPATH": str(Path(remand.__file__).parents[1])}
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "app.py"]
    printed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    faulty = {int(line.split(":")[1]) for line in printed.splitlines() if ": error:" in line}
    assert faulty == {6, 8, 10, 11}, printed


def test_retries_fallbacks_and_verdicts_are_logged_and_reasons_only_for_debugging(mock, caplog):
    agent = Agent(model="openai/a", fallback="anthropic/b", retries=1, backoff=0, checks=FOUR)
    mock.replace({"status": 503, "times": 2}, "Six.", "It was 4.")
    with caplog.at_level(logging.INFO, "remand"):
        result = agent.run_sync("Crew?", metadata={"user": "u7"})
    lines = "\n".join(f"{record.levelname} {record.getMessage()}" for record in caplog.records)
    for part in [
        "WARNING [Retry 1] Server error",
        "WARNING [Draft 1] Falling back to anthropic/b.",
        "INFO [Draft 2] Verdict: pass",
    ]:
        assert part in lines
    assert "INFO [Draft 1] Verdict: retry (contains/" in lines and "Reason" not in lines
    assert all((record.run_id, record.metadata) == (result.id, {"user": "u7"}) for record in caplog.records)

    mock.replace("Six.")
    with caplog.at_level(logging.DEBUG, "remand"), pytest.raises(remand.Rejected):
        agent.run_sync("Crew?")
    assert "Reason: " in caplog.text and "[Done] rejected" in caplog.text


def test_a_program_that_has_set_up_no_logging_or_tracing_hears_nothing(printed):
    code = """
        import sys, remand, remand.testing
        assert not {"logging", "opentelemetry", "httpx", "httpx2", "asyncio"} & sys.modules.keys()
        import logging, opentelemetry.trace
        with remand.testing.Mock({"status": 503}, "Four."):
            print(remand.Agent(backoff=0).run_sync("Crew?"))
    """
    assert printed(code) == "Four."


def test_a_run_is_a_span_in_its_callers_trace_however_it_ends(printed):
    code = """
        import asyncio
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        from remand import Agent, pipeline
        from remand.testing import Mock, tool_call

        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        tracer = trace.get_tracer("app")

        def count() -> int:
            "Counts."
            with tracer.start_as_current_span("query"):
                return 4

        def tree(parent=None):
            spans = sorted(exporter.get_finished_spans(), key=lambda span: span.name)
            own = [span for span in spans if (span.parent and span.parent.span_id) == parent]
            marked = lambda span: span.name + "!" * (not span.status.is_ok)
            return " ".join(f"{marked(span)}({tree(span.context.span_id)})" for span in own)

        with Mock({"status": 503}, tool_call("count"), "It was 4.") as mock:
            agent = Agent(model="openai/m", name="crew", tools=[count], backoff=0, checks=lambda draft: True)
            with tracer.start_as_current_span("request"):
                agent.run_sync("Crew?", metadata={"user": "u7"})
            run = exporter.get_finished_spans()[-2]
            print(tree(), run.attributes["remand.metadata.user"], run.events[0].name)
            exporter.clear()
            pipeline(agent, agent).run_sync("Crew?")
            print(tree())
            exporter.clear()
            mock.replace({"silence": True})
            try:
                asyncio.run(asyncio.wait_for(agent.run("Crew?"), 0.1))
            except asyncio.TimeoutError:
                print(tree(), exporter.get_finished_spans()[-1].attributes["remand.stop"])
    """
    assert printed(code).splitlines() == [
        "request(invoke_agent crew(chat m!() chat m() chat m() execute_tool count() query())) u7"
        " gen_ai.evaluation.result",
        "invoke_workflow(invoke_agent crew(chat m()) invoke_agent crew(chat m()))",
        "invoke_agent crew!(chat m()) cancelled",
    ]
