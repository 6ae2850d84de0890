"""Puts an application's own `openai` or `anthropic` client through Remand, in process."""

from __future__ import annotations

import json
import sys
import threading
from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._errors import Invalid
from ._json import dumps
from ._pump import Pump
from ._records import Outcome
from ._settings import Settings
from ._spec import Spec

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Client = TypeVar("Client")
# httpx and httpx2 each have a base class, and ask only for its methods.
_Base: Any = object

_REQUEST_IDS = ("x-request-id", "request-id")
_CLOUD_ROUTES = ("/invoke", "/invoke-with-response-stream", ":rawPredict", ":streamRawPredict")
_NO_CLOUDS = "a Bedrock or Vertex client cannot be wrapped; name that cloud as an Agent's `model`, or in `fallback`"
_NO_REPLY = {"timeout": "ReadTimeout", "unreachable": "ConnectError"}

# A parsed reply keeps only its request's id, so the latest outcomes are kept by that.
_KEPT_OUTCOMES = 4096
_outcomes: OrderedDict[str, str] = OrderedDict()
_outcomes_lock = threading.Lock()
# The body and the end of this caller's last request, if it got no reply. An SDK would try that again.
_unanswered: ContextVar[tuple[bytes, _native.Message.Done] | None] = ContextVar("remand_unanswered", default=None)


class Transport(_Base):  # type: ignore[misc]
    """A sync and async transport for `httpx` or `httpx2`. It runs each request for a model as the gateway would.

    The request's own address, key and model are first in line. Any other request, as for a file, is sent as it is.

    Args:
        on_outcome: Called with the `Outcome` of each request for a model, when it has ended.
        **settings: Any setting but `model`, such as `fallback`, `retries` or `checks`.
    """

    def __init__(self, *, on_outcome: Callable[[Outcome], object] | None = None, **settings: Unpack[Settings]) -> None:
        for name in ("model", "provider", "exec"):
            if settings.get(name) is not None:
                raise Invalid(f"each request names its own model, so leave `{name}` out; for others, set `fallback`")
        self._spec, self._on_outcome = Spec(), on_outcome
        self._spec.set_settings(settings)
        self._native = _native.Transport(dumps(self._spec.fields))
        # By whether they are async: the clients for other requests. That of a wrapped client is only borrowed.
        self._others: dict[bool, Any] = {}
        self._is_borrowing = False

    def handle_request(self, request: Any) -> Any:
        """Sends one request."""
        if not _is_for_model(request):
            return self._other(request, is_async=False).handle_request(request)
        request.read()
        call = _Call(self, request)
        messages = call.pump.events()
        head = next(messages)
        if head.is_live:
            return call.live(head, _streams(call.httpx)[0](call.chunks(messages), call.pump))
        return call.whole(head, b"".join(chunk.data for chunk in messages))

    async def handle_async_request(self, request: Any) -> Any:
        """Sends one request. Cancelling this cancels its run."""
        if not _is_for_model(request):
            return await self._other(request, is_async=True).handle_async_request(request)
        await request.aread()
        call = _Call(self, request)
        messages = call.pump.aevents()
        head = await anext(messages)
        if head.is_live:
            return call.live(head, _streams(call.httpx)[1](call.achunks(messages), call.pump))
        return call.whole(head, b"".join([chunk.data async for chunk in messages]))

    def _other(self, request: Any, *, is_async: bool) -> Any:
        if is_async not in self._others:
            httpx = _httpx_of(request)
            self._others[is_async] = httpx.AsyncClient() if is_async else httpx.Client()
        # The client knows which proxy a URL needs.
        return self._others[is_async]._transport_for_url(request.url)

    def close(self) -> None:
        """Closes the connections of other requests. Those to models are shared by the whole process."""
        if not self._is_borrowing and False in self._others:
            self._others.pop(False).close()

    async def aclose(self) -> None:
        """As `close`."""
        if not self._is_borrowing and True in self._others:
            await self._others.pop(True).aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _Call:
    """One request for a model."""

    def __init__(self, transport: Transport, request: Any) -> None:
        self.httpx, self._request, self._on_outcome = _httpx_of(request), request, transport._on_outcome
        last = _unanswered.get()
        if last and last[0] == request.content and request.headers.get("x-stainless-retry-count", "0") != "0":
            raise self._no_reply(last[1])
        _unanswered.set(None)
        timeout, spec = request.extensions.get("timeout", {}).get("read"), transport._spec
        task = transport._native.post(str(request.url), request.headers.raw, request.content, timeout)
        self.pump = Pump(task, spec.callbacks, needs_threads=spec.is_timed)

    def whole(self, head: _native.Message.Reply, body: bytes) -> Any:
        done = self.pump.done
        self._end()
        if done.ending in _NO_REPLY and head.status >= 500:
            _unanswered.set((self._request.content, done))
            raise self._no_reply(done)
        # As a plain list, since each look-up in httpx's own headers takes microseconds.
        headers = head.headers
        given = dict(headers)
        headers = [header for header in headers if header[0] not in _REQUEST_IDS]
        with _outcomes_lock:
            # Some servers give no id, or the same one to every reply.
            ids = [given.get(name, b"").decode("latin-1") for name in _REQUEST_IDS]
            ids = [id if id and id not in _outcomes else given["x-remand-id"].decode() for id in ids]
            _outcomes.update(dict.fromkeys(ids, done.json))
            while len(_outcomes) > _KEPT_OUTCOMES:
                _outcomes.popitem(last=False)
        headers += [(name, id.encode("latin-1")) for name, id in zip(_REQUEST_IDS, ids, strict=True)]
        return self.httpx.Response(head.status, headers=headers, request=self._request, content=body)

    def live(self, head: _native.Message.Reply, stream: Any) -> Any:
        return self.httpx.Response(head.status, headers=head.headers, request=self._request, stream=stream)

    def chunks(self, messages: Iterator[Any]) -> Generator[bytes]:
        for chunk in messages:
            # An SDK stops reading at the last event, so the end must be known before that is given.
            if chunk.is_last:
                next(messages, None)
                self._end_stream()
            yield chunk.data

    async def achunks(self, messages: AsyncIterator[Any]) -> AsyncGenerator[bytes]:
        async for chunk in messages:
            if chunk.is_last:
                await anext(messages, None)
                self._end_stream()
            yield chunk.data

    def _end(self) -> None:
        outcome = self._request.extensions["remand"] = self.pump.done.json
        if self._on_outcome is not None and outcome != "null":
            self._on_outcome(Outcome(json.loads(outcome)))

    def _end_stream(self) -> None:
        self._end()
        if self.pump.done.ending == "timeout":
            raise self._no_reply(self.pump.done)

    def _no_reply(self, done: _native.Message.Done) -> Exception:
        self._request.extensions["remand"] = done.json
        error: Exception = getattr(self.httpx, _NO_REPLY[done.ending])(
            json.loads(done.json)["error"], request=self._request
        )
        return error


