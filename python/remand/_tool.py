"""Functions that a model may call."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from ._callbacks import Callback, Permanent, name_of
from ._errors import Invalid
from ._image import Image
from ._json import as_text
from ._policy import time_limited
from ._records import ToolContext

if TYPE_CHECKING:
    from ._settings import Seconds
    from ._signature import Signature

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    """A function that a model may call; `@tool` makes one. Called directly, it raises `Timeout` at its timeout."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: Seconds | None = None,
        idempotent: bool = False,
    ) -> None:
        if not callable(function):
            raise Invalid(f"{function!r} is not a function; give a tool's options by name, as in @tool(timeout=10)")
        update_wrapper(self, function, updated=())
        self.function, self.timeout, self.idempotent = function, timeout, idempotent
        self.name, self._description = name or name_of(function), description

    @cached_property
    def _signature(self) -> Signature:
        """Read when it is first needed, so that hints may name what is defined further down."""
        from . import _signature

        try:
            return _signature.read(self.function)
        except Invalid as error:
            raise Invalid(f"tool `{self.name}`: {error}") from error.__cause__

    @property
    def description(self) -> str:
        """What the model is told of it: by default the docstring, without its parameters."""
        return self._description or self._signature.description

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of its arguments."""
        return self._signature.arguments.schema

    @cached_property
    def _direct(self) -> Callable[P, R]:
        return self.function if self.timeout is None else time_limited(self.function, self.name, self.timeout)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._direct(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool[..., R]:
        """Makes `@tool` work on methods."""
        if instance is None or not hasattr(self.function, "__get__"):
            return self
        method = self.function.__get__(instance, owner)
        return Tool(
            method, name=self.name, description=self._description, timeout=self.timeout, idempotent=self.idempotent
        )

    def __repr__(self) -> str:
        return f"Tool({self.name!r}, timeout={self.timeout}, idempotent={self.idempotent})"

    def _bind(self, slot: int) -> tuple[dict[str, Any], Callback]:
        from ._hints import faults_of

        function: Callable[..., Any] = self.function
        read, context_names = self._signature.arguments.read, self._signature.context_names

        def call(request: Any) -> Any:
            (arguments, context), deps = request
            try:
                arguments = read(arguments)
            except ValueError as error:
                raise Permanent(ValueError(f"invalid arguments: {'; '.join(faults_of(error))}")) from error
            return function(**arguments, **dict.fromkeys(context_names, ToolContext(context, deps)))

        spec = {
            "slot": slot,
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
            "defaults": self._signature.schema_with_defaults,
            "timeout": self.timeout,
            "idempotent": self.idempotent,
        }
        return spec, Callback("tool", function, call, _text_and_images, takes_deps=True)


def _text_and_images(value: Any) -> tuple[str, list[str]]:
    parts = value if isinstance(value, list | tuple) else [value]
    images = [part.url for part in parts if isinstance(part, Image)]
    if images:
        return "\n".join(as_text(part) for part in parts if not isinstance(part, Image)), images
    try:
        return as_text(value), []
    except (TypeError, ValueError):  # The tool has run, and must not be reported as failed.
        return str(value), []


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: Seconds | None = None,
    idempotent: bool = False,
) -> Tool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, timeout: Seconds | None = None, idempotent: bool = False
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Makes a sync or async function a tool. Its schema comes from its type hints and its docstring.

    In a run, an exception or a timeout goes back to the model as the call's result. An async tool is cancelled at its
    timeout; a blocking one cannot be, and the run goes on without it. Either way its outcome is unknown, and the model
    is told so. It is not started again with the same arguments while it still runs.

    Args:
        name: In place of the function's name.
        description: In place of its docstring.
        timeout: Seconds for one try, in place of the agent's `tool_timeout`.
        idempotent: Running a call twice does no harm, so a failed one is retried with backoff. Without this, a later
            draft or another model that repeats a call gets the recorded result.
    """
    return partial(Tool, **options) if function is None else Tool(function, **options)
