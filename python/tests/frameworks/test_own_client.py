"""A framework that takes a client gets fallbacks."""

import asyncio

from cases import need

import remand
from remand.testing import tool_call

SETTINGS = {"fallback": "anthropic/claude", "retries": 0}


def test_langchain(mock):
    langchain_openai, httpx2 = need("langchain_openai"), need("httpx2")
    transport = remand.Transport(**SETTINGS)
    clients = {
        "http_client": httpx2.Client(transport=transport),
        "http_async_client": httpx2.AsyncClient(transport=transport),
    }
    model = langchain_openai.ChatOpenAI(model="m", **clients)
    for ask in [
        lambda: model.invoke("Crew?").text,
        lambda: "".join(chunk.text for chunk in model.stream("Crew?")),
        lambda: asyncio.run(model.ainvoke("Crew?")).text,
    ]:
        mock.replace({"status": 500}, "It was 4.")
        assert ask() == "It was 4." and mock.requests[-1].path == "/v1/messages"


def test_pydantic_ai(mock):
    pydantic_ai, openai = need("pydantic_ai"), need("openai")
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=remand.wrap(openai.AsyncOpenAI(), **SETTINGS))
    agent = pydantic_ai.Agent(OpenAIResponsesModel("m", provider=provider), output_type=int)
    mock.replace({"status": 500}, tool_call("final_result", response=4))
    assert asyncio.run(agent.run("Crew?")).output == 4
    assert [request.path for request in mock.requests] == ["/v1/responses", "/v1/messages"]
