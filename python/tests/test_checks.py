"""No check, approver or evidence is switched off by a value that happens to be empty."""

import asyncio
import functools
import re
from typing import Optional

import numpy
import pytest

from remand import Agent, Failed, Judge, Rejected, batch, judge, pipeline, run_with_policy
from remand.adapters._gate import Gate
from remand.testing import tool_call


def has_digit(draft, most=99) -> bool:
    return re.search(r"\d", draft) and len(draft) < most


def hinted_in_text(draft: "Undefined") -> "bool":  # noqa: F821
    return has_digit(draft)


def hinted_as_optional(draft) -> Optional[bool]:  # noqa: UP045
    return has_digit(draft)


def hinted_as_a_match(draft) -> re.Match[str] | None:
    return re.search(r"\d", draft)


async def awaited(draft) -> bool:
    return has_digit(draft)


class Rule:
    def __call__(self, draft) -> bool:
        return has_digit(draft)

    def method(self, draft) -> bool:
        return has_digit(draft)


PREDICATES = {
    "none": lambda draft: re.search(r"\d", draft) and len(draft) < 99,
    "match": lambda draft: len(draft) < 99 and re.search(r"\d", draft),
    "empty list": lambda draft: re.findall(r"\d", draft) and len(draft) < 99,
    "empty string": lambda draft: re.sub(r"\D", "", draft) and len(draft) < 99,
    "zero": lambda draft: draft.count("4") and len(draft) < 99,
    "lambda of a coroutine": lambda draft: asyncio.sleep(0, has_digit(draft)),
    "def": has_digit,
    "string hint": hinted_in_text,
    "optional hint": hinted_as_optional,
    "match hint": hinted_as_a_match,
    "async": awaited,
    "partial": functools.partial(has_digit, most=9),
    "decorated": functools.lru_cache(has_digit),
    "object": Rule(),
    "method": Rule().method,
    "pattern": re.compile(r"\d").search,
    "partial of re": functools.partial(re.search, r"\d"),
}


@pytest.mark.parametrize("check", PREDICATES.values(), ids=PREDICATES)
def test_a_predicate_passes_only_what_it_finds_true(check):
    assert [judge("Count.", draft, checks=check).verdict for draft in ("four", "4")] == ["retry", "pass"]


@pytest.mark.parametrize("nothing", [None, "", [], ()])
def test_a_plain_def_passes_what_it_has_nothing_against(nothing):
    def bare(draft):
        return nothing if draft == "4" else "Say 4."

    def hinted(draft) -> str | list[str] | None:
        return bare(draft)

    for check in (bare, hinted, functools.partial(bare), functools.wraps(bare)(passing_on(bare))):
        assert judge("Count.", "4", checks=check).passed
        assert judge("Count.", "four", checks=check).reasons == ["Say 4."]


def passing_on(function):
    def wrapper(draft):
        return function(draft)

    return wrapper


def test_a_lambda_gives_reasons_and_no_stray_value_passes():
    assert judge("Count.", "four", checks=lambda draft: draft == "4" or "Say 4.").reasons == ["Say 4."]
    assert "returned None" in judge("Count.", "four", checks=lambda _: None).reasons[0]
    with pytest.raises(Failed, match="returned a int"):
        judge("Count.", "four", checks=lambda draft: draft.find("4"))


def test_numpys_booleans_are_booleans(mock):
    def plain(draft):
        return numpy.int64(len(draft)) == 1

    for check in (plain, lambda draft: plain(draft)):
        assert [judge("Count.", draft, checks=check).verdict for draft in ("four", "4")] == ["retry", "pass"]
    assert [is_approved(mock, answer) for answer in (numpy.True_, numpy.False_)] == [True, False]


def is_approved(mock, answer):
    calls = []

    def pay():
        calls.append(1)

    mock.replace(tool_call("pay"), "Done.")
    Agent(tools=[pay], approve=lambda _: answer).run_sync("Pay.")
    return bool(calls)


@pytest.mark.parametrize("answer", [None, "", [], 0, 1, re.match("", "")], ids=repr)
def test_only_true_approves(mock, answer):
    assert not is_approved(mock, answer)


