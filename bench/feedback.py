"""Does feedback help? python3 bench/feedback.py target/release/remand

`remand run` gives short tasks to a small model behind an API. Each rejected first draft then gets up to two more
in each arm. A relay in front of that API replays the first draft, so that every arm starts from the same one.
"""

import argparse
import json
import os
import random
import re
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from feedback_tasks import Task, tasks

DRAFTS = 3
TEMPERATURE = 0.7
# More than any task's word limit allows, so a draft that is cut here fails its length check.
MAX_TOKENS = 64
# A model may answer with the feedback itself, and that can pass a check of length or of a required word.
ECHO = re.compile(
    r"not accepted|The answer (has|does not|contains|must)|is not supported|Shorten it|faults|^Understood|^I will "
)

Messages = list[dict[str, str]]
# The flags of each arm that is set against asking again blind. With no room for the messages that go before the task,
# Remand replies to the draft in place, as it does at the gateway, with tools and for a long draft.
ARMS = {"remand": [], "in_place": ["--max-messages=4"]}


class Relay(BaseHTTPRequestHandler):
    answer: Callable[[Messages], str]

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": Relay.answer(request["messages"])}
        body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


@dataclass
class Bench:
    remand: str
    environment: dict[str, str]
    model: str
    model_url: str

    def sample(self, messages: Messages) -> str:
        body = {"model": self.model, "messages": messages, "temperature": TEMPERATURE, "max_tokens": MAX_TOKENS}
        request = urllib.request.Request(
            self.model_url, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request) as response:
            return str(json.load(response)["choices"][0]["message"]["content"])

    def run(self, task: Task, arm: str, attempts: int, first: str | None = None) -> tuple[bool, list[str]]:
        """Whether `remand run` accepted an answer, and its drafts."""
        drafts: list[str] = []

        def answer(messages: Messages) -> str:
            drafts.append(first if first is not None and not drafts else self.sample(messages))
            return drafts[-1]

        Relay.answer = answer
        ended = self.remand_run(task, "--model=openai/relay", "--retries=0", f"--max-attempts={attempts}", *ARMS[arm])
        return ended.returncode == 0, drafts

    def remand_run(self, task: Task, *flags: str) -> subprocess.CompletedProcess[str]:
        terms = [f"--check={json.dumps(check)}" for check in task.checks]
        terms += [f"--evidence={task.evidence}"] if task.evidence else []
        command = [self.remand, "run", *flags, *terms, task.text]
        ended = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if ended.returncode not in (0, 1):
            raise SystemExit(ended.stderr)
        return ended

    def redraft(self, task: Task, arm: str, first: str) -> tuple[bool, list[str]]:
        if arm != "blind":
            return self.run(task, arm, DRAFTS, first)
        accepted, drafts = False, [first]
        while not accepted and len(drafts) < DRAFTS:
            accepted, more = self.run(task, "remand", 1)
            drafts += more
        return accepted, drafts

    def trial(self, task: Task) -> dict[str, Any]:
        accepted, drafts = first = self.run(task, "remand", 1)
        ends = {"first": first}
        ends |= {arm: first if accepted else self.redraft(task, arm, drafts[0]) for arm in ["blind", *ARMS]}
        return {"task": task.text, "kind": task.kind, "ends": ends}


@contextmanager
def start(remand: str, model: str) -> Iterator[Bench]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home, HTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        environment = {
            **os.environ,
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            **dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"], home),
            "OPENAI_BASE_URL": f"http://127.0.0.1:{relay.server_port}/v1",
            "OPENAI_API_KEY": "any",
        }
        serve = [remand, "serve", f"--listen=127.0.0.1:{port}", f"--model={model}"]
        with subprocess.Popen(serve, env=environment) as server:
            try:
                while server.poll() is None:
                    with socket.socket() as probe:
                        if probe.connect_ex(("127.0.0.1", port)) == 0:
                            break
                    time.sleep(0.1)
                yield Bench(remand, environment, model, f"http://127.0.0.1:{port}/v1/chat/completions")
            finally:
                server.terminate()
                relay.shutdown()


def succeeded(trial: dict[str, Any], arm: str) -> bool:
    accepted, drafts = trial["ends"][arm]
    return bool(accepted) and not ECHO.search(drafts[-1])


def share(trials: list[dict[str, Any]], arm: str, less: str | None = None) -> str:
    """The percentage accepted, or its lead over another arm, with a 95% bootstrap interval over tasks."""
    by_task: dict[str, list[int]] = {}
    for trial in trials:
        by_task.setdefault(trial["task"], []).append(succeeded(trial, arm) - (succeeded(trial, less) if less else 0))

    def percent(groups: list[list[int]]) -> float:
        return 100 * sum(map(sum, groups)) / sum(map(len, groups))

    groups, rng = list(by_task.values()), random.Random(0)
    draws = sorted(percent(rng.choices(groups, k=len(groups))) for _ in range(4000))
    if less:
        return f"{percent(groups):+.0f} ({draws[100]:+.0f} to {draws[-101]:+.0f})"
    return f"{percent(groups):.0f}% ({draws[100]:.0f} to {draws[-101]:.0f})"


def report(trials: list[dict[str, Any]]) -> None:
    kinds = sorted({trial["kind"] for trial in trials})
    print(f"{len(trials)} trials of {len({trial['task'] for trial in trials})} tasks\n")
    print("| Arm | Accepted | Points over blind | Drafts | Repeats | Echoes accepted |", " | ".join(kinds), "|")
    print("|---" * (6 + len(kinds)) + "|")
    for arm in trials[0]["ends"]:
        runs = [trial["ends"][arm][1] for trial in trials]
        lead = share(trials, arm, "blind") if arm not in ("first", "blind") else ""
        repeats = f"{sum(len(run) - len(set(run)) for run in runs)} of {sum(len(run) - 1 for run in runs)}"
        passes = [[succeeded(trial, arm) for trial in trials if trial["kind"] == kind] for kind in kinds]
        echoes = sum(trial["ends"][arm][0] - succeeded(trial, arm) for trial in trials)
        cells = [arm, share(trials, arm), lead, f"{sum(map(len, runs)) / len(runs):.2f}", repeats, str(echoes)]
        print("|", " | ".join(cells + [f"{sum(kind)}/{len(kind)}" for kind in passes]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--half", choices=["tuning", "held-out"], default="held-out")
    parser.add_argument("--rounds", type=int, default=2, help="first drafts for each task")
    parser.add_argument("--log", type=Path, help="keeps every draft; a run with the same file goes on from its end")
    arguments = parser.parse_args()

    log: Path | None = arguments.log
    trials = [json.loads(line) for line in log.read_text().splitlines()] if log and log.exists() else []
    todo = (tasks(arguments.half) * arguments.rounds)[len(trials) :]
    if todo:
        with start(str(arguments.binary.resolve()), arguments.model) as bench, open(log or os.devnull, "a") as file:
            for task in todo:
                trials.append(bench.trial(task))
                print(json.dumps(trials[-1]), file=file, flush=True)
    report(trials)


if __name__ == "__main__":
    main()
