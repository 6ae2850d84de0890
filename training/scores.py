"""Scores answers as the judge does, but reads a context only once for all the answers that share it."""

from __future__ import annotations

import argparse
import hashlib
import json
import math
import shelve
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import data

CALIBRATION = data.HERE.parent / "crates/remand-judge/src/grounding/calibration.json"
# As in `grounding/mod.rs`.
CONFLICT_ODDS = 19.0
CLAIMS_PER_WINDOW = 200

Weights = dict[str, float]


@dataclass
class Scored:
    """An answer, and for each claim that is not verbatim: its `span`, `conflict` and `features`."""

    row: data.Row
    claims: list[dict[str, Any]]

    def log_odds(self, weights: Weights) -> float:
        """The log odds that the answer is unsupported. The judge sends it back above 0."""
        odds = 1e-9
        for claim in self.claims:
            odds += math.exp(sum(weights.get(name, 0) * value for name, value in claim["features"].items()))
            odds += CONFLICT_ODDS if claim["conflict"] else 0
        return math.log(odds)


def arguments(description: str | None) -> argparse.ArgumentParser:
    """The options of a program that scores answers."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder of labelled rows, as .jsonl.gz")
    parser.add_argument("work", type=Path, help="a folder with the adapter, where scores are cached")
    parser.add_argument("--examples", type=Path, default=Path("target/release/examples"))
    return parser


def score(rows: list[data.Row], work: Path, examples: Path) -> list[Scored]:
    """The rows in English, with the model's log odds as the feature `scorer`."""
    pairs = zip(rows, data.inspect(examples / "windows", rows), strict=True)
    answers = [(row, list(data.read_claims(inspected))) for row, inspected in pairs if inspected["english"]]
    adapter = hashlib.sha256((work / "adapter.safetensors").read_bytes()).hexdigest()[:12]
    with shelve.open(str(work / f"scores-{adapter}")) as cache:
        missing: dict[str, dict[data.Claim, None]] = defaultdict(dict)
        for context, claim, _ in (it for _, claims in answers for it in claims):
            if _key(context, claim) not in cache:
                missing[context][claim] = None
        _run_model([examples / "score", work], missing, cache)
        for context, claim, known in (it for _, claims in answers for it in claims):
            doubt = min(max(cache[_key(context, claim)], 1e-5), 1 - 1e-5)
            known["features"]["scorer"] = math.log(doubt / (1 - doubt))
    return [Scored(row, [known for *_, known in claims]) for row, claims in answers]


def _key(context: str, claim: data.Claim) -> str:
    return hashlib.sha256(json.dumps([context, claim]).encode()).hexdigest()[:24]


def _run_model(command: list[Path], missing: dict[str, dict[data.Claim, None]], cache: shelve.Shelf[float]) -> None:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as model:
        assert model.stdin and model.stdout
        for context, claims in missing.items():
            for start in range(0, len(claims), CLAIMS_PER_WINDOW):
                run = list(claims)[start : start + CLAIMS_PER_WINDOW]
                window = {"context": context, "claims": [{"lead": lead, "text": text} for lead, text in run]}
                print(json.dumps(window), file=model.stdin, flush=True)
                for claim, doubt in zip(run, json.loads(model.stdout.readline()), strict=True):
                    cache[_key(context, claim)] = doubt
