"""A batch on one Temporal worker and on three, with a provider that takes 200 ms."""

import json
import subprocess
import time
from contextlib import ExitStack

from rig import Command, Rig, Table, cpu_seconds, free_port, memory_mib, serving

SEATS, ROWS = 4, 400


def measure(rig: Rig, workers: int) -> list[float]:
    """On a fresh server: rows a second, the CPU in ms of the workers and the server for a row, and a worker's MiB."""
    remand, port, plain = rig.programs / "remand-temporal", free_port(), rig.environment()
    flags = ["--temporal", f"127.0.0.1:{port}", "--model", "openai/gpt-4o-mini"]
    start = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    with ExitStack() as stack:
        server = stack.enter_context(serving(start, port, plain))
        ask = ["temporal", "operator", "namespace", "describe", "-n", "default", "--address", f"127.0.0.1:{port}"]
        while subprocess.run(ask, env=plain, capture_output=True).returncode:
            time.sleep(0.2)
        keyed = rig.environment(stack.enter_context(rig.mock(latency=0.2)))
        work: Command = [remand, "worker", *flags, f"--concurrency={SEATS}"]
        fleet = [stack.enter_context(serving(work, None, keyed)) for _ in range(workers)]

        def batch(rows: int) -> float:
            name = f"{workers}-{rows}.jsonl"
            (rig.folder / name).write_text("\n".join(json.dumps(f"{row}: {rig.prose(1)}") for row in range(rows)))
            return rig.usage([remand, "batch", name, f"--out=out-{name}", *flags, f"--concurrency={ROWS // 8}"]).wall

        batch(2 * workers * SEATS)
        server_before, fleet_before = cpu_seconds(server), sum(map(cpu_seconds, fleet))
        rate = ROWS / batch(ROWS)
        spent = [sum(map(cpu_seconds, fleet)) - fleet_before, cpu_seconds(server) - server_before]
        return [rate, *(seconds / ROWS * 1000 for seconds in spent), max(memory_mib(pid, peak=True) for pid in fleet)]


def run(rig: Rig) -> None:
    table = Table("Workers", "Rows a second", "Workers' CPU a row, ms", "Server's, ms", "A worker's memory, MiB")
    one, three = measure(rig, 1), measure(rig, 3)
    table.row(1, *one)
    table.row(3, *three)
    rig.at_least("Three Temporal workers over one", 2.5, three[0] / one[0])
