import os
import subprocess
import sys
import textwrap
import time

import pytest

from remand import clear_cache
from remand.testing import Mock


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees a real key, a proxy, the user's files or another test's cache."""
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_BASE_URL", "_AUTH_TOKEN")) or name == "REMAND_MODEL":
            monkeypatch.delenv(name)
    monkeypatch.setenv("REMAND_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    clear_cache()


@pytest.fixture
def mock():
    with Mock() as mock:
        yield mock


@pytest.fixture
def until():
    def wait(condition, seconds=10):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "it never came true"
            time.sleep(0.005)

    return wait


@pytest.fixture
def script(tmp_path):
    """Starts Python code in a process of its own."""
    started = []

    def start(code):
        path = tmp_path / f"script{len(started)}.py"
        path.write_text(textwrap.dedent(code))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "-X", "faulthandler", path], cwd=tmp_path, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def printed(script):
    """What Python code prints in a process of its own, which must end well and in silence."""

    def run(code):
        process = script(code)
        out, err = process.communicate(timeout=60)
        assert (process.returncode, err) == (0, "")
        return out.strip()

    return run
