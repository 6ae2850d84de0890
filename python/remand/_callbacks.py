"""The user's callables, in the shapes that a run asks for."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from ._errors import Fail, Invalid, Retry, RunError
from ._events import Event
from ._json import as_text
from ._records import Brief

Role = Literal["tool", "draft", "check", "inline"]

_slots = itertools.count(1)


def new_slot() -> int:
    return next(_slots)


def is_async(function: object) -> bool:
    from inspect import iscoroutinefunction

    return iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)


def name_of(function: object) -> str:
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


class Callback:
    """`call` takes the run's JSON value, and `encode` makes a JSON value of its result.

    `classify` may mark an error as permanent. If it `takes_deps`, `call` gets that value and the run's `deps`.

    An `inline` callback, or one that only makes a coroutine, is quick enough to need no thread.
    """

    __slots__ = ("call", "classify", "encode", "function", "is_quick", "role", "takes_deps")
    # The exceptions that are read as if they had been returned.
    answers: ClassVar[tuple[type[Exception], ...]] = ()

    def __init__(
        self,
        role: Role,
        function: object,
        call: Callable[[Any], Any],
        encode: Callable[[Any], Any] = as_text,
        classify: Callable[[Exception], Exception] | None = None,
        *,
        takes_deps: bool = False,
    ) -> None:
        if not callable(function):
            raise Invalid(f"{function!r} is not a function; pass the function itself, without calling it")
        self.role, self.function, self.call, self.encode, self.classify = role, function, call, encode, classify
        self.takes_deps = takes_deps
        self.is_quick = role == "inline" or is_async(function)


def drafter(function: Callable[[Brief], object]) -> Callback:
    return Callback("draft", function, lambda brief: function(Brief(brief)))


def hook(function: Callable[[Event], object]) -> Callback:
    return Callback("inline", function, function)


class Permanent(Exception):
    """Wraps an exception that is not to be retried."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def describe(error: BaseException, role: Role) -> dict[str, Any]:
    """The facts about an exception. The native module decides what to do about it."""
    cause = error.error if isinstance(error, Permanent) else error
    is_own = isinstance(cause, Fail | Retry)
    message = str(cause) if is_own else ": ".join(filter(None, [type(cause).__name__, str(cause)]))
    if role == "tool" and any(kind.__name__.startswith(("Timeout", "Cancelled")) for kind in type(cause).__mro__):
        return {"kind": "unknown", "message": message}
    # A run inside a run has had its own retries, and more would multiply them.
    if isinstance(error, Permanent | Fail | RunError | Invalid):
        return {"kind": "permanent", "message": message}
    wait = getattr(error, "retry_after", None)
    if isinstance(wait, int | float):
        return {"kind": "transient", "message": message, "retry_after": min(max(0.0, wait), 1e9)}
    return _http_reply(error, message) or {"kind": "transient", "message": message}


def _http_reply(error: BaseException, message: str) -> dict[str, Any] | None:
    """As carried by the errors of openai, anthropic, httpx and requests."""
    response: Any = getattr(error, "response", None)
    status = getattr(response, "status_code", None)
    if not isinstance(status, int) or not 400 <= status <= 599:
        return None
    try:
        headers = [(str(name), str(value)) for name, value in response.headers.items()]
    except AttributeError:
        headers = []
    try:
        body = str(response.text)
    except Exception:  # A streamed body that nobody read.
        body = ""
    return {"kind": "http", "message": message, "status": status, "headers": headers, "body": body}
