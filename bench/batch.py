"""Times `remand batch` against the mock: python3 bench/batch.py target/release/remand

It needs GNU time. If the `openai` package is installed, the usual script around it is timed too.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

CONCURRENCY = 64
# It keeps no state, so a crash loses its place.
SDK_SCRIPT = f"""
import asyncio, csv, json, sys
from openai import AsyncOpenAI

async def work(client, rows, out):
    for row in rows:
        messages = [{{"role": "user", "content": "Translate " + row["text"]}}]
        reply = await client.chat.completions.create(model="any", messages=messages)
        out.write(json.dumps({{"input": row, "output": reply.choices[0].message.content}}) + "\\n")

async def main():
    client, rows = AsyncOpenAI(), csv.DictReader(open(sys.argv[1]))
    with open("sdk.jsonl", "w") as out:
        await asyncio.gather(*(work(client, rows, out) for _ in range({CONCURRENCY})))

asyncio.run(main())
"""


@dataclass
class Measure:
    wall: float
    cpu: float
    peak_mb: float
    stdout: str


@dataclass
class Bench:
    remand: str
    folder: Path
    url: str = ""

    @contextmanager
    def provider(self, **script: float) -> Iterator[None]:
        path = self.folder / "script.json"
        path.write_text(json.dumps({"replies": ["Une phrase courte, en bon français."], **script}))
        serve = [self.remand, "mock", "--listen", "127.0.0.1:0", "--script", str(path)]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as mock:
            try:
                assert mock.stdout
                self.url = mock.stdout.readline().strip() + "/v1"
                yield
            finally:
                mock.terminate()

    def table(self, rows: int) -> str:
        with (self.folder / f"{rows}.csv").open("w") as file:
            file.write("id,text\n")
            file.writelines(f'{row},"Sentence number {row}, of about the usual length."\n' for row in range(rows))
        return f"{rows}.csv"

    def measure(self, *command: str) -> Measure:
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": "any",
        }
        timed = ["time", "--format", "%e %U %S %M", *command]
        ended = subprocess.run(timed, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        assert ended.returncode == 0, ended.stderr
        wall, user, system, peak_kib = map(float, ended.stderr.split()[-4:])
        return Measure(wall, user + system, peak_kib * 1024 / 1e6, ended.stdout)

    def batch(self, table: str, *flags: str) -> Measure:
        arguments = [table, "--prompt", "Translate {text}", "--out", f"{table}.jsonl", "--json", *flags]
        return self.measure(self.remand, "batch", *arguments)


def speed(bench: Bench, rows: int) -> None:
    def show(name: str, count: int, run: Measure) -> None:
        rate, cpu = count / run.wall, run.cpu / count * 1e6
        print(f"| {name} | {count:,} | {run.wall:.1f} s | {rate:,.0f} | {cpu:.0f} µs | {run.peak_mb:.0f} MB |")

    print("| Instant provider | Rows | Wall | Rows a second | CPU a row | Peak memory |\n|---|---|---|---|---|---|")
    with bench.provider():
        for count in (rows // 10, rows):
            table = bench.table(count)
            show("`remand batch`", count, bench.batch(table, "--concurrency", str(CONCURRENCY)))
        show("Resuming it, finished", rows, bench.batch(table))
        if importlib.util.find_spec("openai"):
            count = rows // 100
            show("`AsyncOpenAI`, no state", count, bench.measure(sys.executable, "-c", SDK_SCRIPT, bench.table(count)))


def rate_limits(bench: Bench, seconds: int) -> None:
    print("\n| Hidden limit | Latency | Wait hints | Share of the limit used | Refused |\n|---|---|---|---|---|")
    for rate, latency, hints in [(20, 0.0, False), (20, 0.0, True), (100, 0.05, False), (100, 0.05, True)]:
        rows = rate * seconds
        with bench.provider(rate_limit=rate, latency=latency, rate_limit_hints=hints):
            run = bench.batch(bench.table(rows), "--restart")
        refused = 1 - rows / json.loads(run.stdout)["calls"]
        # The mock lets a second's worth through at the start, which is not counted in our favour.
        used = (rows - rate) / run.wall / rate
        print(f"| {rate}/s | {latency * 1000:.0f} ms | {'yes' if hints else 'no'} | {used:.0%} | {refused:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 skips the speed table")
    parser.add_argument("--seconds", type=int, default=30, help="for each rate limit; 0 skips them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(str(arguments.binary.resolve()), Path(folder))
        if arguments.rows:
            speed(bench, arguments.rows)
        if arguments.seconds:
            rate_limits(bench, arguments.seconds)


if __name__ == "__main__":
    main()
