"""`remand serve` held to its promises and its memory under load.

First it opens 5,000 streams at once. Then clients send whole, streamed and judged requests to a mock that fails 30% of
the time, and one in twenty hangs up. The requests go to a pool, come with a capped key, and are observed or held by the
sentence in turn. The settings are reloaded every second. Every success must be the whole, right answer.
"""

import asyncio
import json
import os
import random
import resource
import signal
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig import CHAT, Rig, Table, memory_mib

ANSWER = "The crew size was 4. They flew for ten days, and all of them came home."
WRONG = "The crew size was six."
MAX_CALLS, STREAMS, SECONDS = 7, 5000, 600
KEY = "a-key-of-the-soak"
SETTINGS = f"""
model = "pool"
fallback = "anthropic"
backoff = 0.01
max_calls = {MAX_CALLS}
pools.pool.models = ["openai/a", "openai/b"]
providers.openai.prices."*" = {{ input = 1, output = 1 }}
providers.anthropic.prices."*" = {{ input = 1, output = 1 }}
keys.team = {{ key = "{KEY}", max_cost = 1e9 }}
agents.observed = {{ observe = true, checks = {{ type = "contains", value = "5" }} }}
agents.by-sentence.checks = {{ type = "not_contains", value = "six" }}
"""
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@contextmanager
def gateway_on_mock(rig: Rig, **script: object) -> Iterator[tuple[int, int]]:
    """A gateway that falls back from one dialect of a mock to the other. Gives its port and its process id."""
    (rig.folder / "soak.toml").write_text(SETTINGS)
    flags = ["--config", str(rig.folder / "soak.toml")]
    with rig.mock(0, **script) as provider, rig.gateway(provider, *flags, core=1) as gateway:
        yield gateway


def send(connection: Connection, text: str, **fields: object) -> None:
    body = json.dumps({"model": "pool", "messages": [{"role": "user", "content": text}], **fields})
    head = f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\nx-api-key: {KEY}\r\ncontent-length: {len(body)}"
    connection[1].write(f"{head}\r\n\r\n{body}".encode())


async def receive(reader: asyncio.StreamReader) -> tuple[int, dict[str, str], str]:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers, body = dict(line.split(": ", 1) for line in lines), b""
    if "content-length" in headers:
        body = await reader.readexactly(int(headers["content-length"]))
    else:
        while chunk := (await reader.readexactly(int(await reader.readline(), 16) + 2))[:-2]:
            body += chunk
    return int(first.split()[1]), headers, body.decode()


def ending(status: int, headers: dict[str, str], body: str) -> str:
    """How a client would see the reply. Anything in capitals is a broken promise."""
    if int(headers["x-remand-calls"]) > MAX_CALLS:
        return "OVER BUDGET"
    if status != 200:
        return "rejected" if status == 422 else "error"
    if headers["content-type"] == "application/json":
        return "answer" if json.loads(body)["choices"][0]["message"]["content"] == ANSWER else "WRONG ANSWER"
    events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith("data: {")]
    choices = [choice for event in events for choice in event.get("choices", [])]
    if not any(choice.get("finish_reason") for choice in choices):
        return "error event" if "error" in events[-1] else "SILENT CUT"
    return "answer" if "".join(choice["delta"].get("content") or "" for choice in choices) == ANSWER else "WRONG ANSWER"


async def client(port: int, rng: random.Random, until: float, endings: Counter[str]) -> None:
    connection = await asyncio.open_connection("127.0.0.1", port)
    while time.monotonic() < until:
        is_judged = rng.random() < 0.3
        terms = {"remand": {"checks": {"type": "contains", "value": "4"}}} if is_judged else {}
        model = "pool" if is_judged else rng.choice(["pool", "observed", "by-sentence"])
        is_held = is_judged or model == "by-sentence"
        task = rng.choice(["Mend it.", "Never right."]) if is_held else "State the crew size."
        is_stream = rng.random() < 0.5
        # The mock's random cuts have a text of their own, which no later reply goes on from.
        task = "Break off." if is_stream and model == "pool" and not is_held and rng.random() < 0.2 else task
        send(connection, task, model=model, stream=is_stream, **terms)
        if rng.random() < 0.05:
            await asyncio.sleep(rng.random() / 100)
            connection[1].close()
            connection = await asyncio.open_connection("127.0.0.1", port)
            endings["hung up"] += 1
        else:
            endings[ending(*await receive(connection[0]))] += 1
    connection[1].close()


async def reload(pid: int, until: float) -> None:
    while time.monotonic() < until:
        os.kill(pid, signal.SIGHUP)
        await asyncio.sleep(1)


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


async def open_streams(rig: Rig) -> None:
    with gateway_on_mock(rig, replies=[{"stall": ANSWER}]) as (port, pid):
        connections = [await asyncio.open_connection("127.0.0.1", port)]
        send(connections[0], "The first request opens the ledger.", stream=True)
        await connections[0][0].readuntil(b"home")
        before = descriptors(pid)
        connections += [await asyncio.open_connection("127.0.0.1", port) for _ in range(STREAMS)]
        for connection in connections[1:]:
            send(connection, rig.prose(1000), stream=True)
        await asyncio.gather(*(reader.readuntil(b"home") for reader, _ in connections[1:]))
        rig.at_most(f"{STREAMS:,} open streams, MiB", 400, memory_mib(pid))
        for _, writer in connections[1:]:
            writer.close()
        await asyncio.sleep(2)
        rig.at_most("Sockets left when their clients had hung up", 0, descriptors(pid) - before)
        connections[0][1].close()


async def soak(rig: Rig) -> None:
    rules = [("Never right.", WRONG), ("was not accepted", ANSWER), ("Mend it.", WRONG), ("Write the rest", ANSWER)]
    replies: list[dict[str, object]] = [{"text": text, "when": when} for when, text in rules]
    replies += [{"cut": ANSWER[:44], "when": "Break off."}, {"text": ANSWER, "pace": 0.001}]
    endings: Counter[str] = Counter()
    table, memory = Table("Seconds", "Requests", "Memory, MiB", "Descriptors"), []
    with gateway_on_mock(rig, replies=replies, fault_rate=0.3) as (port, pid):
        until = time.monotonic() + SECONDS
        clients = asyncio.gather(reload(pid, until), *(client(port, rig.random, until, endings) for _ in range(16)))
        for tenth in range(1, 11):
            await asyncio.sleep(SECONDS / 10)
            memory.append(memory_mib(pid))
            table.row(SECONDS * tenth // 10, endings.total(), memory[-1], descriptors(pid))
        await clients
    runs = json.loads(rig.usage([rig.remand, "report", "--runs", "10000", "--json"]).stdout)
    rig.at_least("Streams that were joined, among the last 10,000 records", 1, sum(run["joins"] for run in runs))
    table = Table("The client got", "Requests")
    for name, count in endings.most_common():
        table.row(name, count)
    broken = sum(count for name, count in endings.items() if name.isupper())
    rig.at_most(f"Of {endings.total():,} requests, wrong successes and runs over budget", 0, broken)
    rig.at_most("Memory in the last minute over the first", 1.1, memory[-1] / memory[0])


def run(rig: Rig) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if rig.wants("streams"):
        asyncio.run(open_streams(rig))
    if rig.wants("faults"):
        asyncio.run(soak(rig))
