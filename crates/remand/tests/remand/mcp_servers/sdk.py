"""A server on the official SDK, with a tool for each thing that can happen to a call.

With no argument it speaks on stdio. With `sse` or `json` it serves HTTP, and prints its port.
"""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Audio, Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

server = MCPServer("test kit", log_level="ERROR")
counts = {"pay": 0, "look": 0, "set": 0}


def count(name):
    counts[name] += 1
    return f"{name} number {counts[name]} in process {os.getpid()}"


@server.tool()
def pay(amount: int) -> str:
    """Pays an amount."""
    return count("pay")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def look() -> str:
    return count("look")


@server.tool(name="config.set", annotations=ToolAnnotations(idempotent_hint=True))
def set_config() -> str:
    return count("set")


@server.tool()
def media():
    return [Image(data=b"pixels", format="png"), Audio(data=b"waves", format="wav")]


@server.tool()
def summary() -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text="1 order")], structured_content={"orders": ["A-17"]})


@server.tool()
def crew() -> list[str]:
    return ["Ann", "Bo"]


@server.tool()
def size() -> int:
    return 4


@server.tool()
def headers(context: Context) -> str:
    return ", ".join(context.request_context.request.headers[name] for name in ("x-team", "x-api-key", "x-home"))


@server.tool()
def refuse() -> str:
    raise ToolError("the account is closed")


@server.tool()
async def hang(mark: str) -> str:
    try:
        await anyio.sleep_forever()
    finally:
        Path(mark).touch()


@server.tool()
def crash() -> str:
    print("out of memory", file=sys.stderr, flush=True)
    os._exit(7)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def crash_once(mark: str) -> str:
    if not Path(mark).exists():
        Path(mark).touch()
        crash()
    return "survived"


if len(sys.argv) == 1:
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = server.streamable_http_app(json_response=sys.argv[1] == "json")
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
