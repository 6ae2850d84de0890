"""Holds a tool conversation with the mock through the official SDKs, which validate every reply."""

import json
import sys
from unittest import TestCase

import anthropic
import openai

gpt = openai.OpenAI(base_url=sys.argv[1], api_key="k", max_retries=0, _strict_response_validation=True)
claude = anthropic.Anthropic(base_url=sys.argv[2], api_key="k", max_retries=0, _strict_response_validation=True)
raises = TestCase().assertRaises
ARGUMENTS = {"city": "Lisbon"}


def user(content):
    return {"role": "user", "content": content}


def chat():
    request = {"model": "m", "messages": [user("Weather?")]}
    with gpt.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()
    whole = gpt.chat.completions.create(**request)
    for completion in streamed, whole:
        message = completion.choices[0].message
        assert message.content == "Let me look."
        assert json.loads(message.tool_calls[0].function.arguments) == ARGUMENTS
        assert completion.usage.prompt_tokens == 2
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "22 degrees"}
    final = gpt.chat.completions.create(model="m", messages=[user("Weather?"), message, result])
    assert final.choices[0].message.content == "It is sunny."
    with raises(openai.RateLimitError):
        gpt.chat.completions.create(model="m", messages=[user("spend")])
    with raises(openai.APIError):
        list(gpt.chat.completions.create(model="m", messages=[user("break")], stream=True))


def responses():
    with gpt.responses.stream(model="m", input="Weather?") as stream:
        streamed = stream.get_final_response()
    for response in streamed, gpt.responses.create(model="m", input="Weather?"):
        assert response.output_text == "Let me look."
        assert json.loads(response.output[-1].arguments) == ARGUMENTS
        result = {"type": "function_call_output", "call_id": response.output[-1].call_id, "output": "22 degrees"}
        final = gpt.responses.create(model="m", input=[user("Weather?"), *response.output, result])
        assert final.output_text == "It is sunny."


def embeddings():
    # The SDK's own strict validation rejects base64, which it asks for by default.
    packed = openai.OpenAI(base_url=sys.argv[1], api_key="k").embeddings.create(model="m", input=["a", "b"]).data
    plain = gpt.embeddings.create(model="m", input="b", encoding_format="float").data
    assert packed[0].embedding != packed[1].embedding
    assert all(abs(x - y) < 1e-6 for x, y in zip(packed[1].embedding, plain[0].embedding, strict=True))


def messages():
    settings = {"model": "m", "max_tokens": 64}
    with claude.messages.stream(**settings, messages=[user("Weather?")]) as stream:
        streamed = stream.get_final_message()
    for message in streamed, claude.messages.create(**settings, messages=[user("Weather?")]):
        thinking, text, call = message.content
        assert (thinking.thinking, text.text, call.input) == ("A tool knows.", "Let me look.", ARGUMENTS)
        result = user([{"type": "tool_result", "tool_use_id": call.id, "content": "22 degrees"}])
        history = [user("Weather?"), {"role": "assistant", "content": message.content}, result]
        assert claude.messages.create(**settings, messages=history).content[0].text == "It is sunny."
    with raises(anthropic.BadRequestError):
        claude.messages.create(**settings, messages=[user("spend")])
    with raises(anthropic.APIStatusError):
        list(claude.messages.create(**settings, messages=[user("break")], stream=True))


chat()
responses()
embeddings()
messages()
