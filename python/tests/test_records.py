"""Python's records declare the fields that the native half sends."""

import pytest

import remand
from remand import Agent, Rejected, ToolContext


def rejected_outcome():
    with pytest.raises(Rejected) as caught:
        Agent(function=lambda _: "Four.", checks=lambda _: "Use digits.", ledger=True, review=True).run_sync("Count.")
    return caught.value.outcome


def assert_declares_its_fields(record):
    declared = {name for kind in type(record).__mro__ for name in getattr(kind, "__annotations__", ())}
    assert set(record) == {name for name in declared if not name.startswith("_")} - {"deps"}, type(record)


def test_a_field_that_the_json_leaves_out_reads_as_its_default():
    outcome = Agent(function=lambda _: "4").run_sync("Count.").outcome
    assert "queued" not in outcome
    assert outcome.queued is False
    assert outcome.verdict.holds_secret is False
    assert (outcome.notes, outcome.stages, outcome.error, outcome.name) == ([], [], None, None)
    assert rejected_outcome().queued is True
    with pytest.raises(AttributeError, match="no field 'queud'"):
        _ = outcome.queud


def test_the_records_written_by_hand_declare_exactly_what_is_sent(mock):
    seen = [remand.review(rejected_outcome().id)]

    def count(context: ToolContext) -> int:
        seen.append(context)
        return 4

    def approve(request):
        seen.append(request)
        return True

    mock.replace({"tool_calls": [{"name": "count", "arguments": {}}]}, "4")
    Agent(tools=[count], approve=approve).run_sync("Count.")
    Agent(function=lambda brief: seen.append(brief) or "4").run_sync("Count.")
    seen.append(remand.batch(lambda _: "4", ["Count."]).summary)

    assert [type(record).__name__ for record in seen] == ["Review", "ToolRequest", "ToolContext", "Brief", "Summary"]
    for record in seen:
        assert_declares_its_fields(record)
