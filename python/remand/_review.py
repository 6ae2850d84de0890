"""What a person decided about a rejected run."""

from __future__ import annotations

import json
from os import PathLike
from typing import Any, Literal

from . import _native
from ._json import dumps
from ._records import Record


class Review(Record):
    """A run in the queue for people. `output` is the answer, once someone has approved or written one."""

    id: str
    state: Literal["pending", "approved", "edited", "rejected"]
    output: str | None
    draft: int | None
    note: str | None
    queued_at: int
    decided_at: int | None
    agent: str | None
    model: str
    task: str
    evidence: list[str]
    criteria: list[str]
    drafts: list[dict[str, Any]]
    errors: list[str | None]
    tools: list[dict[str, Any]]
    notes: list[str]
    _headline = ("id", "state", "output", "note")


def review(id: str, *, ledger: bool | str | PathLike[str] = True) -> Review | None:
    """The review of the run with this id, or None if it is not in the queue.

    Args:
        id: The `outcome.id` of a run that was rejected with `review=True`.
        ledger: As the agent was given it.
    """
    found = _native.review(dumps({"ledger": ledger}), id)
    return None if found is None else Review(json.loads(found))
