"""A judge node and its router, for LangGraph."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from langchain_core.runnables import RunnableLambda
from langgraph.types import Command

from .._errors import Invalid
from .._json import as_text
from .._pump import Pump
from ._gate import Gate

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._settings import Settings

__all__ = ["JudgeState", "feedback", "judge_node", "route"]

Route = Literal["accept", "worker", "reject"]
Source = str | Callable[[Any], object]


class JudgeState(TypedDict, total=False):
    """Inherit from this, or give your state a field `remand` of your own.

    The judge writes plain JSON there: `route`, `verdict`, `attempts`, and `feedback` or `error`.
    """

    remand: dict[str, Any]


def _field(state: Any, name: str) -> Any:
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


def _read(state: Any, source: Source) -> Any:
    if callable(source):
        return source(state)
    if not (source in state if isinstance(state, Mapping) else hasattr(state, source)):
        raise Invalid(f"the state has no `{source}`; tell judge_node where to look with `task=` and `output=`")
    return _field(state, source)


def judge_node(*, task: Source = "task", output: Source = "output", **settings: Unpack[Settings]) -> Any:
    """A node that judges the worker's draft. Follow it with `add_conditional_edges("judge", route)`.

    Args:
        task: The state's field that holds the task, or a function of the state.
        output: The same for the draft. A field is set to None when its draft is rejected for good.
        **settings: The judge's, such as `checks` and `max_attempts`. `evidence` may be a function of the state.
    """
    gate = Gate(settings)

    def start(state: Any) -> Pump:
        asked, last = as_text(_read(state, task)), _field(state, "remand") or {}
        # A checkpointed thread still holds the record of its last run.
        earlier = last.get("drafts", []) if last.get("task") == asked else []
        return gate.start(asked, _read(state, output), state, earlier)

    def update(state: Any, judged: Pump) -> dict[str, Any]:
        asked, draft = as_text(_read(state, task)), _read(state, output)
        step = gate.decide(asked, draft, judged)
        record = {"verdict": step.drafts[-1][1], "attempts": len(step.drafts)}
        if step.feedback is not None:
            pending = {"feedback": step.feedback, "task": asked, "drafts": step.drafts}
            return {"remand": {"route": "worker", **record, **pending}}
        if step.error is not None:
            record |= {"route": "reject", "error": str(step.error)}
        else:
            record |= {"route": "accept"}
        # The judge may have accepted only the JSON within a text.
        kept = draft if step.error is None and not isinstance(draft, str) else step.output
        return {"remand": record, **({output: kept} if isinstance(output, str) and kept is not draft else {})}

    # A router is shown a returned dict whole, even a field that the state drops. From a command it sees what was kept.
    def judge(state: Any) -> Any:
        return Command(update=update(state, start(state).block()))

    async def ajudge(state: Any) -> Any:
        return Command(update=update(state, await start(state).wait()))

    return RunnableLambda(judge, ajudge, name="judge")


def route(state: Any) -> Route:
    """The node that follows the judge: `accept`, `worker` for another draft, or `reject` on `fail` or at the cap."""
    record = _field(state, "remand")
    if not record:
        # LangGraph drops what a node writes to an undeclared field, and the loop would then have no cap.
        raise Invalid("the state has no `remand` field; make it inherit from remand.adapters.langgraph.JudgeState")
    next_node: Route = record["route"]
    return next_node


def feedback(state: Any) -> str | None:
    """For the worker: the reasons against its last draft, worded as the next prompt, or None for a first draft."""
    words: str | None = (_field(state, "remand") or {}).get("feedback")
    return words
