"""Times a batch on one Temporal worker and on three: python3 bench/temporal.py target/release/remand

The binary needs the feature `temporal`, and `temporal` must be on PATH. It runs on Linux only, as it reads /proc.
"""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

LATENCY = 0.2
MODEL = ["--model", "openai/gpt-4o-mini"]


@contextmanager
def running(command: list[str], environment: dict[str, str]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def cpu_seconds(process: subprocess.Popen[str]) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(process: subprocess.Popen[str]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def measure(remand: str, workers: int, seats: int, rows: int) -> tuple[float, str]:
    """Rows a second on a fresh server, and the table's cells for what they cost."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plain = {"PATH": os.environ["PATH"], "HOME": str(home)}
        port = free_port()
        temporal = ["--temporal", f"127.0.0.1:{port}"]
        start = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
        server = stack.enter_context(running(start, plain))
        assert server.stdout
        server.stdout.readline()  # Its banner comes once it is ready.

        serve = [remand, "mock", "--listen", "127.0.0.1:0", "--latency", str(LATENCY)]
        mock = stack.enter_context(running(serve, plain))
        assert mock.stdout
        keyed = plain | {"OPENAI_BASE_URL": mock.stdout.readline().strip() + "/v1", "OPENAI_API_KEY": "any"}
        work = [remand, "worker", *temporal, *MODEL, "--concurrency", str(seats)]
        fleet = [stack.enter_context(running(work, keyed)) for _ in range(workers)]

        def batch(count: int) -> float:
            source, out = home / f"in-{count}.jsonl", home / f"out-{count}.jsonl"
            source.write_text("".join(json.dumps({"text": f"row {row}"}) + "\n" for row in range(count)))
            command = [remand, "batch", str(source), "--out", str(out), *temporal, *MODEL]
            began = time.perf_counter()
            subprocess.run(
                [*command, "--concurrency", str(4 * workers * seats)], env=plain, capture_output=True, check=True
            )
            return time.perf_counter() - began

        batch(2 * workers * seats)
        server_before, fleet_before = cpu_seconds(server), sum(map(cpu_seconds, fleet))
        rate = rows / batch(rows)
        worker_cpu = (sum(map(cpu_seconds, fleet)) - fleet_before) / rows * 1000
        server_cpu = (cpu_seconds(server) - server_before) / rows * 1000
        return rate, f"{worker_cpu:.1f} ms | {server_cpu:.1f} ms | {max(map(peak_megabytes, fleet)):.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--concurrency", type=int, default=1, help="of each worker")
    parser.add_argument("--rows", type=int, default=150)
    arguments = parser.parse_args()
    remand = str(arguments.binary.resolve())

    print("| Workers | Rows a second | Against one | Worker CPU a row | Server CPU a row | Worker's peak memory |")
    print("|---|---|---|---|---|---|")
    rates = []
    for workers in (1, 3):
        rate, costs = measure(remand, workers, arguments.concurrency, arguments.rows)
        rates.append(rate)
        print(f"| {workers} | {rate:.1f} | {rate / rates[0]:.2f} | {costs} |", flush=True)


if __name__ == "__main__":
    main()
