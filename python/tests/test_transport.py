"""The official SDKs, put through Remand in process."""

import asyncio
import socket

import anthropic
import httpx
import openai
import pydantic
import pytest

import remand
from remand import Invalid, outcome_of, wrap
from remand.testing import Mock, tool_call

ASK = {"model": "m", "messages": [{"role": "user", "content": "Crew?"}]}
CLAUDE = {**ASK, "max_tokens": 99}
FOUR = {"type": "contains", "value": "4"}


class Crew(pydantic.BaseModel):
    size: int


def said(completion):
    return completion.choices[0].message.content


def test_a_reply_is_resent_judged_and_parsed_and_its_outcome_can_be_read(mock):
    outcomes = []
    client = wrap(openai.OpenAI(), backoff=0, on_outcome=outcomes.append, checks=lambda draft: "4" in draft)
    mock.replace({"status": 503}, '{"size": 6}', '{"size": 4}')
    reply = client.chat.completions.parse(**ASK, response_format=Crew, extra_body={"remand": {"metadata": {"user": 7}}})
    assert reply.choices[0].message.parsed == Crew(size=4)
    assert (outcome_of(reply).calls, outcome_of(reply).metadata, outcomes) == (3, {"user": 7}, [outcome_of(reply)])
    assert client.responses.parse(model="m", input="Crew?", text_format=Crew).output_parsed == Crew(size=4)
    assert outcome_of(client.chat.completions.with_raw_response.create(**ASK)).calls == 1


