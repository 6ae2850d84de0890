"""A batch on one Temporal worker and on three, with a provider that takes 200 ms."""

import json
import subprocess
import time
from contextlib import ExitStack

from rig import Command, Rig, Table, cpu_seconds, free_port, memory_mib, serving

ROWS = 300


def measure(rig: Rig, workers: int, seats: int) -> list[float]:
    """On a fresh server: rows a second, the CPU in ms of the workers and the server for a row, and a worker's MiB."""
    remand, port, plain = rig.programs / "remand-temporal", free_port(), rig.environment()
    flags = ["--temporal", f"127.0.0.1:{port}", "--model", "openai/gpt-6-luna"]
    start = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    with ExitStack() as stack:
        server = stack.enter_context(serving(start, port, plain))
        ask = ["temporal", "operator", "namespace", "describe", "-n", "default", "--address", f"127.0.0.1:{port}"]
        while subprocess.run(ask, env=plain, capture_output=True).returncode:
            time.sleep(0.2)
        keyed = rig.environment(stack.enter_context(rig.mock(latency=0.2)))
        work: Command = [remand, "worker", *flags, f"--concurrency={seats}"]
        fleet = [stack.enter_context(serving(work, None, keyed)) for _ in range(workers)]

        def batch(rows: int) -> float:
            name = f"{workers}-{seats}-{rows}.jsonl"
            (rig.folder / name).write_text("\n".join(json.dumps(f"{row}: {rig.prose(1)}") for row in range(rows)))
            handed_over = f"--concurrency={4 * workers * seats}"
            return rig.usage([remand, "batch", name, f"--out=out-{name}", *flags, handed_over]).wall

        batch(2 * workers * seats)
        server_before, fleet_before = cpu_seconds(server), sum(map(cpu_seconds, fleet))
        rate = ROWS / batch(ROWS)
        spent = [sum(map(cpu_seconds, fleet)) - fleet_before, cpu_seconds(server) - server_before]
        return [rate, *(seconds / ROWS * 1000 for seconds in spent), max(memory_mib(pid, peak=True) for pid in fleet)]


def run(rig: Rig) -> None:
    costs = ["Workers' CPU a row, ms", "Server's, ms", "A worker's memory, MiB"]
    table, rates = Table("Workers", "Concurrency of each", "Rows a second", *costs), []
    # The last asks for more than the development server can carry.
    for workers, seats in [(1, 2), (3, 2), (3, 16)]:
        rate, *spent = measure(rig, workers, seats)
        table.row(workers, seats, rate, *spent)
        rates.append(rate)
    rig.at_least("Three Temporal workers over one", 2.5, rates[1] / rates[0])
