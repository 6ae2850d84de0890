"""The message pump: reads one run's messages on its caller's thread or loop, and starts the callbacks they ask for."""

from __future__ import annotations

import contextlib
import contextvars
import json
import threading
from collections.abc import AsyncGenerator, Awaitable, Generator, Mapping
from functools import cache, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from . import _telemetry
from ._callbacks import Callback, Permanent, describe
from ._errors import Failed, Invalid, Rejected, RunError, Timeout
from ._events import BaseEvent, TextEvent, event_of
from ._native import Message, Task
from ._records import Outcome

if TYPE_CHECKING:
    import asyncio

    from typing_extensions import Self

# Seconds that a cancelled callback gets to clean up before its caller goes on.
_GRACE = 1.0
_ERRORS: dict[str, type[RunError]] = {"rejected": Rejected, "timeout": Timeout, "failed": Failed}
# What the reader of a stream or of an HTTP reply is given.
_OUTPUTS = (BaseEvent, Message.Chunk, Message.Reply)
_encode = json.JSONEncoder(ensure_ascii=False).encode


@cache
def _loops() -> ModuleType:
    """Importing asyncio takes longer than all of Remand, so it waits until it is needed."""
    from . import _loops

    return _loops


def error_of(done: Message.Done) -> RunError:
    outcome = Outcome(json.loads(done.json))
    error = _ERRORS[done.ending](outcome.error or outcome.stop, outcome)
    error.new_messages = json.loads(done.messages or "[]")
    return error


