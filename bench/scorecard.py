"""The same scripted faults through Remand and its peers. With `--only`, each answer or error is shown too."""

import asyncio
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from rig import Rig, Table, free_port, serving
from scorecard_clients import CLIENTS, Crew, Mode, Setup, batch

from remand.testing import Mock, Reply, tool_call

CUT_OFF, HINT, ROWS = 30, 4, 200
TASK, START, REST = "State the crew size.", "The crew size", " was 4."
ANSWER, JSON = START + REST, '{"size": 4}'
# About 600 tokens.
LONG = "The log for this day holds nothing new. " * 60 + TASK
# Forked from one process that has imported the libraries, so that no cell's time goes on that.
PROCESSES = multiprocessing.get_context("forkserver")


@dataclass
class Fault:
    name: str
    replies: list[Reply]
    mode: Mode = "text"
    turns: list[str] = field(default_factory=lambda: [TASK])
    context_limit: int | None = None
    # Seconds after the first request at which the provider starts to answer.
    heals_after: float | None = None


FAULTS = [
    Fault("No fault", [ANSWER]),
    Fault("Wait hint", [{"status": 429, "retry_after": HINT}], heals_after=HINT - 0.25),
    Fault("Dead quota", [{"quota": True}]),
    Fault("Silence", [{"silence": True}, ANSWER]),
    Fault("Cut stream", [{"cut": START}, ANSWER], "stream"),
    Fault("Stalled stream", [{"stall": START}, ANSWER], "stream"),
    Fault("Truncation", [{"truncated": START}, ANSWER]),
    Fault("Empty answer", [{"empty": True}, ANSWER]),
    Fault("Overflow, one prompt", [ANSWER], turns=[LONG * 2], context_limit=1000),
    Fault("Overflow, a chat", [ANSWER], turns=[LONG, LONG], context_limit=1000),
    Fault("Invalid JSON", ['{"size": four}', JSON], "json"),
    Fault("Hung tool", [tool_call("count_crew"), ANSWER], "tool"),
    Fault("Killed batch", [{"echo": True, "delay": 0.1}], "batch"),
]


def work(client: str, setup: Setup, fault: Fault, folder: Path, variables: dict[str, str], pipe: Connection) -> None:
    """Runs in a cell's own process."""
    os.environ.update(variables)
    os.chdir(folder)
    with open("log", "a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)

    async def run() -> None:
        if fault.mode == "batch":
            return await batch(client, setup, folder / "rows.txt", folder / "out.jsonl")
        ask = CLIENTS[client](setup)
        try:
            answer = await ask(fault.turns)
        except Exception as error:
            pipe.send(("error", repr(error)))
        else:
            pipe.send(("ok" if answer == (Crew(size=4) if fault.mode == "json" else ANSWER) else "WRONG", repr(answer)))

    asyncio.run(run())


def wait(until: Callable[[], bool]) -> bool:
    end = time.monotonic() + CUT_OFF
    while not until():
        if time.monotonic() > end:
            return False
        time.sleep(0.01)
    return True


def cell(client: str, tuned: bool, fault: Fault, redis_port: int) -> tuple[str, str]:
    """How it ended and the requests spent, and what came back."""
    if fault.mode == "tool" and client in ("openai", "LiteLLM"):
        return "n/a", "It runs no tools."
    # Asked to go on from the start of the answer, the fallback gives the rest.
    healthy: list[Reply] = [{"when": START, "text": REST}] if fault.mode == "stream" else []
    healthy += fault.replies if fault.mode == "batch" else [JSON if fault.mode == "json" else ANSWER]
    primary = Mock(*fault.replies, environment=False, context_limit=fault.context_limit)
    with primary, Mock(*healthy, environment=False) as backup, tempfile.TemporaryDirectory() as home:
        folder, rows = Path(home), [f"Row {row} of {client}" for row in range(ROWS)]
        (folder / "rows.txt").write_text("\n".join(rows))
        setup = Setup(fault.mode, tuned, primary.openai_url, backup.openai_url, redis_port)
        variables = primary.variables | dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], home)
        results, pipe = PROCESSES.Pipe(duplex=False)

        @contextmanager
        def running() -> Iterator[Callable[[], bool]]:
            process = PROCESSES.Process(target=work, args=(client, setup, fault, folder, variables, pipe))
            process.start()
            try:
                yield lambda: not process.is_alive() or results.poll()
            finally:
                process.kill()
                process.join()

        if fault.mode == "batch":
            with running():
                wait(lambda: primary.count >= ROWS // 2)
        with running() as has_ended:
            if fault.heals_after and wait(lambda: primary.count > 0):
                time.sleep(fault.heals_after)
                primary.replace(ANSWER)
            ended = wait(has_ended)

        if results.poll():
            end, detail = results.recv()
        elif not ended:
            end, detail = "waiting", ""
        elif (out := folder / "out.jsonl").exists():
            outputs = [json.loads(line)["output"] for line in out.read_text().splitlines()]
            end, detail = "ok" if outputs == rows else "WRONG", f"{len(outputs)} rows"
        else:
            raise RuntimeError(f"{client} crashed on {fault.name}:\n{(folder / 'log').read_text()}")
        return f"{end} {primary.count + backup.count}", detail


def run(rig: Rig) -> None:
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parent)
    PROCESSES.set_forkserver_preload(["scorecard_clients"])
    faults = [fault for fault in FAULTS if rig.wants(fault.name)]
    # For LiteLLM's response cache.
    port = free_port()
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with serving(redis, port, {}), ThreadPoolExecutor(4) as pool:
        for tuned in (False, True):
            cells = [[pool.submit(cell, client, tuned, fault, port) for client in CLIENTS] for fault in faults]
            table = Table("Tuned" if tuned else "As it comes", *CLIENTS)
            for fault, row in zip(faults, cells, strict=True):
                table.row(fault.name, *(future.result()[0] for future in row))
                if rig.only:
                    for client, future in zip(CLIENTS, row, strict=True):
                        print(f"    {client}: {future.result()[1][:200]}")
            wrong = sum(row[0].result()[0].startswith("WRONG") for row in cells)
            rig.at_most(f"Wrong answers as successes, {'tuned' if tuned else 'by default'}", 0, wrong)
