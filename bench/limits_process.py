"""The command under a cap on memory and time, and a provider that sends it whatever it is given."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MEMORY_CAP, SECONDS_CAP = 3 * GIB, 30
ANSWER = "The crew size was 4."


@dataclass
class Result:
    worked: bool
    words: str
    seconds: float = 0
    """Of CPU, which other work on the machine changes least."""
    peak_mib: float = 0
    crashed: bool = False


class Remand:
    """The command, in a folder and a home of its own."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder, self.provider_settings = binary, folder, ""

    def write(self, name: str, parts: str | Iterable[str]) -> str:
        with (self.folder / name).open("w") as file:
            file.writelines([parts] if isinstance(parts, str) else parts)
        return name

    def start(self, *arguments: str, stdin: str = "") -> "subprocess.Popen[bytes]":
        caps = ["timeout", "--foreground", "-s", "KILL", str(SECONDS_CAP), "prlimit", f"--data={MEMORY_CAP}", "-c0"]
        variables = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "REMAND_GROUNDING": "lexical"}
        with (
            (self.folder / (stdin or self.write("nothing", ""))).open() as source,
            (self.folder / "said").open("w") as said,
        ):
            command = ["time", "-o", "cost", "-f", "%U %S %M", *caps, str(self.binary), *arguments]
            return subprocess.Popen(command, cwd=self.folder, env=variables, stdin=source, stdout=said, stderr=said)

    def said(self) -> str:
        with (self.folder / "said").open(errors="replace") as file:
            return file.read(MIB)

    def finish(self, process: "subprocess.Popen[bytes]", worked: bool, words: str) -> Result:
        crashed = process.wait() not in (0, 1, 2, 3, 130)
        user, system, peak = map(float, (self.folder / "cost").read_text().split()[-3:])
        return Result(worked and not crashed, words, user + system, peak / KIB, crashed)

    def run(self, *arguments: str, stdin: str = "", fine: tuple[int, ...] = (0,)) -> Result:
        process = self.start(*arguments, stdin=stdin)
        return self.finish(process, process.wait() in fine, self.said())

    def judge(self, output: str = ANSWER, **request: object) -> Result:
        """Any verdict counts as having worked."""
        return self.run("judge", self.write("request", json.dumps({"agent_output": output, **request})), fine=(0, 1))

    def check(self, output: str, **check: object) -> Result:
        return self.judge(output, checks=[check])

    def schema(self, output: object, schema: object) -> Result:
        return self.check(json.dumps(output), type="json_schema", schema=schema)

    def batch(self, rows: str, *more: str) -> Result:
        return self.run("batch", rows, "--prompt", "{text}", "--exec", "wc -c", "--out", "out.jsonl", *more)

    def model(self, url: str) -> list[str]:
        settings = f"model = 'lab/m'\n[providers.lab]\nbase_url = '{url}/v1'\n{self.provider_settings}"
        return ["--config", self.write("lab.toml", settings)]

    def ask(self, reply: "Reply", *more: str) -> Result:
        with upstream(reply) as url:
            return self.run("run", "Crew?", "--retries", "0", *self.model(url), *more)

    def serve(self, client: Callable[[int], tuple[int, str]], reply: "Reply | None" = None, *more: str) -> Result:
        """Starts a server, and lets `client` get a status and a body from its port."""
        with upstream(reply or whole(ANSWER)) as url:
            process = self.start("serve", "--listen", "127.0.0.1:0", *self.model(url), *more)
            while not (port := re.search(r"127\.0\.0\.1:(\d+)\n", self.said())) and process.poll() is None:
                time.sleep(0.005)
            try:
                status, body = client(int(port[1])) if port else (0, self.said())
            except OSError as error:
                status, body = 0, str(error)
            # Only `timeout` is told, which passes it on. A second signal would stop the server with work left.
            with contextlib.suppress(OSError):
                for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
                    os.kill(int(child), signal.SIGINT)
            return self.finish(process, status == 200, f"{status} {body}")


@dataclass
class Reply:
    """What a provider, a judge or an MCP server sends."""

    parts: Callable[[], Iterable[str]]
    kind: str = "application/json"
    status: int = 200


@contextlib.contextmanager
def upstream(reply: Reply) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            with contextlib.suppress(OSError):
                self.rfile.read(int(self.headers["content-length"]))
                self.wfile.write(f"HTTP/1.0 {reply.status} \r\ncontent-type: {reply.kind}\r\n\r\n".encode())
                for part in reply.parts():
                    self.wfile.write(part.encode())

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def padding(size: int, unit: str = " ") -> Iterator[str]:
    count, step = size // len(unit), MIB // len(unit)
    return (unit * min(step, count - done) for done in range(0, count, step))


def whole(text: str | None, pad: int = 0, **more: object) -> Reply:
    message = {"role": "assistant", "content": text, **more}
    body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})
    return Reply(lambda: (part for parts in ([body], padding(pad)) for part in parts))
