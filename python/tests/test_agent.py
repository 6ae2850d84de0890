import asyncio
import json
import pickle
import re
from datetime import timedelta
from pathlib import Path

import pytest

import remand
from remand import Agent, Fail, Failed, Invalid, Rejected, Retry, Timeout, _native, clear_cache, pipeline
from remand.testing import Mock, tool_call

FOUR = {"type": "contains", "value": "4"}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)


def test_retries_alone_work_when_a_key_is_set(mock):
    mock.replace({"status": 429, "retry_after": 0.01}, "It was 4.")
    result = Agent(retries=3).run_sync("State the crew size.")
    assert (str(result), result.output, result.status, result.cached) == ("It was 4.", "It was 4.", "accepted", False)
    assert [(attempt.result, attempt.hint_ms) for attempt in result.attempts] == [("rate_limited", 10), ("ok", None)]
    assert result.verdict.verdict == result.verdict["verdict"] == "pass"
    assert json.loads(json.dumps(result.outcome, indent=1))["calls"] == 2
    assert repr(result) == "Result(output='It was 4.', status='accepted', calls=2)"


def test_the_typed_keywords_are_the_settings():
    python_only = {"config", "name", "providers", "pools", "on_event"}
    assert remand.Settings.__annotations__.keys() - python_only == set(_native.setting_names())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"retrys": 1}, "did you mean `retries`"),
        ({"retries": -1}, "`retries` is -1"),
        ({"timeout": float("nan")}, "finite numbers"),
        ({"system": object()}, "cannot be written as JSON"),
        ({"checks": {"type": "contain", "value": "4"}}, "did you mean `contains`"),
        ({"checks": [int]}, "pass it as `output`"),
        ({"tools": [3]}, "not a function"),
        ({"on_event": "print"}, "not a function"),
        ({"providers": {"lab": {"base_ur": ""}}}, "did you mean `base_url`"),
        ({"evidence": [Path("notes.txt")]}, "give its text"),
        ({"config": "missing.toml"}, "missing.toml"),
    ],
)
def test_bad_settings_name_the_cause(mock, settings, message):
    with pytest.raises(Invalid, match=re.escape(message)):
        Agent(**settings)


def test_bad_runs_send_nothing(mock):
    agent = Agent()
    for task, options in [("", {}), (["hi"], {}), ("hi", {"retrys": 1}), ("hi", {"images": "/etc/hostname"})]:
        with pytest.raises(Invalid):
            agent.run_sync(task, **options)
    assert mock.count == 0


def test_without_a_key_the_error_suggests_local():
    with pytest.raises(Invalid, match="local"):
        Agent()


def test_keywords_beat_the_file_and_add_to_its_checks(mock, tmp_path):
    config = tmp_path / "remand.toml"
    config.write_text(
        f'[providers.lab]\nbase_url = "{mock.openai_url}"\napi_key_env = "OPENAI_API_KEY"\n'
        '[agents.planner]\nmodel = "lab/a"\nsystem = "Plan."\nchecks = [{ type = "contains", value = "plan" }]\n'
    )
    mock.replace("4", "plan", "plan 4")
    agent = Agent(config=config, name="planner", model="lab/b", checks=FOUR, timeout=timedelta(minutes=1))
    assert agent.run_sync("Go.").calls == 3
    assert mock.requests[0].body["model"] == "b"
    assert repr(agent) == "Agent(name='planner', models=['lab/b'])"


def test_a_fallback_has_its_own_address_and_key(mock):
    mock.replace({"quota": True})
    with Mock("From the lab.", key="lab-secret", environment=False) as lab:
        agent = Agent(fallback="lab/x", providers={"lab": {"base_url": lab.openai_url, "api_key": "lab-secret"}})
        assert agent.run_sync("Go.").model == "lab/x"
    assert (mock.count, lab.count) == (1, 1)


@pytest.mark.parametrize(
    ("reply", "settings", "kind", "stop"),
    [
        ("six", {"checks": FOUR}, Rejected, "repeated_draft"),
        (503, {"backoff": 0}, Failed, "transient"),
        ({"silence": True}, {"timeout": 0.05, "retries": 0}, Timeout, "timeout"),
    ],
)
def test_errors_carry_the_outcome_and_pickle(mock, reply, settings, kind, stop):
    mock.replace(reply)
    with pytest.raises(remand.RunError) as caught:
        Agent(**settings).run_sync("Go.")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.outcome) == (kind, caught.value.outcome.error, caught.value.outcome)
    assert (copy.outcome.stop, copy.outcome.output, copy.outcome.attempts[0].draft) == (stop, None, 1)
    assert isinstance(copy, asyncio.TimeoutError) == (kind is Timeout)


