"""Every feature through every interface, at a usual size and at ten times that, beside the peers that have it."""

import asyncio
import csv
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from features_commands import through_command, through_server
from jobs import KEY, MODEL, ORDER, Job, Timing
from rig import Rig, Table

from remand.testing import Mock, Reply, tool_call

HERE = Path(__file__).resolve().parent
LIBRARIES = ["Rust", "Python", "Python, async"]
OURS = [*LIBRARIES, "Command", "HTTP"]
PEERS = ["openai", "instructor", "LiteLLM", "pydantic-ai", "Guardrails AI"]
# Each has one counterpart: the SDK alone, and our Rust.
APART = ["Wrapped openai", "rig"]
AGENTS = ["openai", "LiteLLM", "pydantic-ai"]


class Case(NamedTuple):
    name: str
    job: Job
    clients: list[str]
    replies: list[Reply]
    # How many requests the job takes. None is one in all, however often it is done.
    requests: int | None = 1


def cases(rig: Rig, scale: int) -> Iterator[Case]:
    size = f"{scale} KB"
    task, answer, short = rig.prose(1000 * scale), rig.prose(500 * scale), rig.prose(50)
    call = Job(task, answer)
    yield Case(f"A call, {size}", call, OURS + AGENTS + APART, [answer])
    yield Case(f"A stream, {len(answer.split())} chunks", replace(call, kind="stream"), OURS + AGENTS + APART, [answer])

    talk = Job(short, short, history=[rig.prose(200) for _ in range(200 * scale)], tools=20)
    yield Case(f"A turn after {200 * scale:,} messages, 20 tools", talk, [*LIBRARIES, "HTTP", *AGENTS, *APART], [short])
    stored = replace(talk, tools=0, as_messages=True)
    yield Case(f"A list of {200 * scale:,} messages, in and out", stored, [*LIBRARIES, *AGENTS], [short])
    own = replace(call, for_run={"system": short, "temperature": 0.5, "model": f"openai/{MODEL}"})
    yield Case(f"Settings and metadata for one run, {size}", own, [*LIBRARIES, "openai"], [answer])
    pooled = replace(call, settings={"model": "main", "pools": {"main": {"models": ["openai/a", "openai/b"]}}})
    yield Case(f"A call to a pool, {size}", pooled, LIBRARIES, [answer])
    observed = replace(call, settings={"observe": True, "checks": {"type": "no_secrets"}})
    yield Case(f"An observed call, {size}", observed, OURS, [answer])
    # The mock's judge objects to a number that the evidence lacks, so this answer is a part of the evidence.
    quoted = task[: len(answer)].rsplit(maxsplit=1)[0]
    reviewed = Job(task, quoted, settings={"evidence": task, "grounding": "llm"})
    yield Case(f"A call that a model judges, {size}", reviewed, OURS, [quoted], 2)

    using = Job(short, short, tools=5 * scale, tool_result=f"Shelf-mark {task}")
    replies = [{"when": "Shelf-mark", "text": short}, tool_call("search_1", query="crew")]
    yield Case(f"A tool call, {using.tools} tools, {size}", using, [*LIBRARIES, "HTTP", *AGENTS], replies, 2)

    server = f"{sys.executable} {HERE.parent / 'examples/library_server.py'}"
    replies = [{"when": "frost", "text": answer}, tool_call("search", query="tomatoes")]
    yield Case(f"An MCP call, {size}", replace(call, settings={"mcp": server}), [*LIBRARIES, "pydantic-ai"], replies, 2)

    lines = [{"name": rig.prose(1)[:20], "count": n, "price": n * 1.5} for n in range(16 * scale)]
    order = json.dumps({"customer": "Acme", "lines": lines})
    yield Case(
        f"Typed output, {size}", Job(short, order, "typed"), [*OURS, "instructor", *AGENTS, "Wrapped openai"], [order]
    )
    yield Case(f"Partial objects, {size}", Job(short, order, "partial"), [*LIBRARIES, "openai"], [order])
    lenient = order.removesuffix("}") + ",}"
    yield Case(f"Typed output that is repaired, {size}", Job(short, order, "typed"), OURS, [lenient])

    replies = [{"status": 503, "retry_after": 0.001}, short] * 1000
    resent = Job(task, short, settings={"retries": 2, "backoff": 0.001})
    yield Case(f"A 503 and a resend, {size}", resent, OURS + AGENTS, replies, 2)

    checked = Job(task, f"{answer} Signed.", settings={"checks": {"type": "contains", "value": "Signed."}})
    replies = [{"when": "Unsealed", "text": checked.answer}, f"Unsealed {answer}"]
    yield Case(f"A draft sent back, {size}", checked, [*OURS, "pydantic-ai"], replies, 2)

    yield Case(f"A cache hit, {size}", replace(call, settings={"cache": True}), [*OURS, "LiteLLM"], [answer], None)
    yield Case(f"A pipeline of 3, {size}", replace(call, stages=3), [*LIBRARIES, "Command"], [answer], 3)

    rows = rig.folder / f"rows-{scale}.csv"
    with rows.open("w", newline="") as file:
        csv.writer(file).writerows([["text"], *([f"{row}: {rig.sentences(50)[0]}"] for row in range(100 * scale))])
    batch = Job(answer=short, kind="batch", rows=str(rows))
    yield Case(f"A batch of {100 * scale:,} rows", batch, [*LIBRARIES, "Command", "openai"], [short], 100 * scale)

    schema = Job(answer=order, kind="verdict", settings={"checks": {"type": "json_schema", "schema": ORDER}})
    yield Case(f"A schema check, {size}", schema, [*OURS, "Guardrails AI"], [], 0)

    usual = (5 * scale, 3 * scale)
    for grounding, (claims, kilobytes) in [("lexical", usual), ("lexical", (5, 100 * scale)), ("model", usual)]:
        facts = rig.sentences(1000 * kilobytes)
        claimed = " ".join(map(without_a_word, rig.random.sample(facts, claims)))
        grounded = Job(answer=claimed, kind="verdict", evidence=" ".join(facts), settings={"grounding": grounding})
        yield Case(f"Grounding, {grounding}, {claims} claims on {kilobytes:,} KB", grounded, OURS, [], 0)


