import asyncio
import functools
import threading
from dataclasses import dataclass
from typing import Literal

import pydantic
import pytest

from remand import Agent, Fail, Image, Invalid, Timeout, ToolContext, tool
from remand.testing import tool_call

runners = pytest.mark.parametrize(
    "run", [lambda agent: agent.run_sync("Go."), lambda agent: asyncio.run(agent.run("Go."))], ids=["sync", "async"]
)


@dataclass
class Place:
    city: str


@pytest.mark.parametrize(
    "docstring",
    [
        "Look up.\n\nArgs:\n    query (str): What to\n        look for.\n    unit: Which.\n",
        "Look up.\n\n:param str query: What to\n    look for.\n:type query: str\n:param unit: Which.",
        "Look up.\n\nParameters\n----------\nquery : str\n    What to\n    look for.\nunit\n    Which.",
    ],
    ids=["google", "sphinx", "numpy"],
)
def test_the_schema_comes_from_hints_and_the_docstring(docstring):
    def search(query: str, context: ToolContext, unit: Literal["c", "f"] = "c"): ...

    search.__doc__ = docstring
    assert (tool(search).name, tool(search).description) == ("search", "Look up.")
    assert tool(search).parameters == {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What to look for."},
            "unit": {"type": "string", "enum": ["c", "f"], "description": "Which."},
        },
        "required": ["query"],
        "additionalProperties": False,
    }


@runners
def test_every_kind_of_callable_is_a_tool(mock, run):
    @tool
    async def weather(place: Place):
        return Place(place.city.upper())

    class Bank:
        rate = 2

        @tool(idempotent=True)
        def convert(self, amount: int):
            return amount * self.rate

    def lookup(user: str, key: str):
        return f"{user}/{key}\udcff"

    calls = [("weather", {"place": {"city": "lisbon"}}), ("convert", {"amount": 21}), ("lookup", {"key": "k"})]
    mock.replace({"tool_calls": [{"name": name, "arguments": arguments} for name, arguments in calls]}, "Done.")
    run(Agent(tools=[weather, Bank().convert, functools.partial(lookup, user="ada")]))
    first, second = mock.requests
    assert list(first.body["tools"][2]["parameters"]["properties"]) == ["key"]
    results = [item["output"].rstrip("\ufffd") for item in second.body["input"] if "output" in item]
    assert results == ['{"city": "LISBON"}', "42", "ada/k"]


def test_a_pydantic_field_may_be_a_parameters_default(mock):
    @tool
    def page(number: int = pydantic.Field(ge=1, description="From 1."), size: int = pydantic.Field(20)):
        return [number, size]

    assert page.parameters["properties"]["number"] == {"type": "integer", "minimum": 1, "description": "From 1."}
    assert page.parameters["required"] == ["number"]
    mock.replace(tool_call("page", number=2), "Done.")
    Agent(tools=[page]).run_sync("Go.")
    assert "[2, 20]" in mock.requests[1].text


@runners
def test_blocking_tools_of_one_turn_run_at_once(mock, run):
    both = threading.Barrier(2, timeout=10)

    def meet(n: int):
        both.wait()

    mock.replace({"tool_calls": [{"name": "meet", "arguments": {"n": n}} for n in range(2)]}, "Done.")
    assert [record.outcome for record in run(Agent(tools=[meet])).tools] == ["ran", "ran"]


@runners
def test_an_async_tool_is_cancelled_at_its_timeout(mock, run, until):
    cancelled = threading.Event()

    @tool(timeout=0.2)
    async def hang():
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    mock.replace(tool_call("hang"), "Done.")
    assert run(Agent(tools=[hang])).tools[0].outcome == "unknown"
    assert "outcome is unknown" in mock.requests[1].text
    until(cancelled.is_set)


