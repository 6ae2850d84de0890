from __future__ import annotations

import datetime
import enum
import json
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple, TypedDict

import pydantic
import pytest
from typing_extensions import NotRequired

from remand import Agent, Invalid


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Line:
    amount: Decimal
    day: datetime.date | None = None

    def __post_init__(self):
        if self.amount < 0:
            raise ValueError("the amount must not be negative")


@dataclass
class Invoice:
    """A bill."""

    lines: list[Line]
    colour: Colour = Colour.RED
    tags: set[str] = field(default_factory=set)


@dataclass
class Tree:
    children: list[Tree]


class Point(NamedTuple):
    x: int
    y: float = 0


class Person(TypedDict):
    name: Annotated[str, "As on a passport."]
    age: NotRequired[int]


@dataclass
class Cat:
    kind: Literal["cat"]


@dataclass
class Dog:
    kind: Literal["dog"]


class Member(pydantic.BaseModel):
    name: str


class Crew(pydantic.BaseModel):
    size: int
    members: list[Member] = []

    @pydantic.field_validator("size")
    @classmethod
    def is_even(cls, size):
        assert size % 2 == 0, "the size must be even"
        return size


@pytest.mark.parametrize(
    ("output", "answer", "value"),
    [
        (
            Invoice,
            {"lines": [{"amount": 0.1, "day": "2024-02-29"}], "colour": "red", "tags": ["a"]},
            Invoice([Line(Decimal("0.1"), datetime.date(2024, 2, 29))], Colour.RED, {"a"}),
        ),
        (Tree, {"children": [{"children": []}]}, Tree([Tree([])])),
        (Person, {"name": "Ada"}, {"name": "Ada"}),
        (Point, {"x": 1.0}, Point(1, 0)),
        (list[Cat | Dog], [{"kind": "dog"}, {"kind": "cat"}], [Dog("dog"), Cat("cat")]),
        (dict[int, tuple[str, bool]], {"1": ["a", True]}, {1: ("a", True)}),
        (list[str], ["not", "reasons"], ["not", "reasons"]),
        (bool, False, False),
        (Crew, {"size": 4, "members": [{"name": "Ada"}]}, Crew(size=4, members=[Member(name="Ada")])),
        (list[Crew], [{"size": 2, "members": [{"name": "Ada"}]}], [Crew(size=2, members=[Member(name="Ada")])]),
        ({"type": "object", "required": ["a"]}, {"a": 1}, {"a": 1}),
    ],
)
def test_the_answer_is_of_its_type(mock, output, answer, value):
    mock.replace("No JSON here.", f"```json\n{json.dumps(answer)}\n```")
    for result in (Agent(output=output).run_sync("Go."), Agent().run_sync("Go.", output=output)):
        assert (result.output, type(result.output), json.loads(str(result))) == (value, type(value), answer)


@pytest.mark.parametrize(
    ("output", "bad", "good", "reason"),
    [
        (Crew, '{"size": 3}', '{"size": 4}', "size: Assertion failed, the size must be even"),
        (Invoice, '{"lines": [{"amount": -1}]}', '{"lines": []}', "lines: 0: the amount must not be negative"),
        (Person, '{"name": 1}', '{"name": "Ada"}', "name"),
        (Annotated[int, pydantic.Field(ge=3)], "2", "3", "3"),
    ],
)
def test_a_validators_objection_goes_back_as_feedback(mock, output, bad, good, reason):
    mock.replace(bad, good)
    result = Agent(output=output).run_sync("Go.")
    assert str(result) == good
    assert reason in result.outcome.returned[0].verdict.reasons[0]


def test_the_provider_is_sent_the_schema_with_its_fields_in_order(mock):
    mock.replace('{"name": "Ada"}')
    Agent(output=Person).run_sync("Go.")
    schema = mock.requests[0].body["response_format"]["json_schema"]["schema"]
    assert list(schema["properties"].items()) == [
        ("name", {"type": "string", "description": "As on a passport."}),
        ("age", {"type": "integer"}),
    ]


def test_a_type_with_no_json_form_is_refused(mock):
    with pytest.raises(Invalid, match="has no JSON form"):
        Agent(output=type("Opaque", (), {}))
    with pytest.raises(Invalid, match="its own `output`"):
        Agent(output=Person).run_sync("Go.", output=Crew)


@pytest.mark.parametrize("amount", ['"NaN"', '"-Infinity"', '"four"', "12345678901234567.89"])
def test_a_decimal_is_a_number_with_all_its_digits(mock, amount):
    mock.replace(f'{{"amount": {amount}}}', '{"amount": "12345678901234567.89"}')
    result = Agent(output=Line).run_sync("State the amount.")
    assert (result.output.amount, result.calls) == (Decimal("12345678901234567.89"), 2)


class Booking(pydantic.BaseModel):
    at: datetime.datetime
    local: pydantic.NaiveDatetime
    opens: datetime.time


def test_a_schema_is_no_stricter_than_its_type(mock):
    moment = datetime.datetime(2027, 1, 4, 10)
    mock.replace("{'at': '2027-01-04T10:00:00', 'local': '2027-01-04 10:00', 'opens': '10:00'}")
    for result in (Agent(output=Booking).run_sync("Go."), Agent().run_sync("Go.", output=Booking)):
        assert (result.output, result.calls) == (Booking(at=moment, local=moment, opens=moment.time()), 1)
        assert result.outcome.notes == ["Repaired the answer's JSON: single quotes."]


def test_a_type_that_demands_a_zone_still_gets_one(mock):
    mock.replace('"2027-01-04T10:00:00"', '"2027-01-04T10:00:00Z"')
    result = Agent(output=pydantic.AwareDatetime).run_sync("Go.")
    assert (result.output.utcoffset(), result.calls) == (datetime.timedelta(0), 2)
