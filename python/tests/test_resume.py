"""A batch's results are reused by the same functions, and by no others."""

import contextlib
import functools
import re
import sqlite3
from dataclasses import dataclass
from pathlib import Path

import pytest

from remand import Agent, Invalid, batch, retry, tool


def ending_in(mark):
    return lambda brief: brief.task + mark


def marked(brief, mark):
    return brief.task + mark


@dataclass(frozen=True)
class Marker:
    mark: str

    def __call__(self, brief):
        return brief.task + self.mark


def checked(check):
    return Agent(function=ending_in("!"), checks=check)


PAIRS = {
    "code": lambda: (lambda brief: brief.task.upper(), lambda brief: brief.task.lower()),
    "constant": lambda: (lambda brief: brief.task + "!", lambda brief: brief.task + "?"),
    "closure": lambda: map(ending_in, "!?"),
    "default": lambda: (lambda brief, mark=mark: brief.task + mark for mark in "!?"),
    "partial": lambda: (functools.partial(marked, mark=mark) for mark in "!?"),
    "object": lambda: map(Marker, "!?"),
    "decorated": lambda: (retry(ending_in(mark)) for mark in "!?"),
    "agent": lambda: (Agent(function=ending_in(mark)) for mark in "!?"),
    "check": lambda: map(checked, [lambda draft: len(draft) < 9, lambda draft: len(draft) > 9]),
    "pattern": lambda: (checked(re.compile(pattern).search) for pattern in "ab"),
    "tool": lambda: (Agent(tools=[tool(look, name="look")]) for look in (lambda: 1, lambda: 2)),
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_another_function_does_not_get_the_old_results(mock, tmp_path, pair):
    (first, other), (same, _) = pair(), pair()
    run = functools.partial(batch, state=tmp_path / "state")
    run(first, ["a"])
    assert run(same, ["a"]).summary.resumed == 1
    with pytest.raises(Invalid, match="another `function`"):
        run(other, ["a"])
    assert run(other, ["a"], keep_results=True).summary.resumed == 1


def test_the_same_script_resumes_though_its_lines_and_its_state_move(printed):
    code = """
        import time, remand
        STARTED = time.time()

        def main():
            seen, count, client = [time.time()], time.time_ns(), object()

            def work(brief):
                nonlocal count
                count += 1
                seen.append((STARTED, client, work))
                return str(brief.task in {"a", "b", "c", "d", "e", "f"})

            print(remand.batch(work, ["a", "z"], out="out.csv", checks=lambda draft: draft != "").summary.resumed)

        main()
    """
    assert [printed(code), printed(code), printed("\n\n        # Moved." + code)] == ["0", "2", "2"]


def test_a_state_of_the_first_release_resumes_and_then_knows_its_functions(tmp_path):
    state = tmp_path / "state"
    with contextlib.closing(sqlite3.connect(state)) as connection:
        connection.executescript((Path(__file__).parent / "formats/batch-1.sql").read_text())
    options = {"state": state, "checks": lambda draft: draft.isupper()}
    report = batch(lambda brief: brief.task.upper(), ["a", "b", "c"], **options)
    assert (report.summary.resumed, [row.output for row in report.rows]) == (2, ["A", "B", "C"])
    with pytest.raises(Invalid, match="another `function`"):
        batch(lambda brief: brief.task * 2, ["a"], **options)
