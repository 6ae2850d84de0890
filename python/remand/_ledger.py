"""Past runs, and what a person decided about a rejected one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from os import PathLike
from typing import Any, ClassVar, Literal

from . import _native
from ._json import as_plain, dumps
from ._records import Record, Status, Usage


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
    conversation: list[dict[str, str]]
    omitted_turns: int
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


class Run(Record):
    """What the ledger keeps of a run. It holds no text."""

    id: str
    started_us: int
    agent: str | None
    model: str
    status: Status
    stop: str
    usage: Usage
    cost: float | None
    duration_ms: int
    attempts: list[dict[str, Any]]
    verdicts: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    metadata: dict[str, Any]
    _nested: ClassVar = {"usage": Usage}
    _headline = ("id", "status", "model", "metadata")


def runs(
    *,
    metadata: Mapping[str, object] | None = None,
    status: Status | None = None,
    agent: str | None = None,
    limit: int = 20,
    ledger: bool | str | PathLike[str] = True,
) -> list[Run]:
    """The latest runs that have all these labels, this status and this agent, the last to end first."""
    found = _native.runs(dumps({"ledger": ledger}), dumps([as_plain(metadata or {}), status, agent]), max(limit, 0))
    return [Run(run) for run in json.loads(found)]
