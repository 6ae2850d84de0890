"""A history in and out, and what one run may change."""

import asyncio
import copy
import pickle
from dataclasses import dataclass

import openai
import pytest

import remand
from remand import Agent, CheckContext, Invalid, Rejected, ToolContext, pipeline
from remand.testing import Mock, tool_call

PICTURE = "data:image/png;base64,iVBORw0KGgo="
CALL = {"id": "call_1", "type": "function", "function": {"name": "order", "arguments": '{"id": 7}'}}
HISTORY = [
    {"role": "system", "content": "You work for a bicycle shop."},
    {
        "role": "user",
        "content": [{"type": "text", "text": "Mine?"}, {"type": "image_url", "image_url": {"url": PICTURE}}],
    },
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "Shipped"},
    {"role": "assistant", "content": "It has shipped.", "tool_calls": None, "type": "reply", "row": 5},
    {"role": "user", "content": "Cancel it."},
]
FOUR = {"type": "contains", "value": "4"}


def user(text):
    return {"role": "user", "content": text}


def order(id: int) -> str:
    """Cancels an order."""
    return f"Order {id} is cancelled."


@pytest.mark.parametrize("provider", ["openai", "anthropic", "mistral"])
def test_a_history_comes_back_with_the_accepted_turns_and_can_be_sent_again(provider):
    given = copy.deepcopy(HISTORY)
    with Mock(tool_call("order", id=7), "Done, in six days.", "Done, in 4 days.", strict=provider) as mock:
        agent = Agent(model=provider, system="Be brief.", tools=[order], checks=FOUR)
        result = agent.run_sync(given, evidence="It takes 4 days.", grounding="lexical", grounding_threshold=0)
        call, answer, said = result.new_messages
        assert (given, result.messages) == (HISTORY, [*HISTORY, call, answer, said])
        assert answer == {
            "role": "tool",
            "tool_call_id": call["tool_calls"][0]["id"],
            "content": "Order 7 is cancelled.",
        }
        assert said == {"role": "assistant", "content": "Done, in 4 days."}
        sent = str(mock.requests[0].body)
        assert sent.index("Be brief.") < sent.index("bicycle shop") and "iVBORw0KGgo" in sent and "Shipped" in sent

        result.messages[0]["content"] = "Changed."
        assert given == HISTORY
        assert agent.run_sync([*result.messages, user("Thanks.")]).calls == 1
    assert pickle.loads(pickle.dumps(result)).new_messages == result.new_messages


def test_a_task_and_its_pictures_are_recorded_as_they_were_given(mock):
    mock.replace("It was 4.")
    agent, said = Agent(checks=FOUR), {"role": "assistant", "content": "It was 4."}
    assert agent.run_sync("Crew?").messages == [user("Crew?"), said]
    shown = user([{"type": "image_url", "image_url": {"url": PICTURE}}])
    assert agent.run_sync([user("Crew?")], images=PICTURE).messages == [user("Crew?"), shown, said]
    assert pipeline(agent, agent).run_sync([user("Crew?")]).messages == [user("Crew?"), said]
    mock.replace("Six.")
    assert agent.run_sync("Crew?", fallback_answer="Sorry.").messages[1]["content"] == "Sorry."


def test_texts_between_pictures_keep_their_places(mock):
    picture = {"type": "image_url", "image_url": {"url": PICTURE}}
    parts = [{"type": "text", "text": "Before:"}, picture, {"type": "text", "text": "After:"}, picture]
    Agent().run_sync([user(parts)])
    assert mock.requests[0].body["messages"] == [user(parts)]


def test_a_history_may_end_with_results_and_hold_an_sdks_own_objects(mock):
    mock.replace(tool_call("order", id=7), "It has shipped.")
    asked = openai.OpenAI().chat.completions.create(model="m", messages=[user("Mine?")]).choices[0].message
    history = [user("Mine?"), asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "Shipped"}]
    result = Agent().run_sync(iter(history))
    assert [message["role"] for message in mock.requests[1].body["messages"]] == ["user", "assistant", "tool"]
    assert [message["role"] for message in result.messages] == ["user", "assistant", "tool", "assistant"]


