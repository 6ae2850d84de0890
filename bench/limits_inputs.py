"""Large and awkward inputs for limits.py, and the ways in which they reach Remand."""

import contextlib
import http.client
import json
import shlex
import socket
import sys
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from limits_process import ANSWER, MIB, Remand, Reply, Result, padding, upstream, whole
from rig import CHAT


def prose(size: int) -> str:
    """Sentences that differ, so that none is taken for a loop."""
    return "".join(f"Order {n:07} left depot {n % 89} on time. " for n in range(size // 36 + 1))[:size]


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
