"""From a type hint to its JSON Schema, and from JSON that fits the schema to a value of the type."""

from __future__ import annotations

import collections.abc as abc
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import sys
import types
import typing
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ._errors import Invalid
from ._json import dumps

Schema = dict[str, Any]


class Shape(NamedTuple):
    """`read` raises ValueError for a value of another shape, which is how a union finds its member."""

    schema: Schema
    read: Callable[[Any], Any]


class Field(NamedTuple):
    name: str
    hint: Any
    is_required: bool
    description: str | None = None
    default: Any = None


class _Pydantic:
    """A `read` that can also validate JSON text directly, which pydantic prefers."""

    def __init__(self, from_text: Callable[[str], Any]) -> None:
        self.from_text = from_text

    def __call__(self, value: Any) -> Any:
        return self.from_text(json.dumps(value))


def text_reader(read: Callable[[Any], Any]) -> Callable[[str], Any]:
    return read.from_text if isinstance(read, _Pydantic) else lambda text: read(json.loads(text))


def _expect(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"{json.dumps(value)[:60]} is of the wrong type")
    return value


def _integer(value: Any) -> int:
    if _expect(value, int, float) != int(value):
        raise ValueError(f"{value} is not a whole number")
    return int(value)


def _decimal(value: Any) -> decimal.Decimal:
    number = decimal.Decimal(str(_expect(value, int, float, str)), decimal.Context(traps=[]))
    if not number.is_finite():
        raise ValueError(f"{value!r} is not a number")
    if type(value) is float and len(number.as_tuple().digits) > sys.float_info.dig:
        raise ValueError("this number would lose digits; write it as a string")
    return number


def _text(parse: Callable[[str], Any], **schema: str) -> Shape:
    return Shape({"type": "string", **schema}, lambda value: parse(_expect(value, str)))


def _iso(kind: Any) -> Callable[[str], Any]:
    # Python 3.10 cannot read a final Z.
    return lambda text: kind.fromisoformat(text[:-1] + "+00:00" if text.endswith("Z") else text)


_ANY = Shape({}, lambda value: value)
_SCALARS: dict[Any, Shape] = {
    Any: _ANY,
    object: _ANY,
    str: _text(str),
    bool: Shape({"type": "boolean"}, lambda value: _expect(value, bool)),
    int: Shape({"type": "integer"}, _integer),
    float: Shape({"type": "number"}, lambda value: float(_expect(value, int, float))),
    types.NoneType: Shape({"type": "null"}, lambda value: _expect(value, types.NoneType)),
    decimal.Decimal: Shape({"type": ["number", "string"]}, _decimal),
    datetime.date: _text(datetime.date.fromisoformat, format="date"),
    # JSON Schema's own formats for these two demand an offset, which a local time does not have.
    datetime.datetime: _text(_iso(datetime.datetime), description="An ISO 8601 date and time."),
    datetime.time: _text(_iso(datetime.time), description="An ISO 8601 time."),
    uuid.UUID: _text(uuid.UUID, format="uuid"),
    pathlib.Path: _text(pathlib.Path),
}
_ARRAYS: dict[Any, type] = {
    **dict.fromkeys([list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list),
    **dict.fromkeys([set, abc.Set, abc.MutableSet], set),
    frozenset: frozenset,
    tuple: tuple,
}
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}


def hints_of(owner: Any) -> dict[str, Any]:
    try:
        own_name = {owner.__name__: owner} if isinstance(owner, type) else None
        return typing.get_type_hints(owner, localns=own_name, include_extras=True)
    except NameError as error:
        raise Invalid(f"the hints of {owner.__qualname__} cannot be read: {error}; define it at module level") from None


