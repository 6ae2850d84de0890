"""A run as it happens."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from typing import TYPE_CHECKING, Generic, TypeVar

from ._errors import Invalid
from ._events import Event
from ._pump import Pump
from ._result import Result, result_of

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")


class Stream(Generic[T]):
    """The events of a run, for `for` or `async for`. The run starts when the first is asked for.

    A `text` event adds to the draft in hand, and a `restart` event discards it. The last event is `outcome`; after it,
    a run with no answer raises `RunError`. Use `with` or `async with` to cancel the run as soon as you stop reading.
    """

    def __init__(self, start: Callable[[], Pump], output_slot: int | None) -> None:
        self._start, self._output_slot = start, output_slot
        self._pump: Pump | None = None
        self._result: Result[T] | None = None

    @property
    def result(self) -> Result[T]:
        """The answer, once the stream has been read to its end."""
        if self._result is None:
            raise Invalid("this stream has given no answer; read it to its end first")
        return self._result

    def _begin(self) -> Pump:
        if self._pump is not None:
            raise Invalid("a stream can be read only once; start a new one")
        self._pump = self._start()
        return self._pump

    def __iter__(self) -> Iterator[Event]:
        return self._events()

    def __aiter__(self) -> AsyncIterator[Event]:
        return self._aevents()

    def _events(self) -> Generator[Event]:
        pump = self._begin()
        yield from pump.events()
        self._result = result_of(pump, self._output_slot)

    async def _aevents(self) -> AsyncGenerator[Event]:
        pump = self._begin()
        try:
            async for event in pump.aevents():
                yield event
        finally:
            pump.close()
        self._result = result_of(pump, self._output_slot)

    def close(self) -> None:
        """Cancels the run, if it is still going."""
        if self._pump is not None:
            self._pump.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Stream({self._result or ('not started' if self._pump is None else 'started')})"
