"""What a model is told of a function: its docstring, and the schema of its parameters."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from ._errors import Invalid
from ._hints import Field, Schema, Shape, Shaper, hints_of
from ._records import ToolContext

# A section of parameters in Google's or NumPy's style, and one parameter in Sphinx's.
_GOOGLE = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+.*\n|\n)+)", re.MULTILINE)
_NUMPY = re.compile(r"^Parameters\n-+\n((?:(?!.*\n-{3,}\n).*\n)+)", re.MULTILINE)
_SPHINX = re.compile(r"^:param (?:[^:\n]* )?(\w+):(.*\n(?:[ \t]+.*\n)*)|^:type .*\n", re.MULTILINE)
_GOOGLE_ENTRY = re.compile(r"^([ \t]+)(\w+)(?: \(.*?\))?:(.*\n(?:\1[ \t]+.*\n)*)", re.MULTILINE)
_NUMPY_ENTRY = re.compile(r"^(\w+)(?: *:.*)?\n((?:[ \t]+.*\n)+)", re.MULTILINE)


class Signature(NamedTuple):
    description: str
    arguments: Shape
    context_names: list[str]
    # Not shown to the model, since a default may be a key.
    schema_with_defaults: Schema


def read(function: Callable[..., Any]) -> Signature:
    inner: Any = function.func if isinstance(function, functools.partial) else function
    body = inner if inspect.isroutine(inner) else type(inner).__call__
    description, notes = _split_docstring(inspect.getdoc(body if body.__doc__ else inner) or "")
    hints = hints_of(body)
    # What a partial has fixed is the program's choice, and not the model's to see or change.
    fixed = function.keywords if isinstance(function, functools.partial) else {}

    fields, context_names, declared = [], [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        hint = hints.get(name, Any)
        if name in fixed or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise Invalid(f"`{name}` is positional-only, and a model passes arguments by name; remove the `/`")
        if any((get_origin(part) or part) is ToolContext for part in (hint, *get_args(hint))):
            context_names.append(name)
        elif hasattr(default := parameter.default, "is_required"):  # pydantic's `Field(...)`
            fields.append(
                Field(name, Annotated[hint, default], default.is_required(), notes.get(name), default.default)
            )
            declared[name] = default
        else:
            fields.append(Field(name, hint, default is parameter.empty, notes.get(name), default))

    def with_defaults(**given: Any) -> dict[str, Any]:
        missing = declared.keys() - given.keys()
        return given | {name: declared[name].get_default(call_default_factory=True) for name in missing}

    def shape(shaper: Shaper) -> Shape:
        return shaper.finish(shaper.object(fields, with_defaults))

    return Signature(description, shape(Shaper()), context_names, shape(Shaper(shows_defaults=True)).schema)


def _split_docstring(text: str) -> tuple[str, dict[str, str]]:
    text += "\n"
    notes = _SPHINX.findall(text)
    notes += [entry[1:] for section in _GOOGLE.findall(text) for entry in _GOOGLE_ENTRY.findall(section)]
    notes += [entry for section in _NUMPY.findall(text) for entry in _NUMPY_ENTRY.findall(section)]
    for style in (_GOOGLE, _NUMPY, _SPHINX):
        text = style.sub("", text)
    return text.strip(), {name: " ".join(note.split()) for name, note in notes}
