"""Writes a first corpus for each target, and a dictionary, from the project's own fixtures and source."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CRATES = Path(__file__).parent.parent / "crates"

SOURCES = {
    "reply": ["remand-core/src/failure", "remand-core/src/dialect"],
    "request": ["remand-core/src/relay", "remand-mock/src/strict"],
    "checks": ["remand-judge/src/check"],
    "grounding": ["remand-judge/src/grounding"],
    "text": ["remand-core/src"],
    "batch": ["remand/src/batch/input"],
}


def reply() -> Iterator[str]:
    for line in (CRATES / "remand-core/tests/fixtures/failures.jsonl").read_text().splitlines():
        case = json.loads(line)
        dialect = 2 if case["provider"] == "openai-responses" else 1 if case["wire"] == "anthropic" else 0
        headers = "".join(f"{name}: {value}\n" for name, value in case["headers"].items())
        yield f"{chr(dialect + 16)}{case['status']}\n{headers}\n{case['body']}"
    yield '\x03200\n\n{"data":[{"embedding":[0.5]}],"usage":{"prompt_tokens":1}}'


def request() -> Iterator[str]:
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    task = {"role": "user", "content": 'A "long" task.\n' * 20}
    chat = {
        "messages": [
            {"role": "system", "content": "Help."},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]},
            {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "look", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "4"}]},
            task,
        ],
        "tools": [{"type": "function", "function": {"name": "look", "parameters": schema}}],
        "tool_choice": "auto",
        "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
        "stop": ["END"],
    }
    messages = {
        "system": [{"type": "text", "text": "Help."}],
        "messages": [
            task,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "look", "input": {"a": 1}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "4"}]},
        ],
        "tools": [{"name": "look", "input_schema": schema}],
        "tool_choice": {"type": "auto"},
        "max_tokens": 9,
    }
    bodies: list[dict[str, Any]] = [
        chat,
        messages,
        {"input": [task], "instructions": "Help.", "remand": {}},
        {"input": "4"},
    ]
    for choice in range(0, 128, 5):
        yield chr(choice) + json.dumps({"model": "m", "stream": True, **bodies[choice % 4]}, separators=(",", ":"))


def checks() -> Iterator[str]:
    value = '{"parts":[0.1,0.2,-5,"7"],"items":[{"amount":1e2}],"total":2.3}'
    for path in ["parts.*", "items.*.amount", "parts.1"]:
        for draft in ["{}", "```json\n{}\n```", "<think>[1]</think> See {{this}} [2]: {}."]:
            yield f"{path}\n{draft.format(value)}"


def grounding() -> Iterator[str]:
    evidence = task = ""
    for line in (CRATES / "remand-judge/tests/judge/short_answers/plain.txt").read_text().splitlines():
        mark, _, text = line.replace("\\n", "\n").partition(" ")
        if mark == "=":
            evidence, task = text, ""
        elif mark == "?":
            task = text
        elif mark in ("+", "±", "-", "~"):
            yield f"{evidence}\f{text}\f{task}"


def batch() -> Iterator[str]:
    files = [
        'Title\n\nid,text,note\n1,"a, ""b""\nc",~d\n2,e~f,~g\n',
        "sep=;\nid;text\n1;a~b\tc|d\n",
        'Say {text} as {{"a": "{note}"}}~\nand more\n',
        '[{"text": "a~b", "n": [1, 2.50]},\n "c"]',
        '{"text": "a"}\n{"note": null, "text": "b~\\u00e9"}\n',
    ]
    return (chr(choice) + file for choice in range(15) for file in files)


def text() -> Iterator[str]:
    replies = [
        "the crew size was 4. All came home.",
        "<think>Is it 6?</think>It was 4.",
        '<tool_call>{"name": "look", "arguments": {"a": 1,}}</tool_call>',
        '[125, -3e2, "Zo\\u00eb", {"a": [true, null]}, 7]',
    ]
    return (f"We know that the crew size\f{reply}" for reply in replies)


def write(folder: Path, seeds: list[bytes], sources: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)
    code = "".join(file.read_text() for source in sources for file in (CRATES / source).rglob("*.rs"))
    words = sorted(set(re.findall(r'"([^"\\\n]{2,40})"', code)))
    entries = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words)
    folder.with_suffix(".dict").write_text("".join(f'"{entry}"\n' for entry in entries))


def main(corpus: Path) -> None:
    stretched = []
    for number, target in enumerate([reply, request, checks, grounding, batch, text]):
        seeds = [seed.encode() for seed in target()]
        write(corpus / target.__name__, seeds, SOURCES[target.__name__])
        stretched += [bytes([number, at * 37 % 256, at % 40 + 1]) + seed for at, seed in enumerate(seeds[:60])]
    write(corpus / "growth", stretched, SOURCES["checks"] + SOURCES["batch"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
