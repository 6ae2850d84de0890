"""What the adapters share. Whoever drives the loop, the native module says whether it goes on."""

from __future__ import annotations

import json
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from .. import _native
from .._callbacks import Callback, Permanent
from .._errors import Invalid, RunError
from .._json import as_evidence, as_text, dumps
from .._judge import Judge
from .._policy import Loop
from .._pump import Pump, error_of
from .._records import Brief

R = TypeVar("R")

# Each draft's text, or nothing if it held a secret, its verdict, and the outcome of judging it.
Drafts = list[Sequence[Any]]

_MAX_OPEN_RUNS = 10_000
_NEEDS_OWN_DRAFTS = ("fallback", "escalate_to", "fallback_answer", "cache", "exec")


class NextStep(NamedTuple):
    """One of `output`, `feedback` and `error` is set: accept, draft again, or stop."""

    drafts: Drafts
    output: str | None = None
    feedback: str | None = None
    error: RunError | None = None


def _refuse_drafting_settings(settings: Mapping[str, Any]) -> None:
    for name in _NEEDS_OWN_DRAFTS:
        if settings.get(name):
            raise Invalid(f"`{name}` has no effect here, since the framework writes the drafts; use a remand.Agent")


class Gate:
    """For a framework that drives the loop, and asks after each draft what comes next."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        _refuse_drafting_settings(settings)
        fixed = dict(settings)
        self._evidence = fixed.pop("evidence") if callable(settings.get("evidence")) else None
        self._judge = Judge(**fixed)
        self._open_runs: OrderedDict[Hashable, Drafts] = OrderedDict()
        self._terms_of: WeakKeyDictionary[Pump, tuple[Any, Drafts]] = WeakKeyDictionary()

    def start(self, task: object, output: object, source: object, earlier: Drafts | None) -> Pump:
        """`source` is for an `evidence` function. With `earlier` None, the framework will take only the verdict."""
        evidence = None
        if self._evidence is not None:
            # A function that finds nothing has given empty evidence. A generator can be read only once.
            evidence = as_evidence(self._evidence(source)) or []
        judged = self._judge._start(as_text(task), output, evidence, None, None if earlier is None else dumps(earlier))
        self._terms_of[judged] = evidence, earlier or []
        return judged

    def start_in(self, run: Hashable, task: object, output: object, source: object) -> Pump:
        """As `start`, where the framework has no place for the earlier drafts."""
        return self.start(task, output, source, self._open_runs.pop(run, []))

    def decide(self, task: object, output: object, judged: Pump, cap: int | None = None) -> NextStep:
        """Raises if the judge could not decide."""
        evidence, earlier = self._terms_of.pop(judged)
        outcome = json.loads(judged.done.json)
        verdict = outcome["verdict"]
        text = "" if verdict is None or verdict.get("holds_secret") else as_text(output)
        drafts = [*earlier, [text, verdict, outcome | {"output": None, "verdict": None, "returned": [], "error": None}]]
        terms = {"task": as_text(task), "agent_output": "", "evidence": evidence}
        ending = self._judge._native.ending(dumps(terms), dumps(drafts), cap)
        if ending is None:
            return NextStep(drafts, feedback=_native.feedback(as_text(task), verdict["reasons"]))
        if ending.ending == "accepted":
            return NextStep(drafts, output=judged.done.output)
        if verdict is None:
            raise error_of(ending) from judged.error().__cause__
        return NextStep(drafts, error=error_of(ending))

    def decide_in(self, run: Hashable, task: object, output: object, judged: Pump, cap: int | None = None) -> NextStep:
        """As `decide`, after `start_in`. Raises if the run must stop."""
        step = self.decide(task, output, judged, cap)
        if step.error is not None:
            raise step.error
        if step.feedback is not None:
            self._open_runs[run] = step.drafts
            # A run that the framework abandons never comes back for its entry.
            if len(self._open_runs) > _MAX_OPEN_RUNS:
                self._open_runs.popitem(last=False)
        return step


async def drive(
    task: str,
    produce: Callable[[str | None], Awaitable[R]],
    answer_of: Callable[[R], object],
    settings: Mapping[str, Any],
) -> tuple[R, str]:
    """For a framework with no loop of its own. `produce` gets the feedback, or None at first.

    Returns the framework's accepted result, and the text that was accepted. The framework's own errors pass through
    unchanged: its client has had its retries, and a second run would repeat its tools.
    """
    _refuse_drafting_settings(settings)
    loop = Loop(settings)

    def call(request: dict[str, Any]) -> Awaitable[R]:
        brief = Brief(request)
        return produce(_native.feedback(task, brief.feedback) if brief.feedback else None)

    draft = Callback("inline", produce, call, lambda result: as_text(answer_of(result)), Permanent)
    pump = await loop.start(task, draft, keeps_drafts=True).wait()
    if pump.done.output is None:
        raise pump.errors.get(loop.slot) or pump.error()
    return pump.values[loop.slot], pump.done.output
