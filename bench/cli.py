"""Times `remand run` against the mock, as a whole process: python3 bench/cli.py target/release/remand

It needs GNU time. A child's peak memory as Python reads it would include Python's own.
"""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ANSWER = "The crew size was 4."
CASES = {
    "Plain": [],
    "Streamed": ["--stream"],
    "With a check": ["--check", '{"type": "contains", "value": "4"}'],
    "With evidence, lexical": ["--evidence", ANSWER, "--grounding", "lexical"],
    "Cache hit": ["--cache"],
}


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str], environment: dict[str, str], runs: int) -> tuple[float, float, float]:
    """The median wall time and the mean CPU time in ms, and the peak memory in MB."""

    def run(*prefix: str) -> str:
        ended = subprocess.run([*prefix, *command], env=environment, capture_output=True, text=True, check=True)
        assert ended.stdout.strip() == ANSWER
        return ended.stderr

    run()
    walls, cpu_before = [], children_cpu()
    for _ in range(runs):
        start = time.perf_counter()
        run()
        walls.append(time.perf_counter() - start)
    cpu = (children_cpu() - cpu_before) / runs
    peak_kib = max(int(run("time", "--format", "%M").split()[-1]) for _ in range(5))
    return statistics.median(walls) * 1000, cpu * 1000, peak_kib * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    remand = str(arguments.binary.resolve())

    serve = [remand, "mock", "--listen", "127.0.0.1:0", "--reply", ANSWER]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as mock,
    ):
        try:
            assert mock.stdout
            environment = {
                "PATH": os.environ["PATH"],
                "HOME": home,
                "OPENAI_BASE_URL": mock.stdout.readline().strip() + "/v1",
                "OPENAI_API_KEY": "any",
            }
            print("| `remand run` | Wall | CPU | Peak memory |\n|---|---|---|---|")
            for name, flags in CASES.items():
                wall, cpu, peak = measure([remand, "run", *flags, "State the crew size."], environment, arguments.runs)
                print(f"| {name} | {wall:.1f} ms | {cpu:.1f} ms | {peak:.1f} MB |")
        finally:
            mock.terminate()


if __name__ == "__main__":
    main()
