"""Does feedback help a small model more than asking again blind?

Each arm runs the same tasks through Remand's own loop, against a model in llama.cpp. A relay between them gives the
same reply to the same request, so arms with one first prompt share their first draft, and differ only by what follows.
With REMAND_BASELINE set to an earlier build of the command, that is one more arm.
It takes about half an hour of one core, with a llama.cpp that was built for the processor.
"""

import json
import os
import random
import re
import shutil
import subprocess
import threading
import time
import urllib.request
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from feedback_tasks import Task, tasks
from rig import CHAT, Rig, Table, free_port, serving

import remand

# Each model's quantisation, and how often it does every task.
MODELS = {"SmolLM2-360M-Instruct": ("Q8_0", 1), "SmolLM2-1.7B-Instruct": ("Q4_0", 1)}
TASKS = tasks("tuning") + tasks("held-out")
DRAFTS, TEMPERATURE, AT_ONCE = 3, 0.7, 8
# A model may answer with Remand's own words, and those can pass a check of length or of a required word.
ECHO = re.compile(
    r"not accepted|The (answer|task) (has|does not|contains|must|was)|The task:|is not supported|Shorten it|faults"
    r"|earlier answer|Requirements:|Include \"|Use at most|^Understood|^I will |^I('m| am) sorry|^I apologi"
)


class Reply(NamedTuple):
    text: str
    tokens: int


class Trial(NamedTuple):
    task: Task
    is_accepted: bool
    replies: list[Reply]

    @property
    def succeeded(self) -> bool:
        return self.is_accepted and not ECHO.search(self.replies[-1].text)


