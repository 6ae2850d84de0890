"""Time Remand's entailment model beside PyTorch f32 on one core, and compare their scores.

    pip install torch transformers
    cargo build --release -p remand-local --example entail
    python bench/entailment.py ROWS.jsonl [MORE.jsonl.gz ...] --model NAME

The rows are in the format of `remand eval`. Each answer gives one batch: every sentence of it,
paired with the three evidence sentences that share most words with it. The two sides take turns,
batch by batch, and both are timed from text to probabilities. PyTorch runs each batch both padded
and pair by pair, and is credited with the faster. Linux only, for the CPU affinity.
"""

import argparse
import gzip
import json
import os
import random
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, PreTrainedTokenizerFast

Pair = tuple[str, str]
Scores = list[list[float]]

LABELS = ("entailment", "neutral", "contradiction")
EXAMPLE = Path(__file__).parent.parent / "target/release/examples/entail"


def sentences(text: str) -> list[str]:
    return [part for part in re.split(r"(?<=[.!?])\s+|\n+", text) if len(part.split()) > 2]


def pairs_of(answer: str, evidence: str) -> list[Pair]:
    passages = sentences(evidence)
    pairs = []
    for claim in sentences(answer):
        words = set(claim.lower().split())
        shared = {passage: len(words & set(passage.lower().split())) for passage in passages}
        nearest = sorted(passages, key=shared.__getitem__, reverse=True)[:3]
        pairs.append((" ".join(nearest), claim))
    return pairs


def read_batches(paths: list[Path], count: int) -> list[list[Pair]]:
    rows = []
    for path in paths:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        rows += [json.loads(line) for line in data.splitlines()]
    batches = []
    for row in random.Random(0).sample(rows, min(count, len(rows))):
        evidence = row["evidence"]
        text = "\n".join(evidence) if isinstance(evidence, list) else evidence
        batches.append(pairs_of(row["agent_output"], text))
    return batches


class PyTorch:
    def __init__(self, name: str) -> None:
        # The model's tokenizer.json as it stands. AutoTokenizer swaps DeBERTa's normalizer.
        self.tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
        self.model = AutoModelForSequenceClassification.from_pretrained(name).float().eval()
        index = {label.lower(): at for at, label in self.model.config.id2label.items()}
        self.order = [index[label] for label in LABELS]

    def tokens(self, pair: Pair) -> int:
        return len(self.tokenizer(*pair)["input_ids"])

    def padded(self, pairs: list[Pair]) -> Scores:
        premises, claims = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        inputs = self.tokenizer(premises, claims, padding=True, return_tensors="pt")
        with torch.inference_mode():
            scores: Scores = self.model(**inputs).logits.softmax(-1)[:, self.order].tolist()
        return scores

    def one_by_one(self, pairs: list[Pair]) -> Scores:
        return [self.padded([pair])[0] for pair in pairs]


class Remand:
    def __init__(self, program: Path, name: str) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([program, name], stdin=pipe, stdout=pipe, text=True)
        assert self.process.stdout
        self.load_seconds = json.loads(self.process.stdout.readline())["seconds"]

    def score(self, pairs: list[Pair]) -> Scores:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(pairs), file=self.process.stdin, flush=True)
        scores: Scores = json.loads(self.process.stdout.readline())["scores"]
        return scores

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1000


def timed(score: Callable[[list[Pair]], Scores], pairs: list[Pair]) -> tuple[float, Scores]:
    started = time.perf_counter()
    scores = score(pairs)
    return time.perf_counter() - started, scores


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the entailment model beside PyTorch.")
    parser.add_argument("rows", nargs="+", type=Path)
    parser.add_argument("--model", default="cross-encoder/nli-MiniLM2-L6-H768")
    parser.add_argument("--answers", type=int, default=40)
    parser.add_argument("--program", type=Path, default=EXAMPLE)
    args = parser.parse_args()

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    peer = PyTorch(args.model)
    remand = Remand(args.program, args.model)
    # Past 512 tokens the two differ on purpose: PyTorch cuts the text, and Remand reads all of it.
    batches = read_batches(args.rows, args.answers)
    batches = [[pair for pair in batch if peer.tokens(pair) <= 512] for batch in batches]
    batches = [batch for batch in batches if batch]
    peer.padded(batches[0])
    remand.score(batches[0])

    ours, theirs, gaps, same_label = [], [], [], []
    for batch in batches:
        seconds, scores = timed(remand.score, batch)
        ours.append(seconds)
        seconds, expected = min(timed(peer.padded, batch), timed(peer.one_by_one, batch))
        theirs.append(seconds)
        for got, want in zip(scores, expected, strict=True):
            gaps.append(max(abs(a - b) for a, b in zip(got, want, strict=True)))
            same_label.append(got.index(max(got)) == want.index(max(want)))

    count = len(gaps)
    tokens = statistics.mean(peer.tokens(pair) for batch in batches for pair in batch)
    print(f"{args.model}: {len(batches)} answers, {count} pairs, {tokens:.0f} tokens a pair")
    for name, times in (("Remand", ours), (f"PyTorch {torch.__version__} f32", theirs)):
        per_pair, per_answer = 1000 * sum(times) / count, 1000 * statistics.median(times)
        print(f"{name}: {per_pair:.1f} ms a pair, median {per_answer:.0f} ms an answer")
    print(f"Speed-up: {sum(theirs) / sum(ours):.1f}x")
    print(f"Same label: {sum(same_label)} of {count}")
    print(f"Gap in probability: mean {statistics.mean(gaps):.4f}, largest {max(gaps):.4f}")
    print(f"Load: {1000 * remand.load_seconds:.0f} ms, peak {remand.peak_megabytes():.0f} MB")
    remand.process.communicate()


if __name__ == "__main__":
    main()
