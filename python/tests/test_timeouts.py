"""A try that outlives its timeout is never joined by a second."""

import asyncio
import threading
import time

import pytest

from remand import Agent, Timeout, batch, retry, run_with_policy, tool
from remand.testing import tool_call

PATIENT = {"timeout": 0.1, "backoff": 0, "retries": 50}


class Slow:
    """Outlives its timeout once for each of `endings`, and then raises or returns that ending."""

    def __init__(self, *endings):
        self.endings, self.log = list(endings), []

    def __call__(self, *_):
        self.log.append("start")
        ending = "quick"
        if self.endings:
            ending = self.endings.pop(0)
            time.sleep(0.35)
        self.log.append("end")
        if isinstance(ending, Exception):
            raise ending
        return ending


WAYS = {
    "retry": lambda slow: retry(slow, **PATIENT)(),
    "policy": lambda slow: run_with_policy("Go.", slow, **PATIENT).output,
    "agent": lambda slow: Agent(function=slow, **PATIENT).run_sync("Go.").output,
    "async agent": lambda slow: asyncio.run(Agent(function=slow, **PATIENT).run("Go.")).output,
    "batch": lambda slow: batch(slow, ["Go."], **PATIENT).rows[0].output,
}
ways = pytest.mark.parametrize("run", WAYS.values(), ids=WAYS)


@ways
def test_a_blocking_function_that_ends_late_has_run_once(run):
    slow = Slow("late", "again")
    assert (run(slow), slow.log) == ("late", ["start", "end"])


@ways
def test_a_blocking_function_that_fails_late_starts_again_only_then(run):
    slow = Slow(ConnectionError())
    assert (run(slow), slow.log) == ("quick", ["start", "end"] * 2)


def test_a_late_error_that_is_not_to_be_retried_is_raised():
    slow = Slow(KeyError("card"))
    with pytest.raises(KeyError, match="card"):
        retry(slow, on=ConnectionError, **PATIENT)()
    assert slow.log == ["start", "end"]


def test_a_function_that_hangs_is_started_once_and_times_out():
    release, starts = threading.Event(), []

    @retry(timeout=0.1, backoff=0)
    def pay():
        starts.append(1)
        release.wait(60)

    with pytest.raises(Timeout):
        pay()
    release.set()
    assert starts == [1]


def test_a_coroutine_that_is_slow_to_cancel_is_waited_for():
    log = []

    @retry(**PATIENT)
    async def pay():
        log.append("start")
        try:
            await asyncio.sleep(60 if len(log) == 1 else 0)
        except asyncio.CancelledError:
            await asyncio.sleep(0.35)
            raise
        finally:
            log.append("end")

    asyncio.run(pay())
    assert log == ["start", "end"] * 2


def test_what_a_coroutine_raises_as_it_is_cancelled_is_still_a_timeout():
    @retry(timeout=0.05, backoff=0)
    async def pay():
        try:
            await asyncio.sleep(60)
        finally:
            raise ConnectionError

    with pytest.raises(Timeout):
        asyncio.run(pay())


def test_an_idempotent_tool_is_not_retried_beside_itself(mock):
    slow = Slow("late", "again")
    mock.replace(tool_call("sync"), "Done.")
    sync = tool(lambda: slow(), name="sync", timeout=0.1, idempotent=True)
    assert Agent(tools=[sync], retries=50, backoff=0).run_sync("Go.").tools[0].outcome == "ran"
    assert slow.log == ["start", "end"]
    assert "late" in mock.requests[1].text


def test_a_new_call_waits_for_the_same_old_one_and_gets_a_fresh_result(mock):
    release, log = threading.Event(), []

    @tool(timeout=0.5, idempotent=True)
    def read(name: str):
        log.append(name)
        if name == "other":
            release.set()
        elif len(log) == 1:
            release.wait(60)
            log.append("ended")
            return "stale"
        return "fresh"

    calls = [{"name": "read", "arguments": {"name": name}} for name in ("same", "other")]
    mock.replace({"tool_calls": calls[:1]}, {"tool_calls": calls}, "Done.")
    Agent(tools=[read], retries=0).run_sync("Go.")
    assert log == ["same", "other", "ended", "same"]
    assert "stale" not in mock.requests[2].text