class Relay(ThreadingHTTPServer):
    """Samples are kept in a file, so a study that was stopped goes on where it was with the same --seed."""

    def __init__(self, model_url: str, samples: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.model_url, self.file = f"http://127.0.0.1:{self.server_port}", model_url, samples
        lines = samples.read_text().splitlines() if samples.exists() else []
        self.samples = {key: Reply(*reply) for key, reply in map(json.loads, lines)}
        self.begin(0)

    def begin(self, seed: int) -> None:
        """Starts one arm's pass over the tasks."""
        self.seed = seed
        self.asked: Counter[str] = Counter()
        self.replies: defaultdict[str, list[Reply]] = defaultdict(list)

    def answer(self, request: dict[str, Any]) -> str:
        prompt = json.dumps(request["messages"])
        self.asked[prompt] += 1
        key = f"{self.seed} {self.asked[prompt]} {prompt}"
        task = next(task for task in TASKS if task.text in request["messages"][0]["content"])
        if key not in self.samples:
            # Only the messages go on, so the server enforces no schema.
            body = {"messages": request["messages"], "temperature": TEMPERATURE, "max_tokens": task.max_tokens}
            body["seed"] = zlib.crc32(key.encode()) >> 1
            headers = {"Content-Type": "application/json"}
            with urllib.request.urlopen(
                urllib.request.Request(self.model_url, json.dumps(body).encode(), headers)
            ) as got:
                reply = json.load(got)
            self.samples[key] = Reply(reply["choices"][0]["message"]["content"], reply["usage"]["total_tokens"])
            with self.file.open("a") as file:
                file.write(json.dumps([key, self.samples[key]]) + "\n")
        self.replies[task.text].append(self.samples[key])
        return self.samples[key].text


class Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # An empty reply would be a fault of the provider, and here it is a bad draft.
        message = {"role": "assistant", "content": self.server.answer(request).strip() or "\u200b"}
        body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def weights(rig: Rig, model: str) -> Path:
    """Converted and quantised on first use."""
    path = rig.programs / f"{model}.gguf"
    if not path.exists():
        whole, script = rig.folder / "whole.gguf", Path(__file__).parents[1] / "scripts/make-gguf.py"
        subprocess.run(["python3", script, whole, f"HuggingFaceTB/{model}"], check=True)
        quantize = Path(shutil.which("llama-server") or "").resolve().with_name("llama-quantize")
        subprocess.run([quantize, whole, rig.folder / "small.gguf", MODELS[model][0]], check=True, capture_output=True)
        shutil.move(rig.folder / "small.gguf", path)
    return path


@contextmanager
def relayed(rig: Rig, model: str) -> Iterator[Relay]:
    port = free_port()
    flags = ["--host", "127.0.0.1", "--port", str(port), "--parallel", str(AT_ONCE), "--ctx-size", str(AT_ONCE * 1024)]
    url = f"http://127.0.0.1:{port}"
    with (
        serving(["llama-server", "--model", weights(rig, model), *flags], port, {}),
        Relay(url + CHAT, rig.programs / f"{model}.samples") as relay,
    ):
        # It listens before it has loaded the model.
        for _ in range(600):
            with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
                break
            time.sleep(0.2)
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay
        relay.shutdown()


def arms(rig: Rig, relay: Relay) -> dict[str, Callable[[Task], bool]]:
    """Each says whether it got an answer accepted."""

    def in_python(task: Task, name: str, drafts: int) -> bool:
        agent = remand.Agent(
            model=f"relay/{name}-{relay.seed}",
            providers={"relay": {"base_url": f"{relay.url}/v1"}},
            checks=task.checks,
            grounding="lexical",
            max_attempts=drafts,
            retries=0,
            ledger=False,
        )
        with suppress(remand.Rejected):
            return bool(agent.run_sync(task.text, evidence=task.evidence))
        return False

    def baseline(task: Task) -> bool:
        flags = ["--model=openai/relay", "--grounding=lexical", f"--max-attempts={DRAFTS}", "--retries=0"]
        flags += [f"--check={json.dumps(check)}" for check in task.checks]
        flags += [f"--evidence={task.evidence}"] if task.evidence else []
        command = [os.environ["REMAND_BASELINE"], "run", *flags, task.text]
        ended = subprocess.run(command, env=rig.environment(relay.url), capture_output=True, text=True)
        assert ended.returncode in (0, 1), ended.stderr
        return ended.returncode == 0

    return {
        **({"baseline": baseline} if "REMAND_BASELINE" in os.environ else {}),
        "first draft": lambda task: in_python(task, "first", 1),
        "blind": lambda task: any(in_python(task, "blind", 1) for _ in range(DRAFTS)),
        "Remand": lambda task: in_python(task, "remembered", DRAFTS),
        # Nothing is known of a model with a new name, as in a new process.
        "Remand, no memory": lambda task: in_python(task, f"new{TASKS.index(task)}", DRAFTS),
    }


def interval(measure: Callable[[list[int]], float], trials: list[Trial], form: str, unit: str = "") -> str:
    """`measure` of the trials at some places, with its 95% bootstrap interval over tasks."""
    by_task = defaultdict(list)
    for place, trial in enumerate(trials):
        by_task[trial.task.text].append(place)
    groups, rng = list(by_task.values()), random.Random(0)
    draws = sorted(measure([at for group in rng.choices(groups, k=len(groups)) for at in group]) for _ in range(4000))
    return f"{measure(list(range(len(trials)))):{form}}{unit} ({draws[100]:{form}} to {draws[-101]:{form}})"


def report(rig: Rig, model: str, results: dict[str, list[Trial]]) -> None:
    trials = results["blind"]
    every = list(range(len(trials)))

    def accepted(arm: str, places: list[int]) -> float:
        return 100 * sum(results[arm][at].succeeded for at in places) / len(places)

    def tokens(arm: str, places: list[int]) -> float:
        spent = sum(reply.tokens for at in places for reply in results[arm][at].replies)
        return spent / max(1, sum(results[arm][at].succeeded for at in places))

    def lead(arm: str, other: str) -> Callable[[list[int]], float]:
        return lambda places: accepted(arm, places) - accepted(other, places)

    def saving(places: list[int]) -> float:
        return 100 - 100 * tokens("Remand", places) / tokens("baseline", places)

    columns = ["Accepted", "Points over blind", "Requests", "Tokens for each accepted", "Copies", "Echoes"]
    table = Table(f"{model}, {len(trials)} trials", *columns)
    for arm, own in results.items():
        texts = [[reply.text for reply in trial.replies] for trial in own]
        table.row(
            arm,
            interval(partial(accepted, arm), trials, ".0f", "%"),
            interval(lead(arm, "blind"), trials, "+.0f") if arm.startswith("Remand") else "",
            sum(map(len, texts)),
            tokens(arm, every),
            sum(len(run) - len(set(run)) for run in texts),
            sum(trial.is_accepted and not trial.succeeded for trial in own),
        )
    table = Table("Accepted, by kind", *results)
    for kind in dict.fromkeys(trial.task.kind for trial in trials):
        places = [at for at in every if trials[at].task.kind == kind]
        table.row(kind, *(accepted(arm, places) for arm in results))

    rig.at_least(f"{model}: points over blind", 10 if "1.7B" in model else 0, lead("Remand", "blind")(every))
    if "baseline" in results:
        print(f"\nOver the baseline: {interval(lead('Remand', 'baseline'), trials, '+.0f', ' points')}", end="")
        print(f", and {interval(saving, trials, '.0f', '% fewer tokens')} for each accepted answer.")
        rig.at_least(f"{model}: points over the baseline", 20, lead("Remand", "baseline")(every))
        rig.at_least(f"{model}: % fewer tokens than the baseline", 33, saving(every))


def run(rig: Rig) -> None:
    chosen = tasks("tuning" if rig.only == "tuning" else "held-out")
    first_seed = rig.random.randrange(1 << 30)
    for model, (_, rounds) in MODELS.items():
        if rig.only != "tuning" and not rig.wants(model):
            continue
        results: dict[str, list[Trial]] = defaultdict(list)
        # The coding tasks' check is a script in this folder.
        with relayed(rig, model) as relay, ThreadPoolExecutor(AT_ONCE) as pool, chdir(Path(__file__).parent):
            for seed in range(first_seed, first_seed + rounds):
                for name, arm in arms(rig, relay).items():
                    relay.begin(seed)
                    ends = zip(chosen, list(pool.map(arm, chosen)), strict=True)
                    results[name] += [Trial(task, is_accepted, relay.replies[task.text]) for task, is_accepted in ends]
        report(rig, model, results)
