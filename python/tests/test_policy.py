import asyncio
import threading
import time
from dataclasses import dataclass

import openai
import pytest

import remand
from remand import Agent, Failed, Invalid, Judge, Timeout, ajudge, arun_with_policy, judge, run_with_policy

TASK, EVIDENCE = "State the crew size.", "The crew size was 4."
FOUR = {"type": "contains", "value": "4"}


def test_a_verdict_is_a_dict_with_attributes():
    verdict = judge(TASK, "The crew size was 6.", evidence=EVIDENCE, grounding="lexical")
    assert isinstance(verdict, dict)
    assert (verdict["verdict"], verdict.passed, verdict.findings[0].check) == ("retry", False, "grounding")
    assert EVIDENCE in verdict.reasons[0]
    assert asyncio.run(ajudge(TASK, EVIDENCE, evidence=[EVIDENCE], grounding="lexical")).passed
    with pytest.raises(AttributeError, match="reasons"):
        _ = verdict.reason


def test_objects_are_judged_as_json_and_commands_run():
    assert judge(TASK, {"size": 4}, checks={"type": "equals", "path": "size", "value": 4}).passed
    assert not Judge(checks={"type": "command", "run": "grep -q 4"}).verdict(TASK, "six").passed
    assert not judge(TASK, None).passed


def test_criteria_go_to_a_model_and_its_outage_is_no_verdict(mock):
    mock.replace('{"reason": "It is rude.", "verdict": "retry"}')
    verdict = judge(TASK, "Four, fool.", criteria="Be polite.")
    assert (verdict.verdict, verdict.engine) == ("retry", "llm")
    mock.replace(503)
    with pytest.raises(Failed) as caught:
        judge(TASK, "Four.", criteria="Be polite.", backoff=0)
    assert caught.value.outcome.stop == "judge_unavailable"


def produce(task, feedback):
    return EVIDENCE if any(EVIDENCE in reason for reason in feedback) else "The crew size was 6."


async def aproduce(task, feedback):
    return produce(task, feedback)


@pytest.mark.parametrize("function", [produce, aproduce, lambda *given: aproduce(*given)])
@pytest.mark.parametrize("run", [run_with_policy, lambda *given, **more: asyncio.run(arun_with_policy(*given, **more))])
def test_the_policy_sends_reasons_to_any_callable(run, function):
    output, verdict, attempts = run(TASK, function, EVIDENCE, grounding="lexical")
    assert (output, verdict.verdict, attempts) == (EVIDENCE, "pass", 2)


def test_the_policy_gives_no_output_unless_it_passed():
    drafts = iter(["one", "two", "three"])
    output, verdict, attempts = run_with_policy(TASK, lambda *_: next(drafts), max_attempts=2, checks=FOUR)
    assert (output, verdict.verdict, attempts) == (None, "retry", 2)
    output, verdict, attempts = run_with_policy(TASK, lambda *_: "six", checks={**FOUR, "on_fail": "fail"})
    assert (output, verdict.verdict, attempts) == (None, "fail", 1)


def test_the_policy_returns_an_object_as_itself():
    @dataclass
    class Crew:
        size: int

    assert run_with_policy(TASK, lambda _, feedback: Crew(4 if feedback else 6), checks=FOUR).output == Crew(4)


def test_a_producer_that_keeps_raising_fails_the_run():
    with pytest.raises(Failed) as caught:
        run_with_policy(TASK, lambda *_: 1 / 0, backoff=0)
    assert (caught.value.outcome.calls, type(caught.value.__cause__)) == (3, ZeroDivisionError)


def flaky(*ends):
    def call(*_):
        call.threads.append(threading.current_thread())
        end = ends[min(len(call.threads), len(ends)) - 1]
        if isinstance(end, BaseException):
            raise end
        return end

    call.threads = []
    return call


@pytest.mark.parametrize("value", [None, "", object(), ["a"], "again " * 100])
def test_retry_returns_any_value_on_the_callers_thread(value):
    function = flaky(OSError(), OSError(), value)
    assert remand.retry(backoff=0)(function)() is value
    assert function.threads == [threading.current_thread()] * 3


@pytest.mark.parametrize(
    ("options", "error", "tries"),
    [
        ({}, OSError(), 3),
        ({"retries": 150}, OSError(), 151),
        ({"on": KeyError}, OSError(), 1),
        ({"on": lambda error: error.errno == 5}, OSError(5, "I/O"), 3),
        ({}, KeyboardInterrupt(), 1),
        ({}, remand.Fail("No."), 1),
        ({"backoff": 10, "deadline": 1}, OSError(), 1),
    ],
)
def test_retry_raises_the_last_exception_unchanged(options, error, tries):
    function = flaky(error)
    with pytest.raises(type(error)) as caught:
        remand.retry(**{"backoff": 0, **options})(function)()
    assert (caught.value, error.__cause__, error.__context__, len(function.threads)) == (error, None, None, tries)


def test_retry_backs_off_and_times_out_an_async_method():
    waits = []

    class Client:
        tries = 0

        @remand.retry(backoff=0.02, timeout=0.2, on_event=lambda event: waits.append(event.get("wait_ms")))
        async def get(self, hangs):
            """Gets."""
            self.tries += 1
            await asyncio.sleep(60 if self.tries <= hangs else 0)
            return self.tries

    assert (asyncio.run(Client().get(hangs=2)), Client.get.__doc__) == (3, "Gets.")
    first, second = filter(None, waits)
    assert 14 <= first <= 25 < second <= 50
    with pytest.raises(Timeout):
        asyncio.run(Client().get(hangs=3))


@pytest.mark.parametrize(("reply", "calls"), [({"quota": True}, 1), (400, 1), (503, 3)])
def test_retry_reads_an_sdks_error_as_a_providers_reply(mock, reply, calls):
    mock.replace(reply)
    create = remand.retry(backoff=0)(openai.OpenAI(max_retries=0).chat.completions.create)
    with pytest.raises(openai.APIStatusError):
        create(model="m", messages=[{"role": "user", "content": "Hi."}])
    assert mock.count == calls


def test_retry_waits_as_long_as_an_async_sdk_was_asked_to(mock):
    mock.replace({"status": 429, "retry_after": 0.3}, "4")

    async def main():
        async with openai.AsyncOpenAI(max_retries=0) as client:
            create = remand.retry(backoff=0)(client.chat.completions.create)
            return await create(model="m", messages=[{"role": "user", "content": "Hi."}])

    started = time.monotonic()
    assert asyncio.run(main()).choices[0].message.content == "4"
    assert time.monotonic() - started >= 0.3


def test_retries_do_not_multiply(mock):
    mock.replace(503)
    with pytest.raises(Failed):
        remand.retry(backoff=0)(Agent(backoff=0).run_sync)("Go.")
    assert mock.count == 3


def test_retry_refuses_what_it_cannot_retry():
    def lines():
        yield "one"

    for misuse in (
        lambda: remand.retry(lines),
        lambda: remand.retry(OSError),
        lambda: remand.retry(cache=True),
        lambda: remand.retry(lambda: asyncio.sleep(0))(),
    ):
        with pytest.raises(Invalid):
            misuse()
