"""The official Python SDKs against the gateway whose URL is the first argument."""

import json
import sys

import anthropic
import openai

CREW = [{"role": "user", "content": "State the crew size."}]
BREAK = [{"role": "user", "content": "Break."}]
WEATHER = {"role": "user", "content": "The weather in Lisbon?"}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ANSWER = "The crew size was 4."
NEVER_MET = {"remand": {"checks": [{"type": "contains", "value": "nine"}]}}

gpt = openai.OpenAI(base_url=sys.argv[1] + "/v1", api_key="any")
claude = anthropic.Anthropic(base_url=sys.argv[1], api_key="any")


def raised(kind, call, **arguments):
    try:
        call(**arguments)
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__} for {arguments}")


def chat(**arguments):
    return gpt.chat.completions.create(**arguments).choices[0].message


def chat_stream(**arguments):
    with gpt.chat.completions.stream(**arguments) as stream:
        return stream.get_final_completion().choices[0].message


def message(**arguments):
    return claude.messages.create(max_tokens=100, **arguments)


def message_stream(**arguments):
    with claude.messages.stream(max_tokens=100, **arguments) as stream:
        return stream.get_final_message()


def response_stream(**arguments):
    with gpt.responses.stream(**arguments) as stream:
        return stream.get_final_response()


for model in ["a/one", "b/two"]:
    for ask in [chat, chat_stream]:
        assert ask(model=model, messages=CREW).content == ANSWER
        tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
        call = ask(model=model, messages=[WEATHER], tools=tools).tool_calls[0]
        assert json.loads(call.function.arguments) == {"city": "Lisbon"}
        function = {"name": call.function.name, "arguments": call.function.arguments}
        history = [
            WEATHER,
            {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call.id, "content": "22 degrees"},
        ]
        assert ask(model=model, messages=history, tools=tools).content == "It is sunny."
        raised(openai.APIError, ask, model=model, messages=BREAK)
        rejected = raised(openai.UnprocessableEntityError, ask, model=model, messages=CREW, extra_body=NEVER_MET)
        assert "nine" in rejected.body["reasons"][0]

    for ask in [message, message_stream]:
        assert ask(model=model, messages=CREW).content[0].text == ANSWER
        tools = [{"name": "weather", "input_schema": CITY}]
        turn = ask(model=model, messages=[WEATHER], tools=tools)
        call = turn.content[-1]
        assert (turn.stop_reason, call.input) == ("tool_use", {"city": "Lisbon"})
        history = [
            WEATHER,
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "22 degrees"}]},
        ]
        assert ask(model=model, messages=history, tools=tools).content[0].text == "It is sunny."
        raised(anthropic.APIError, ask, model=model, messages=BREAK)
        raised(anthropic.UnprocessableEntityError, ask, model=model, messages=CREW, extra_body=NEVER_MET)

for ask in [gpt.responses.create, response_stream]:
    for model in ["a/one", "b/two"]:
        assert ask(model=model, input="State the crew size.").output_text == ANSWER
        tools = [{"type": "function", "name": "weather", "parameters": CITY}]
        output = ask(model=model, input=[WEATHER], tools=tools).output
        assert json.loads(output[-1].arguments) == {"city": "Lisbon"}
        result = {"type": "function_call_output", "call_id": output[-1].call_id, "output": "22 degrees"}
        assert ask(model=model, input=[WEATHER, *output, result], tools=tools).output_text == "It is sunny."
        raised(openai.APIError, ask, model=model, input="Break.")
    assert ask(model="safe", input="State the crew size.", extra_body=NEVER_MET).output_text == "Ask a person."

assert gpt.embeddings.create(model="a/small", input="crew").data[0].embedding
assert [model.id for model in gpt.models.list()] == [model.id for model in claude.models.list()] == ["safe", "a/one"]
raised(openai.RateLimitError, chat, model="c/spent", messages=CREW)
raised(anthropic.RateLimitError, message, model="c/spent", messages=CREW)
assert response_stream(model="a/one", input="Ponder the crew size.").output_text == ANSWER
