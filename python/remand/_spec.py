"""Splits keywords into JSON for the native module, and the callbacks that stay in Python."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from . import _callbacks, _checks
from ._callbacks import Callback, name_of, new_slot
from ._checks import Check, Parsed, assessment
from ._errors import Invalid, Retry
from ._json import as_evidence


class Spec:
    """What an agent, a judge or one run is given."""

    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        self.callbacks: dict[int, Callback] = {}
        self.output_slot: int | None = None
        self.output_hint: Any = None
        self.is_timed = False

    def add(self, callback: Callback) -> int:
        slot = new_slot()
        self.callbacks[slot] = callback
        return slot

    def set_function(self, field: str, wrap: Callable[[Any], Callback], function: object) -> None:
        if function is not None:
            self.fields[field] = self.add(wrap(function))

    def set_terms(self, evidence: Any, criteria: Any, checks: Any, output: Any = None) -> None:
        plain, functions = [], []
        if output is not None and output is not str:
            schema, reader = _output(output)
            self.output_slot, self.output_hint = self.add(reader), output
            # First, since the first schema is the one that the model is shown.
            plain.append({"type": "json_schema", "schema": schema})
            functions.append(("output", self.output_slot, False))
            self.fields["is_typed"] = not isinstance(output, Mapping)
        for check in checks if isinstance(checks, list | tuple) else [checks] * (checks is not None):
            if isinstance(check, type):
                raise Invalid(f"{check.__name__} is a type and no check; pass it as `output`")
            if callable(check):
                callback = _checks.check(check)
                functions.append((name_of(check), self.add(callback), callback.takes_deps))
            else:
                plain.append(check)
        if functions:
            self.fields["check_functions"] = functions
        if plain or evidence is not None or criteria is not None:
            evidence = as_evidence(evidence)
            self.fields["terms"] = {"agent_output": "", "evidence": evidence, "criteria": criteria, "checks": plain}

    def set_settings(self, keywords: Mapping[str, Any], output: Any = None) -> None:
        settings = dict(keywords)
        take = settings.pop
        self.set_terms(take("evidence", None), take("criteria", None), take("checks", None), output)
        self.set_function("on_event", _callbacks.hook, take("on_event", None))
        self.fields.update(config=take("config", None), name=take("name", None), settings=settings)
        self.is_timed = is_timed(keywords)


def is_timed(keywords: Mapping[str, Any]) -> bool:
    return any(keywords.get(name) is not None for name in ("timeout", "deadline", "hedge_after", "config"))


def _output(output: Any) -> tuple[Mapping[str, Any], Callback]:
    if isinstance(output, Mapping):
        return output, _reader(json.loads)
    return _typed_output(output) if isinstance(output, type) else _typed_output.__wrapped__(output)


@lru_cache(maxsize=256)
def _typed_output(hint: Any) -> tuple[Mapping[str, Any], Callback]:
    from ._hints import Shaper, text_reader

    shaper = Shaper()
    schema, read = shaper.finish(shaper.shape(hint))
    return schema, _reader(text_reader(read))


def _reader(read: Callable[[str], Any]) -> Callback:
    """A check that makes the typed answer, so that the objection of a validator becomes feedback."""

    def call(text: str) -> Parsed | Retry:
        try:
            return Parsed(read(text))
        except (ValueError, AssertionError) as error:
            from ._hints import faults_of

            return Retry(*(f"The JSON is not valid: {fault.rstrip('.')}. Correct that." for fault in faults_of(error)))

    return Check("inline", call, call, assessment)