@runners
def test_the_run_goes_on_without_a_blocking_tool_and_does_not_repeat_it(mock, run):
    release, starts = threading.Event(), []

    @tool(timeout=0.2)
    def pay():
        starts.append(1)
        release.wait(60)

    mock.replace(tool_call("pay"), tool_call("pay"), "Done.")
    records = run(Agent(tools=[pay])).tools
    release.set()
    assert [(record.outcome, record.replayed) for record in records] == [("unknown", False), ("unknown", True)]
    assert starts == [1]


@pytest.mark.parametrize(
    ("idempotent", "error", "tries", "outcome"),
    [
        (True, OSError("down"), 3, "failed"),
        (False, OSError("down"), 1, "failed"),
        (True, Fail("down"), 1, "failed"),
        (False, TimeoutError("down"), 1, "unknown"),
    ],
)
def test_only_an_idempotent_tool_is_retried(mock, idempotent, error, tries, outcome):
    contexts = []

    @tool(idempotent=idempotent)
    def fetch(context: ToolContext):
        contexts.append(context)
        raise error

    mock.replace(tool_call("fetch"), "Done.")
    assert Agent(tools=[fetch], backoff=0).run_sync("Go.").tools[0].outcome == outcome
    assert [(context.key, context.attempt) for context in contexts] == [(contexts[0].key, n + 1) for n in range(tries)]
    assert "down" in mock.requests[1].text


def test_a_tool_called_directly_raises_at_its_timeout():
    @tool(timeout=0.2)
    async def nap(seconds: float):
        await asyncio.sleep(seconds)
        return "rested"

    @tool(timeout=0.2)
    def divide(by: int, seconds: float = 0):
        threading.Event().wait(seconds)
        return 4 // by

    assert (asyncio.run(nap(0)), divide(2)) == ("rested", 2)
    with pytest.raises(asyncio.TimeoutError, match="`nap` timed out"):
        asyncio.run(nap(60))
    with pytest.raises(Timeout):
        divide(1, seconds=3)
    with pytest.raises(ZeroDivisionError):
        divide(0)


@pytest.mark.parametrize(("answer", "outcome"), [(True, "ran"), ("Too dear.", "failed"), (None, "failed")])
def test_only_true_approves(mock, answer, outcome):
    mock.replace(tool_call("pay", amount=5), "Done.")
    agent = Agent(tools=[tool(lambda amount: "Paid.", name="pay")], approve=lambda call: call.arguments and answer)
    assert agent.run_sync("Go.").tools[0].outcome == outcome


def test_a_tool_may_return_a_picture(mock):
    mock.replace(tool_call("look"), "Done.")
    Agent(tools=[tool(lambda: ["A chart.", Image(b"GIF89a")], name="look")]).run_sync("Go.")
    assert "data:image/gif;base64," in str(mock.requests[1].body)


@runners
def test_an_exit_in_a_tool_reaches_the_caller(mock, run):
    def leave():
        raise SystemExit(3)

    mock.replace(tool_call("leave"), "Done.")
    with pytest.raises(SystemExit):
        run(Agent(tools=[leave]))
    assert mock.count == 1


def test_a_hint_that_cannot_be_read_names_the_tool(mock):
    def broken(thing: "Missing"): ...  # noqa: F821

    with pytest.raises(Invalid, match=r"tool `broken`.*Missing"):
        Agent(tools=[broken])


@pytest.mark.parametrize(("currency", "refunds"), [("EUR", 1), (None, 1), ("USD", 2)])
def test_a_call_that_spells_out_a_default_is_the_same_call(mock, currency, refunds):
    made = []

    def refund(order: int, amount: int, currency: str | None = "EUR") -> str:
        made.append(currency)
        return "done"

    again = tool_call("refund", order=7, amount=500, currency=currency)
    mock.replace(tool_call("refund", order=7, amount=500), "no", again, "yes")
    Agent(tools=[refund], checks={"type": "equals", "value": "yes"}).run_sync("Refund order 7.")
    assert len(made) == refunds
    assert "EUR" not in str(mock.requests[0].body)
