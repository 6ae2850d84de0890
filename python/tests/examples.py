"""Runs each Python example of a page in a process of its own, against a mock that refuses what OpenAI refuses.

    python examples.py README.md

An `output` block straight after an example is what it must print.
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

EXAMPLE = re.compile(r"^```python\n(.*?)^```(?:\n+```output\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


class Example(str):
    """An example's code. `output` is what its page shows it to print, if anything."""

    output = None


def examples_of(page):
    examples = []
    for found in EXAMPLE.finditer(Path(page).read_text(encoding="utf-8")):
        examples.append(Example(found[1]))
        examples[-1].output = found[2]
    return examples


def run(example):
    with Mock(*REPLIES, strict="openai"), tempfile.TemporaryDirectory() as folder:
        Path(folder, "example.py").write_text(example, encoding="utf-8")
        command = [sys.executable, "example.py"]
        printed = subprocess.run(command, cwd=folder, check=True, timeout=300, stdout=subprocess.PIPE, text=True).stdout
    assert example.output in (None, printed), f"The page shows:\n{example.output}\nThe example printed:\n{printed}"


if __name__ == "__main__":
    examples = examples_of(sys.argv[1])
    assert examples, f"{sys.argv[1]} has no Python example"
    for example in examples:
        run(example)
