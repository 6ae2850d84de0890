"""Tries the limits in docs/limits.md: python3 bench/limits.py target/release/remand [WORD]

Each input is tried at a tenth of its limit, just under it, and well over it, in a process whose memory and time are
capped. Under the limit it must work, at no more than its share of the tenth's cost. Over it, it must be refused
quickly, in words that name the cause. WORD picks the rows whose names hold it. It needs Linux, prlimit and GNU time.
"""

import argparse
import contextlib
import http.client
import json
import os
import re
import resource
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MEMORY_CAP, SECONDS_CAP = 3 * GIB, 30
# Ten times the input may cost this many times as much, since caches hold less of it.
GROWTH = 30
# Below these, a figure is mostly the cost of starting.
FREE_SECONDS, FREE_MIB = 0.5, 64
REFUSAL_SECONDS, MOST_MIB = 3, 1536
CHAT = "/v1/chat/completions"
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
            return subprocess.Popen(
                command, cwd=self.folder, env=variables, stdin=source, stdout=said, stderr=said, start_new_session=True
            )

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
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            return self.finish(process, status == 200, f"{status} {body}")


# What a provider, a judge or an MCP server sends.


@dataclass
class Reply:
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


def prose(size: int) -> str:
    """Sentences that differ, so that none is taken for a loop."""
    return "".join(f"Order {n:07} left depot {n % 89} on time. " for n in range(size // 36 + 1))[:size]


def padding(size: int, unit: str = " ") -> Iterator[str]:
    count, step = size // len(unit), MIB // len(unit)
    return (unit * min(step, count - done) for done in range(0, count, step))


def whole(text: str | None, pad: int = 0, **more: object) -> Reply:
    message = {"role": "assistant", "content": text, **more}
    body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})
    return Reply(lambda: (part for parts in ([body], padding(pad)) for part in parts))


def event(finish: str | None = None, **delta: object) -> str:
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': finish}]})}\n\n"


def stream(events: Callable[[], Iterable[str]]) -> Reply:
    parts = ([event(content=ANSWER)], [event("stop")])
    return Reply(lambda: (part for some in (parts[0], events(), parts[1]) for part in some), "text/event-stream")


