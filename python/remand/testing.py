"""A provider that fails on cue, for your own tests. docs/mock.md lists every reply and option."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._json import dumps
from ._records import Record

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Mock", "Reply", "Request", "tool_call"]

Reply = str | int | Mapping[str, Any]

# Each hosted provider, so that no fallback of the code under test can leave the machine.
_OPENAI_STYLE = ["OPENAI", "MISTRAL", "GEMINI", "GROQ", "OPENROUTER", "DEEPSEEK", "AZURE"]
_numbers = itertools.count(1)


class Request(Record):
    """A request as the mock saw it. `text` is all its messages, and `refused` says why it was turned away."""

    path: str
    headers: dict[str, str]
    body: Any
    text: str
    refused: str | None
    _headline = ("path", "text", "refused")


def tool_call(name: str, /, **arguments: Any) -> Reply:
    """A reply that calls a tool."""
    return {"tool_call": {"name": name, "arguments": arguments}}


class Mock:
    """Plays `replies` in order over a real loopback socket. The last one repeats; with none, it echoes.

    A string is an answer, a number is an HTTP status, and a dict is any other reply, such as `{"cut": "It is"}`.
    Inside its `with` block, the hosted providers' variables for base URLs and keys point at it, so that an `Agent` or
    an official SDK's client that is made there needs no settings. What it saw can still be read after the block.

    Args:
        environment: Whether the `with` block sets those variables.
        **script: Options such as `strict`, `latency`, `fault_rate` and `rate_limit`.
    """

    def __init__(self, *replies: Reply, environment: bool = True, **script: Any) -> None:
        self._native = _native.Mock(dumps({"replies": replies, **script}))
        # With the same key, a mock that gets an earlier one's port would get its record of health too.
        self._key: str = script.get("key") or f"mock-key-{next(_numbers)}"
        self._sets_environment = environment
        self._replaced: dict[str, str | None] = {}

    @property
    def url(self) -> str:
        """The base URL for an Anthropic client."""
        return self._native.url

    @property
    def openai_url(self) -> str:
        """The base URL for an OpenAI client."""
        return f"{self.url}/v1"

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that point each hosted provider here."""
        urls = {
            **dict.fromkeys(_OPENAI_STYLE, self.openai_url),
            "ANTHROPIC": self.url,
            "BEDROCK": self.url,
            "VERTEX": f"{self.url}/v1/projects/mock/locations/global",
        }
        keys = {f"{name}_API_KEY": self._key for name in urls}
        return {f"{name}_BASE_URL": url for name, url in urls.items()} | keys

    @property
    def requests(self) -> list[Request]:
        """The latest 10,000 requests, oldest first."""
        return [Request(request) for request in json.loads(self._native.requests())]

    @property
    def count(self) -> int:
        """How many requests have arrived."""
        return self._native.counts()["count"]

    @property
    def open(self) -> int:
        """How many requests are being served now. It falls when a client hangs up."""
        return self._native.counts()["open"]

    @property
    def peak_open(self) -> int:
        """The most requests that were ever open at once."""
        return self._native.counts()["peak_open"]

    @property
    def connections(self) -> int:
        """How many connections have been accepted."""
        return self._native.counts()["connections"]

    def replace(self, *replies: Reply) -> None:
        """Plays these replies from now on."""
        self._native.replace(dumps(replies))

    def close(self) -> None:
        """Closes the port and every connection, and puts the environment back."""
        self._native.close()
        while self._replaced:
            name, value = self._replaced.popitem()
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def __enter__(self) -> Self:
        if self._sets_environment:
            self._replaced = {name: os.environ.get(name) for name in self.variables}
            os.environ.update(self.variables)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Mock({self.url!r}, count={self.count})"