def test_a_fallback_answer_is_returned_and_marked(mock):
    mock.replace("six")
    result = Agent(checks=FOUR, fallback_answer="Sorry.").run_sync("Go.")
    assert (result.output, result.status) == ("Sorry.", "fallback")
    assert pickle.loads(pickle.dumps(result)).outcome == result.outcome


def test_the_cache_is_shared_and_can_be_cleared(mock):
    assert [Agent(cache=True).run_sync("Go.").cached for _ in range(2)] == [False, True]
    clear_cache()
    assert not Agent(cache=True).run_sync("Go.").cached
    assert (mock.count, mock.connections) == (2, 1)


def test_many_tasks_share_one_agent_and_its_totals(mock):
    agent = Agent()

    async def main():
        return await asyncio.gather(*(agent.run(f"Task {n}") for n in range(200)))

    results = asyncio.run(main())
    assert [result.output for result in results] == [f"Task {n}" for n in range(200)]
    assert agent.usage.calls == 200
    assert agent.usage.output_tokens == sum(result.usage.output_tokens for result in results) > 0


def test_a_loop_that_cannot_watch_sockets_is_served_by_a_thread(mock):
    class Loop(asyncio.SelectorEventLoop):
        def add_reader(self, *_):
            raise NotImplementedError

    loop = Loop()
    assert loop.run_until_complete(Agent(checks=lambda _: True).run("Go.")).output == "Go."
    loop.close()


def raising(error):
    def check(_):
        raise error

    return check


async def objects_later(_):
    await asyncio.sleep(0)
    return "Say four."


@pytest.mark.parametrize("is_per_run", [False, True])
@pytest.mark.parametrize(
    ("check", "stop", "reasons"),
    [
        (lambda _: False, "repeated_draft", ["The answer did not pass the check `<lambda>`."]),
        (lambda _: ["One.", "Two."], "repeated_draft", ["One.", "Two."]),
        (objects_later, "repeated_draft", ["Say four."]),
        (raising(Retry("Again.")), "repeated_draft", ["Again."]),
        (lambda _: Fail("Unsafe."), "verdict_fail", ["Unsafe."]),
        (raising(Fail("Unsafe.")), "verdict_fail", ["Unsafe."]),
        (raising(KeyError("x")), "judge_unavailable", []),
        (lambda _: (False, "As CrewAI would say it."), "judge_unavailable", []),
        (lambda _: 1, "judge_unavailable", []),
    ],
)
def test_what_a_function_check_may_say(mock, check, stop, reasons, is_per_run):
    mock.replace("six")
    with pytest.raises(remand.RunError) as caught:
        Agent().run_sync("Go.", checks=check) if is_per_run else Agent(checks=[check]).run_sync("Go.")
    assert (caught.value.outcome.stop, caught.value.reasons) == (stop, reasons)
    assert (caught.value.__cause__ is not None) == (stop == "judge_unavailable")


def test_a_cached_answer_still_meets_a_runs_own_function_check(mock):
    mock.replace("six", "4")
    agent = Agent(cache=True)
    agent.run_sync("Go.")
    assert agent.run_sync("Go.", checks=lambda draft: draft == "4" or "Say 4.").output == "4"
    assert "Say 4." in mock.requests[1].text


def test_evidence_may_be_records(mock):
    mock.replace("The crew size was 6.", "The crew size was 4.")
    result = Agent(grounding="lexical").run_sync("State the crew size.", evidence={"crew size": 4})
    assert (result.output, result.calls) == ("The crew size was 4.", 2)