def faults_of(error: Exception) -> list[str]:
    """Why a value could not be read, in pydantic's own parts if the error is one of its."""
    if not hasattr(error, "error_count"):
        return [str(error) or type(error).__name__]
    faults = error.errors()  # type: ignore[attr-defined]
    return [": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]])) for fault in faults]


def _at(place: object, read: Callable[[Any], Any], value: Any) -> Any:
    try:
        return read(value)
    except ValueError as error:
        raise ValueError(f"{place}: {'; '.join(faults_of(error))}") from error


class Shaper:
    """Makes one schema. Types are written out in place unless they recur, since some providers follow no `$ref`."""

    def __init__(self, *, shows_defaults: bool = False) -> None:
        self._shows_defaults = shows_defaults
        self._definitions: Schema = {}
        self._unfinished: dict[type, Shape] = {}
        self._recurring: set[type] = set()

    def finish(self, root: Shape) -> Shape:
        return Shape({**root.schema, "$defs": self._definitions}, root.read) if self._definitions else root

    def shape(self, hint: Any) -> Shape:
        hint = types.NoneType if hint is None else hint
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin is typing.Annotated:
            return self._annotated(arguments[0], arguments[1:])
        if origin is typing.Union or origin is types.UnionType:
            return _union([self.shape(member) for member in arguments])
        if origin is typing.Literal:
            return _choice(arguments)
        if origin in _SCALARS:
            return _SCALARS[origin]
        if origin is tuple and arguments and arguments[-1] is not ...:
            return _tuple([self.shape(item) for item in arguments])
        if origin in _ARRAYS:
            return _array(_ARRAYS[origin], self.shape(arguments[0] if arguments else Any))
        if origin in (dict, abc.Mapping, abc.MutableMapping):
            return _mapping(*map(self.shape, arguments or (str, Any)))
        if isinstance(hint, typing.NewType):
            return self.shape(hint.__supertype__)
        if isinstance(hint, type) and not hasattr(hint, "__pydantic_validator__"):
            if issubclass(hint, enum.Enum):
                return _choice(hint)
            if dataclasses.is_dataclass(hint) or hasattr(hint, "__required_keys__") or hasattr(hint, "_fields"):
                return self._class(hint)
        return self._by_pydantic(hint)

    def object(self, fields: Iterable[Field], make: Callable[..., Any] = dict) -> Shape:
        properties, readers, required = {}, {}, []
        for name, hint, is_required, description, default in fields:
            schema, readers[name] = self.shape(hint)
            properties[name] = _described(schema, description)
            if self._shows_defaults and not is_required:
                properties[name] = {**properties[name], "default": _as_json(default)}
            required += [name] * is_required

        def read(value: Any) -> Any:
            if not set(required) <= _expect(value, dict).keys() <= readers.keys():
                raise ValueError(f"the fields must be {', '.join(readers)}")
            return make(**{name: _at(name, readers[name], item) for name, item in value.items()})

        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        return Shape(schema, read)

    def _class(self, kind: type) -> Shape:
        if kind in self._unfinished:
            self._recurring.add(kind)
            return self._unfinished[kind]
        self._unfinished[kind] = Shape({"$ref": f"#/$defs/{kind.__name__}"}, lambda value: shape.read(value))
        shape: Shape = self.object(_fields(kind), kind)
        del self._unfinished[kind]
        # Python makes up a docstring from the signature where the author wrote none.
        written = kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}(")
        schema = _described(shape.schema, " ".join((kind.__doc__ or "").split()) if written else None)
        if kind in self._recurring:
            self._definitions[kind.__name__] = schema
        return Shape(schema, shape.read)

    def _annotated(self, hint: Any, notes: tuple[Any, ...]) -> Shape:
        """A string describes the value, a dict adds keywords to its schema, and the rest is pydantic's."""
        foreign = [note for note in notes if not isinstance(note, str | Mapping)]
        is_pydantic = foreign and "pydantic" in sys.modules
        schema, read = self._by_pydantic(typing.Annotated[(hint, *foreign)]) if is_pydantic else self.shape(hint)
        for note in notes:
            if isinstance(note, str | Mapping):
                schema = _described(schema, note) if isinstance(note, str) else {**schema, **note}
        return Shape(schema, read)

    def _by_pydantic(self, hint: Any) -> Shape:
        """Only a program that uses pydantic can have its types, so it is never imported here."""
        try:
            adapter = sys.modules["pydantic"].TypeAdapter(hint)
            prefix = f"{len(self._definitions)}_" if self._definitions else ""
            schema = adapter.json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
        except Exception as error:
            raise Invalid(
                f"{hint!r} has no JSON form; use plain types, enums, dataclasses, TypedDicts or pydantic models"
            ) from (None if isinstance(error, KeyError) else error)
        self._definitions.update((prefix + name, part) for name, part in schema.pop("$defs", {}).items())
        return Shape(schema, _Pydantic(adapter.validate_json))


def _fields(kind: Any) -> Iterable[Field]:
    hints = hints_of(kind)
    if dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):
            if field.init:
                is_required = field.default is field.default_factory is dataclasses.MISSING
                default = field.default_factory() if field.default_factory in (list, dict) else field.default
                yield Field(field.name, hints[field.name], is_required, field.metadata.get("description"), default)
    elif hasattr(kind, "_fields"):
        defaults = kind._field_defaults
        for name in kind._fields:
            yield Field(name, hints.get(name, Any), name not in defaults, None, defaults.get(name))
    else:
        for name, hint in hints.items():
            # `__required_keys__` misses these marks when annotations are postponed.
            is_required = name in kind.__required_keys__
            while (mark := getattr(typing.get_origin(hint), "_name", None)) in ("Required", "NotRequired", "ReadOnly"):
                hint, is_required = typing.get_args(hint)[0], is_required if mark == "ReadOnly" else mark == "Required"
            yield Field(name, hint, is_required)


