"""The limits in docs/limits.md.

Each input is tried at a tenth of its limit, just under it, and well over it, in a process whose memory and time are
capped. Under the limit it must work, at no more than its share of the tenth's cost. Over it, it must be refused
quickly, in words that name the cause.
"""

import json
import re
import resource
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from limits_inputs import (
    RING,
    UNION,
    between,
    calls,
    cells,
    chain,
    chat,
    crowd,
    doubling,
    error,
    event,
    in_single_bytes,
    large_tool,
    mcp,
    nested,
    post,
    prose,
    question,
    queue,
    remote_judge,
    silence,
    slow_answer,
    stream,
    verdict,
    words_stream,
    workbook,
)
from limits_process import ANSWER, GIB, KIB, MEMORY_CAP, MIB, Remand, Result, padding, whole
from rig import CHAT, Rig, Table

# Ten times the input may cost this many times as much, since caches hold less of it.
GROWTH = 30
# Below these, a figure is mostly the cost of starting.
FREE_SECONDS, FREE_MIB = 0.5, 64
REFUSAL_SECONDS, MOST_MIB = 3, 1536


@dataclass
class Limit:
    name: str
    under: int
    attempt: Callable[[Remand, int], Result]
    over: int = 0
    """0 for an awkward input that has no limit of its own, and must only be cheap."""
    refusal: str = ""


def near(limit: int) -> int:
    return limit - 4 * KIB


