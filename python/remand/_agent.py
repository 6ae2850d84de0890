"""The main classes: an agent, its conversations, and pipelines of agents."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from . import _callbacks, _checks, _native
from ._callbacks import Callback, new_slot
from ._errors import Invalid
from ._file import File, document
from ._image import Image
from ._json import as_plain, dumps, messages_json
from ._pump import Pump
from ._records import Brief, ToolRequest, Totals
from ._result import Result, result_of
from ._settings import Criteria, Evidence, RunSettings, Settings
from ._spec import Spec, is_timed
from ._stream import Stream
from ._tool import Tool

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
U = TypeVar("U")
# Its items are dicts, or the messages of an SDK.
Task = str | Iterable[object]
Picture = Image | str | bytes | os.PathLike[str]


_FOR_AGENTS = ("tools", "approve", "function", "providers", "pools", "config", "name")


class RunOptions(RunSettings, total=False):
    """What one run adds to its agent's settings, or changes in them."""

    evidence: Evidence
    criteria: Criteria
    max_attempts: int | None
    images: Picture | Sequence[Picture] | None
    files: File | Sequence[File] | None
    metadata: Mapping[str, object] | None
    deps: object


class AgentOptions(Settings, total=False):
    """The settings, and the functions that an agent may be given."""

    tools: Iterable[Callable[..., Any]] | None
    approve: Callable[[ToolRequest], object] | None
    function: Callable[[Brief], object] | None


class _Runner(Generic[T]):
    _launch: Callable[[str, str | None], _native.Task]
    _callbacks: Mapping[int, Callback]
    _output_slot: int | None
    _output_hint: Any
    _is_timed: bool

    @overload
    async def run(self, task: Task, *, output: None = None, **options: Unpack[RunOptions]) -> Result[T]: ...
    @overload
    async def run(self, task: Task, *, output: type[U], **options: Unpack[RunOptions]) -> Result[U]: ...
    @overload
    async def run(self, task: Task, *, output: object, **options: Unpack[RunOptions]) -> Result[Any]: ...
    async def run(self, task: Task, **options: Any) -> Result[Any]:
        """Gets an answer that passed. Cancelling this cancels its request, its commands and its async tools.

        Args:
            task: What to do, or a history of OpenAI-format messages that ends with the user's or with tool results.
            output: The answer's type or JSON Schema, for an agent that has none of its own.
            evidence: Texts or records that the answer must rest on, beside the agent's.
            criteria: Requirements in plain words, beside the agent's.
            checks: Dicts or functions, beside the agent's.
            images: URLs, paths or bytes to show with the task.
            files: PDFs for the model to read, as paths, bytes or URLs.
            on_event: Called with each `Event` of this run.
            metadata: Labels such as a user's id, for the outcome, the ledger, the log and the span.
            deps: Any value, for `ToolContext.deps` and `CheckContext.deps`.
            **settings: Any setting but `redis`, `ledger` and `mcp`, in place of the agent's. None leaves it as it is.

        Raises:
            Rejected: The judge passed no draft.
            Failed: No model, time or judge was to be had. If it was time, this is a `Timeout`.
            Invalid: The run could not start.
        """
        start, output_slot = self._prepare(task, options)
        return result_of(await start().wait(), output_slot)

    @overload
    def run_sync(self, task: Task, *, output: None = None, **options: Unpack[RunOptions]) -> Result[T]: ...
    @overload
    def run_sync(self, task: Task, *, output: type[U], **options: Unpack[RunOptions]) -> Result[U]: ...
    @overload
    def run_sync(self, task: Task, *, output: object, **options: Unpack[RunOptions]) -> Result[Any]: ...
    def run_sync(self, task: Task, **options: Any) -> Result[Any]:
        """As `run`, but blocks. It works from any thread, and inside a running event loop."""
        start, output_slot = self._prepare(task, options)
        return result_of(start().block(), output_slot)

    @overload
    def stream(self, task: Task, *, output: None = None, **options: Unpack[RunOptions]) -> Stream[T]: ...
    @overload
    def stream(self, task: Task, *, output: type[U], **options: Unpack[RunOptions]) -> Stream[U]: ...
    @overload
    def stream(self, task: Task, *, output: object, **options: Unpack[RunOptions]) -> Stream[Any]: ...
    def stream(self, task: Task, **options: Any) -> Stream[Any]:
        """As `run`, but gives the events as they happen, the text included."""
        return Stream(*self._prepare(task, options, is_streamed=True))

    def _prepare(
        self, task: Task, options: dict[str, Any], *, is_streamed: bool = False
    ) -> tuple[Callable[[], Pump], int | None]:
        if not (options or is_streamed) and isinstance(task, str) and not isinstance(self, Pipeline):
            callbacks, needs_threads = self._callbacks, self._is_timed
            return lambda: Pump(self._launch(task, None), callbacks, needs_threads=needs_threads), self._output_slot
        is_history, deps = not isinstance(task, str), options.pop("deps", None)
        if is_history and isinstance(self, Chat):
            raise Invalid("a chat keeps its own history; give it a string, or give the messages to the agent")
        text, spec = task if isinstance(task, str) else messages_json(task), _extras(options)
        if spec.output_slot and self._output_slot:
            raise Invalid("this agent has its own `output`; give it to the agent or to each run, and not to both")
        extras = dumps({**spec.fields, "is_streamed": is_streamed, "is_history": is_history})

        def start() -> Pump:
            needs_threads = self._is_timed or spec.is_timed
            pump = Pump(self._launch(text, extras), {**self._callbacks, **spec.callbacks}, needs_threads=needs_threads)
            pump.history, pump.deps = text if is_history else "[]", deps
            pump.output_hint = spec.output_hint if spec.output_slot else self._output_hint
            pump.is_group = isinstance(self, Pipeline) and len(self.stages) > 1
            return pump

        return start, spec.output_slot or self._output_slot