def test_images_go_with_the_task(mock, tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    Agent().run_sync("Describe.", images=[PNG, tmp_path / "a.png", "https://example.com/a.png"])
    urls = [part["image_url"]["url"][:22] for part in mock.requests[0].body["messages"][0]["content"][:3]]
    assert urls == ["data:image/png;base64,", "data:image/png;base64,", "https://example.com/a."]


def test_a_pdf_goes_with_the_task_and_cached_tokens_are_counted(mock, tmp_path):
    mock.replace({"text": "4", "usage": {"input": 100, "output": 1, "cached": 90}})
    (tmp_path / "terms.pdf").write_bytes(b"%PDF-1.7")
    usage = Agent(reasoning_effort="low").run_sync("Count.", files=tmp_path / "terms.pdf").outcome.usage
    assert (usage.cached_tokens, usage.cache_write_tokens) == (90, 0)
    assert mock.requests[0].body["messages"][0]["content"][0]["file"]["filename"] == "terms.pdf"
    for file, cause in [(PNG, "not a PDF"), (str(tmp_path / "terms.pdf"), "pathlib.Path")]:
        with pytest.raises(Invalid, match=cause):
            Agent().run_sync("Count.", files=[file])


def test_hooks_see_the_events_in_order(mock):
    mock.replace(503, "4")
    seen, lines = [], []

    async def later(event):
        await asyncio.sleep(0)
        lines.append(str(event))

    agent = Agent(backoff=0.001, on_event=lambda event: seen.append(event.type))
    agent.run_sync("Go.", on_event=later)
    assert seen == ["request", "attempt", "request", "attempt", "verdict"]
    assert lines[1].startswith("[Retry 1] Server error.")
    with pytest.raises(ZeroDivisionError):
        agent.run_sync("Go.", on_event=lambda _: 1 / 0)


def test_a_stream_restarts_between_drafts(mock):
    async def read(stream):
        return [event async for event in stream]

    for reader in (list, lambda stream: asyncio.run(read(stream))):
        mock.replace("It was six.", "It was 4.")
        stream = Agent(checks=FOUR).stream("Go.")
        events = reader(stream)
        shown = "".join(event.text if event.type == "text" else "|" * (event.type == "restart") for event in events)
        assert (shown, events[-1].type, stream.result.output) == ("It was six.|It was 4.", "outcome", "It was 4.")


def test_a_rejected_stream_raises_at_its_end(mock):
    mock.replace("six")
    stream = Agent(checks=FOUR).stream("Go.")
    with pytest.raises(Rejected):
        list(stream)
    with pytest.raises(Invalid):
        _ = stream.result


def test_leaving_a_stream_hangs_up(mock, until):
    mock.replace({"stall": "It was"})
    for event in Agent().stream("Go."):
        if event.type == "text":
            break
    until(lambda: mock.open == 0)

    async def main():
        async with Agent().stream("Go.") as stream:
            async for event in stream:
                if event.type == "text":
                    break
        until(lambda: mock.open == 0)

    asyncio.run(main())
    assert mock.count == 2


def test_a_chat_keeps_only_what_was_accepted(mock):
    mock.replace("Hello.", "six", "six", "Goodbye.")
    chat = Agent().chat()
    chat.run_sync("Hi.")
    with pytest.raises(Rejected):
        chat.run_sync("Count.", checks=FOUR)
    resumed = Agent().chat(chat.save())
    asyncio.run(resumed.run("Bye."))
    assert mock.requests[-1].text.split("\n") == ["Hi.", "Hello.", "Bye."]
    assert (len(chat.messages), len(resumed.messages)) == (2, 4)


def test_a_chat_is_free_as_soon_as_its_run_is_cancelled(mock):
    mock.replace({"silence": True}, "One.", "Two.")
    chat = Agent().chat()

    async def main():
        task = asyncio.create_task(chat.run("Hang."))
        while mock.open == 0:
            await asyncio.sleep(0.005)
        task.cancel()
        await asyncio.wait([task])
        assert chat.messages == []
        await asyncio.gather(chat.run("First."), chat.run("Second."))

    asyncio.run(main())
    assert mock.requests[-1].text.split("\n") == ["First.", "One.", "Second."]


def test_a_pipeline_passes_on_only_accepted_answers(mock):
    def count() -> int:
        return 4

    mock.replace(tool_call("count"), "six", "4", "Done.")
    stages = pipeline(Agent(name="counter", tools=[count], checks=lambda draft: draft == "4"), Agent(name="writer"))
    result = stages.run_sync("Count.")
    assert [(stage.name, stage.output) for stage in result.outcome.stages] == [("counter", "4"), ("writer", "Done.")]
    assert mock.requests[-1].text == "4"


def test_a_function_may_draft():
    agent = Agent(function=lambda brief: "4" if brief.previous == "six" else "six", checks=FOUR)
    assert agent.run_sync("Go.").output == "4"


def test_an_observing_agent_shows_its_evidence_and_sends_nothing_back(mock):
    mock.replace("It was 6.")
    agent = Agent(observe=True, checks={"type": "contains", "value": "four"}, grounding="lexical")
    result = agent.run_sync("State the crew size.", evidence="The crew size was 4.")
    assert (result.output, result.calls) == ("It was 6.", 1)
    sent = str(mock.requests[0].body)
    assert "size was 4" in sent and "four" not in sent