def _is_for_model(request: Any) -> bool:
    if request.method != "POST":
        return False
    path = request.url.path
    if path.endswith(_CLOUD_ROUTES):
        raise Invalid(_NO_CLOUDS)
    return _native.Transport.serves(path)


def _httpx_of(value: object) -> Any:
    """The library, `httpx` or `httpx2`, that a request or a client belongs to."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return sys.modules[next(package for package in packages if package in ("httpx", "httpx2"))]


@cache
def _streams(httpx: Any) -> tuple[type, type]:
    class Chunks:
        def __init__(self, chunks: Any, pump: Pump) -> None:
            self._chunks, self._pump = chunks, pump

    class SyncChunks(Chunks, httpx.SyncByteStream):  # type: ignore[misc]
        def __iter__(self) -> Any:
            return self._chunks

        def close(self) -> None:
            self._pump.close()

    class AsyncChunks(Chunks, httpx.AsyncByteStream):  # type: ignore[misc]
        def __aiter__(self) -> Any:
            return self._chunks

        async def aclose(self) -> None:
            self._pump.close()

    return SyncChunks, AsyncChunks


def wrap(
    client: Client, *, on_outcome: Callable[[Outcome], object] | None = None, **settings: Unpack[Settings]
) -> Client:
    """A copy of an `openai` or `anthropic` client, sync or async, whose requests go through Remand.

    It takes the arguments of `Transport`. `outcome_of` gives the account of any of its replies.

    Raises:
        Invalid: It is no such client, a setting cannot be used, or a fallback is unknown or lacks its key.
    """
    sdk: Any = client
    if not all(hasattr(sdk, name) for name in ("_client", "copy", "base_url")):
        raise Invalid(f"a {type(client).__name__} is no openai or anthropic client; give its httpx client a Transport")
    if any(cloud in type(client).__name__ for cloud in ("Bedrock", "Vertex")):
        raise Invalid(_NO_CLOUDS)
    old, transport = sdk._client, Transport(on_outcome=on_outcome, **settings)
    route = "chat/completions" if hasattr(sdk, "chat") else "v1/messages"
    transport._native.check(f"{str(sdk.base_url).rstrip('/')}/{route}")
    httpx = _httpx_of(old)
    is_async = isinstance(old, httpx.AsyncClient)
    transport._others[is_async], transport._is_borrowing = old, True
    kept = {name: getattr(old, name) for name in ("auth", "headers", "timeout", "event_hooks", "follow_redirects")}
    wrapped: Client = sdk.copy(
        http_client=(httpx.AsyncClient if is_async else httpx.Client)(transport=transport, **kept)
    )
    return wrapped


def outcome_of(reply: object) -> Outcome | None:
    """The account of a wrapped client's reply, stream, raw response or error.

    It is None for a stream that has not been read to its end, for a request that started no run, and for a parsed reply
    that more than 2,000 others have followed.
    """
    found = _outcomes.get(getattr(reply, "_request_id", None) or "")
    for holder in (reply, *(getattr(reply, name, None) for name in ("response", "_response", "http_response"))):
        extensions = getattr(getattr(holder, "request", None), "extensions", {})
        found = found or extensions.get("remand")
    fields = json.loads(found or "null")
    return None if fields is None else Outcome(fields)