def without_a_word(sentence: str) -> str:
    """A claim that the evidence states word for word would pass at once."""
    words = sentence.split()
    del words[len(words) // 2]
    return " ".join(words)


def measure(case: Case, client: Callable[[Job], Timing]) -> float:
    with Mock(*case.replies, environment=False) as mock:
        provider = {"base_url": mock.openai_url, "api_key": KEY}
        settings = {"model": f"openai/{MODEL}", "providers": {"openai": provider}} | case.job.settings
        micros, times = client(replace(case.job, url=mock.openai_url, settings=settings))
    expected = 1 if case.requests is None else case.requests * times
    assert mock.count == expected, f"{case.name}: {mock.count} requests where {expected} were due"
    return micros


def run(rig: Rig) -> None:
    (rig.folder / ".guardrailsrc").write_text("enable_metrics=false\nuse_remote_inferencing=false\n")
    with ExitStack() as stack:

        def worker(*command: str | Path) -> Callable[[Job], Timing]:
            ask, _ = stack.enter_context(rig.worker(*command))
            return lambda job: ask(asdict(job))

        clients: dict[str, Callable[[Job], Timing]] = {
            "Rust": worker(rig.programs / "remand-bench", "jobs"),
            "rig": worker(rig.programs / "bin/rig-peer"),
            "Command": lambda job: asyncio.run(through_command(rig, job)),
            "HTTP": lambda job: asyncio.run(through_server(rig, job)),
        }
        for name in {*OURS, *PEERS, *APART} - clients.keys():
            python = rig.python("guardrails" if name == "Guardrails AI" else "libraries")
            clients[name] = worker(python, HERE / "features_libraries.py", name)

        table = Table("CPU, µs", *OURS, *PEERS, "Lead", *APART)
        leads = []
        for sizes in zip(cases(rig, 1), cases(rig, 10), strict=True):
            for case in filter(lambda case: rig.wants(case.name), sizes):
                micros = {name: measure(case, clients[name]) for name in case.clients}
                # The peers are Python libraries, so the fastest of them is held against our slower Python figure.
                peers = [micros[name] for name in PEERS if name in micros]
                lead = min(peers) / max(micros["Python"], micros["Python, async"]) if peers else None
                table.row(case.name, *map(micros.get, OURS + PEERS), lead, *map(micros.get, APART))
                leads += [lead] if lead else []
                hold_to_targets(rig, case.name, micros)
        if leads:
            rig.at_least("The least lead over the fastest peer, of all features", 2, min(leads))


def hold_to_targets(rig: Rig, name: str, micros: dict[str, float]) -> None:
    if "Wrapped openai" in micros:
        rig.at_most(f"{name}: the wrapped SDK's CPU over its own", 1.1, micros["Wrapped openai"] / micros["openai"])
    if "rig" in micros:
        rig.at_least(f"{name}: rig's CPU over ours", 2, micros["rig"] / micros["Rust"])
    if name == "A call, 1 KB":
        rig.at_least("A call: the `openai` SDK's CPU over ours", 4, micros["openai"] / micros["Python"])
    elif name.startswith("A turn after 200 "):
        rig.at_most("A turn after 200 messages, µs", 300, micros["Rust"])
    elif name == "A cache hit, 1 KB":
        rig.at_most("A cache hit, µs", 10, micros["Rust"])
    elif name == "A schema check, 1 KB":
        rig.at_most("A schema check, µs", 30, micros["Rust"])
        rig.at_least("A schema check: Guardrails AI's CPU over ours", 100, micros["Guardrails AI"] / micros["Python"])
