"""What the parts of the benchmark share: programs, inputs, servers, meters and tables."""

import json
import os
import random
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

Command = Sequence[str | Path]
CHAT = "/v1/chat/completions"
# No peer may reach for the network.
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYDANTIC_AI_NO_VERSION_CHECK": "1", "OTEL_SDK_DISABLED": "true"}

QUIET = {"PYTHONWARNINGS": "ignore", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


class Target(NamedTuple):
    name: str
    limit: str
    measured: str
    is_met: bool


class Usage(NamedTuple):
    """What a whole process took, in seconds and MB."""

    wall: float
    cpu: float
    peak: float
    stdout: str


@dataclass
class Rig:
    programs: Path
    folder: Path
    random: random.Random
    only: str
    targets: list[Target] = field(default_factory=list)

    @property
    def remand(self) -> Path:
        return self.programs / "remand"

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def python(self, peers: str) -> Path:
        return self.programs / peers / "bin/python"

    def wants(self, name: str) -> bool:
        return self.only.lower() in name.lower()

    def at_most(self, name: str, limit: float, measured: float) -> None:
        self.targets.append(Target(name, f"≤ {limit:,}", figure(measured), measured <= limit))

    def at_least(self, name: str, limit: float, measured: float) -> None:
        self.targets.append(Target(name, f"≥ {limit:,}", figure(measured), measured >= limit))

    def sentences(self, size: int) -> list[str]:
        """About `size` bytes of Python's manual, drawn anew for each seed so that nothing can be tuned to them."""
        drawn = []
        while size > 0:
            drawn.append(self.random.choice(_manual()))
            size -= len(drawn[-1].encode()) + 1
        return drawn

    def prose(self, size: int) -> str:
        return "".join(sentence + self.random.choice("   \n") for sentence in self.sentences(size)).strip()

    def environment(self, provider: str = "") -> dict[str, str]:
        """With none of the user's own keys, settings or ledger. `provider` is the URL of a mock."""
        kept = {name: value for name, value in os.environ.items() if name == "PATH" or name.startswith(("HF_", "SSL_"))}
        homes = {"HOME": str(self.folder), "REMAND_HOME": str(self.home)}
        homes |= {"HF_HOME": str(Path.home() / ".cache/huggingface")}
        keys = {"OPENAI_BASE_URL": f"{provider}/v1", "ANTHROPIC_BASE_URL": provider}
        keys |= {"OPENAI_API_KEY": "any", "ANTHROPIC_API_KEY": "any"}
        return homes | kept | OFFLINE | QUIET | (keys if provider else {})

    @contextmanager
    def mock(self, core: int | None = None, **script: object) -> Iterator[str]:
        """The mock provider, in a process of its own. Gives its URL."""
        path, port = self.folder / "script.json", free_port()
        path.write_text(json.dumps(script))
        with serving([self.remand, "mock", "--listen", f"127.0.0.1:{port}", "--script", path], port, {}, core):
            yield f"http://127.0.0.1:{port}"

    @contextmanager
    def gateway(self, provider: str, *flags: str, core: int | None = None) -> Iterator[tuple[int, int]]:
        """`remand serve`. Gives its port and its process id."""
        port = free_port()
        command: Command = [self.remand, "serve", "--listen", f"127.0.0.1:{port}", *flags]
        with serving(command, port, self.environment(provider), core) as pid:
            yield port, pid

    def usage(self, command: Command, provider: str = "") -> Usage:
        """Through GNU time, since a child's peak memory as Python reads it would include Python's own."""
        timed: Command = ["time", "--format", "%e %U %S %M", *command]
        ended = subprocess.run(timed, cwd=self.folder, env=self.environment(provider), capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        wall, user, system, peak_kib = map(float, ended.stderr.split()[-4:])
        return Usage(wall, user + system, peak_kib * 1024 / 1e6, ended.stdout)

    @contextmanager
    def worker(self, *command: str | Path) -> Iterator[tuple[Callable[[object], Any], int]]:
        """A program that answers each line of JSON with another. Gives a function that asks it, and its process id."""
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self.environment(), text=True) as process:

            def ask(question: object) -> Any:
                assert process.stdout
                print(json.dumps(question), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield ask, process.pid


@cache
def _manual() -> list[str]:
    text = " ".join(" ".join(topics.values()).split())
    return sorted(set(re.findall(r"(?<=\. )[A-Z][a-z]+ [\w ,;:()\"'“”\u2019-]{40,200}\.(?= )", text)))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def serving(
    command: Command, port: int | None, environment: Mapping[str, str], core: int | None = None
) -> Iterator[int]:
    """Runs a server, on one core if that is given, and gives its process id once `port` listens."""
    pinned = [] if core is None else ["taskset", "-c", str(core)]
    variables = {"PATH": os.environ["PATH"], **environment}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([*pinned, *command], env=variables, stdout=log, stderr=log)
        try:
            give_up = time.monotonic() + 120
            while port is not None and not _listens(port):
                if process.poll() is not None or time.monotonic() > give_up:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start: {log.read().decode()[-2000:]}")
                time.sleep(0.02)
            yield process.pid
        finally:
            process.kill()
            process.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, ended ones too. The id is the one that clock_getcpuclockid(3) gives on Linux."""
    return time.clock_gettime(~pid << 3 | 2)


def memory_mib(pid: int, *, peak: bool = False) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:" if peak else "VmRSS:")[1].split()[0]) / 1024


def figure(value: float) -> str:
    """About three digits."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Table:
    """Prints Markdown, a row at a time."""

    def __init__(self, *columns: str) -> None:
        print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")

    def row(self, *cells: str | float | None) -> None:
        texts = ("" if cell is None else cell if isinstance(cell, str) else figure(cell) for cell in cells)
        print(f"| {' | '.join(texts)} |", flush=True)
