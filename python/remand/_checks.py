"""What a check or an approver means by the value that it returns."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType
from typing import Any

from ._callbacks import Callback, name_of
from ._errors import Fail, Retry
from ._functions import layers
from ._records import CheckContext, ToolRequest, Verdict

Assessment = tuple[str, list[str]]


class Parsed:
    """An answer as its type. Wrapped, so that a value such as False or a list is not read as an objection."""

    def __init__(self, value: object) -> None:
        self.value = value


class Check(Callback):
    """A callback that may raise its objection, as well as return it."""

    __slots__ = ()
    answers = (Retry, Fail)


def check(function: Callable[..., object]) -> Check:
    read = partial(_truth, name_of(function)) if any(map(_is_predicate, layers(function))) else assessment
    name = _context_parameter(function)
    if name is None:
        return Check("check", function, function, read)

    def call(request: Any) -> object:
        context = CheckContext(*request)
        return function(context.draft, **{name: context}) if name else function(context.draft, context)

    return Check("check", function, call, read, takes_deps=True)


def _context_parameter(function: Callable[..., object]) -> str | None:
    """The name of the parameter that takes a `CheckContext`, which is "" for a second one that must be positional."""
    if isinstance(function, FunctionType) and function.__code__.co_argcount + function.__code__.co_kwonlyargcount == 1:
        return None
    import inspect

    try:
        parameters = list(inspect.signature(function).parameters.values())[1:]
    except (TypeError, ValueError):  # Some built-ins have no signature.
        return None
    for parameter in parameters:
        is_needed = parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
        if is_needed or "CheckContext" in str(parameter.annotation):
            return "" if parameter.kind is parameter.POSITIONAL_ONLY else parameter.name
    return None


def approver(function: Callable[[ToolRequest], object]) -> Callback:
    def refusal(answer: object) -> str | None:
        if _scalar(answer) is True:
            return None
        return answer if answer and isinstance(answer, str) else "it was not approved"

    return Callback("check", function, lambda request: function(ToolRequest(request)), refusal)


def assessment(result: object) -> Assessment:
    """Reads what a check returned. Anything unforeseen is an error, so that it is never taken as a pass."""
    result = _scalar(result)
    if result is None or result is True or isinstance(result, Parsed):
        return "pass", []
    if result is False:
        return "retry", []
    if isinstance(result, Fail | Retry):
        return "fail" if isinstance(result, Fail) else "retry", result.reasons
    if isinstance(result, Verdict):
        return result.verdict, result.reasons
    reasons = [result] * bool(result) if isinstance(result, str) else result
    if isinstance(reasons, list | tuple) and all(isinstance(reason, str) for reason in reasons):
        return "retry" if reasons else "pass", list(reasons)
    raise TypeError(
        f"it returned a {type(result).__name__}; return True to pass, "
        "False, a reason or a list of reasons to retry, or remand.Fail(reason)"
    )


def _truth(name: str, result: object) -> Assessment:
    """Reads what a predicate returned. `a and b` gives `a` itself if that is false, be it None, "", [] or 0."""
    result = _scalar(result)
    if result is not False and not result:
        return "retry", [f"The check `{name}` returned {result!r}, which is not a pass."]
    return assessment(isinstance(result, re.Match) or result)


def _is_predicate(layer: object) -> bool:
    """Whether it says if a draft is good, where another check says what is wrong with it."""
    if not isinstance(layer, FunctionType):
        return isinstance(layer, BuiltinFunctionType | MethodDescriptorType)
    if layer.__code__.co_name == "<lambda>" or layer.__module__ == "re":
        return True
    hint = re.sub(r"\b(Match|TypeGuard|TypeIs)\[.*?]", r"\1", _return_hint(layer))
    gives_reasons = re.search(r"\b(str|list|Retry|Fail)\b", hint)
    return re.search(r"\b(bool_?|Match|TypeGuard|TypeIs)\b", hint) is not None and not gives_reasons


def _return_hint(function: FunctionType) -> str:
    """As text, since a hint may name what only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        return get_annotations(function, format=Format.STRING).get("return", "")
    else:
        return str(function.__annotations__.get("return", ""))


def _scalar(value: object) -> object:
    """NumPy's `True` is not Python's."""
    return value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value