def test_tools_and_streams_work_as_before(mock):
    client, claude = wrap(openai.OpenAI(), backoff=0), wrap(anthropic.Anthropic(), backoff=0)
    mock.replace(tool_call("count", ship="Mir"), {"status": 503}, "It was 4.")
    tools = [{"type": "function", "function": {"name": "count", "parameters": {"type": "object"}}}]
    assert client.chat.completions.create(**ASK, tools=tools).choices[0].message.tool_calls[0].function.name == "count"
    stream = client.chat.completions.create(**ASK, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "It was 4."
    assert outcome_of(stream).calls == 2
    with claude.messages.stream(**CLAUDE) as stream:
        assert stream.get_final_text() == "It was 4."
    assert outcome_of(stream).status == outcome_of(claude.messages.create(**CLAUDE)).status == "accepted"


def test_async_clients_stream_live_and_leaving_cancels_the_request(mock, until):
    async def main():
        client, claude = wrap(openai.AsyncOpenAI()), wrap(anthropic.AsyncAnthropic())
        mock.replace("It was 4.")
        replies = await asyncio.gather(*(client.chat.completions.create(**ASK) for _ in range(20)))
        assert len({outcome_of(reply).id for reply in replies}) == 20
        async with claude.messages.stream(**CLAUDE) as stream:
            assert await stream.get_final_text() == "It was 4."
        mock.replace({"stall": "It was"})
        async with await client.chat.completions.create(**ASK, stream=True) as stream:
            await anext(aiter(stream))
        mock.replace({"silence": True})
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(client.chat.completions.create(**ASK), 0.1)

    asyncio.run(main())
    until(lambda: mock.open == 0)


def test_the_clients_key_and_headers_go_only_to_its_own_provider(monkeypatch):
    with Mock({"status": 503}) as own, Mock("It was 4.") as other:
        monkeypatch.setenv("CLIENT_BASE_URL", other.url)
        client = openai.OpenAI(base_url=f"{own.url}/v1", api_key="own-key-0123456789", default_headers={"x-team": "a"})
        client = wrap(client, fallback=["client/small", "anthropic/claude"], retries=0)
        reply = client.chat.completions.create(**{**ASK, "model": "anthropic/large"}, extra_query={"v": "1"})
    assert (said(reply), outcome_of(reply).model) == ("It was 4.", "anthropic/claude")
    assert [request.body["model"] for request in own.requests] == ["anthropic/large", "small"]
    assert (own.requests[1].headers["authorization"], own.requests[1].headers["x-team"]) == (
        "Bearer own-key-0123456789",
        "a",
    )
    assert "own-key" not in str(other.requests[0].headers) and "x-team" not in other.requests[0].headers


def test_errors_keep_their_classes_and_retries_do_not_multiply(mock):
    client = wrap(openai.OpenAI(max_retries=1, timeout=0.2), retries=1, backoff=0, checks=FOUR, max_attempts=2)
    for model, (reply, error) in enumerate(
        [
            ({"status": 500}, openai.InternalServerError),
            ({"status": 429, "retry_after": 0.01}, openai.RateLimitError),
            ({"silence": True}, openai.APITimeoutError),
            ("Six.", openai.UnprocessableEntityError),
        ]
    ):
        mock.replace(reply)
        before = mock.count
        with pytest.raises(error) as caught:
            client.chat.completions.create(**{**ASK, "model": f"m{model}"})
        assert mock.count - before == outcome_of(caught.value).calls == 2
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(openai.APIConnectionError):
            client.with_options(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}").chat.completions.create(**ASK)


def test_the_older_httpx_takes_the_transport_and_other_requests_go_as_they_are(mock):
    mock.replace({"status": 503}, "It was 4.")
    with httpx.Client(transport=remand.Transport(backoff=0)) as http:
        client = openai.OpenAI(http_client=http, max_retries=0)
        assert "".join(
            chunk.choices[0].delta.content or "" for chunk in client.chat.completions.create(**ASK, stream=True)
        )
        for sdk in (client, wrap(openai.OpenAI())):
            with pytest.raises(openai.NotFoundError) as caught:
                sdk.files.retrieve("f")
            assert "x-remand-id" not in caught.value.response.headers


def test_what_cannot_work_is_refused_at_once(mock):
    for client, settings, fault in [
        (object(), {}, "no openai or anthropic client"),
        (openai.OpenAI(), {"model": "openai/m"}, "its own model"),
        (openai.OpenAI(), {"fallback": "antropic/m"}, "did you mean"),
        (openai.OpenAI(), {"retrys": 1}, "did you mean"),
        (anthropic.AnthropicVertex(region="r", project_id="p", access_token="t", base_url=mock.url), {}, "Vertex"),
    ]:
        with pytest.raises(Invalid, match=fault):
            wrap(client, **settings)


def test_each_key_has_its_own_cache_and_its_own_refusal(mock):
    client = wrap(openai.OpenAI(), cache=True)
    mock.replace("For Ann.", "For Bob.", {"auth": True})
    ann, bob, gone = (client.with_options(api_key=f"key-of-{name}").chat.completions for name in ["ann", "bob", "gone"])
    assert [said(caller.create(**ASK)) for caller in (ann, bob, ann)] == ["For Ann.", "For Bob.", "For Ann."]
    with pytest.raises(openai.AuthenticationError):
        gone.create(**ASK)


def test_parse_keeps_its_own_errors_unless_there_is_more_to_judge(mock):
    for settings, reply, error in [
        ({}, {"truncated": '{"size"'}, openai.LengthFinishReasonError),
        ({}, {"filtered": True}, openai.ContentFilterFinishReasonError),
        ({"checks": FOUR}, {"filtered": True}, openai.BadRequestError),
    ]:
        mock.replace(reply)
        with pytest.raises(error):
            wrap(openai.OpenAI(), **settings).chat.completions.parse(**ASK, response_format=Crew)


def test_an_azure_fallback_is_another_deployment(mock):
    mock.replace({"status": 500}, "It was 4.")
    client = openai.AzureOpenAI(azure_endpoint=mock.url, api_key="k", api_version="v", azure_deployment="big")
    wrap(client, fallback="client/small", retries=0).chat.completions.create(**ASK)
    assert [request.path.split("/")[3] for request in mock.requests] == ["big", "small"]


def test_the_clients_timeout_bounds_a_stall_and_a_wait(mock):
    client = wrap(openai.OpenAI(timeout=0.2), retries=0).chat.completions
    mock.replace({"stall": "It was about four "}, {"status": 429, "retry_after": 30})
    with pytest.raises(openai.APITimeoutError):
        list(client.create(**ASK, stream=True))
    for _ in range(2):
        with pytest.raises(openai.RateLimitError):
            client.create(**ASK)
    assert mock.count == 2
