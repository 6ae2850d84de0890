"""What a fresh process takes to get its first answer: the command, and Python with each library."""

import statistics
import subprocess
import sys
import time

from rig import Command, Rig, Table

TASK, ANSWER = "State the crew size.", '{"size": 4}'
COMMANDS = {
    "Plain": [],
    "Without the ledger": ["--no-ledger"],
    "With a check": ["--check", '{"type": "contains", "value": "4"}'],
    "With evidence, lexical": ["--evidence", "The crew size was 4.", "--grounding", "lexical"],
}
CREW = "import pydantic\nclass Crew(pydantic.BaseModel): size: int\n"
CREATE = "create(model='m', messages=[{'role': 'user', 'content': TASK}]"
# What each imports, and its call.
LIBRARIES = {
    "Remand": ("import remand", "remand.Agent().run_sync(TASK)"),
    "Remand, async": ("import remand", "import asyncio; asyncio.run(remand.Agent().run(TASK))"),
    "Remand, pydantic output": ("import remand", CREW + "remand.Agent(output=Crew).run_sync(TASK)"),
    "pydantic alone, no call": ("import pydantic", CREW + "Crew.model_json_schema()"),
    "openai": ("from openai import OpenAI", f"OpenAI().chat.completions.{CREATE})"),
    "instructor": (
        "import instructor, openai",
        CREW + f"instructor.from_openai(openai.OpenAI(), instructor.Mode.JSON).{CREATE}, response_model=Crew)",
    ),
    "pydantic-ai": ("from pydantic_ai import Agent", "Agent('openai-chat:m').run_sync(TASK)"),
    "LiteLLM": ("import litellm", "litellm.completion('openai/m', [{'role': 'user', 'content': TASK}])"),
}
PROGRAM = "import time\nstart = time.process_time()\n{}\nend = time.process_time()\nTASK = {!r}\n{}\nprint(end - start)"


def commands(rig: Rig, provider: str) -> None:
    table, environment = Table("`remand run`", "Wall, ms", "Peak memory, MB"), rig.environment(provider)
    measured = []
    for name, flags in COMMANDS.items():
        command: Command = [rig.remand, "run", *flags, TASK]
        walls = []
        for _ in range(200):
            start = time.perf_counter()
            subprocess.run(command, env=environment, capture_output=True, check=True)
            walls.append(time.perf_counter() - start)
        measured.append((statistics.median(walls) * 1000, max(rig.usage(command, provider).peak for _ in range(5))))
        table.row(name, *measured[-1])
    rig.at_most("`remand run`, ms", 20, max(wall for wall, _ in measured))
    rig.at_most("`remand run`, MB", 20, max(peak for _, peak in measured))


def libraries(rig: Rig, provider: str) -> None:
    table = Table("Python, one call", "Import CPU, ms", "Peak memory, MB")
    for name, (imports, call) in LIBRARIES.items():
        runs = [rig.usage([sys.executable, "-c", PROGRAM.format(imports, TASK, call)], provider) for _ in range(3)]
        imported = statistics.median(float(run.stdout.split()[-1]) for run in runs) * 1000
        peak = statistics.median(run.peak for run in runs)
        table.row(name, imported, peak)
        if name == "Remand, async":
            rig.at_most("`import remand`, ms", 30, imported)
            rig.at_most("Python with asyncio, MB", 35, peak)


def run(rig: Rig) -> None:
    with rig.mock(replies=[ANSWER]) as provider:
        commands(rig, provider)
        libraries(rig, provider)
