import asyncio
import contextvars
import datetime
import json
import re
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from remand import Agent, Fail, Invalid, abatch, batch, pipeline
from remand.testing import tool_call


def test_an_agent_works_through_a_file_and_resumes(mock, tmp_path):
    (tmp_path / "in.csv").write_text("\ufeffName;Code\r\nAda;007\r\nAlan;008\r\n", encoding="utf-8")
    seen = []
    options = {"prompt": "{name} is {code}", "out": tmp_path / "out.jsonl", "on_progress": seen.append}
    assert batch(Agent(), tmp_path / "in.csv", limit=1, **options).summary.total == 1
    report = batch(Agent(), str(tmp_path / "in.csv"), **options)
    assert [row.output for row in report.rows] == ["Ada is 007", "Alan is 008"]
    assert [json.loads(line) for line in options["out"].read_text().splitlines()] == report.rows
    assert (mock.count, report.summary.resumed, seen[-1].accepted) == (2, 1, 2)
    assert str(report) == "2 of 2 rows accepted (100%)"


@pytest.mark.parametrize("run", [batch, lambda *given, **more: asyncio.run(abatch(*given, **more))])
def test_a_blocking_function_runs_at_once_in_the_callers_context(run):
    user, all_four = contextvars.ContextVar("user"), threading.Barrier(4, timeout=10)

    def shout(brief):
        all_four.wait()
        if brief.task == "d":
            raise Fail("Not that one.")
        return brief.task.upper() + user.get()

    user.set("!")
    report = run(shout, iter("abcd"), concurrency=4)
    assert [row.output for row in report.rows] == ["A!", "B!", "C!", None]
    assert (report.completion_rate, report.failures[0].row) == (0.75, 4)
    assert "Not that one." in report.failures[0].reasons[0]


def test_a_next_try_is_told_its_last_error():
    report = batch(
        lambda brief: brief.last_error or 1 / 0, [{"day": datetime.date(2024, 2, 29), "blank": float("nan")}], backoff=0
    )
    assert (report.rows[0].input["day"], report.rows[0].input["blank"] or "", report.rows[0].calls) == (
        "2024-02-29",
        "",
        2,
    )
    assert "ZeroDivisionError" in report.rows[0].output


def test_commands_pipelines_tools_and_typed_answers_work_in_a_batch(mock):
    @dataclass
    class Crew:
        size: int

    async def count():
        return "Four"

    mock.replace({"when": "Four", "text": '{"size": 4}'}, tool_call("count"))
    agent = Agent(tools=[count], output=Crew)
    report = batch(pipeline(Agent(exec="tr a-z A-Z"), agent), ["count them"])
    assert (report.rows[0].output, agent.usage.calls) == (Crew(4), 2)
    assert mock.requests[0].text.startswith("COUNT THEM")


def test_a_spent_quota_pauses_the_batch(mock):
    mock.replace({"quota": True})
    summary = batch(Agent(), map(str, range(100))).summary
    assert (summary.pause.cause, summary.pending, summary.failed) == ("quota", 100, 0)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"name": "Ada"}], {"prompt": "{nme}"}, "name"),
        ("missing.csv", {}, "no such file"),
        ({"name": "Ada"}, {}, "list of dicts"),
        (["a"], {"retries": 1}, "settings go to the Agent"),
        (["a"], {"concurrency": 0}, "`concurrency` is 0"),
    ],
)
def test_bad_input_sends_nothing(mock, rows, options, message):
    with pytest.raises(Invalid, match=message):
        batch(Agent(), rows, **options)
    assert mock.count == 0


@pytest.mark.parametrize(("presses", "accepted"), [(1, 2), (2, 0)])
def test_ctrl_c_lets_running_items_finish_and_a_second_does_not(script, tmp_path, presses, accepted):
    process = script("""
        import os, signal, time, remand
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def work(brief):
            os.write(1, b"began\\n")
            while not os.path.exists("go"):
                time.sleep(0.01)
            return "Done."

        remand.batch(work, list("abcdef"), concurrency=2, out="out.jsonl")
    """)
    assert [process.stdout.readline() for _ in range(2)] == ["began\n"] * 2
    process.send_signal(signal.SIGINT)
    assert "Letting the running items finish" in process.stderr.readline()
    process.send_signal(signal.SIGINT) if presses == 2 else (tmp_path / "go").touch()
    assert process.wait(20) == -signal.SIGINT

    def work(brief):
        return "Done."

    summary = batch(work, list("abcdef"), out=tmp_path / "out.jsonl", keep_results=True).summary
    assert (summary.resumed, summary.accepted) == (accepted, 6)


def test_the_example_completes_at_the_expected_rate():
    printed = subprocess.check_output(
        [sys.executable, Path(__file__).parents[2] / "examples/batch.py", "10000"], text=True
    )
    # Six standard deviations.
    assert abs(float(re.search(r"Completion rate: (.*)%", printed)[1]) - 97.3) < 1
