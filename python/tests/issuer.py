"""A loopback server that stands in for a cloud's token issuers and metadata services, and records what it is sent."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def fields(self):
        return dict(parse_qsl(urlsplit(self.target).query) + parse_qsl(self.body.decode()))


class Issuer(ThreadingHTTPServer):
    """`answer` takes a request, and returns a body or a status with a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.seen = []
        self.answer = lambda _: (404, "")
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that gives up is part of some tests."""


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        seen = Seen(self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        self.server.seen.append(seen)
        reply = self.server.answer(seen)
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_CONNECT = serve

    def log_message(self, *_):
        pass
