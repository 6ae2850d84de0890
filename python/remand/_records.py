"""What Remand reports: dicts, ready for `json.dumps`, whose keys also read as attributes."""

# `Status`, and each class down to its "End of the generated part", come from the Rust types in remand-core.
# Change those, and then run:
#
#     UPDATE_RECORDS=1 cargo test -p remand-server --test server python_records

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

if TYPE_CHECKING:
    import typing_extensions

    Deps = typing_extensions.TypeVar("Deps", default=Any)
else:
    Deps = TypeVar("Deps")

Status = Literal["accepted", "rejected", "review", "fallback", "failed"]


class Record(dict[str, Any]):
    """A dict whose keys read as attributes. A declared field that is absent reads as None, or as empty."""

    __slots__ = ()
    _nested: ClassVar[dict[str, type[Record]]] = {}
    # The fields that read as [], as False, as 0 and as {} when they are absent.
    _lists: ClassVar[tuple[str, ...]] = ()
    _flags: ClassVar[tuple[str, ...]] = ()
    _counts: ClassVar[tuple[str, ...]] = ()
    _maps: ClassVar[tuple[str, ...]] = ()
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
            if name in self._counts:
                return 0
            if name in self._maps:
                return {}
            if any(name in getattr(kind, "__annotations__", ()) for kind in type(self).__mro__):
                return [] if name in self._lists else False if name in self._flags else None
            raise AttributeError(f"{type(self).__name__} has no field {name!r}; it has {', '.join(self)}")

    def __repr__(self) -> str:
        shown = (f"{name}={self[name]!r}" for name in self._headline or self if self.get(name) is not None)
        return f"{type(self).__name__}({', '.join(shown)}{', ...' if self._headline else ''})"


class Usage(Record):
    """Tokens spent."""

    input_tokens: int
    """Tokens read, cached ones included."""
    output_tokens: int
    """Tokens written, reasoning included."""
    cached_tokens: int
    """The input tokens that came from the provider's prompt cache."""
    cache_write_tokens: int
    """The input tokens that were written to that cache."""
    reasoning_tokens: int
    """The output tokens that were reasoning."""
    _counts = ("cached_tokens", "cache_write_tokens", "reasoning_tokens")
    # End of the generated part.


class Totals(Record):
    """What an agent has spent on all its runs, whether they were accepted, rejected or cancelled."""

    calls: int
    input_tokens: int
    output_tokens: int


class Finding(Record):
    """The source and place of one reason."""

    check: str
    """The check that objected, such as `contains` or `grounding`."""
    rule: str
    """A fixed code for the kind of fault. It holds no content, so it is safe to store and count."""
    start: int | None
    """Where the fault begins in the draft, in Unicode code points."""
    end: int | None
    """Where the fault ends, exclusive."""
    evidence: str | None
    """For grounding, the nearest evidence."""
    # End of the generated part.


class Verdict(Record):
    """A decision on one draft, with the reasons for it."""

    verdict: Literal["pass", "retry", "fail"]
    """Pass, retry or fail."""
    score: float
    """From 0 to 1; higher is better."""
    engine: str
    """`llm` if a judge model was asked, else `deterministic`. A remote judge may use other names."""
    request_id: str
    """Names this judgement in logs and in the ledger."""
    reasons: list[str]
    """Each gives the place, the fault and the fix, since it becomes the next prompt."""
    findings: list[Finding]
    """Where each reason comes from, in the order of `reasons`."""
    checked: list[str]
    """What the draft was held to, such as `basics` and `grounding`."""
    holds_secret: bool
    """Whether the draft held a secret, and so must not be kept, shown or sent on."""
    _nested: ClassVar = {"findings": Finding}
    _flags = ("holds_secret",)
    # End of the generated part.
    _headline = ("verdict", "score", "reasons")

    @property
    def passed(self) -> bool:
        """Whether the draft passed."""
        return bool(self["verdict"] == "pass")


class Attempt(Record):
    """One request to a model, or one launch of a command or function."""

    model: str
    """Who was asked, as `provider/model`."""
    draft: int
    """The draft that it worked on or judged, from 1."""
    role: Literal["draft", "escalation", "judge"]
    """What it was for."""
    result: str
    """How it ended: `ok`, `cancelled` or the class of its failure."""
    hint_ms: int | None
    """The provider's usable wait hint."""
    wait_ms: int
    """The wait that followed it."""
    start_ms: int
    """When it was sent, counted from the start of the run."""
    duration_ms: int
    """How long it took."""
    usage: Usage
    """Tokens spent on it."""
    cost: float | None
    """Their price, where the provider's table has one."""
    http_status: int | None
    """The HTTP status of a failure."""
    error: str | None
    """What went wrong, in the provider's words."""
    request_id: str | None
    """The provider's own id for a failed request, for its support desk."""
    _nested: ClassVar = {"usage": Usage}
    # End of the generated part.
    _headline = ("model", "draft", "result", "error", "duration_ms", "wait_ms")