class Pump:
    """Leaving any of `block`, `wait`, `events` and `aevents`, by whatever way, cancels what is left of the run."""

    done: Message.Done
    # What a run may set: its history as JSON, the value for its tools and checks, its output type, and whether it is
    # made of several runs.
    history = "[]"
    deps: Any = None
    output_hint: Any = None
    is_group = False

    def __init__(self, task: Task, callbacks: Mapping[int, Callback], *, needs_threads: bool = False) -> None:
        self._task, self._callbacks, self._span = task, callbacks, task.span
        # A blocking callback needs its own thread if the caller is an event loop, or has a time limit to keep.
        self._needs_threads = needs_threads
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_async = False
        self._is_closed = False
        # The calls that are running, and have not been asked to stop.
        self._open: set[int] = set()
        self._children: dict[int, asyncio.Future[Any]] = {}
        self._fatal: BaseException | None = None
        # By slot, how the latest call ended. Tools are left out.
        self.values: dict[int, Any] = {}
        self.errors: dict[int, BaseException] = {}

    def block(self) -> Self:
        try:
            message = self._task.wait()
        except BaseException:
            self.close()
            raise
        if type(message) is Message.Done:
            self.done = message
        else:
            for _ in self.events(message):
                pass
        return self

    async def wait(self) -> Self:
        loop = self._join_loop()
        try:
            message = await _loops().next_message(self._task, loop)
        except BaseException:
            self.close()
            raise
        if type(message) is Message.Done:
            self.done = message
        else:
            async for _ in self.aevents(message):
                pass
        return self

    def events(self, first: Message | None = None) -> Generator[Any]:
        try:
            message = first or self._task.wait()
            while not isinstance(message, Message.Done):
                output = self._read(message)
                if isinstance(output, _OUTPUTS):
                    yield output
                elif output is not None:
                    self._await_in_background(output)
                message = self._task.wait()
            self._end(message)
        finally:
            self.close()

    async def aevents(self, first: Message | None = None) -> AsyncGenerator[Any]:
        import asyncio

        loop, next_message = self._join_loop(), _loops().next_message
        try:
            message = first or await next_message(self._task, loop)
            while not isinstance(message, Message.Done):
                output = self._read(message)
                if isinstance(output, _OUTPUTS):
                    yield output
                elif output is not None:
                    await output
                message = await next_message(self._task, loop)
            self._end(message)
        finally:
            self.close()
            if self._children and not loop.is_closed():
                await asyncio.wait(list(self._children.values()), timeout=_GRACE)

    def close(self) -> None:
        self._is_closed = True
        self._task.cancel()
        if self._span is not None:
            self._end_span()
        for id in list(self._open):
            self._cancel(id)

    def error(self) -> RunError:
        """Why there is no answer, caused by the last exception of a function or a check."""
        error = error_of(self.done)
        error.__cause__ = next(reversed(self.errors.values()), None)
        return error

    def _end_span(self) -> None:
        with contextlib.suppress(RuntimeError):  # The run belongs to a parent process.
            while (message := self._task.take()) is not None:
                if isinstance(message, Message.Span):
                    self._record(message)
        span, self._span = self._span, None
        span.end()

    def _record(self, message: Message.Span) -> None:
        (_telemetry.add_child if self.is_group else _telemetry.fill)(self._span, json.loads(message.json))

    def _end(self, done: Message.Done) -> None:
        if self._fatal is not None:
            raise self._fatal
        self.done = done

    def _join_loop(self) -> asyncio.AbstractEventLoop:
        loop: asyncio.AbstractEventLoop = _loops().asyncio.get_running_loop()
        self._loop, self._is_async, self._needs_threads = loop, True, True
        return loop

    def _read(self, message: Message) -> Any:
        """Returns one of `_OUTPUTS`, or the work of an async hook."""
        if self._fatal is not None:
            raise self._fatal
        if isinstance(message, Message.Text):
            text = message.text
            event = TextEvent({"type": "text", "text": text, "unjudged": message.unjudged}, text)
            return self._dispatch(message.slot, event)
        if isinstance(message, Message.Event):
            return self._dispatch(message.slot, event_of(json.loads(message.json), message.line, self.output_hint))
        if isinstance(message, Message.Chunk | Message.Reply):
            return message
        if isinstance(message, Message.Call):
            with contextlib.nullcontext() if self._span is None else _telemetry.current(self._span):
                self._start(message.id, message.slot, json.loads(message.json))
        elif isinstance(message, Message.Log):
            _telemetry.log(message.level, message.json)
        elif isinstance(message, Message.Span):
            self._record(message)
        elif isinstance(message, Message.Cancel):
            self._cancel(message.id)
        elif isinstance(message, Message.Invalid):
            raise Invalid(message.message)
        elif isinstance(message, Message.Cancelled):
            raise Invalid("this run was closed; start a new one")
        else:
            raise RuntimeError("Remand panicked, which is a bug; its message is on stderr")
        return None

    def _dispatch(self, slot: int | None, event: BaseEvent) -> BaseEvent | Awaitable[Any] | None:
        if slot is None:
            return event
        output = self._callbacks[slot].call(event)
        return output if isinstance(output, Awaitable) else None

    def _start(self, id: int, slot: int, argument: Any) -> None:
        callback = self._callbacks[slot]
        argument = (argument, self.deps) if callback.takes_deps else argument
        self._open.add(id)
        self.values.pop(slot, None)
        self.errors.pop(slot, None)
        if callback.is_quick or not (self._needs_threads or callback.role == "tool"):
            return self._call(id, slot, argument)
        # A daemon and no pool: a blocking call cannot be cancelled, and must hold up neither the next nor the exit.
        call = partial(contextvars.copy_context().run, self._call, id, slot, argument)
        threading.Thread(target=call, name=f"remand-{callback.role}", daemon=True).start()

    def _call(self, id: int, slot: int, argument: Any) -> None:
        try:
            value = self._callbacks[slot].call(argument)
        except BaseException as error:
            return self._settle(id, slot, None, error)
        if isinstance(value, Awaitable):
            self._on_loop(self._spawn, id, slot, value)
        else:
            self._settle(id, slot, value, None)

    def _on_loop(self, action: Any, *arguments: Any) -> None:
        context = contextvars.copy_context()
        if not self._is_async:
            loops = _loops()
            self._loop = self._loop or loops.background()
            context.run(loops.depth.set, loops.depth.get() + 1)
        assert self._loop is not None
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(action, *arguments, context=context)

    def _spawn(self, id: int, slot: int, work: Awaitable[Any]) -> None:
        import asyncio

        def finish(child: asyncio.Future[Any]) -> None:
            del self._children[id]
            try:
                value = child.result()
            except BaseException as error:
                self._settle(id, slot, None, error)
            else:
                self._settle(id, slot, value, None)

        self._children[id] = child = asyncio.ensure_future(work)
        child.add_done_callback(finish)
        if id not in self._open:
            child.cancel()

    def _await_in_background(self, work: Awaitable[Any]) -> None:
        import asyncio

        async def wait() -> None:
            depth.set(depth.get() + 1)
            await work

        depth = _loops().depth
        asyncio.run_coroutine_threadsafe(wait(), _loops().background()).result()

    def _cancel(self, id: int) -> None:
        self._open.discard(id)
        if id in self._children:
            self._on_loop(lambda: id in self._children and self._children[id].cancel())

    def _settle(self, id: int, slot: int, value: Any, error: BaseException | None) -> None:
        """Reports how a call ended, even one that was asked to stop: the next try is waiting to hear."""
        if self._is_closed:
            return
        is_cancelled = type(error).__name__ == "CancelledError"
        if is_cancelled and id not in self._open:
            return self._task.raised(id, _encode({"kind": "stopped"}))
        self._open.discard(id)
        callback = self._callbacks[slot]
        if isinstance(error, callback.answers):
            value, error = error, None
        if error is None:
            try:
                answer = _encode(callback.encode(value))
            except Exception as unreadable:
                error = Permanent(unreadable)
            else:
                if callback.role != "tool":
                    self.values[slot] = value
                return self._task.returned(id, answer)
        if not isinstance(error, Exception) and not (is_cancelled and callback.role == "tool"):
            # Ctrl-C, an exit or a test's failure is for the caller, and no fault to recover from.
            self._fatal = error
            return self._task.cancel()
        if callback.role != "tool":
            self.errors[slot] = error.error if isinstance(error, Permanent) else error
        try:
            error = callback.classify(error) if callback.classify and isinstance(error, Exception) else error
        except Exception as broken:
            self.errors[slot], error = broken, Permanent(broken)
        self._task.raised(id, _encode(describe(error, callback.role)))
