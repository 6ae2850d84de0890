"""Does feedback help a small model more than asking again blind?

`remand run` gives short tasks to the model in its own process. Each rejected first draft then gets up to two more in
the other arms: blind, and with the same model behind an API. A relay in front of that API replays the first draft, so
that every arm starts from the same one.
"""

import json
import random
import re
import subprocess
import threading
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from feedback_tasks import Task, tasks
from rig import CHAT, Rig, Table

MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
DRAFTS, TEMPERATURE, ROUNDS = 3, 0.7, 2
# More than any task's word limit allows, so a draft that is cut here fails its length check.
MAX_TOKENS = 64
# A model may answer with the feedback itself, and that can pass a check of length or of a required word.
ECHO = re.compile(
    r"not accepted|The answer (has|does not|contains|must)|is not supported|Shorten it|faults|^Understood|^I will "
)

Messages = list[dict[str, str]]
# Whether an answer was accepted, and the drafts.
End = tuple[bool, list[str]]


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
class Study:
    rig: Rig
    relay_url: str
    model_url: str

    def sample(self, messages: Messages) -> str:
        body = {"model": MODEL, "messages": messages, "temperature": TEMPERATURE, "max_tokens": MAX_TOKENS}
        headers = {"Content-Type": "application/json"}
        with urllib.request.urlopen(
            urllib.request.Request(self.model_url, json.dumps(body).encode(), headers)
        ) as reply:
            return str(json.load(reply)["choices"][0]["message"]["content"])

    def remand_run(self, task: Task, *flags: str) -> subprocess.CompletedProcess[str]:
        terms = [f"--check={json.dumps(check)}" for check in task.checks]
        terms += [f"--evidence={task.evidence}"] if task.evidence else []
        command = [str(self.rig.remand), "run", *flags, *terms, task.text]
        ended = subprocess.run(command, env=self.rig.environment(self.relay_url), capture_output=True, text=True)
        assert ended.returncode in (0, 1) or "truncated" in ended.stderr, ended.stderr
        return ended

    def in_process(self, task: Task) -> End:
        ended = self.remand_run(task, f"--model={MODEL}", f"--temperature={TEMPERATURE}", "--stream", "--json")
        drafts, text = [], ""
        for event in map(json.loads, ended.stdout.splitlines()):
            if event["type"] == "text":
                text += event["text"]
            elif event["type"] == "verdict":
                drafts.append(text)
            elif event["type"] == "restart":
                text = ""
        # A first draft that ran on to the output limit gets no verdict.
        return ended.returncode == 0, drafts or [text]

    def behind_an_api(self, task: Task, attempts: int, first: str | None = None) -> End:
        drafts: list[str] = []

        def answer(messages: Messages) -> str:
            drafts.append(first if first is not None and not drafts else self.sample(messages))
            return drafts[-1]

        Relay.answer = answer
        ended = self.remand_run(task, "--model=openai/relay", "--retries=0", f"--max-attempts={attempts}")
        return ended.returncode == 0, drafts

    def blind(self, task: Task, first: str) -> End:
        accepted, drafts = False, [first]
        while not accepted and len(drafts) < DRAFTS:
            accepted, more = self.behind_an_api(task, 1)
            drafts += more
        return accepted, drafts

    def trial(self, task: Task) -> dict[str, Any]:
        accepted, drafts = own = self.in_process(task)
        at_once = accepted and len(drafts) == 1
        ends = {
            "first": (at_once, drafts[:1]),
            "blind": own if at_once else self.blind(task, drafts[0]),
            "in process": own,
            "behind an API": own if at_once else self.behind_an_api(task, DRAFTS, drafts[0]),
        }
        return {"task": task.text, "ends": ends}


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


def run(rig: Rig) -> None:
    with HTTPServer(("127.0.0.1", 0), Relay) as relay, rig.gateway("", f"--model={MODEL}") as (port, _):
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        study = Study(rig, f"http://127.0.0.1:{relay.server_port}", f"http://127.0.0.1:{port}{CHAT}")
        trials = [study.trial(task) for task in tasks("tuning" if rig.only == "tuning" else "held-out") * ROUNDS]
        relay.shutdown()

    table = Table(f"{len(trials)} trials", "Accepted", "Points over blind", "Redrafts that were copies")
    for arm in trials[0]["ends"]:
        runs = [trial["ends"][arm][1] for trial in trials]
        lead = share(trials, arm, "blind") if arm not in ("first", "blind") else ""
        copies = f"{sum(len(run) - len(set(run)) for run in runs)} of {sum(len(run) - 1 for run in runs)}"
        table.row(arm, share(trials, arm), lead, copies)
