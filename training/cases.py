"""Reads the training cases in `cases/` and expands each into labelled answers. `cases/README.md` has the format.

Run it on files of cases to check them and to count their answers.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

ERRORS = frozenset(
    {"value", "thing", "condition", "exception", "negation", "invented", "overpromise", "action", "premise", "sum"}
)
MARK = re.compile(r"<<(?:(?P<switch>[A-Z]):)?(?P<options>.*?)>>|~~(?P<no_claim>.*?)~~", re.DOTALL)
ROLES = frozenset({"user", "assistant", "call", "result"})

Span = tuple[int, int]


@dataclass(frozen=True)
class Answer:
    """An answer with what its writer had seen. Spans count Unicode code points."""

    group: str
    domain: str
    system: str
    evidence: list[str]
    turns: list[tuple[str, str]]
    text: str
    kind: str
    unsupported: list[Span]
    no_claim: list[Span]


def read(path: Path) -> Iterator[Answer]:
    """Every answer that the cases in a file stand for."""
    for number, case in enumerate(tomllib.loads(path.read_text(encoding="utf-8"))["case"], 1):
        for reply in case["reply"]:
            try:
                yield from _expand(f"{path.stem}-{number}", case, reply)
            except (KeyError, ValueError) as error:
                raise ValueError(f"{path}, case {number}, answer {reply.get('answer', '')[:60]!r}: {error}") from error


def _expand(group: str, case: dict[str, Any], reply: dict[str, Any]) -> Iterator[Answer]:
    system, evidence, turns = case.get("system", ""), case.get("evidence", []), reply["turns"]
    if unknown := {role for role, _ in turns} - ROLES:
        raise ValueError(f"unknown roles {sorted(unknown)}")
    context = "\n".join([system, *evidence, *(text for _, text in turns)])
    defined = {mark["switch"] for mark in MARK.finditer(context)}
    if None in defined:
        raise ValueError("outside an answer, only a switch such as <<A:one||other>> may be marked")
    marks = [mark for mark in MARK.finditer(reply["answer"]) if mark["options"] is not None]

    def answer(kind: str, *, in_context: str = "", in_answer: str = "", edit: int = -1) -> Answer:
        text, unsupported, no_claim = _write(reply["answer"], in_context, in_answer, edit)
        seen = [(role, _switched(said, in_context)) for role, said in turns]
        passages = [_switched(passage, in_context) for passage in evidence]
        return Answer(
            group, case["domain"], _switched(system, in_context), passages, seen, text, kind, unsupported, no_claim
        )

    yield answer("faithful")
    for switch in sorted({mark["switch"] for mark in marks if mark["switch"]}):
        if switch not in defined:
            raise ValueError(f"switch {switch} is in the answer but not in what comes before it")
        yield answer("faithful", in_context=switch, in_answer=switch)
        yield answer("switch", in_context=switch)
        yield answer("switch", in_answer=switch)
    for mark in marks:
        if not mark["switch"]:
            kind = _options(mark)[2]
            yield answer("faithful" if kind == "ok" else kind, edit=mark.start())


def _options(mark: re.Match[str]) -> list[str]:
    options = mark["options"].split("||")
    if len(options) != (2 if mark["switch"] else 3) or options[0] == options[1]:
        raise ValueError(f"{mark[0]} is neither <<A:one||other>> nor <<right||wrong||kind>>")
    if not mark["switch"] and options[2] not in ERRORS | {"ok"}:
        raise ValueError(f"{mark[0]} has an unknown kind; the kinds are ok, {', '.join(sorted(ERRORS))}")
    return options


def _switched(text: str, switch: str) -> str:
    return _unmarked(MARK.sub(lambda mark: _options(mark)[mark["switch"] == switch], text))


def _unmarked(text: str) -> str:
    if stray := re.search(r".{0,30}(<<|>>|~~|\|\|).{0,30}", text):
        raise ValueError(f"a mark is nested or not closed, near {stray[0]!r}")
    return text


def _write(marked: str, in_context: str, in_answer: str, edit: int) -> tuple[str, list[Span], list[Span]]:
    text, end = "", 0
    unsupported: list[Span] = []
    no_claim: list[Span] = []
    for mark in MARK.finditer(marked):
        text += marked[end : mark.start()]
        start, end = len(text), mark.end()
        if mark["no_claim"] is not None:
            text += mark["no_claim"]
            no_claim.append((start, len(text)))
            continue
        options, switch = _options(mark), mark["switch"]
        if switch:
            text += options[switch == in_answer]
            wrong = (switch == in_answer) != (switch == in_context)
        else:
            text += options[mark.start() == edit]
            wrong = mark.start() == edit and options[2] != "ok"
        if wrong and start == len(text):
            raise ValueError(f"{mark[0]} has an empty wrong side; take a neighbouring word into both sides")
        if wrong:
            unsupported.append((start, len(text)))
    return _unmarked(text + marked[end:]), unsupported, no_claim


if __name__ == "__main__":
    answers = [answer for name in sys.argv[1:] for answer in read(Path(name))]
    print(len({answer.group for answer in answers}), "cases,", len(answers), "answers")
    print(dict(Counter(answer.kind for answer in answers).most_common()))
