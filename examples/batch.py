"""Five text transformations through a function that fails 30% of the time, with up to three attempts each.

`python examples/batch.py 10000` runs that many items. About 97.3% complete: 1 - 0.3³.
"""

import itertools
import random
import sys
from collections.abc import Callable

import remand

TRANSFORMATIONS: dict[str, Callable[[str], str]] = {
    "uppercase": str.upper,
    "lowercase": str.lower,
    "reverse": lambda text: text[::-1],
    "initials": lambda text: "".join(word[0] for word in text.split()),
    "count words": lambda text: str(len(text.split())),
}
TEXTS = ["hello world", "QUIET PLEASE", "stressed", "portable network graphics", "one two three"]


async def transform(brief: remand.Brief) -> str:
    if random.random() < 0.3:
        raise ConnectionError("the service is busy")
    how, text = brief.task.split(": ")
    return TRANSFORMATIONS[how](text)


tasks = [{"how": how, "text": text} for how, text in zip(TRANSFORMATIONS, TEXTS, strict=True)]
rows = itertools.islice(itertools.cycle(tasks), int(sys.argv[1]) if sys.argv[1:] else len(tasks))

# With out="results.jsonl", the batch would also survive a crash.
report = remand.batch(transform, rows, prompt="{how}: {text}", retries=2, backoff=0.05)

for row in report.rows[: len(tasks)]:
    print(f"{row.input} -> {row.output or 'failed'} ({row.calls} calls)")
print(f"Completion rate: {report.completion_rate:.1%}")
for failure in report.failures[:10]:
    print(f"Row {failure.row} failed: {failure.reasons[0]}")
print(report)
