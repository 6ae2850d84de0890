"""What happens in a run. `Event` is the base of these classes, and to a type checker their union."""

from __future__ import annotations

from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal

from ._records import Attempt, Outcome, Record, ToolRecord, Verdict


class BaseEvent(Record):
    """Something that happened in a run. `type` says which other fields it has, and `str` gives a line for people."""

    __slots__ = ("_line",)

    def __init__(self, fields: Any = (), line: str = "") -> None:
        super().__init__(fields)
        self._line = line

    def __str__(self) -> str:
        return self._line

    if not TYPE_CHECKING:
        # Read for each word of a stream, and `__getattr__` runs only after a failed look-up.
        type = property(itemgetter("type"))


class RequestEvent(BaseEvent):
    """A request starts."""

    type: Literal["request"]
    model: str
    draft: int
    role: Literal["draft", "escalation", "judge"]


class AttemptEvent(Attempt, BaseEvent):
    """A request has ended."""

    type: Literal["attempt"]
    retry: int | None
    """If it failed and another follows, the number of that retry within the run."""


class WaitEvent(BaseEvent):
    """The run waits its turn, for a rate limit that it has not met itself."""

    type: Literal["wait"]
    wait_ms: int
    model: str
    cause: str


class TextEvent(BaseEvent):
    """More text. All since the last `tool` or `restart` event is the draft in hand."""

    __slots__ = ()
    type: Literal["text"]
    text: str
    unjudged: bool


class PartialEvent(BaseEvent):
    """The draft in hand, read as JSON as far as it goes."""

    type: Literal["partial"]
    value: Any
    """Its last string may be unfinished, and later fields are missing."""
    unjudged: Literal[True]
    _hint: Any = None

    @property
    def output(self) -> Any:
        """`value` in the shape of the output type, with None for each missing field. Nothing in it is validated."""
        from ._partial import shaped

        return shaped(self._hint, self["value"])


class RestartEvent(BaseEvent):
    """The draft in hand broke off or was sent back. Discard it; a new one follows."""

    type: Literal["restart"]


class ToolEvent(BaseEvent):
    """The model calls a tool."""

    type: Literal["tool"]
    name: str
    arguments: Any


class ToolResultEvent(ToolRecord, BaseEvent):
    """A tool call has ended."""

    type: Literal["tool_result"]


class StderrEvent(BaseEvent):
    """The program of `exec` has written a line to its stderr."""

    type: Literal["stderr"]
    text: str


class VerdictEvent(Verdict, BaseEvent):
    """The judge has ruled on a draft."""

    type: Literal["verdict"]
    draft: int


class DownloadEvent(BaseEvent):
    """A local model is being downloaded."""

    type: Literal["download"]
    file: str
    done: int
    total: int


class StageEvent(BaseEvent):
    """A pipeline starts its next stage."""

    type: Literal["stage"]
    name: str


class OutcomeEvent(Outcome, BaseEvent):
    """The end of a stream."""

    type: Literal["outcome"]


if TYPE_CHECKING:
    Event = (
        RequestEvent
        | AttemptEvent
        | WaitEvent
        | TextEvent
        | PartialEvent
        | RestartEvent
        | ToolEvent
        | ToolResultEvent
        | StderrEvent
        | VerdictEvent
        | DownloadEvent
        | StageEvent
        | OutcomeEvent
    )
else:
    Event = BaseEvent

_CLASSES = {kind.__name__.removesuffix("Event").lower(): kind for kind in BaseEvent.__subclasses__()}


def event_of(fields: dict[str, Any], line: str, output_hint: Any) -> Any:
    """A batch's progress has no `type`."""
    event = _CLASSES.get(fields.get("type", "").replace("_", ""), BaseEvent)(fields, line)
    if isinstance(event, PartialEvent):
        event._hint = output_hint
    return event