def _described(schema: Schema, description: str | None) -> Schema:
    if not description:
        return schema
    return {**schema, "description": f"{description} {schema.get('description', '')}".strip()}


def _as_json(default: Any) -> Any:
    """None for a default that no model could write."""
    try:
        return json.loads(dumps(float(default) if isinstance(default, decimal.Decimal) else default))
    except Invalid:
        return None


def _union(members: list[Shape]) -> Shape:
    def read(value: Any) -> Any:
        faults = []
        for member in members:
            try:
                return member.read(value)
            except ValueError as error:
                faults += faults_of(error)
        raise ValueError("; or ".join(faults))

    return Shape({"anyOf": [member.schema for member in members]}, read)


def _choice(choices: Iterable[Any]) -> Shape:
    pairs = [(choice.value if isinstance(choice, enum.Enum) else choice, choice) for choice in choices]
    values = [value for value, _ in pairs]
    kind, *others = {_JSON_TYPES.get(type(value)) for value in values}
    schema = {"type": kind, "enum": values} if kind and not others else {"enum": values}
    return Shape(schema, lambda value: pairs[values.index(value)][1])


def _array(make: type, item: Shape) -> Shape:
    def read(items: Any) -> Any:
        return make(_at(index, item.read, value) for index, value in enumerate(_expect(items, list)))

    return Shape({"type": "array", "items": item.schema}, read)


def _tuple(items: list[Shape]) -> Shape:
    schemas = [item.schema for item in items]
    is_uniform = all(schema == schemas[0] for schema in schemas)
    parts = {"items": schemas[0]} if is_uniform else {"prefixItems": schemas, "items": {"anyOf": schemas}}
    return Shape(
        {"type": "array", **parts, "minItems": len(items), "maxItems": len(items)},
        lambda values: tuple(item.read(value) for item, value in zip(items, _expect(values, list), strict=True)),
    )


def _mapping(key: Shape, value: Shape) -> Shape:
    is_number = key.schema.get("type") in ("integer", "number")

    def read(items: Any) -> Any:
        return {
            key.read(json.loads(name) if is_number else name): _at(name, value.read, item)
            for name, item in _expect(items, dict).items()
        }

    names = {"propertyNames": key.schema} if "enum" in key.schema and not is_number else {}
    return Shape({"type": "object", **names, "additionalProperties": value.schema}, read)
