"""A job as every client is given it, and the one way in which all are timed."""

import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

# One that every client will send tools to on Chat Completions.
MODEL, KEY = "gpt-5-mini", "any"
ROUNDS, ROUND_SECONDS = 3, 0.2
TOOL_DESCRIPTION = "Searches one shelf of the library."
LINE = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "count": {"type": "integer"}, "price": {"type": "number"}},
    "required": ["name", "count", "price"],
}
ORDER = {
    "type": "object",
    "properties": {"customer": {"type": "string"}, "lines": {"type": "array", "items": LINE}},
    "required": ["customer", "lines"],
}
SEARCH = {
    "type": "object",
    "properties": {"query": {"type": "string"}, "limit": {"type": "integer"}},
    "required": ["query"],
}

# The median CPU time in µs, and how often the job was done.
Timing = tuple[float, int]


@dataclass
class Job:
    task: str = ""
    answer: str = ""
    kind: Literal["text", "stream", "typed", "partial", "verdict", "batch"] = "text"
    history: list[str] = field(default_factory=list)
    tools: int = 0
    tool_result: str = ""
    stages: int = 1
    evidence: str | None = None
    rows: str = ""
    # The mock's base URL.
    url: str = ""
    # Remand's. A peer does the same by its own means.
    settings: dict[str, Any] = field(default_factory=dict)
    # Whether the history is the caller's own list of messages, and not a chat's.
    as_messages: bool = False
    # Settings for each run, which then has metadata too.
    for_run: dict[str, Any] | None = None

    def messages(self) -> list[Any]:
        texts = [*self.history, self.task]
        return [{"role": ["user", "assistant"][at % 2], "content": text} for at, text in enumerate(texts)]

    def functions(self) -> list[Any]:
        described = {"description": TOOL_DESCRIPTION, "parameters": SEARCH}
        return [{"type": "function", "function": {"name": f"search_{n}", **described}} for n in range(self.tools)]


async def timed(job: Job, work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> Timing:
    """`work` may be async. Where the job's answer is text, it gives that text."""

    async def once() -> None:
        answer = work()
        if isinstance(answer, Awaitable):
            answer = await answer
        assert answer == job.answer if job.kind in ("text", "stream") else answer, answer

    await once()
    rounds, total = [], 1
    for _ in range(ROUNDS):
        end, cpu, count = time.perf_counter() + ROUND_SECONDS, clock(), 0
        while time.perf_counter() < end:
            await once()
            count += 1
        rounds.append((clock() - cpu) / count)
        total += count
    return statistics.median(rounds) * 1e6, total
