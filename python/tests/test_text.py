"""Half an emoji is read as U+FFFD, wherever it comes in."""

import pytest

from remand import Agent, batch, judge, run_with_policy
from remand.testing import tool_call

HALF, READ = "cut \ud83d here", "cut \ufffd here"


def test_in_what_a_model_is_sent(mock):
    assert Agent().run_sync(HALF).output == Agent().chat().run_sync(HALF).output == READ
    assert [row.output for row in batch(Agent(), [HALF]).rows] == [READ]
    mock.replace("Done.")
    Agent(system=HALF).run_sync("Go.")
    assert READ in str(mock.requests[-1].body)
    Agent(grounding="lexical").run_sync("Go.", evidence=[{"note": HALF}, {"note": "Done."}])
    assert READ in mock.requests[-1].text


@pytest.mark.parametrize("raises", [False, True])
def test_in_what_a_tool_gives(mock, raises):
    def look():
        if raises:
            raise ValueError(HALF)
        return HALF

    mock.replace(tool_call("look"), "Done.")
    Agent(tools=[look]).run_sync("Go.")
    assert READ in mock.requests[-1].text


def test_in_drafts_checks_and_reasons():
    assert run_with_policy(HALF, lambda *_: HALF).output == READ
    assert judge(HALF, HALF, HALF, grounding="lexical", checks={"type": "equals", "value": READ}).passed
    assert judge("Go.", "Done.", checks=lambda _: HALF).reasons == [READ]


@pytest.mark.parametrize("half", ["\ud83d", "\\ud83d"], ids=["itself", "escaped"])
def test_in_a_saved_chat(mock, half):
    chat = Agent().chat()
    chat.run_sync("cut HALF here")
    assert READ in str(Agent().chat(chat.save().replace("HALF", half)).messages)


def test_two_halves_make_a_whole(mock):
    assert Agent().run_sync("\ud83d" + "\ude00").output == "\U0001f600"
