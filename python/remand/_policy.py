"""Runs your own functions in Remand's loop, as agents whose drafts a function writes."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar, overload

from . import _native
from ._callbacks import Callback, Permanent, is_async, name_of, new_slot
from ._errors import Invalid, RunError, Timeout
from ._json import dumps
from ._pump import Pump
from ._records import Outcome, Verdict
from ._settings import Criteria, Evidence, Limits, Options, Seconds
from ._spec import Spec

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
R = TypeVar("R")
Retryable = type[Exception] | tuple[type[Exception], ...] | Callable[[Exception], bool]


class Loop:
    """A function agent that is given its function anew for each run."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._spec = spec = Spec()
        spec.set_settings(settings)
        self.slot = spec.fields["function"] = new_slot()
        self._stages = [_native.Agent(dumps(spec.fields))]

    def start(self, task: str, draft: Callback, *, keeps_drafts: bool = False) -> Pump:
        callbacks = {**self._spec.callbacks, self.slot: draft}
        extras = dumps({"keeps_drafts": True}) if keeps_drafts else None
        return Pump(_native.run(self._stages, task, extras), callbacks, needs_threads=self._spec.is_timed)


class PolicyResult(NamedTuple):
    """`output` is None unless it passed. `attempts` is the number of drafts that were judged."""

    output: Any
    verdict: Verdict
    attempts: int


def _start(task: str, produce: Callable[[str, list[str]], object], **settings: Any) -> tuple[Pump, int]:
    if settings.get("fallback_answer") is not None:
        raise Invalid("run_with_policy takes no `fallback_answer`; its output is None unless it passed")
    loop = Loop(settings)
    draft = Callback("draft", produce, lambda brief: produce(brief["task"], brief["feedback"]))
    return loop.start(task, draft), loop.slot


def _finish(pump: Pump, slot: int) -> PolicyResult:
    outcome = Outcome(json.loads(pump.done.json))
    if outcome.verdict is None or pump.done.ending not in ("accepted", "rejected"):
        raise pump.error()
    if outcome.output is None:
        return PolicyResult(None, outcome.verdict, len(outcome.returned))
    # An object was judged as its JSON, and is returned as itself.
    value = pump.values.get(slot) if outcome.model == "function" else None
    output = outcome.output if value is None or isinstance(value, str) else value
    return PolicyResult(output, outcome.verdict, len(outcome.returned) + 1)


def run_with_policy(
    task: str,
    produce: Callable[[str, list[str]], object],
    evidence: Evidence = None,
    criteria: Criteria = None,
    max_attempts: int | None = None,
    **settings: Unpack[Options],
) -> PolicyResult:
    """Calls `produce(task, feedback)`, sync or async, until the judge passes what it returns.

    `feedback` is the list of reasons against the last draft, and empty at first. An exception is retried with backoff.

    Args:
        max_attempts: Drafts judged. Default: 3.
        **settings: Any setting, such as `checks`, `retries` or `deadline`.

    Returns:
        `(output, verdict, attempts)`, where `output` is None unless it passed.

    Raises:
        Failed: `produce` kept raising, time ran out, or the judge could not decide.
    """
    pump, slot = _start(task, produce, evidence=evidence, criteria=criteria, max_attempts=max_attempts, **settings)
    return _finish(pump.block(), slot)


async def arun_with_policy(
    task: str,
    produce: Callable[[str, list[str]], object],
    evidence: Evidence = None,
    criteria: Criteria = None,
    max_attempts: int | None = None,
    **settings: Unpack[Options],
) -> PolicyResult:
    """As `run_with_policy`, without blocking the event loop."""
    pump, slot = _start(task, produce, evidence=evidence, criteria=criteria, max_attempts=max_attempts, **settings)
    return _finish(await pump.wait(), slot)


