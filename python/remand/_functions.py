"""What can be seen of a callable without calling it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

# A chain of wrappers that is longer than this is a loop.
_MAX_LAYERS = 64
_CONSTANTS = (type(None), bool, int, float, complex, str, bytes, range, Enum, os.PathLike, type, MethodDescriptorType)


def layers(function: Any) -> Iterator[Any]:
    """The callable, and in turn each partial, method, decorated function or `__call__` that it hands its work to."""
    for _ in range(_MAX_LAYERS):
        yield function
        if isinstance(function, partial):
            function = function.func
        elif isinstance(function, MethodType):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif callable(function) and isinstance(type(function).__call__, FunctionType):
            function = type(function).__call__
        else:
            return


def fingerprint(function: object) -> str:
    """Text that tells one function from another, and is the same in each run of a script, wherever its lines move.

    It holds the code, and the constants and functions that a closure, a default or a partial binds to it. Globals and
    mutable objects are left out, since that is where a program keeps its counters, clients and clocks.
    """
    return _describe(function, set())


def _describe(value: Any, seen: set[int]) -> str:
    if isinstance(value, _CONSTANTS):
        return (
            hex(value) if type(value) is int else ascii(os.fspath(value) if isinstance(value, os.PathLike) else value)
        )
    if isinstance(value, frozenset):  # Its order changes with each process's hash seed.
        return f"{{{','.join(sorted(_describe(item, set(seen)) for item in value))}}}"
    if isinstance(value, tuple):
        parts = list(value)
    elif isinstance(value, re.Pattern):
        parts = [value.pattern, value.flags]
    elif isinstance(value, CodeType):
        parts = [value.co_code, value.co_consts, value.co_names]
    elif callable(value) and id(value) not in seen:
        seen.add(id(value))
        parts = [part for layer in layers(value) for part in _parts(layer)]
    else:
        return type(value).__qualname__
    return f"({','.join(_describe(part, seen) for part in parts)})"


def _parts(layer: Any) -> list[Any]:
    if isinstance(layer, partial):
        return [layer.args, *sorted(layer.keywords.items())]
    if isinstance(layer, BuiltinFunctionType):
        return [layer.__qualname__, layer.__self__]
    if isinstance(layer, MethodType):
        return _fields(layer.__self__)
    if hasattr(layer, "__wrapped__"):  # A decorator's code changes with its library, and not with the program.
        return []
    if isinstance(layer, FunctionType):
        return [layer.__code__, layer.__defaults__, *sorted((layer.__kwdefaults__ or {}).items()), *_captured(layer)]
    return _fields(layer)


def _fields(instance: Any) -> list[Any]:
    """Its class and, if it is a frozen dataclass, its values."""
    kind = instance if isinstance(instance, type) else type(instance)
    is_frozen = kind is not instance and getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    names = instance.__dataclass_fields__ if is_frozen else ()
    return [kind.__qualname__, *(getattr(instance, name, None) for name in names)]


def _captured(function: FunctionType) -> Iterator[Any]:
    """The values of its closure, but for the variables that it assigns with `nonlocal`."""
    from dis import get_instructions

    assigned = {step.argval for step in get_instructions(function) if step.opname == "STORE_DEREF"}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield None if name in assigned else cell.cell_contents
        except ValueError:  # It has no value yet.
            yield None
