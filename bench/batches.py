"""`remand batch` on a million rows, and against a rate limit that it is not told."""

import csv
import json
import sys

from rig import Rig, Table, Usage

CONCURRENCY, ROWS, LIMITED_SECONDS = 64, 1_000_000, 20
REPLIES = ["Une phrase courte, en bon français."]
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


def spreadsheet(rig: Rig, rows: int) -> str:
    with (rig.folder / f"{rows}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "text"], *([row, *rig.sentences(1)] for row in range(rows))])
    return f"{rows}.csv"


def batch(rig: Rig, provider: str, file: str, *flags: str) -> Usage:
    arguments = [file, "--prompt", "Translate {text}", "--out", f"{file}.jsonl", "--json", *flags]
    return rig.usage([rig.remand, "batch", *arguments], provider)


def speed(rig: Rig) -> None:
    table = Table("An instant provider", "Rows", "Wall, s", "Rows a second", "CPU a row, µs", "Peak memory, MB")

    def show(name: str, rows: int, usage: Usage) -> Usage:
        table.row(name, rows, usage.wall, rows / usage.wall, usage.cpu / rows * 1e6, usage.peak)
        return usage

    with rig.mock(replies=REPLIES) as provider:
        for rows in (ROWS // 10, ROWS):
            file = spreadsheet(rig, rows)
            fresh = show("`remand batch`", rows, batch(rig, provider, file, f"--concurrency={CONCURRENCY}"))
        resumed = show("Resuming it, finished", ROWS, batch(rig, provider, file))
        script = [sys.executable, "-c", SDK_SCRIPT, spreadsheet(rig, ROWS // 100)]
        show("`AsyncOpenAI`, no state", ROWS // 100, rig.usage(script, provider))
    rig.at_least("A batch, rows a second", 5000, ROWS / fresh.wall)
    rig.at_most("A million rows, MB", 150, max(fresh.peak, resumed.peak))
    rig.at_most("Resuming a finished million, s", 10, resumed.wall)


def hidden_limits(rig: Rig) -> None:
    table, shares = Table("Hidden limit, a second", "Latency, ms", "Wait hints", "Used, %", "Refused, %"), []
    for rate, latency, hints in [(20, 0.0, False), (20, 0.0, True), (100, 0.05, False), (100, 0.05, True)]:
        rows = rate * LIMITED_SECONDS
        with rig.mock(replies=REPLIES, rate_limit=rate, latency=latency, rate_limit_hints=hints) as provider:
            usage = batch(rig, provider, spreadsheet(rig, rows), "--restart")
        # The mock lets a second's worth through at the start, which is not counted in our favour.
        shares.append((100 * (rows - rate) / usage.wall / rate, 100 - 100 * rows / json.loads(usage.stdout)["calls"]))
        table.row(rate, latency * 1000, "yes" if hints else "no", *shares[-1])
    rig.at_least("A hidden rate limit, % used", 90, min(used for used, _ in shares))
    rig.at_most("A hidden rate limit, % refused", 5, max(refused for _, refused in shares))


def run(rig: Rig) -> None:
    if rig.wants("speed"):
        speed(rig)
    if rig.wants("hidden limits"):
        hidden_limits(rig)
