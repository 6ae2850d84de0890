"""The report and each page of the dashboard, on a million simulated runs."""

import json
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from typing import Any

from rig import Rig, Table

RUNS, DAYS = 1_000_000, 29


def fetch(port: int, path: str) -> str:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        assert reply.status in (200, 404), f"{path}: {reply.status}"
        return reply.read().decode()


def report(rig: Rig, *arguments: str) -> Any:
    return json.loads(subprocess.check_output([rig.remand, "report", "--json", *arguments], env=rig.environment()))


def millis(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def run(rig: Rig) -> None:
    # One run to a write, as a quiet server stores them, is the slowest to search.
    traffic = [str(rig.home / "ledger.sqlite"), str(RUNS), str(DAYS), "1"]
    subprocess.run([rig.programs / "remand-bench", "simulate", *traffic], check=True)
    runs, newest = report(rig)["total"]["runs"], report(rig, "last")["id"]
    # The id begins with the time. An old one that does not exist makes the longest search.
    unknown = f"run_{int(newest[4:17], 16) - (DAYS - 1) * 86400 * 10**6:013x}{0:015x}"

    def page(path: str) -> str:
        return fetch(port, path)

    cases: dict[str, Callable[[], object]] = {
        "`remand report`": partial(report, rig),
        "`remand report ID`": partial(report, rig, newest),
        "Overview": partial(page, "/"),
        "Overview, 7 days": partial(page, "/?period=7d"),
        "Runs": partial(page, "/runs"),
        "Runs, by a status that none has": partial(page, "/runs?status=fallback"),
        "Runs, by an agent that has none": partial(page, "/runs?agent=nobody"),
        "One run": partial(page, f"/runs/{newest}"),
        "An old id that does not exist": partial(page, f"/runs/{unknown}"),
        "Review queue": partial(page, "/review"),
    }
    size = sum(file.stat().st_size for file in rig.home.iterdir())
    with rig.gateway("") as (port, _):
        times = {name: max(millis(case) for _ in range(5)) for name, case in cases.items()}
    table = Table(f"{runs:,} runs in {size / 1e6:.0f} MB", "Slowest of 5, ms")
    for name, slowest in times.items():
        table.row(name, slowest)
    rig.at_most("The slowest page on a million runs, ms", 1000, max(times.values()))
