"""Runs the parts of the benchmark, and then holds their figures to the targets. `bench/run` starts it."""

import argparse
import importlib
import os
import random
import tempfile
import time
from importlib.metadata import distributions
from pathlib import Path

from rig import OFFLINE, Rig, Table

PARTS = [
    "features",
    "startup",
    "gateway",
    "instructions",
    "batches",
    "ledger",
    "models",
    "temporal",
    "limits",
    "scorecard",
    "feedback",
    "soak",
]
PEERS = {"openai", "instructor", "pydantic-ai-slim", "litellm", "guardrails-ai", "tensorzero", "torch"}


def versions(programs: Path) -> list[str]:
    found = distributions(path=[str(path) for path in programs.glob("*/lib/python3.??/site-packages")])
    return sorted({f"{package.name} {package.version}" for package in found if package.name in PEERS})


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the jobs, cases or faults with this name")
    parser.add_argument("--seed", type=int, default=random.randrange(10_000), help="for the inputs; by default new")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part `{min(unknown)}`; choose from {', '.join(PARTS)}")

    os.environ.update(OFFLINE)
    print(f"Seed {options.seed}. Peers: {', '.join(versions(options.programs))}.")
    targets = []
    for part in options.parts or PARTS:
        print(f"\n## {part.capitalize()}, from {time.strftime('%X')}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            rig = Rig(options.programs, Path(folder), random.Random(options.seed), options.only)
            importlib.import_module(part).run(rig)
            targets += rig.targets

    table = Table("Target", "Limit", "Measured", "")
    for target in targets:
        table.row(target.name, target.limit, target.measured, "met" if target.is_met else "**missed**")
    return not all(target.is_met for target in targets)


if __name__ == "__main__":
    raise SystemExit(main())