def test_speakers_refusals_and_results_that_are_records_reach_the_model(mock):
    Agent().run_sync(
        [
            {**user("Mine?"), "name": "ann"},
            {"role": "assistant", "content": None, "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "call_1", "content": {"state": "shipped"}},
            {"role": "assistant", "content": None, "refusal": "I cannot say."},
            {**user("And mine?"), "name": "bob"},
        ]
    )
    sent = [message["content"] for message in mock.requests[0].body["messages"]]
    assert sent == ["ann: Mine?", None, '{"state":"shipped"}', "I cannot say.", "bob: And mine?"]


def test_a_run_with_no_answer_hands_back_only_the_tools_that_it_called(mock):
    mock.replace({"text": "Unjudged words.", **tool_call("order", id=7)}, "Six.")
    with pytest.raises(Rejected) as caught:
        Agent(tools=[order], checks=FOUR).run_sync([user("Cancel it.")])
    assert [message["content"] for message in caught.value.new_messages] == [None, "Order 7 is cancelled."]


@pytest.mark.parametrize(
    ("history", "fault"),
    [
        ([], "no message of the user's"),
        (user("Hi"), "a list of OpenAI-format messages"),
        ([user("Hi"), {"role": "assistant", "content": "Hello."}], "ends with the assistant's answer"),
        ([user("Hi"), {"role": "Human", "content": "Hi"}], "index 1 has the role `Human`"),
        ([user(None)], "index 0 has no `content`"),
        ([user("Hi"), {"role": "assistant", "tool_calls": "[]"}, user("Hi")], "parse that"),
        ([{"role": "tool", "tool_call_id": "gone", "content": "A"}, user("Hi")], "follows no call"),
        ([user([{"type": "input_audio"}])], "input_audio"),
    ],
)
def test_a_history_that_cannot_be_sent_is_refused_with_its_place(mock, history, fault):
    with pytest.raises(Invalid, match=fault):
        Agent().run_sync(history)
    assert mock.count == 0


def test_settings_hold_for_one_run_and_the_cache_keeps_them_apart(mock):
    agent = Agent(model="openai/m", system="Be brief.", temperature=0.5, cache=True)
    agent.run_sync("Crew?", model="anthropic/claude", system="Be long.", temperature=0, max_tokens=9)
    agent.run_sync("Crew?", system=None)
    agent.run_sync([{"role": "system", "content": "You serve Ann."}, user("Crew?")])
    agent.run_sync([{"role": "system", "content": "You serve Bob."}, user("Crew?")])
    first, second, *others = (request.body for request in mock.requests)
    assert (first["model"], first["temperature"], first["max_tokens"]) == ("claude", 0, 9) and "brief" not in str(first)
    assert (second["model"], second["temperature"], second["messages"][0]["content"]) == ("m", 0.5, "Be brief.")
    assert (len(others), agent.run_sync("Crew?").cached, agent.usage.calls) == (2, True, 4)
    for setting, fault in [({"ledger": True}, "shared"), ({"tools": []}, "the Agent"), ({"sytem": "A"}, "`system`")]:
        with pytest.raises(Invalid, match=fault):
            agent.run_sync("Crew?", **setting)


def test_runs_are_found_by_their_metadata_which_no_model_sees(mock, tmp_path):
    ledger = tmp_path / "ledger.sqlite"
    agent = Agent(ledger=ledger)
    results = [agent.run_sync("Crew?", metadata={"user": f"user-{n % 2}", "ticket": n}) for n in range(4)]
    assert (results[3].outcome.metadata, agent.run_sync("Crew?").outcome.metadata) == (
        {"user": "user-1", "ticket": 3},
        {},
    )
    assert [run.id for run in remand.runs(metadata={"user": "user-1"}, ledger=ledger)] == [results[3].id, results[1].id]
    assert [run.id for run in remand.runs(metadata={"ticket": "2"}, ledger=ledger)] == [results[2].id]
    assert "user-0" not in str(mock.requests[0].body)
    with pytest.raises(Invalid, match="several values"):
        agent.run_sync("Crew?", metadata={"user": {"id": 7}})


@dataclass
class Account:
    name: str


def test_each_run_hands_its_own_deps_to_tools_and_checks(mock):
    mock.replace(*({"when": f"Owner: {name}", "text": name} for name in ["Ann", "Bob"]), tool_call("owner"))

    async def owner(context: ToolContext[Account]) -> str:
        """Names the owner."""
        await asyncio.sleep(0.01)
        return f"Owner: {context.deps.name}"

    def annotated(draft, *, context: CheckContext | None = None):
        return context.task == "Who?"

    checks = [lambda draft, context: context.deps.name in draft, annotated, lambda draft, unused=0: unused == 0]
    agent = Agent(tools=[owner], checks=checks)

    async def both():
        return await asyncio.gather(*(agent.run("Who?", deps=Account(name)) for name in ["Ann", "Bob"]))

    assert [("Ann" in result.text, "Bob" in result.text) for result in asyncio.run(both())] == [(1, 0), (0, 1)]
