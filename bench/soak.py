"""Holds `remand serve` to its promises and its memory under load: python3 bench/soak.py target/release/remand

First it opens 5,000 streams at once. Then clients send whole, streamed and judged requests to a mock that fails 30% of
the time, and one in twenty hangs up. Every success must be the whole, right answer. It needs Linux.
"""

import argparse
import asyncio
import json
import random
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gateway import CHAT, free_port, memory_mib, serving

ANSWER = "The crew size was 4, and all of them came home."
WRONG = "The crew size was six."
MAX_CALLS = 7
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@contextmanager
def gateway_on_mock(binary: str, script: dict[str, Any]) -> Iterator[tuple[int, int]]:
    """A gateway that falls back from one dialect of a mock to the other. Gives its port and its process id."""
    with tempfile.TemporaryDirectory() as folder:
        mock, port, path = free_port(), free_port(), Path(folder, "script.json")
        path.write_text(json.dumps(script))
        environment = {"REMAND_HOME": folder, "OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
        environment |= {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{mock}/v1",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{mock}",
        }
        flags = ["--fallback", "anthropic", "--backoff", "0.01", "--max-calls", str(MAX_CALLS)]
        with (
            serving([binary, "mock", "--listen", f"127.0.0.1:{mock}", "--script", str(path)], mock, core=0),
            serving([binary, "serve", "--listen", f"127.0.0.1:{port}", *flags], port, environment) as pid,
        ):
            yield port, pid


def send(connection: Connection, text: str, **fields: object) -> None:
    body = json.dumps({"model": "openai/m", "messages": [{"role": "user", "content": text}], **fields})
    connection[1].write(
        f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
    )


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
        task = rng.choice(["Mend it.", "Never right."]) if is_judged else "State the crew size."
        send(connection, task, stream=rng.random() < 0.5, **terms)
        if rng.random() < 0.05:
            await asyncio.sleep(rng.random() / 100)
            connection[1].close()
            connection = await asyncio.open_connection("127.0.0.1", port)
            endings["hung up"] += 1
        else:
            endings[ending(*await receive(connection[0]))] += 1
    connection[1].close()


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


async def open_streams(binary: str, count: int) -> None:
    with gateway_on_mock(binary, {"replies": [{"stall": ANSWER}]}) as (port, pid):
        idle = memory_mib(pid)
        connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(count)]
        for connection in connections:
            send(connection, "crew " * 200, stream=True)
        await asyncio.gather(*(reader.readuntil(b"home") for reader, _ in connections))
        print(f"Idle: {idle:.0f} MiB. With {count:,} open streams: {memory_mib(pid):.0f} MiB.")
        for _, writer in connections:
            writer.close()
        await asyncio.sleep(2)
        print(f"File descriptors left after their clients hung up: {descriptors(pid)}.")


async def soak(binary: str, seconds: int) -> Counter[str]:
    rules = [("Never right.", WRONG), ("was not accepted", ANSWER), ("Mend it.", WRONG)]
    replies = [{"text": text, "when": when} for when, text in rules] + [{"text": ANSWER, "pace": 0.001}]
    endings: Counter[str] = Counter()
    with gateway_on_mock(binary, {"replies": replies, "fault_rate": 0.3}) as (port, pid):
        until = time.monotonic() + seconds
        clients = asyncio.gather(*(client(port, random.Random(seed), until, endings) for seed in range(16)))
        for tenth in range(1, 11):
            await asyncio.sleep(seconds / 10)
            held = f"{memory_mib(pid):5.1f} MiB, {descriptors(pid)} descriptors"
            print(f"{seconds * tenth // 10:4} s: {endings.total():9,} requests, {held}", flush=True)
        await clients
    return endings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--streams", type=int, default=5000)
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    asyncio.run(open_streams(options.binary, options.streams))
    endings = asyncio.run(soak(options.binary, options.seconds))
    print(", ".join(f"{name}: {count:,}" for name, count in endings.most_common()))
    raise SystemExit(any(name.isupper() for name in endings))


if __name__ == "__main__":
    main()
