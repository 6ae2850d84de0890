import json
import os
import subprocess
import sys

import pytest

from remand import Agent, Invalid, Rejected, review


def command(*arguments):
    return subprocess.check_output([sys.executable, "-m", "remand", *arguments], text=True)


def test_a_program_reads_a_persons_decision_by_id():
    with pytest.raises(Rejected) as caught:
        Agent(function=lambda _: "Four.", checks=lambda _: "Use digits.", ledger=True, review=True).run_sync("Count.")
    outcome = caught.value.outcome
    assert (outcome.status, review(outcome.id).state, review(outcome.id).output) == ("review", "pending", None)
    command("review", "approve", outcome.id)
    assert (review(outcome.id).state, review(outcome.id).output, review("run_0")) == ("approved", "Four.", None)


def test_a_mistyped_ledger_is_an_error_and_is_not_created(tmp_path):
    with pytest.raises(Invalid, match="no such ledger"):
        review("run_0", ledger=tmp_path / "typo.sqlite")
    assert not (tmp_path / "typo.sqlite").exists()


def test_nothing_is_written_unasked_and_the_last_runs_are_written_at_exit(printed):
    printed("import remand; remand.Agent(function=lambda _: 'Four.').run_sync('Count.')")
    assert not os.path.exists(os.environ["REMAND_HOME"])
    printed("import remand; remand.Agent(function=lambda _: 'Four.', ledger=True).run_sync('Count.')")
    assert json.loads(command("report", "--json"))["total"]["statuses"]["accepted"] == 1
