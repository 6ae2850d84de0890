"""Times the ledger: python3 bench/ledger.py target/release/remand

It measures what the ledger adds to a request at the gateway and to `remand run`, and then the report and each page
on a million simulated runs. It needs Linux, nginx, wrk and cargo.
"""

import argparse
import http.client
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import gateway as rig

ROOT = Path(__file__).parent.parent


def fetch(port: int, path: str) -> str:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    reply = connection.getresponse()
    if reply.status not in (200, 404):
        raise RuntimeError(f"{path}: {reply.status}")
    return reply.read().decode()


def command(binary: str, home: Path, *arguments: str) -> str:
    environment = os.environ | {"REMAND_HOME": str(home)}
    return subprocess.run([binary, *arguments], env=environment, capture_output=True, text=True, check=True).stdout


def millis(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def writing(binary: str, folder: Path, rounds: int) -> None:
    with ExitStack() as stack:
        port, proxy_port = rig.free_port(), rig.free_port()
        provider = f"http://127.0.0.1:{port}"
        stack.enter_context(
            rig.serving(rig.nginx(folder, "provider", port, port, rig.provider_locations()), port, core=0)
        )
        proxy = 'location / { proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection ""; }'
        gateways = [
            rig.Gateway("nginx", rig.nginx(folder, "proxy", proxy_port, port, proxy), proxy_port, prefix="/{}"),
            rig.remand(binary, folder, "Ledger off", provider, "--no-ledger"),
            rig.remand(binary, folder, "Ledger on", provider),
        ]
        pids = [stack.enter_context(rig.serving(g.command, g.port, g.environment)) for g in gateways]

        print("| µs of CPU for a request (times nginx) | nginx | Ledger off | Ledger on |\n|---|---|---|---|")
        for case in rig.CASES[:2]:
            measure = partial(rig.micros_per_request, folder, case=case, seconds=2)
            table = [[measure(g, pid) for g, pid in zip(gateways, pids, strict=True)] for _ in range(rounds)]
            floor, *others = (statistics.median(column) for column in zip(*table, strict=True))
            cells = " | ".join(f"{micros:.1f} ({micros / floor:.2f})" for micros in others)
            print(f"| {case.name} | {floor:.1f} | {cells} |", flush=True)

        time.sleep(1)
        served = sum(map(int, re.findall(r"^remand_runs_total.* (\d+)$", fetch(gateways[2].port, "/metrics"), re.M)))
        stored = json.loads(command(binary, folder / "home", "report", "--json"))["total"]["runs"]
        print(f"\nOf {served:,} runs, {stored:,} are in the ledger.\n")

        run = ["run", "Count.", "--model", "whole/m", "--config", str(folder / "remand.toml")]
        flags = {"off": ["--no-ledger"], "on": []}
        calls = [partial(command, binary, folder / "cli", *run, *extra) for extra in flags.values()]
        table = [[millis(call) for call in calls] for _ in range(200)]
        print("| `remand run`, ms | Median | 95% within |\n|---|---|---|")
        for name, times in zip(flags, zip(*table, strict=True), strict=True):
            print(f"| Ledger {name} | {statistics.median(times):.1f} | {statistics.quantiles(times, n=20)[-1]:.1f} |")


def reading(binary: str, home: Path) -> None:
    read, port = partial(command, binary, home), rig.free_port()
    runs = json.loads(read("report", "--json"))["total"]["runs"]
    newest = json.loads(read("report", "last", "--json"))["id"]
    # The id begins with the time. An old one that does not exist makes the longest search.
    unknown = f"run_{int(newest[4:17], 16) - 28 * 86400 * 10**6:013x}{0:015x}"
    size = sum(file.stat().st_size for file in home.iterdir())
    with rig.serving([binary, "serve", "--listen", f"127.0.0.1:{port}"], port, {"REMAND_HOME": str(home)}):
        page = partial(fetch, port)
        cases: dict[str, Callable[[], str]] = {
            "`remand report`": partial(read, "report"),
            "`remand report ID`": partial(read, "report", newest),
            "Overview": partial(page, "/"),
            "Overview, 7 days": partial(page, "/?period=7d"),
            "Runs": partial(page, "/runs"),
            "Runs, by a status that none has": partial(page, "/runs?status=fallback"),
            "Runs, by an agent that has none": partial(page, "/runs?agent=nobody"),
            "One run": partial(page, f"/runs/{newest}"),
            "An old id that does not exist": partial(page, f"/runs/{unknown}"),
            "Review queue": partial(page, "/review"),
        }
        print(f"\n| {runs:,} runs in {size / 1e6:.0f} MB | Slowest of 5, ms |\n|---|---|")
        for name, case in cases.items():
            print(f"| {name} | {max(millis(case) for _ in range(5)):.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5, help="at the gateway, the median of so many is shown")
    parser.add_argument("--home", type=Path, help="a REMAND_HOME to read, in place of simulated runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        writing(options.binary, folder, options.rounds)
        home = options.home or folder / "simulated"
        if not options.home:
            # One run to a write, as a quiet server stores them, is the slowest to search.
            traffic = [str(home / "ledger.sqlite"), str(options.runs), "29", "1"]
            subprocess.run(["cargo", "run", "-q", "--release", "--example", "simulate", *traffic], cwd=ROOT, check=True)
        reading(options.binary, home)


if __name__ == "__main__":
    main()
