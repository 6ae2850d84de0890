"""The ways in which things go wrong."""

from __future__ import annotations

import sys
from typing import Any

from ._records import Outcome

if sys.version_info >= (3, 11):
    _TimeoutError = TimeoutError
else:
    from asyncio import TimeoutError as _TimeoutError


class Error(Exception):
    """The base of Remand's errors."""


class Invalid(Error, ValueError):
    """Bad settings or input, found before any request. The message names the cause and the fix."""


class RunError(Error):
    """A run that gave no accepted answer. `outcome` is its full account."""

    new_messages: list[Any]
    """The tool calls that it made, with their results, for its history. Store them, so that none is made again."""

    def __init__(self, message: str, outcome: Outcome) -> None:
        super().__init__(message)
        self.outcome, self.new_messages = outcome, []

    @property
    def reasons(self) -> list[str]:
        """The reasons of the last verdict."""
        return [] if self.outcome.verdict is None else self.outcome.verdict.reasons

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.outcome), self.__dict__


class Rejected(RunError):
    """The judge passed no draft."""


class Failed(RunError):
    """No model, time or judge was to be had."""


class Timeout(Failed, _TimeoutError):
    """Time ran out, for the run or for its last request. It is also an `asyncio.TimeoutError`."""


class _Objection(Exception):
    @property
    def reasons(self) -> list[str]:
        """What it was given."""
        return [str(reason) for reason in self.args]

    def __str__(self) -> str:
        return " ".join(self.reasons)


class Retry(_Objection):
    """Returned or raised by a check: send the draft back with these reasons."""


class Fail(_Objection):
    """Returned or raised by a check, or raised by a tool or a function: another try is pointless or unsafe."""