def test_checks_add_to_those_of_a_file(tmp_path):
    config = tmp_path / "remand.toml"
    config.write_text('checks = [{type = "contains", value = "file"}]')
    words = ["file", "agent", "function", "run"]

    def passes(draft):
        own = [{"type": "contains", "value": "agent"}, lambda text: "function" in text]
        agent = Agent(function=lambda _: draft, config=config, checks=own, max_attempts=1)
        return is_accepted(lambda: agent.run_sync("Go.", checks={"type": "contains", "value": "run"}))

    assert passes(" ".join(words))
    assert not any(passes(" ".join(set(words) - {word})) for word in words)
    assert not judge("Go.", "other", config=config, checks=[]).passed


def is_accepted(run):
    try:
        run()
    except Rejected:
        return False
    return True


TASK, INVENTED = "State the crew size.", "The crew size of Artemis II was 6."


def inventor(**settings):
    return Agent(function=lambda _: INVENTED, max_attempts=1, grounding="lexical", **settings)


def through_an_adapter(evidence):
    gate = Gate({"evidence": evidence, "grounding": "lexical"})
    return gate.decide(TASK, INVENTED, gate.start(TASK, INVENTED, None, []).block()).output is not None


WAYS = {
    "agent": lambda evidence: is_accepted(lambda: inventor(evidence=evidence).run_sync(TASK)),
    "run": lambda evidence: is_accepted(lambda: inventor().run_sync(TASK, evidence=evidence)),
    "stream": lambda evidence: is_accepted(lambda: list(inventor().stream(TASK, evidence=evidence))),
    "chat": lambda evidence: is_accepted(lambda: inventor().chat().run_sync(TASK, evidence=evidence)),
    "pipeline": lambda evidence: is_accepted(lambda: pipeline(inventor()).run_sync(TASK, evidence=evidence)),
    "judge": lambda evidence: judge(TASK, INVENTED, evidence, grounding="lexical").passed,
    "Judge": lambda evidence: Judge(evidence=evidence, grounding="lexical").verdict(TASK, INVENTED).passed,
    "policy": lambda evidence: run_with_policy(TASK, lambda *_: INVENTED, evidence, grounding="lexical").verdict.passed,
    "batch": lambda evidence: batch(inventor(evidence=evidence), [TASK]).completion_rate == 1,
    "adapter": through_an_adapter,
}


@pytest.mark.parametrize("passes", WAYS.values(), ids=WAYS)
def test_empty_evidence_supports_nothing_and_only_none_is_absent(passes):
    assert passes(None)
    assert [empty for empty in ("", [], (), {}, [None], iter([]), float("nan")) if passes(empty)] == []


def test_an_evidence_function_that_finds_nothing_supports_nothing():
    assert through_an_adapter(lambda _: iter([INVENTED]))
    assert [empty for empty in (None, "", [], iter([])) if through_an_adapter(lambda _, empty=empty: empty)] == []


def test_an_empty_cell_of_evidence_supports_nothing():
    rows = [{"task": TASK, "source": source} for source in (INVENTED, "", [], None, float("nan"))]
    report = batch(inventor(), rows, prompt="{task}", evidence_column="source")
    assert [row.status == "accepted" for row in report.rows] == [True, False, False, False, False]


class Frame:
    """As much of a pandas frame as is read."""

    columns = ("mission", "crew size")

    def __init__(self, *rows):
        self.rows, self.shape = rows, (len(rows), 2)

    def to_dict(self, orient):
        assert orient == "records"
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def test_a_frame_is_read_as_its_records():
    assert judge(TASK, INVENTED, Frame(("Artemis II", 6)), grounding="lexical").passed
    assert not judge(TASK, INVENTED, Frame(), grounding="lexical").passed


def test_a_conversation_is_evidence_with_ground_on_prompt():
    messages = [{"role": "system", "content": "The crew size was 4."}, {"role": "user", "content": "How many flew?"}]
    for answer, decision in [("The crew size was 4.", "pass"), ("The crew size was 6.", "retry")]:
        assert judge("", answer, messages=messages, ground_on_prompt=True, grounding="lexical").verdict == decision


def test_a_check_that_is_declared_to_give_reasons_passes_with_none():
    def objection(draft) -> bool | str | None:
        return None

    def objections(draft) -> "bool | list[str]":
        return []

    assert Agent(function=lambda brief: "4", checks=[objection, objections]).run_sync("Crew?").verdict.passed