@overload
def retry(function: Callable[P, R], /, *, on: Retryable = Exception, **limits: Unpack[Limits]) -> Callable[P, R]: ...
@overload
def retry(*, on: Retryable = Exception, **limits: Unpack[Limits]) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def retry(function: Any = None, /, *, on: Retryable = Exception, **limits: Any) -> Any:
    """Retries a sync or async function that raises, with an agent's backoff and limits.

    The function's value is returned as it is. When the tries run out, its last exception is raised unchanged, or
    `Timeout` if the last try was cut off. An error of openai, anthropic, httpx or requests is read as a provider's
    reply: its wait is kept, and a spent quota or a bad request is not retried.

    Two tries never overlap. If one outlives its `timeout`, as a blocking function does, the next waits for it in place
    of starting again, and takes its value.

    Args:
        on: The exceptions to retry: a class, a tuple of classes, or a function that says whether.
        **limits: `retries` (2), `backoff` (1), `max_wait` (120), `timeout`, `deadline` (1800), `debug`, `on_event`.
    """
    if unknown := limits.keys() - Limits.__annotations__.keys():
        raise Invalid(f"retry takes no `{min(unknown)}`; it takes on, {', '.join(Limits.__annotations__)}")
    if function is None:
        return partial(retry, on=on, **limits)
    if not callable(function) or (isinstance(function, type) and issubclass(function, BaseException)):
        raise Invalid("give retry's options by name, as in @retry(on=ConnectionError, retries=3)")
    from inspect import isasyncgenfunction, isgeneratorfunction

    if isgeneratorfunction(function) or isasyncgenfunction(function):
        raise Invalid(f"`{name_of(function)}` is a generator, which cannot take back what it gave; return a list")
    # Each try is one call, so `retries` alone is the count that bounds them.
    return _retrying(function, Loop({"max_calls": 2**32 - 1, **limits}), on, Pump.error)


def time_limited(function: Callable[..., Any], name: str, timeout: Seconds) -> Any:
    """One try of a tool that is called directly."""

    def timed_out(pump: Pump) -> RunError:
        message = f"The tool `{name}` timed out after {timeout} s. It may have taken effect."
        return Timeout(message, pump.error().outcome)

    return _retrying(function, Loop({"retries": 0, "timeout": timeout, "deadline": timeout * 2}), (), timed_out)


def _retrying(function: Any, loop: Loop, on: Retryable, timed_out: Callable[[Pump], RunError]) -> Any:
    def classify(error: Exception) -> Exception:
        is_retried = isinstance(error, on) if isinstance(on, type | tuple) else on(error)
        return error if is_retried else Permanent(error)

    def start(call: Callable[[], Any]) -> Pump:
        # The judge is given a placeholder, since any return value is a success, even None.
        return loop.start("call", Callback("draft", function, lambda _: call(), lambda _: "done", classify))

    def finish(pump: Pump) -> Any:
        if pump.done.output is not None:
            return pump.values[loop.slot]
        # What a try raises after it was cut off is not why it failed.
        was_cut_off = any(attempt.result == "timeout" for attempt in pump.error().outcome.attempts[-1:])
        raise (None if was_cut_off else pump.errors.pop(loop.slot, None)) or timed_out(pump)

    def blocking(*args: Any, **kwargs: Any) -> Any:
        call = partial(function, *args, **kwargs)
        return finish(start(lambda: _refuse_awaitable(call(), function)).block())

    async def waiting(*args: Any, **kwargs: Any) -> Any:
        return finish(await start(partial(function, *args, **kwargs)).wait())

    return wraps(function)(waiting if _is_async_within(function) else blocking)


def _is_async_within(function: Any) -> bool:
    """The SDKs wrap their async methods in plain functions."""
    from inspect import unwrap

    return is_async(function) or is_async(unwrap(function))


def _refuse_awaitable(value: Any, function: object) -> Any:
    if isinstance(value, Awaitable) and hasattr(value, "close"):
        value.close()
        raise Invalid(f"`{name_of(function)}` returned a coroutine; make it an `async def` that awaits it")
    return value
