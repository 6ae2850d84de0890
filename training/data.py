"""Reads the labelled answers, splits them by source document, and asks the judge how its model would see each."""

from __future__ import annotations

import gzip
import hashlib
import json
import random
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cases
import records

HERE = Path(__file__).parent
QUOTATION = re.compile(r'["“]([^"“”]{4,200})["”]')
APPROVAL = re.compile(r"\b(correctly|accurately)\b")
FRONTIER = re.compile(r"claude|gemini|gpt-4|grok|o3|o4|r1")
OURS = frozenset({"cases", "records", "short_answers"})

# A claim's lead and its text.
Claim = tuple[str, str]


@dataclass
class Row:
    """An answer with its label. Spans count Unicode code points."""

    set: str
    group: str
    text: str
    supported: bool
    evidence: list[str]
    turns: list[tuple[str, str]]
    system: str = ""
    kind: str = ""
    unsupported: list[cases.Span] = field(default_factory=list)
    # Whether `unsupported` is all that is wrong, and not only where some fault may be.
    is_exact: bool = False
    no_claim: list[cases.Span] = field(default_factory=list)

    @property
    def split(self) -> str:
        """`train` for the adapter, `calibration` for the weights after it, and `test` for neither."""
        place = int.from_bytes(hashlib.sha256(self.group.encode()).digest()[:4], "big") % 100
        if self.set == "conversations":
            return "test"
        if self.set in OURS:
            return "train" if place < 85 else "calibration"
        return "train" if place < 62 else "calibration" if place < 75 else "test"


def rows(folder: Path) -> list[Row]:
    """Our own answers, and those of each set of rows in `folder`."""
    files = sorted(folder.glob("*.jsonl.gz"))
    written = (answer for path in sorted((HERE / "cases").glob("*.toml")) for answer in cases.read(path))
    ours = [*map(_flattened, _marked("cases", written)), *_marked("records", records.answers(1200)), *_short_answers()]
    return ours + [row for path in files for row in _public(path)]


def inspect(program: Path, answers: Sequence[Row]) -> list[dict[str, Any]]:
    """The windows, claims and features of each answer, from the `windows` example of `remand-judge`."""
    # The judge grounds nothing without evidence, and a conversation can be all that there is.
    lines = ({"system": r.system, "evidence": r.evidence or [""], "turns": r.turns, "text": r.text} for r in answers)
    done = subprocess.run(
        [program], input="\n".join(map(json.dumps, lines)), stdout=subprocess.PIPE, encoding="utf-8", check=True
    )
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def read_claims(inspected: dict[str, Any]) -> Iterator[tuple[str, Claim, dict[str, Any]]]:
    """Each claim that the model reads, with its context and what the judge knows of it."""
    known = (claim for claim in inspected["claims"] if not claim["verbatim"])
    for window in inspected["windows"]:
        for claim in window["claims"]:
            yield window["context"], (claim["lead"], claim["text"]), next(known)


def sample(answers: list[Row], most: int, rng: random.Random) -> list[Row]:
    """Our own answers and the conversations whole, and up to `most` of each other set, half with each label.

    Of the `modern` sets it takes only the answers of frontier models, which are what users bring.
    """
    kinds = defaultdict(list)
    for row in answers:
        if not row.set.startswith("modern") or FRONTIER.match(row.kind):
            kinds[row.set, row.supported].append(row)
    whole = OURS | {"conversations"}
    sizes = {kind: len(rows) if kind[0] in whole else min(len(rows), most // 2) for kind, rows in kinds.items()}
    return [row for kind, size in sizes.items() for row in rng.sample(kinds[kind], size)]


def _marked(name: str, answers: Iterable[cases.Answer]) -> Iterator[Row]:
    for it in answers:
        row = Row(name, it.group, it.text, not it.unsupported, it.evidence, it.turns, it.system, it.kind)
        yield replace(row, unsupported=it.unsupported, is_exact=True, no_claim=it.no_claim)


def _flattened(row: Row) -> Row:
    """One case in three as the judge API often gets it: tool results as evidence, and the talk as one task."""
    if hashlib.sha256(row.group.encode()).digest()[-1] % 3:
        return row
    tools = [text for role, text in row.turns if role in {"call", "result"}]
    talk = [(role, text) for role, text in row.turns if role in {"user", "assistant"}]
    task = "\n".join(f"{role.title()}: {text}" if len(talk) > 1 else text for role, text in talk)
    return replace(row, evidence=[*row.evidence, "\n".join(tools)], turns=[("user", task)])


def _short_answers() -> Iterator[Row]:
    evidence = ""
    turns: list[tuple[str, str]] = []
    for line in (HERE / "short_answers.txt").read_text(encoding="utf-8").splitlines():
        mark, _, text = line.replace("\\n", "\n").partition(" ")
        if mark == "=":
            evidence, turns = text, []
        elif mark == "?":
            turns = [("user", text)]
        elif mark in {"+", "-", "~"}:
            yield Row("short_answers", evidence, text, mark == "+", [evidence], turns)


def _public(path: Path) -> Iterator[Row]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for it in map(json.loads, lines):
            if "messages" in it:
                yield from _turns(it)
            else:
                row = Row(
                    it["set"], it["group"], it["agent_output"], it["supported"], it["evidence"], [("user", it["task"])]
                )
                row.kind, row.is_exact = it.get("model", ""), bool(it.get("spans"))
                row.unsupported = [tuple(span) for span in it.get("spans") or []] or list(
                    _quoted(it.get("why", ""), row)
                )
                yield row


def _turns(episode: dict[str, Any]) -> Iterator[Row]:
    """Each thing that the assistant said in a conversation which ended rightly."""
    system, *messages = episode["messages"]
    turns: list[tuple[str, str]] = []
    for message in messages:
        role, text, calls = message["role"], message["content"], message.get("tool_calls") or []
        if role == "assistant" and text and not calls:
            yield Row("conversations", str(episode["id"]), text, True, [], list(turns), system["content"])
        turns += [("result" if role == "tool" else role, text)] if text else []
        turns += [("call", f"{it['function']['name']} {it['function']['arguments']}") for it in calls]


def _quoted(why: str, row: Row) -> Iterator[cases.Span]:
    """The words of the answer that a labeller's explanation quotes against it."""
    answer, evidence = row.text.lower(), " ".join(row.evidence).lower()
    for sentence in re.split(r"(?<=[.\n])\s+(?=[A-Z\d])", why):
        for words in [] if APPROVAL.search(sentence) else QUOTATION.findall(sentence):
            words = words.lower().strip(".,; ")
            if (start := answer.find(words)) >= 0 and (words not in evidence or " " not in words):
                yield start, start + len(words)
