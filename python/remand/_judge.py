"""The judge alone, for answers that were written elsewhere."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from . import _native
from ._json import as_evidence, as_text, dumps
from ._pump import Pump
from ._records import Verdict
from ._settings import Criteria, Evidence, Options, Settings
from ._spec import Spec

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A judge with no other settings than these depends on no key, address or file that could change.
_SELF_CONTAINED = {"checks", "grounding", "grounding_threshold", "max_attempts"}
_compiled = lru_cache(maxsize=64)(_native.Agent)

Messages = Sequence[Mapping[str, Any]] | None


class Judge:
    """Gives verdicts, with its checks compiled once. It takes the settings of `Agent`.

    It needs no model unless it is given criteria or a `judge_model`.
    """

    def __init__(self, **settings: Unpack[Settings]) -> None:
        self._compile(settings, may_share=False)

    def _compile(self, settings: Any, *, may_share: bool) -> None:
        spec = Spec()
        spec.set_settings(settings)
        spec.fields["only_judges"] = True
        may_share = may_share and not spec.callbacks and settings.keys() <= _SELF_CONTAINED
        self._native = (_compiled if may_share else _native.Agent)(dumps(spec.fields))
        self._callbacks, self._is_timed, self._names = spec.callbacks, spec.is_timed, list(settings)

    def verdict(
        self,
        task: str,
        output: object,
        evidence: Evidence = None,
        criteria: Criteria = None,
        *,
        messages: Messages = None,
    ) -> Verdict:
        """Holds `output` to this evidence and these criteria, and to the judge's own. What is not text is read as JSON.

        Raises:
            Failed: The judge could not decide, which is no verdict.
            Invalid: The request cannot be judged.
        """
        return verdict_of(self._start(task, output, evidence, criteria, messages=messages).block())

    async def averdict(
        self,
        task: str,
        output: object,
        evidence: Evidence = None,
        criteria: Criteria = None,
        *,
        messages: Messages = None,
    ) -> Verdict:
        """As `verdict`, without blocking the event loop."""
        return verdict_of(await self._start(task, output, evidence, criteria, messages=messages).wait())

    def _start(
        self,
        task: str,
        output: object,
        evidence: Evidence,
        criteria: Criteria,
        earlier: str | None = None,
        messages: Messages = None,
    ) -> Pump:
        terms = None
        if evidence is not None or criteria is not None or messages is not None:
            terms = dumps(
                {
                    "agent_output": "",
                    "evidence": as_evidence(evidence),
                    "criteria": criteria,
                    "messages": list(messages or ()),
                }
            )
        return Pump(
            self._native.judge(as_text(task), as_text(output), terms, earlier),
            self._callbacks,
            needs_threads=self._is_timed,
        )

    def __repr__(self) -> str:
        # Names only, since a value may be a key.
        return f"Judge({', '.join(f'{name}=...' for name in self._names)})"


def verdict_of(pump: Pump) -> Verdict:
    verdict = json.loads(pump.done.json)["verdict"]
    if verdict is None:
        raise pump.error()
    return Verdict(verdict)


def _judge_for(criteria: Criteria, settings: Any) -> Judge:
    judge = Judge.__new__(Judge)
    judge._compile(settings, may_share=not criteria)
    return judge


def judge(
    task: str,
    output: object,
    evidence: Evidence = None,
    criteria: Criteria = None,
    *,
    messages: Messages = None,
    **settings: Unpack[Options],
) -> Verdict:
    """One verdict on `output`: `pass`, `retry` with reasons that an agent can act on, or `fail`.

    Args:
        task: What the agent was asked.
        output: What it answered. What is not text is read as JSON.
        evidence: Texts or records that its claims must rest on.
        criteria: Requirements in plain words, each judged by a model.
        messages: The conversation before the answer, in the Chat Completions form.
        **settings: Any setting, such as `checks`, `grounding`, `judge_model` or `judge_url`.

    Raises:
        Failed: The judge could not decide, which is no verdict.
        Invalid: A setting or the request cannot be used.
    """
    return _judge_for(criteria, settings).verdict(task, output, evidence, criteria, messages=messages)


async def ajudge(
    task: str,
    output: object,
    evidence: Evidence = None,
    criteria: Criteria = None,
    *,
    messages: Messages = None,
    **settings: Unpack[Options],
) -> Verdict:
    """As `judge`, without blocking the event loop."""
    return await _judge_for(criteria, settings).averdict(task, output, evidence, criteria, messages=messages)