def words_stream(size: int) -> Reply:
    block = "".join(event(content=f" word{n}") for n in range(10_000))
    return stream(lambda: (block for _ in range(size // len(block))))


def calls(count: int) -> list[dict[str, object]]:
    function = {"name": "look", "arguments": "{}"}
    return [{"index": n, "id": f"call{n}", "type": "function", "function": function} for n in range(count)]


def large_tool(fields: int) -> dict[str, object]:
    schema = {"type": "object", "properties": {f"p{i}": {"type": "string"} for i in range(fields)}}
    return {"type": "function", "function": {"name": "look", "parameters": schema}}


def silence(seconds: float) -> Iterator[str]:
    time.sleep(seconds)
    yield ""


MCP_SERVER = """
import json, sys
size, pages = map(int, sys.argv[1:])
for line in sys.stdin:
    request = json.loads(line)
    name = {"name": "lab", "version": "1"}
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": name}
    if request["method"] == "tools/list":
        page = int((request.get("params") or {}).get("cursor") or 1)
        tool = {"name": f"tool{page}", "description": "x" * size, "inputSchema": {"type": "object"}}
        result = {"tools": [tool], "nextCursor": str(page + 1) if page < pages else None}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def mcp(remand: Remand, size: int, pages: int) -> Result:
    server = shlex.join([sys.executable, remand.write("server.py", MCP_SERVER), str(size), str(pages)])
    return remand.ask(whole(ANSWER), "--mcp", server)


def error(remand: Remand, size: int) -> Result:
    """It has worked if the provider's message is shown."""
    result = remand.ask(Reply(lambda: between('{"error": ["Busy", ', padding(size, "0,"), "0]}"), status=500))
    return replace(result, worked="Busy" in result.words)


def remote_judge(remand: Remand, size: int) -> Result:
    with upstream(Reply(lambda: between('{"verdict": "pass"}', padding(size), ""))) as url:
        return remand.run("run", "Crew?", "--exec", "cat", "--judge-url", url, "--retries", "0")


# What a client sends.


def post(port: int, path: str, body: str | Iterable[bytes], headers: dict[str, str] | None = None) -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            connection.request("POST", path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read(MIB).decode(errors="replace")


def question(text: str = "Crew?", /, **more: object) -> str:
    return json.dumps(
        {"model": "lab/m", "messages": [{"role": "user", "content": text}], **more}, separators=(",", ":")
    )


def chat(remand: Remand, body: str, reply: Reply | None = None, *more: str) -> Result:
    return remand.serve(lambda port: post(port, CHAT, body), reply, *more)


def verdict(remand: Remand, **request: object) -> Result:
    return remand.serve(lambda port: post(port, "/v1/judge", json.dumps(request)))


def crowd(remand: Remand, clients: int, path: str, body: str, reply: Reply | None = None, *more: str) -> Result:
    """The worst that any of these clients got, all asking at once."""

    def ask(port: int) -> tuple[int, str]:
        with ThreadPoolExecutor(clients) as pool:
            return max(pool.map(lambda _: post(port, path, body), range(clients)))

    return remand.serve(ask, reply, *more)


def queue(remand: Remand, clients: int) -> Result:
    remand.provider_settings = "rpm = 600"
    return crowd(remand, clients, CHAT, question(), None, "--max-wait", "1")


def slow_answer(seconds: float) -> Reply:
    return Reply(lambda: [*silence(seconds), *whole(ANSWER).parts()])


def in_single_bytes(port: int, size: int) -> tuple[int, str]:
    body = b"".join(b"1\r\n%c\r\n" % byte for byte in b'{"agent_output": "4"}') + b"1\r\n \r\n" * size + b"0\r\n\r\n"
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"POST /v1/judge HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n" + body)
        reply = connection.recv(MIB).decode()
        return int(reply[9:12] or 0), reply


# Files and schemas.


def workbook(remand: Remand, strings: Iterable[str], rows: Iterable[str]) -> str:
    """Its first row is the header `text`, and its shared strings count from 1."""
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="a" Type="' + office + '/{}" Target="{}"/></Relationships>'
    header = '<worksheet><sheetData><row><c t="s"><v>0</v></c></row>'
    parts: dict[str, list[Iterable[str]]] = {
        "_rels/.rels": [[link.format("officeDocument", "xl/workbook.xml")]],
        "xl/_rels/workbook.xml.rels": [[link.format("worksheet", "worksheets/a.xml")]],
        "xl/workbook.xml": [[f'<workbook xmlns:r="{office}"><sheets><sheet name="a" r:id="a"/></sheets></workbook>']],
        "xl/sharedStrings.xml": [["<sst><si><t>text</t></si>"], strings, ["</sst>"]],
        "xl/worksheets/a.xml": [[header], rows, ["</sheetData></worksheet>"]],
    }
    with zipfile.ZipFile(remand.folder / "rows.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name, pieces in parts.items():
            with book.open(name, "w") as part:
                part.writelines(text.encode() for piece in pieces for text in piece)
    return "rows.xlsx"


def cells(count: int) -> list[str]:
    return ["<row>", '<c t="s"><v>1</v></c>' * count, "</row>"]


def between(start: str, parts: Iterable[str], end: str) -> Iterator[str]:
    yield start
    yield from parts
    yield end


def nested(levels: int, start: str = "[", end: str = "]", inside: str = "") -> str:
    return start * levels + inside + end * levels


def doubling(levels: int) -> dict[str, object]:
    """A small schema in which each definition refers to the next one twice."""
    steps: dict[str, object] = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/0", "$defs": {**steps, str(levels): {"type": "string"}}}


def chain(links: int, last: object = None) -> dict[str, object]:
    steps: dict[str, object] = {str(n): {"$ref": f"#/$defs/{n + 1}", "minLength": 1} for n in range(links)}
    return {"$ref": "#/$defs/0", "$defs": {**steps, str(links): last or {"type": "string"}}}


UNION = {"anyOf": [{"type": "array", "minItems": least, "items": {"$ref": "#"}} for least in (0, 1)]}
RING = chain(30, {"type": "array", "items": {"$ref": "#"}})


@dataclass
class Limit:
    name: str
    under: int
    attempt: Callable[[Remand, int], Result]
    over: int = 0
    """0 for an awkward input that has no limit of its own, and must only be cheap."""
    refusal: str = ""


def near(limit: int) -> int:
    return limit - 4 * KIB


# fmt: off
LIMITS = [
    # Text that is read whole.
    Limit("task, bytes", near(64 * MIB),
          lambda r, n: r.run("run", "-", "--exec", "wc -c", stdin=r.write("task", padding(n, "word "))),
          256 * MIB, "64 MiB"),
    Limit("settings file, bytes", near(4 * MIB),
          lambda r, n: r.run("run", "a", "--exec", "cat", "--config", r.write(
              "a.toml", between("[providers.a]\nbase_url = 'http://a'\nextra_body.a = [", padding(n, "0,"), "]"))),
          60 * MIB, "4 MiB"),
    Limit("settings file, levels", 79,
          lambda r, n: r.run("run", "a", "--exec", "cat", "--config", r.write(
              "a.toml", f"[providers.a]\nbase_url = 'http://a'\nextra_body.a = {nested(n)}")),
          100_000, "recurs"),
    Limit("request, levels", 126,
          lambda r, n: r.run("judge", r.write("request", '{"agent_output": ' + nested(n) + "}"), fine=(0, 1)),
          1_000_000, "nested too deeply"),
    Limit("judge --jsonl, lines", 20_000,
          lambda r, n: r.run("judge", "--jsonl", r.write("lines", '{"agent_output": "4"}\n' * n))),
    # The judge.
    Limit("draft, bytes", near(8 * MIB), lambda r, n: r.check(prose(n), type="no_secrets"), 32 * MIB, "limit is"),
    Limit("draft, claims", 9_900, lambda r, n: r.judge(prose(n * 37), evidence=prose(30 * KIB)), 100_000, "limit is"),
    Limit("draft, one sentence", MIB, lambda r, n: r.judge(prose(n).replace(".", ""), evidence=prose(n))),
    Limit("draft, open brackets", near(8 * MIB), lambda r, n: r.check("a {[" * (n // 4 - 1) + "b", type="json")),
    Limit("draft, JSON levels", 120,
          lambda r, n: r.run("run", "-", "--exec", "cat", "--max-attempts", "1", "--check", '{"type": "json"}',
                             stdin=r.write("task", nested(n // 2, '{"a":[', "]}"))),
          100_000, "recursion limit|deep"),
    Limit("evidence, bytes", near(16 * MIB), lambda r, n: r.judge(evidence=prose(n)), 48 * MIB, "limit is"),
    Limit("evidence, one word", near(16 * MIB), lambda r, n: r.judge(evidence="a1" * (n // 2))),
    Limit("evidence, texts", 500_000, lambda r, n: r.judge(evidence=[f"Item {i}." for i in range(n)])),
    Limit("evidence, open brackets", 4 * MIB, lambda r, n: r.judge(evidence='{"a":[' * (n // 6))),
    Limit("evidence, JSON values", 1_000_000, lambda r, n: r.judge(evidence={"k" * 1000: list(range(n))})),
    Limit("evidence, table cells", 1_000_000,
          lambda r, n: r.judge(evidence="\n".join(",".join(f"c{i}" for i in range(n // 100)) for _ in range(100)))),
    Limit("task beside evidence, bytes", near(16 * MIB), lambda r, n: r.judge(task=prose(n), evidence=ANSWER),
          48 * MIB, "limit is"),
    Limit("draft, one sentence of numbers", 20_000,
          lambda r, n: r.judge(" ".join(map(str, range(n))), evidence=prose(100 * KIB))),
    Limit("missing fields", 100_000,
          lambda r, n: r.check(json.dumps([{}] * n), type="required_fields", paths=["*.a"] * (n // 10))),
    Limit("checks", 1_000, lambda r, n: r.judge(prose(100 * KIB), checks=[{"type": "regex", "pattern": r"\d"}] * n),
          100_000, "limit is"),
    Limit("checks, compiled patterns", 10,
          lambda r, n: r.judge(checks=[{"type": "regex", "pattern": rf"\w{{100}}{i}"} for i in range(n)]),
          1_000, "too large"),
    Limit("criteria", 100,
          lambda r, n: r.ask(whole('{"verdict": "pass", "reason": ""}'), "--max-calls", "200",
                             *(f"--criteria=Rule {i}" for i in range(n))),
          5_000, "limit is"),
    Limit("pattern, bytes", near(64 * KIB),
          lambda r, n: r.check(prose(MIB), type="regex", pattern="|".join(f"w{i:06}" for i in range(n // 8))),
          8 * MIB, "65536 bytes"),
    Limit("pattern, repeats", 100, lambda r, n: r.check(ANSWER, type="regex", pattern=rf"\w{{{n}}}"),
          1_000_000, "too large"),
    Limit("schema, levels", 98, lambda r, n: r.schema([], json.loads(nested(n, '{"items":', "}", "true"))),
          120, "limit is"),
    Limit("schema, values", 99_000, lambda r, n: r.schema({}, {"properties": {f"p{i}": {} for i in range(n)}}),
          500_000, "limit is"),
    Limit("schema, compiled patterns", 10,
          lambda r, n: r.schema("a", {"allOf": [{"pattern": rf"\p{{L}}{{100}}{i}"} for i in range(n)]}),
          10_000, "too large"),
    Limit("schema, references that double", 10, lambda r, n: r.schema(1, doubling(n)), 60, "limit is"),
    Limit("schema, references in a chain", 31, lambda r, n: r.schema(1, chain(n)), 30_000, "limit is"),
    Limit("schema, a recursive union", 120, lambda r, n: r.schema(json.loads(nested(n, inside="1")), UNION)),
    Limit("schema, a chain at every level", 120,
          lambda r, n: verdict(r, agent_output=nested(n, inside="1"), checks={"type": "json_schema", "schema": RING})),
    Limit("schema, a pattern that backtracks", 1_000,
          lambda r, n: r.schema(["a" * 40] * n, {"items": {"not": {"pattern": r"^(a|aa)+(?=b)\1"}}})),
    Limit("schema, unique items", 200_000, lambda r, n: r.schema([[i] for i in range(n)], {"uniqueItems": True})),
    Limit("schema, faults", 1_000_000, lambda r, n: r.schema([1] * n, {"items": {"type": "string"}})),
    # Replies.
    Limit("reply, bytes", near(128 * MIB), lambda r, n: r.ask(whole(ANSWER, n)), 100 * GIB, "128 MiB"),
    Limit("reply, calls of a tool with a large schema", 1_000,
          lambda r, n: chat(r, question(tools=[large_tool(n * 40)]), whole(None, tool_calls=calls(n)))),
    Limit("reply, streamed bytes", 126 * MIB, lambda r, n: r.ask(words_stream(n), "--json"), 100 * GIB, "128 MiB"),
    Limit("reply, an error's bytes", near(4 * MIB), error, 100 * MIB, "4 MiB"),
    Limit("reply, tool calls", 1_024,
          lambda r, n: chat(r, question(stream=True), stream(lambda: (event(tool_calls=[c]) for c in calls(n))),
                            "--retries", "0", "--hold"),
          200_000, "1024 tool calls"),
    Limit("remote judge's reply, bytes", near(8 * MIB), remote_judge, 100 * GIB, "8 MiB"),
    Limit("command's output, bytes", near(8 * MIB),
          lambda r, n: r.run("run", "a", "--max-attempts", "1", "--exec", f"seq 100000000 | head -c {n}"),
          128 * MIB, "8 MiB"),
    Limit("check command's output, bytes", 256 * MIB,
          lambda r, n: r.run("run", "a", "--exec", "cat", "--check-command", f"yes | head -c {n}")),
    Limit("MCP reply, bytes", near(16 * MIB), lambda r, n: mcp(r, n, 1), 64 * MIB, "16 MiB"),
    Limit("MCP tool list, pages", 64, lambda r, n: mcp(r, KIB, n), 1_000_000, "64 pages"),
    # Time, with each setting at 1 s.
    Limit("timeout, ms", 500, lambda r, n: r.ask(slow_answer(n / 1000), "--timeout", "1"), 60_000, "timeout"),
    Limit("idle_timeout, ms", 500, lambda r, n: r.ask(stream(lambda: silence(n / 1000)), "--idle-timeout", "1"),
          60_000, "timeout"),
    Limit("deadline, ms", 500, lambda r, n: r.run("run", "a", "--exec", f"sleep {n / 1000}; cat", "--deadline", "1"),
          60_000, "deadline"),
    # Batches.
    Limit("CSV row, bytes", near(16 * MIB),
          lambda r, n: r.batch(r.write("rows.csv", between("text\n", padding(n, "word "), "\n"))), 256 * MIB, "16 MiB"),
    Limit("JSON array item, bytes", near(16 * MIB),
          lambda r, n: r.batch(r.write("rows.json", between('["', padding(n, "word "), '"]'))), 256 * MIB, "16 MiB"),
    Limit("CSV columns", 16_000,
          lambda r, n: r.batch(r.write("rows.csv", ["text", *(f",c{i}" for i in range(n)), "\na", ",1" * n])),
          1_000_000, "16,?384 columns"),
    Limit("CSV rows", 1_000_000, lambda r, n: r.batch(r.write("rows.csv", "text\n" + "a\n" * n), "--dry-run")),
    Limit("CSV rows, each with an open quote", 100_000,
          lambda r, n: r.batch(r.write("rows.csv", "text,b\na,b\n" + 'a","b\n' * n), "--dry-run")),
    Limit("XLSX shared text, bytes", 500 * MIB,
          lambda r, n: r.batch(workbook(r, padding(n, "<si><t>" + "word " * 20 + "</t></si>"), cells(1))),
          GIB, "512 MiB"),
    Limit("XLSX cell, bytes", near(16 * MIB),
          lambda r, n: r.batch(workbook(r, [], between('<row><c t="str"><v>', padding(n, "word "), "</v></c></row>"))),
          256 * MIB, "16 MiB"),
    Limit("XLSX row, cells of 1 MiB", 15,
          lambda r, n: r.batch(workbook(r, between("<si><t>", padding(MIB, "word "), "</t></si>"), cells(n))),
          16_000, "16 MiB"),
    # The server.
    Limit("gateway body, bytes", near(64 * MIB), lambda r, n: chat(r, question("x" * n)), 128 * MIB, "413.*64 MiB"),
    Limit("gateway body, levels", 990_000, lambda r, n: chat(r, question()[:-1] + f',"a":{nested(n)}}}')),
    Limit("gateway body, fields", 250, lambda r, n: chat(r, question(**{f"f{i}": 0 for i in range(n)})),
          100_000, "400.*256 fields"),
    Limit("gateway body, values, cached", 990_000,
          lambda r, n: chat(r, question(a=[0] * n), None, "--cache"), 20_000_000, "400.*JSON values"),
    Limit("judge body, values", 2_000_000, lambda r, n: verdict(r, agent_output=[0] * n)),
    Limit("judge body, bytes", near(8 * MIB),
          lambda r, n: verdict(r, agent_output=prose(n)),
          32 * MIB, "413.*8 MiB"),
    Limit("judge body, chunks of a byte", 4 * MIB, lambda r, n: r.serve(lambda port: in_single_bytes(port, n))),
    Limit("headers, bytes", near(64 * KIB),
          lambda r, n: r.serve(lambda port: post(port, CHAT, question(), {"a": "x" * n})), 8 * MIB, "431"),
    Limit("bodies of 50 MiB at once", 10, lambda r, n: crowd(r, n, CHAT, question("x" * 50 * MIB), slow_answer(1)),
          20, "503.*try again"),
    Limit("judgements of 2 MiB at once", 19,
          lambda r, n: crowd(r, n, "/v1/judge", json.dumps({"agent_output": ANSWER, "evidence": prose(2 * MIB)})),
          100, "503.*try again"),
    Limit("requests in an rpm queue of 1 s", 15, queue, 100, "503.*rpm"),
]
# fmt: on


def misses(limit: Limit, tenth: Result, under: Result, over: Result | None) -> Iterator[str]:
    for result in (tenth, under):
        if not result.worked:
            yield f"failed under the limit: {result.words[:300]!r}"
    if under.seconds > max(FREE_SECONDS, GROWTH * tenth.seconds):
        yield f"time grew from {tenth.seconds:.2f} s at a tenth"
    if under.peak_mib > min(MOST_MIB, max(FREE_MIB, GROWTH / 2 * tenth.peak_mib)):
        yield f"memory grew from {tenth.peak_mib:.0f} MiB at a tenth"
    if over and (over.worked or over.crashed or not re.search(limit.refusal, over.words)):
        yield f"not refused with {limit.refusal!r}: {over.words[:300]!r}"
    if over and (over.seconds > max(REFUSAL_SECONDS, 2 * under.seconds) or over.peak_mib > MOST_MIB):
        yield "the refusal was dear"


def shown(size: int, result: Result | None) -> str:
    if not result:
        return " | | |"
    end = "crashed" if result.crashed else "works" if result.worked else "refused"
    return f"{size:,} | {end} | {result.seconds:.2f} | {result.peak_mib:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("word", nargs="?", default="")
    parser.add_argument("--words", action="store_true", help="show each refusal")
    options = parser.parse_args()
    # A slip in making a large input must not take the machine with it.
    resource.setrlimit(resource.RLIMIT_DATA, (2 * MEMORY_CAP, 2 * MEMORY_CAP))

    def attempt(limit: Limit, size: int) -> Result:
        with tempfile.TemporaryDirectory() as folder:
            return limit.attempt(Remand(options.binary.resolve(), Path(folder)), size)

    print("| Input | Under | Result | CPU s | MiB | Over | Result | CPU s | MiB |\n" + "|---" * 9 + "|")
    missed = []
    for limit in (limit for limit in LIMITS if re.search(options.word, limit.name)):
        tenth, under = attempt(limit, max(1, limit.under // 10)), attempt(limit, limit.under)
        over = attempt(limit, limit.over) if limit.over else None
        print(f"| {limit.name} | {shown(limit.under, under)} | {shown(limit.over, over)} |", flush=True)
        if over and options.words:
            print(f"    {over.words[:300]!r}")
        missed += [f"{limit.name}: {miss}" for miss in misses(limit, tenth, under, over)]
    sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main()
