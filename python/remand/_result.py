"""A run's answer."""

from __future__ import annotations

import json
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from ._pump import Pump
from ._records import Attempt, Outcome, ToolRecord, Usage, Verdict

T_co = TypeVar("T_co", covariant=True)


class Result(Generic[T_co]):
    """An answer that passed or, if `status` is `fallback`, the `fallback_answer`, which is always text.

    `output` is of the type that `output=` named, and `text` or `str(result)` is what the model wrote.
    """

    def __init__(
        self,
        output: T_co,
        text: str,
        status: Literal["accepted", "fallback"],
        outcome_json: str,
        messages_json: tuple[str, str] = ("[]", "[]"),
    ) -> None:
        self.output, self.text, self.status, self._json = output, text, status, outcome_json
        self._given, self._added = messages_json

    @cached_property
    def messages(self) -> list[Any]:
        """A copy of the history that the run was given, and then `new_messages`."""
        return [*json.loads(self._given), *self.new_messages]

    @cached_property
    def new_messages(self) -> list[Any]:
        """In OpenAI's format: the task unless it came as a message, each tool call with its result, and the answer."""
        messages: list[Any] = json.loads(self._added)
        return messages

    @cached_property
    def outcome(self) -> Outcome:
        """The full account of the run."""
        return Outcome(json.loads(self._json))

    @property
    def id(self) -> str:
        """Names the run in logs and in the ledger."""
        return self.outcome.id

    @property
    def verdict(self) -> Verdict | None:
        """The verdict on the last draft that was judged."""
        return self.outcome.verdict

    @property
    def model(self) -> str | None:
        """Who wrote the answer."""
        return self.outcome.model

    @property
    def attempts(self) -> list[Attempt]:
        """Every request, in order."""
        return self.outcome.attempts

    @property
    def tools(self) -> list[ToolRecord]:
        """Every tool call, in order."""
        return self.outcome.tools

    @property
    def calls(self) -> int:
        """How many requests were made."""
        return self.outcome.calls

    @property
    def cached(self) -> bool:
        """Whether the answer came from the cache."""
        return self.outcome.cached

    @property
    def usage(self) -> Usage:
        """Tokens spent on all requests."""
        return self.outcome.usage

    @property
    def cost(self) -> float | None:
        """Their price, where the provider's table has one."""
        return self.outcome.cost

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Result(output={self.output!r}, status={self.status!r}, calls={self.calls})"


def result_of(pump: Pump, output_slot: int | None) -> Result[Any]:
    done = pump.done
    text = done.output
    if text is None:
        raise pump.error()
    messages = pump.history, done.messages or "[]"
    if done.ending == "fallback":
        return Result(text, text, "fallback", done.json, messages)
    output = text if output_slot is None else pump.values[output_slot].value
    return Result(output, text, "accepted", done.json, messages)
