"""What Remand reports: dicts, ready for `json.dumps`, whose keys also read as attributes."""

from __future__ import annotations

from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar, Literal

Status = Literal["accepted", "rejected", "review", "fallback", "failed"]


class Record(dict[str, Any]):
    """A dict whose keys read as attributes. A declared field that is absent reads as None."""

    __slots__ = ()
    _nested: ClassVar[dict[str, type[Record]]] = {}
    _lists: ClassVar[tuple[str, ...]] = ()
    _headline: ClassVar[tuple[str, ...]] = ()

    def __init__(self, fields: Any = (), /, **more: Any) -> None:
        super().__init__(fields, **more)
        for name, kind in self._nested.items():
            value = self.get(name)
            if isinstance(value, dict):
                self[name] = kind(value)
            elif value and isinstance(value, list):
                self[name] = [kind(item) for item in value]

    if not TYPE_CHECKING:  # So that type checkers still catch a misspelt field.

        def __getattr__(self, name):
            if name in self:
                return self[name]
            if name in type(self).__annotations__:
                return [] if name in self._lists else None
            raise AttributeError(f"{type(self).__name__} has no field {name!r}; it has {', '.join(self)}")

    def __repr__(self) -> str:
        shown = (f"{name}={self[name]!r}" for name in self._headline or self if self.get(name) is not None)
        return f"{type(self).__name__}({', '.join(shown)}{', ...' if self._headline else ''})"


class Usage(Record):
    """Tokens spent. Cached input and reasoning are included."""

    input_tokens: int
    output_tokens: int


class Totals(Record):
    """What an agent has spent on all its runs, whether they were accepted, rejected or cancelled."""

    calls: int
    input_tokens: int
    output_tokens: int


class Finding(Record):
    """The source of one reason. `start` and `end` are indices into the draft."""

    check: str
    rule: str
    start: int | None
    end: int | None
    evidence: str | None


class Verdict(Record):
    """A decision on one draft. Each reason gives the place, the fault and the fix."""

    verdict: Literal["pass", "retry", "fail"]
    score: float
    engine: str
    request_id: str
    reasons: list[str]
    findings: list[Finding]
    checked: list[str]
    holds_secret: bool | None
    _nested: ClassVar = {"findings": Finding}
    _headline = ("verdict", "score", "reasons")

    @property
    def passed(self) -> bool:
        """Whether the draft passed."""
        return bool(self["verdict"] == "pass")


class Attempt(Record):
    """One request to a model, or one call of a function. `result` is `ok` or the class of its failure."""

    model: str
    draft: int
    role: Literal["draft", "escalation", "judge"]
    result: str
    hint_ms: int | None
    wait_ms: int
    start_ms: int
    duration_ms: int
    usage: Usage
    cost: float | None
    http_status: int | None
    error: str | None
    request_id: str | None
    _nested: ClassVar = {"usage": Usage}
    _headline = ("model", "draft", "result", "error", "duration_ms", "wait_ms")


class Wait(Record):
    """A wait before a request."""

    model: str
    cause: str
    start_ms: int
    duration_ms: int


class PassedOver(Record):
    """A model that was skipped when it was its turn."""

    model: str
    cause: str


class Draft(Record):
    """A draft that did not pass. Its text is left out, where it could pass for an answer."""

    draft: int
    model: str
    verdict: Verdict
    _nested: ClassVar = {"verdict": Verdict}


class ToolRecord(Record):
    """One tool call. An `unknown` one timed out or was interrupted, and may have taken effect."""

    name: str
    arguments: Any
    outcome: Literal["ran", "failed", "unknown"]
    tries: int
    replayed: bool
    duration_ms: int
    error: str | None


class Outcome(Record):
    """Everything that happened in one run. `stop` names what ended it; `name` is set on a pipeline's stages."""

    id: str
    status: Status
    output: str | None
    stop: str
    error: str | None
    verdict: Verdict | None
    model: str | None
    attempts: list[Attempt]
    waits: list[Wait]
    passed_over: list[PassedOver]
    returned: list[Draft]
    tools: list[ToolRecord]
    calls: int
    cached: bool
    usage: Usage
    cost: float | None
    duration_ms: int
    notes: list[str]
    stages: list[Outcome]
    name: str | None
    _nested: ClassVar = {
        "verdict": Verdict,
        "attempts": Attempt,
        "waits": Wait,
        "passed_over": PassedOver,
        "returned": Draft,
        "tools": ToolRecord,
        "usage": Usage,
    }
    _lists = ("notes", "stages")
    _headline = ("name", "status", "stop", "output", "calls")


Outcome._nested["stages"] = Outcome


class Event(Record):
    """Something that happened in a run. `type` says which other fields it has, and `str` gives a line for people."""

    __slots__ = ("_line",)
    type: str
    _nested: ClassVar = {"usage": Usage}

    def __init__(self, fields: Any = (), line: str = "") -> None:
        super().__init__(fields)
        self._line = line

    def __str__(self) -> str:
        return self._line

    if TYPE_CHECKING:
        __await__: ClassVar[None]

        def __getattr__(self, name: str) -> Any: ...
    else:
        # Read for each word of a stream, and `__getattr__` runs only after a failed look-up.
        type = property(itemgetter("type"))


class Brief(Record):
    """What an agent's `function` is told. `prompt` holds all the rest, with the evidence, as one text for a model."""

    task: str
    prompt: str
    draft: int
    previous: str | None
    feedback: list[str]
    last_error: str | None


class ToolRequest(Record):
    """A tool call that is about to run."""

    name: str
    arguments: dict[str, Any]


class ToolContext(Record):
    """Given to a tool's parameter of this type. `key` is the same for each try of one call: an idempotency key."""

    key: str
    attempt: int
