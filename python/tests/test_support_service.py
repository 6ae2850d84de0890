"""The complete example. Its first model opens a ticket and then goes down, and llama.cpp takes over."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from remand.testing import tool_call

EXAMPLE = Path(__file__).parents[2] / "examples/support_service.py"
fetch = build_opener(ProxyHandler({})).open


@pytest.fixture
def llama(until, monkeypatch):
    if not (shutil.which("llama-server") and os.environ.get("REMAND_TEST_GGUF")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("it needs llama-server and its model")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_ready():
        with suppress(OSError):
            return fetch(f"http://127.0.0.1:{port}/health").status == 200

    command = ["llama-server", "-m", os.environ["REMAND_TEST_GGUF"], "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([*command, "-c", "2048", "-np", "1", "-t", "1"], stderr=subprocess.DEVNULL) as process:
        try:
            until(is_ready, 120)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_the_support_service_keeps_its_history_and_its_ticket_through_an_outage(mock, llama, tmp_path):
    mock.replace(tool_call("open_ticket", summary="A broken lamp"), {"status": 503})
    command = [sys.executable, EXAMPLE, "--model", "openai/m", "--fallback", "llamacpp", "--port", "0"]
    environment = os.environ | {"LLAMACPP_BASE_URL": llama}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as service:
        try:
            url = service.stdout.readline().split()[-1]
            first, second = (
                [json.loads(line) for line in fetch(f"{url}/customers/u7", question)]
                for question in [b"My lamp arrived broken.", b"How long does shipping take?"]
            )
        finally:
            service.kill()

    with closing(sqlite3.connect(tmp_path / "support.sqlite")) as database:
        assert database.execute("SELECT customer, summary FROM tickets").fetchall() == [("u7", "A broken lamp")]
        stored = [json.loads(message) for (message,) in database.execute("SELECT message FROM messages")]
    assert [message["role"] for message in stored] == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert (stored[3]["content"], stored[5]["content"]) == (first[-1]["answer"], second[-1]["answer"])
    assert "Ticket 1 is open." in str(mock.requests[-1].body)
    # So small a model may miss. What it wrote is then not handed on.
    for *events, end in (first, second):
        assert sum("text" in event for event in events) > 1
        assert (end["status"], end["model"]) in [("accepted", "llamacpp"), ("fallback", None)]
    assert second[-1]["status"] == "fallback" or "3 to 5" in second[-1]["answer"]
