"""A server without an SDK, for what no SDK would do. Its argument names the oddity."""

import json
import sys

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
if oddity == "no-handshake":
    del results["initialize"]
    results["server/discover"] = {"supportedVersions": ["2026-07-28"], **shared, **cacheable}

print("A banner that is not JSON", flush=True)
print("x" * 200_000, "ready", file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    method = request["method"]
    if "id" not in request or (method, oddity) == ("tools/list", "no-listing"):
        continue
    reply = {"result": results[method]} if method in results else {"error": {"code": -32601, "message": method}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
