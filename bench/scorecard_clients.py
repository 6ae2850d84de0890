"""Each library as scorecard.py drives it: as it comes, or tuned with its own settings and no loop of ours."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterable, Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import litellm
import openai
import pydantic_ai
from dbos import DBOS, SetWorkflowID
from pydantic import BaseModel
from pydantic_ai.capabilities import ModelFallback, RetryOnModelErrors
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import remand

MODEL, BACKUP, KEY = "gpt-6-luna", "gpt-6.1-terra", "mock-key"
RETRIES, TIMEOUT, CONCURRENCY = 2, 3.0, 8

Mode = Literal["text", "stream", "json", "tool", "batch"]
Ask = Callable[[list[str]], Awaitable[object]]


@dataclass
class Setup:
    mode: Mode
    tuned: bool
    url: str
    backup_url: str
    redis_port: int


class Crew(BaseModel):
    size: int


async def count_crew() -> int:
    """Counts the crew."""
    await asyncio.Event().wait()
    return 4


def with_remand(setup: Setup) -> Ask:
    settings: dict[str, Any] = {"model": f"openai/{MODEL}"}
    if setup.tuned:
        settings |= {"fallback": f"backup/{BACKUP}", "providers": {"backup": {"base_url": setup.backup_url}}}
        settings |= dict.fromkeys(["timeout", "idle_timeout", "tool_timeout"], TIMEOUT)
    if setup.mode == "json":
        settings["output"] = Crew
    agent = remand.Agent(tools=[count_crew] if setup.mode == "tool" else [], **settings)

    async def ask(turns: list[str]) -> object:
        if setup.mode == "stream":
            async with agent.stream(turns[0]) as stream:
                async for _ in stream:
                    pass
            return stream.result.output
        chat = agent.chat()
        return [await chat.run(turn) for turn in turns][-1].output

    return ask


def conversation(reply: Callable[[list[Any]], Awaitable[object]]) -> Ask:
    """For the clients that leave the history to their caller."""

    async def ask(turns: list[str]) -> object:
        messages: list[Any] = []
        for turn in turns:
            messages.append({"role": "user", "content": turn})
            messages.append({"role": "assistant", "content": await reply(messages.copy())})
        return messages[-1]["content"]

    return ask


async def joined(chunks: AsyncIterable[Any]) -> str:
    return "".join([choice.delta.content or "" async for chunk in chunks for choice in chunk.choices])


def with_openai(setup: Setup) -> Ask:
    client = openai.AsyncOpenAI(max_retries=RETRIES, timeout=TIMEOUT) if setup.tuned else openai.AsyncOpenAI()
    completions = client.chat.completions

    async def reply(messages: list[Any]) -> object:
        if setup.mode == "json":
            typed = await completions.parse(model=MODEL, messages=messages, response_format=Crew)
            return typed.choices[0].message.parsed
        # The helpers `stream` and `parse` look at the finish reason, and `create` does not.
        if setup.mode == "stream" and setup.tuned:
            async with completions.stream(model=MODEL, messages=messages) as stream:
                return (await stream.get_final_completion()).choices[0].message.content
        if setup.mode == "stream":
            return await joined(await completions.create(model=MODEL, messages=messages, stream=True))
        if setup.tuned:
            return (await completions.parse(model=MODEL, messages=messages)).choices[0].message.content
        return (await completions.create(model=MODEL, messages=messages)).choices[0].message.content

    return conversation(reply)


def with_pydantic_ai(setup: Setup) -> Ask:
    def tuned_model(name: str, url: str) -> OpenAIChatModel:
        # RetryOnModelErrors does the retrying, so the SDK's own would multiply it.
        provider = OpenAIProvider(openai_client=openai.AsyncOpenAI(base_url=url, max_retries=0))
        return OpenAIChatModel(name, provider=provider, settings={"timeout": TIMEOUT})

    # With this hook a cut stream falls back. The profile's flag for finish reasons only makes it an error.
    def is_unfinished(response: pydantic_ai.ModelResponse) -> bool:
        return (response.provider_details or {}).get("finish_reason") not in ("stop", "tool_calls")

    settings: dict[str, Any] = {"model": OpenAIChatModel(MODEL)}
    if setup.tuned:
        backup = tuned_model(BACKUP, setup.backup_url)
        fallback = ModelFallback(backup, fallback_on=[pydantic_ai.ModelAPIError, is_unfinished])
        recovery = [RetryOnModelErrors(max_attempts=RETRIES + 1), fallback]
        settings = {"model": tuned_model(MODEL, setup.url), "capabilities": recovery}
        settings |= {"retries": RETRIES, "tool_timeout": TIMEOUT}
    if setup.mode == "json":
        settings["output_type"] = pydantic_ai.NativeOutput(Crew)
    if is_durable := setup.tuned and setup.mode == "batch":
        DBOS(config={"name": "scorecard", "system_database_url": "sqlite:///dbos.sqlite"})
        settings = {"model": tuned_model(MODEL, setup.url), "name": "rows", "capabilities": [DBOSDurability()]}
    agent = pydantic_ai.Agent(tools=[count_crew] if setup.mode == "tool" else [], **settings)

    async def watch(_: object, events: AsyncIterable[object]) -> None:
        async for _ in events:
            pass

    async def ask(turns: list[str]) -> object:
        history: list[Any] = []
        for turn in turns:
            handler = watch if setup.mode == "stream" else None
            result = await agent.run(turn, message_history=history, event_stream_handler=handler)
            history = result.all_messages()
        return result.output

    return durable(ask) if is_durable else ask


def durable(ask: Ask) -> Ask:
    workflow = DBOS.workflow(name="row")(ask)
    DBOS.launch()

    async def once(turns: list[str]) -> object:
        with SetWorkflowID(turns[0]):
            return await workflow(turns)

    return once


def with_litellm(setup: Setup) -> Ask:
    def deployment(name: str, url: str) -> dict[str, Any]:
        # On the `openai` route a stalled stream is an error. This one has LiteLLM's own HTTP client, and falls back.
        route = "hosted_vllm" if setup.mode == "stream" else "openai"
        parameters = {"model": f"{route}/{name}", "api_base": url, "api_key": KEY}
        return {"model_name": name, "litellm_params": parameters, "model_info": {"supports_assistant_prefill": True}}

    complete: Any = litellm.acompletion
    if setup.tuned:
        litellm.enable_json_schema_validation = True
        if setup.mode != "stream":
            litellm.post_call_rules = [bool]
        cache: dict[str, Any] = {"cache_responses": True, "redis_host": "127.0.0.1", "redis_port": setup.redis_port}
        complete = litellm.Router(
            model_list=[deployment(MODEL, setup.url), deployment(BACKUP, setup.backup_url)],
            fallbacks=[{MODEL: [BACKUP]}],
            context_window_fallbacks=[{MODEL: [BACKUP]}],
            enable_mid_stream_fallback_continuation=True,
            num_retries=RETRIES,
            timeout=TIMEOUT,
            stream_timeout=TIMEOUT,
            **(cache if setup.mode == "batch" else {}),
        ).acompletion

    async def reply(messages: list[Any]) -> object:
        if setup.mode == "stream":
            return await joined(await complete(model=MODEL, messages=messages, stream=True))
        if setup.mode == "json":
            typed = await complete(model=MODEL, messages=messages, response_format=Crew)
            return Crew.model_validate_json(typed.choices[0].message.content)
        return (await complete(model=MODEL, messages=messages)).choices[0].message.content

    return conversation(reply)


CLIENTS = {"Remand": with_remand, "openai": with_openai, "pydantic-ai": with_pydantic_ai, "LiteLLM": with_litellm}


async def batch(client: str, setup: Setup, rows: Path, out: Path) -> None:
    """Answers each line of `rows` into `out`, as JSON Lines with an `output`."""
    if client == "Remand":
        flags = [f"--model=openai/{MODEL}", f"--concurrency={CONCURRENCY}", f"--out={out}"]
        os.execv(sys.executable, [sys.executable, "-m", "remand", "batch", str(rows), *flags])
    ask, places = CLIENTS[client](setup), asyncio.Semaphore(CONCURRENCY)

    async def answer(row: str) -> str:
        async with places:
            return json.dumps({"output": await ask([row])}) + "\n"

    out.write_text("".join(await asyncio.gather(*map(answer, rows.read_text().splitlines()))))
