"""The in-process models on one core: entailment beside PyTorch, and chat."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rig import Rig, Table, memory_mib

ENTAILMENT = ["cross-encoder/nli-MiniLM2-L6-H768", "cross-encoder/nli-deberta-v3-small"]
CHAT = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
ANSWERS, CLAIMS = 12, 6
Pair = tuple[str, str]
Scores = list[list[float]]


def pair(rig: Rig) -> Pair:
    """A claim that its premise holds, denies or has nothing to do with."""
    facts = rig.sentences(300)
    return " ".join(facts), rig.random.choice([facts[0], f"It is false that {facts[0]}", rig.prose(1)])


def timed(score: Callable[[Any], Scores], batches: list[list[Pair]]) -> tuple[float, Scores]:
    start = time.perf_counter()
    scores = [row for batch in batches for row in score(batch)]
    return time.perf_counter() - start, scores


def entailment(rig: Rig) -> None:
    columns = ["Remand, ms a pair", "PyTorch f32", "Lead", "Same label, %", "Mean gap", "Peak memory, MiB"]
    table, leads = Table("Entailment", *columns), []
    for model in ENTAILMENT:
        with (
            rig.worker(rig.programs / "remand-bench", "entail", model) as (remand, pid),
            rig.worker(rig.python("torch"), Path(__file__).with_name("models_torch.py"), model) as (torch, _),
        ):
            remand([pair(rig)])
            torch([pair(rig)])
            ours, theirs, gaps, agreed = 0.0, 0.0, [], []
            for _ in range(ANSWERS):
                pairs = [pair(rig) for _ in range(CLAIMS)]
                our_time, scores = timed(remand, [pairs])
                # PyTorch is credited with the faster of a padded batch and one pair at a time.
                their_time, expected = min(timed(torch, [pairs]), timed(torch, [[one] for one in pairs]))
                ours, theirs = ours + our_time, theirs + their_time
                for got, want in zip(scores, expected, strict=True):
                    gaps.append(max(abs(a - b) for a, b in zip(got, want, strict=True)))
                    agreed.append(got.index(max(got)) == want.index(max(want)))
            leads.append(theirs / ours)
            speeds = [seconds * 1000 / len(gaps) for seconds in (ours, theirs)]
            likeness = (100 * statistics.mean(agreed), f"{statistics.mean(gaps):.3f}")
            table.row(model.split("/")[1], *speeds, leads[-1], *likeness, memory_mib(pid, peak=True))
    rig.at_least("Entailment: PyTorch's time over ours", 2, min(leads))


def chat(rig: Rig) -> None:
    table = Table("Chat", "Prompt, tokens", "Read, tokens a second", "Written, tokens a second", "Peak memory, MiB")
    for model in CHAT:
        with rig.worker(rig.programs / "remand-bench", "chat", model) as (ask, pid):
            ask("Tell a story.")
            for size in (500, 5000):
                speed = ask(f"{rig.prose(size)}\n\nExplain this at length.")
                table.row(
                    model.split("/")[1], *map(speed.get, ["tokens", "read", "written"]), memory_mib(pid, peak=True)
                )


def run(rig: Rig) -> None:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    entailment(rig)
    chat(rig)
    os.sched_setaffinity(0, cores)
