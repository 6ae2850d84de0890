"""Trains the local judge's adapter. `README.md` has the commands. A run that is stopped goes on from its checkpoint."""

from __future__ import annotations

import argparse
import itertools
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import data
import edits
import encoder
import torch
from safetensors.torch import save_file
from sampling import Example, Pool
from torch import Tensor
from torch.nn import functional

LEARNING_RATE = 8e-4
EXAMPLES_PER_STEP = 6
WARMUP_TOKENS = 40_000
# The last share of the run, over which the learning rate falls to zero.
DECAY = 0.7
TAG_WEIGHT = 0.1
STEPS_PER_CHECKPOINT = 25


def loss(model: encoder.Encoder, example: Example) -> tuple[Tensor, Tensor]:
    """The summed loss of the example's targets, and that of its tags."""
    logits, tagged = model(example.context, example.claims)
    chances = logits.log_softmax(1)
    odds = logits[:, encoder.UNSUPPORTED] - logits[:, [encoder.SUPPORTED, encoder.NO_CLAIM]].logsumexp(1)
    # The odds of several claims add up, as they do in the judge.
    terms = [
        -chances[claims[0], list(classes)].logsumexp(0)
        if len(claims) == 1
        else functional.softplus(-odds[claims.start : claims.stop].logsumexp(0))
        for claims, classes in example.targets
    ]
    tags = torch.tensor(example.tags)
    known = tags >= 0
    tagging = functional.binary_cross_entropy_with_logits(tagged[known], tags[known].float(), reduction="sum")
    return torch.stack(terms).sum(), tagging


def export(model: encoder.Encoder, path: Path) -> None:
    """Writes the adapter as `remand-local` reads it."""
    shipped = {name: it.detach().half() for name, it in model.adapter.items() if not name.startswith("tagger")}
    save_file(shipped, path)


def train(pool: Pool, work: Path, budget: int, threads: int) -> None:
    """Trains on `budget` tokens, and leaves `adapter.safetensors` in `work`."""
    torch.manual_seed(0)
    model = encoder.Encoder()
    weights = list(model.adapter.values())
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    checkpoint, tokens, seen = work / "checkpoint.pt", 0, 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        for name, tensor in model.adapter.items():
            tensor.data.copy_(saved["adapter"][name])
        optimizer.load_state_dict(saved["optimizer"])
        tokens, seen = saved["tokens"], saved["seen"]

    def gradient(example: Example) -> tuple[float, tuple[Tensor, ...]]:
        judging, tagging = loss(model, example)
        return judging.item(), torch.autograd.grad(judging + TAG_WEIGHT * tagging, weights)

    stream = itertools.islice((it for epoch in itertools.count() for it in pool.epoch(epoch)), seen, None)
    losses: dict[str, list[float]] = defaultdict(list)
    # An example for each thread scales better than all threads on each small product.
    with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as workers:
        while tokens < budget:
            batch = sorted(itertools.islice(stream, EXAMPLES_PER_STEP), key=len, reverse=True)
            values, gradients = zip(*workers.map(gradient, batch), strict=True)
            for weight, parts in zip(weights, zip(*gradients, strict=True), strict=True):
                weight.grad = sum(parts[1:], parts[0])
            torch.nn.utils.clip_grad_norm_(weights, 60.0)
            tokens, seen = tokens + sum(map(len, batch)), seen + len(batch)
            share = min(1, tokens / WARMUP_TOKENS, max(0, 1 - tokens / budget) / DECAY)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * share
            optimizer.step()
            for example, value in zip(batch, values, strict=True):
                losses[example.set] += [value / len(example.targets)] * len(example.targets)
            if seen % (EXAMPLES_PER_STEP * STEPS_PER_CHECKPOINT) == 0 or tokens >= budget:
                state = {"adapter": model.adapter, "optimizer": optimizer.state_dict(), "tokens": tokens, "seen": seen}
                torch.save(state, work / "checkpoint.new")
                (work / "checkpoint.new").replace(checkpoint)
                export(model, work / "adapter.safetensors")
                means = ", ".join(f"{name} {sum(it) / len(it):.3f}" for name, it in sorted(losses.items()))
                print(f"{time.strftime('%X')} {tokens:,} tokens: {means}", flush=True)
                losses.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of labelled rows, as .jsonl.gz")
    parser.add_argument("work", type=Path, help="a folder for the checkpoint and the adapter")
    parser.add_argument("--examples", type=Path, default=Path("target/release/examples"))
    parser.add_argument("--tokens", type=int, default=5_200_000)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    torch.set_num_threads(1)
    args.work.mkdir(parents=True, exist_ok=True)
    rows = [row for row in data.rows(args.data) if row.split == "train"]
    rows += list(edits.twins(rows, seed=1))
    pool = Pool(zip(rows, data.inspect(args.examples / "windows", rows), strict=True), encoder.tokenizer())
    train(pool, args.work, args.tokens, args.threads)


if __name__ == "__main__":
    main()
