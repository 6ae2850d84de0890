"""The cases that every adapter is put through. A test module imports them, and defines the fixture `solve`."""

import importlib
import os
from pathlib import Path

import pytest

from examples import examples_of, run
from remand import Failed, Rejected

TASK, EVIDENCE = "State the crew size.", "The crew size was 4."
GROUNDED = {"evidence": EVIDENCE, "grounding": "lexical"}


def need(framework):
    return importlib.import_module(framework) if os.environ.get("CI") == "true" else pytest.importorskip(framework)


class Cases:
    def test_the_manuals_example_runs(self, request):
        adapter = request.module.__name__.replace("test_", "remand.adapters.")
        [example] = [one for one in examples_of(Path(__file__).parents[3] / "docs/frameworks.md") if adapter in one]
        run(example)

    def test_pass(self, mock, solve):
        mock.replace(EVIDENCE)
        assert (solve(TASK, **GROUNDED), mock.count) == (EVIDENCE, 1)

    def test_retry_then_pass(self, mock, solve):
        mock.replace("The crew size was 6.", EVIDENCE)
        assert (solve(TASK, **GROUNDED), mock.count) == (EVIDENCE, 2)
        first, second = (request.text for request in mock.requests)
        assert EVIDENCE not in first
        assert all(part in second for part in (TASK, "The crew size was 6.", EVIDENCE))

    def test_feedback_does_not_make_a_false_number_a_given(self, mock, solve):
        mock.replace("The crew size was 6.", "The crew size was 6!", EVIDENCE)
        assert solve(TASK, max_attempts=3, **GROUNDED) == EVIDENCE

    def test_fail_stops_at_once(self, mock, solve):
        mock.replace("That is classified.", EVIDENCE)
        with pytest.raises(Rejected, match="judge failed the answer"):
            solve(TASK, checks={"type": "not_contains", "value": "classified", "on_fail": "fail"})
        assert mock.count == 1

    def test_exhaustion(self, mock, solve):
        mock.replace(*(f"The crew size was {size}." for size in range(5, 10)))
        with pytest.raises(Rejected, match="max_attempts"):
            solve(TASK, max_attempts=3, **GROUNDED)
        assert mock.count == 3

    def test_the_same_draft_twice_ends_it_early(self, mock, solve):
        mock.replace("The crew size was 6.")
        with pytest.raises(Rejected, match="same draft"):
            solve(TASK, max_attempts=3, **GROUNDED)
        assert mock.count == 2

    def test_a_broken_judge_is_no_verdict(self, mock, solve):
        mock.replace(EVIDENCE)
        with pytest.raises(Failed):
            solve(TASK, checks=lambda _: 1 / 0)
        assert mock.count == 1

    def test_max_calls_covers_every_draft(self, mock, solve):
        mock.replace(*(f"The crew size was {size}." for size in range(5, 10)))
        with pytest.raises(Rejected, match="max_calls"):
            solve(TASK, max_attempts=3, max_calls=2, **GROUNDED)
        assert mock.count == 2

    def test_the_deadline_covers_every_draft(self, mock, solve):
        mock.replace("The crew size was 6.", {"text": EVIDENCE, "delay": 1.5})
        with pytest.raises((Failed, Rejected), match="deadline"):
            solve(TASK, deadline=1, **GROUNDED)

    def test_the_judges_tokens_add_up_over_drafts(self, mock, solve):
        ruling = {"text": '{"verdict": "retry", "reason": "Too curt."}', "usage": {"input": 700, "output": 10}}
        mock.replace({"when": "The point to judge", **ruling}, "One.", "Two.", "Three.")
        with pytest.raises((Failed, Rejected), match="max_total_tokens"):
            solve(TASK, max_attempts=3, criteria="Is polite", judge_model="openai/m", max_total_tokens=1000)