class Wait(Record):
    """A wait before a request."""

    model: str
    """The model that was waited for."""
    cause: str
    """Why."""
    start_ms: int
    """When it began, counted from the start of the run."""
    duration_ms: int
    """How long it lasted."""
    # End of the generated part.


class PassedOver(Record):
    """A model that was skipped when it was its turn."""

    model: str
    """Its name."""
    cause: str
    """What it was resting after or held by, or the limit that its turn would have passed."""
    # End of the generated part.


class Draft(Record):
    """A draft that did not pass. Its JSON leaves out the text, which could be mistaken for an answer."""

    draft: int
    """Its number, from 1."""
    model: str
    """Who wrote it."""
    verdict: Verdict
    """Why it did not pass."""
    _nested: ClassVar = {"verdict": Verdict}
    # End of the generated part.


class ToolRecord(Record):
    """One tool call that a model asked for."""

    name: str
    """The tool's name."""
    arguments: Any
    """The arguments, or their text if they were not JSON."""
    outcome: Literal["ran", "failed", "unknown"]
    """How it ended. An `unknown` call timed out or was interrupted, and may have taken effect."""
    tries: int
    """How often the tool was started: 0 if the call was refused or replayed."""
    replayed: bool
    """Whether it had run earlier, so that the model was told that result and the tool was not started."""
    asked_ms: int
    """When the model asked for it, counted from the start of the run."""
    duration_ms: int
    """How long it took."""
    error: str | None
    """What went wrong."""
    # End of the generated part.


class Outcome(Record):
    """Everything that happened in one run."""

    id: str
    """Names the run in logs and in the ledger."""
    status: Status
    """How it ended."""
    output: str | None
    """The accepted answer or the `fallback_answer`, and never a rejected draft."""
    stop: str
    """What ended it."""
    error: str | None
    """Why there is no accepted answer, in words, with each model's last error."""
    verdict: Verdict | None
    """The verdict on the last draft that was judged."""
    model: str | None
    """The model that wrote the accepted answer."""
    attempts: list[Attempt]
    """Every request, in order."""
    waits: list[Wait]
    """Every wait before a request, in order."""
    passed_over: list[PassedOver]
    """The models that were skipped when it was their turn."""
    returned: list[Draft]
    """The drafts that the judge did not pass, in order."""
    tools: list[ToolRecord]
    """Every tool call, in order."""
    calls: int
    """How many requests were made."""
    cached: bool
    """Whether the answer came from the cache."""
    queued: bool
    """Whether it waits for a person. The status is then `review`, or `fallback` with a `fallback_answer`."""
    joins: int
    """How often a live stream went on with another request's reply."""
    usage: Usage
    """Tokens spent on all requests."""
    cost: float | None
    """Their price, where the provider's table has one."""
    duration_ms: int
    """The time from start to end."""
    notes: list[str]
    """What else the caller should know, such as a trim."""
    stages: list[Outcome]
    """For a pipeline, each stage that ran. The attempts, tools and totals above then cover them all."""
    metadata: dict[str, Any]
    """The caller's own labels."""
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
    _flags = ("queued",)
    _counts = ("joins",)
    _maps = ("metadata",)
    # End of the generated part.
    name: str | None
    """The agent's name, in a stage of a pipeline."""
    _headline = ("name", "status", "stop", "output", "calls")


Outcome._nested["stages"] = Outcome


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


class _Context(Record, Generic[Deps]):
    deps: Deps
    """What the run was given as `deps`. It is no key of the dict, since it need not be JSON."""

    def __init__(self, fields: Any = (), /, deps: Any = None, **more: Any) -> None:
        super().__init__(fields, **more)
        self.deps = deps


class ToolContext(_Context[Deps]):
    """Given to a tool's parameter of this type. `key` is the same for each try of one call: an idempotency key."""

    key: str
    attempt: int


class CheckContext(_Context[Deps]):
    """Given to a check that takes a second argument. `evidence` includes what `ground_on_tools` adds."""

    draft: str
    task: str
    evidence: list[str]
