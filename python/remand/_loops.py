"""How the native module wakes an event loop, and the background loop for callers that have none."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
import threading
import weakref

from ._native import LoopWaker, Message, Task


class _WakeListener:
    """Listens on one loop's waker and resumes the tasks that it names.

    It holds the loop only while someone waits, so that a closed loop is freed.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.waiting: dict[int, asyncio.Future[None]] = {}
        self.waker: LoopWaker | None
        try:
            self.waker = waker = LoopWaker()
            # A reader keeps the context that it was added in, which would pin the first caller's variables.
            contextvars.Context().run(loop.add_reader, waker.fileno(), self._on_readable, waker)
        except NotImplementedError:
            self.waker = None

    def _on_readable(self, waker: LoopWaker) -> None:
        for token in waker.take_tokens():
            waiter = self.waiting.get(token)
            if waiter is not None and not waiter.done():
                waiter.set_result(None)


_listeners: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _WakeListener] = weakref.WeakKeyDictionary()


async def next_message(task: Task, loop: asyncio.AbstractEventLoop) -> Message:
    listener = _listeners.get(loop) or _listeners.setdefault(loop, _WakeListener(loop))
    if listener.waker is None:
        return await _wait_on_a_thread(task, loop)
    token = id(task)
    while (message := task.take(listener.waker, token)) is None:
        listener.waiting[token] = waiter = loop.create_future()
        try:
            await waiter
        finally:
            del listener.waiting[token]
    return message


def _wait_on_a_thread(task: Task, loop: asyncio.AbstractEventLoop) -> asyncio.Future[Message]:
    waiter: asyncio.Future[Message] = loop.create_future()

    def deliver(message: Message) -> None:
        if not waiter.done():
            waiter.set_result(message)

    def wait() -> None:
        message = task.wait()
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(deliver, message)

    threading.Thread(target=wait, name="remand-wait", daemon=True).start()
    return waiter


# A coroutine that calls `run_sync` blocks its loop, so the coroutines of that inner run need the next one.
depth = contextvars.ContextVar("remand_loop_depth", default=0)
_background: dict[int, asyncio.AbstractEventLoop] = {}
_inherited: list[object] = []


def background() -> asyncio.AbstractEventLoop:
    """A loop that lasts as long as the process, so that an async client works from one `run_sync` to the next."""
    level = depth.get()
    if level not in _background:
        loop = asyncio.new_event_loop()
        if _background.setdefault(level, loop) is loop:
            threading.Thread(target=_serve, args=(loop,), name="remand-loop", daemon=True).start()
        else:
            loop.close()
    return _background[level]


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that raises either of these also stops its loop. Its own caller gets the exception.
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()


def _forget_parent() -> None:
    # Closing a parent's loop would unregister the parent's sockets, so it is kept from the collector.
    _inherited.extend(_background.values())
    _background.clear()
    _listeners.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
