"""What a call costs in Python: Remand beside other libraries, against a provider that answers at once.

    python bench/python.py target/release/remand [--guardrails PYTHON]

Run it with a Python that has a release build of remand, and openai, instructor and pydantic-ai. guardrails-ai pins
other versions, so it may have an environment of its own. Each figure comes from a fresh process, with all its threads.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SCHEMA = {
    "type": "object",
    "properties": {
        "customer": {"type": "string"},
        "lines": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"name": {"type": "string"}, "count": {"type": "integer"}, "price": {"type": "number"}},
                "required": ["name", "count", "price"],
            },
        },
    },
    "required": ["customer", "lines"],
}
ANSWER = json.dumps(
    {"customer": "Acme", "lines": [{"name": f"Spare part {n}", "count": n, "price": n * 1.5} for n in range(19)]}
)
REPLY = '{"size": 4}'

PROGRAM = """
import resource, sys, time
start = time.process_time()
{imports}
imported = time.process_time() - start
SCHEMA, ANSWER, TASK = {schema!r}, {answer!r}, "State the crew size."
messages = [dict(role="user", content=TASK)]
{setup}
{async_}def measure():
    for calls in (20, {calls}):
        start = time.process_time()
        for _ in range(calls):
            assert {call}
    return (time.process_time() - start) / calls
cpu = {measure}
print(imported * 1e3, cpu * 1e6, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
"""


class Case(NamedTuple):
    name: str
    imports: str
    setup: str
    call: str
    calls: int = 500


CREATE = "client.chat.completions.create(model='m', messages=messages"
MODEL = "import pydantic\nclass Crew(pydantic.BaseModel): size: int\n"
CALLS = [
    Case("remand, run_sync", "import remand", "agent = remand.Agent()", "agent.run_sync(TASK).output", 3000),
    Case("remand, await run", "import remand", "agent = remand.Agent()", "(await agent.run(TASK)).output", 3000),
    Case(
        "remand, pydantic output",
        "import remand",
        MODEL + "agent = remand.Agent(output=Crew)",
        "agent.run_sync(TASK).output.size",
        3000,
    ),
    Case("openai", "from openai import OpenAI", "client = OpenAI()", CREATE + ").choices"),
    Case("openai, async", "from openai import AsyncOpenAI", "client = AsyncOpenAI()", f"(await {CREATE})).choices"),
    Case(
        "instructor, pydantic output",
        "import instructor, openai",
        MODEL + "client = instructor.from_openai(openai.OpenAI(), mode=instructor.Mode.JSON)",
        CREATE + ", response_model=Crew).size",
    ),
    Case(
        "pydantic-ai, await run",
        "from pydantic_ai import Agent",
        "agent = Agent('openai-chat:m')",
        "(await agent.run(TASK)).output",
        200,
    ),
]
CHECK = "dict(type='json_schema', schema=SCHEMA)"
CHECKS = [
    Case(
        "remand, Judge.verdict",
        "import remand",
        f"judge = remand.Judge(checks={CHECK})",
        "judge.verdict(TASK, ANSWER).passed",
        10000,
    ),
    Case("remand, judge", "import remand", "", f"remand.judge(TASK, ANSWER, checks={CHECK}).passed", 10000),
]
GUARDRAILS = Case(
    "guardrails-ai, Guard.validate",
    "from guardrails import Guard",
    "guard = Guard(output_schema=SCHEMA)",
    "guard.validate(ANSWER).validation_passed",
    100,
)


def measure(case: Case, python: str, environment: dict[str, str]) -> list[float]:
    is_async = "await" in case.call
    program = PROGRAM.format(
        **case._asdict(),
        schema=SCHEMA,
        answer=ANSWER,
        async_="import asyncio\nasync " if is_async else "",
        measure="asyncio.run(measure())" if is_async else "measure()",
    )
    printed = subprocess.check_output([python, "-c", program], env=environment, cwd=environment["HOME"], text=True)
    return [float(figure) for figure in printed.splitlines()[-1].split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", help="the remand command, which serves the mock provider")
    parser.add_argument("--guardrails", default=sys.executable, help="a Python that has guardrails-ai")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    cases = [(case, sys.executable) for case in CALLS + CHECKS] + [(GUARDRAILS, options.guardrails)]

    serve = [options.binary, "mock", "--listen", "127.0.0.1:0", "--reply", json.dumps({"text": REPLY})]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as mock,
    ):
        try:
            assert mock.stdout is not None
            Path(home, ".guardrailsrc").write_text("enable_metrics=false\nuse_remote_inferencing=false\n")
            environment = {
                "HOME": home,
                "PATH": os.environ["PATH"],
                "OPENAI_BASE_URL": mock.stdout.readline().strip() + "/v1",
                "OPENAI_API_KEY": "mock-key",
                "LITELLM_LOCAL_MODEL_COST_MAP": "True",
                "OTEL_SDK_DISABLED": "true",
                "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            }
            # In turns, so that a busy moment weighs on all alike.
            rounds = [[measure(case, python, environment) for case, python in cases] for _ in range(options.rounds)]
        finally:
            mock.terminate()

    print("| Library | Import CPU, ms | CPU per call, µs | Peak memory, MB |\n|---|---|---|---|")
    for (case, _), runs in zip(cases, zip(*rounds, strict=True), strict=True):
        figures = (f"{statistics.median(column):,.0f}" for column in zip(*runs, strict=True))
        print("|", " | ".join([case.name, *figures]), "|")


if __name__ == "__main__":
    main()
