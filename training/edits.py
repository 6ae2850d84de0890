"""Makes more wrong answers from the labelled ones. A twin shares its answer's context, so it costs little."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from dataclasses import replace

from data import Row

NUMBER = re.compile(r"(?<![\w.,:/-])([$€£]?)\d+(?:[,.:]\d+)*(%?)(?![\w:/-]|[.,]\d|\. \*)")
NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}\b(?! [A-Z])")
OPPOSITES = (
    "can/can't is/isn't are/aren't was/wasn't has/hasn't will/won't does/doesn't before/after more/less above/below "
    "higher/lower rose/fell longer/shorter earlier/later with/without days/weeks hours/minutes months/years"
)
SWAPS = {a: b for pair in OPPOSITES.split() for a, b in (pair.split("/"), pair.split("/")[::-1])}
WORD = re.compile(rf"(?<= )({'|'.join(SWAPS)})(?= (?!not|no\b|a few)|[.,])")


def twins(rows: list[Row], seed: int) -> Iterator[Row]:
    """A twin for each faithful written case that allows one, and for a few of the public answers."""
    rng = random.Random(seed)
    for row in rows:
        share = 1.0 if row.set in {"cases", "short_answers"} else 0.05 if row.set.startswith("modern") else 0.0
        if row.supported and rng.random() < share and (edits := _edits(row, rng)):
            start, end, words = rng.choice(edits)
            text, shift = row.text[:start] + words + row.text[end:], len(words) - (end - start)
            no_claim = [(a + shift, b + shift) if a >= end else (a, b) for a, b in row.no_claim]
            wrong = [(start, start + len(words))]
            yield replace(row, text=text, supported=False, unsupported=wrong, is_exact=True, no_claim=no_claim)


def off_topic(rows: list[Row], seed: int) -> Iterator[Row]:
    """Some of the short answers, each on the evidence of another."""
    rng = random.Random(seed)
    short = [row for row in rows if row.set == "short_answers" and not row.supported]
    for row, other in zip(rng.sample(short, len(short) // 4), rng.sample(short, len(short) // 4), strict=True):
        if row.group != other.group:
            yield replace(other, text=row.text)


def _edits(row: Row, rng: random.Random) -> list[tuple[int, int, str]]:
    sources = " ".join([row.system, *row.evidence, *(text for _, text in row.turns)])
    edits = [(*it.span(), SWAPS[it[0]]) for it in WORD.finditer(row.text) if rng.random() < 0.4]
    for pattern in (NUMBER, NAME):
        known = list(pattern.finditer(sources))
        for own in pattern.finditer(row.text):
            # A value of the same shape from elsewhere in the sources is the hardest to notice.
            alike = [it[0] for it in known if it.groups() == own.groups() and abs(len(it[0]) - len(own[0])) <= 1]
            others = [it for it in alike if it != own[0]]
            if pattern is NUMBER and (not others or rng.random() < 0.3):
                others = [
                    re.sub(r"\d", lambda digit: str((int(digit[0]) + rng.randint(1, 6)) % 9 + 1), own[0], count=1)
                ]
            if others and own[0] in sources and (pattern is NUMBER or own[0] in alike):
                edits.append((*own.span(), rng.choice(others)))
    return [edit for edit in edits if not any(a <= edit[0] < b for a, b in row.no_claim)]
