"""Everything but plain text reaches the native module as JSON."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from ._errors import Invalid


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "to_list"):
        return value.to_list()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def _setting(value: Any) -> Any:
    return value.total_seconds() if hasattr(value, "total_seconds") else _plain(value)


def _readable(value: Any) -> Any:
    try:
        return _plain(value)
    except TypeError:
        is_collection = isinstance(value, Iterable) and not isinstance(value, bytes) and not hasattr(value, "shape")
        return list(value) if is_collection else str(value)


_encode_settings = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_setting).encode
_encode_readable = json.JSONEncoder(ensure_ascii=False, default=_readable).encode


def dumps(settings: Any) -> str:
    """Settings as JSON. What has no plain form is refused."""
    try:
        return _encode_settings(settings)
    except (TypeError, ValueError) as error:
        raise Invalid(f"a setting cannot be used: {error}; give text, finite numbers, lists and dicts") from None


def _message(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        # The SDK's reply has every field, and OpenAI refuses some of them when they are null.
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    return _readable(value)


_encode_messages = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_message).encode


def messages_json(messages: Any) -> str:
    if isinstance(messages, Mapping | bytes) or not isinstance(messages, Iterable):
        raise Invalid(f"the task is a {type(messages).__name__}; give a string, or a list of OpenAI-format messages")
    try:
        return _encode_messages(list(messages))
    except (TypeError, ValueError) as error:
        raise Invalid(f"the messages cannot be written as JSON: {error}") from None


def as_text(value: Any) -> str:
    """What a model or the judge reads: a string as it is, None as nothing, and anything else as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return _encode_readable(value)


def as_plain(records: Any) -> Any:
    """A program's own records, whose values need only be readable. NaN is how a table spells an empty cell."""
    return json.loads(_encode_readable(records), parse_constant=lambda _: None)


def _rows(value: Any) -> Any:
    """The records of a pandas, Polars or Arrow table. Its printed form leaves rows out, and is never empty."""
    if hasattr(value, "columns"):
        for method, *arguments in (("to_dicts",), ("to_pylist",), ("to_dict", "records")):
            if hasattr(type(value), method):
                return getattr(value, method)(*arguments)
    return value


def as_evidence(evidence: Any) -> Any:
    """Only None is no evidence. Whatever else is empty stays given, and supports nothing."""
    if evidence is None or isinstance(evidence, str):
        return evidence
    for part in evidence if isinstance(evidence, list | tuple) else [evidence]:
        # Its name would become the evidence, and every true answer would be sent back.
        if isinstance(part, os.PathLike | bytes | io.IOBase) or callable(part):
            raise Invalid(f"a {type(part).__name__} is not evidence; give its text, as in path.read_text()")
    plain = as_plain(list(map(_rows, evidence)) if isinstance(evidence, list | tuple) else _rows(evidence))
    return [] if plain is None else plain