# fmt: off
LIMITS = [
    # Text that is read whole.
    Limit("task, bytes", near(64 * MIB),
          lambda r, n: r.run("run", "-", "--exec", "wc -c", stdin=r.write("task", padding(n, "word "))),
          256 * MIB, "64 MiB"),
    Limit("settings file, bytes", near(4 * MIB),
          lambda r, n: r.run("run", "a", "--exec", "cat", "--config", r.write(
              "a.toml", between("[providers.a]\nbase_url = 'http://a'\nextra_body.a = [", padding(n, "0,"), "]"))),
          60 * MIB, "4 MiB"),
    Limit("settings file, levels", 79,
          lambda r, n: r.run("run", "a", "--exec", "cat", "--config", r.write(
              "a.toml", f"[providers.a]\nbase_url = 'http://a'\nextra_body.a = {nested(n)}")),
          100_000, "recurs"),
    Limit("request, levels", 126,
          lambda r, n: r.run("judge", r.write("request", '{"agent_output": ' + nested(n) + "}"), fine=(0, 1)),
          1_000_000, "nested too deeply"),
    Limit("judge --jsonl, lines", 20_000,
          lambda r, n: r.run("judge", "--jsonl", r.write("lines", '{"agent_output": "4"}\n' * n))),
    # The judge.
    Limit("draft, bytes", near(8 * MIB), lambda r, n: r.check(prose(n), type="no_secrets"), 32 * MIB, "limit is"),
    Limit("draft, claims", 9_900, lambda r, n: r.judge(prose(n * 37), evidence=prose(30 * KIB)), 100_000, "limit is"),
    Limit("draft, one sentence", MIB, lambda r, n: r.judge(prose(n).replace(".", ""), evidence=prose(n))),
    Limit("draft, open brackets", near(8 * MIB), lambda r, n: r.check("a {[" * (n // 4 - 1) + "b", type="json")),
    Limit("draft, JSON levels", 120,
          lambda r, n: r.run("run", "-", "--exec", "cat", "--max-attempts", "1", "--check", '{"type": "json"}',
                             stdin=r.write("task", nested(n // 2, '{"a":[', "]}"))),
          100_000, "recursion limit|deep"),
    Limit("evidence, bytes", near(16 * MIB), lambda r, n: r.judge(evidence=prose(n)), 48 * MIB, "limit is"),
    Limit("evidence, one word", near(16 * MIB), lambda r, n: r.judge(evidence="a1" * (n // 2))),
    Limit("evidence, texts", 500_000, lambda r, n: r.judge(evidence=[f"Item {i}." for i in range(n)])),
    Limit("evidence, open brackets", 4 * MIB, lambda r, n: r.judge(evidence='{"a":[' * (n // 6))),
    Limit("evidence, JSON values", 1_000_000, lambda r, n: r.judge(evidence={"k" * 1000: list(range(n))})),
    Limit("evidence, table cells", 1_000_000,
          lambda r, n: r.judge(evidence="\n".join(",".join(f"c{i}" for i in range(n // 100)) for _ in range(100)))),
    Limit("task beside evidence, bytes", near(16 * MIB), lambda r, n: r.judge(task=prose(n), evidence=ANSWER),
          48 * MIB, "limit is"),
    Limit("draft, one sentence of numbers", 20_000,
          lambda r, n: r.judge(" ".join(map(str, range(n))), evidence=prose(100 * KIB))),
    Limit("missing fields", 100_000,
          lambda r, n: r.check(json.dumps([{}] * n), type="required_fields", paths=["*.a"] * (n // 10))),
    Limit("checks", 1_000, lambda r, n: r.judge(prose(100 * KIB), checks=[{"type": "regex", "pattern": r"\d"}] * n),
          100_000, "limit is"),
    Limit("checks, compiled patterns", 10,
          lambda r, n: r.judge(checks=[{"type": "regex", "pattern": rf"\w{{100}}{i}"} for i in range(n)]),
          1_000, "too large"),
    Limit("criteria", 100,
          lambda r, n: r.ask(whole('{"verdict": "pass", "reason": ""}'), "--max-calls", "200",
                             *(f"--criteria=Rule {i}" for i in range(n))),
          5_000, "limit is"),
    Limit("pattern, bytes", near(64 * KIB),
          lambda r, n: r.check(prose(MIB), type="regex", pattern="|".join(f"w{i:06}" for i in range(n // 8))),
          8 * MIB, "65536 bytes"),
    Limit("pattern, repeats", 100, lambda r, n: r.check(ANSWER, type="regex", pattern=rf"\w{{{n}}}"),
          1_000_000, "too large"),
    Limit("schema, levels", 98, lambda r, n: r.schema([], json.loads(nested(n, '{"items":', "}", "true"))),
          120, "limit is"),
    Limit("schema, values", 99_000, lambda r, n: r.schema({}, {"properties": {f"p{i}": {} for i in range(n)}}),
          500_000, "limit is"),
    Limit("schema, compiled patterns", 10,
          lambda r, n: r.schema("a", {"allOf": [{"pattern": rf"\p{{L}}{{100}}{i}"} for i in range(n)]}),
          10_000, "too large"),
    Limit("schema, references that double", 10, lambda r, n: r.schema(1, doubling(n)), 60, "limit is"),
    Limit("schema, references in a chain", 31, lambda r, n: r.schema(1, chain(n)), 30_000, "limit is"),
    Limit("schema, a recursive union", 120, lambda r, n: r.schema(json.loads(nested(n, inside="1")), UNION)),
    Limit("schema, a chain at every level", 120,
          lambda r, n: verdict(r, agent_output=nested(n, inside="1"), checks={"type": "json_schema", "schema": RING})),
    Limit("schema, a pattern that backtracks", 1_000,
          lambda r, n: r.schema(["a" * 40] * n, {"items": {"not": {"pattern": r"^(a|aa)+(?=b)\1"}}})),
    Limit("schema, unique items", 200_000, lambda r, n: r.schema([[i] for i in range(n)], {"uniqueItems": True})),
    Limit("schema, faults", 1_000_000, lambda r, n: r.schema([1] * n, {"items": {"type": "string"}})),
    # Replies.
    Limit("reply, bytes", near(128 * MIB), lambda r, n: r.ask(whole(ANSWER, n)), 100 * GIB, "128 MiB"),
    Limit("reply, calls of a tool with a large schema", 1_000,
          lambda r, n: chat(r, question(tools=[large_tool(n * 40)]), whole(None, tool_calls=calls(n)))),
    Limit("reply, streamed bytes", 126 * MIB, lambda r, n: r.ask(words_stream(n), "--json"), 100 * GIB, "128 MiB"),
    Limit("reply, an error's bytes", near(4 * MIB), error, 100 * MIB, "4 MiB"),
    Limit("reply, tool calls", 1_024,
          lambda r, n: chat(r, question(stream=True), stream(lambda: (event(tool_calls=[c]) for c in calls(n))),
                            "--retries", "0", "--hold"),
          200_000, "1024 tool calls"),
    Limit("remote judge's reply, bytes", near(8 * MIB), remote_judge, 100 * GIB, "8 MiB"),
    Limit("command's output, bytes", near(8 * MIB),
          lambda r, n: r.run("run", "a", "--max-attempts", "1", "--exec", f"seq 100000000 | head -c {n}"),
          128 * MIB, "8 MiB"),
    Limit("check command's output, bytes", 256 * MIB,
          lambda r, n: r.run("run", "a", "--exec", "cat", "--check-command", f"yes | head -c {n}")),
    Limit("MCP reply, bytes", near(16 * MIB), lambda r, n: mcp(r, n, 1), 64 * MIB, "16 MiB"),
    Limit("MCP tool list, pages", 64, lambda r, n: mcp(r, KIB, n), 1_000_000, "64 pages"),
    # Time, with each setting at 1 s.
    Limit("timeout, ms", 500, lambda r, n: r.ask(slow_answer(n / 1000), "--timeout", "1"), 60_000, "timeout"),
    Limit("idle_timeout, ms", 500, lambda r, n: r.ask(stream(lambda: silence(n / 1000)), "--idle-timeout", "1"),
          60_000, "timeout"),
    Limit("deadline, ms", 500, lambda r, n: r.run("run", "a", "--exec", f"sleep {n / 1000}; cat", "--deadline", "1"),
          60_000, "deadline"),
    # Batches.
    Limit("CSV row, bytes", near(16 * MIB),
          lambda r, n: r.batch(r.write("rows.csv", between("text\n", padding(n, "word "), "\n"))), 256 * MIB, "16 MiB"),
    Limit("JSON array item, bytes", near(16 * MIB),
          lambda r, n: r.batch(r.write("rows.json", between('["', padding(n, "word "), '"]'))), 256 * MIB, "16 MiB"),
    Limit("CSV columns", 16_000,
          lambda r, n: r.batch(r.write("rows.csv", ["text", *(f",c{i}" for i in range(n)), "\na", ",1" * n])),
          1_000_000, "16,?384 columns"),
    Limit("CSV rows", 1_000_000, lambda r, n: r.batch(r.write("rows.csv", "text\n" + "a\n" * n), "--dry-run")),
    Limit("CSV rows, each with an open quote", 100_000,
          lambda r, n: r.batch(r.write("rows.csv", "text,b\na,b\n" + 'a","b\n' * n), "--dry-run")),
    Limit("XLSX shared text, bytes", 500 * MIB,
          lambda r, n: r.batch(workbook(r, padding(n, "<si><t>" + "word " * 20 + "</t></si>"), cells(1))),
          GIB, "512 MiB"),
    Limit("XLSX cell, bytes", near(16 * MIB),
          lambda r, n: r.batch(workbook(r, [], between('<row><c t="str"><v>', padding(n, "word "), "</v></c></row>"))),
          256 * MIB, "16 MiB"),
    Limit("XLSX row, cells of 1 MiB", 15,
          lambda r, n: r.batch(workbook(r, between("<si><t>", padding(MIB, "word "), "</t></si>"), cells(n))),
          16_000, "16 MiB"),
    # The server.
    Limit("gateway body, bytes", near(64 * MIB), lambda r, n: chat(r, question("x" * n)), 128 * MIB, "413.*64 MiB"),
    Limit("gateway body, levels", 990_000, lambda r, n: chat(r, question()[:-1] + f',"a":{nested(n)}}}')),
    Limit("gateway body, fields", 250, lambda r, n: chat(r, question(**{f"f{i}": 0 for i in range(n)})),
          100_000, "400.*256 fields"),
    Limit("gateway body, values, cached", 990_000,
          lambda r, n: chat(r, question(a=[0] * n), None, "--cache"), 20_000_000, "400.*JSON values"),
    Limit("judge body, values", 2_000_000, lambda r, n: verdict(r, agent_output=[0] * n)),
    Limit("judge body, bytes", near(8 * MIB),
          lambda r, n: verdict(r, agent_output=prose(n)),
          32 * MIB, "413.*8 MiB"),
    Limit("judge body, chunks of a byte", 4 * MIB, lambda r, n: r.serve(lambda port: in_single_bytes(port, n))),
    Limit("headers, bytes", near(64 * KIB),
          lambda r, n: r.serve(lambda port: post(port, CHAT, question(), {"a": "x" * n})), 8 * MIB, "431"),
    Limit("bodies of 50 MiB at once", 8, lambda r, n: crowd(r, n, CHAT, question("x" * 50 * MIB), slow_answer(1)),
          20, "503.*try again"),
    Limit("judgements of 2 MiB at once", 17,
          lambda r, n: crowd(r, n, "/v1/judge", json.dumps({"agent_output": ANSWER, "evidence": prose(2 * MIB)})),
          100, "503.*try again"),
    Limit("observed prompts of 2 MiB at once", 40,
          lambda r, n: crowd(r, n, CHAT, question(prose(2 * MIB)), None, "--observe", "--ground-on-prompt")),
    Limit("replies of 30 MiB at once", 7, lambda r, n: crowd(r, n, CHAT, question(), whole(ANSWER, 30 * MIB)),
          60, "503.*Try again"),
    Limit("metadata, names", 32, lambda r, n: chat(r, question(remand={"metadata": dict.fromkeys(range(n), "a")})),
          100_000, "400.*at most 32"),
    Limit("requests in an rpm queue of 1 s", 15, queue, 100, "503.*rpm"),
]
# fmt: on


def misses(limit: Limit, tenth: Result, under: Result, over: Result | None) -> Iterator[str]:
    for result in (tenth, under):
        if not result.worked:
            yield f"failed under the limit: {result.words[:300]!r}"
    if under.seconds > max(FREE_SECONDS, GROWTH * tenth.seconds):
        yield f"time grew from {tenth.seconds:.2f} s at a tenth"
    if under.peak_mib > min(MOST_MIB, max(FREE_MIB, GROWTH / 2 * tenth.peak_mib)):
        yield f"memory grew from {tenth.peak_mib:.0f} MiB at a tenth"
    if over and (over.worked or over.crashed or not re.search(limit.refusal, over.words)):
        yield f"not refused with {limit.refusal!r}: {over.words[:300]!r}"
    if over and (over.seconds > max(REFUSAL_SECONDS, 2 * under.seconds) or over.peak_mib > MOST_MIB):
        yield "the refusal was dear"


def outcome(size: int, result: Result | None) -> list[str | float | None]:
    if not result:
        return [None] * 4
    end = "crashed" if result.crashed else "works" if result.worked else "refused"
    return [size, end, result.seconds, result.peak_mib]


def run(rig: Rig) -> None:
    def attempt(limit: Limit, size: int) -> Result:
        with tempfile.TemporaryDirectory() as folder:
            return limit.attempt(Remand(rig.remand, Path(folder)), size)

    # A slip in making a large input must not take the machine with it.
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (2 * MEMORY_CAP, usual[1]))
    columns = ["Result", "CPU, s", "MiB"]
    table, missed = Table("Input", "Under", *columns, "Over", *columns), []
    limits = [limit for limit in LIMITS if rig.wants(limit.name)]
    for limit in limits:
        tenth, under = attempt(limit, max(1, limit.under // 10)), attempt(limit, limit.under)
        over = attempt(limit, limit.over) if limit.over else None
        table.row(limit.name, *outcome(limit.under, under), *outcome(limit.over, over))
        missed += [f"{limit.name}: {miss}" for miss in misses(limit, tenth, under, over)]
    resource.setrlimit(resource.RLIMIT_DATA, usual)
    print(*missed, sep="\n")
    rig.at_most(f"Of {len(limits)} inputs at their limits, faults", 0, len(missed))
