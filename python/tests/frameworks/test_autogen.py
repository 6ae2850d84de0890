import asyncio

import openai
import pytest
from cases import TASK, Cases, need

need("autogen_agentchat")

from autogen_agentchat.agents import AssistantAgent  # noqa: E402
from autogen_agentchat.teams import RoundRobinGroupChat  # noqa: E402
from autogen_ext.models.openai import OpenAIChatCompletionClient  # noqa: E402

from remand.adapters.autogen import gate  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Resolved model mismatch")


async def solve_with(wrap, task, settings):
    info = dict(vision=True, function_calling=True, json_output=True, structured_output=True, family="unknown")
    client = OpenAIChatCompletionClient(model="gpt-6-luna", model_info=info, max_retries=0)
    try:
        return (await gate(wrap(AssistantAgent("historian", client)), task, **settings)).messages[-1].content
    finally:
        await client.close()


class TestAutoGen(Cases):
    @pytest.fixture(params=[lambda one: one, lambda one: RoundRobinGroupChat([one], max_turns=1)], ids=["one", "team"])
    def solve(self, request):
        return lambda task, **settings: asyncio.run(solve_with(request.param, task, settings))


def test_the_frameworks_own_error_passes_through_without_a_second_run(mock):
    mock.replace(503)
    with pytest.raises(openai.InternalServerError):
        asyncio.run(solve_with(lambda one: one, TASK, {}))
    assert mock.count == 1
