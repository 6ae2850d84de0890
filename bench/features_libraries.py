"""The jobs of features.py through one Python library, which is named as the argument.

A peer with a blocking and an async client uses the blocking one, which takes less CPU.
"""

import asyncio
import csv
import json
import shlex
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from jobs import KEY, MODEL, ORDER, TOOL_DESCRIPTION, Job, Timing, timed
from pydantic import BaseModel

Work = AsyncIterator[Callable[[], object]]


class Line(BaseModel):
    name: str
    count: int
    price: float


class Order(BaseModel):
    customer: str
    lines: list[Line]


def searches(job: Job, tool: Callable[..., Any], *, is_async: bool) -> list[Any]:
    def blocking(query: str, limit: int = 5) -> str:
        return job.tool_result

    async def waiting(query: str, limit: int = 5) -> str:
        return job.tool_result

    search = waiting if is_async else blocking
    return [tool(search, name=f"search_{n}", description=TOOL_DESCRIPTION) for n in range(job.tools)]


async def with_remand(job: Job, *, is_async: bool) -> Work:
    import remand

    if job.kind == "verdict":
        judge = remand.Judge(**job.settings)
        yield partial(judge.averdict if is_async else judge.verdict, "", job.answer, job.evidence)
        return
    output = Order if job.kind in ("typed", "partial") else None
    agent = remand.Agent(output=output, tools=searches(job, remand.Tool, is_async=is_async), **job.settings)
    stages = remand.pipeline(*[agent] * job.stages)
    past: list[dict[str, Any]] = []
    for asked, answered in zip(job.history[::2], job.history[1::2], strict=True):
        past += [{"role": "user", "content": [{"text": asked}]}, {"role": "assistant", "text": answered}]
    saved = json.dumps({"format": 1, "messages": past})

    def runner() -> Any:
        return agent.chat(saved) if past and not job.as_messages else stages if job.stages > 1 else agent

    task = job.messages() if job.as_messages else job.task
    options = {} if job.for_run is None else job.for_run | {"metadata": {"user": "u7"}}

    async def run() -> object:
        result = await runner().run(task, **options) if is_async else runner().run_sync(task, **options)
        return result.new_messages[0]["content"] if job.as_messages else result.output

    async def stream() -> str:
        events = [event async for event in agent.stream(job.task)] if is_async else agent.stream(job.task)
        return "".join([event.text for event in events if event.type == "text"])

    if job.kind == "batch":
        batch, out = remand.abatch if is_async else remand.batch, Path(job.rows).with_suffix(".jsonl")
        yield partial(batch, agent, job.rows, prompt="{text}", out=out, restart=True)
    else:
        yield stream if job.kind in ("stream", "partial") else run


def completions(job: Job, create: Callable[..., Any]) -> Callable[[], object]:
    """For a client that leaves the history, the tools and the rows to its caller."""
    history = job.messages()
    options: dict[str, Any] = {"tools": job.functions()} if job.tools else {}

    def ask(messages: list[Any]) -> object:
        message = create(messages=messages, **options).choices[0].message
        for call in message.tool_calls or []:
            json.loads(call.function.arguments)
            function = {"name": call.function.name, "arguments": call.function.arguments}
            turn = {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]}
            return ask([*messages, turn, {"role": "tool", "tool_call_id": call.id, "content": job.tool_result}])
        return message.content

    def stream() -> str:
        chunks = create(messages=history, stream=True)
        return "".join([choice.delta.content or "" for chunk in chunks for choice in chunk.choices])

    def batch() -> object:
        with open(job.rows, newline="") as rows:
            return [ask([{"role": "user", "content": row["text"]}]) for row in csv.DictReader(rows)]

    return stream if job.kind == "stream" else batch if job.kind == "batch" else lambda: ask(history.copy())


async def with_openai(job: Job, *, is_wrapped: bool = False) -> Work:
    import openai

    sdk = openai.OpenAI(base_url=job.url, api_key=KEY)
    if is_wrapped:
        import remand

        sdk = remand.wrap(sdk)
    client = sdk.chat.completions

    def partials() -> object:
        with client.stream(model=MODEL, messages=job.messages(), response_format=Order) as events:
            return [event.parsed for event in events if event.type == "content.delta"]

    if job.kind == "partial":
        yield partials
    elif job.kind == "typed":
        yield partial(client.parse, model=MODEL, messages=job.messages(), response_format=Order)
    else:
        yield completions(job, partial(client.create, model=MODEL))


async def with_instructor(job: Job) -> Work:
    import instructor
    import openai

    client = instructor.from_openai(openai.OpenAI(base_url=job.url, api_key=KEY), mode=instructor.Mode.JSON)
    yield lambda: client.chat.completions.create(model=MODEL, messages=job.messages(), response_model=Order)


async def with_litellm(job: Job) -> Work:
    import litellm

    litellm.cache = litellm.Cache(type="local") if job.settings.get("cache") else None
    create = partial(litellm.completion, model=f"openai/{MODEL}", api_base=job.url, api_key=KEY)
    if job.kind == "typed":
        typed = partial(create, messages=job.messages(), response_format=Order)
        yield lambda: Order.model_validate_json(typed().choices[0].message.content)
    else:
        yield completions(job, create)


async def with_pydantic_ai(job: Job) -> Work:
    import pydantic_ai as ai
    from pydantic_ai.mcp import MCPToolset, StdioTransport
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    server = shlex.split(job.settings.get("mcp", ""))
    agent = ai.Agent(
        OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=job.url, api_key=KEY)),
        output_type=ai.NativeOutput(Order) if job.kind == "typed" else str,
        tools=searches(job, ai.Tool, is_async=True),
        toolsets=[MCPToolset(StdioTransport(server[0], server[1:], keep_alive=False))] if server else [],
    )
    history: list[Any] = []
    for asked, answered in zip(job.history[::2], job.history[1::2], strict=True):
        history += [ai.ModelRequest([ai.UserPromptPart(asked)]), ai.ModelResponse([ai.TextPart(answered)])]

    async def contains(draft: str) -> str:
        if (wanted := job.settings["checks"]["value"]) not in draft:
            raise ai.ModelRetry(f"Include {wanted}")
        return draft

    async def run() -> object:
        return (await agent.run(job.task, message_history=history)).output

    async def stream() -> str:
        async with agent.run_stream(job.task) as result:
            return "".join([text async for text in result.stream_text(delta=True, debounce_by=None)])

    if "checks" in job.settings:
        agent.output_validator(contains)
    async with agent:
        yield stream if job.kind == "stream" else run


async def with_guardrails(job: Job) -> Work:
    from guardrails import Guard

    guard = Guard(output_schema=ORDER)
    yield lambda: guard.validate(job.answer).validation_passed


LIBRARIES: dict[str, Callable[[Job], Work]] = {
    "Python": partial(with_remand, is_async=False),
    "Python, async": partial(with_remand, is_async=True),
    "Wrapped openai": partial(with_openai, is_wrapped=True),
    "openai": with_openai,
    "instructor": with_instructor,
    "LiteLLM": with_litellm,
    "pydantic-ai": with_pydantic_ai,
    "Guardrails AI": with_guardrails,
}


async def measure(library: str, job: Job) -> Timing:
    async with asynccontextmanager(LIBRARIES[library])(job) as work:
        return await timed(job, work)


if __name__ == "__main__":
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):
            timing = asyncio.run(measure(sys.argv[1], Job(**json.loads(line))))
        print(json.dumps(timing), flush=True)