def _extras(options: dict[str, Any]) -> Spec:
    spec, take = Spec(), options.pop
    spec.set_terms(take("evidence", None), take("criteria", None), take("checks", None), take("output", None))
    spec.set_function("on_event", _callbacks.hook, take("on_event", None))
    if (images := take("images", None)) is not None:
        spec.fields["images"] = [Image(image).url for image in _listed(images)]
    if (files := take("files", None)) is not None:
        spec.fields["files"] = [document(file) for file in _listed(files)]
    if (metadata := take("metadata", None)) is not None:
        if not isinstance(metadata, Mapping):
            raise Invalid(f'`metadata` is a {type(metadata).__name__}; give a dict, such as {{"user": "u7"}}')
        spec.fields["metadata"] = as_plain(metadata)
    if options:
        if name := next((name for name in options if name in _FOR_AGENTS), None):
            raise Invalid(f"a run takes no `{name}`; give it to the Agent")
        spec.fields["settings"], spec.is_timed = options, is_timed(options)
    return spec


def _listed(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray) else [value]


class Agent(_Runner[T]):
    """A model, a command or a function, with the limits and the checks that its answers are held to.

    It keeps no history, so many tasks and threads may use one at once. Making one sends no request.

    Args:
        output: The answer's type, such as a dataclass, a TypedDict or a pydantic model, or a JSON Schema.
        tools: Functions that the model may call, plain or made with `@tool`.
        approve: Asked before each tool call. True allows it; anything else refuses it, a string with that reason.
        function: Drafts in place of a model. It is given a `Brief`.
        on_event: Called with each `Event` of every run. It should be quick, and its exception ends the run.
        providers: Providers of your own by name, such as `{"lab": {"base_url": "http://127.0.0.1:8000/v1"}}`.
        pools: Equal models under one name, such as `{"main": {"models": ["east/qwen", "west/qwen"]}}`.
        config: A `remand.toml` to start from. With it, `name` picks one of the file's agents.
        **settings: Any setting, such as `model`, `fallback`, `retries`, `timeout`, `checks` or `cache`.

    Raises:
        Invalid: A setting, a check or a tool cannot be used, or a model is unknown or lacks its key.
    """

    @overload
    def __init__(self: Agent[str], *, output: None = None, **settings: Unpack[AgentOptions]) -> None: ...
    @overload
    def __init__(self, *, output: type[T], **settings: Unpack[AgentOptions]) -> None: ...
    @overload
    def __init__(self: Agent[Any], *, output: object, **settings: Unpack[AgentOptions]) -> None: ...
    def __init__(self, *, output: object = None, **settings: Any) -> None:
        spec = Spec()
        tools = settings.pop("tools", None) or ()
        self.tools = tuple(tool if isinstance(tool, Tool) else Tool(tool) for tool in _listed(tools))
        for tool in self.tools:
            slot = new_slot()
            described, spec.callbacks[slot] = tool._bind(slot)
            spec.fields.setdefault("tools", []).append(described)
        spec.set_function("approve", _checks.approver, settings.pop("approve", None))
        spec.set_function("function", _callbacks.drafter, settings.pop("function", None))
        spec.set_settings(settings, output)

        self.name: str | None = settings.get("name")
        self._native = _native.Agent(dumps(spec.fields))
        self._launch = partial(_native.run, [self._native])
        self._callbacks, self._output_slot, self._is_timed = spec.callbacks, spec.output_slot, spec.is_timed
        self._output_hint = spec.output_hint

    @property
    def models(self) -> list[str]:
        """The names of its model and its fallbacks."""
        return self._native.models()

    @property
    def usage(self) -> Totals:
        """The requests and tokens of all its runs so far."""
        return Totals(zip(("calls", "input_tokens", "output_tokens"), self._native.totals(), strict=True))

    def chat(self, saved: str | None = None) -> Chat[T]:
        """A conversation, which keeps its history. `saved` is one that `Chat.save` wrote, for any agent."""
        return Chat(self, saved)

    def __repr__(self) -> str:
        parts = {"name": self.name, "models": self.models, "tools": [tool.name for tool in self.tools]}
        return f"Agent({', '.join(f'{name}={value!r}' for name, value in parts.items() if value)})"


