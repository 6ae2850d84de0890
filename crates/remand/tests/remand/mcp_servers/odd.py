"""A server without an SDK, for what no SDK would do. Its argument names the oddity.

It speaks on stdio. With `sse` or `json` after that it serves HTTP, and prints its port.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

oddity = sys.argv[1]
info = {"name": "odd", "version": "1"}
tools = [
    {"name": "pay", "inputSchema": {}},
    {"name": "x" * 70 + "1", "inputSchema": {"type": "object"}},
    {"name": "x" * 70 + "2", "inputSchema": {"type": "object"}},
    {"name": "broken", "inputSchema": {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}},
]
shared = {"capabilities": {"tools": {}}, "serverInfo": info}
cacheable = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
results = {
    "initialize": {"protocolVersion": "2024-11-05", **shared},
    "tools/list": {"tools": tools},
    "tools/call": {"content": [], "structuredContent": {"paid": "oddly"}},
}
if oddity == "huge":
    results["tools/call"] = {"content": [{"type": "text", "text": "x" * (17 << 20)}]}
if oddity == "half-emoji":
    results["tools/call"] = {"content": [{"type": "text", "text": "cut \ud83d"}]}
if oddity == "no-handshake":
    del results["initialize"]
    results["server/discover"] = {"supportedVersions": ["2026-07-28"], **shared, **cacheable}


def answer(request):
    method = request["method"]
    if "id" not in request or (method, oddity) == ("tools/list", "no-listing"):
        return None
    reply = {"result": results[method]} if method in results else {"error": {"code": -32601, "message": method}}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        is_stream = sys.argv[2] == "sse"
        self.send_response(200 if reply else 202)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        if reply:
            self.wfile.write((f"data: {reply}\n\n" if is_stream else reply).encode())


if len(sys.argv) > 2:
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()

print("A banner that is not JSON", flush=True)
print("x" * 200_000, "ready", file=sys.stderr, flush=True)
for line in sys.stdin:
    if reply := answer(json.loads(line)):
        print(reply, flush=True)
