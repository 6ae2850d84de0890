"""An unfinished JSON value in the shape of its type, so that a program can read its fields as attributes."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any

from ._hints import hints_of


def shaped(hint: Any, value: Any) -> Any:
    """No validator and no `__post_init__` runs. Strings and numbers stay as the JSON has them."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if not isinstance(value, dict | list):
        return value
    if origin is typing.Annotated or getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly"):
        return shaped(arguments[0], value)
    if origin in (typing.Union, types.UnionType):
        # Which member of a wider union it is may not be known yet.
        members = [member for member in arguments if member is not type(None)]
        return shaped(members[0], value) if len(members) == 1 else value
    if isinstance(value, list):
        is_uniform = len(arguments) == 1 or arguments[1:] == (...,)
        return [shaped(arguments[0], item) for item in value] if is_uniform else value
    if isinstance(origin, type) and issubclass(origin, Mapping) and arguments:
        return {name: shaped(arguments[1], item) for name, item in value.items()}
    return _object(origin or hint, value)


def _object(kind: Any, value: dict[str, Any]) -> Any:
    def fields(names: Iterable[str]) -> dict[str, Any]:
        hints = hints_of(kind)
        return {name: shaped(hints.get(name), value.get(name)) for name in names}

    if hasattr(kind, "model_construct"):
        declared = kind.model_fields.items()
        return kind.model_construct(
            **{name: shaped(it.annotation, value.get(it.alias or name)) for name, it in declared}
        )
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        instance = object.__new__(kind)
        for name, item in fields(field.name for field in dataclasses.fields(kind)).items():
            object.__setattr__(instance, name, item)
        return instance
    if hasattr(kind, "_fields"):
        return kind(**fields(kind._fields))
    return fields(hints_of(kind)) if hasattr(kind, "__required_keys__") else value