class Chat(_Runner[T]):
    """Runs that each see the ones before. Runs that are started together take turns.

    The history holds tasks, tool calls and accepted answers. A run that is rejected, fails or is cancelled leaves no
    draft in it, but does leave the record of the tools that it called.
    """

    def __init__(self, agent: Agent[T], saved: str | None = None) -> None:
        self.agent = agent
        self._native = _native.Chat(agent._native)
        self._launch = self._native.run
        self._callbacks, self._output_slot, self._is_timed = agent._callbacks, agent._output_slot, agent._is_timed
        self._output_hint = agent._output_hint
        if saved is not None:
            self._native.load(saved)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """A copy of the whole history. Trimming changes requests, never this."""
        messages: list[dict[str, Any]] = json.loads(self._native.messages())
        return messages

    def save(self) -> str:
        """The history as JSON, in no provider's format."""
        return self._native.save()

    def clear(self) -> None:
        """Forgets the history."""
        self._native.clear()

    def __repr__(self) -> str:
        return f"Chat({self.agent!r})"


class Pipeline(_Runner[T]):
    """Agents in a row; `pipeline` makes one. `result.outcome.stages` lists each stage that ran."""

    def __init__(self, stages: Sequence[Agent[Any]]) -> None:
        if not stages or not all(isinstance(stage, Agent) for stage in stages):
            raise Invalid("a pipeline is one agent or more, as in pipeline(planner, writer)")
        self.stages = tuple(stages)
        self._launch = partial(_native.run, [stage._native for stage in stages])
        self._callbacks = {slot: callback for stage in stages for slot, callback in stage._callbacks.items()}
        self._output_slot, self._output_hint = stages[-1]._output_slot, stages[-1]._output_hint
        self._is_timed = any(stage._is_timed for stage in stages)

    def __repr__(self) -> str:
        return f"pipeline({', '.join(map(repr, self.stages))})"


def pipeline(*stages: Agent[Any]) -> Pipeline[Any]:
    """Agents in a row, each given the accepted answer of the one before. A stage that is not accepted ends it.

    Each stage has its own limits. A run's evidence goes to every stage, and its criteria and checks to the last.
    """
    return Pipeline(stages)


def clear_cache() -> None:
    """Forgets every cached answer of every agent in this process."""
    _native.clear_cache()
