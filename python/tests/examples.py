"""Runs each Python example of a page in a process of its own, against a mock that refuses what OpenAI refuses.

    python examples.py README.md

It needs only Remand, so that it also serves to try an installation.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from remand.testing import Mock, tool_call

# What the examples' prompts get. The first rule that matches plays.
REPLIES = [
    {"when": "JSON Schema", "text": '{"mission": "Artemis II", "size": 4}'},
    {"when": "Sunny", "text": "It is sunny in Lisbon."},
    {"when": "weather in Lisbon", **tool_call("weather", city="Lisbon")},
    "The crew size was 4.",
]


def examples_of(page):
    return re.findall(r"^```python\n(.*?)^```", Path(page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def run(example):
    with Mock(*REPLIES, strict="openai"), tempfile.TemporaryDirectory() as folder:
        Path(folder, "example.py").write_text(example, encoding="utf-8")
        subprocess.run([sys.executable, "example.py"], cwd=folder, check=True, timeout=300)


if __name__ == "__main__":
    examples = examples_of(sys.argv[1])
    assert examples, f"{sys.argv[1]} has no Python example"
    for example in examples:
        run(example)
